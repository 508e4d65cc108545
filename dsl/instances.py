"""Cells whose sizes are known, and their instances inside other cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from . import build, tensors
from .assembly import DELAY_PREFIX
from .budget import charge
from .diagnostics import CellError, ShapeMismatch, did_you_mean
from .ir import DType, Graph, Leaf, Node, State, describe
from .layout import Shape
from .values import Context, Thing, Value, as_node, match_arguments


class UnknownSize(CellError):
    """An input size that only a call can supply."""


class SizedCell(Thing):
    """A cell with values for its arguments."""

    noun: ClassVar[str] = "cell"

    def __init__(self, name: str) -> None:
        self.name = name
        self._graphs: dict[tuple[bool, tuple[Shape, ...]], Graph] = {}

    def __getstate__(self) -> dict[str, object]:
        """Graphs are made again rather than pickled: they may be too deep for that."""
        return vars(self) | {"_graphs": {}}

    def graph(self, context: Context, input_shapes: Sequence[Shape] = ()) -> Graph:
        """`input_shapes` supplies the input sizes that are no arguments."""
        key = (context.training, tuple(input_shapes))
        if key not in self._graphs:
            context.budget.spend(40)
            with context.budget.entering(self.name):
                self._graphs[key] = self.elaborate(context, input_shapes)
        return self._graphs[key]

    def elaborate(self, context: Context, input_shapes: Sequence[Shape]) -> Graph:
        raise NotImplementedError

    def resizings(self, width: int) -> list[SizedCell]:
        """Variants with one argument set to `width`; the likeliest to size the input come first."""
        raise NotImplementedError

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        hint = f"write `use inner = {self.name}(...)`, then call `inner`"
        raise CellError(f"`{self.name}` has no weights or state until it is used", help=hint)

    def attribute(self, context: Context, name: str) -> Value:
        if name not in ("inputs", "outputs"):
            return super().attribute(context, name)
        nodes: Mapping[str, Node] = getattr(self.graph(context), name)
        return [build.fill(0, node.shape) for node in nodes.values()]


def exposed_states(states: Mapping[str, State]) -> dict[str, list[State]]:
    """The states that callers see, with the layers of each in order."""
    groups: dict[str, list[State]] = {}
    for state in states.values():
        if state.exposure:
            groups.setdefault(state.exposure.name, []).append(state)
    return groups


def is_layered(layers: Sequence[State]) -> bool:
    return layers[0].exposure is not None and layers[0].exposure.index is not None


def fit_state(leaf: Leaf, value: Node) -> Node:
    """`value` as a new value of a state."""
    if leaf.dtype < value.dtype:
        raise CellError(f"`{leaf.name}` holds integers, but this is real", help="use int(v)")
    try:
        return build.broadcast(value, leaf.shape)
    except CellError:
        shapes = f"{describe(leaf.shape)}, but this value is {describe(value.shape)}"
        raise ShapeMismatch(f"the state `{leaf.name}` is {shapes}") from None


class Instance(Thing):
    """A cell inside another, with its own weights and state."""

    noun: ClassVar[str] = "instance"

    def __init__(self, name: str, cell: SizedCell, context: Context) -> None:
        assert context.assembly
        self.name, self.cell, self.assembly = name, cell, context.assembly
        self.was_called = False
        self._reassigned: set[str] = set()
        self._graph: Graph | None = None
        self._is_sized_by_calls = False
        try:
            self._adopt(cell.graph(context))
        except UnknownSize:
            self._is_sized_by_calls = True

    @property
    def has_state(self) -> bool:
        return bool(self._graph and self._graph.states)

    def _rename(self, name: str) -> str:
        return f"{self.name}.{name}"

    def _adopt(self, graph: Graph) -> None:
        for name, param in graph.params.items():
            known = self.assembly.params.get(self._rename(name), param).leaf
            if known.shape != param.leaf.shape:
                raise CellError(f"these calls of `{self.name}` need two shapes of `{name}`")
        self._graph = graph
        self.assembly.adopt(graph, self._rename, lambda e: replace(e, name=self._rename(e.name)))

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        if self.was_called and self.has_state:
            hint = "`use` a second instance, or keep the first call's result"
            raise CellError(f"`{self.name}` has state, so it can be called only once", help=hint)
        if self._is_sized_by_calls:
            self._adopt(self.cell.graph(context, [as_node(arg).shape for arg in args]))
        graph = self._graph
        assert graph
        states = exposed_states(graph.states)
        if len(args) > len(graph.inputs):
            raise CellError(f"`{self.name}` takes ({', '.join(graph.inputs)}) and no more")
        starts = {f"initial_{name}": layers for name, layers in states.items()}
        names = [*graph.inputs, *graph.givens, *states]
        names += [name for name in starts if name in keywords]
        given = match_arguments(self.name, names, args, keywords)
        bound: dict[Leaf, Node] = {}
        for name, leaf in {**graph.inputs, **graph.givens}.items():
            if name in given:
                bound[leaf] = self._fit_input(leaf, as_node(given[name]))
            elif name in graph.inputs:
                raise CellError(f"`{self.name}` needs a value for its input `{name}`")
            else:
                bound[leaf] = self.assembly.share_given(graph, name, self._rename(name))
        for name in filter(states.__contains__, given):
            bound.update(_by_layer(states[name], as_node(given[name])))
        self.was_called = True
        outputs = self.assembly.connect(graph, self._rename, bound)
        for name in (starts.keys() & given.keys()) - {*graph.inputs, *graph.givens, *states}:
            for leaf, value in _by_layer(starts[name], as_node(given[name])).items():
                self.assembly.start(self._rename(leaf.name), value)
        return outputs[0] if len(outputs) == 1 else outputs

    def _fit_input(self, leaf: Leaf, value: Node) -> Node:
        if value.shape != leaf.shape:
            shapes = f"{describe(leaf.shape)}, but this is {describe(value.shape)}"
            raise ShapeMismatch(f"the input `{leaf.name}` of `{self.name}` is {shapes}")
        if leaf.dtype == DType.INT and value.dtype == DType.REAL:
            raise CellError(f"the input `{leaf.name}` of `{self.name}` takes integers")
        return value

    def _states(self) -> dict[str, list[State]]:
        charge(len(self.assembly.states) // 8)
        prefix = self._rename("")
        groups = exposed_states(self.assembly.states).items()
        return {name[len(prefix) :]: layers for name, layers in groups if name.startswith(prefix)}

    def attribute(self, context: Context, name: str) -> Value:
        states, plain = self._states(), name.removesuffix("'")
        if plain in states:
            if plain != name and not self.was_called:
                old = f"`{self.name}.{plain}` is the old value"
                raise CellError(f"`{self.name}.{name}` is known only after the call", help=old)
            values = [state.leaf if plain == name else state.next for state in states[plain]]
            return tensors.stack(values) if is_layered(states[plain]) else values[0]
        if plain != name:
            hint = did_you_mean(plain, states)
            raise CellError(f"`{self.name}` has no state `{plain}`", help=hint)
        if self._rename(name) in self.assembly.params:
            return self.assembly.params[self._rename(name)].leaf
        if name == "states":
            return [state for state in states if DELAY_PREFIX not in state]
        known = [*states, *(self._graph.params if self._graph else ())]
        if any(inner.startswith(f"{name}.") for inner in known):
            return InnerInstance(self, name)
        hint = did_you_mean(name, known)
        raise CellError(f"`{self.name}` has no state or weight `{name}`", help=hint)

    def reassign(self, name: str, value: Node) -> None:
        if not name.endswith("'"):
            hint = f"pass it in the call, as `{self.name}(..., {name} = ...)`"
            raise CellError(f"cannot assign to the old value `{self.name}.{name}`", help=hint)
        self.attribute(Context(), name)  # it exists, and the call has been made
        if name in self._reassigned:
            raise CellError(f"the state `{self.name}.{name[:-1]}` is updated twice")
        self._reassigned.add(name)
        for leaf, part in _by_layer(self._states()[name[:-1]], value).items():
            self.assembly.update(leaf.name, part)


class InnerInstance(Thing):
    """An instance inside an instance, on the way to one of its states or weights."""

    noun: ClassVar[str] = "instance"

    def __init__(self, owner: Instance, name: str) -> None:
        self.owner, self.name = owner, name

    def attribute(self, context: Context, name: str) -> Value:
        return self.owner.attribute(context, f"{self.name}.{name}")

    def reassign(self, name: str, value: Node) -> None:
        self.owner.reassign(f"{self.name}.{name}", value)


def _by_layer(layers: Sequence[State], value: Node) -> dict[Leaf, Node]:
    if not is_layered(layers):
        return {layers[0].leaf: fit_state(layers[0].leaf, value)}
    value = build.broadcast(value, (len(layers), *layers[0].leaf.shape))
    return {s.leaf: fit_state(s.leaf, tensors.index(value, [k])) for k, s in enumerate(layers)}
