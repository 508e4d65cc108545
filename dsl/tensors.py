"""NumPy's array operations, written in the few kinds of node that the IR has."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from . import build, limits
from .budget import charge
from .diagnostics import CellError, LimitExceeded, ShapeMismatch, UnsuitableSize
from .ir import DType, Node, Rate, describe
from .layout import Layout

Subscript = int | slice | EllipsisType | Node | None


def normal_axis(node: Node, axis: int) -> int:
    rank = len(node.shape)
    if not -rank <= axis < rank:
        raise CellError(f"there is no axis {axis} in {describe(node.shape)}")
    return axis % rank


def arange(stop: int, start: int = 0, step: int = 1) -> Node:
    size = max(0, -((start - stop) // step))
    if size > limits.CONSTANT_ELEMENTS:
        raise LimitExceeded(f"a constant may have at most {limits.CONSTANT_ELEMENTS:,} elements")
    return build.constant(start + step * np.arange(size, dtype=float), DType.INT)


def reshape(node: Node, sizes: Sequence[int]) -> Node:
    known = math.prod(size for size in sizes if size != -1)
    shape = tuple(node.size // max(known, 1) if size == -1 else size for size in sizes)
    if math.prod(shape) != node.size or min(shape, default=0) < 0 or list(sizes).count(-1) > 1:
        raise UnsuitableSize(f"cannot reshape {describe(node.shape)} to {describe(tuple(sizes))}")
    return build.view(node, Layout.dense(shape))


def insert_axis(node: Node, axis: int) -> Node:
    """A new axis of one element, which is `axis` of the result."""
    at = axis % (len(node.shape) + 1)
    return reshape(node, (*node.shape[:at], 1, *node.shape[at:]))


def transpose(node: Node, order: Sequence[int] | None = None) -> Node:
    axes = list(range(len(node.shape)))
    if order is None:
        order = axes[:-2] + axes[-2:][::-1]
    order = [normal_axis(node, axis) for axis in order]
    if sorted(order) != axes:
        raise CellError(f"{order} is no order of the axes of {describe(node.shape)}")
    return build.view(node, Layout.dense(node.shape).pick(order))


def narrow(node: Node, axis: int, start: int, size: int, step: int = 1) -> Node:
    return build.view(node, Layout.dense(node.shape).narrow(axis, start, size, step))


def split(node: Node, parts: int | Sequence[int], axis: int = -1) -> list[Node]:
    axis = normal_axis(node, axis)
    length = node.shape[axis]
    if isinstance(parts, int):
        if not 0 < parts <= length or length % parts:
            raise UnsuitableSize(f"cannot split {length} values into {parts} equal parts")
        parts = [length // parts] * parts
    if sum(parts) != length or min(parts, default=0) < 0:
        raise UnsuitableSize(f"cannot split {length} values into parts of {list(parts)}")
    starts = itertools.accumulate(parts, initial=0)
    return [narrow(node, axis, start, size) for start, size in zip(starts, parts, strict=False)]


def concat(parts: Sequence[Node], axis: int = -1) -> Node:
    if not parts:
        raise CellError("there is nothing to concatenate")
    charge(3 * len(parts))
    parts = [part if part.shape else reshape(part, [1]) for part in parts]
    axis = normal_axis(parts[0], axis)
    if len({(len(p.shape), p.shape[:axis], p.shape[axis + 1 :]) for p in parts}) > 1:
        listed = " and ".join(dict.fromkeys(describe(part.shape) for part in parts))
        raise ShapeMismatch(f"cannot concatenate {listed} along axis {axis}")
    *starts, length = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    whole = Layout.dense((*parts[0].shape[:axis], length, *parts[0].shape[axis + 1 :]))
    places = [whole.narrow(axis, k, p.shape[axis]) for k, p in zip(starts, parts, strict=True)]
    return build.assemble(parts, places, whole.shape)


def stack(parts: Sequence[Node]) -> Node:
    if len({part.shape for part in parts}) > 1:
        raise ShapeMismatch("the items of this list differ in shape")
    return concat([insert_axis(part, 0) for part in parts], axis=0)


def take(node: Node, axis: int, positions: Sequence[int]) -> Node:
    """Known positions along an axis, as one view for each evenly spaced run."""
    charge(len(positions) // 8)
    runs: list[list[int]] = []
    for position in positions:
        run = runs[-1] if runs else []
        if len(run) == 1 or (run and position - run[-1] == run[1] - run[0]):
            run.append(position)
        else:
            runs.append([position])
    parts = [narrow(node, axis, r[0], len(r), r[1] - r[0] if r[1:] else 1) for r in runs]
    return concat(parts, axis) if parts else narrow(node, axis, 0, 0)


def index(node: Node, subscripts: Sequence[Subscript]) -> Node:
    """NumPy's basic indexing, and integer values, of which at most one is no scalar."""
    consumed = sum(s is not None and s is not Ellipsis for s in subscripts)
    if consumed > len(node.shape) or sum(s is Ellipsis for s in subscripts) > 1:
        raise CellError(f"too many subscripts for {describe(node.shape)}")
    if len(subscripts) - consumed > limits.RANK + 1:
        raise CellError(f"a value has at most {limits.RANK} axes")
    if sum(isinstance(s, Node) and bool(s.shape) for s in subscripts) > 1:
        raise CellError("only one subscript may be a list or an array")
    skipped = len(node.shape) - consumed
    axis = 0
    for subscript in subscripts:
        match subscript:
            case None:
                node, axis = insert_axis(node, axis), axis + 1
            case EllipsisType():
                axis += skipped
            case slice():
                if subscript.step == 0:
                    raise CellError("a slice cannot step by 0")
                picked = range(node.shape[axis])[subscript]
                node, axis = narrow(node, axis, picked.start, len(picked), picked.step), axis + 1
            case _:
                positions = build.as_node(subscript)
                node, axis = _look_up(node, axis, positions), axis + len(positions.shape)
    return node


