"""Arrays in files."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..dsl.ir import Array


def read_arrays(path: Path) -> Array | dict[str, Array]:
    """The array of a .npy file, or those of an .npz file by name."""
    try:
        if path.suffix.lower() == ".npy":
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read {path} as NumPy's {path.suffix}: {error}") from None


def write_in_parts(file: BinaryIO, length: int, parts: Iterable[Array]) -> None:
    """As `np.save` of the parts, joined along their first axis to this length."""
    for number, part in enumerate(parts):
        if number == 0:
            descr, shape = np.lib.format.dtype_to_descr(part.dtype), (length, *part.shape[1:])
            header = {"descr": descr, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(np.ascontiguousarray(part).data)


def write_archive(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """As `np.savez`, which takes some names for its own arguments."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
