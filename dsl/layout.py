"""Affine addressing: which elements of a dense, row-major value a view picks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """The element at `index` lies at `offset + dot(index, strides)`."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    def __post_init__(self) -> None:
        # An axis of one element never steps, so equal layouts compare equal.
        strides = tuple(s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True))
        object.__setattr__(self, "strides", strides)

    @staticmethod
    def dense(shape: Sequence[int], offset: int = 0) -> Layout:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Layout(tuple(shape), strides, offset)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self == Layout.dense(self.shape, self.offset)

    @property
    def repeated_axes(self) -> tuple[int, ...]:
        """The axes along which the same element is seen again."""
        return tuple(a for a, n in enumerate(self.shape) if n > 1 and self.strides[a] == 0)

    @property
    def is_injective(self) -> bool:
        """Whether no element is seen twice. May say no for interleaved axes."""
        reach = 0
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return False
            reach += stride * (size - 1)
        return True

    def pick(self, axes: Iterable[int]) -> Layout:
        """Keep these axes, in this order."""
        axes = list(axes)
        return Layout(
            tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes), self.offset
        )

    def narrow(self, axis: int, start: int, size: int, step: int = 1) -> Layout:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = size, strides[axis] * step
        return Layout(tuple(shape), tuple(strides), self.offset + start * self.strides[axis])

    def positions(self) -> NDArray[np.int64]:
        positions = np.array(self.offset)
        for size, stride in zip(self.shape, self.strides, strict=True):
            positions = positions[..., None] + stride * np.arange(size)
        return positions

    def inverse(self) -> Layout | None:
        """If this only reorders the axes of a dense value, the layout that puts them back."""
        order = sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])
        is_reordering = self.offset == 0 and self.pick(order).is_contiguous
        return Layout.dense(self.shape).pick(order) if is_reordering else None

    def is_box_in(self, shape: Shape) -> bool:
        """Whether this is a plain slice along each axis of a value of `shape`."""
        return (
            len(self.shape) == len(shape)
            and self == Layout(self.shape, Layout.dense(shape).strides, self.offset)
            and self.within(shape) is not None
        )

    def corner(self, shape: Shape) -> list[int]:
        """The index of the first element, in a value of `shape`."""
        return _digits(self.offset, shape)

    def meets(self, other: Layout, shape: Shape) -> bool:
        """Whether two boxes in a value of `shape` overlap."""
        spans = zip(self.corner(shape), self.shape, other.corner(shape), other.shape, strict=True)
        return all(a < b + m and b < a + n for a, n, b, m in spans)

    def within(self, shape: Shape, box: Layout | None = None) -> Layout | None:
        """This layout over a value of `shape`, readdressed to the dense `box` cut from it."""
        box = box or Layout.dense(shape)
        return self._follow(shape, box.corner(shape), Layout.dense(box.shape))

    def through(self, inner: Layout) -> Layout | None:
        """The single layout that views what `inner` views, if there is an affine one."""
        (inner,) = coalesce([inner])
        return self._follow(inner.shape, [0] * len(inner.shape), inner)

    def _follow(self, shape: Shape, corner: list[int], target: Layout) -> Layout | None:
        start = [d - c for d, c in zip(_digits(self.offset, shape), corner, strict=True)]
        steps = [_digits(stride, shape) for stride in self.strides]
        for axis, size in enumerate(target.shape):
            moves = [step[axis] * (n - 1) for step, n in zip(steps, self.shape, strict=True)]
            lowest = start[axis] + sum(move for move in moves if move < 0)
            highest = start[axis] + sum(move for move in moves if move > 0)
            if lowest < 0 or highest >= size:
                return None
        strides = tuple(_dot(step, target.strides) for step in steps)
        return Layout(self.shape, strides, target.offset + _dot(start, target.strides))


def coalesce(layouts: Sequence[Layout]) -> list[Layout]:
    """Layouts of one shape, over the fewest axes that visit the same elements in order."""
    shape: list[int] = []
    columns: list[tuple[int, ...]] = []
    for axis, size in enumerate(layouts[0].shape):
        column = tuple(layout.strides[axis] for layout in layouts)
        if size == 1:
            continue
        if columns and columns[-1] == tuple(stride * size for stride in column):
            shape[-1], columns[-1] = shape[-1] * size, column
        else:
            shape.append(size)
            columns.append(column)
    return [
        Layout(tuple(shape), tuple(column[k] for column in columns), layout.offset)
        for k, layout in enumerate(layouts)
    ]


def are_disjoint(layouts: Sequence[Layout]) -> bool:
    """Whether no element is seen twice by all of these together."""
    if len(layouts) == 1:
        return layouts[0].is_injective
    positions = np.concatenate([layout.positions().ravel() for layout in layouts])
    return bool(np.bincount(positions).max() <= 1)


def _digits(position: int, shape: Shape) -> list[int]:
    """The multi-index of a flat position; of a negative one, the negated multi-index."""
    sign, rest, digits = (1 if position >= 0 else -1), abs(position), []
    for axis in range(len(shape)):
        digit, rest = divmod(rest, max(1, math.prod(shape[axis + 1 :])))
        digits.append(sign * digit)
    return digits


def _dot(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(a * b for a, b in zip(first, second, strict=True))


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)
