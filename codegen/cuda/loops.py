"""Plans the kernel of one time loop: its cluster, and what stays on the chip.

Every block of a cluster has its own copy of the loop's values, and does all the element-wise work.
Only products are divided: each block computes some results, and writes them to every copy. So any
cell can use a cluster, at one barrier across it for each round of products.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...dsl.layout import Layout, ceil_div
from ..lowered import round_up
from ..plan import Access, Buffer, Multiply, Scope, Store
from .limits import WARP, Limits
from .work import QUAD, Nest, buffers_of, copying, levels, new_buffer, padded_size, touched

_MOST_HOLDING_PASSES = 8  # each is unrolled
_FREE_PRODUCTS = 4  # the addresses of each further one take the registers of two rounds of weights
_FEWEST_TERMS = 16  # of a product, for a thread to be worth having
_SHARE_FOR_ROWS = 5  # weights leave rows at least one part in so many of shared memory


@dataclass(frozen=True)
class Home:
    """Where a buffer lies. One that `alternates` has a copy for odd steps after the first."""

    arena: str
    offset: int
    stride: int = 0  # from row to row
    alternates: int = 0  # the distance between the copies


class Axis(NamedTuple):
    size: int
    a: int
    w: int
    out: int


@dataclass(frozen=True, eq=False)
class Division:
    """A product among threads. Each block has a `share` of its results, and `splits` threads sum
    each result, in `rounds` of four terms. The weights of the first `held` rounds are in registers,
    those of the next `cached` in shared memory, and the rest are read at every step.
    """

    product: Multiply
    results: tuple[Axis, ...]
    depth: Axis
    share: int
    splits: int
    passes: int
    rounds: int
    held: int = 0
    cached: int = 0
    cache_offset: int = 0


class Copy(NamedTuple):
    size: int
    inner: Home
    outer: Home


@dataclass(frozen=True)
class LoopKernel:
    """`loads` come into shared memory at the start, and `stores` leave it at the end.

    `fetches` come in one step ahead of their use.
    """

    threads: int
    cluster: int
    rows: int
    shared_size: int
    homes: Mapping[Buffer, Home]
    divisions: Mapping[Multiply, Division]
    levels: Sequence[Sequence[Nest | Multiply]]
    loads: Sequence[Copy]
    fetches: Sequence[Copy]
    stores: Sequence[Copy]


def product_axes(product: Multiply) -> list[Axis]:
    """Its loops and repeats."""
    strides = zip(product.a.strides, product.w.strides, product.out.strides, strict=True)
    sizes = (*product.loops, product.repeats)
    return [Axis(size, *moves) for size, moves in zip(sizes, strides, strict=False) if size > 1]


def with_one_depth(product: Multiply, names: Iterator[int]) -> list[Nest | Multiply]:
    """Copies a signal whose terms lie along several axes, or each would need its own address."""
    axes = product_axes(product)
    free = [axis for axis in axes if axis.out]
    if len(free) == len(axes):
        return [product]
    seen = [*free, *(axis for axis in axes if not axis.out), _last_axis(product)]
    dense = Layout.dense([axis.size for axis in seen])
    signal = new_buffer(f"signal_{next(names)}_", Scope.SLOT, dense.size)
    source = replace(product.a, strides=tuple(axis.a for axis in seen))
    flat = replace(
        product,
        a=Access(signal, 0, (*dense.strides[: len(free)], 0, 0, 1)),
        w=replace(product.w, strides=(*(axis.w for axis in free), 0, 0, seen[-1].w)),
        out=replace(product.out, strides=(*(axis.out for axis in free), 0, 0, 0)),
        loops=tuple(axis.size for axis in free),
        summed=(),
        repeats=1,
        depth=count(seen[len(free) :]),
    )
    return [Nest(dense.shape, (Store(source, Access(signal, 0, dense.strides)),)), flat]


def _last_axis(product: Multiply) -> Axis:
    return Axis(product.depth or 1, product.a.strides[-1], product.w.strides[-1], 0)


def _divide(product: Multiply, threads: int, cluster: int) -> Division:
    results, depth = (*product_axes(product), Axis(product.vectors, 0, 1, 1)), _last_axis(product)
    share = ceil_div(count(results), cluster)

    def split(splits: int) -> Division:
        passes, rounds = ceil_div(share * splits, threads), ceil_div(depth.size, QUAD * splits)
        return Division(product, results, depth, share, splits, passes, rounds)

    # A shuffle costs about as much as a round.
    options = (split(1 << k) for k in range(WARP.bit_length()))
    return min(options, key=lambda d: d.passes * (d.rounds + d.splits.bit_length()))


def count(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _thread_count(tasks: Sequence[Nest | Multiply], limits: Limits) -> int:
    whole = [_divide(task, WARP, 1) for task in tasks if isinstance(task, Multiply)]
    busy = [task.items for task in tasks if isinstance(task, Nest)]
    busy += [count(d.results) * ceil_div(d.depth.size, _FEWEST_TERMS) for d in whole]
    return min(round_up(max(busy), WARP), limits.threads * (1 if whole else 2))


def plan_loop(
    tasks: Sequence[Nest | Multiply],
    homes: Mapping[Buffer, Home],
    used_outside: Collection[Buffer],
    limits: Limits,
    real_bytes: int,
) -> LoopKernel:
    threads, room = _thread_count(tasks, limits), limits.shared_bytes // real_bytes
    products = [task for task in tasks if isinstance(task, Multiply)]
    read, written = ({b for task in tasks for b in touched(task)[side]} for side in (0, 1))
    results, matrices = {p.out.buffer for p in products}, {p.w.buffer for p in products}
    own = (buffer for buffer in buffers_of(tasks) if buffer.scope is not Scope.TOTAL)
    by_size = sorted(own, key=lambda buffer: buffer.size)
    working = [b for b in by_size if b in results or (b in written and b in read)]
    incoming = [b for b in by_size if b not in written and b not in matrices]

    # Copies would drift apart if atomics rounded them differently.
    may_cluster = not any(isinstance(task, Nest) and task.is_atomic for task in tasks)
    may_cluster &= sum(map(padded_size, [*working, *results])) <= room
    largest = limits.largest_cluster if may_cluster else 1
    most_held = limits.held_bytes // real_bytes // QUAD
    cluster, divisions = _divide_all(products, threads, largest, most_held, room)

    # Others write a result, or a fetch, for the next step while this block still reads the last.
    doubled = {b for b in incoming if b.scope is Scope.ROW} | (results if cluster > 1 else set())

    def footprint(buffer: Buffer, rows: int) -> int:
        copies = (1 if buffer.scope is Scope.WEIGHTS else rows) * (2 if buffer in doubled else 1)
        return padded_size(buffer) * copies

    unheld = sum(d.passes * (d.rounds - d.held) for d in divisions) * QUAD * threads
    for_rows = max(room - unheld, room // _SHARE_FOR_ROWS)
    rows = limits.most_rows
    while rows > 1 and sum(footprint(b, rows) for b in working + incoming) > for_rows:
        rows -= 1
    inner: dict[Buffer, Home] = {}
    used = 0
    for buffer in working + incoming:
        if used + (size := footprint(buffer, rows)) <= room:
            stride = 0 if buffer.scope is Scope.WEIGHTS else padded_size(buffer)
            inner[buffer] = Home("shared", used, stride, size // 2 if buffer in doubled else 0)
            used += size
    for k, d in enumerate(divisions):
        cached = min(d.rounds - d.held, (room - used) // (d.passes * QUAD * threads))
        divisions[k] = replace(d, cached=cached, cache_offset=used)
        used += cached * d.passes * QUAD * threads

    copies = {b: Copy(padded_size(b), inner[b], homes[b]) for b in inner if b in used_outside}
    of_steps = [b for b in copies if b.scope is Scope.ROW]
    exported = {b: replace(b, name=f"{b.name}_out") for b in of_steps if b in written}
    return LoopKernel(
        threads=threads,
        cluster=cluster,
        rows=rows,
        shared_size=used,
        homes={**homes, **inner, **{outer: homes[b] for b, outer in exported.items()}},
        divisions={d.product: d for d in divisions},
        levels=levels([*tasks, *(copying(*pair) for pair in exported.items())]),
        loads=[copy for b, copy in copies.items() if b not in of_steps],
        fetches=[copies[b] for b in of_steps if b not in written],
        stores=[copy for b, copy in copies.items() if b in written and b not in of_steps],
    )


def _divide_all(
    products: Sequence[Multiply], threads: int, largest_cluster: int, most_held: int, room: int
) -> tuple[int, list[Division]]:
    """The smallest cluster whose threads can hold the weights in `most_held` rounds, if any can."""
    most_held = max(0, most_held - 2 * max(0, len(products) - _FREE_PRODUCTS))
    for cluster in (1 << k for k in range(largest_cluster.bit_length())):
        divisions = [_divide(product, threads, cluster) for product in products]
        if (rounds := sum(d.passes * d.rounds for d in divisions)) <= most_held:
            break
    if rounds > most_held + room // (QUAD * threads):
        most_held -= most_held // 4  # weights on their way from global memory need registers too
    for k, d in enumerate(divisions):
        held = min(d.rounds, most_held // d.passes) if d.passes <= _MOST_HOLDING_PASSES else 0
        divisions[k] = replace(d, held=held)
        most_held -= held * d.passes
    return cluster, divisions
