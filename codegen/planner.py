"""Puts a program's plan together: its sections, their transfers, and how many rows go at once."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..dsl.ir import Assemble, Leaf, Node, Rate, Role
from ..dsl.layout import Layout, ceil_div
from ..dsl.operations import IDENTITIES
from . import tiles
from .in_place import with_inputs_in_place
from .loops import instruction_count, plan_stage
from .lower import lower
from .lowered import Accumulator, Assign, Emit, OuterTotal, Panels, Product, base
from .plan import (
    Access,
    Buffer,
    Carried,
    Clear,
    Multiply,
    Plan,
    Scope,
    Section,
    Stage,
    Store,
    Sweep,
    Transfer,
    Work,
    sections_of,
)
from .program import Port, Program
from .single_row import for_one_row
from .stages import Task, Term, Write, group_tasks, reads
from .storage import FINISH, PACK, Storage
from .targets import Options
from .timeline import PER_SEQUENCE, Position
from .waves import with_waves

_FEWEST_CHUNK_ROWS, _MOST_CHUNK_ROWS = 24, 192
_SMALL_GROUP, _LARGE_GROUP = 24, 96
_STEPS_IN_A_LINE = 16
SHARED_CYCLES = 24_000  # of a product, past which handing half to another thread saves time
_MOST_CHUNK_BYTES = 2**23
# A loop this cheap is bound by latency, and gains from a second copy that knows it has one row.
_DEAREST_SINGLE_ROW_STEP = 1500
_MOST_SINGLE_ROW_INSTRUCTIONS = 1200


def make_plan(program: Program, options: Options) -> Plan:
    return with_waves(_Planner(program, options).plan())


def with_single_step(plan: Plan, sweep: Sweep) -> tuple[Plan, tuple[Section, ...]]:
    """A sweep's sections for one step of one sequence, and the plan with the tiles that they add.

    There are none unless the step is so cheap that the work around it would show.
    """
    options = plan.options
    work = [item for section in sweep.sections for item in section.work]
    if plan.reads_in_place or not _suits_a_single_row(work, options):
        return plan, ()
    step = tuple(Section(for_one_row(s.work, options)) for s in sweep.sections)
    products = _products([*plan.sections, *step])
    return replace(plan, tiling=tiles.choose_tiling(products, options, plan.chunk_rows)), step


class _Planner:
    def __init__(self, program: Program, options: Options) -> None:
        self.program, self.options = program, options
        graph = lower(program, options)
        self.storage = Storage(program, graph, options, tiles.panel_vectors(options))
        self.sections: dict[Position, list[Node]] = defaultdict(list)
        for node in self.storage.nodes:
            self.sections[self.storage.position(node)].append(node)
        self.carried: dict[Node, Carried] = {}

    def plan(self) -> Plan:
        storage, options = self.storage, self.options
        pack = self._section(PACK)
        timed = sorted(self.sections.keys() - {PACK, FINISH})
        by_phase = itertools.groupby(timed, lambda position: position.phase)
        phases = tuple(self._phase(positions) for _, positions in by_phase)
        finish = self._sweep([FINISH])
        totals = tuple(
            storage.of(node, FINISH) for node in storage.nodes if isinstance(node, Accumulator)
        )
        step_cost = 1 + _total_cost(sections_of(phases), options)
        phases = tuple(
            tuple(with_inputs_in_place(s, step_cost, options) for s in p) for p in phases
        )
        sections = sections_of(phases)
        in_place = {product.a.buffer for product in _products(sections) if product.source}
        buffers = tuple(buffer for buffer in storage.buffers.values() if buffer not in in_place)
        group_rows, chunk_rows = _row_counts(sections, buffers, options)
        # A chunk should read whole cache lines of steps, or all that it can if it reads in place.
        time_last_rows = max(
            1 if in_place else chunk_rows // _STEPS_IN_A_LINE, _rows_for_loops(sections, options)
        )
        return Plan(
            name=self.program.graph.name,
            options=options,
            arguments=self.program.arguments,
            params=tuple(self.program.graph.params),
            buffers=buffers,
            pack=pack,
            phases=phases,
            totals=totals,
            finish=finish,
            tiling=tiles.choose_tiling(_products(sections), options, chunk_rows),
            group_rows=group_rows,
            time_last_group_rows=min(group_rows, time_last_rows),
            chunk_rows=chunk_rows,
            carried_size=sum(carried.size for carried in self.carried.values()),
            step_cost=step_cost,
            lone_team=_lone_team(sections, chunk_rows, options),
        )

    def _phase(self, positions: Iterable[Position]) -> tuple[Sweep, ...]:
        by_direction = itertools.groupby(positions, lambda position: position.reverse)
        return tuple(self._sweep(list(levels)) for _, levels in by_direction)

    def _sweep(self, levels: Sequence[Position]) -> Sweep:
        storage, here = self.storage, levels[0]._replace(level=0)
        nodes = [node for level in levels for node in self.sections[level]]
        has_time = here != FINISH and here.kind != PER_SEQUENCE
        needed = dict.fromkeys(
            base(arg) for node in nodes for arg in node.args if arg.rate == Rate.STEP
        )
        gathers, scatters = [], []

        def transfer(node: Node) -> Transfer:
            return Transfer(Access(storage.of(node, here)), node.size, self._kept_in(node))

        for node in needed:
            is_outside = _has_role(node, Role.INPUT) or storage.position(node).sweep != here.sweep
            if is_outside and not storage.taped(node):
                gathers.append(transfer(node))
        for node in nodes:
            if _has_role(node, Role.GIVEN):
                gathers.append(transfer(node))
            elif isinstance(node, Emit) and not storage.taped(base(node.args[0])):
                access, port = storage.read(node.args[0], here), self.program.writes[node.port]
                scatters.append(Transfer(access, node.size, port, node.offset))
            elif node.rate == Rate.STEP and not _has_role(node, Role.INPUT):
                sweeps = {storage.position(user).sweep for user in storage.users[node]}
                scatters += [transfer(node)] if sweeps - {here.sweep} else []
        sections = tuple(section for section in map(self._section, levels) if section.work)
        return Sweep(tuple(gathers), sections, tuple(scatters), has_time, here.reverse)

    def _kept_in(self, node: Node) -> Port | Carried:
        """Where a value is between sweeps."""
        if isinstance(node, Leaf) and node.role in (Role.INPUT, Role.GIVEN):
            return self.program.reads[node.name]
        if node not in self.carried:
            self.carried[node] = Carried(sum(c.size for c in self.carried.values()), node.size)
        return self.carried[node]

    def _section(self, here: Position) -> Section:
        storage, options = self.storage, self.options
        nodes = [
            n
            for n in self.sections[here]
            if not (isinstance(n, Assign) and storage.starts_a_state(n.args[0]))
        ]
        exported = {
            n
            for n in nodes
            if storage.is_exported(n) or any(isinstance(u, Emit) for u in storage.users[n])
        }
        stages = group_tasks(nodes, exported)
        stored = exported | _read_from_memory(stages)
        work: list[Work] = []
        cleared: set[Node] = set()
        for tasks in stages:
            match tasks:
                case [Product(args=(_, Panels(is_borrowed=True))) as product]:
                    work += tiles.plan_borrowing_product(product, storage, here, options)
                case [Panels(is_borrowed=True)]:
                    pass
                case [Product() as product] if storage.narrow:
                    work += tiles.plan_narrow_product(product, storage, here, options)
                case [Product() as product]:
                    work.append(tiles.plan_product(product, storage, here, options))
                case [OuterTotal() as total]:
                    work.append(tiles.plan_outer_total(total, storage, here, options))
                case [Panels() as panels]:
                    work += tiles.plan_packing(panels, storage, here)
                case _:
                    terms = [task for task in tasks if isinstance(task, Term)]
                    writes = [Write(t, t, Layout.dense(t.shape)) for t in terms if t in stored]
                    writes += [task for task in tasks if isinstance(task, Write)]
                    stage = plan_stage(terms, writes, storage, here, options.lanes)
                    for write, store in zip(writes, stage.stores, strict=True):
                        if write.target not in cleared and _starts_from_identity(write, store):
                            cleared.add(write.target)
                            identity = IDENTITIES[write.combine or "add"]
                            work.append(Clear(store.access.buffer, identity))
                    work.append(stage)
        if here.is_loop and _suits_a_single_row(work, options):
            return Section(tuple(work), is_loop=True, single_row=for_one_row(work, options))
        return Section(tuple(work), here.is_loop)


def _has_role(node: Node, role: Role) -> bool:
    return isinstance(node, Leaf) and node.role is role


def _read_from_memory(stages: Sequence[Sequence[Task]]) -> set[Node]:
    """The nodes that some task cannot take from a register."""
    return {
        base(value)
        for tasks in stages
        for members in [set(tasks)]
        for task in tasks
        for value, is_in_step in reads(task)
        if not (is_in_step and value in members)
    }


def _starts_from_identity(write: Write, store: Store) -> bool:
    target = write.target
    if isinstance(target, Assemble) and sum(place.size for place in target.places) < target.size:
        return True
    return bool(write.combine) and not store.is_complete and not isinstance(target, Accumulator)


def _products(sections: Iterable[Section]) -> list[Multiply]:
    forms = (work for section in sections for work in (*section.work, *section.single_row))
    return [work for work in forms if isinstance(work, Multiply)]


def _cost(work: Work, options: Options) -> int:
    """Roughly, cycles for one row."""
    if isinstance(work, Multiply):
        counts = (*work.loops, work.repeats, work.rows or 1, work.depth or 1, work.vectors)
        return math.prod(counts) // 2
    if isinstance(work, Stage):
        vectors = math.prod(work.shape[:-1]) * ceil_div(work.shape[-1], options.lanes)
        return vectors * instruction_count(work.stores) // 2
    return 1


def _total_cost(sections: Iterable[Section], options: Options) -> int:
    return sum(_cost(work, options) for section in sections for work in section.work)


def _rows_for_loops(sections: Sequence[Section], options: Options) -> int:
    """The fewest sequences that a group needs: more, the more of the work is in loops."""
    in_loops = _total_cost((section for section in sections if section.is_loop), options)
    return max(1, _SMALL_GROUP * in_loops // max(1, _total_cost(sections, options)))


def _lone_team(sections: Sequence[Section], chunk_rows: int, options: Options) -> int:
    hoisted = _products(section for section in sections if not section.is_loop)
    dearest = max((_cost(product, options) for product in hoisted), default=0)
    return max(1, dearest * chunk_rows // SHARED_CYCLES)


def _suits_a_single_row(work: Sequence[Work], options: Options) -> bool:
    code = sum(instruction_count(item.stores) for item in work if isinstance(item, Stage))
    cost = sum(_cost(item, options) for item in work)
    return cost <= _DEAREST_SINGLE_ROW_STEP and code <= _MOST_SINGLE_ROW_INSTRUCTIONS


def _row_counts(
    sections: Sequence[Section], buffers: Sequence[Buffer], options: Options
) -> tuple[int, int]:
    """The sequences in a group, and the rows in a chunk.

    More rows spread the cost of fetching weights; fewer keep states and results in the cache.
    """

    def row_bytes(scope: Scope) -> int:
        return max(1, sum(b.stride for b in buffers if b.scope is scope) * options.real_bytes)

    cache = options.target.level2_bytes
    recurrent = tiles.weight_bytes(_products(s for s in sections if s.is_loop), options)
    group = _LARGE_GROUP if recurrent > cache // 2 else _SMALL_GROUP
    group = min(group, max(cache // 2, recurrent) // row_bytes(Scope.SLOT))
    budget = (
        cache // 4 if tiles.weight_bytes(_products(sections), options) <= cache // 2 else 4 * cache
    )
    chunk = min(_MOST_CHUNK_ROWS, max(_FEWEST_CHUNK_ROWS, group, budget // row_bytes(Scope.ROW)))
    chunk = max(1, min(chunk, _MOST_CHUNK_BYTES // row_bytes(Scope.ROW)))
    chunk = min(chunk, options.most_chunk_rows or chunk)
    group = max(1, min(group, chunk, options.most_group_rows or group))
    return group, chunk // group * group
