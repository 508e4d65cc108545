"""Pads on a GPU: one kernel, whose argument lists the runs of positions along each axis.

So no table has to reach the device first. Borders with more runs than fit take several launches.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...dsl.layout import Layout, Shape
from ...dsl.pads import AxisPad, Constant, PadError, element_bytes
from ..render import header, render

THREADS = 256
_USUAL_RUNS = 3  # a border, the array, a border
_ARGUMENT_WORDS = 500  # for the axes, within the 4 KiB that every driver allows


class Run(NamedTuple):
    """As in templates/cuda/pad.cu.j2."""

    start: int = 0
    size: int = 0
    source: int = 0
    slope: int = 0
    priority: int = 0


class Box(NamedTuple):
    """One launch: how many elements of the padded array it covers, and the words of its axes."""

    size: int
    words: list[int]


class PadLaunches(NamedTuple):
    source: str
    boxes: list[Box]


@functools.cache
def emit_pad(rank: int, element_size: int, runs: int = _USUAL_RUNS) -> str:
    """It has an adjoint if its elements have the size of a float or a double."""
    return render(
        "cuda/pad.cu.j2",
        rank=rank,
        runs=runs,
        element_bytes=element_size,
        threads=THREADS,
        word={1: "char", 2: "short", 4: "int"}.get(element_size, "wide"),
        real={4: "float", 8: "double"}.get(element_size),
        header=header,
    )


def plan_pad(pads: Sequence[AxisPad], shape: Shape, dtype: np.dtype[Any]) -> PadLaunches:
    """The padded array must have elements."""
    padded = {pad.axis: (pad.length, [*_runs(pad, k + 1, dtype)]) for k, pad in enumerate(pads)}
    padded = {k: (n, runs) for k, (n, runs) in padded.items() if runs != [Run(0, n, 0, 1)]}
    axes: list[tuple[int, list[Run]]] = []
    for is_padded, group in itertools.groupby(range(len(shape)), padded.__contains__):
        if is_padded:
            axes += [padded[axis] for axis in group]
        elif (length := math.prod(shape[axis] for axis in group)) > 1:
            axes.append((length, [Run(0, length, 0, 1)]))
    axes = axes or [(1, [Run(0, 1, 0, 1)])]
    room = (_ARGUMENT_WORDS // len(axes) - 4) // len(Run())
    if room < 1:
        raise PadError(f"a GPU cannot pad {len(padded)} axes at once")
    width = min(room, _USUAL_RUNS) if all(len(r) <= _USUAL_RUNS for _, r in axes) else room
    plain = Layout.dense([length for length, _ in axes]).strides
    result = Layout.dense([sum(run.size for run in runs) for _, runs in axes]).strides
    boxes = []
    pieces = ([runs[k : k + width] for k in range(0, len(runs), width)] for _, runs in axes)
    for box in itertools.product(*pieces):
        sizes = [sum(run.size for run in runs) for runs in box]
        words: list[int] = []
        for k, runs in enumerate(box):
            words += (sizes[k], axes[k][0], plain[k], result[k])
            words += itertools.chain(*runs, *[Run()] * (width - len(runs)))
        boxes.append(Box(math.prod(sizes), words))
    return PadLaunches(emit_pad(len(axes), dtype.itemsize, width), boxes)


def _runs(pad: AxisPad, priority: int, dtype: np.dtype[Any]) -> Iterator[Run]:
    """Where constants meet in a corner, that of the axis which is padded last wins."""
    for positions, border in pad.segments():
        start = positions.start + pad.before.width
        if border is None:
            yield Run(start, len(positions), positions.start, 1)
        elif isinstance(border, Constant):
            low, high = np.frombuffer(element_bytes(border.value, dtype).ljust(16, b"\0"), np.int64)
            yield Run(start, len(positions), int(low), int(high), priority)
        else:
            indices = pad.read(border, positions)
            slopes = np.diff(indices)
            breaks = (abs(slopes) > 1) | (np.diff(slopes, prepend=slopes[:1]) != 0)
            edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(indices)]
            for first, stop in itertools.pairwise(edges):
                slope = int(slopes[first]) if stop - first > 1 else 0
                yield Run(start + first, stop - first, int(indices[first]), slope)
