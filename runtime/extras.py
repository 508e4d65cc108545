"""The packages that only some features need."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

_EXTRAS = {"soundfile": "audio", "onnx": "onnx", "torch": "torch"}


class MissingExtra(ModuleNotFoundError):
    """Says how to install the package."""


@contextlib.contextmanager
def naming_extras() -> Iterator[None]:
    """Goes around the first import of such a package."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        raise MissingExtra(
            f"this needs the package {error.name}, from cellc's extra `{_EXTRAS[error.name]}`\n"
            f"help: install it with `pip install {error.name}`",
            name=error.name,
        ) from None
