"""Reads weights, and holds them to what a cell declares."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..dsl.ir import Array, DType
from ..dsl.layout import Shape
from .arrays import converted

WeightSource = Mapping[str, Any] | str | os.PathLike[str]


def read_weights(source: WeightSource) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"weights are a mapping or a file's path, not {type(source).__name__}")
    import safetensors.numpy

    path = Path(source)
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.numpy.load(path.read_bytes())
        if path.suffix.lower() == ".npz":
            with np.lib.npyio.NpzFile(path, allow_pickle=False) as archive:
                return dict(archive)
    except (safetensors.SafetensorError, zipfile.BadZipFile, ValueError, KeyError) as error:
        raise ValueError(f"cannot read weights from {path}: {error}") from None
    raise ValueError(f"cannot read weights from {path}: expected a .safetensors or .npz file")


def checked_weights(
    found: Mapping[str, Any], shapes: Mapping[str, Shape], real: np.dtype[Any]
) -> dict[str, Array]:
    """Private, read-only copies in the declared order. Every mismatch is listed at once."""
    arrays = {
        k: converted(v, DType.REAL, real, f"the weight {k}")
        for k, v in found.items()
        if k in shapes
    }
    missing = [name for name in shapes if name not in found]
    problems = {
        "missing": missing,
        "extra": [str(name) for name in found if name not in shapes],
        "misshapen": [
            f"{name} is {array.shape}, not {shapes[name]}"
            for name, array in arrays.items()
            if array.shape != shapes[name]
        ],
    }
    lines = [f"  {kind}: {', '.join(names)}" for kind, names in problems.items() if names]
    if any(f"{name}_l0" in found for name in missing):
        lines.append("help: names that end in _l0 belong to a stack; wrap the cell in stack(...)")
    if lines:
        raise ValueError("\n".join(["the weights do not fit the cell", *lines]))
    copies = {name: np.array(arrays[name], order="C") for name in shapes}
    for copy in copies.values():
        copy.flags.writeable = False
    return copies
