"""Plans matrix products: register tiles, the panels that they read, and the loops around them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..dsl.ir import Node
from ..dsl.layout import Layout, ceil_div, coalesce
from .lowered import OuterTotal, Panels, Product
from .plan import Access, Multiply, Pack, Quantise, Tile, Tiling
from .storage import Storage
from .targets import Options
from .timeline import Position

TALLEST_TILE = 6
# Two multiply-adds start each cycle and take four, so fewer accumulators leave units idle.
BUSY_ACCUMULATORS = 8
_WIDEST_TILE = 8


def _most_accumulators(options: Options) -> int:
    return options.target.registers * 3 // 4


def panel_vectors(options: Options) -> int:
    """The width of the tallest tile, which reads one panel."""
    return _most_accumulators(options) // TALLEST_TILE


def _tile(rows: int, vectors: int, options: Options) -> Tile:
    splits = 1
    while rows * vectors * splits < BUSY_ACCUMULATORS and splits < 4:
        if 2 * splits * rows * vectors > _most_accumulators(options):
            break
        splits *= 2
    # Limited pairs take three instructions and two more registers, which unrolling would spill.
    unroll = 1 if options.target.dot.limits_pairs else 2
    return Tile(rows, vectors, splits, max(splits, unroll))


def even_strips(vectors: int, rows: int, options: Options) -> tuple[int, ...]:
    """The fewest tiles that hold these rows, as even as whole panels allow."""
    panel = panel_vectors(options)
    count, panels = ceil_div(vectors, _most_accumulators(options) // rows), ceil_div(vectors, panel)
    edges = [min(vectors, ceil_div(panels * (k + 1), count) * panel) for k in range(count)]
    return tuple(stop - start for start, stop in itertools.pairwise([0, *edges]))


def weight_bytes(products: Iterable[Multiply], options: Options) -> int:
    matrices = {(p.out if p.summed is None else p.w).buffer for p in products}
    return sum(buffer.size for buffer in matrices) * options.real_bytes


def choose_tiling(products: Sequence[Multiply], options: Options, most_rows: int) -> Tiling:
    """Only the tiles that these products can reach are generated."""
    panel, most = panel_vectors(options), _most_accumulators(options)
    heights = range(1, TALLEST_TILE + 1)
    widths = tuple(max(1, min(_WIDEST_TILE, most // h) // panel) * panel for h in heights)
    shapes = set()
    for product in (product for product in products if not product.dotted_columns):
        counts = [product.rows] if product.rows else range(1, min(most_rows, 2 * TALLEST_TILE) + 1)
        for count in {*counts, product.repeats} if product.repeats > 1 else counts:
            tile_count = ceil_div(count, TALLEST_TILE)
            shortest, tallest = count // tile_count, ceil_div(count, tile_count)
            width = widths[tallest - 1]
            strips = {
                min(width, product.vectors),
                product.vectors % width or min(width, product.vectors),
            }
            shapes |= {(height, strip) for height in (shortest, tallest) for strip in strips}
    inlined = {(1, strip) for product in products for strip in product.strips} - shapes

    def tiles(sizes: Iterable[tuple[int, int]]) -> tuple[Tile, ...]:
        return tuple(sorted(_tile(rows, vectors, options) for rows, vectors in sizes))

    prefetches = weight_bytes(products, options) > 8 * options.target.level2_bytes
    return Tiling(panel, widths, tiles(shapes), tiles(inlined), prefetches and options.packs)


def _merged(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """The fewest loops over `shape`, at least one: for each, its size and then its strides."""
    layouts = coalesce([Layout(tuple(shape), tuple(s)) for s in strides])
    loops = list(zip(layouts[0].shape, *(layout.strides for layout in layouts), strict=True))
    return loops or [(1,) + (0,) * len(strides)]


def _scaled(shape: Sequence[int], unit: int) -> list[int]:
    return [stride * unit for stride in Layout.dense(shape).strides]


def _real_loops(loops: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [loop for loop in loops if loop[0] > 1]


def plan_product(node: Product, storage: Storage, here: Position, options: Options) -> Multiply:
    signal, panels = node.args
    assert isinstance(panels, Panels)
    a, w, out = storage.read(signal, here), storage.of(panels, here), storage.of(node, here)
    width, (batches, _, columns) = storage.panel_width(panels), panels.shape
    batch, inner = slice(panels.batch_rank), slice(len(signal.shape) - panels.depth_rank, None)
    middle = slice(batch.stop, inner.start)

    def loops_over(axes: slice, w_unit: int, out_unit: int) -> list[tuple[int, ...]]:
        shape = signal.shape[axes]
        return _merged(shape, a.strides[axes], _scaled(shape, w_unit), _scaled(shape, out_unit))

    *more_rows, repeats = loops_over(middle, 0, columns)
    *more_depth, last = loops_over(inner, width, 0)
    free = _real_loops([*loops_over(batch, w.size // batches, node.size // batches), *more_rows])
    loops = [*free, *more_depth]
    rows = (0, a.buffer.stride, 0, out.stride)
    _, a_strides, w_strides, out_strides = zip(*loops, repeats, rows, last, strict=True)
    return Multiply(
        a=replace(a, strides=a_strides),
        w=Access(w, 0, w_strides),
        out=Access(out, 0, out_strides),
        loops=tuple(loop[0] for loop in loops),
        summed=tuple(range(len(free), len(loops))),
        repeats=repeats[0],
        rows=None,
        depth=last[0],
        vectors=columns // options.lanes,
        panel_stride=storage.panel_stride(panels),
        origin=node.origin,
        is_large=last[0] * columns * options.real_bytes > options.target.level2_bytes,
    )


def plan_narrow_product(
    node: Product, storage: Storage, here: Position, options: Options
) -> Iterator[Quantise | Multiply]:
    """The exact product's loops, over rounds of narrow weights and, for int8, over levels."""
    exact, narrow = plan_product(node, storage, here, options), storage.narrow
    assert narrow and exact.depth and not exact.summed
    a, width = exact.a, exact.w.strides[-1]
    if not narrow.is_half:
        loops, words = (*exact.loops, exact.repeats), narrow.row_words(exact.depth, options.lanes)
        levels, strides = (
            storage.levels(node, here, math.prod(loops) * words),
            _scaled(loops, words),
        )
        a = Access(levels, 0, (*strides, levels.stride, 1))
        yield Quantise(exact.a, a, loops, exact.depth, node.origin)
    w = replace(exact.w, strides=(*exact.w.strides[:-1], narrow.round_words(width)))
    yield replace(exact, a=a, w=w, depth=narrow.rounds(exact.depth))


