"""A compiler from the equations of a recurrent cell to fast C."""

from cellc.dsl.diagnostics import CellError
from cellc.runtime.cell import Cell, StateInfo, stack
from cellc.runtime.library import Library, load, loads, std
from cellc.runtime.module import Module
from cellc.runtime.stream import Stream
from cellc.runtime.toolchain import BuildError

__all__ = [
    "BuildError",
    "Cell",
    "CellError",
    "Library",
    "Module",
    "StateInfo",
    "Stream",
    "load",
    "loads",
    "stack",
    "std",
]
