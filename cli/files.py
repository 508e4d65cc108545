"""Arrays in files, and output that appears whole or not at all."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..dsl.ir import Array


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


def read_arrays(path: Path) -> Array | dict[str, Array]:
    """The array of a .npy file, or those of an .npz file by name."""
    try:
        if path.suffix.lower() == ".npy":
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read {path} as NumPy's {path.suffix}: {error}") from None


def write_archive(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """As `np.savez`, which takes some names for its own arguments."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
