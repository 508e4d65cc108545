"""Groups the work of one section into stages: loop nests whose values stay in registers.

Work shares a stage when it has one index space and reads the rest of the stage at the same index.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..dsl.ir import Assemble, Gather, Leaf, Map, Node, Rate, Reduce, Role, Scatter
from ..dsl.layout import Layout, Shape, are_disjoint
from ..dsl.traverse import postorder
from .lowered import Assign, Copy, OuterTotal, Panels, Product, ScatterTotal, SumTotal, base


@dataclass(frozen=True, eq=False)
class Write:
    """Puts `value` at `place` in the storage of `target`, or combines it with what is there."""

    target: Node
    value: Node
    place: Layout
    combine: str | None = None
    index: Node | None = None  # of the row of `target` from which `place` counts


# A node here is a term, which a stage computes in registers, or a product, which stands alone.
Task = Node | Write
Term = Map | Copy | Gather
Standalone = Product | OuterTotal | Panels


def group_tasks(nodes: Sequence[Node], exported: Collection[Node]) -> list[list[Task]]:
    """Stages in order. `exported` are the nodes that other sections read."""
    tasks_of = {node: _tasks(node, node in exported) for node in nodes}
    tasks = [task for node in nodes for task in tasks_of[node]]
    # For each task, those before it, and whether each may share its stage.
    needs: dict[Task, list[tuple[Task, bool]]] = {task: [] for task in tasks}
    readers: dict[str, list[tuple[Task, bool]]] = defaultdict(list)
    for task in tasks:
        for value, is_in_step in reads(task):
            source = base(value)
            is_direct = is_in_step and source is value
            if isinstance(source, Leaf) and source.role is Role.STATE:
                readers[source.name].append((task, is_direct))
            else:
                needs[task] += [
                    (t, is_direct and isinstance(t, Term)) for t in tasks_of.get(source, ())
                ]
    for task in tasks:
        if isinstance(task, Write) and isinstance(task.target, Assign):
            needs[task] += readers[task.target.state]  # states are updated in place
        elif isinstance(task, Write) and isinstance(task.target, Leaf):
            # An old value is copied while it is in a register anyway.
            others = [r for r in readers[task.target.name] if r[1] and isinstance(r[0], Map)]
            needs[task] += others[:1]
    order = postorder(tasks, lambda task: (need for need, _ in needs[task]))
    return _fuse(order, needs)


def _fuse(order: list[Task], needs: dict[Task, list[tuple[Task, bool]]]) -> list[list[Task]]:
    # As late as possible, so that a term meets its users...
    depth = dict.fromkeys(order, 0)
    for task in reversed(order):
        for need, may_share in needs[task]:
            depth[need] = max(depth[need], depth[task] + (not may_share))
    keys = {t: (depth[t], t if isinstance(t, Standalone) else domain(t)) for t in order}
    ranked = sorted(dict.fromkeys(keys.values()), key=lambda key: -key[0])
    ranks = {key: rank for rank, key in enumerate(ranked)}
    stage = {task: ranks[key] for task, key in keys.items()}
    # ...and then into the stage of its operands, where that has all that it needs.
    stages: dict[int, list[Task]] = defaultdict(list)
    for task in order:
        last = max((stage[need] for need, _ in needs[task]), default=None)
        if last is not None and all(may_share for n, may_share in needs[task] if stage[n] == last):
            stage[task] = last
        stages[stage[task]].append(task)
    # Whole stages join an earlier one that reads the same memory, which saves a pass over it.
    for rank in sorted(stages):
        outside = [
            (stage[n], may) for task in stages[rank] for n, may in needs[task] if stage[n] != rank
        ]
        earliest = max((other + (not may_share) for other, may_share in outside), default=0)
        for other in sorted(other for other in stages if earliest <= other < rank):
            if ranked[other][1] == ranked[rank][1] and _read(stages[other]) & _read(stages[rank]):
                stage |= dict.fromkeys(stages[rank], other)
                stages[other] += stages.pop(rank)
                break
    return [stages[rank] for rank in sorted(stages)]


def _read(tasks: Sequence[Task]) -> set[Node]:
    return {value for task in tasks for value, _ in reads(task) if value.rate >= Rate.SEQUENCE}


def domain(task: Task) -> Shape:
    return task.place.shape if isinstance(task, Write) else task.shape


def reads(task: Task) -> list[tuple[Node, bool]]:
    """The values that a task reads, and whether it reads each at its own index."""
    if isinstance(task, Write):
        return [(task.value, True), *([(task.index, False)] if task.index else [])]
    return [(arg, isinstance(task, Map | Copy)) for arg in task.args]


def _tasks(node: Node, is_exported: bool) -> list[Task]:
    whole = Layout.dense(node.shape)
    match node:
        case Leaf(role=Role.STATE) if is_exported:
            return [Write(node, node, whole)]
        case Assign():
            return [Write(node, node.args[0], whole)]
        case SumTotal():
            return [Write(node, node.args[0], whole, "add")]
        case Reduce(operation, axes):
            (arg,), kept = node.args, iter(whole.strides)
            strides = tuple(0 if axis in axes else next(kept) for axis in range(len(arg.shape)))
            return [Write(node, arg, Layout(arg.shape, strides), operation)]
        case Assemble(places):
            combine = None if are_disjoint(places) else "add"
            return [
                Write(node, part, place, combine)
                for part, place in zip(node.args, places, strict=True)
            ]
        case Scatter() | ScatterTotal():
            rows, index = node.args
            place = Layout(rows.shape, (0,) * len(index.shape) + whole.strides[1:])
            return [Write(node, rows, place, "add", index)]
    return [node] if isinstance(node, Term | Standalone) else []
