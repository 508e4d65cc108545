"""Pad definitions: which element each position of a border reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from . import build, limits, tensors
from .diagnostics import CellError
from .expressions import evaluate
from .ir import Array, DType, Node
from .statements import Definition, Function
from .syntax import Syntax
from .values import Context, Scope, Thing, Value, as_integer, as_node, match_arguments, what

_SIDES = {"before": (0,), "after": (1,), "both": (0, 1)}
# Borders are evaluated in float64, where positions up to here are exact.
WIDEST = 2**52
_POSITIONS_AT_ONCE = 2**16


class PadError(CellError, ValueError):
    """A pad and an array that do not go together. Either may be the one at fault."""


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
        runs = [
            (range(first, min(0, stop)), self.before.border),
            (range(max(first, 0), min(self.length, stop)), None),
            (range(max(first, self.length), stop), self.after.border),
        ]
        return [run for run in runs if run[0]]

    def check(self) -> None:
        """Refuses what is impossible whatever the borders read."""
        widths = f"the widths ({self.before.width}, {self.after.width})"
        length = self.before.width + self.length + self.after.width
        if length < 0:
            raise PadError(
                f"{widths} leave axis {self.axis}, of {self.length}, a negative length: {length}"
            )
        if max(abs(self.before.width), abs(self.after.width)) > WIDEST:
            raise PadError(f"{widths} of axis {self.axis} are too large")
        start, stop = self.kept
        for _, border in self.segments():
            if not isinstance(border, Function):
                continue
            if self.length == 0:
                raise PadError(
                    f"`{border.name}` has nothing to read: axis {self.axis} is empty",
                    help="only a constant can extend an empty axis",
                )
            if stop <= start and kept_arguments(border, start, stop):
                raise PadError(
                    f"`{border.name}` has nothing to read: {widths} crop all of axis {self.axis}"
                )

    def read(self, border: Function, positions: range, context: Context | None = None) -> Array:
        """The index that a border reads at each position. A cell's `context` bounds the work."""
        kept, shared = kept_arguments(border, *self.kept), context or Context()

        def call(context: Context, at: Value) -> Array:
            result = as_node(border.call(context, [at, self.length], kept))
            return build.constant_value(build.broadcast(result, as_node(at).shape))

        def read_part(part: range) -> Array:
            at = build.constant(np.arange(part.start, part.stop), DType.INT)
            try:
                return call(context or Context(), at)
            except CellError:
                # An `if` or a list needs one position at a time.
                return np.array([call(shared, position) for position in part])

        starts = range(0, len(positions), _POSITIONS_AT_ONCE)
        indices = np.concatenate([read_part(positions[k : k + _POSITIONS_AT_ONCE]) for k in starts])
        is_valid = (indices >= 0) & (indices < self.length) & (indices == np.floor(indices))
        if not is_valid.all():
            k = int(is_valid.argmin())
            raise PadError(
                f"`{border.name}` gives the index {indices[k]:.16g} at position {positions[k]}, "
                f"but axis {self.axis} has the indices 0 to {self.length - 1}",
                border.syntax.children[0].span,
            )
        return indices.astype(np.int64)


@dataclass(frozen=True)
class AxisRule:
    """One line of a pad. A width is a node where the axis's length is."""

    widths: tuple[Value, Value]
    borders: tuple[Constant | Function | None, Constant | Function | None]


def kept_arguments(border: Function, start: Value, stop: Value) -> dict[str, Value]:
    """The range that cropping keeps, as far as this border asks for it."""
    return {k: v for k, v in (("start", start), ("stop", stop)) if k in border.defaults}


