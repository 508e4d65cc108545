"""Layers of a cell, in one direction or both, with PyTorch's names."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import build, tensors
from .assembly import Assembly
from .diagnostics import CellError, UnsuitableSize
from .instances import SizedCell, exposed_states
from .ir import Exposure, Graph, Leaf, Node, Rate, describe
from .layout import Shape
from .traverse import is_summary
from .values import Context, Value, as_flag, as_integer, as_real, what


@dataclass(frozen=True)
class Layer:
    """One direction of one level."""

    cell: SizedCell
    graph: Graph
    level: int
    reverse: bool

    def rename(self, name: str) -> str:
        return f"{name}_l{self.level}{'_reverse' if self.reverse else ''}"


@dataclass(eq=False)
class Stack(SizedCell):
    cell: SizedCell
    levels: int
    bidirectional: bool
    dropout: float

    def __post_init__(self) -> None:
        super().__init__(self.cell.name)

    def __str__(self) -> str:
        options = f"layers={self.levels}, bidirectional={self.bidirectional}"
        return f"stack({self.cell}, {options}{f', dropout={self.dropout}' if self.dropout else ''})"

    def resizings(self, width: int) -> list[SizedCell]:
        return [replace(self, cell=cell) for cell in self.cell.resizings(width)]

    def layers(self, context: Context, input_shapes: Sequence[Shape] = ()) -> list[Layer]:
        cell, graph = self.cell, self.cell.graph(context, input_shapes)
        if self.levels > 1 and not graph.inputs:
            raise CellError(f"`{self.name}` has no input, so it cannot stand on another layer")
        directions = (False, True) if self.bidirectional else (False,)
        layers: list[Layer] = []
        for level in range(self.levels):
            context.budget.spend(10)
            if level:
                below = next(iter(graph.outputs.values()))
                if is_summary(below) or not below.shape:
                    raise CellError(f"a stack needs `{self.name}` to give a vector at each step")
                shape = (*below.shape[:-1], below.shape[-1] * len(directions))
                cell, graph = _taking(cell, graph, shape, context)
            layers += [Layer(cell, graph, level, reverse) for reverse in directions]
        return layers

    def elaborate(self, context: Context, input_shapes: Sequence[Shape]) -> Graph:
        layers = self.layers(context, input_shapes)
        first = layers[0].graph
        assembly = Assembly(inputs=dict(first.inputs))
        values: list[Node] = list(first.inputs.values())
        directions = len(layers) // self.levels
        uneven = _uneven_states(layers)
        outputs: list[Node] = []
        for start in range(0, len(layers), directions):
            if outputs:
                values[0] = self._drop_out(outputs[0], assembly, context)
            results = []
            for k, layer in enumerate(layers[start : start + directions], start):
                graph = layer.graph
                expose = functools.partial(_expose, layers, uneven, k)
                assembly.adopt(graph, layer.rename, expose, layer.reverse)
                bound: dict[Leaf, Node] = dict(zip(graph.inputs.values(), values, strict=True))
                bound |= {g: assembly.share_given(graph, n, n) for n, g in graph.givens.items()}
                if any(leaf.shape != value.shape for leaf, value in bound.items()):
                    raise CellError(f"the layers of `{self.name}` differ in what they share")
                results.append(assembly.connect(graph, layer.rename, bound))
            outputs = [
                p[0] if len(p) == 1 else tensors.concat(p) for p in zip(*results, strict=True)
            ]
        assembly.outputs.update(zip(layers[-1].graph.outputs, outputs, strict=True))
        return assembly.finish(self.name)

    def _drop_out(self, value: Node, assembly: Assembly, context: Context) -> Node:
        if not (context.training and self.dropout):
            return value
        dropped = build.apply("less", assembly.add_noise(value.shape, Rate.STEP), self.dropout)
        scale = 1 / (1 - self.dropout) if self.dropout < 1 else 0.0
        return build.apply("where", dropped, 0.0, build.apply("mul", value, scale))


def stack(
    context: Context,
    cell: Value,
    layers: Value = 1,
    bidirectional: Value = False,
    dropout: Value = 0,
) -> Stack:
    if not isinstance(cell, SizedCell):
        raise CellError(f"`stack` takes a cell with its sizes, not {what(cell)}")
    if as_integer(layers, "`layers`") < 1:
        raise UnsuitableSize(f"a stack has at least one layer, not {layers}")
    if not 0 <= as_real(dropout, "`dropout`") <= 1:
        raise UnsuitableSize(f"`dropout` is a probability, not {dropout}")
    return Stack(cell, layers, as_flag(bidirectional, "`bidirectional`"), float(dropout))


def _taking(
    cell: SizedCell, graph: Graph, shape: Shape, context: Context
) -> tuple[SizedCell, Graph]:
    """The variant of a cell whose first input has `shape`."""
    shapes = [shape, *(leaf.shape for leaf in list(graph.inputs.values())[1:])]
    for option in [cell, *cell.resizings(shape[-1])]:
        try:
            resized = option.graph(context, shapes)
        except CellError:
            context.budget.spend()  # if that was the limit, it is the cause to report
            continue
        if [leaf.shape for leaf in resized.inputs.values()] == shapes:
            return option, resized
    raise CellError(f"no argument of `{cell.name}` makes it take the {describe(shape)} from below")


def _uneven_states(layers: Sequence[Layer]) -> set[str]:
    """The states whose shape differs among the layers."""
    groups = [exposed_states(graph.states) for graph in {layer.graph for layer in layers}]
    return {
        name
        for name in set().union(*groups)
        if len({tuple(s.leaf.shape for s in group.get(name, ())) for group in groups}) > 1
    }


def _expose(layers: Sequence[Layer], uneven: set[str], position: int, inner: Exposure) -> Exposure:
    """Layers share one array for a state where they can."""
    if inner.name in uneven:
        return replace(inner, name=layers[position].rename(inner.name))
    index = position * inner.count + (inner.index or 0)
    return Exposure(inner.name, index, len(layers) * inner.count)
