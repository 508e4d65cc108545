"""From a program's graph to one in which every node is a piece of work that a stage can do."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from ..dsl import build
from ..dsl.ir import (
    Assemble,
    Contract,
    Fill,
    Gather,
    Graph,
    Leaf,
    Map,
    Node,
    Rate,
    Reduce,
    Role,
    Scatter,
    Table,
    View,
    originating,
)
from ..dsl.layout import Layout
from ..dsl.traverse import merge_equal, rewrite
from . import products, simplify
from .integers import check_integers
from .lowered import Assign, Emit, OuterTotal, Panels, Product, ScatterTotal, base, copy, work_rate
from .narrow import Narrow, narrow_operands
from .program import Program
from .targets import Options


def lower(program: Program, options: Options) -> Graph:
    """The result's outputs are `Emit`s, and its states' initial and next values `Assign`s."""
    graph = simplify.drop_stop_gradients(check_integers(program, options.is_double))
    graph = products.form_totals(graph, options.lanes)
    graph = simplify.split_concatenated_products(graph)
    graph = simplify.push_slices(graph)
    graph = simplify.skip_zero_padding(graph)
    graph = simplify.spell_out_short_sums(graph)
    graph = products.form_products(graph, options.lanes)
    graph = simplify.compute_before_broadcasting(graph)
    graph = simplify.push_slices(graph)
    graph = simplify.follow_memory_order(graph)
    graph = simplify.gather_biases(graph)
    if not options.packs:
        graph = products.borrow_panels(graph, options.lanes)
    make_readable = functools.partial(_make_readable, options)
    return rewrite(_with_explicit_writes(graph, program), make_readable)


def _with_explicit_writes(graph: Graph, program: Program) -> Graph:
    def assign(name: str, value: Node, rate: Rate) -> Node:
        source = base(value)
        with originating(value.origin):
            # States are updated in place, so one that is read whole must be read first.
            if isinstance(source, Leaf) and source.role is Role.STATE:
                value = copy(value)
            return Assign(name, args=(value,), shape=value.shape, dtype=value.dtype, rate=rate)

    states = {
        name: replace(
            s, initial=assign(name, s.initial, Rate.SEQUENCE), next=assign(name, s.next, Rate.STEP)
        )
        for name, s in graph.states.items()
    }
    outputs = {}
    for port, value in graph.outputs.items():
        rate = program.writes[port].argument.rate
        for offset, part in _pieces(value):
            with originating(part.origin):
                is_direct = part.rate == rate and build.source_and_layout(part)[1].is_contiguous
                args = (part if is_direct else copy(part, rate),)
                emit = Emit(port, offset, args=args, shape=part.shape, dtype=part.dtype, rate=rate)
            outputs[f"{port} from {offset}"] = emit
    return merge_equal(replace(graph, states=states, outputs=outputs))


def _pieces(value: Node) -> Iterator[tuple[int, Node]]:
    """An output that is a concat is written part by part, each as soon as it is known."""
    if isinstance(value, Assemble) and simplify.is_tiled(value):
        yield from zip((place.offset for place in value.places), value.args, strict=True)
    else:
        yield 0, value


def _make_readable(options: Options, node: Node, args: tuple[Node, ...]) -> Node | None:
    """Copies each argument that generated code could not read where it lies."""
    if isinstance(node, View) or not args:
        return None
    args = tuple(map(_with_one_view, args))
    if work_rate(node) > Rate.WEIGHTS:
        borrows = options.reads_params
        args = tuple(arg if borrows and _is_borrowable(arg) else _packed(arg) for arg in args)
    if isinstance(node, OuterTotal):
        args = tuple(products.tileable_operands(node, args))
    elif isinstance(node, Panels | Product | Gather | Scatter | ScatterTotal):
        args = tuple(copy(arg) if isinstance(arg, Fill) else arg for arg in args)
    if narrow := Narrow.of(options):
        args = narrow_operands(node, args, narrow)
    if isinstance(node, Contract):
        term = Map("mul", args=args, shape=args[0].shape, dtype=node.dtype, rate=node.rate)
        return Reduce(
            "add", node.axes, args=(term,), shape=node.shape, dtype=node.dtype, rate=node.rate
        )
    return replace(node, args=args)


def _with_one_view(node: Node) -> Node:
    if isinstance(node, View) and isinstance(node.args[0], View):
        return replace(node, args=(copy(_packed(_with_one_view(node.args[0]))),))
    return node


def _is_borrowable(node: Node) -> bool:
    source, layout = build.source_and_layout(node)
    return products.is_param(source) and layout.strides[-1:] in ((), (0,), (1,))


def _packed(node: Node) -> Node:
    """Calls see only packed weights, which are dense along vectors and safe to read past."""
    if node.rate > Rate.WEIGHTS or isinstance(node, Fill | Panels):
        return node
    source, layout = build.source_and_layout(node)
    if not isinstance(source, Leaf | Table) and layout.strides[-1:] in ((), (0,), (1,)):
        return node
    for axis in layout.repeated_axes:
        layout = layout.narrow(axis, 0, 1)
    with originating(None):
        dense = copy(source if layout == Layout.dense(source.shape) else _view(source, layout))
    return build.broadcast(dense, node.shape)


def _view(source: Node, layout: Layout) -> View:
    return View(layout, args=(source,), shape=layout.shape, dtype=source.dtype, rate=source.rate)
