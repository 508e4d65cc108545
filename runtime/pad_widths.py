"""Widths, modes and values as `np.pad` takes them."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..dsl.diagnostics import did_you_mean
from ..dsl.library import STANDARD
from ..dsl.pads import AxisPad, Constant, Side, axis_in
from .pad_kernel import STANDARD_BORDERS

_MODES = {name: name for name in ("constant", *STANDARD_BORDERS)}
_MODES |= {"edge": "replicate", "wrap": "circular"}


def resolve_widths(
    widths: Any, mode: str, value: Any, axis: Any, shape: Sequence[int]
) -> list[AxisPad]:
    if not isinstance(mode, str) or mode not in _MODES:
        hint = did_you_mean(str(mode), _MODES) or f"choose from {', '.join(_MODES)}"
        raise ValueError(f"unknown mode {mode!r}; {hint}")
    if isinstance(widths, Mapping):
        if axis is not None:
            raise TypeError("widths by axis leave nothing for `axis` to pick")
        axis, widths = list(widths), [_pairs(w, 1, "widths")[0] for w in widths.values()]
    chosen = range(len(shape)) if axis is None else axis if np.iterable(axis) else [axis]
    axes = [axis_in(len(shape), _integer(a, "an axis")) for a in chosen]
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis={axis} names an axis twice")
    if mode == "constant":
        borders = [[Constant(v) for v in pair] for pair in _pairs(value, len(axes), "values")]
    elif value is None or (np.ndim(value) == 0 and value == 0):
        borders = [[STANDARD[_MODES[mode]]] * 2] * len(axes)
    else:
        raise ValueError(f"the mode {mode!r} takes no value")
    pads = [
        AxisPad(a, shape[a], *(Side(_integer(pair[k], "a width"), by[k]) for k in (0, 1)))
        for a, pair, by in zip(axes, _pairs(widths, len(axes), "widths"), borders, strict=True)
    ]
    for pad in pads:
        pad.check()
    return pads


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
