"""Writes a cell as readable text. Importers hand it one small statement at a time."""

from __future__ import annotations

import ast
import itertools
import keyword
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..dsl.ir import Array
from ..dsl.library import STANDARD
from ..runtime.cell import Cell
from ..runtime.library import loads
from ..runtime.module import Module

# Python's parser reads our expressions, given a letter in place of the prime.
PRIME = "ʹ"
_WORDS = "cell fn pad input given state param use output axis by training"
_RESERVED = {*_WORDS.split(), *keyword.kwlist}
_TEMPORARY = re.compile(r"\b__\d+\b")
_INLINED_WIDTH = 76


class ModelError(ValueError):
    """A model that cannot be read, imported or exported."""


@dataclass(frozen=True)
class Conversion:
    """A model as `.cell` text, whose last cell it is, with the options that suit its arrays."""

    name: str
    text: str
    weights: dict[str, Array]
    layout: str = "TNC"
    dtype: str = "float32"

    def cell(self) -> Cell:
        cell: Cell = loads(self.text)[self.name]()
        return cell

    def compile(self, **options: Any) -> Module:
        options = {"layout": self.layout, "dtype": self.dtype, **options}
        return self.cell().compile(self.weights, **options)


@dataclass
class _Statement:
    targets: list[str]
    code: str
    prefix: str = ""
    is_pinned: bool = False  # it has an effect, so it is neither moved nor dropped


@dataclass
class Script:
    """The names that its methods return stand for their values in later code."""

    notes: list[str] = field(default_factory=list)
    _taken: set[str] = field(default_factory=set)
    _definitions: dict[str, str] = field(default_factory=dict)
    _declarations: dict[str, tuple[str, str]] = field(default_factory=dict)
    _weights: dict[str, dict[str, Array]] = field(default_factory=dict)
    _statements: list[_Statement] = field(default_factory=list)
    _hints: dict[str, str] = field(default_factory=dict)

    def name(self, hint: str) -> str:
        """A name like `hint` that is valid and means nothing else."""
        base = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", hint).replace(PRIME, ""))
        base = re.sub("_+", "_", base).strip("_")
        base = base if base.isidentifier() else re.sub(r"[^a-zA-Z0-9_]", "", f"v{base}")
        base = {"input": "x", "output": "y"}.get(base, base)
        if base in _RESERVED or base in STANDARD:
            base += "_"
        numbered = (f"{base.rstrip('_')}_{k}" for k in itertools.count(2))
        name = next(n for n in itertools.chain([base], numbered) if n not in self._taken)
        self._taken.add(name)
        return name

    def define(self, hint: str, template: str) -> str:
        """A definition before the cell. `template` has `$` for its name."""
        if template not in self._definitions:
            self._definitions[template] = self.name(hint)
        return self._definitions[template]

    def declare(self, kind: str, name: str, shape: Sequence[int], rest: str = "") -> str:
        self._declarations[name] = kind, f"{name}{list(shape) if shape else ''}{rest}"
        return name

    def state(self, hint: str, shape: Sequence[int], rest: str = "") -> str:
        # Callers see this name, and no statement starts with it unprimed, so it may be `state`.
        is_free = hint == "state" and hint not in self._declarations
        return self.declare("state", hint if is_free else self.name(hint), shape, rest)

    def param(self, hint: str, value: Array) -> str:
        name = self.declare("param", self.name(hint), value.shape)
        self._weights[name] = {name: value}
        return name

    def use(self, hint: str, cell: str, weights: dict[str, Array]) -> str:
        name = self.declare("use", self.name(hint), (), f" = {cell}")
        self._weights[name] = {f"{name}.{key}": value for key, value in weights.items()}
        return name

    def let(self, code: str, hint: str = "v", is_pinned: bool = False) -> str:
        return self.unpack(code, [hint], is_pinned)[0]

    def unpack(self, code: str, hints: Sequence[str], is_pinned: bool = False) -> list[str]:
        names = [f"__{len(self._hints) + k}" for k in range(len(hints))]
        self._hints.update(zip(names, hints, strict=True))
        self._statements.append(_Statement(names, code, is_pinned=is_pinned))
        return names

    def late_state(self, name: str, shape: Sequence[int], initial: str) -> str:
        """A state that is declared among the equations, as it starts from one of their values."""
        target = f"{name}{list(shape) if shape else ''}"
        self._statements.append(_Statement([target], initial, "state ", is_pinned=True))
        return name

    def update(self, state: str, code: str) -> str:
        self._statements.append(_Statement([state + PRIME], code, is_pinned=True))
        return state + PRIME

    def output(self, name: str, code: str) -> None:
        self._statements.append(_Statement([name], code, "output ", is_pinned=True))

    def drop_if_unused(self, name: str) -> None:
        self._weights[name] = {}

    def latest(self) -> str:
        return self._statements[-1].code if self._statements else ""

    def finish(self, hint: str, layout: str = "TNC", dtype: str = "float32") -> Conversion:
        statements = _inlined(_live(self._statements))
        equations = [
            f"{s.prefix}{', '.join(s.targets)} = {_spaced(s.code)}".replace(PRIME, "'")
            for s in statements
        ]
        temporaries = [t for s in statements for t in s.targets if t in self._hints]
        names = {temporary: self.name(self._hints[temporary]) for temporary in temporaries}
        body = _TEMPORARY.sub(lambda found: names[found[0]], "\n".join(equations))
        mentioned = set(re.findall(r"\w+", " ".join(s.code for s in statements)))
        kept = [n for n in self._declarations if n not in self._weights or n in mentioned]
        kinds = ["input", "given", "state", "param", "use"]
        declarations = [self._declarations[name] for name in kept]
        declarations.sort(key=lambda declaration: kinds.index(declaration[0]))
        name = self.name(hint.title().replace("_", "") if hint[:1].isalpha() else f"Model{hint}")
        inside = "\n".join([*map(" ".join, declarations), "", body])
        notes = [f"# {line}" for note in self.notes for line in textwrap.wrap(_plain(note), 96)]
        parts = [text.replace("$", defined) for text, defined in self._definitions.items()]
        lines = [*notes, f"cell {name}() {{", textwrap.indent(inside, " " * 4), "}"]
        parts.append("\n".join(lines))
        weights = {
            key: np.array(value, dtype, order="C")
            for owner in kept
            for key, value in self._weights.get(owner, {}).items()
        }
        return Conversion(name, "\n\n".join(parts) + "\n", weights, layout, dtype)


