"""Widths, modes and values as `np.pad` takes them."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..dsl.diagnostics import did_you_mean
from ..dsl.library import STANDARD
from ..dsl.pads import AxisPad, Constant, Side, axis_in
from .pad_kernel import MODES


def resolve_widths(
    widths: Any, mode: str, value: Any, axis: Any, shape: Sequence[int]
) -> list[AxisPad]:
    if not isinstance(mode, str) or mode not in MODES:
        hint = did_you_mean(str(mode), MODES) or f"choose from {', '.join(MODES)}"
        raise ValueError(f"unknown mode {mode!r}; {hint}")
    if isinstance(widths, Mapping):
        widths, axis = listed_by_axis(widths, axis)
    chosen = range(len(shape)) if axis is None else axis if np.iterable(axis) else [axis]
    axes = [axis_in(len(shape), _integer(a, "an axis")) for a in chosen]
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis={axis} names an axis twice")
    if mode == "constant":
        borders = [[Constant(v) for v in pair] for pair in _pairs(value, len(axes), "values")]
    elif value is None or (np.ndim(value) == 0 and value == 0):
        borders = [[STANDARD[MODES[mode]]] * 2] * len(axes)
    else:
        raise ValueError(f"the mode {mode!r} takes no value")
    pads = [
        AxisPad(a, shape[a], *map(Side, pair, by))
        for a, pair, by in zip(axes, _width_pairs(widths, len(axes)), borders, strict=True)
    ]
    for pad in pads:
        pad.check()
    return pads


def listed_by_axis(widths: Mapping[Any, Any], axis: Any) -> tuple[Any, Any]:
    """Widths by axis as the arguments `widths` and `axis`."""
    if axis is not None:
        raise TypeError("widths by axis leave nothing for `axis` to pick")
    pairs = ((w, w) if type(w) is int else w for w in widths.values())
    return [w if _is_pair(w) else _width_pairs(w, 1)[0] for w in pairs], tuple(widths)


def _is_pair(widths: Any) -> bool:
    """Broadcasting one would take longer than a short pad."""
    return type(widths) in (tuple, list) and [*map(type, widths)] == [int, int]


def _width_pairs(widths: Any, count: int) -> list[tuple[int, int]]:
    pairs = _pairs(widths, count, "widths")
    return [(_integer(before, "a width"), _integer(after, "a width")) for before, after in pairs]


def _pairs(given: Any, count: int, what: str) -> list[list[Any]]:
    """A pair (before, after) for each of `count` axes."""
    table = np.array(given, object)  # as objects, integers of any size stay exact
    if table.size == count == 0:
        return []
    pairs = np.empty((count, 2), object)
    try:
        pairs[...] = table
    except ValueError:
        raise ValueError(
            f"{what} are one number, one pair (before, after), or a pair for each of the "
            f"{count} axes, not {given!r}; `axis` picks some of the axes"
        ) from None
    result: list[list[Any]] = pairs.tolist()
    return result


def _integer(value: Any, what: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, not {value!r}")
    return operator.index(value)
