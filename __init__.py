"""A compiler from the equations of a recurrent cell to fast C."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellc import onnx_backend as onnx_backend
    from cellc.dsl.diagnostics import CellError
    from cellc.interop.models import convert, from_onnx, load_model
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
_NAMES_BY_MODULE = {
    "dsl.diagnostics": ("CellError",),
    "interop.models": ("convert", "from_onnx", "load_model"),
    "runtime.built": ("load_built",),
    "runtime.cell": ("Cell", "StateInfo", "stack"),
    "runtime.import_hook": ("install_import_hook",),
    "runtime.layers": ("Layers",),
    "runtime.library": ("Library", "load", "loads", "std"),
    "runtime.module": ("Module",),
    "runtime.pads": ("Pad", "pad"),
    "runtime.ragged": ("pad_sequences", "unpad_sequences"),
    "runtime.stream": ("Stream",),
    "runtime.toolchain": ("BuildError",),
    "runtime.weights": ("keras_weights", "read_weights"),
}


def __getattr__(name: str) -> Any:
    """Each part is loaded on first use, so a short process pays only for what it needs."""
    if name in ("nn", "onnx_backend"):
        return importlib.import_module(f"cellc.{name}")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            value = getattr(importlib.import_module(f"cellc.{module}"), name)
            return globals().setdefault(name, value)
    raise AttributeError(f"module 'cellc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
