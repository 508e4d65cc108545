"""Files of definitions: reading them, their imports, and the standard library."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path

from . import limits
from .cells import CellDefinition
from .diagnostics import CellError, Source
from .expressions import evaluate
from .pads import PadDefinition
from .parser import parse
from .statements import Definition, Function
from .syntax import Syntax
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

    def __getitem__(self, name: str) -> Value:
        if name in VOCABULARY:
            return VOCABULARY[name]
        for stem in [name] if name in _standard_cells() else _SHARED_FILES:
            if name in _standard_file(stem):
                return _standard_file(stem)[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        yield from VOCABULARY
        for stem in _SHARED_FILES:
            yield from _standard_file(stem)
        yield from _standard_cells()

    def __len__(self) -> int:
        return sum(1 for _ in self)


STANDARD = _Standard()


@functools.cache
def _standard_cells() -> list[str]:
    return sorted(p.stem for p in _STANDARD_FOLDER.glob("*.cell") if p.stem not in _SHARED_FILES)


@functools.cache
def _standard_file(stem: str) -> dict[str, Definition]:
    text = (_STANDARD_FOLDER / f"{stem}.cell").read_text(encoding="utf-8")
    return _Reader().define(Source(f"std/{stem}.cell", text, is_standard=True), _STANDARD_FOLDER)


def read_file(path: Path) -> dict[str, Definition]:
    """A file's definitions by name, after those that it imports."""
    return _Reader().read(path)


def read_text(text: str, name: str = "<text>") -> dict[str, Definition]:
    """Imports are relative to the working directory."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _Reader().define(Source(name, text), Path())


def formula(text: str, names: Mapping[str, Value], file: Mapping[str, Value] = STANDARD) -> Value:
    """The value of one expression of the language."""
    return evaluate(_parse_formula(text), Scope(Context(), file, dict(names)))


@functools.lru_cache(maxsize=256)
def _parse_formula(text: str) -> Syntax:
    return parse(Source("<expression>", text), start="formula")


class _Reader:
    def __init__(self) -> None:
        self._open: list[Path] = []
        self._done: dict[Path, dict[str, Definition]] = {}

    def read(self, path: Path) -> dict[str, Definition]:
        identity = path.resolve()
        if identity in self._open:
            chain = [*self._open[self._open.index(identity) :], identity]
            raise CellError(f"an import cycle: {' imports '.join(link.name for link in chain)}")
        if len(self._open) >= limits.CALL_DEPTH:
            raise CellError(f"imports are nested more than {limits.CALL_DEPTH} deep")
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

    def define(self, source: Source, folder: Path) -> dict[str, Definition]:
        own: dict[str, Definition] = {}
        imported: dict[str, Definition] = {}
        visible: Mapping[str, Value] = ChainMap(own, imported, STANDARD)  # type: ignore[arg-type]
        for item in parse(source).children:
            name = item.children[0]
            if item.kind == "import":
                imported |= self._import(folder / name.text[1:-1], name)
            elif name.text in own:
                hint = f"it is first defined on line {own[name.text].syntax.span.line}"
                raise CellError(f"`{name.text}` is defined twice", name.span, hint)
            else:
                own[name.text] = _KINDS[item.kind](item, visible)
        return {name: d for name, d in imported.items() if name not in own} | own

    def _import(self, path: Path, syntax: Syntax) -> dict[str, Definition]:
        try:
            return self.read(path)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise CellError(f"cannot import {path}: {reason}", syntax.span) from None
        except CellError as error:
            error.place(syntax.span)
            raise
