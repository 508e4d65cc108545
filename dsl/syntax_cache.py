"""Syntax trees kept on disk, which spare a short process the making of Lark's parser."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .diagnostics import Source, Span
from .syntax import Syntax

# A process that reads more texts than this has paid for the parser, and would only fill the disk.
_MOST_KEPT = 32


class SyntaxCache:
    """Keeps nothing until it is told of a `folder`."""

    def __init__(self) -> None:
        self.folder: Callable[[], Path] | None = None
        self._texts = itertools.count()

    def parse(self, source: Source, start: str = "file") -> Syntax:
        if self.folder is None or next(self._texts) >= _MOST_KEPT:
            return _parse(source, start)
        key = hashlib.sha256(_parser_text() + ascii([start, source.text]).encode())
        path = self.folder() / f"{key.hexdigest()[:40]}.syntax"
        with contextlib.suppress(OSError, ValueError, TypeError):
            return _from_data(json.loads(path.read_bytes()), source)
        syntax = _parse(source, start)
        # No lock is needed: all writers write the same bytes, and no part of them is valid JSON.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(_to_data(syntax)))
        return syntax


SYNTAX_CACHE = SyntaxCache()


def _parse(source: Source, start: str) -> Syntax:
    from .parser import parse  # Lark is slow to import, and not needed on a hit

    return parse(source, start)


@functools.cache
def _parser_text() -> bytes:
    names = ("grammar.lark", "parser.py", "limits.py", "syntax_cache.py")
    return b"".join(Path(__file__).with_name(name).read_bytes() for name in names)


def _to_data(syntax: Syntax) -> list[Any]:
    return [syntax.kind, syntax.span.start, syntax.span.stop, *map(_to_data, syntax.children)]


def _from_data(data: list[Any], source: Source) -> Syntax:
    kind, start, stop, *children = data
    return Syntax(kind, tuple(_from_data(c, source) for c in children), Span(source, start, stop))
