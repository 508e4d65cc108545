"""A program as CUDA source, with the schedule that launches it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from ..plan import Scope
from ..program import Program
from ..render import header, literal, render
from .limits import Limits
from .loops import Division, Home, count
from .planner import array_position, make_cuda_plan
from .printer import position, print_nest
from .schedule import Schedule
from .work import QUAD, buffers_of


@dataclass(frozen=True)
class Kernels:
    source: str
    schedule: Schedule


def emit_cuda(program: Program, limits: Limits, is_double: bool = False) -> Kernels:
    planned = make_cuda_plan(program, limits, is_double)
    source = render(
        "cuda/kernels.cu.j2",
        plan=planned.plan,
        schedule=planned.schedule,
        kernels=planned.kernels,
        architecture=limits.architecture,
        tables=[buffer for buffer in planned.plan.buffers if buffer.scope is Scope.TABLE],
        header=header,
        literal=functools.partial(literal, is_double=is_double),
        print_nest=functools.partial(print_nest, is_double=is_double),
        array_position=functools.partial(array_position, planned.plan),
        kind=lambda item: type(item).__name__,
        buffers_of=buffers_of,
        count=count,
        pointer=_pointer,
        offsets=_offsets,
        reads_quads=_reads_quads,
    )
    return Kernels(source, planned.schedule)


def _pointer(home: Home, row: str = "r", parity: str = "parity") -> str:
    """Each kernel names its arenas, at its first row."""
    text = home.arena + (f" + {home.offset}" if home.offset else "")
    if home.alternates:
        text += f" + {parity} * {home.alternates}"
    if home.stride and row:
        row = f"sequence({row})" if home.arena == "slots" else row
        text += f" + {row} * {home.stride}" + ("" if home.arena == "shared" else "LL")
    return text


def _offsets(division: Division, operand: str) -> str:
    """Of the element that term `k` of `result` touches in one operand of a product."""
    parts = [
        position(counter, [axis.size for axis in axes], [getattr(axis, operand) for axis in axes])
        for counter, axes in (("result", division.results), ("k", [division.depth]))
    ]
    return " + ".join(part for part in parts if part != "0") or "0"


def _reads_quads(division: Division) -> bool:
    """Whether each round's terms of the signal are adjacent and aligned."""
    depth = division.depth
    counts = (division.product.a.offset, depth.size, *(axis.a for axis in division.results))
    return depth.a == 1 and not any(number % QUAD for number in counts)
