"""Converted ONNX files, kept in the cache: importing onnx takes longer than most runs."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..interop.script import Conversion
from ..runtime.cache import cached_file, source_digest
from .files import read_arrays, write_archive

_EXTERNAL_DATA = b"location"  # the key under which a tensor names another file
_REST = "#"  # which is no weight's name


def kept_conversion(path: Path, facts: object, convert: Callable[[], Conversion]) -> Conversion:
    """What `convert` returns, which the file and `facts` determine."""
    if path.suffix.lower() != ".onnx" or not path.is_file():
        return convert()
    contents = path.read_bytes()
    if _EXTERNAL_DATA in contents:
        return convert()

    def build(entry: Path) -> None:
        rest = dict(vars(convert()))
        if path.read_bytes() != contents:
            raise ValueError(f"{path} changed while it was read")
        weights = rest.pop("weights")
        with entry.open("wb") as file:
            write_archive(file, weights | {_REST: np.array(json.dumps(rest).encode())})

    converter = source_digest("cli", "dsl", "interop")
    identity = ascii([str(path), facts, hashlib.sha256(contents).hexdigest(), converter])
    arrays = read_arrays(cached_file(identity, ".syntax", build))
    assert isinstance(arrays, dict)
    rest = json.loads(arrays.pop(_REST).item())
    return Conversion(weights=arrays, **rest)
