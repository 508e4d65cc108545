"""A pad as an ONNX model whose sizes are all free."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import onnx

from ...dsl import build
from ...dsl.ir import Node
from ...dsl.library import STANDARD
from ...dsl.pad_graph import border_index, variable
from ...dsl.pads import AxisRule, Constant, axis_in, element_bytes
from ...dsl.traverse import leaves
from ...dsl.values import Context, as_node
from ...runtime.pads import Pad
from ..operators import PAD_MODES
from .values import Value, Values
from .writer import Writer, described

_ANY_LENGTH = 2**40


def export_pad(
    pad: Pad, path: str | os.PathLike[str] | None, rank: int | None, dtype: Any
) -> onnx.ModelProto:
    rank, rules = _rules(pad, rank)
    writer, value, dtype = Writer(np.dtype(np.float64)), "x", np.dtype(dtype)
    for axis, rule in rules.items():
        value = _native(writer, value, axis, rule, dtype) or _gathered(
            writer, value, axis, rule, dtype
        )
    sizes = [f"size_{axis}" for axis in range(rank)]
    padded = [f"padded_{size}" if axis in rules else size for axis, size in enumerate(sizes)]
    inputs, outputs = [described("x", sizes, dtype)], [writer.output("y", value, padded, dtype)]
    return writer.model(writer.graph(pad.sized.name if pad.sized else "pad", inputs, outputs), path)


def _rules(pad: Pad, rank: int | None) -> tuple[int, dict[int, AxisRule]]:
    if sized := pad.sized:
        axes = [sized.axis(Context(), line) for line in sized.lines]
        if rank is None:
            rank = max([-1, *axes]) + 1 - min([0, *axes])
        rules = [sized.rule(Context(), line, variable("length")) for line in sized.lines]
        by_axis = {axis_in(rank, axis): rule for axis, rule in zip(axes, rules, strict=True)}
        if len(by_axis) < len(axes):
            raise ValueError(f"{sized} pads an axis twice at rank {rank}")
        return rank, by_axis
    if rank is None:
        raise TypeError("this pad takes any rank, and ONNX needs one: pass rank=")
    return rank, {
        p.axis: AxisRule((p.before.width, p.after.width), (p.before.border, p.after.border))
        for p in pad.resolve([_ANY_LENGTH] * rank)
    }


def _pad(
    writer: Writer, x: str, axis: int, widths: Any, fill: str = "", mode: str = "constant"
) -> str:
    return writer.call("Pad", x, writer.integers(widths), fill, writer.integers([axis]), mode=mode)


def _fill(writer: Writer, border: Constant, dtype: np.dtype[Any]) -> str:
    return writer.constant(np.frombuffer(element_bytes(border.value, dtype), dtype)[0], dtype)


def _native(writer: Writer, x: str, axis: int, rule: AxisRule, dtype: np.dtype[Any]) -> str | None:
    """Runtimes disagree about negative widths, so those are gathered."""
    if any(isinstance(width, Node) or width < 0 for width in rule.widths):
        return None
    borders = [border for width, border in zip(rule.widths, rule.borders, strict=True) if width]
    fills = {_fill(writer, b, dtype) if isinstance(b, Constant) else None for b in borders}
    if len(fills) == 1 and (fill := fills.pop()):
        return _pad(writer, x, axis, rule.widths, fill)
    for mode, name in PAD_MODES.items():
        if all(border is STANDARD[name] for border in borders):
            return _pad(writer, x, axis, rule.widths, mode=mode)
    return None


def _gathered(writer: Writer, x: str, axis: int, rule: AxisRule, dtype: np.dtype[Any]) -> str:
    """The graph computes the index that each position reads. Constants join the axis's end."""
    values, scalar = Values(writer, {}, str), writer.integers(axis)
    length = writer.cast(writer.call("Gather", writer.call("Shape", x), scalar), np.float64)
    named = {"length": length}

    def computed(root: Node) -> str:
        for leaf in leaves([root], variable("length").role):
            values.known[leaf] = Value(named[leaf.name], 0, ())
        return values[root].name

    def operation(name: str, *args: Any) -> str:
        return writer.operation(
            name, *(a if isinstance(a, str) else writer.constant(a) for a in args)
        )

    before, after = (computed(as_node(width)) for width in rule.widths)
    first, stop = operation("neg", before), operation("add", length, after)
    named |= {"start": operation("maximum", first, 0), "stop": operation("minimum", stop, length)}
    index = positions = writer.call("Range", first, stop, writer.constant(1))
    nearest = operation("minimum", positions, -1), operation("maximum", positions, length)
    added = 0
    for border, outside in zip(rule.borders, nearest, strict=True):
        if border is None:
            continue
        if isinstance(border, Constant):
            x = _pad(writer, x, axis, [0, 1], _fill(writer, border, dtype))
            read, added = operation("add", length, added), added + 1
        else:
            named["position"] = outside
            read = computed(build.apply("int", border_index(border)))
        index = operation("where", operation("equal", positions, outside), read, index)
    return writer.call("Gather", x, writer.cast(index, np.int64), axis=axis)
