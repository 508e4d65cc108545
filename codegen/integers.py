"""Integers are held as reals, so a large one rounds. This makes that an error where it would show.

Rounding never brings a value back within the limit, and a product of a rounded value is 0 or large
too. So a value is checked only where it could shrink again, or where it outlives the step.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..dsl import build
from ..dsl.ir import Array, Contract, DType, Fill, Graph, Leaf, Map, Node, Rate, Reduce, Role
from ..dsl.limits import RUN_TIME_INTEGER
from ..dsl.operations import CHECKED_INTEGER
from ..dsl.traverse import merge_equal, rewrite_nodes, walk
from .program import Program

_SHRINKING = ("add", "sub", "mod", "floor_div")
_COMPARISONS = ("less", "less_equal", "equal", "not_equal")


def check_integers(program: Program, is_double: bool) -> Graph:
    """The program's graph, with a check on each integer that may be too large for its use."""
    graph, real = program.graph, np.finfo(np.float64 if is_double else np.float32)
    limit = 2.0 ** (real.nmant + 1)
    largest: dict[Node, float] = {}
    for node in walk(graph.roots()):
        if node.dtype != DType.REAL:
            largest[node] = _largest_magnitude(node, largest, limit)
    doubtful = {node for node, magnitude in largest.items() if magnitude > limit}
    if not doubtful:
        return graph

    def checked(old: Node, new: Node) -> Node:
        if old not in doubtful:
            return new
        if new.rate == Rate.CONSTANT:
            values = _constants_in(new)
            for value in values[values.astype(real.dtype) != values]:
                raise ValueError(f"{real.dtype} cannot hold the integer {value:.0f}: use float64")
            return new
        return build.apply(CHECKED_INTEGER, new)

    def check_operands(node: Node, args: tuple[Node, ...]) -> Node | None:
        if isinstance(node, Contract | Reduce) and node in doubtful and _is_sum(node):
            # No partial sum, in any order, is larger than the sum of the magnitudes.
            terms = build.apply("mul", *args) if isinstance(node, Contract) else args[0]
            most = checked(node, build.reduce("add", build.apply("abs", terms), node.axes))
            return build.apply("where", most, build.rebuild(node, args), 0)
        if not (isinstance(node, Map) and all(arg in largest for arg in node.args)):
            return None
        are_large = all(largest[arg] >= limit for arg in node.args)
        if node.operation in _SHRINKING or (node.operation in _COMPARISONS and are_large):
            return build.rebuild(node, list(map(checked, node.args, args)))
        return None

    new = rewrite_nodes(graph.roots(), check_operands)

    def kept(node: Node, dtype: DType) -> Node:
        return checked(node, new[node]) if dtype == DType.INT else new[node]

    states = {
        name: replace(s, initial=kept(s.initial, s.leaf.dtype), next=kept(s.next, s.leaf.dtype))
        for name, s in graph.states.items()
    }
    outputs = {k: kept(v, program.writes[k].argument.dtype) for k, v in graph.outputs.items()}
    return merge_equal(replace(graph, states=states, outputs=outputs))


def _is_sum(node: Node) -> bool:
    return isinstance(node, Contract) or (isinstance(node, Reduce) and node.operation == "add")


def _constants_in(node: Node) -> Array:
    """Without the repeats of a broadcast, which may be very many."""
    source = build.source_and_layout(node)[0]
    return np.array([source.value]) if isinstance(source, Fill) else build.constant_value(source)


def _largest_magnitude(node: Node, known: Mapping[Node, float], limit: float) -> float:
    if node.dtype == DType.BOOL:
        return 1
    if node.rate == Rate.CONSTANT:
        return float(np.abs(_constants_in(node)).max(initial=1))
    args = [known.get(arg, math.inf) for arg in node.args]
    match node:
        case Leaf(role):
            return limit if role in (Role.STATE, Role.FINAL) else RUN_TIME_INTEGER
        case Map("add" | "sub"):
            return sum(args)
        case Map("mul"):
            return math.prod(args)
        case Map("mod"):
            return args[1]
        case Map("where"):
            return max(args[1:])
    if _is_sum(node):
        return math.prod(args) * node.args[0].size / node.size
    return max(args)
