"""A compiler from the equations of a recurrent cell to fast C."""

from cellc.dsl.diagnostics import CellError
from cellc.runtime.cell import Cell, StateInfo, stack
from cellc.runtime.import_hook import install_import_hook
from cellc.runtime.layers import Layers
from cellc.runtime.library import Library, load, loads, std
from cellc.runtime.module import Module
from cellc.runtime.pads import Pad, pad
from cellc.runtime.ragged import pad_sequences, unpad_sequences
from cellc.runtime.stream import Stream
from cellc.runtime.toolchain import BuildError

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
    "install_import_hook",
    "load",
    "loads",
    "pad",
    "pad_sequences",
    "stack",
    "std",
    "unpad_sequences",
]
