"""A plan's work in forms that many threads can share, and the barriers that it needs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ...dsl.layout import Layout, Shape
from ..loops import all_values, instruction_count, summed_axes
from ..lowered import round_up
from ..plan import Access, Apply, Buffer, Clear, Multiply, Pack, Scope, Stage, Store, Transfer
from .limits import WARP

# Buffers start and end on multiples of this many reals, which one instruction can load.
QUAD = 4
# Work dearer than this is not left to the few threads of a narrow reduction.
_CHEAP_INSTRUCTIONS = 16


@dataclass(frozen=True, eq=False)
class Nest:
    """Stores at every index of `shape`. A few adjacent threads share each sum along `summed`.

    It `is_atomic` if other indices too may meet at one element.
    """

    shape: Shape
    stores: tuple[Store, ...]
    summed: tuple[int, ...] = ()
    is_atomic: bool = False

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.summed)

    @property
    def terms(self) -> int:
        return math.prod(self.shape[axis] for axis in self.summed)

    @property
    def lanes(self) -> int:
        """Adjacent threads should read adjacent elements, so the last axis decides."""
        results = math.prod(self.shape) // self.terms
        if len(self.shape) - 1 in self.kept and results >= WARP:
            return 1
        return min(WARP, 1 << (self.terms.bit_length() - 1))

    @property
    def items(self) -> int:
        """The threads that one row has work for."""
        return math.prod(self.shape) // self.terms * self.lanes


@dataclass(frozen=True, eq=False)
class Move:
    transfer: Transfer
    is_inward: bool

    @property
    def items(self) -> int:
        return self.transfer.size


@dataclass(frozen=True, eq=False)
class Collect:
    """Adds a buffer's rows to a total."""

    terms: Buffer
    total: Buffer


Task = Nest | Move | Multiply | Collect
T = TypeVar("T", bound=Task)


def new_buffer(name: str, scope: Scope, size: int) -> Buffer:
    return Buffer(name, scope, size, size)


def padded_size(buffer: Buffer) -> int:
    return round_up(buffer.size, QUAD)


def copying(source: Buffer, target: Buffer) -> Nest:
    return Nest((source.size,), (Store(Access(source, 0, (1,)), Access(target, 0, (1,))),))


def as_nests(work: Stage | Clear | Pack) -> list[Nest]:
    match work:
        case Clear(buffer, value):
            return [Nest((buffer.size,), (Store(value, Access(buffer, 0, (1,))),))]
        case Pack():
            moves = zip(work.panels.strides, work.column_strides, strict=True)
            strides = (*map(sum, moves), work.panel_width, 1)
            target = Access(work.panels.buffer, work.first_column, strides)
            return [Nest((*work.loops, work.depth, work.columns), (Store(work.source, target),))]
    return _split(work.shape, work.stores)


def _split(shape: Shape, stores: Sequence[Store]) -> list[Nest]:
    """Stores share a nest if they sum along the same axes, into different buffers."""
    groups: dict[tuple[tuple[int, ...], bool, int], list[Store]] = defaultdict(list)
    uses: Counter[Buffer] = Counter()
    for store in (store for store in stores if store.combine):
        access, summed = store.access, tuple(summed_axes(store, shape))
        place = Layout(shape, access.strides).pick(a for a in range(len(shape)) if a not in summed)
        is_atomic = bool(access.lookup) or not place.is_injective
        groups[() if is_atomic else summed, is_atomic, uses[access.buffer]].append(store)
        uses[access.buffer] += 1
    nests = [Nest(shape, tuple(group), *key[:2]) for key, group in groups.items()]
    # Plain stores go last, as they may overwrite a state that the others read.
    last = nests.pop() if nests else Nest(shape, ())
    plain = tuple(store for store in stores if not store.combine)
    return [*nests, replace(last, stores=last.stores + plain)]


def widened(stage: Stage, threads: int, names: Iterator[int]) -> list[Nest]:
    """Like `as_nests`, for one block: if few threads would sum dear terms, all compute them."""
    nests = as_nests(stage)
    if not any(nest.summed and nest.items < threads for nest in nests):
        return nests
    if instruction_count(stage.stores) <= _CHEAP_INSTRUCTIONS:
        return nests
    first, then = [], []
    dense = Layout.dense(stage.shape)
    for store in stage.stores:
        if store.combine:
            terms = new_buffer(f"terms_{next(names)}_", Scope.SLOT, dense.size)
            first.append(Store(store.value, Access(terms, 0, dense.strides)))
            then.append(replace(store, value=first[-1].access))
        else:
            first.append(store)
    return [Nest(stage.shape, tuple(first)), *_split(stage.shape, then)]


def touched(task: Task) -> tuple[list[Buffer], list[Buffer]]:
    """The buffers that a task reads, and those that it writes.

    Plain stores to one buffer never overlap, except after a constant has cleared all of it. So
    that counts as a read too, and writes need no order among themselves.
    """
    match task:
        case Move(transfer, is_inward):
            return ([], [transfer.access.buffer]) if is_inward else ([transfer.access.buffer], [])
        case Collect(terms, total):
            return [terms, total], [total]
        case Multiply(a, w, out, summed=summed):
            return [a.buffer, w.buffer, *([out.buffer] if summed is None else [])], [out.buffer]
    targets = [store.access for store in task.stores]
    loads = [value for value in all_values(task.stores) if isinstance(value, Access)]
    loads += [access.lookup.index for access in loads + targets if access.lookup]
    loads += [
        store.access
        for store in task.stores
        if (store.combine and not store.is_complete) or not isinstance(store.value, Access | Apply)
    ]
    return [access.buffer for access in loads], [access.buffer for access in targets]


def buffers_of(tasks: Sequence[Task]) -> list[Buffer]:
    return list(dict.fromkeys(b for task in tasks for side in touched(task) for b in side))


def levels(tasks: Sequence[T]) -> list[list[T]]:
    """The fewest groups, in order, within each of which no task waits for another."""
    last_read: dict[Hashable, int] = defaultdict(int)
    last_written: dict[Hashable, int] = defaultdict(int)
    groups: dict[int, list[T]] = defaultdict(list)
    for task in tasks:
        reads, writes = touched(task)
        level = 1 + max([*(last_written[b] for b in reads), *(last_read[b] for b in writes)])
        groups[level].append(task)
        for latest, buffers in ((last_read, reads), (last_written, writes)):
            latest.update({buffer: max(latest[buffer], level) for buffer in buffers})
    return [groups[level] for level in sorted(groups)]
