"""The names and files of exported C."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

# A header of the same name would stand in for one that the exported source includes.
_LIBRARY_HEADERS = ("features", "float", "limits", "math", "stddef", "stdint", "stdio", "string")


def symbol_prefix(name: str | None, definition: str) -> str:
    """What files and symbols are called: `name`, or else after the definition."""
    from ..codegen.render import identifier  # Jinja is slow to import

    if name is None:
        name = identifier(definition).lower()
        return f"{name}_c" if name in _LIBRARY_HEADERS else name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(
            f"{name!r} cannot prefix C's symbols: use up to 64 ASCII letters, digits and "
            "underscores, starting with a letter"
        )
    if name.lower() in _LIBRARY_HEADERS:
        raise ValueError(f"{name}.h would hide a header of the C library; choose another name")
    return name


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> list[Path]:
    """Writes them aside first, so that a failure leaves none of them half written."""
    paths = [folder / name for name in files]
    if taken := [path for path in paths if path.is_dir()]:
        raise IsADirectoryError(f"{taken[0]} is a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".cellc-", dir=folder) as aside:
        for name, text in files.items():
            Path(aside, name).write_bytes(text.encode() if isinstance(text, str) else text)
        for path in paths:
            Path(aside, path.name).replace(path)
    return paths
