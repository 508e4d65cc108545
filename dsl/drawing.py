"""A graph as Graphviz text: the dataflow of one step, and the loops that run through time."""

from __future__ import annotations

from .ir import (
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
    describe,
)
from .traverse import components, dependencies, walk

_COLOURS = {Role.PARAM: "gray92", Role.STATE: "lightgoldenrod1", Role.FINAL: "lightgoldenrod1"}


def draw_graph(graph: Graph) -> str:
    """Views are left out, as they compute nothing. A dashed edge crosses from step to step."""
    nodes = [node for node in walk(graph.roots()) if not isinstance(node, View | Fill)]
    names = {node: f"n{k}" for k, node in enumerate(nodes)}
    lines = ['node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica]']
    lines += [f"{names[node]} [{_attributes(node)}]" for node in nodes]

    def edge(source: Node, target: str, attributes: str = "") -> list[str]:
        while isinstance(source, View):
            source = source.args[0]
        return [f"{names[source]} -> {target}{attributes}"] if source in names else []

    for node in nodes:
        lines += dict.fromkeys(line for arg in node.args for line in edge(arg, names[node]))
        if isinstance(node, Leaf) and node.role is Role.FINAL:
            lines += edge(graph.states[node.name].leaf, names[node], " [style=dashed]")
    for state in graph.states.values():
        lines += edge(state.next, names[state.leaf], " [style=dashed, constraint=false]")
        lines += edge(state.initial, names[state.leaf], " [style=dotted, label=start]")
    for k, (name, node) in enumerate(graph.outputs.items()):
        label = _quoted(f"output {name}", describe(node.shape))
        lines += [f"out{k} [label={label}, fillcolor=palegreen]", *edge(node, f"out{k}")]
    for k, group in enumerate(components(graph.roots(), lambda node: dependencies(graph, node))):
        carried = [state for state in graph.states.values() if state.leaf in group]
        if carried and len(group) > 1:
            label = _quoted("loop, backwards in time" if carried[0].reverse else "loop")
            members = "; ".join(names[node] for node in group if node in names)
            lines.append(f"subgraph cluster{k} {{ label={label}; color=orange; {members} }}")
    return f"digraph {_quoted(graph.name)} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _attributes(node: Node) -> str:
    label = _quoted(_title(node), describe(node.shape))
    if isinstance(node, Leaf):
        return f"label={label}, fillcolor={_COLOURS.get(node.role, 'lightblue')}"
    colour = "" if node.rate > Rate.WEIGHTS else f", fillcolor={_COLOURS[Role.PARAM]}"
    tooltip = f", tooltip={_quoted(node.origin.span.text)}" if node.origin else ""
    return f"label={label}{colour}{tooltip}"


def _title(node: Node) -> str:
    match node:
        case Leaf(role, name):
            return f"{role.value} {name}"
        case Map(operation):
            constants = [f"{arg.value:g}" if isinstance(arg, Fill) else "_" for arg in node.args]
            return operation if set(constants) == {"_"} else f"{operation}({', '.join(constants)})"
        case Reduce(operation):
            return f"reduce by {operation}"
    return {Contract: "product", Assemble: "concat"}.get(type(node), type(node).__name__.lower())


def _quoted(*lines: str) -> str:
    text = "\n".join(lines).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{text}"'