def _look_up(node: Node, axis: int, positions: Node) -> Node:
    if positions.dtype != DType.INT and positions.size:
        raise CellError("a subscript must be an integer", help="declare it `: int`, or use int(v)")
    length = node.shape[axis]
    if positions.rate == Rate.CONSTANT:
        charge(positions.size // 4)
        known = build.constant_value(positions).ravel().tolist()
        for position in known:
            if not -length <= position < length:
                raise UnsuitableSize(f"index {position:.0f} is outside an axis of {length}")
        picked = take(node, axis, [int(position) % length for position in known])
        return reshape(picked, node.shape[:axis] + positions.shape + node.shape[axis + 1 :])
    if not 0 < length <= limits.RUN_TIME_INTEGER:
        raise LimitExceeded(f"a table has 1 to {limits.RUN_TIME_INTEGER:,} rows")
    others = [k for k in range(len(node.shape)) if k != axis]
    rows = build.gather(transpose(node, [axis, *others]), positions)
    added = len(positions.shape)
    order = [*range(added, added + axis), *range(added), *range(added + axis, len(rows.shape))]
    return transpose(rows, order)


def windows(node: Node, size: int, stride: int = 1) -> Node:
    length = node.shape[normal_axis(node, -1)]
    if not 0 < size <= length or stride < 1:
        raise UnsuitableSize(f"cannot take windows of {size}, {stride} apart, from {length} values")
    shape = (*node.shape[:-1], (length - size) // stride + 1, size)
    return build.view(node, Layout(shape, (*Layout.dense(node.shape).strides[:-1], stride, 1)))


def matmul(left: Node, right: Node) -> Node:
    if len(right.shape) == 1:
        return matvec(left, right)
    if not left.shape or not right.shape or left.shape[-1] != right.shape[-2]:
        raise _mismatch(left, right)
    if len(left.shape) == 1:
        return matvec(transpose(right), left)
    return _dot(insert_axis(left, -2), insert_axis(transpose(right), -3))


def matvec(matrix: Node, vector: Node) -> Node:
    if not matrix.shape or not vector.shape or matrix.shape[-1] != vector.shape[-1]:
        raise _mismatch(matrix, vector)
    return _dot(matrix, insert_axis(vector, -2) if len(matrix.shape) > 1 else vector)


def outer(left: Node, right: Node) -> Node:
    if not left.shape or not right.shape:
        raise CellError("an outer product takes two vectors, not a scalar")
    return build.apply("mul", insert_axis(left, -1), insert_axis(right, -2))


def _dot(left: Node, right: Node) -> Node:
    return build.contract(left, right, [max(len(left.shape), len(right.shape)) - 1])


def _mismatch(left: Node, right: Node) -> ShapeMismatch:
    def name(node: Node) -> str:
        match node.shape:
            case ():
                return "a scalar"
            case (size,):
                return f"a vector of {size}"
        return f"a {describe(node.shape)} matrix"

    return ShapeMismatch(f"cannot multiply {name(left)} by {name(right)}")


def reduce(operation: str, node: Node, axes: Sequence[int], keepdims: bool = False) -> Node:
    """`operation` is `add`, `maximum`, `minimum` or `mean`."""
    axes = [normal_axis(node, axis) for axis in axes]
    if len(set(axes)) < len(axes):
        raise CellError("an axis is named twice")
    count = math.prod(node.shape[axis] for axis in axes)
    if count == 0 and operation != "add":
        raise UnsuitableSize("cannot reduce an empty axis")
    if operation == "mean":
        result = build.apply("mul", build.reduce("add", node, axes), 1 / count)
    else:
        result = build.reduce(operation, node, axes)
    if keepdims:
        return reshape(result, [1 if a in axes else size for a, size in enumerate(node.shape)])
    return result


def argmax(node: Node, axis: int = -1, keepdims: bool = False) -> Node:
    """The first position of the greatest value, or of a NaN."""
    axis = normal_axis(node, axis)
    length = node.shape[axis]
    greatest = build.apply("equal", node, reduce("maximum", node, [axis], keepdims=True))
    wins = build.apply("maximum", greatest, build.apply("not_equal", node, node))
    positions = reshape(arange(length), [length] + [1] * (len(node.shape) - axis - 1))
    return reduce("minimum", build.apply("where", wins, positions, length), [axis], keepdims)


def cumsum(node: Node, axis: int = -1) -> Node:
    """By doubling shifts, which vectorise and keep a NaN from the sums before it."""
    axis = normal_axis(node, axis)
    length, shift = node.shape[axis], 1
    while shift < length:
        place = Layout.dense(node.shape).narrow(axis, shift, length - shift)
        earlier = build.assemble([narrow(node, axis, 0, length - shift)], [place], node.shape)
        node, shift = build.apply("add", node, earlier), shift * 2
    return node


def all_of(conditions: Sequence[Node]) -> Node:
    return functools.reduce(functools.partial(build.apply, "minimum"), conditions)
