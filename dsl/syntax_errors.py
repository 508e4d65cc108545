"""Lark's errors, told in the user's terms."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Mapping

from lark import UnexpectedToken

from . import limits
from .diagnostics import CellError, Source, Span, did_you_mean, together

# What a paper or a word processor puts in place of our spelling.
_LOOK_ALIKES = {
    **dict.fromkeys("′’‘´`ʹʼ", "'"),
    **dict.fromkeys("“”„″", '"'),
    **dict.fromkeys("−–—", "-"),
    **dict.fromkeys("×·⋅⊙∘∗", "*"),
    "÷": "/",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "∞": "inf",
    "…": "...",
    "²": "** 2",
    "³": "** 3",
    "^": "**",
}
# Habits from other languages.
_HABITS = {
    ";": "a statement ends with its line",
    "\\": "a statement goes on to the next line inside brackets",
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`",
    '"': "a quoted text ends on its own line, with another plain quote",
    "'": "a prime follows a state's name, once; texts take double quotes",
    "//": "a comment starts with #",
    "elif": "write `else if`",
    "def": "write `fn`",
}
_DEFINITIONS = ("cell", "fn", "pad", "import")
_STATEMENTS = ("input", "given", "state", "param", "use", "output", "assert", "return", "for")
_TERMINAL_WORDS = {
    "NAME": "a name",
    "STRING": "a quoted text",
    "_NEWLINE": "the end of the line",
    "UPDATE": "`+=`",
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_COMMENT_OR_TEXT = re.compile(r'#[^\n]*|"[^"\n]*"')


def stray_character(source: Source, position: int) -> CellError:
    """The character that no token starts with, and any look-alikes after it."""
    code = _code(source)
    later = (k for k in range(position + 1, len(code)) if code[k] in _LOOK_ALIKES)
    positions = [position, *itertools.islice(later, limits.REPORTED_ERRORS - 1)]
    return together([_describe_character(source, k) for k in positions])


def _describe_character(source: Source, position: int) -> CellError:
    character = source.text[position]
    name = unicodedata.name(character, f"U+{ord(character):04X}").lower()
    shown = f"`{character}` ({name})" if character.isprintable() else name
    plain = _LOOK_ALIKES.get(character)
    return CellError(
        f"unexpected character {shown}",
        Span(source, position, position + 1),
        f"write a plain {plain} instead" if plain else _HABITS.get(character),
    )


def unexpected_token(
    source: Source, error: UnexpectedToken, spellings: Mapping[str, str]
) -> CellError:
    token = error.token
    at_end = token.type == "$END"
    start = len(source.text.rstrip()) if at_end else token.start_pos or 0
    span = Span(source, start, start + len(token))
    before = _code(source)[:start]
    words = re.findall(r"\w+|\S", before[before.rfind("\n") + 1 :])
    opener = _open_bracket(source, before)
    # A statement cannot go on inside a bracket, nor a definition start inside a block, so the
    # bracket is the likelier mistake.
    is_past_block = len(words) == 1 and words[0] in _DEFINITIONS
    if opener and (at_end or is_past_block or (opener.text != "{" and _is_past(opener, span))):
        closer = _CLOSERS[opener.text]
        return CellError(
            f"this `{opener.text}` is never closed", opener, f"add the missing {closer}"
        )
    found = "end of line" if at_end or token.type == "_NEWLINE" else f"`{token}`"
    terminals = set(error.accepts or error.expected)
    hint = _habit(words, str(token), terminals) or _expected(terminals, spellings)
    return CellError(f"unexpected {found}", span, hint)


def _code(source: Source) -> str:
    """The text with its comments and quoted texts blanked."""
    return _COMMENT_OR_TEXT.sub(lambda match: " " * len(match[0]), source.text)


def _open_bracket(source: Source, before: str) -> Span | None:
    opened: list[int] = []
    for bracket in re.finditer(r"[][(){}]", before):
        if bracket[0] in _CLOSERS:
            opened.append(bracket.start())
        else:
            del opened[-1:]
    return Span(source, opened[-1], opened[-1] + 1) if opened else None


def _is_past(opener: Span, token: Span) -> bool:
    """Whether a token shows that a bracket should have been closed by then."""
    starts_line = not token.source.text[token.start - token.column + 1 : token.start].strip()
    return opener.line < token.line and (starts_line or token.text == "=")


def _habit(words: list[str], token: str, terminals: set[str]) -> str | None:
    """A likely cause, from the token and the words of its line before it."""
    if token in _HABITS or "elif" in words[:2]:
        return _HABITS.get(token, _HABITS["elif"])
    if not token.strip() and words and words[-1] in "+-*/@":
        return "expected a value; " + _HABITS["\\"]
    if token == ":" and "LBRACE" in terminals:
        return "a block goes in braces: { ... }"
    if "CELL" in terminals:
        return did_you_mean(token, _DEFINITIONS)
    if len(words) == 1 and words[0] in _STATEMENTS and token == "=":
        return f"`{words[0]}` is a keyword, and a name must follow it"
    return did_you_mean(words[0], _STATEMENTS) if len(words) == 1 and token[:1].isalpha() else None


def _expected(terminals: set[str], spellings: Mapping[str, str]) -> str:
    if "CELL" in terminals:
        return "a file holds `cell`, `fn`, `pad` and `import`"
    if "NUMBER" in terminals:
        return "expected a statement" if "INPUT" in terminals else "expected a value"
    words = []
    if "MULTIPLY" in terminals:
        terminals &= {"EQUAL", "RPAR", "RSQB", "LBRACE", "COLON", "BY", "ELSE", "_NEWLINE"}
        words = ["an operator"]
    words += [_TERMINAL_WORDS.get(t) or f"`{spellings[t]}`" for t in sorted(terminals - {"$END"})]
    return "expected " + " or ".join(words)
