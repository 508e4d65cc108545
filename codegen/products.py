"""Turns contractions with weights, and totals of outer products, into tiled matrix products."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from ..dsl import build
from ..dsl.ir import Contract, DType, Graph, Leaf, Map, Node, Rate, Role, Scatter, Total
from ..dsl.layout import Layout, coalesce
from ..dsl.traverse import rewrite, walk
from .lowered import OuterTotal, Panels, Product, ScatterTotal, SumTotal, copy, round_up
from .timeline import place_nodes

DOT_COLUMNS = 4


@dataclass(frozen=True)
class _Axes:
    """The axes of a contraction over `shape`, by the operands that vary along them."""

    shape: tuple[int, ...]
    summed: Sequence[int]
    batch: list[int]  # both
    rows: list[int]  # the left one
    columns: list[int]  # the right one
    depth: list[int]  # summed; the longest last, as it is the one that a tile loops over

    @staticmethod
    def of(left: Node, right: Node, summed: Sequence[int]) -> _Axes:
        strides, others = (build.source_and_layout(node)[1].strides for node in (left, right))
        axes = _Axes(left.shape, summed, [], [], [], [])
        for axis in (axis for axis, size in enumerate(left.shape) if size > 1):
            free = (axes.batch if others[axis] else axes.rows) if strides[axis] else axes.columns
            (axes.depth if axis in summed else free).append(axis)
        axes.depth.sort(key=lambda axis: left.shape[axis])
        return axes

    def count(self, group: Sequence[int]) -> int:
        return math.prod(self.shape[axis] for axis in group)

    def result_shape(self, columns: int) -> tuple[int, int, int]:
        return self.count(self.batch), self.count(self.rows), columns

    def as_contracted(self, result: Node, offset: int = 0) -> Node:
        """A product's [batch, rows, padded columns], seen with the axes of the contraction."""
        strides = [0] * len(self.shape)
        units = (math.prod(result.shape[1:]), result.shape[2], 1)
        for group, unit in zip((self.batch, self.rows, self.columns), units, strict=True):
            for k, axis in enumerate(group):
                strides[axis] = unit * self.count(group[k + 1 :])
        kept = [axis for axis in range(len(strides)) if axis not in self.summed]
        return build.view(result, Layout(self.shape, tuple(strides), offset).pick(kept))


def _picked(node: Node, *groups: Sequence[int]) -> Node:
    return build.view(node, Layout.dense(node.shape).pick(itertools.chain(*groups)))


def _signal_and_weights(args: Sequence[Node]) -> tuple[Node, Node]:
    return (args[0], args[1]) if args[0].rate > args[1].rate else (args[1], args[0])


