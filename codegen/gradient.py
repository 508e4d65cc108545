"""Reverse-mode differentiation. The gradient is another program, which runs the other way in time.

Each state gets an adjoint state. That starts from the gradient of the final value, takes at each
step the gradient of the old value, and ends as the gradient of the initial one.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from ..dsl import build, tensors
from ..dsl.ir import (
    Assemble,
    Contract,
    DType,
    Gather,
    Graph,
    Leaf,
    Map,
    Node,
    Rate,
    Reduce,
    Role,
    State,
    View,
    originating,
)
from ..dsl.layout import Layout
from ..dsl.library import formula
from ..dsl.operations import OPERATIONS
from ..dsl.traverse import components, dependencies, rewrite_nodes, walk
from ..dsl.values import as_node
from . import simplify
from .lowered import round_up
from .program import Argument, Port, Ports, Program, Use, final_value
from .tape import choose_saved

_LINE = 16  # floats
# What a gradient is asked for: (Use.PARAM, "weight_hh"), (Use.START, "h"), (Use.INPUT, "x")...
Wanted = Collection[tuple[Use, str]]


@dataclass(frozen=True)
class Differentiated:
    """`forward` is the original program, which also writes the SAVED arguments.

    `backward` reads all that `forward` reads, what that saved, and the gradient of each output and
    final state, where one left out is zero. It writes the wanted gradients.
    """

    forward: Program
    backward: Program


def differentiable(program: Program) -> list[tuple[Use, str]]:
    """All that a gradient can be asked for."""
    uses = (Use.INPUT, Use.GIVEN, Use.START)
    read = [(a.use, a.name) for a in program.arguments if a.use in uses and a.dtype == DType.REAL]
    return [*read, *((Use.PARAM, name) for name in program.graph.params)]


def differentiate(program: Program, wanted: Wanted) -> Differentiated:
    graph = simplify.skip_zero_padding(simplify.split_concatenated_products(program.graph))
    ports = Ports.like(program, with_writes=False)
    targets = dict(_targets(program, wanted))
    adjoints = _Adjoints(graph, targets.values())
    for key, port in program.writes.items():
        argument = port.argument
        if argument.dtype == DType.REAL:
            incoming = replace(argument, is_written=False, is_optional=True, is_gradient=True)
            adjoints.add(
                graph.outputs[key], ports.read(replace(port, argument=incoming)), argument.rate
            )
    states = adjoints.propagate()
    for port, leaf in targets.items():
        ports.write(port, adjoints.of(leaf))
    return _with_tape(replace(program, graph=graph), ports, states)


def _targets(program: Program, wanted: Wanted) -> Iterator[tuple[Port, Leaf]]:
    graph = program.graph
    for key, port in program.reads.items():
        if (port.argument.use, port.argument.name) in wanted and not port.is_presence:
            written = replace(port.argument, is_written=True, is_optional=False, is_gradient=True)
            yield Port(written, port.layer), {**graph.inputs, **graph.givens}[key]
    for name, param in graph.params.items():
        if (Use.PARAM, name) in wanted:
            argument = Argument(Use.PARAM, name, param.leaf.shape, DType.REAL, Rate.TOTAL)
            yield Port(replace(argument, is_written=True, is_gradient=True)), param.leaf


def _with_tape(program: Program, ports: Ports, states: dict[str, State]) -> Differentiated:
    """Cuts the gradient from the forward graph: it reads what is saved, and recomputes the rest."""
    graph = program.graph
    roots = [*ports.outputs.values(), *(n for s in states.values() for n in (s.initial, s.next))]
    saved = choose_saved(graph, roots)
    forward = Ports.like(program, with_writes=True)
    stand_ins: dict[Node, Node] = {}
    for rate in (Rate.STEP, Rate.SEQUENCE):
        # Whole vectors first and in all, so that few of them straddle cache lines.
        nodes = sorted((n for n in saved if n.rate == rate), key=lambda n: -math.gcd(n.size, _LINE))
        size = sum(node.size for node in nodes)
        size = round_up(size, _LINE) if size > 4 * _LINE else size
        tape = Argument(Use.SAVED, rate.name.lower(), (size,), DType.REAL, rate)
        offset = 0
        for node in nodes:
            forward.write(Port(replace(tape, is_written=True), part=(offset, node.shape)), node)
            stand_ins[node] = ports.read(Port(tape, part=(offset, node.shape)), node.dtype)
            offset += node.size
    cut = rewrite_nodes(roots, lambda node, _: stand_ins.get(node))
    ports.outputs = {key: cut[node] for key, node in ports.outputs.items()}
    states = {k: replace(s, initial=cut[s.initial], next=cut[s.next]) for k, s in states.items()}
    backward = replace(graph, name=f"the gradient of {graph.name}", states=states)
    return Differentiated(forward.program(graph), ports.program(backward))


class _Adjoints:
    def __init__(self, graph: Graph, targets: Collection[Node]) -> None:
        self._graph = graph
        self._states: dict[str, State] = {}
        self._parts: dict[Node, dict[Layout, list[Node]]] = defaultdict(lambda: defaultdict(list))
        self._active = set(targets)
        for group in components(graph.roots(), lambda node: dependencies(graph, node)):
            if any(need in self._active for node in group for need in dependencies(graph, node)):
                self._active.update(node for node in group if node.dtype == DType.REAL)

    def add(self, value: Node, gradient: Node, rate: Rate) -> None:
        """Adds the gradient of one use of `value`, by something computed at `rate`."""
        source, layout = build.source_and_layout(value)
        if source not in self._active or build.is_filled_with(gradient, 0):
            return
        # Sum over what was broadcast before summing over time: that makes products of both.
        repeated = layout.repeated_axes
        gradient = build.reduce("add", build.broadcast(gradient, value.shape), repeated)
        layout = layout.pick(axis for axis in range(len(layout.shape)) if axis not in repeated)
        if source.rate == Rate.WEIGHTS < rate:
            gradient = build.total(gradient, rate)
        elif source.rate == Rate.SEQUENCE < rate:
            gradient = self._sum_over_steps(gradient)
        self._parts[source][layout].append(gradient)

    def of(self, node: Node) -> Node:
        parts = {layout: simplify.add_all(terms) for layout, terms in self._parts[node].items()}
        whole = parts.pop(Layout.dense(node.shape), build.fill(0, node.shape))
        return build.apply("add", whole, build.assemble([*parts.values()], [*parts], node.shape))

    def propagate(self) -> dict[str, State]:
        """Takes the gradients back to the leaves. Returns the states that this needs."""
        graph = self._graph
        carried = [state for state in graph.states.values() if state.leaf in self._active]
        adjoints = {
            s.leaf: self._state(f"gradient of {s.leaf.name}", s.leaf, not s.reverse)
            for s in carried
        }
        for state in carried:
            self.add(state.next, adjoints[state.leaf].leaf, Rate.STEP)
            self.add(state.initial, final_value(adjoints[state.leaf]), Rate.SEQUENCE)
        nodes = walk(graph.roots())
        for node in reversed(nodes):
            if node.args and node in self._parts:
                with originating(node.origin):
                    for arg, gradient in self._derivatives(node, self.of(node)):
                        self.add(arg, gradient, node.rate)
        finals = {n.name: n for n in nodes if isinstance(n, Leaf) and n.role is Role.FINAL}
        for leaf, adjoint in adjoints.items():
            initial = self.of(finals[leaf.name]) if leaf.name in finals else adjoint.initial
            self._states[adjoint.leaf.name] = replace(adjoint, initial=initial, next=self.of(leaf))
        return self._states

    def _state(self, name: str, like: Node, reverse: bool) -> State:
        leaf = build.leaf(Role.STATE, name, like.shape)
        self._states[name] = State(leaf, build.fill(0, like.shape), leaf, reverse)
        return self._states[name]

    def _sum_over_steps(self, term: Node) -> Node:
        state = self._state(f"running sum {len(self._states)}", term, reverse=True)
        self._states[state.leaf.name] = replace(state, next=build.apply("add", state.leaf, term))
        return final_value(state)

    def _derivatives(self, node: Node, gradient: Node) -> Iterator[tuple[Node, Node]]:
        args = node.args
        match node:
            case Map(operation):
                names = dict(zip("abc", args, strict=False)) | {"y": node, "g": gradient}
                for arg, derivative in zip(args, OPERATIONS[operation].derivatives, strict=True):
                    if derivative and arg in self._active:
                        yield arg, _evaluate(derivative, names)
            case Contract(axes):
                spread = _spread(gradient, axes, args[0].shape)
                yield args[0], build.apply("mul", spread, args[1])
                yield args[1], build.apply("mul", spread, args[0])
            case Reduce("add", axes):
                yield args[0], _spread(gradient, axes, args[0].shape)
            case Reduce(_, axes):  # ties share the gradient
                wins = build.apply("equal", args[0], _spread(node, axes, args[0].shape))
                share = build.apply("div", gradient, build.reduce("add", wins, axes))
                yield args[0], build.apply("where", wins, _spread(share, axes, args[0].shape), 0.0)
            case View():
                yield node, gradient
            case Assemble(places):
                yield from zip(args, (build.view(gradient, place) for place in places), strict=True)
            case Gather():
                yield args[0], build.scatter(gradient, args[1], args[0].shape)


def _evaluate(text: str, names: dict[str, Node]) -> Node:
    """Over scalars first, as a graph's values may have more axes than the language allows."""
    scalars = {name: build.leaf(Role.INPUT, name, ()) for name in names}
    values: dict[Node, Node] = {scalars[name]: value for name, value in names.items()}
    root = as_node(formula(text, scalars))
    return rewrite_nodes([root], lambda node, _: values.get(node))[root]


def _spread(reduced: Node, axes: Collection[int], shape: tuple[int, ...]) -> Node:
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return build.broadcast(tensors.reshape(reduced, kept), shape)
