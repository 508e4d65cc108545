"""Text to syntax tree."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from . import limits
from .diagnostics import LimitExceeded, Source, Span
from .syntax import Syntax
from .syntax_errors import stray_character, unexpected_token

_TOO_DEEP = f"this is nested more than {limits.NESTING} levels deep"
_TOO_LONG = f"this statement has more than {limits.STATEMENT_TOKENS:,} names, numbers and signs"
_NAME_PARTS = "name some of its parts on lines of their own"
_BRACKETS = {"LPAR": 1, "LSQB": 1, "RPAR": -1, "RSQB": -1}
_BRACES = {"LBRACE": 1, "RBRACE": -1}


class _PastLimit(Exception):
    """Has the message and the position."""


class _Lines(PostLex):
    """Joins the lines inside brackets, and stops at a limit without reading the rest."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        brackets = braces = length = 0
        for token in stream:
            brackets += _BRACKETS.get(token.type, 0)
            braces += _BRACES.get(token.type, 0)
            if token.type == "_NEWLINE" and brackets:
                continue
            length = 0 if token.type == "_NEWLINE" else length + 1
            if brackets + braces > limits.NESTING:
                raise _PastLimit(_TOO_DEEP, token.start_pos)
            if length > limits.STATEMENT_TOKENS:
                raise _PastLimit(_TOO_LONG, token.start_pos)
            yield token


@functools.cache
def _parser() -> Lark:
    return Lark(
        Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["file", "formula"],
        postlex=_Lines(),
        propagate_positions=True,
    )


def parse(source: Source, start: str = "file") -> Syntax:
    if len(source.text) > limits.SOURCE_CHARACTERS:
        raise LimitExceeded(
            f"{source.name} is longer than {limits.SOURCE_CHARACTERS:,} characters",
            help="keep weights in a file of their own, and definitions in files that you import",
        )
    try:
        tree = _parser().parse(source.text, start=start)
    except UnexpectedCharacters as error:
        raise stray_character(source, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        spellings = {terminal.name: terminal.pattern.value for terminal in _parser().terminals}
        raise unexpected_token(source, error, spellings) from None
    except _PastLimit as error:
        message, position = error.args
        raise LimitExceeded(message, Span(source, position, position + 1), _NAME_PARTS) from None
    return _convert(tree, Span(source, 0, 0), depth=0)


def _convert(item: Tree[Token] | Token | None, parent: Span, depth: int) -> Syntax:
    if item is None:
        return Syntax("absent", (), Span(parent.source, parent.start, parent.start))
    if isinstance(item, Token):
        return Syntax("token", (), Span(parent.source, item.start_pos or 0, item.end_pos or 0))
    span = (
        parent if item.meta.empty else Span(parent.source, item.meta.start_pos, item.meta.end_pos)
    )
    if depth > limits.NESTING:
        raise LimitExceeded(_TOO_DEEP, span, _NAME_PARTS)
    return Syntax(str(item.data), tuple(_convert(c, span, depth + 1) for c in item.children), span)