def form_products(graph: Graph, lanes: int) -> Graph:
    """Contractions of one signal with several weights become one product, however they are spelt.

    Those without weights, or with too few columns to fill a vector, stay sums along vectors.
    """
    positions = place_nodes(graph)
    families: dict[Hashable, list[Node]] = defaultdict(list)
    axes_of: dict[Node, _Axes] = {}
    for node in walk(graph.roots()):
        if isinstance(node, Contract) and node.rate in (Rate.SEQUENCE, Rate.STEP):
            signal, weights = _signal_and_weights(node.args)
            if weights.rate <= Rate.WEIGHTS:
                axes = axes_of[node] = _Axes.of(signal, weights, node.axes)
                seen = build.source_and_layout(_picked(signal, axes.batch, axes.rows, axes.depth))
                when = positions[node].sweep, positions[node].is_loop
                families[*seen, len(axes.batch), len(axes.depth), when].append(node)
    family_of = {node: family for family in families.values() for node in family}
    products: dict[Node, Product] = {}

    def form(node: Node, args: tuple[Node, ...]) -> Node | None:
        family = family_of.get(node, [])
        widths = [axes_of[member].count(axes_of[member].columns) for member in family]
        if sum(widths) < max(2, lanes // 2):
            return None
        axes = axes_of[node]
        if family[0] not in products:
            signal = _picked(_signal_and_weights(args)[0], axes.batch, axes.rows, axes.depth)
            segments = [_segment(member, axes_of[member]) for member in family]
            products[family[0]] = _product(signal, segments, axes, round_up(sum(widths), lanes))
        return axes.as_contracted(products[family[0]], offset=sum(widths[: family.index(node)]))

    return rewrite(graph, form)


def _segment(contraction: Node, axes: _Axes) -> Node:
    return _picked(_signal_and_weights(contraction.args)[1], axes.batch, axes.depth, axes.columns)


def _product(signal: Node, segments: Sequence[Node], axes: _Axes, columns: int) -> Product:
    panels = Panels(
        len(axes.batch),
        len(axes.depth),
        args=tuple(segments),
        shape=(axes.count(axes.batch), axes.count(axes.depth), columns),
        dtype=DType.REAL,
        rate=Rate.WEIGHTS,
    )
    shape = axes.result_shape(columns)
    return Product(args=(signal, panels), shape=shape, dtype=DType.REAL, rate=signal.rate)


def is_param(node: Node) -> bool:
    return isinstance(node, Leaf) and node.role is Role.PARAM


def borrow_panels(graph: Graph, lanes: int) -> Graph:
    """Plain matrices of params are read in place, unless they are narrower than one tile."""

    def can_borrow(segment: Node, signal: Node) -> bool:
        source, layout = build.source_and_layout(segment)
        if not is_param(source) or len(layout.shape) != 2 or len(signal.shape) != 1:
            return False
        by_dots = layout.strides[0] == build.source_and_layout(signal)[1].strides[0] == 1
        is_wide = layout.shape[1] >= (DOT_COLUMNS if by_dots else lanes)
        return is_wide and (by_dots or layout.strides[1] == 1)

    def borrow(node: Node, args: tuple[Node, ...]) -> Node | None:
        match node, args:
            case Product(), (signal, Panels(batch_rank=0, depth_rank=1) as panels):
                if all(can_borrow(segment, signal) for segment in panels.args):
                    return replace(node, args=(signal, replace(panels, is_borrowed=True)))
        return None

    return rewrite(graph, borrow)


def form_totals(graph: Graph, lanes: int) -> Graph:
    """A total of outer products becomes a product whose depth is time and batch."""

    def form(node: Node, args: tuple[Node, ...]) -> Node | None:
        if not isinstance(node, Total):
            return None
        (term,) = args
        if isinstance(term, Scatter):
            return ScatterTotal(
                node.over, args=term.args, shape=node.shape, dtype=DType.REAL, rate=Rate.TOTAL
            )
        if isinstance(term, Contract) or (isinstance(term, Map) and term.operation == "mul"):
            summed = term.axes if isinstance(term, Contract) else ()
            if outer := _outer_total(term.args[0], term.args[1], summed, node.over, lanes):
                return outer
        return SumTotal(node.over, args=args, shape=node.shape, dtype=DType.REAL, rate=Rate.TOTAL)

    return rewrite(graph, form)


def _outer_total(
    left: Node, right: Node, summed: Sequence[int], over: Rate, lanes: int
) -> Node | None:
    axes = _Axes.of(left, right, summed)
    if not axes.rows or not axes.columns:
        return None
    # The later axes go along vectors, as the result lies, unless they would not fill one.
    rows, columns = axes.count(axes.rows), axes.count(axes.columns)
    if rows > columns if min(rows, columns) < lanes else axes.rows[-1] > axes.columns[-1]:
        left, right, axes = right, left, _Axes.of(right, left, summed)
    result = OuterTotal(
        over,
        len(axes.batch),
        len(axes.depth),
        args=(
            _picked(left, axes.batch, axes.depth, axes.rows),
            _picked(right, axes.batch, axes.depth, axes.columns),
        ),
        shape=axes.result_shape(axes.count(axes.columns)),
        dtype=DType.REAL,
        rate=Rate.TOTAL,
    )
    return axes.as_contracted(result)


def tileable_operands(node: OuterTotal, args: Sequence[Node]) -> list[Node]:
    """Copies an operand unless a tile can read it: evenly spaced rows, adjacent columns."""
    operands = []
    for arg, is_right in zip(args, (False, True), strict=True):
        layout = build.source_and_layout(arg)[1]
        (free,) = coalesce([layout.pick(range(node.batch_rank + node.depth_rank, len(arg.shape)))])
        fits = free.strides == (1,) if is_right else len(free.shape) == 1
        operands.append(arg if fits and arg.rate == node.over else copy(arg, node.over))
    return operands
