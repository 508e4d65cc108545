"""Files of definitions: reading them, their imports, and the standard library."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from . import limits
from .cells import CellDefinition
from .diagnostics import CellError, LimitExceeded, Source
from .expressions import evaluate
from .pads import PadDefinition
from .statements import Definition, Function
from .syntax import Syntax
from .syntax_cache import SYNTAX_CACHE
from .values import Context, Scope, Value
from .vocabulary import VOCABULARY

_STANDARD_FOLDER = Path(__file__).with_name("std")
# Every other file there holds the cell of its own name.
_SHARED_FILES = ("functions", "borders")
_KINDS: dict[str, type[Definition]] = {
    "cell": CellDefinition,
    "function": Function,
    "pad": PadDefinition,
}


class _Standard(Mapping[str, Value]):
    """The names that are always in scope. A file is parsed when one of its names is first used."""

    def __reduce__(self) -> str:
        return "STANDARD"

    def __getitem__(self, name: str) -> Value:
        if name in VOCABULARY:
            return VOCABULARY[name]
        for stem in [name] if name in _standard_cells() else _SHARED_FILES:
            if name in _standard_file(stem).own:
                return _standard_file(stem).own[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        yield from VOCABULARY
        for stem in _SHARED_FILES:
            yield from _standard_file(stem).own
        yield from _standard_cells()

    def __len__(self) -> int:
        return sum(1 for _ in self)


STANDARD = _Standard()


@functools.cache
def _standard_cells() -> list[str]:
    return sorted(p.stem for p in _STANDARD_FOLDER.glob("*.cell") if p.stem not in _SHARED_FILES)


@functools.cache
def _standard_file(stem: str) -> File:
    text = (_STANDARD_FOLDER / f"{stem}.cell").read_text(encoding="utf-8")
    return _Reader().define(Source(f"std/{stem}.cell", text, is_standard=True), _STANDARD_FOLDER)


class File(Mapping[str, Value]):
    """The names that a file's definitions see: its own, the imported ones, the standard ones."""

    def __init__(
        self, source: Source, imports: Sequence[File], syntax: Syntax | None = None
    ) -> None:
        self.source, self.imports = source, imports
        self.own: dict[str, Definition] = {}
        for item in (syntax or SYNTAX_CACHE.parse(source)).children:
            name = item.children[0]
            if name.text in self.own:
                hint = f"it is first defined on line {self.own[name.text].syntax.span.line}"
                raise CellError(f"`{name.text}` is defined twice", name.span, hint)
            if item.kind != "import":
                self.own[name.text] = _KINDS[item.kind](item, self)
        imported = {k: d for file in imports for k, d in file.definitions.items()}
        self.definitions: dict[str, Definition] = {
            name: definition for name, definition in imported.items() if name not in self.own
        } | self.own

    def __reduce__(self) -> tuple[object, ...]:
        """As text, so that a pickled cell needs none of its files."""
        if self.source.is_standard:
            return _standard_file, (Path(self.source.name).stem,)
        return File, (self.source, self.imports)

    def __getitem__(self, name: str) -> Value:
        return self.definitions[name] if name in self.definitions else STANDARD[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*STANDARD, *self.definitions]))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def read_file(path: Path) -> dict[str, Definition]:
    """A file's definitions by name, after those that it imports."""
    return _Reader().read(path).definitions


def read_text(text: str, name: str = "<text>") -> dict[str, Definition]:
    """Imports are relative to the working directory."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _Reader().define(Source(name, text), Path()).definitions


def formula(text: str, names: Mapping[str, Value], file: Mapping[str, Value] = STANDARD) -> Value:
    """The value of one expression of the language."""
    scope = Scope(Context(), file, dict(names))
    with scope.context.budget.entering("the expression"):
        return evaluate(_parse_formula(text), scope)


@functools.lru_cache(maxsize=256)
def _parse_formula(text: str) -> Syntax:
    return SYNTAX_CACHE.parse(Source("<expression>", text), start="formula")


class _Reader:
    def __init__(self) -> None:
        self._open: list[Path] = []
        self._done: dict[Path, File] = {}

    def read(self, path: Path) -> File:
        identity = Path(os.path.realpath(path))
        if identity in self._open:
            chain = [*self._open[self._open.index(identity) :], identity]
            raise CellError(f"an import cycle: {' imports '.join(link.name for link in chain)}")
        if len(self._open) >= limits.CALL_DEPTH:
            raise LimitExceeded(f"imports are nested more than {limits.CALL_DEPTH} deep")
        if identity not in self._done:
            try:
                with path.open(encoding="utf-8-sig") as file:
                    text = file.read(limits.SOURCE_CHARACTERS + 1)
            except UnicodeDecodeError:
                raise CellError(f"{path} is not UTF-8 text", help="save it as UTF-8") from None
            self._open.append(identity)
            self._done[identity] = self.define(Source(str(path), text), path.parent)
            self._open.pop()
        return self._done[identity]

    def define(self, source: Source, folder: Path) -> File:
        syntax = SYNTAX_CACHE.parse(source)
        names = [item.children[0] for item in syntax.children if item.kind == "import"]
        return File(source, [self._import(folder / n.text[1:-1], n) for n in names], syntax)

    def _import(self, path: Path, syntax: Syntax) -> File:
        try:
            return self.read(path)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise CellError(f"cannot import {path}: {reason}", syntax.span) from None
        except CellError as error:
            error.place(syntax.span)
            raise
