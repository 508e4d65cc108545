"""A graph as text. Equal graphs give equal text."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from .ir import Assemble, Contract, DType, Fill, Graph, Leaf, Map, Node, Reduce, Table, Total, View
from .layout import Layout
from .traverse import walk


def show_graph(graph: Graph) -> str:
    order = walk(graph.roots())
    names = {node: f"%{k}" for k, node in enumerate(order)}
    lines = [f"graph {graph.name}"]
    for node in order:
        dtype = "" if node.dtype == DType.REAL else f" {node.dtype.name.lower()}"
        kind = f"{list(node.shape)}{dtype} per {node.rate.name.lower()}"
        note = f"  # {node.origin.name}" if node.origin and node.args else ""
        lines.append(f"  {names[node]} = {show_node(node, names)}: {kind}{note}")
    for name, state in graph.states.items():
        direction = " in reverse" if state.reverse else ""
        lines.append(
            f"  state {name}{direction}: from {names[state.initial]}, then {names[state.next]}"
        )
    lines += [f"  output {name} = {names[node]}" for name, node in graph.outputs.items()]
    return "\n".join(lines) + "\n"


def show_node(node: Node, names: Mapping[Node, str]) -> str:
    args = ", ".join(names[arg] for arg in node.args)
    match node:
        case Fill(value):
            return repr(value)
        case Table(data):
            return f"table {hashlib.sha256(data).hexdigest()[:24]}"
        case Leaf(role, name):
            return f"{role.value} {name}"
        case Map(operation):
            return f"{operation}({args})"
        case Reduce(operation, axes):
            return f"reduce({args}) by {operation} over {list(axes)}"
        case Contract(axes):
            return f"contract({args}) over {list(axes)}"
        case View(layout):
            return f"view({args}) {_show_layout(layout)}"
        case Assemble(places):
            return f"assemble({args}) {'; '.join(map(_show_layout, places))}"
        case Total(over):
            return f"total({args}) over each {over.name.lower()}"
    return f"{type(node).__name__.lower()}({args})"


def _show_layout(layout: Layout) -> str:
    return f"at {layout.offset} by {list(layout.strides)}"
