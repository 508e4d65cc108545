"""Sequences of different lengths as one batch, and back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..dsl.ir import Array
from ..dsl.pads import element_bytes
from .pads import as_plain_array
from .signature import check_layout


def pad_sequences(
    sequences: Iterable[Any], layout: str = "TNC", value: Any = 0, *, steps: int | None = None
) -> tuple[Array, Array]:
    """One batch in `layout`, with `value` after the end of each sequence, and the lengths.

    A sequence is laid out as a call on one sequence is: time comes first, or last for NCT.
    The batch has `steps` steps, or as many as the longest sequence.
    """
    batch_axis, time_axis = _axes(layout)
    rows = [as_plain_array(row, f"sequence {k}") for k, row in enumerate(sequences)]
    if not rows:
        raise ValueError("there are no sequences, so the shape of a step is unknown")
    if scalars := [k for k, row in enumerate(rows) if not row.ndim]:
        raise ValueError(f"sequence {scalars[0]} is one value, with no axis of time")
    rows = [np.moveaxis(row, -1, 0) for row in rows] if layout == "NCT" else rows
    lengths = np.array([len(row) for row in rows], np.int64)
    longest = int(lengths.argmax())
    if steps is not None and steps < lengths[longest]:
        raise ValueError(f"sequence {longest} has {lengths[longest]} steps, more than {steps}")
    # An empty list has neither the shape nor the type of a step.
    filled = {k: row for k, row in enumerate(rows) if len(row)} or {0: rows[0]}
    step = rows[longest].shape[1:]
    for k, row in filled.items():
        if row.shape[1:] != step:
            raise ValueError(
                f"a step of sequence {k} has the shape {row.shape[1:]}, "
                f"but one of sequence {longest} has {step}"
            )
    dtype = np.result_type(*{row.dtype for row in filled.values()})
    fill = np.frombuffer(element_bytes(value, dtype), dtype)[0]
    count, steps = len(rows), len(rows[longest]) if steps is None else steps
    shapes = {
        "TNC": (steps, count, *step),
        "NTC": (count, steps, *step),
        "NCT": (count, *step, steps),
    }
    batch = np.empty(shapes[layout], dtype)
    for k, slot in enumerate(np.moveaxis(batch, (batch_axis, time_axis), (0, 1))):
        if k in filled:
            slot[: lengths[k]] = filled[k]
        slot[lengths[k] :] = fill
    return batch, lengths


def unpad_sequences(batch: Any, lengths: Any, layout: str = "TNC") -> list[Array]:
    """The inverse of `pad_sequences`: each sequence up to its length, as a view of `batch`."""
    batch_axis, time_axis = _axes(layout)
    batch, lengths = as_plain_array(batch, "batch"), as_plain_array(lengths, "lengths")
    if batch.ndim < 2:
        raise ValueError(f"a batch has axes of time and of sequences, not the shape {batch.shape}")
    count, steps = batch.shape[batch_axis], batch.shape[time_axis]
    if lengths.shape != (count,):
        raise ValueError(f"lengths must have the shape ({count},), not {lengths.shape}")
    if lengths.dtype.kind not in "iu" and count:
        raise TypeError(f"lengths must hold integers, not {lengths.dtype}")
    if (wrong := lengths[(lengths < 0) | (lengths > steps)]).size:
        raise ValueError(f"a length must be from 0 to {steps}, not {wrong[0]}")
    rows = zip(np.moveaxis(batch, batch_axis, 0), lengths, strict=True)
    return [row[..., :length] if layout == "NCT" else row[:length] for row, length in rows]


def _axes(layout: str) -> tuple[int, int]:
    """Those of the batch and of time."""
    check_layout(layout)
    return layout.index("N"), -1 if layout == "NCT" else layout.index("T")
