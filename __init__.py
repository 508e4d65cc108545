"""A compiler from the equations of a recurrent cell to fast C."""

import importlib
from typing import TYPE_CHECKING, Any

from cellc.dsl.diagnostics import CellError
from cellc.runtime.built import load_built
from cellc.runtime.cell import Cell, StateInfo, stack
from cellc.runtime.import_hook import install_import_hook
from cellc.runtime.layers import Layers
from cellc.runtime.library import Library, load, loads, std
from cellc.runtime.module import Module
from cellc.runtime.pads import Pad, pad
from cellc.runtime.ragged import pad_sequences, unpad_sequences
from cellc.runtime.stream import Stream
from cellc.runtime.toolchain import BuildError
from cellc.runtime.weights import keras_weights, read_weights

if TYPE_CHECKING:
    from cellc import onnx_backend as onnx_backend
    from cellc.interop.models import convert, from_onnx, load_model

__version__ = "0.1.0"
__all__ = [
    "BuildError",
    "Cell",
    "CellError",
    "Layers",
    "Library",
    "Module",
    "Pad",
    "StateInfo",
    "Stream",
    "convert",
    "from_onnx",
    "install_import_hook",
    "keras_weights",
    "load",
    "load_built",
    "load_model",
    "loads",
    "pad",
    "pad_sequences",
    "read_weights",
    "stack",
    "std",
    "unpad_sequences",
]


def __getattr__(name: str) -> Any:
    """The importers and the PyTorch modules are loaded on first use."""
    if name in ("nn", "onnx_backend"):
        return importlib.import_module(f"cellc.{name}")
    if name in ("convert", "from_onnx", "load_model"):
        return getattr(importlib.import_module("cellc.interop.models"), name)
    raise AttributeError(f"module 'cellc' has no attribute {name!r}")
