"""Lets one sequence read its recurrent weights once for every two steps.

With one row, a product does so little with each weight that fetching it is the limit. A wave goes
through a step's units block by block, upwards on even steps and downwards on odd ones. When a
block's turn comes, the blocks behind it already have their new values, so the weights that join
them to it serve this step and the next at once. The next step goes the other way, and finds the
rest of the block's sum behind it in turn. Only the order of the sums changes.

The product's columns are put in the order [block][gate][unit], so that a block's are adjacent.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

from ..dsl.layout import ceil_div
from . import tiles
from .loops import accesses_of, with_accesses
from .lowered import round_up
from .plan import Access, Blocking, Buffer, Multiply, Pack, Plan, Scope, Section, Stage, Wave, Work
from .targets import Options

_FEWEST_BLOCKS = 3


def with_waves(plan: Plan) -> Plan:
    readers = Counter(
        work.w.buffer for s in plan.sections for work in s.work if isinstance(work, Multiply)
    )
    pack, buffers = plan.pack.work, list(plan.buffers)

    def waved(section: Section) -> Section:
        nonlocal pack
        match section.work:
            case (Multiply() as product, Stage() as stage) if section.is_loop:
                packs = [w for w in pack if _fills(w, product.w.buffer)]
            case _:
                return section
        blocking = _blocking(product, stage, packs, plan.options)
        if blocking is None or readers[product.w.buffer] > 1:
            return section
        pack = tuple(
            part
            for work in pack
            for part in (_in_blocks(work, blocking) if _fills(work, product.w.buffer) else [work])
        )
        wave = _wave(product, blocking, plan.options)
        buffers.extend((wave.old, wave.ahead))
        work = (product, _reading_blocks(stage, product, wave, plan.options))
        return Section(work, is_loop=True, wave=wave)

    plan = plan.with_sections(waved)
    return replace(plan, pack=Section(pack), buffers=tuple(buffers))


def _fills(work: Work, panels: Buffer) -> TypeGuard[Pack]:
    return isinstance(work, Pack) and work.panels.buffer is panels


def _blocking(
    product: Multiply, stage: Stage, packs: Sequence[Pack], options: Options
) -> Blocking | None:
    """None unless the stage makes each unit of the product's signal from that unit's columns."""
    size, lanes = stage.shape[-1], options.lanes
    is_large = tiles.weight_bytes([product], options) > options.target.level1_bytes
    is_plain = not product.loops and product.repeats == 1 and product.a.strides[-1] == 1
    if not (is_large and is_plain and packs and lanes > 1 and product.depth == size >= lanes):
        return None
    signal = Access(product.a.buffer, product.a.offset, (1,))
    if signal not in [store.access for store in stage.stores] or any(
        store.combine for store in stage.stores
    ):
        return None
    accesses = accesses_of(stage.stores)
    sums = [access for access in accesses if access.buffer is product.out.buffer]
    if product.out.buffer.scope is not Scope.SLOT or any(access.lookup for access in accesses):
        return None
    edges = [n for pack in packs for n in (pack.first_column, pack.columns, *pack.column_strides)]
    if any(s.strides != (1,) or s.offset % size for s in sums) or any(n % size for n in edges):
        return None
    gates, panel = product.vectors * lanes // size, tiles.panel_vectors(options)
    # The fewest vectors of units whose columns are whole panels and keep the multipliers busy.
    whole = panel // math.gcd(gates, panel)
    units = lanes * round_up(ceil_div(tiles.BUSY_ACCUMULATORS, 2 * gates), whole)
    return Blocking(size, gates, units) if size >= _FEWEST_BLOCKS * units else None


def _wave(product: Multiply, blocking: Blocking, options: Options) -> Wave:
    def strips(units: int) -> tuple[int, ...]:
        return tiles.even_strips(ceil_div(units * blocking.gates, options.lanes), 2, options)

    def buffer(like: Buffer, label: str) -> Buffer:
        return Buffer(f"{like.name}_{label}", Scope.TOTAL, like.size, like.stride)

    return Wave(
        blocking,
        strips(blocking.units),
        strips(blocking.size % blocking.units),
        old=buffer(product.a.buffer, "old"),
        ahead=buffer(product.out.buffer, "ahead"),
    )


def _reading_blocks(stage: Stage, product: Multiply, wave: Wave, options: Options) -> Stage:
    def move(access: Access) -> Access:
        is_sum = access.buffer is product.out.buffer
        return replace(access, blocking=wave.blocking) if is_sum else access

    unroll = round_up(stage.unroll, wave.blocking.units // options.lanes)
    return replace(stage, unroll=unroll, stores=tuple(with_accesses(stage.stores, move)))


def _in_blocks(pack: Pack, blocking: Blocking) -> Iterator[Pack]:
    size, (*outer, depth, column) = blocking.size, pack.source.strides
    whole, rest = divmod(size, blocking.units)
    for first, count, units in ((0, whole, blocking.units), (size - rest, 1, rest)):
        if units:
            strides = (*outer, size * column, units * column, depth, column)
            by_gate = (stride // size * units for stride in pack.column_strides)
            yield replace(
                pack,
                source=Access(pack.source.buffer, pack.source.offset + first * column, strides),
                panels=replace(pack.panels, strides=(*pack.panels.strides, 0, 0)),
                loops=(*pack.loops, pack.columns // size, count),
                first_column=blocking.place(pack.first_column + first),
                column_strides=(*by_gate, units, blocking.gates * units),
                columns=units,
            )
