"""Chooses what a forward pass saves for its gradient.

States and sums cannot be had again cheaply; element-wise work can. The least memory that stands
between the first kind and what the gradient reads is a minimum cut. Of equal cuts, this takes the
one nearest the gradient, which leaves the least to recompute.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

from ..dsl.ir import Contract, Graph, Leaf, Node, Rate, Reduce, Role
from ..dsl.traverse import postorder, walk
from .simplify import LONGEST_SPELT_SUM

# Each node is an edge from (node, ENTRY) to (node, EXIT), whose capacity is its size.
_ENTRY, _EXIT = range(2)
_Vertex = tuple[Node | None, int]
_SOURCE: _Vertex = (None, _EXIT)
_SINK: _Vertex = (None, _ENTRY)


def choose_saved(forward: Graph, gradient: Iterable[Node]) -> list[Node]:
    known = dict.fromkeys(walk(forward.roots()))
    reached = postorder(gradient, lambda node: () if node in known else node.args)
    needed = [node for node in reached if node in known]
    nodes = postorder(needed, lambda node: () if _is_costly(node) else node.args)
    room: dict[_Vertex, dict[_Vertex, float]] = defaultdict(lambda: defaultdict(float))
    for node in nodes:
        room[node, _ENTRY][node, _EXIT] = node.size
        for source in [_SOURCE] if _is_costly(node) else [(arg, _EXIT) for arg in node.args]:
            room[source][node, _ENTRY] = math.inf
    for node in needed:
        room[node, _EXIT][_SINK] = math.inf
    for start, ends in list(room.items()):
        for end in list(ends):
            room[end][start] += 0
    while _SOURCE in (onward := _paths_to_sink(room)):
        path = [_SOURCE]
        while path[-1] != _SINK:
            path.append(onward[path[-1]])
        edges = list(itertools.pairwise(path))
        flow = min(room[start][end] for start, end in edges)
        for start, end in edges:
            room[start][end] -= flow
            room[end][start] += flow
    return [node for node in nodes if (node, _EXIT) in onward and (node, _ENTRY) not in onward]


def _paths_to_sink(room: dict[_Vertex, dict[_Vertex, float]]) -> dict[_Vertex, _Vertex]:
    """For each vertex that can still reach the sink, the next one on a shortest way."""
    onward = {_SINK: _SINK}
    frontier = [_SINK]
    for end in frontier:
        for start in room[end]:
            if start not in onward and room[start][end] > 0:
                onward[start] = end
                frontier.append(start)
    return onward


def _is_costly(node: Node) -> bool:
    if isinstance(node, Leaf):
        return node.role in (Role.STATE, Role.FINAL)
    # A gradient finds the greatest element by equality. Recomputed elements may round otherwise
    # than those of the forward pass, so their greatest must be recomputed with them.
    if isinstance(node, Reduce) and node.operation != "add":
        return False
    is_sum = isinstance(node, Contract | Reduce) and node.rate == Rate.STEP
    return is_sum and node.args[0].size > LONGEST_SPELT_SUM * node.size
