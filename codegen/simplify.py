"""Passes that keep a graph's meaning and its kinds of node, and make it cheaper to run."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..dsl import build, tensors
from ..dsl.ir import (
    Assemble,
    Contract,
    Fill,
    Graph,
    Leaf,
    Map,
    Node,
    Rate,
    Reduce,
    Role,
    View,
    originating,
)
from ..dsl.layout import Layout, are_disjoint
from ..dsl.traverse import consumers, merge_equal, replace_roots, rewrite, walk
from .lowered import Product, base

# Up to this many terms, a sum is spelt out and joins the element-wise work around it.
LONGEST_SPELT_SUM = 4
_LARGEST_SCANNED_OPERAND = 2**20
_MOST_ORDERED_TERMS = 16


def add_all(terms: Sequence[Node]) -> Node:
    return functools.reduce(functools.partial(build.apply, "add"), terms)


def drop_stop_gradients(graph: Graph) -> Graph:
    return rewrite(
        graph,
        lambda n, args: args[0] if isinstance(n, Map) and n.operation == "stop_gradient" else None,
    )


def split_concatenated_products(graph: Graph) -> Graph:
    """`W @ concat(x, h)` becomes `W1 @ x + W2 @ h`: no copy, and the first may leave the loop."""
    users = consumers(graph.roots())

    def feeds_only_products(node: Node) -> bool:
        return all(
            isinstance(u, Contract) or (isinstance(u, View) and feeds_only_products(u))
            for u in users[node]
        )

    def split(node: Node, args: tuple[Node, ...]) -> Node | None:
        if not isinstance(node, Contract) or min(arg.rate for arg in args) > Rate.WEIGHTS:
            return None
        joined, layout = build.source_and_layout(max(args, key=lambda arg: arg.rate))
        axis, *others = [a for a, stride in enumerate(layout.strides) if stride] or [-1]
        if not isinstance(joined, Assemble) or others or axis not in node.axes:
            return None
        if layout.pick([axis]) != Layout.dense([joined.size]) or not is_tiled(joined):
            return None
        if not feeds_only_products(base(max(node.args, key=lambda arg: arg.rate))):
            return None  # the copy is made anyway
        parts = [
            [tensors.narrow(arg, axis, p.offset, p.size) for arg in args] for p in joined.places
        ]
        return add_all([build.contract(first, second, node.axes) for first, second in parts])

    return rewrite(graph, split)


def is_tiled(node: Assemble) -> bool:
    """Whether the parts are contiguous and fill the whole, end to end."""
    places = node.places
    is_full = sum(place.size for place in places) == node.size
    return is_full and all(place.is_contiguous for place in places) and are_disjoint(places)


def skip_zero_padding(graph: Graph) -> Graph:
    """Narrows the axes of a product with weights to where the signal is not known to be zero."""

    def narrow(node: Node, args: tuple[Node, ...]) -> Node | None:
        if not isinstance(node, Contract) or min(arg.rate for arg in args) > Rate.WEIGHTS:
            return None
        padded, layout = build.source_and_layout(max(args, key=lambda arg: arg.rate))
        for axis in layout.repeated_axes:
            layout = layout.narrow(axis, 0, 1)
        if not isinstance(padded, Assemble) or layout.size > _LARGEST_SCANNED_OPERAND:
            return None
        placed = np.concatenate([place.positions().ravel() for place in padded.places])
        is_filled = np.isin(layout.positions(), placed)
        for axis in node.axes:
            by_position = np.moveaxis(is_filled, axis, 0).reshape(layout.shape[axis], -1)
            used = np.flatnonzero(by_position.any(1))
            if layout.shape[axis] > 1 and len(used):
                start, stop = int(used[0]), int(used[-1]) + 1
                args = tuple(tensors.narrow(arg, axis, start, stop - start) for arg in args)
        return build.rebuild(node, args)

    return rewrite(graph, narrow)


def spell_out_short_sums(graph: Graph) -> Graph:
    def spell(node: Node, args: tuple[Node, ...]) -> Node | None:
        if not isinstance(node, Contract | Reduce) or args[0].size > LONGEST_SPELT_SUM * node.size:
            return None
        terms = []
        for index in itertools.product(*(range(args[0].shape[axis]) for axis in node.axes)):
            at = dict(zip(node.axes, index, strict=True))
            subscripts = [at.get(axis, slice(None)) for axis in range(len(args[0].shape))]
            parts = [tensors.index(arg, subscripts) for arg in args]
            terms.append(build.apply("mul", *parts) if isinstance(node, Contract) else parts[0])
        combine = node.operation if isinstance(node, Reduce) else "add"
        return functools.reduce(functools.partial(build.apply, combine), terms)

    return rewrite(graph, spell)


def compute_before_broadcasting(graph: Graph) -> Graph:
    """An operation on values that all repeat along an axis is done once, then repeated."""

    def narrow(node: Node, args: tuple[Node, ...]) -> Node | None:
        if not isinstance(node, Map):
            return None
        layouts = [build.source_and_layout(arg)[1] for arg in args if not isinstance(arg, Fill)]
        repeated = [a for a in range(len(node.shape)) if all(a in k.repeated_axes for k in layouts)]
        for axis in repeated:
            args = tuple(tensors.narrow(arg, axis, 0, 1) for arg in args)
        return build.broadcast(build.rebuild(node, args), node.shape) if repeated else None

    return rewrite(graph, narrow)


def follow_memory_order(graph: Graph) -> Graph:
    """Work on transposed values is done in the order in which they lie, without axes of 1.

    The transpose then moves on to the result, where it usually meets its inverse.
    """

    def reorder(node: Node, args: tuple[Node, ...]) -> Node | None:
        if not isinstance(node, Map | Reduce | Contract | Assemble):
            return None
        shape = args[0].shape if isinstance(node, Reduce | Contract) else node.shape
        if isinstance(node, Assemble) and not all(p.is_box_in(shape) for p in node.places):
            return None
        order = _memory_order(args, shape)
        if order == list(range(len(shape))):
            return None
        picked = [build.view(arg, Layout.dense(arg.shape).pick(order)) for arg in args]
        if isinstance(node, Reduce | Contract):
            axes = [order.index(axis) for axis in node.axes if axis in order]
            if isinstance(node, Reduce):
                result = build.reduce(node.operation, picked[0], axes)
            else:
                result = build.contract(picked[0], picked[1], axes)
            kept = [axis for axis in range(len(shape)) if axis not in node.axes]
            return _restore(result, [kept.index(a) for a in order if a in kept], node)
        if isinstance(node, Map):
            return _restore(build.apply(node.operation, *picked), order, node)
        whole = Layout.dense([shape[axis] for axis in order])
        places = []
        for place in node.places:
            corner, box = place.corner(shape), whole
            for k, axis in enumerate(order):
                box = box.narrow(k, corner[axis], place.shape[axis])
            places.append(box)
        return _restore(build.assemble(picked, places, whole.shape), order, node)

    return rewrite(graph, reorder)


def _memory_order(args: Sequence[Node], shape: tuple[int, ...]) -> list[int]:
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    # Weights are rearranged once, when they are packed, so they have no say.
    layouts = [build.source_and_layout(arg)[1] for arg in args if arg.rate >= Rate.SEQUENCE]
    votes = [
        sorted(axes, key=lambda axis: -abs(layout.strides[axis]))
        for layout in layouts
        if all(layout.strides[axis] for axis in axes)
    ]
    return axes if not votes or axes in votes else votes[0]


def _restore(result: Node, order: Sequence[int], original: Node) -> Node:
    """`result`, whose axes are the original's in `order`, seen with the original's axes."""
    strides = dict(zip(order, Layout.dense(result.shape).strides, strict=True))
    shape = original.shape
    return build.view(result, Layout(shape, tuple(strides.get(a, 0) for a in range(len(shape)))))


def push_slices(graph: Graph) -> Graph:
    """`split(a + b)` becomes `split(a) + split(b)`, so that sums fuse with what uses each part.

    A contraction is sliced too, if some of it is never used.
    """
    order = walk(graph.roots())
    # What is read of each node: None is all of it.
    requests: dict[Node, list[Layout | None]] = defaultdict(list)
    requests.update({root: [None] for root in graph.roots()})
    wanted: dict[Node, dict[Layout, Layout]] = {}  # each slice, and what it needs of the arguments
    for node in reversed(order):
        parts = list(dict.fromkeys(requests[node]))
        if isinstance(node, View):
            requests[node.args[0]] += [k.through(node.layout) if k else node.layout for k in parts]
            continue
        slices = [
            k for k in parts if k and k.is_injective and (k.size < node.size or _is_outer(node))
        ]
        unused = node.size - sum(k.size for k in slices)
        gains = unused >= 0 if isinstance(node, Map) else isinstance(node, Contract) and unused > 0
        if gains and slices == parts and node.rate >= Rate.SEQUENCE:
            operands = {k: operand for k in slices if (operand := _of_operands(node, k))}
            if len(operands) == len(slices):
                wanted[node] = operands
        for arg in node.args:
            requests[arg] += wanted[node].values() if node in wanted else [None]
    built: dict[tuple[Node, Layout | None], Node] = {}

    def part(node: Node, layout: Layout | None = None) -> Node:
        if isinstance(node, View) and (
            inner := layout.through(node.layout) if layout else node.layout
        ):
            return part(node.args[0], inner)
        if node in wanted:
            return built[node, layout]
        whole = part(node) if isinstance(node, View) else built[node, None]
        return build.view(whole, layout) if layout else whole

    for node in order:
        with originating(node.origin):
            for layout, inner in wanted.get(node, {}).items():
                args = [part(arg, inner) for arg in node.args]
                terms = build.apply(node.operation if isinstance(node, Map) else "mul", *args)
                built[node, layout] = build.reduce(
                    "add", terms, range(len(layout.shape), len(inner.shape))
                )
            if node not in wanted and not isinstance(node, View):
                built[node, None] = build.rebuild(node, [part(arg) for arg in node.args])
    return merge_equal(replace_roots(graph, part))


def _of_operands(node: Node, layout: Layout) -> Layout | None:
    """What a slice of a result reads of the arguments. Summed axes come last."""
    if not isinstance(node, Contract):
        return layout
    whole = Layout.dense(node.args[0].shape)
    summed = whole.pick(node.axes)
    kept = layout.through(whole.pick(a for a in range(len(whole.shape)) if a not in node.axes))
    return kept and Layout(kept.shape + summed.shape, kept.strides + summed.strides, kept.offset)


def _is_outer(node: Node) -> bool:
    """Whether all of a node's arguments are broadcast, so that it can be made in any order."""
    return all(isinstance(arg, View) and arg.layout.repeated_axes for arg in node.args)


def gather_biases(graph: Graph) -> Graph:
    """Orders the terms around a product: biases first, summed once, and recurrent terms last."""
    users, roots = consumers(graph.roots()), set(graph.roots())
    terms: dict[Node, list[tuple[Node, int]]] = {}
    states_read: dict[Node, frozenset[Node]] = {}

    def reorder(node: Node, args: tuple[Node, ...]) -> Node | None:
        own = {node} if isinstance(node, Leaf) and node.role is Role.STATE else set()
        states_read[node] = frozenset(own).union(*(states_read[arg] for arg in node.args))
        if not (isinstance(node, Map) and node.operation == "add"):
            return None
        terms[node] = []
        for old, new in zip(node.args, args, strict=True):
            is_private = len(users[old]) == 1 and old not in roots and args[0] is not args[1]
            is_inner = old in terms and is_private and old.rate == node.rate
            terms[node] += terms[old] if is_inner else [(new, len(states_read[old]))]
        if len(terms[node]) > _MOST_ORDERED_TERMS:
            return None
        ordered = [t for t, _ in sorted(terms[node], key=lambda term: (term[0].rate, term[1]))]
        return add_all(ordered) if any(isinstance(base(t), Product) for t in ordered) else None

    return rewrite(graph, reorder)
