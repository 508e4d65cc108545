"""Text to syntax tree, with syntax errors told in the user's terms."""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from . import limits
from .diagnostics import CellError, Source, Span
from .syntax import Syntax

# What a paper or a word processor puts in place of our spelling.
_LOOK_ALIKES = {
    **dict.fromkeys("′’‘´`ʹ", "'"),
    **dict.fromkeys("“”″", '"'),
    **dict.fromkeys("−–—", "-"),
    **dict.fromkeys("×·⋅⊙∘∗", "*"),
    "÷": "/",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "∞": "inf",
    "^": "**",
}
_TERMINAL_WORDS = {"NAME": "a name", "STRING": "a quoted text", "_NEWLINE": "the end of the line"}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class _JoinBracketedLines(PostLex):
    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth = 0
        for token in stream:
            depth += (token in ("(", "[")) - (token in (")", "]"))
            if token.type != "_NEWLINE" or depth == 0:
                yield token


@functools.cache
def _parser() -> Lark:
    return Lark(
        Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["file", "formula"],
        postlex=_JoinBracketedLines(),
        propagate_positions=True,
    )


def parse(source: Source, start: str = "file") -> Syntax:
    if len(source.text) > limits.SOURCE_CHARACTERS:
        raise CellError(f"{source.name} is longer than {limits.SOURCE_CHARACTERS:,} characters")
    try:
        tree = _parser().parse(source.text, start=start)
    except UnexpectedCharacters as error:
        raise _stray_character(source, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise _unexpected_token(source, error) from None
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
        raise CellError(
            f"this is nested more than {limits.NESTING} levels deep",
            span,
            "name some of its parts on lines of their own",
        )
    return Syntax(str(item.data), tuple(_convert(c, span, depth + 1) for c in item.children), span)


def _stray_character(source: Source, position: int) -> CellError:
    character = source.text[position]
    name = unicodedata.name(character, f"U+{ord(character):04X}").lower()
    shown = f"`{character}` ({name})" if character.isprintable() else name
    plain = _LOOK_ALIKES.get(character)
    return CellError(
        f"unexpected character {shown}",
        Span(source, position, position + 1),
        plain and f"write a plain {plain} instead",
    )


def _unexpected_token(source: Source, error: UnexpectedToken) -> CellError:
    token = error.token
    at_end = token.type == "$END"
    start = len(source.text.rstrip()) if at_end else token.start_pos or 0
    span = Span(source, start, start + len(token))
    opener = _open_bracket(source, start)
    # A statement cannot go on inside a bracket, so the bracket is the likelier mistake.
    if opener and (at_end or (opener.text != "{" and opener.line < span.line)):
        closer = _CLOSERS[opener.text]
        return CellError(
            f"this `{opener.text}` is never closed", opener, f"add the missing {closer}"
        )
    found = "end of line" if at_end or token.type == "_NEWLINE" else f"`{token}`"
    return CellError(f"unexpected {found}", span, _expected(set(error.accepts or error.expected)))


def _open_bracket(source: Source, stop: int) -> Span | None:
    opened: list[int] = []
    in_comment = False
    for position, character in enumerate(source.text[:stop]):
        in_comment = character == "#" or (in_comment and character != "\n")
        if not in_comment and character in _CLOSERS:
            opened.append(position)
        elif not in_comment and character in _CLOSERS.values():
            del opened[-1:]
    return Span(source, opened[-1], opened[-1] + 1) if opened else None


def _expected(terminals: set[str]) -> str:
    if "CELL" in terminals:
        return "a file holds `cell`, `fn`, `pad` and `import`"
    if "NUMBER" in terminals:
        return "expected a statement" if "INPUT" in terminals else "expected a value"
    patterns = {terminal.name: terminal.pattern for terminal in _parser().terminals}
    if "MULTIPLY" in terminals:
        terminals &= {"EQUAL", "RPAR", "RSQB", "LBRACE", "COLON", "BY", "ELSE", "_NEWLINE"}
        words = ["an operator"]
    else:
        words = []
    words += [
        _TERMINAL_WORDS.get(t) or f"`{patterns[t].value}`" for t in sorted(terminals - {"$END"})
    ]
    return "expected " + " or ".join(words)
