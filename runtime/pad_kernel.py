"""The library that pads arrays, and requests to it."""

from __future__ import annotations

import functools
import marshal
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dsl.library import STANDARD
from ..dsl.pads import AxisPad, Constant, element_bytes
from ..dsl.statements import Function
from .builtin import FUNCTION_TABLE, address, built_in, function_table
from .cache import built_library
from .declarations import ffi
from .kernel import is_forked, open_library
from .machine import MOST_THREADS, find_target, usable_cpus

STANDARD_BORDERS = ("reflect", "replicate", "circular", "symmetric")
MODES = {name: name for name in ("constant", *STANDARD_BORDERS)}
MODES |= {"edge": "replicate", "wrap": "circular"}
_REMEMBERED_CONSTANTS = 256


@functools.cache
def standard_borders() -> list[Function]:
    return [STANDARD[name] for name in STANDARD_BORDERS]


def generate_source() -> str:
    from ..codegen.pads import emit_hosted  # Jinja is slow to import, and not needed on a cache hit

    return emit_hosted(standard_borders())


class PadLibrary:
    """Its built-in functions are in `templates/pad/builtins.h`."""

    def __init__(self) -> None:
        description = repr(["pad", *(border.syntax.text for border in standard_borders())])
        path = built_library(description, generate_source, find_target(None).flags)
        self.c = c = open_library(str(path))
        self.default_threads = usable_cpus()
        numbers = {name: c.PAD_STANDARD + k for k, name in enumerate(STANDARD_BORDERS)}
        borders = {mode: numbers.get(name, c.PAD_CONSTANT) for mode, name in MODES.items()}
        known = {"none": id(None), "list": id(list), "string": id(str), "int64": id(np.int64)}
        known |= {"ndarray": id(np.ndarray), "borders": id(borders), "constant": id(_constant)}
        known |= {"is_forked": address(is_forked), "header_bytes": object.__basicsize__}
        known |= {"default_threads": self.default_threads, "most_threads": MOST_THREADS}
        table = function_table("pad_python", known)
        _IN_USE.append((table, borders))
        self.pad, self.forward, self.adjoint = (
            built_in(c.pad_method(FUNCTION_TABLE, table, which), ())
            for which in (c.PAD_BY_ARGUMENTS, c.PAD_FORWARD, c.PAD_ADJOINT)
        )


# C keeps the addresses of these, even where racing first calls have each made a library.
_IN_USE: list[object] = []
pad_library = functools.cache(PadLibrary)


def _constant(value: Any, dtype: np.dtype[Any]) -> bytes | None:
    """The bytes of one number, and None for anything else."""
    if isinstance(value, np.number):
        value = value.item()
    is_number = type(value) in (float, int, bool, complex)
    return _marshalled_constant(marshal.dumps(value), dtype) if is_number else None


@functools.lru_cache(_REMEMBERED_CONSTANTS)
def _marshalled_constant(value: bytes, dtype: np.dtype[Any]) -> bytes:
    """As keys, numbers would take -0.0 for 0.0."""
    return element_bytes(marshal.loads(value), dtype)


class PadRequest:
    """Widths, borders and a dtype as C reads them.

    Standard borders are compiled into the library, and serve any shape. Others are evaluated here,
    for the lengths in `pads`, and only if the result `has_elements`.
    """

    def __init__(
        self,
        pads: Sequence[AxisPad],
        rank: int,
        dtype: np.dtype[Any],
        threads: int | None,
        has_elements: bool = True,
    ) -> None:
        if dtype.hasobject or not dtype.itemsize:
            raise TypeError(f"a pad needs elements of a fixed size, not {dtype}")
        library = pad_library()
        self.forward, self.adjoint = library.forward, library.adjoint
        self.is_for_one_shape = False
        self._buffers = dict[bytes, Any]()
        self._sides = sides = ffi.new("pad_side[]", 2 * rank)
        for order, pad in enumerate(pads):
            for k, side in enumerate((pad.before, pad.after)):
                border = self._border(pad, k, dtype, has_elements)
                sides[2 * pad.axis + k] = (side.width, order, *border)
        fields = (sides, dtype.itemsize, rank, threads or library.default_threads)
        self._request = ffi.new("pad_request *", fields)
        self.address = address(self._request)

    def _border(
        self, pad: AxisPad, side: int, dtype: np.dtype[Any], has_elements: bool
    ) -> tuple[int, Any]:
        library, border = pad_library().c, (pad.before, pad.after)[side].border
        if border is None:
            return library.PAD_CONSTANT, ffi.NULL
        if isinstance(border, Constant):
            return library.PAD_CONSTANT, self._keep(element_bytes(border.value, dtype))
        if border in standard_borders():
            return library.PAD_STANDARD + standard_borders().index(border), ffi.NULL
        self.is_for_one_shape = True
        positions = next((p for p, b in pad.segments() if b and (p.start >= 0) == side), None)
        if not (positions and has_elements):
            return library.PAD_CONSTANT, ffi.NULL
        table = np.concatenate([[positions.start, len(positions)], pad.read(border, positions)])
        return library.PAD_TABLE, self._keep(table.tobytes())

    def _keep(self, data: bytes) -> Any:
        """Equal constants get one address, by which C knows that they are equal."""
        return self._buffers.setdefault(data, ffi.from_buffer(data))
