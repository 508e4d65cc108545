"""The library that pads arrays, and requests to it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from ..dsl.library import STANDARD
from ..dsl.pads import AxisPad, Constant, Side, element_bytes
from ..dsl.statements import Function
from .cache import built_library
from .kernel import ffi, is_forked, open_library
from .machine import find_target, usable_cpus

STANDARD_BORDERS = ("reflect", "replicate", "circular", "symmetric")


@functools.cache
def standard_borders() -> list[Function]:
    return [STANDARD[name] for name in STANDARD_BORDERS]


def generate_source() -> str:
    from ..codegen.pads import emit_hosted  # Jinja is slow to import, and not needed on a cache hit

    return emit_hosted(standard_borders())


@functools.cache
def _library() -> Any:
    api = resources.files("cellc.templates").joinpath("pad/host_api.h")
    ffi.cdef(api.read_text(encoding="utf-8"), override=True)
    description = repr(["pad", *(border.syntax.text for border in standard_borders())])
    return open_library(str(built_library(description, generate_source, find_target(None).flags)))


_default_threads = functools.cache(usable_cpus)


class Request:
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
        library = _library()
        self.forward, self.adjoint = library.pad_forward, library.pad_adjoint
        self.growth = [0] * rank
        self.is_for_one_shape = False
        self._buffers: dict[bytes, Any] = {}
        self._sides = ffi.new("pad_side[]", 2 * rank)
        for order, pad in enumerate(pads):
            self.growth[pad.axis] = pad.before.width + pad.after.width
            for k, side in enumerate((pad.before, pad.after)):
                border, data = self._border(pad, side, k == 0, dtype, has_elements)
                self._sides[2 * pad.axis + k] = (side.width, border, order, data)
        layout = (id(np.ndarray), object.__basicsize__, dtype.itemsize, rank)
        self.pointer = ffi.new(
            "pad_request *", (self._sides, is_forked, *layout, threads or _default_threads())
        )

    def _border(
        self, pad: AxisPad, side: Side, is_before: bool, dtype: np.dtype[Any], has_elements: bool
    ) -> tuple[int, Any]:
        library, border = _library(), side.border
        if border is None or side.width <= 0:
            return library.PAD_CONSTANT, ffi.NULL
        if isinstance(border, Constant):
            return library.PAD_CONSTANT, self._keep(element_bytes(border.value, dtype))
        if border in standard_borders():
            return library.PAD_STANDARD + standard_borders().index(border), ffi.NULL
        self.is_for_one_shape = True
        positions = next((p for p, b in pad.segments() if b and (p.start < 0) == is_before), None)
        if not (positions and has_elements):
            return library.PAD_CONSTANT, ffi.NULL
        table = np.concatenate([[positions.start, len(positions)], pad.read(border, positions)])
        return library.PAD_TABLE, self._keep(table.tobytes())

    def _keep(self, data: bytes) -> Any:
        """Equal constants get one address, by which C knows that they are equal."""
        return self._buffers.setdefault(data, ffi.from_buffer(data))
