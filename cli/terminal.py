"""What the command says beside its results: diagnostics and progress."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# What to colour in a report, and its ANSI code.
_STYLES = {
    r"^error:": "1;31",
    r"^warning:": "1;33",
    r"^(help|note):": "1;36",
    r"(?<= )\^+$": "1;31",
    r"^ +(-->|\d* \|)": "34",
}


def report(level: str, message: str) -> None:
    text = f"{level}: {message}"
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        for pattern, code in _STYLES.items():
            text = re.sub(pattern, f"\033[{code}m\\g<0>\033[0m", text, flags=re.MULTILINE)
    print(text, file=sys.stderr)


@contextmanager
def progress(steps: int) -> Iterator[Callable[[int], object]]:
    """A function to call with each count of steps done. Only a long run on a terminal has a bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm  # slow to import

    with tqdm(total=steps, unit=" steps", unit_scale=True, delay=1, leave=False) as bar:
        yield bar.update
