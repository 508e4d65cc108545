"""Borders and widths as C, in the integer arithmetic of `templates/pad/lines.h`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..dsl.diagnostics import CellError
from ..dsl.ir import Fill, Leaf, Map, Node
from ..dsl.pad_graph import border_index
from ..dsl.pads import kept_arguments
from ..dsl.statements import Function
from ..dsl.traverse import walk
from .render import identifier

_BELOW, _ABOVE = "line_less({0}, {1})", "line_less({1}, {0})"
_SPELLINGS = {
    "add": "line_add({0}, {1})",
    "sub": "line_sub({0}, {1})",
    "mul": "line_mul({0}, {1})",
    "neg": "line_sub(level(0), {0})",
    "floor_div": "line_floor_div({0}, {1})",
    "mod": "line_sub({0}, line_mul({1}, line_floor_div({0}, {1})))",
    "less": _BELOW,
    "less_equal": f"line_sub(level(1), {_ABOVE})",
    "equal": f"line_sub(level(1), line_add({_BELOW}, {_ABOVE}))",
    "not_equal": f"line_add({_BELOW}, {_ABOVE})",
    "minimum": f"line_where({_BELOW}, {{0}}, {{1}})",
    "maximum": f"line_where({_BELOW}, {{1}}, {{0}})",
    "where": "line_where({0}, {1}, {2})",
    "abs": "line_where(line_less({0}, level(0)), line_sub(level(0), {0}), {0})",
    "sign": "line_sub(line_less(level(0), {0}), line_less({0}, level(0)))",
    "floor": "{0}",
    "int": "{0}",
    "stop_gradient": "{0}",
}
_VARIABLES = {
    "position": "make_line(position, 1, LARGEST)",
    "length": "level(length)",
    "start": "level(start)",
    "stop": "level(stop)",
}
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Formula:
    statements: tuple[str, ...]
    result: str


_NO_PERIOD = Formula((), "level(0)")


@dataclass(frozen=True)
class Border:
    name: str
    text: str
    formula: Formula
    reads_kept: bool
    period: Formula


def print_border(border: Function, number: int) -> Border:
    try:
        index = border_index(border)
        formula = print_formula(index)
    except CellError as error:
        error.place(border.syntax.children[0].span)
        raise
    name = f"border_{identifier(border.name)}_{number}"
    reads_kept = bool(kept_arguments(border, 0, 0))
    return Border(name, border.syntax.text, formula, reads_kept, _period(index))


def _period(index: Node) -> Formula:
    """`m` if the position is used only in `(position ± a) % m`, where it is in neither; else 0."""
    shifted: set[Node] = set()  # the position, give or take a number
    periodic: set[Node] = set()
    periods: set[Formula] = set()
    for node in walk([index]):
        first, *others = node.args or [node]
        operation = node.operation if isinstance(node, Map) else None
        is_plain = first in shifted and (shifted | periodic).isdisjoint(others)
        is_position = isinstance(node, Leaf) and node.name == "position"
        if is_position or (is_plain and operation in ("add", "sub")):
            shifted.add(node)
        elif is_plain and operation == "mod":
            periodic.add(node)
            periods.add(print_formula(others[0]))
        elif not shifted.isdisjoint(node.args):
            return _NO_PERIOD
        elif not periodic.isdisjoint(node.args):
            periodic.add(node)
    return periods.pop() if len(periods) == 1 and index in periodic else _NO_PERIOD


def print_formula(root: Node) -> Formula:
    names: dict[Node, str] = {}
    known: dict[str, str] = {}
    for node in walk([root]):
        text = _spell(node, names)
        names[node] = known.setdefault(text, f"v{len(known)}") if node.args else text
    statements = (f"const line {name} = {text};" for text, name in known.items())
    return Formula(tuple(statements), names[root])


def _spell(node: Node, names: Mapping[Node, str]) -> str:
    match node:
        case Leaf(_, name):
            return _VARIABLES[name]
        case Fill(value, shape=()) if value.is_integer() and abs(value) <= _LARGEST_EXACT:
            return f"level({int(value)})"
        case Map(operation, shape=()) if operation in _SPELLINGS:
            return _SPELLINGS[operation].format(*(names[arg] for arg in node.args))
    raise CellError(
        "in exported C, borders and widths are computed from single integers",
        help="use + - * // %, comparisons, where, minimum, maximum, abs and sign",
    )
