"""Plain readings of ONNX's graphs and nodes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import onnx


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    def decoded(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(decoded, value))
        return value.decode() if isinstance(value, bytes) else value

    return {a.name: decoded(onnx.helper.get_attribute_value(a)) for a in node.attribute}


def label(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name or next(filter(None, node.output), '')!r}"


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Each node after those of its subgraphs."""
    for node in graph.node:
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)
        yield node


def needed_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Those that an output depends on, in order."""
    needed, nodes = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(filter(None, node.output)):
            nodes.append(node)
            needed.update(node.input)
            for inner in (attribute.g for attribute in node.attribute):
                needed.update(name for n in all_nodes(inner) for name in n.input)
                needed.update(output.name for output in inner.output)
    return nodes[::-1]
