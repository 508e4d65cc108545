"""Cells made from another: one that runs backwards in time, and one that keeps no state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .assembly import looks_ahead
from .diagnostics import CellError
from .instances import SizedCell
from .ir import Graph, Role
from .layout import Shape
from .traverse import rewrite
from .values import Context, Value, what


@dataclass(eq=False)
class Variant(SizedCell):
    cell: SizedCell
    word: str

    def __post_init__(self) -> None:
        if not isinstance(self.cell, SizedCell):
            raise CellError(f"`{self.word}` takes a cell with its sizes, not {what(self.cell)}")
        super().__init__(self.cell.name)

    def __str__(self) -> str:
        return f"{self.word}({self.cell})"

    def resizings(self, width: int) -> list[SizedCell]:
        return [replace(self, cell=cell) for cell in self.cell.resizings(width)]

    def elaborate(self, context: Context, input_shapes: Sequence[Shape]) -> Graph:
        return _CHANGES[self.word](self.cell.graph(context, input_shapes))


def backward(_: Context, cell: Value) -> Variant:
    return Variant(cell, "backward")


def stateless(_: Context, cell: Value) -> Variant:
    """Takes the old states after the inputs, and gives the new ones after the outputs."""
    return Variant(cell, "stateless")


def _reversed(graph: Graph) -> Graph:
    states = {name: replace(s, reverse=not s.reverse) for name, s in graph.states.items()}
    return replace(graph, states=states)


def _without_state(graph: Graph) -> Graph:
    if looks_ahead(graph) or not all(state.exposure for state in graph.states.values()):
        raise CellError(f"`{graph.name}` needs whole sequences, so it cannot be stateless")
    old = {state.leaf: replace(state.leaf, role=Role.INPUT) for state in graph.states.values()}
    opened = replace(
        graph,
        inputs={**graph.inputs, **{leaf.name: leaf for leaf in old.values()}},
        outputs={**graph.outputs, **{f"{name}'": s.next for name, s in graph.states.items()}},
        states={},
    )
    return rewrite(opened, lambda node, _: old.get(node))  # type: ignore[call-overload]


_CHANGES: dict[str, Callable[[Graph], Graph]] = {
    "backward": _reversed,
    "stateless": _without_state,
}
