"""Files that appear whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is written. Opening it tests the folder."""
    target = Path(os.path.realpath(path))
    aside = target.with_name(f".cellc-{os.urandom(8).hex()}")
    try:
        with aside.open("x+b") as file:
            yield file
        aside.replace(target)
    except OSError as error:
        if error.filename == str(aside):
            error.filename = str(path)
        raise
    finally:
        aside.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> list[Path]:
    """None of them takes its place until all are written."""
    paths = [folder / name for name in files]
    if taken := [path for path in paths if path.is_dir()]:
        raise IsADirectoryError(f"{taken[0]} is a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as unfinished:
        # They take their places in the order given, so the last may name the others.
        for path, text in reversed([*zip(paths, files.values(), strict=True)]):
            file = unfinished.enter_context(replacing(path))
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
    return paths
