"""Pad definitions: which element each position of a border reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from . import build, limits, tensors
from .diagnostics import CellError
from .expressions import evaluate
from .ir import DType, Node
from .statements import Definition, Function
from .syntax import Syntax
from .values import Context, Scope, Thing, Value, as_integer, as_node, match_arguments, what

_SIDES = {"before": (0,), "after": (1,), "both": (0, 1)}


@dataclass(eq=False)
class Constant(Thing):
    """The border `constant(value)`."""

    value: Value
    name = "constant"
    noun: ClassVar[str] = "border"


@dataclass(frozen=True)
class Side:
    """A negative width crops."""

    width: int = 0
    border: Constant | Function | None = None


@dataclass(frozen=True)
class AxisPad:
    axis: int
    length: int
    before: Side
    after: Side

    @property
    def kept(self) -> tuple[int, int]:
        """The range of the axis that cropping leaves."""
        return max(0, -self.before.width), self.length - max(0, -self.after.width)

    def segments(self) -> list[tuple[range, Constant | Function | None]]:
        """The output in order: runs of positions along the input, with the border of each."""
        first, stop = -self.before.width, self.length + self.after.width
        if stop < first:
            raise CellError(f"these widths leave axis {self.axis} a length of {stop - first}")
        runs = [
            (range(first, min(0, stop)), self.before.border),
            (range(max(first, 0), min(self.length, stop)), None),
            (range(max(first, self.length), stop), self.after.border),
        ]
        return [run for run in runs if run[0]]

    def read(self, context: Context, border: Function, positions: range) -> list[int]:
        """The index that a border reads at each position."""
        start, stop = self.kept
        extras = {k: v for k, v in (("start", start), ("stop", stop)) if k in border.defaults}
        if self.length == 0 or (extras and stop <= start):
            raise CellError(f"`{border.name}` has nothing to read: axis {self.axis} is empty")
        at = build.constant(np.array(positions), DType.INT)
        result = build.broadcast(as_node(border.call(context, [at, self.length], extras)), at.shape)
        indices = build.constant_value(result)
        for position, index in zip(positions, indices, strict=True):
            if not (0 <= index < self.length and index.is_integer()):
                reads = f"reads index {index:g} at position {position}"
                raise CellError(f"`{border.name}` {reads}, outside an axis of {self.length}")
        return [int(index) for index in indices]


class PadDefinition(Definition):
    noun: ClassVar[str] = "pad"

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        return SizedPad(self, self.bind(context, args, keywords))


@dataclass(eq=False)
class SizedPad(Thing):
    """A pad with values for its arguments."""

    definition: PadDefinition
    arguments: dict[str, Value]
    noun: ClassVar[str] = "pad"

    def __post_init__(self) -> None:
        self.name = self.definition.name

    def resolve(self, context: Context, shape: Sequence[int]) -> list[AxisPad]:
        """What to do to an array of `shape`, one axis after another."""
        pads: list[AxisPad] = []
        for line in self.definition.syntax.children[2:]:
            try:
                pads.append(self._resolve_axis(context, shape, line))
                if pads[-1].axis in (pad.axis for pad in pads[:-1]):
                    raise CellError(f"axis {pads[-1].axis} is padded twice")
            except CellError as error:
                error.place(line.span)
                raise
        return pads

    def _resolve_axis(self, context: Context, shape: Sequence[int], line: Syntax) -> AxisPad:
        scope = Scope(context, self.definition.file, dict(self.arguments))
        axis = as_integer(evaluate(line.children[0], scope), "an axis")
        if not -len(shape) <= axis < len(shape):
            raise CellError(f"there is no axis {axis} in an array of rank {len(shape)}")
        scope.names["n"] = shape[axis]
        sides = [Side(), Side()]
        for word, width, source in (border.children for border in line.children[1:]):
            if word.text not in _SIDES:
                raise CellError("a side is `before`, `after` or `both`", word.span)
            border = evaluate(source, scope)
            if not isinstance(border, Constant | Function):
                hint = "write constant(value), or name a `fn` of (i, n)"
                raise CellError(f"{what(border)} is no border", source.span, hint)
            for k in _SIDES[word.text]:
                if sides[k].border:
                    raise CellError("this side is padded twice", word.span)
                sides[k] = Side(as_integer(evaluate(width, scope), "a width"), border)
        return AxisPad(axis % len(shape), shape[axis], *sides)

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        given = match_arguments(self.name, ["v"], args, keywords)
        if not given:
            raise CellError(f"`{self.name}` needs a value to pad")
        node = as_node(given["v"])
        for pad in self.resolve(context, node.shape):
            parts = [_segment(context, node, pad, *segment) for segment in pad.segments()]
            node = tensors.concat(parts or [tensors.narrow(node, pad.axis, 0, 0)], pad.axis)
        return node


def _segment(
    context: Context, node: Node, pad: AxisPad, positions: range, border: Constant | Function | None
) -> Node:
    if border is None:
        return tensors.narrow(node, pad.axis, positions.start, len(positions))
    if len(positions) > limits.EVALUATION_STEPS:
        raise CellError(f"a border inside a cell is at most {limits.EVALUATION_STEPS:,} wide")
    if isinstance(border, Function):
        return tensors.take(node, pad.axis, pad.read(context, border, positions))
    shape = (*node.shape[: pad.axis], len(positions), *node.shape[pad.axis + 1 :])
    return build.broadcast(as_node(border.value), shape)
