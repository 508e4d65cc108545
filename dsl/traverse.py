"""Walks and rewrites of graphs. None of them recurses, so depth is no limit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from . import build
from .ir import Graph, Leaf, Node, Rate, Role, originating

T = TypeVar("T", bound=Hashable)
# Takes a node and its rewritten arguments. None means the same computation over them.
Rule = Callable[[Node, tuple[Node, ...]], Node | None]


def postorder(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> list[T]:
    """All that the roots reach, each after its children unless they form a cycle."""
    order: list[T] = []
    seen: set[T] = set()
    pending: list[Iterator[T]] = [iter(roots)]
    path: list[T] = []
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(children(item)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def components(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> list[list[T]]:
    """The strongly connected components, each after those that it reaches (Kosaraju)."""
    items = postorder(roots, children)
    parents: dict[T, list[T]] = defaultdict(list)
    for item in items:
        for child in children(item):
            parents[child].append(item)
    placed: set[T] = set()
    groups = []
    for item in reversed(items):
        if item not in placed:
            groups.append(postorder([item], lambda k: (p for p in parents[k] if p not in placed)))
            placed.update(groups[-1])
    return groups[::-1]


def walk(roots: Iterable[Node]) -> list[Node]:
    return postorder(roots, lambda node: node.args)


def leaves(roots: Iterable[Node], *roles: Role) -> list[Leaf]:
    return [node for node in walk(roots) if isinstance(node, Leaf) and node.role in roles]


def consumers(roots: Iterable[Node]) -> Mapping[Node, list[Node]]:
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in walk(roots):
        for arg in dict.fromkeys(node.args):
            users[arg].append(node)
    return users


def dependencies(graph: Graph, node: Node) -> tuple[Node, ...]:
    """What a node needs at any step: its arguments, and a state's initial and next values."""
    if isinstance(node, Leaf) and node.role in (Role.STATE, Role.FINAL):
        state = graph.states[node.name]
        return (state.initial, state.next) if node.role is Role.STATE else (state.leaf,)
    return node.args


def needed_by(graph: Graph, roots: Iterable[Node]) -> list[Node]:
    return postorder(roots, lambda node: dependencies(graph, node))


def is_summary(node: Node) -> bool:
    """Whether an output has one value per sequence rather than one per step."""
    return node.rate == Rate.SEQUENCE and bool(leaves([node], Role.FINAL))


def rewrite_nodes(roots: Iterable[Node], rule: Rule) -> dict[Node, Node]:
    """What each node becomes when `rule` is applied bottom-up."""
    result: dict[Node, Node] = {}
    for node in walk(roots):
        args = tuple(result[arg] for arg in node.args)
        with originating(node.origin):
            result[node] = rule(node, args) or build.rebuild(node, args)
    return result


def rewrite(graph: Graph, rule: Rule) -> Graph:
    return merge_equal(replace_roots(graph, rewrite_nodes(graph.roots(), rule).__getitem__))


def merge_equal(graph: Graph) -> Graph:
    """Hash-consing: the graph in which equal computations are one node."""
    declared = [*graph.inputs.values(), *graph.givens.values(), *graph.noise.values()]
    declared += [item.leaf for item in graph.params.values()]
    declared += [item.leaf for item in graph.states.values()]
    known: dict[Hashable, Node] = {}

    def intern(node: Node, args: tuple[Node, ...]) -> Node:
        key = (type(node), node.shape, node.dtype, node.rate, args, *node.attributes().values())
        if key not in known:
            known[key] = node if args == node.args else replace(node, args=args)
        return known[key]

    return replace_roots(graph, rewrite_nodes([*declared, *graph.roots()], intern).__getitem__)


def replace_roots(graph: Graph, change: Callable[[Node], Node]) -> Graph:
    states = {
        name: replace(state, initial=change(state.initial), next=change(state.next))
        for name, state in graph.states.items()
    }
    outputs = {name: change(node) for name, node in graph.outputs.items()}
    return replace(graph, states=states, outputs=outputs)


def without_dead_states(graph: Graph) -> Graph:
    live = set(needed_by(graph, graph.outputs.values()))
    return replace(graph, states={k: s for k, s in graph.states.items() if s.leaf in live})
