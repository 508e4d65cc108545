"""Tidies the C of an export, which people read: what it never uses goes, and its names are its own.

This knows only as much C as the templates' layout needs. A definition starts in the first column,
and whatever is not recognised as one stays.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_DEFINED = re.compile(
    r"#define (\w+)|ACROSS_LANES\((\w+)|typedef [^{]*\{.*\} (\w+);"
    r"|(?:INLINE|NOINLINE|static|typedef) [\w *]*?(?:\(\*(?:const )?)?(\w+)(?:[;\[)]| =|\((?!\*))",
    re.DOTALL,
)
_EMPTY_CONDITION = re.compile(r"^#if.*\n\s*(#(elif|else).*\n\s*)*#endif\n", re.MULTILINE)


@dataclass(frozen=True)
class _Piece:
    """A directive, a declaration or an empty line, with the comment just above it."""

    text: str
    code: str  # without comments

    @property
    def name(self) -> str | None:
        match = _DEFINED.match(self.code)
        # A name that starts with an underscore is a message to the system's headers.
        return match[match.lastindex or 0] if match and "#define _" not in match[0] else None


def _pieces(source: str) -> Iterator[_Piece]:
    bare = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), source)
    text, code, depth = "", "", 0
    for line, statement in zip(source.split("\n"), bare.split("\n"), strict=True):
        text, code = f"{text}{line}\n", f"{code}{statement}\n".lstrip()
        depth += sum(map(statement.count, "{(")) - sum(map(statement.count, "})"))
        if code:
            last = statement.rstrip()[-1:]
            is_whole = not depth and last != "\\" and (code[0] == "#" or last in ";})")
        else:
            is_whole = not line and text.count("/*") == text.count("*/")
        if is_whole:
            yield _Piece(text, code)
            text, code = "", ""


def resolve_conditions(source: str, known: Mapping[str, bool]) -> str:
    """Keeps the live branch of each `#if NAME` or `#if !NAME` whose value is known."""
    kept = []
    taken: list[bool | None] = []  # of each open conditional; None if it stays in the text
    for line in source.splitlines(keepends=True):
        is_ours = bool(taken) and taken[-1] is not None
        if line.startswith("#if"):
            condition = line.removeprefix("#if ").strip()
            value = known.get(condition.removeprefix("!"))
            taken.append(None if value is None else value != condition.startswith("!"))
            is_ours = value is not None
        elif line.startswith("#else") and is_ours:
            taken[-1] = not taken[-1]
        elif line.startswith("#endif"):
            taken.pop()
        else:
            is_ours = False
        if not is_ours and False not in taken:
            kept.append(line)
    return "".join(kept)


def without_unused(source: str) -> str:
    """Drops the functions, tables, types and macros that nothing public leads to."""
    pieces = list(_pieces(source))
    definitions = defaultdict(list)
    for piece in pieces:
        definitions[piece.name].append(piece)
    used: set[str | None] = {None}
    waiting = list(definitions[None])
    while waiting:
        for word in set(_WORD.findall(waiting.pop().code)) - used:
            used.add(word)
            waiting += definitions[word]
    text = "".join(piece.text for piece in pieces if piece.name in used)
    return re.sub(r"\n{3,}", "\n\n", _EMPTY_CONDITION.sub("", text)).rstrip() + "\n"


def local_symbols(source: str) -> list[str]:
    """The static names that reach the object file: all but functions that are always inlined."""
    names = (p.name for p in _pieces(source) if p.code.startswith(("static", "NOINLINE")))
    return [name for name in dict.fromkeys(names) if name]


def moved_aside(source: str, names: Collection[str]) -> str:
    """Renames each of these identifiers, to leave its name free."""
    clashes = set(names) & set(_WORD.findall(source))
    return (
        _WORD.sub(lambda word: word[0] + "_" * (word[0] in clashes), source) if clashes else source
    )
