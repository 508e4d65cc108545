"""A pad definition as one standalone C file and its header."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dsl.diagnostics import CellError
from ..dsl.pad_graph import variable
from ..dsl.pads import WIDEST, Constant, SizedPad, element_bytes
from ..dsl.statements import Function
from ..dsl.values import Context, as_node
from .pad_formulas import Border, Formula, print_border, print_formula
from .pads import mover_sizes
from .render import literal, render

_REALS = {4: "float", 8: "double"}


@dataclass(frozen=True)
class _Side:
    word: str
    width: Formula
    border: str  # these two are C expressions
    data: str


@dataclass(frozen=True)
class _Line:
    text: str
    axis: int
    sides: list[_Side]


class _Sources:
    """The borders and constants that a pad uses, each named once."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.borders: dict[Function, Border] = {}
        self.constants: dict[str, str] = {}

    def name(self, border: Constant | Function | None) -> tuple[str, str]:
        match border:
            case Constant(value):
                text = _initialiser(value, self.dtype)
                return "NULL", self.constants.setdefault(text, f"constant_{len(self.constants)}")
            case Function():
                printed = print_border(border, len(self.borders))
                return self.borders.setdefault(border, printed).name, "NULL"
        return "NULL", "NULL"


def emit_files(pad: SizedPad, name: str, dtype: np.dtype[Any]) -> dict[str, str]:
    scalar = _scalar_type(dtype)
    sources, lines, context = _Sources(dtype), [], Context()
    for line in pad.lines:
        try:
            rule = pad.rule(context, line, variable("length"))
            sides = [
                _Side(word, print_formula(as_node(width)), *sources.name(border))
                for word, width, border in zip(
                    ("before", "after"), rule.widths, rule.borders, strict=True
                )
            ]
            lines.append(_Line(line.text, pad.axis(context, line), sides))
        except CellError as error:
            error.place(line.span)
            raise
    values = {
        "name": name,
        "macro": name.upper(),
        "title": str(pad),
        "dtype": dtype.name,
        "scalar": scalar,
        "element_bytes": dtype.itemsize,
        "lines": lines,
        "least_rank": max((max(-line.axis, line.axis + 1) for line in lines), default=0),
        "most_axes": 2 * len(lines) + 1,  # the axes between two padded ones are merged
        "widest": WIDEST,
        "borders": list(sources.borders.values()),
        "constants": sources.constants,
        "reals": [scalar] if dtype in (np.float32, np.float64) else [],
        **mover_sizes([min(dtype.itemsize, 8)]),
    }
    return {f"{name}.{kind}": render(f"pad/export.{kind}.j2", **values) for kind in "ch"}


def _parts(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What an element is made of in C, which has no half and, in C++, no complex type."""
    if dtype.kind == "c":
        return np.dtype(f"f{dtype.itemsize // 2}")
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "b" or dtype == np.float16 else dtype


def _scalar_type(dtype: np.dtype[Any]) -> str:
    part = _parts(dtype)
    if part.kind not in "iuf" or part.itemsize > 8:
        raise TypeError(f"cannot export for {dtype}: choose bool, an integer, real or complex type")
    return _REALS[part.itemsize] if part.kind == "f" else f"{part.name}_t"


def _initialiser(value: Any, dtype: np.dtype[Any]) -> str:
    parts = np.frombuffer(element_bytes(value, dtype), _parts(dtype))
    if parts.dtype.kind == "f":
        return ", ".join(literal(part, parts.itemsize == 8) for part in parts.tolist())
    number = parts.item()
    return "INT64_MIN" if number == -(2**63) else f"{number}{'u' * (parts.dtype.kind == 'u')}"
