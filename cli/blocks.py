"""A long sequence, run a block at a time: in little memory, and with a chance to stop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..codegen.program import forward_program
from ..dsl.assembly import looks_ahead
from ..dsl.ir import Array, Graph
from ..dsl.traverse import is_summary
from ..runtime.module import Module
from ..runtime.signature import Request, Signature
from .terminal import progress

# A few hundredths of a second: long enough to run at full speed, short enough for Ctrl-C.
_BLOCK_MULTIPLY_ADDS = 2**30
_LEAST_STEP_COST = 4096
_BLOCK_VALUES = 2**21  # of inputs and outputs


@dataclass(frozen=True)
class Source:
    """`read(start, stop)` returns the inputs of those steps. It is asked for them in order."""

    steps: int
    batch: int
    time_axis: int
    read: Callable[[int, int], Sequence[Array]]


def array_source(module: Module, inputs: Sequence[Array], given: Mapping[str, object]) -> Source:
    # Checked whole, so that a message has the shapes that are in the file.
    signature = Signature(forward_program(module.cell.graph).arguments, module.layout, module.dtype)
    extent, request = signature.check(Request(inputs, given=given), has_time=True)
    axis = {"TNC": 0, "NTC": int(extent.batch is not None), "NCT": -1}[module.layout]

    def read(start: int, stop: int) -> list[Array]:
        return [_during(x, axis, start, stop) for x in request.inputs]

    return Source(*extent.counts, axis, read)


def run_in_blocks(
    module: Module, source: Source, given: Mapping[str, object]
) -> Iterator[dict[str, Array]]:
    """The outputs of each block, by name. There is at least one."""
    graph, state = module.cell.graph, None
    length = max(1, source.steps if looks_ahead(graph) else _block_steps(module, source.batch))
    with progress(source.steps) as advance:
        for start in range(0, max(1, source.steps), length):
            stop = min(start + length, source.steps)
            outputs, state = module(*source.read(start, stop), state=state, given=given)
            listed = outputs if len(graph.outputs) > 1 else [outputs]
            yield dict(zip(graph.outputs, listed, strict=True))
            advance(stop - start)


def joined(
    blocks: Iterable[Mapping[str, Array]], names: Sequence[str], graph: Graph, source: Source
) -> dict[str, Array]:
    """These outputs, as one call would return them."""
    whole: dict[str, Array] = {}
    done, axis = dict.fromkeys(names, 0), source.time_axis
    for block in blocks:
        for name in names:
            part = block[name]
            if is_summary(graph.outputs[name]) or part.shape[axis] == source.steps:
                whole[name] = part
                continue
            if name not in whole:
                shape = list(part.shape)
                shape[axis] = source.steps
                whole[name] = np.empty(shape, part.dtype)
            start, done[name] = done[name], done[name] + part.shape[axis]
            _during(whole[name], axis, start, done[name])[...] = part
    return {name: whole[name] for name in names}


def _block_steps(module: Module, batch: int) -> int:
    graph = module.cell.graph
    values = sum(node.size for node in (*graph.inputs.values(), *graph.outputs.values()))
    by_time = _BLOCK_MULTIPLY_ADDS // max(module.cell.multiply_adds, _LEAST_STEP_COST)
    return min(by_time, _BLOCK_VALUES // max(1, values)) // max(1, batch)


def _during(array: Array, axis: int, start: int, stop: int) -> Array:
    return array.swapaxes(0, axis)[start:stop].swapaxes(0, axis)
