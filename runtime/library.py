"""The definitions of a `.cell` file, as Python sees them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ..dsl import build
from ..dsl.cells import CellDefinition
from ..dsl.diagnostics import CellError, did_you_mean
from ..dsl.instances import SizedCell
from ..dsl.ir import DType, Node, Rate
from ..dsl.library import STANDARD, read_file, read_text
from ..dsl.pads import SizedPad
from ..dsl.statements import Definition
from ..dsl.values import Context, Thing, Value, plain
from .cell import Cell
from .pads import Pad


class Member:
    """A cell, function or pad of a library. Call it with its arguments."""

    def __init__(self, thing: Thing) -> None:
        self.thing = thing

    def __repr__(self) -> str:
        thing = self.thing
        parameters = thing.syntax.children[1].text if isinstance(thing, Definition) else ""
        return f"<{thing.noun} {thing.name}{parameters}>"

    def compile(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"call {self!r} with its sizes first, and compile the result")

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        values = [self._value(arg) for arg in args]
        named = {name: self._value(value) for name, value in keywords.items()}
        try:
            result = self.thing.call(Context(), values, named)
        except CellError as error:
            if isinstance(self.thing, Definition):
                error.place(self.thing.syntax.children[0].span)
            raise
        return _to_python(result)

    def _value(self, argument: Any) -> Value:
        match argument:
            case Cell():
                return argument.sized
            case Pad(sized=SizedPad() as sized):
                return sized
            case Member():
                return argument.thing
            case np.generic():
                return argument.item()
            case np.ndarray():
                dtype = DType.INT if argument.dtype.kind in "iu" else DType.REAL
                return plain(build.constant(argument, dtype))
            case list() | tuple():
                return [self._value(item) for item in argument]
            case str() if argument in (names := getattr(self.thing, "file", STANDARD)):
                return names[argument]
            case int() | float() | str() | None:
                return argument
        raise TypeError(
            f"{argument!r} cannot be an argument of {self.thing.name}: pass a number, a boolean, "
            'a sized cell, or a function of the language such as cellc.std.relu or "relu"'
        )


def _to_python(value: Value) -> Any:
    match value:
        case SizedCell():
            return Cell(value)
        case SizedPad():
            return Pad.defined(value)
        case Thing():
            return Member(value)
        case Node(rate=Rate.CONSTANT):
            return np.array(build.constant_value(value))
        case list():
            return [_to_python(item) for item in value]
    return value


class Library:
    """Has each definition as an attribute, and as an item."""

    def __init__(self, definitions: Mapping[str, Value], origin: str) -> None:
        self._definitions, self._origin = definitions, origin

    def __repr__(self) -> str:
        return f"<cells of {self._origin}: {', '.join(cell_names(self))}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_definitions":
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __getitem__(self, name: str) -> Any:
        if name not in self._definitions:
            hint = did_you_mean(name, self) or f"it has {', '.join(self) or 'nothing'}"
            if name in STANDARD:
                hint = f"the standard library's is cellc.std.{name}"
            raise KeyError(f"{self._origin} defines no {name}; {hint}")
        return _to_python(self._definitions[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions)

    def __dir__(self) -> list[str]:
        return list(self)


def cell_names(library: Library) -> list[str]:
    return [
        name
        for name in library
        if isinstance(getattr(library[name], "thing", None), CellDefinition)
    ]


def load(path: str | os.PathLike[str]) -> Library:
    """The definitions of a `.cell` file."""
    return Library(read_file(Path(path)), os.fspath(path))


def loads(text: str) -> Library:
    """The definitions in a string."""
    if not isinstance(text, str):
        raise TypeError(f"loads takes a str, not {type(text).__name__}; cellc.load reads a file")
    return Library(read_text(text), "the text")


std = Library(STANDARD, "the standard library")
