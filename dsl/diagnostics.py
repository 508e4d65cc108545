"""Positions in source text, and the error that points at them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

_WIDEST_EXCERPT = 160
_LONGEST_SUGGESTION = 100


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(repr=False)
    is_standard: bool = False


@dataclass(frozen=True)
class Span:
    """The characters `start` to `stop` of a source."""

    source: Source
    start: int
    stop: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.stop]

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def place(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def covers(self, other: Span) -> bool:
        return self.source is other.source and self.start <= other.start <= other.stop <= self.stop

    def excerpt(self) -> str:
        """The span's first line, numbered and underlined."""
        line = self.source.text.split("\n")[self.line - 1]
        skipped = max(0, self.column - 1 - _WIDEST_EXCERPT // 2)
        line = line[skipped : skipped + _WIDEST_EXCERPT]
        start = self.column - 1 - skipped
        indent = _width(line[:start])
        marks = max(1, _width(line[: start + self.stop - self.start]) - indent)
        gutter = " " * (len(str(self.line)) + 1)
        return (
            f"{gutter}--> {self.place}\n"
            f"{gutter} |\n"
            f" {self.line} | {_printable(line)}\n"
            f"{gutter} | {' ' * indent}{'^' * marks}"
        )


class CellError(Exception):
    """A mistake in a definition. `line` and `column` count from 1, and are None without a place.

    `others` has the further mistakes that were found with it.
    """

    def __init__(self, message: str, span: Span | None = None, help: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.help = help
        self.caller: Span | None = None
        self.others: list[CellError] = []

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    @property
    def column(self) -> int | None:
        return self.span.column if self.span else None

    def place(self, span: Span) -> None:
        """Point at `span`, unless a nearer place in the user's own text is known."""
        if self.span is None or (self.span.source.is_standard and not span.source.is_standard):
            self.span = span

    def alone(self) -> str:
        """The report of this mistake, without the others."""
        parts = [
            self.message,
            self.span and self.span.excerpt(),
            self.caller and f"note: reached from {self.caller.place}",
            self.help and f"help: {self.help}",
        ]
        return "\n".join(part for part in parts if part)

    def __str__(self) -> str:
        return "\n\nerror: ".join(error.alone() for error in (self, *self.others))


class LimitExceeded(CellError):
    """A definition that is past one of the `limits`."""


class ShapeMismatch(CellError):
    """Two sizes that have to be equal, and are not."""


class UnsuitableSize(CellError):
    """A number that is out of range here, or that does not divide another."""


def together(errors: Sequence[CellError]) -> CellError:
    """The first error, carrying the rest."""
    first, *rest = (each for error in errors for each in (error, *error.others))
    for error in rest:
        error.others = []
    first.others = rest
    return first


def did_you_mean(name: str, candidates: Iterable[str]) -> str | None:
    import difflib  # slow to import, and only mistakes need it

    by_lowercase = {c.lower(): c for c in candidates if c != name and len(c) < _LONGEST_SUGGESTION}
    closest = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    return f"did you mean `{by_lowercase[closest[0]]}`?" if closest else None


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text.expandtabs(4))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in _printable(text))