def plan_borrowing_product(
    node: Product, storage: Storage, here: Position, options: Options
) -> Iterator[Multiply]:
    signal, panels = node.args
    a, out, first_column = storage.read(signal, here), storage.of(node, here), 0
    for segment in panels.args:
        w, (depth, columns) = storage.read(segment, here), segment.shape
        by_dots = w.strides[0] == a.strides[0] == 1
        caches = segment.size * options.real_bytes / options.target.level2_bytes
        whole = Multiply(
            a=replace(a, strides=(0, a.buffer.stride, *a.strides)),
            w=replace(w, strides=(0, 0, w.strides[1 if by_dots else 0])),
            out=Access(out, first_column, (0, out.stride, 0)),
            loops=(),
            summed=(),
            repeats=1,
            rows=None,
            depth=depth,
            vectors=columns // options.lanes,
            panel_stride=panel_vectors(options) * options.lanes * w.strides[1],
            origin=node.origin,
            dotted_columns=columns if by_dots else 0,
            is_large=caches > 1,
            in_slabs=caches > 2 and not by_dots,
        )
        yield whole
        # The last vector overlaps the one before, as nothing may be read past a param's end.
        if columns % options.lanes and not by_dots:
            last = columns - options.lanes
            w_end, out_end = (replace(p, offset=p.offset + last) for p in (whole.w, whole.out))
            yield replace(whole, w=w_end, out=out_end, vectors=1, in_slabs=False)
        first_column += columns


def plan_outer_total(
    node: OuterTotal, storage: Storage, here: Position, options: Options
) -> Multiply:
    a, w = (storage.read(arg, here) for arg in node.args)
    shape, (batches, count, columns) = node.args[0].shape, node.shape
    shared = node.batch_rank + node.depth_rank
    out_strides = _scaled(shape[: node.batch_rank], node.size // batches) + [0] * node.depth_rank
    loops = _real_loops(
        _merged(shape[:shared], a.strides[:shared], w.strides[:shared], out_strides)
    )
    ((_, row_stride),) = _merged(shape[shared:], a.strides[shared:])
    rest = [(1, 0, 0, 0), (count, row_stride, 0, columns), (0, a.buffer.stride, w.buffer.stride, 0)]
    _, a_strides, w_strides, all_out_strides = zip(*loops, *rest, strict=True)
    return Multiply(
        a=replace(a, strides=a_strides),
        w=replace(w, strides=w_strides),
        out=Access(storage.of(node, here), 0, all_out_strides),
        loops=tuple(loop[0] for loop in loops),
        summed=None,
        repeats=1,
        rows=count,
        depth=None,
        vectors=ceil_div(columns, options.lanes),
        panel_stride=panel_vectors(options) * options.lanes,
        origin=node.origin,
    )


def plan_packing(node: Panels, storage: Storage, here: Position) -> list[Pack]:
    packs, first_column = [], 0
    for segment in node.args:
        packs.append(_pack_segment(node, segment, first_column, storage, here))
        first_column += math.prod(segment.shape[node.batch_rank + node.depth_rank :])
    return packs


def _pack_segment(
    node: Panels, segment: Node, first: int, storage: Storage, here: Position
) -> Pack:
    source, panels = storage.read(segment, here), storage.of(node, here)
    width, edge = storage.panel_width(node), node.batch_rank + node.depth_rank

    def loops_over(axes: slice, panel_unit: int, column_unit: int) -> list[tuple[int, ...]]:
        shape = segment.shape[axes]
        return _merged(
            shape, source.strides[axes], _scaled(shape, panel_unit), _scaled(shape, column_unit)
        )

    batch = loops_over(slice(node.batch_rank), panels.size // node.shape[0], 0)
    *more_depth, depth = loops_over(slice(node.batch_rank, edge), width, 0)
    *more_columns, columns = loops_over(slice(edge, None), 0, 1)
    loops = _real_loops([*batch, *more_depth, *more_columns])
    return Pack(
        source=replace(source, strides=tuple(loop[1] for loop in [*loops, depth, columns])),
        panels=Access(panels, 0, tuple(loop[2] for loop in loops)),
        loops=tuple(loop[0] for loop in loops),
        first_column=first,
        column_strides=tuple(loop[3] for loop in loops),
        depth=depth[0],
        columns=columns[0],
        panel_width=width,
        panel_stride=storage.panel_stride(node),
    )
