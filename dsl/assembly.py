"""A graph under construction: declarations, values across time, and inlined graphs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from . import build, tensors
from .budget import charge
from .diagnostics import CellError
from .ir import Exposure, Graph, Leaf, Node, Param, Rate, Role, State
from .layout import Shape
from .traverse import components, dependencies, leaves, merge_equal, needed_by, rewrite_nodes, walk

DELAY_PREFIX = "delay."
# Short delays are chains of one-step states, which several delays of a value share.
_LONGEST_DELAY_CHAIN = 8


@dataclass
class Assembly:
    inputs: dict[str, Leaf] = field(default_factory=dict)
    givens: dict[str, Leaf] = field(default_factory=dict)
    defaults: dict[str, Node] = field(default_factory=dict)
    noise: dict[str, Leaf] = field(default_factory=dict)
    params: dict[str, Param] = field(default_factory=dict)
    states: dict[str, State] = field(default_factory=dict)
    outputs: dict[str, Node] = field(default_factory=dict)
    _delayed: dict[Node, Node] = field(default_factory=dict)
    _delays: int = 0

    def add_state(self, name: str, initial: Node, exposure: Exposure | None, reverse: bool) -> Leaf:
        """A state that keeps its value until `update` says otherwise."""
        charge(6)
        leaf = build.leaf(Role.STATE, name, initial.shape, initial.dtype)
        self.states[name] = State(leaf, initial, leaf, reverse, exposure)
        return leaf

    def update(self, name: str, value: Node) -> None:
        self.states[name] = replace(self.states[name], next=value)

    def start(self, name: str, value: Node) -> None:
        if value.rate == Rate.STEP:
            raise CellError(f"the state `{name}` cannot start from a value that varies by step")
        self.states[name] = replace(self.states[name], initial=value)

    def add_noise(self, shape: Shape, rate: Rate) -> Leaf:
        name = f"noise.{len(self.noise)}"
        self.noise[name] = build.leaf(Role.NOISE, name, shape, rate=rate)
        return self.noise[name]

    def delay(self, value: Node, steps: int) -> Node:
        if steps > _LONGEST_DELAY_CHAIN:
            line = self._add_delay(build.fill(0, (steps, *value.shape), value.dtype))
            older = tensors.narrow(line, 0, 0, steps - 1)
            self.update(line.name, tensors.concat([tensors.insert_axis(value, 0), older], axis=0))
            return tensors.index(line, [-1])
        for _ in range(steps):
            if value not in self._delayed:
                self._delayed[value] = link = self._add_delay(
                    build.fill(0, value.shape, value.dtype)
                )
                self.update(link.name, value)
            value = self._delayed[value]
        return value

    def _add_delay(self, zeros: Node) -> Leaf:
        name = f"{DELAY_PREFIX}{self._delays}"
        self._delays += 1
        return self.add_state(name, zeros, Exposure(name), reverse=False)

    def last(self, value: Node, reverse: bool | None = None) -> Node:
        """`value` at its last step; taken apart where it joins the two directions."""
        directions = self._directions(value) if reverse is None else {reverse}
        if len(directions) > 1:
            args = [self.last(arg) if arg.rate == Rate.STEP else arg for arg in value.args]
            return build.rebuild(value, args)
        name = f"last.{len(self.states)}"
        self.add_state(name, build.fill(0, value.shape, value.dtype), None, True in directions)
        self.update(name, value)
        return build.leaf(Role.FINAL, name, value.shape, value.dtype)

    def _directions(self, value: Node) -> set[bool]:
        """Those of the topmost states that `value` reads: the ones that feed none of the others."""
        graph = self._graph("")
        read = [self.states[leaf.name] for leaf in leaves([value], Role.STATE)]
        if len({state.reverse for state in read}) < 2:
            return {state.reverse for state in read}
        feeds = {s.leaf: set(needed_by(graph, [s.leaf])) for s in read}
        return {
            state.reverse
            for state in read
            if all(state.leaf not in feeds[o.leaf] or o.leaf in feeds[state.leaf] for o in read)
        }

    def adopt(
        self,
        graph: Graph,
        rename: Callable[[str], str],
        expose: Callable[[Exposure], Exposure],
        reverse: bool = False,
    ) -> None:
        """Declare another graph's params and states here. `connect` then brings its equations."""
        charge(2 * len(graph.params))
        for name, param in graph.params.items():
            leaf = build.leaf(Role.PARAM, rename(name), param.leaf.shape)
            self.params.setdefault(leaf.name, Param(leaf, param.initialiser))
        for name, state in graph.states.items():
            zeros = build.fill(0, state.leaf.shape, state.leaf.dtype)
            exposure = state.exposure and expose(state.exposure)
            self.add_state(rename(name), zeros, exposure, state.reverse != reverse)

    def connect(
        self, graph: Graph, rename: Callable[[str], str], bound: Mapping[Leaf, Node]
    ) -> list[Node]:
        """The outputs of an adopted graph. `bound` has its inputs, givens and any old states."""
        supplied = {(leaf.role, leaf.name): value for leaf, value in bound.items()}
        for name, leaf in graph.noise.items():
            supplied[Role.NOISE, name] = self.add_noise(leaf.shape, leaf.rate)

        def substitute(node: Node, _: tuple[Node, ...]) -> Node | None:
            if not isinstance(node, Leaf):
                return None
            if (node.role, node.name) in supplied:
                return supplied[node.role, node.name]
            if node.role is Role.FINAL:
                return replace(node, name=rename(node.name))
            return (self.params if node.role is Role.PARAM else self.states)[rename(node.name)].leaf

        inlined = rewrite_nodes(graph.roots(), substitute)
        charge(3 * len(inlined))
        for name, state in graph.states.items():
            self.start(rename(name), inlined[state.initial])
            self.update(rename(name), inlined[state.next])
        return [inlined[node] for node in graph.outputs.values()]

    def share_given(self, graph: Graph, name: str, outer_name: str) -> Leaf:
        """Leave a given of an inner graph for the caller to supply."""
        if name in graph.defaults:
            self.defaults[outer_name] = graph.defaults[name]
        return self.givens.setdefault(outer_name, replace(graph.givens[name], name=outer_name))

    def finish(self, name: str) -> Graph:
        graph = merge_equal(self._graph(name))
        if looks_ahead(graph):
            _check_causality(graph)
        return graph

    def _graph(self, name: str) -> Graph:
        parts = (self.inputs, self.givens, self.noise, self.params, self.states, self.outputs)
        return Graph(name, *parts, self.defaults)


def looks_ahead(graph: Graph) -> str | None:
    """Why a step's result may depend on later steps, if it may."""
    if any(state.reverse for state in graph.states.values()):
        return "it has a layer that runs backwards in time"
    stepping = [node for node in walk(graph.roots()) if node.rate == Rate.STEP]
    if leaves([*stepping, *(state.initial for state in graph.states.values())], Role.FINAL):
        return "its steps use a value made by `last`"
    return None


def _check_causality(graph: Graph) -> None:
    for group in components(graph.roots(), lambda node: dependencies(graph, node)):
        carried = [n for n in group if isinstance(n, Leaf) and n.name in graph.states]
        directions = {graph.states[leaf.name].reverse for leaf in carried}
        if len(group) > 1 and (len(directions) > 1 or any(n.role is Role.FINAL for n in carried)):
            origin = next((node.origin for node in group if node.origin), None)
            raise CellError(
                "a state here depends on its own future",
                origin.span if origin else None,
                "`last` and backward layers need the whole sequence, so they cannot feed back",
            )