def element_bytes(value: Any, dtype: np.dtype[Any]) -> bytes:
    """`value` as an element. As in NumPy and PyTorch, an integer type drops a fraction."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()  # NumPy wraps its own integers round, but checks Python's
    if dtype.kind in "biufc" and not isinstance(value, int | float | complex | np.inexact):
        raise TypeError(f"a constant border of {dtype} is one number, not {what(value)}")
    try:
        with np.errstate(over="raise"):
            return np.array(value, dtype).reshape(1).tobytes()
    except (OverflowError, FloatingPointError, TypeError, ValueError):
        raise PadError(f"{dtype} cannot hold the constant {value!r}") from None


def axis_in(rank: int, axis: int) -> int:
    if not -rank <= axis < rank:
        raise PadError(f"there is no axis {axis} in an array of rank {rank}")
    return axis % rank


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

    @property
    def lines(self) -> Sequence[Syntax]:
        return self.definition.syntax.children[2:]

    def __str__(self) -> str:
        arguments = (f"{k}={getattr(v, 'name', v)}" for k, v in self.arguments.items())
        return f"{self.name}({', '.join(arguments)})"

    def resolve(self, context: Context, shape: Sequence[int]) -> list[AxisPad]:
        """What to do to an array of `shape`, one axis after another."""
        pads: list[AxisPad] = []
        for line in self.lines:
            try:
                axis = axis_in(len(shape), self.axis(context, line))
                if axis in (pad.axis for pad in pads):
                    raise PadError(f"axis {axis} is padded twice")
                rule = self.rule(context, line, shape[axis])
                pads.append(AxisPad(axis, shape[axis], *map(Side, rule.widths, rule.borders)))
                pads[-1].check()
            except CellError as error:
                error.place(line.span)
                raise
        return pads

    def axis(self, context: Context, line: Syntax) -> int:
        scope = Scope(context, self.definition.file, dict(self.arguments))
        try:
            return as_integer(evaluate(line.children[0], scope), "an axis")
        except CellError as error:
            error.place(line.children[0].span)
            raise

    def rule(self, context: Context, line: Syntax, length: int | Node) -> AxisRule:
        scope = Scope(context, self.definition.file, self.arguments | {"n": length})
        sides: dict[int, tuple[Value, Constant | Function]] = {}
        for word, width, source in (border.children for border in line.children[1:]):
            if word.text not in _SIDES:
                raise CellError("a side is `before`, `after` or `both`", word.span)
            for k in _SIDES[word.text]:
                if k in sides:
                    raise CellError("this side is padded twice", word.span)
                sides[k] = _width(width, scope), _border(source, scope)
        before, after = (sides.get(k, (0, None)) for k in (0, 1))
        return AxisRule((before[0], after[0]), (before[1], after[1]))

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        given = match_arguments(self.name, ["v"], args, keywords)
        if not given:
            raise CellError(f"`{self.name}` needs a value to pad")
        node = as_node(given["v"])
        for pad in self.resolve(context, node.shape):
            parts = [_segment(context, node, pad, *segment) for segment in pad.segments()]
            node = tensors.concat(parts or [tensors.narrow(node, pad.axis, 0, 0)], pad.axis)
        return node


def _width(syntax: Syntax, scope: Scope) -> Value:
    width = evaluate(syntax, scope)
    if isinstance(width, Node) and isinstance(scope.names["n"], Node):
        return width
    try:
        return as_integer(width, "a width")
    except CellError as error:
        error.place(syntax.span)
        raise


def _border(syntax: Syntax, scope: Scope) -> Constant | Function:
    border = evaluate(syntax, scope)
    if isinstance(border, Constant) or (isinstance(border, Function) and len(border.defaults) > 1):
        return border
    hint = "write constant(value), or name a `fn` of (i, n)"
    raise CellError(f"{what(border)} is no border", syntax.span, hint)


def _segment(
    context: Context, node: Node, pad: AxisPad, positions: range, border: Constant | Function | None
) -> Node:
    if border is None:
        return tensors.narrow(node, pad.axis, positions.start, len(positions))
    if len(positions) > limits.EVALUATION_STEPS:
        raise CellError(f"a border inside a cell is at most {limits.EVALUATION_STEPS:,} wide")
    if isinstance(border, Function):
        return tensors.take(node, pad.axis, pad.read(border, positions, context).tolist())
    shape = (*node.shape[: pad.axis], len(positions), *node.shape[pad.axis + 1 :])
    return build.broadcast(as_node(border.value), shape)
