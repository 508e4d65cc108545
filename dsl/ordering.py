"""Explains a name that is used before the line that assigns it."""

from __future__ import annotations

from .diagnostics import CellError
from .expressions import UnknownName
from .syntax import Syntax


def explain_early_use(cell: Syntax, statement: Syntax, error: UnknownName) -> CellError | None:
    if statement.kind in ("if", "for"):
        return None
    later: dict[str, Syntax] = {}
    for line in cell.find("assign", "output"):
        if line.span.start >= statement.span.start and line.children[1]:
            for target in line.children[0].names():
                later.setdefault(target, line)
    name = error.name
    if name not in later:
        for line in cell.find("declared", "use"):
            if line.children[0].text == name and line.span.start > statement.span.stop:
                hint = f"move line {line.span.line} above this one"
                return CellError(f"`{name}` is used before it is declared", error.span, hint)
        return None
    if statement.kind == "assign" and later[name] is statement and not name.endswith("'"):
        hint = f"to carry it from step to step, declare `state {name}[...]` and assign `{name}'`"
        return CellError(f"a cycle: {name} needs {name}", error.span, hint)
    if path := _path(name, statement, later):
        hint = "a value cannot depend on itself within a step"
        if primed := next((link for link in path if link.endswith("'")), None):
            hint += f"; write `{primed[:-1]}` for the previous step's value"
        return CellError(f"a cycle: {' needs '.join([path[-1], *path])}", error.span, hint)
    hint = f"move line {later[name].span.line} above this one"
    return CellError(f"`{name}` is used before it is assigned", error.span, hint)


def _path(start: str, goal: Syntax, lines: dict[str, Syntax]) -> list[str] | None:
    """Names from `start`, each needing the next, to one that `goal` assigns."""
    paths = [[start]]
    seen = {start}
    for path in paths:
        if lines[path[-1]] is goal:
            return path
        for name in lines[path[-1]].children[1].names():
            if name in lines and name not in seen:
                seen.add(name)
                paths.append([*path, name])
    return None
