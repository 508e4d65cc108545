"""A pad for an axis of unknown length: its widths and the indices of its borders, as IR."""

from __future__ import annotations

from . import build
from .ir import DType, Graph, Leaf, Node, Role
from .pads import Constant, SizedPad, kept_arguments
from .statements import Function
from .traverse import leaves, merge_equal
from .values import Context, as_node

_WORDS = ("before", "after")


def variable(name: str) -> Leaf:
    """`position`, `length`, `start` or `stop`."""
    return build.leaf(Role.INPUT, name, (), DType.INT)


def border_index(border: Function) -> Node:
    kept = kept_arguments(border, variable("start"), variable("stop"))
    return as_node(border.call(Context(), [variable("position"), variable("length")], kept))


def pad_graph(pad: SizedPad) -> Graph:
    outputs: dict[str, Node] = {}
    for line in pad.lines:
        axis, rule = pad.axis(Context(), line), pad.rule(Context(), line, variable("length"))
        for word, width, border in zip(_WORDS, rule.widths, rule.borders, strict=True):
            if border:
                outputs[f"axis {axis} {word} width"] = as_node(width)
            if isinstance(border, Constant):
                outputs[f"axis {axis} {word} value"] = as_node(border.value)
            elif border:
                outputs[f"axis {axis} {word} index"] = border_index(border)
    inputs = {leaf.name: leaf for leaf in leaves(outputs.values(), Role.INPUT)}
    return merge_equal(Graph(pad.name, inputs, {}, {}, {}, {}, outputs))


def show_pad_plan(pad: SizedPad) -> str:
    """Each side in the order applied, with the arguments filled in."""
    lines = [f"pad {pad}"]
    for line in pad.lines:
        axis, rule = pad.axis(Context(), line), pad.rule(Context(), line, variable("length"))
        for word, width, border in zip(_WORDS, rule.widths, rule.borders, strict=True):
            if border:
                wide = "a width that follows the length" if isinstance(width, Node) else width
                value = f"({border.value})" if isinstance(border, Constant) else ""
                lines.append(f"  axis {axis}: {word} {wide} by {border.name}{value}")
    return "\n".join(lines) + "\n"
