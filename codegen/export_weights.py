"""Does a plan's work on the weights in NumPy, so that packing needs no compiler and no device."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dsl import operations
from ..dsl.ir import Array
from ..dsl.layout import Shape
from .loops import all_values, summed_axes
from .narrow import Narrow
from .plan import Access, Apply, Buffer, Clear, Pack, Plan, Scope, Stage, Value

_MOST_ELEMENTS = 2**20  # that a stage computes at once


def packed_weights(plan: Plan, params: Sequence[Array]) -> dict[Buffer, Array]:
    """What the kernel's `cell_pack` writes, with zeros for padding."""
    real = np.float64 if plan.options.is_double else np.float32
    memory: dict[Buffer, Array] = {}
    with np.errstate(all="ignore"):
        for buffer in plan.buffers:
            if isinstance(buffer.source, int):
                memory[buffer] = params[buffer.source].ravel()
            elif buffer.scope is Scope.TABLE:
                memory[buffer] = np.array(buffer.source, real)
            elif buffer.scope in (Scope.STAGING, Scope.WEIGHTS):
                memory[buffer] = np.zeros(buffer.stride, "<u4" if buffer.holds_words else real)
        for work in plan.pack.work:
            match work:
                case Clear(buffer, value):
                    memory[buffer][: buffer.size] = value
                case Stage():
                    _run_stage(work, memory)
                case Pack():
                    _run_pack(work, memory, Narrow.of(plan.options))
                case _:
                    raise AssertionError(f"{type(work).__name__} is no work on weights alone")
    return {buffer: data for buffer, data in memory.items() if buffer.scope is Scope.WEIGHTS}


def _grid(shape: Shape) -> list[Any]:
    return [*np.indices(shape, sparse=True)]


def _dot(indices: Sequence[Any], strides: Sequence[int]) -> Any:
    return sum(index * stride for index, stride in zip(indices, strides, strict=False) if stride)


def _positions(access: Access, indices: Sequence[Any], memory: dict[Buffer, Array]) -> Any:
    positions = access.offset + _dot(indices, access.strides)
    if lookup := access.lookup:
        rows = memory[lookup.index.buffer][_positions(lookup.index, indices, memory)]
        if not np.all((rows >= 0) & (rows < lookup.bound)):
            raise ValueError("an index is outside its table")
        positions = positions + lookup.stride * rows.astype(np.int64)
    return positions


def _run_stage(stage: Stage, memory: dict[Buffer, Array]) -> None:
    for store in stage.stores:
        if store.combine and store.is_complete:
            whole = _positions(store.access, _grid(stage.shape), memory)
            memory[store.access.buffer][whole] = operations.IDENTITIES[store.combine]
    looped = 0
    while looped < len(stage.shape) - 1 and math.prod(stage.shape[looped:]) > _MOST_ELEMENTS:
        looped += 1
    for outer in itertools.product(*map(range, stage.shape[:looped])):
        shape = (1,) * looped + stage.shape[looped:]
        indices = [*outer, *_grid(shape)[looped:]]
        values: dict[Value, Any] = {}
        for value in all_values(stage.stores):
            if isinstance(value, Apply):
                values[value] = operations.evaluate(
                    value.operation, *map(values.__getitem__, value.args)
                )
            elif isinstance(value, Access):
                values[value] = np.float64(memory[value.buffer][_positions(value, indices, memory)])
            else:
                values[value] = value
        for store in stage.stores:
            target, result = (
                memory[store.access.buffer],
                np.broadcast_to(values[store.value], shape),
            )
            positions = _positions(store.access, indices, memory)
            if store.combine:
                combine: Any = operations.OPERATIONS[store.combine].numpy
                result = combine.reduce(result, tuple(summed_axes(store, shape)), keepdims=True)
                combine.at(target, np.broadcast_to(positions, result.shape), result)
            else:
                target[np.broadcast_to(positions, shape)] = result


def _run_pack(work: Pack, memory: dict[Buffer, Array], narrow: Narrow | None) -> None:
    *loops, depth, column = indices = _grid((*work.loops, work.depth, work.columns))
    place = work.first_column + _dot(loops, work.column_strides) + column
    panel, lane = np.divmod(place, work.panel_width)
    start = _positions(work.panels, loops, memory) + panel * work.panel_stride
    source = memory[work.source.buffer][_positions(work.source, indices, memory)]
    panels, width = memory[work.panels.buffer], work.panel_width
    if narrow is None:
        panels[start + depth * width + lane] = source
        return
    stored, scales = narrow.rounded(
        np.broadcast_to(source, (*work.loops, work.depth, work.columns))
    )
    rounds, term = np.divmod(np.arange(stored.shape[-2])[:, None], narrow.dot.terms)
    first = start * panels.itemsize // stored.itemsize
    panels.view(stored.dtype)[first + (rounds * width + lane) * narrow.dot.terms + term] = stored
    after_rounds = start + narrow.rounds(work.depth) * narrow.round_words(width)
    panels.view("<f4")[after_rounds + lane] = scales
