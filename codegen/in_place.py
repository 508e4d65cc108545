"""Lets products read a wide input where it lies, if copying it would rival all the other work."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..dsl.ir import DType
from .loops import accesses_of
from .plan import Buffer, Multiply, Stage, Sweep, Transfer, Work
from .program import Port, Use
from .targets import Options

_FEWEST_FEATURES = 256
# A copy takes about half a cycle for each element, so below this it is a tenth of the time.
_MOST_CYCLES_A_FEATURE = 5


def with_inputs_in_place(sweep: Sweep, step_cost: int, options: Options) -> Sweep:
    if options.precision or options.lanes == 1:
        return sweep
    fewest = max(_FEWEST_FEATURES, step_cost // _MOST_CYCLES_A_FEATURE)
    ports = {
        gather.access.buffer: gather.other
        for gather in sweep.gathers
        if isinstance(gather.other, Port) and gather.size >= fewest and _may_stay(gather, sweep)
    }

    def in_place(work: Work) -> Work:
        if isinstance(work, Multiply) and work.a.buffer in ports:
            return replace(work, source=ports[work.a.buffer], is_large=False)
        return work

    return replace(
        sweep,
        gathers=tuple(gather for gather in sweep.gathers if gather.access.buffer not in ports),
        sections=tuple(replace(s, work=tuple(map(in_place, s.work))) for s in sweep.sections),
    )


def _may_stay(gather: Transfer, sweep: Sweep) -> bool:
    assert isinstance(gather.other, Port)
    argument = gather.other.argument
    is_real_input = argument.use is Use.INPUT and argument.dtype == DType.REAL
    return is_real_input and not argument.is_optional and gather.access.buffer not in _needed(sweep)


def _needed(sweep: Sweep) -> Iterator[Buffer]:
    """The buffers that are read otherwise than as the signal of a plain product over a chunk."""
    yield from (scatter.access.buffer for scatter in sweep.scatters)
    for section in sweep.sections:
        for work in section.work:
            match work:
                case Stage():
                    yield from (access.buffer for access in accesses_of(work.stores))
                case Multiply(loops=(), summed=(), repeats=1, dotted_columns=0, in_slabs=False):
                    yield from [work.a.buffer] if section.is_loop else []
                case Multiply():
                    yield from (work.a.buffer, work.w.buffer)
