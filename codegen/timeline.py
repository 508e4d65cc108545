"""Decides when each node is computed: in which sweep over time, and whether inside its loop.

A call goes through phases. They repeat in threes: work done once per sequence; a sweep with no
loop; then a forward and a backward sweep, which do not depend on each other. A sweep takes a chunk
of steps at a time through its levels: even ones do all its rows at once, and odd ones are loops.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..dsl.ir import Contract, Graph, Leaf, Node, Rate, Reduce, Role, View
from ..dsl.traverse import components, dependencies
from .lowered import Emit, OuterTotal, Product, work_rate

PER_SEQUENCE, FLAT, DIRECTED = range(3)


class Position(NamedTuple):
    phase: int
    reverse: bool = False
    level: int = 0

    @property
    def kind(self) -> int:
        return self.phase % 3

    @property
    def sweep(self) -> tuple[int, bool]:
        return self.phase, self.reverse

    @property
    def is_loop(self) -> bool:
        return self.level % 2 == 1


def place_nodes(graph: Graph) -> dict[Node, Position]:
    """The position of each node that does work per sequence or per step. Views do none."""
    needs: dict[Node, list[Node]] = {}
    users: dict[Node, list[Node]] = defaultdict(list)
    groups = []
    for group in components(graph.roots(), lambda node: _needs(graph, node)):
        if members := [node for node in group if _is_timed(node)]:
            groups.append(members)
        for node in members:
            needs[node] = [n for n in map(_behind_views, _needs(graph, node)) if _is_timed(n)]
            for need in needs[node]:
                users[need].append(node)
    positions: dict[Node, Position] = {}
    settled: set[Node] = set()
    for group in groups:
        before = [positions[need] for node in group for need in needs[node] if need in positions]
        node = group[0]
        if states := [n for n in group if isinstance(n, Leaf) and n.role is Role.STATE]:
            position = _loop_after(before, graph.states[states[0].name].reverse)
        else:
            position = _earliest(node, before)
        positions |= dict.fromkeys(group, position)
        # What follows a loop cheaply stays with it, so its results are kept, not its operands.
        in_loop = [n.size for n in needs[node] if n in settled and positions[n] == position]
        follows_loop = position.is_loop and node.size <= max(in_loop, default=0)
        if states or node.rate == Rate.SEQUENCE or follows_loop:
            settled.update(group)
    for node in reversed(needs):
        if node not in settled and users[node] and node.rate == Rate.STEP:
            positions[node] = _latest(node, [positions[user] for user in users[node]])
    # The same goes for a sum of what has now moved into a loop.
    for node in [n for n in needs if isinstance(n, Reduce | Contract) and n not in settled]:
        ready = _earliest(node, [positions[need] for need in needs[node]])
        if ready.is_loop and any(positions[n] == ready and n.size > node.size for n in needs[node]):
            positions[node] = ready
    return _without_needless_sweeps(positions)


def _needs(graph: Graph, node: Node) -> Sequence[Node]:
    """A state and its update share a loop, even where the update does not read the state."""
    state = graph.states.get(getattr(node, "state", ""))
    own_state = (state.leaf,) if state and node is state.next else ()
    return (*dependencies(graph, node), *own_state)


def _behind_views(node: Node) -> Node:
    while isinstance(node, View):
        node = node.args[0]
    return node


def _is_timed(node: Node) -> bool:
    return work_rate(node) in (Rate.SEQUENCE, Rate.STEP) and not isinstance(node, View)


def _is_hoisted(node: Node) -> bool:
    """Whether the node gains from doing many steps at once."""
    has_weights = isinstance(node, Contract) and min(arg.rate for arg in node.args) <= Rate.WEIGHTS
    return has_weights or isinstance(node, Product | OuterTotal | Emit)


def _flat_after(before: Sequence[Position]) -> Position:
    """The first position at which step-rate work has all of these."""
    latest = max(before, default=Position(PER_SEQUENCE))
    if latest.kind == PER_SEQUENCE:
        return Position(latest.phase + FLAT)
    if len({p.reverse for p in before if p.phase == latest.phase}) > 1:
        return Position(latest.phase + 2)
    return latest


def _loop_after(before: Sequence[Position], reverse: bool) -> Position:
    ready = _flat_after(before)
    if ready.kind == FLAT:
        return Position(ready.phase + 1, reverse, 1)
    if ready.reverse != reverse:
        return Position(ready.phase + 3, reverse, 1)
    return ready._replace(level=ready.level | 1)


def _earliest(node: Node, before: Sequence[Position]) -> Position:
    if work_rate(node) == Rate.SEQUENCE:
        phase = max((position.phase for position in before), default=0)
        return Position(phase + -phase % 3)
    ready = _flat_after(before)
    return ready._replace(level=ready.level + 1) if _is_hoisted(node) and ready.is_loop else ready


def _latest(node: Node, after: Sequence[Position]) -> Position:
    first = min(after)
    if any(p.phase == first.phase and p.reverse != first.reverse for p in after):
        return Position(first.phase - 1)
    return first._replace(level=first.level - 1) if _is_hoisted(node) and first.is_loop else first


def _without_needless_sweeps(positions: dict[Node, Position]) -> dict[Node, Position]:
    """A flat sweep joins the directed one after it, if there is only one."""
    sweeps = {position.sweep for position in positions.values()}
    for node, position in positions.items():
        following = [
            reverse for reverse in (False, True) if (position.phase + 1, reverse) in sweeps
        ]
        if position.kind == FLAT and len(following) == 1:
            positions[node] = Position(position.phase + 1, following[0])
    return positions
