"""Turns the plan for one lane into kernels, and the schedule that launches them.

The whole batch is one group. Outside loops, a barrier is the end of a kernel, and products are left
to the host's matrix library.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from ..plan import Buffer, Carried, Clear, Multiply, Pack, Plan, Scope, Section, Stage, Store, Sweep
from ..planner import make_plan
from ..program import Program
from ..targets import Options, Target
from .limits import Limits
from .loops import Home, LoopKernel, plan_loop, product_axes, with_one_depth
from .schedule import Arena, Extent, Flat, Launch, Loop, Matmul, Operand, Pass, Schedule, Sum
from .work import (
    Collect,
    Move,
    Nest,
    Task,
    as_nests,
    buffers_of,
    levels,
    new_buffer,
    padded_size,
    widened,
)

# With registers enough for any tile, every matrix is packed as one panel: [batch, depth, columns].
_ONE_LANE = Target("cuda", vector_bytes=0, registers=2**40)
_FLAT_THREADS = 256
_MOST_TASKS = 16  # in a flat kernel, whose arguments must fit in 4 KiB


@dataclass(frozen=True)
class FlatKernel:
    extent: Extent
    tasks: Sequence[Nest | Move]
    homes: Mapping[Buffer, Home]


@dataclass(frozen=True)
class CudaPlan:
    plan: Plan
    schedule: Schedule
    kernels: Mapping[str, FlatKernel | LoopKernel]


class _Run(NamedTuple):
    """Tasks that are all inside one loop, or all outside any."""

    tasks: list[Task]
    is_loop: bool = False


class _Draft(NamedTuple):
    extent: Extent
    runs: list[_Run]
    reverse: bool = False


def make_cuda_plan(program: Program, limits: Limits, is_double: bool) -> CudaPlan:
    return _Planner(make_plan(program, Options(_ONE_LANE, is_double)), limits).cuda_plan()


def array_position(plan: Plan, source: Move | Buffer) -> int:
    """Of the array that a transfer or a param needs, as `Flat.arrays` counts them."""
    if isinstance(source, Buffer):
        return len(plan.arguments) + cast(int, source.source)
    if isinstance(other := source.transfer.other, Carried):
        return len(plan.arguments) + len(plan.params)
    return plan.arguments.index(other.argument)


class _Planner:
    def __init__(self, plan: Plan, limits: Limits) -> None:
        self.plan, self.limits = plan, limits
        self.kernels: dict[str, FlatKernel | LoopKernel] = {}
        self.names = itertools.count()
        self.last_collected: list[Task] = []  # what loops have summed for each sequence
        self.runs: list[_Run] = []

    def cuda_plan(self) -> CudaPlan:
        plan = self.plan
        drafts = [self._draft(Sweep((), (plan.pack,), ()), "once")]
        for sweep in itertools.chain(*plan.phases):
            drafts.append(self._draft(sweep, "steps" if sweep.has_time else "sequences"))
        drafts.append(self._draft(plan.finish, "once"))
        drafts[-1].runs[0].tasks[:0] = self.last_collected
        self.runs = [run for draft in drafts for run in draft.runs]
        weights, weights_size = _lay_out(self.runs, "weights", Scope.WEIGHTS, Scope.STAGING)
        totals, totals_size = _lay_out(self.runs, "totals", Scope.TOTAL)
        slots, slot_size = _lay_out(self.runs, "slots", Scope.SLOT)
        passes = [self._pass(draft, weights | totals | slots) for draft in drafts]
        sizes = (weights_size, totals_size, slot_size, plan.carried_size)
        return CudaPlan(
            plan, Schedule(*sizes, tuple(p for p in passes if p.launches)), self.kernels
        )

    def _draft(self, sweep: Sweep, extent: Extent) -> _Draft:
        runs = [_Run([Move(transfer, is_inward=True) for transfer in sweep.gathers])]
        for section in sweep.sections:
            if section.is_loop:
                runs += [_Run(self._tasks(section, extent), is_loop=True), _Run([])]
            else:
                runs[-1].tasks.extend(self._tasks(section, extent))
        runs[-1].tasks.extend(Move(transfer, is_inward=False) for transfer in sweep.scatters)
        return _Draft(extent, runs, sweep.reverse)

    def _tasks(self, section: Section, extent: Extent) -> list[Task]:
        tasks: list[Task] = []
        for work in section.work:
            collected: list[Collect] = []
            if isinstance(work, Stage) and extent != "once":
                scope = Scope.ROW if extent == "steps" and not section.is_loop else Scope.SLOT
                stores = [_by_row(s, scope, section.is_loop, collected) for s in work.stores]
                work = replace(work, stores=tuple(stores))
            if isinstance(work, Multiply):
                tasks += with_one_depth(work, self.names) if section.is_loop else [work]
            elif isinstance(work, Stage) and section.is_loop:
                tasks += widened(work, self.limits.threads, self.names)
            else:
                assert isinstance(work, Stage | Clear | Pack)
                tasks += as_nests(work)
            (self.last_collected if section.is_loop else tasks).extend(collected)
        return tasks

    def _pass(self, draft: _Draft, fixed: Mapping[Buffer, Home]) -> Pass:
        rows, row_size = _lay_out(draft.runs, "rows", Scope.ROW)
        homes = {**fixed, **rows}
        launches: list[Launch] = []
        for run in draft.runs:
            if run.is_loop:
                launches.append(self._loop(run, homes))
                continue
            for level in levels(run.tasks):
                flat = [task for task in level if isinstance(task, Nest | Move)]
                for first in range(0, len(flat), _MOST_TASKS):
                    kernel = FlatKernel(draft.extent, flat[first : first + _MOST_TASKS], homes)
                    launches.append(self._flat(kernel))
                launches += [_matmul(task, homes) for task in level if isinstance(task, Multiply)]
                launches += [_sum(task, homes) for task in level if isinstance(task, Collect)]
        return Pass(draft.extent, tuple(launches), draft.reverse, row_size)

    def _flat(self, kernel: FlatKernel) -> Flat:
        name = f"flat{len(self.kernels)}"
        self.kernels[name] = kernel
        sources: list[Move | Buffer] = [task for task in kernel.tasks if isinstance(task, Move)]
        sources += [buffer for buffer in buffers_of(kernel.tasks) if buffer.scope is Scope.PARAM]
        arrays = tuple(sorted({array_position(self.plan, source) for source in sources}))
        return Flat(name, _FLAT_THREADS, max(task.items for task in kernel.tasks), arrays)

    def _loop(self, run: _Run, homes: Mapping[Buffer, Home]) -> Loop:
        name, real_bytes = f"loop{len(self.kernels)}", self.plan.options.real_bytes
        outside = {b for other in self.runs if other is not run for b in buffers_of(other.tasks)}
        tasks = cast("list[Nest | Multiply]", run.tasks)
        kernel = self.kernels[name] = plan_loop(tasks, homes, outside, self.limits, real_bytes)
        shared_bytes = kernel.shared_size * real_bytes
        return Loop(name, kernel.threads, kernel.cluster, kernel.rows, shared_bytes)


def _by_row(store: Store, scope: Scope, is_loop: bool, collected: list[Collect]) -> Store:
    """Each row gets its own share of a total, so that sums have a fixed order and need no atomics.

    A table's gradient is too large for that.
    """
    total = store.access.buffer
    if total.scope is not Scope.TOTAL or store.access.lookup:
        return store
    collected.append(Collect(new_buffer(f"{total.name}_terms", scope, total.size), total))
    access = replace(store.access, buffer=collected[-1].terms)
    return Store(store.value, access, store.combine if is_loop else None)


def _lay_out(runs: Iterable[_Run], arena: Arena, *scopes: Scope) -> tuple[dict[Buffer, Home], int]:
    buffers = [b for b in buffers_of([t for run in runs for t in run.tasks]) if b.scope in scopes]
    *offsets, size = itertools.accumulate(map(padded_size, buffers), initial=0)
    stride = size if arena in ("slots", "rows") else 0
    return {b: Home(arena, k, stride) for b, k in zip(buffers, offsets, strict=True)}, size


def _operand(home: Home, offset: int, axes: Iterable[tuple[int | None, int]]) -> Operand:
    """An axis without a size goes from row to row."""
    shape, strides = zip(
        *((size, step if size else home.stride) for size, step in axes), strict=True
    )
    return Operand(cast(Arena, home.arena), home.offset + offset, shape, strides)


def _matmul(product: Multiply, homes: Mapping[Buffer, Home]) -> Matmul:
    a, w, out = product.a, product.w, product.out
    axes = product_axes(product)
    batch, depth = [x for x in axes if x.out], [x for x in axes if not x.out]
    left = [(x.size, x.a) for x in batch], [(x.size, x.a) for x in depth]
    right = [(x.size, x.w) for x in batch + depth]
    rows, columns = product.rows, (product.vectors, 1)
    return Matmul(
        _operand(
            homes[a.buffer],
            a.offset,
            [*left[0], (rows, a.strides[-2]), *left[1], (product.depth, a.strides[-1])],
        ),
        _operand(homes[w.buffer], w.offset, [*right, (product.depth, w.strides[-1]), columns]),
        _operand(
            homes[out.buffer],
            out.offset,
            [*((x.size, x.out) for x in batch), (rows, out.strides[-2]), columns],
        ),
        adds=product.summed is None,
    )


def _sum(task: Collect, homes: Mapping[Buffer, Home]) -> Sum:
    line = (task.total.size, 1)
    return Sum(
        _operand(homes[task.terms], 0, [(None, 0), line]), _operand(homes[task.total], 0, [line])
    )