def literal(value: Any) -> str:
    """A number or a nested list of them, safe to put inside any expression."""
    if np.ndim(value):
        return f"[{', '.join(map(literal, value))}]"
    text = str(np.asarray(value)[()]).lower()
    return f"({text})" if text.startswith("-") else text


def _plain(note: str) -> str:
    return "".join(character if character.isprintable() else " " for character in note)


def _spaced(code: str) -> str:
    return re.sub(r"(\w)=(?!=)", r"\1 = ", ast.unparse(ast.parse(code)))


def _live(statements: Sequence[_Statement]) -> list[_Statement]:
    needed: set[str] = set()
    kept = []
    for statement in reversed(statements):
        if statement.is_pinned or needed.intersection(statement.targets):
            needed.update(_TEMPORARY.findall(statement.code))
            kept.append(statement)
    return kept[::-1]


def _inlined(statements: Sequence[_Statement]) -> list[_Statement]:
    """Each value that is used once is written where it is used, while lines stay short."""
    uses = Counter(name for s in statements for name in _TEMPORARY.findall(s.code))
    kept: dict[str, _Statement] = {}
    for statement in statements:
        code = statement.code
        for name in _TEMPORARY.findall(code):
            source = kept.get(name)
            if source is None or uses[name] > 1 or len(source.targets) > 1:
                continue
            if source.is_pinned and source is not next(reversed(kept.values())):
                continue
            merged = ast.unparse(ast.parse(re.sub(rf"\b{name}\b", f"({source.code})", code)))
            if len(merged) <= _INLINED_WIDTH or code == name:
                code = merged
                statement.is_pinned |= kept.pop(name).is_pinned
        statement.code = code
        kept[statement.targets[0]] = statement
    return list(kept.values())
