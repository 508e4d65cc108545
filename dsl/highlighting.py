"""A Pygments lexer for `.cell` files. Pygments finds it by itself once cellc is installed."""

from __future__ import annotations

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

from .values import Thing
from .vocabulary import VOCABULARY

_FUNCTIONS = [name for name, value in VOCABULARY.items() if isinstance(value, Thing)]
_CONSTANTS = [*(name for name in VOCABULARY if name not in _FUNCTIONS), "training"]
_DEFINITION = bygroups(Keyword, Text.Whitespace, Name.Function)  # type: ignore[no-untyped-call]
_END = r"\b(?!')"


class CellLexer(RegexLexer):
    name = "Cell"
    aliases = ("cell",)
    filenames = ("*.cell",)
    tokens = {  # noqa: RUF012 (Pygments reads it from the class)
        "root": [
            (r"\s+", Text.Whitespace),
            (r"#.*", Comment.Single),
            (r'"[^"\n]*"', String.Double),
            (r"(cell|fn|pad)([ \t]+)(\w+)", _DEFINITION),
            (r"(input|given|state|param|use|output)(?=[ \t]+\w)", Keyword.Declaration),
            (r"(axis|before|after|both|by)(?=[ \t]+[-\w(])", Keyword),
            (rf"(import|if|else|for|in|assert|return|and|or|not){_END}", Keyword),
            (words(_CONSTANTS, suffix=_END), Keyword.Constant),
            (words(_FUNCTIONS, suffix=r"(?=\()"), Name.Builtin),
            (r"(\d[\d_]*\.?\d*|\.\d+)([eE][+-]?\d+)?", Number),
            (r"\w+'", Name.Variable),
            (r"\w+", Name),
            (r"[-+*/@%<>=!]+", Operator),
            (r"[][(){},:.']", Punctuation),
        ]
    }
