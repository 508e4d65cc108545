"""Trains cells with large states without keeping those states for every step.

The forward pass runs in segments of time and keeps only the states at their edges. The backward
pass takes the segments in reverse, and runs each forward again to fill one short tape.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..codegen.program import Argument, Port, Ports, Program, Use, final_value
from ..dsl.assembly import looks_ahead
from ..dsl.ir import DType, Rate
from .passes import Call, Form, MakeRunner, Passes, Target
from .signature import Extent, Signature

# In elements. A whole tape up to the first size costs less than computing every step twice.
LARGEST_WHOLE_TAPE = 8 << 20
SEGMENT_TAPE = 2 << 20
SHORTEST_SEGMENT = 32
# States are large if they have this many times the elements of a step's inputs and outputs.
LARGE_STATES = 4

_CARRIED = "carried "


class Trainer:
    """Chooses, for the size of a call, between a whole tape and checkpoints."""

    def __init__(self, program: Program, wanted: Sequence[Target], make_runner: MakeRunner) -> None:
        self._taped = Passes(program, wanted, make_runner)
        self._make_checkpointed = functools.partial(Checkpointed, program, wanted, make_runner)
        states = _state_size(program)
        streams = sum(math.prod(a.shape) for a in program.arguments if a.rate == Rate.STEP)
        can_gain = wanted and states > LARGE_STATES * streams and not looks_ahead(program.graph)
        self._most_rows = LARGEST_WHOLE_TAPE // states if can_gain else None

    def passes(self, extent: Extent) -> Passes | Checkpointed:
        if self._most_rows is not None:
            steps, batch = extent.counts
            if steps * batch > self._most_rows and steps > 2 * SHORTEST_SEGMENT:
                return self._checkpointed
        return self._taped

    @functools.cached_property
    def _checkpointed(self) -> Checkpointed:
        return self._make_checkpointed()


class Checkpointed:
    """Used as `Passes` is. Its tape has an array for each state, with a row for each segment."""

    def __init__(self, program: Program, wanted: Sequence[Target], make_runner: MakeRunner) -> None:
        carrying = _carrying(program)
        self._reads = [argument for argument in program.arguments if not argument.is_written]
        self._results = [argument for argument in program.arguments if argument.is_written]
        self._carried = [argument for argument in carrying.arguments if _starts_a_segment(argument)]
        carries = [(a.use, a.name) for a in self._carried if a.dtype == DType.REAL]
        self._plain = make_runner(carrying)
        self._segment = Passes(carrying, [*wanted, *carries], make_runner)
        self._segment_rows = SEGMENT_TAPE // _state_size(program)

    @functools.cached_property
    def targets(self) -> list[Target]:
        return [
            (a.use, a.name) for a in self._segment.runners[1].written if not _starts_a_segment(a)
        ]

    def forms(self, extent: Extent) -> list[Form]:
        forms, count = self._plain.forms(extent), len(self._results)
        length = self._length(extent)
        segments = (extent.counts[0] + length - 1) // length
        return [*forms[:count], *(((segments, *shape), dtype) for shape, dtype in forms[count:])]

    def forward(self, call: Call, into: list[Any] | None = None) -> list[Any]:
        self._plain.check_lengths(call)  # a segment sees only its share of them
        written = into or [self._plain.empty(*form) for form in self.forms(call.extent)]
        results, edges = written[: len(self._results)], written[len(self._results) :]
        for k, span in enumerate(self._spans(call.extent)):
            parts = self._within(span, self._results, results, call.extent)
            self._plain.run(self._part(call, k, span, edges), [*parts, *(e[k, ...] for e in edges)])
        return written

    def backward(self, call: Call, tape: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        saving, pulling = self._segment.runners
        extent, spans = call.extent, self._spans(call.extent)
        gradients = pulling.results(extent)
        scratch = saving.results(extent._replace(steps=spans[0].stop))
        seeds = [*seeds, *(None for _ in self._carried)]
        for k, span in reversed([*enumerate(spans)]):
            part, is_last = self._part(call, k, span, tape), k == len(spans) - 1
            written = self._within(slice(span.stop - span.start), saving.written, scratch, extent)
            saving.run(part, written)
            # Each input's gradient is written in place; the others are this segment's share.
            wholes = zip(pulling.written, gradients, pulling.forms(extent), strict=True)
            shares = [
                whole if is_last or argument.rate == Rate.STEP else pulling.empty(*form)
                for argument, whole, form in wholes
            ]
            self._segment.pull(
                part,
                written[len(seeds) :],
                self._within(span, self._plain.written, seeds, extent),
                self._within(span, pulling.written, shares, extent),
            )
            for position, argument in enumerate(pulling.written):
                if argument.use is Use.START:
                    gradients[position] = shares[position]
                elif argument.use is not Use.INPUT and not is_last:
                    gradients[position] += shares[position]
            carries = {a.name: g for a, g in zip(pulling.written, shares, strict=True)}
            seeds = [
                seed if a.rate == Rate.STEP else carries.get(a.name) if _is_carried(a) else None
                for a, seed in zip(self._plain.written, seeds, strict=True)
            ]
        return [
            g for a, g in zip(pulling.written, gradients, strict=True) if not _starts_a_segment(a)
        ]

    def _length(self, extent: Extent) -> int:
        return max(SHORTEST_SEGMENT, self._segment_rows // extent.counts[1])

    def _spans(self, extent: Extent) -> list[slice]:
        steps, length = extent.counts[0], self._length(extent)
        return [slice(start, min(start + length, steps)) for start in range(0, steps, length)]

    def _part(self, call: Call, k: int, span: slice, edges: Sequence[Any]) -> Call:
        steps = span.stop - span.start
        reads = self._within(span, self._reads, call.reads, call.extent)
        reads += [edge[k - 1, ...] if k else None for edge in edges]
        lengths = None if call.lengths is None else (call.lengths - span.start).clip(0, steps)
        return Call(call.params, reads, lengths, call.extent._replace(steps=steps))

    def _within(
        self, span: slice, arguments: Sequence[Argument], arrays: Sequence[Any], extent: Extent
    ) -> list[Any]:
        return [
            _steps_of(array, span, self._plain.signature, argument, extent)
            for argument, array in zip(arguments, arrays, strict=True)
        ]


def _steps_of(
    array: Any, span: slice, signature: Signature, argument: Argument, extent: Extent
) -> Any:
    if array is None or argument.rate != Rate.STEP:
        return array
    return array[(*[slice(None)] * signature.axes(argument, extent).index("T"), span)]


def _state_size(program: Program) -> int:
    return sum(state.leaf.size for state in program.graph.states.values())


def _is_carried(argument: Argument) -> bool:
    return argument.name.startswith(_CARRIED)


def _starts_a_segment(argument: Argument) -> bool:
    """Whether it is what a segment starts from, or the gradient of that."""
    return argument.use is Use.START and _is_carried(argument)


def _carrying(program: Program) -> Program:
    """The program, able to go on where a call stopped: even hidden states are arguments."""
    ports, states = Ports.like(program, with_writes=True), {}
    for name, state in program.graph.states.items():
        leaf = state.leaf
        start = Argument(
            Use.START, _CARRIED + name, leaf.shape, leaf.dtype, Rate.SEQUENCE, is_optional=True
        )
        final = replace(start, use=Use.FINAL, is_written=True, is_optional=False)
        states[name] = replace(state, initial=ports.read_or(start, 0, state.initial))
        ports.write(Port(final), final_value(state))
    return ports.program(replace(program.graph, states=states))
