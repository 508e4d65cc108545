"""The library that pads arrays, and requests to it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from ..dsl.library import STANDARD
from ..dsl.pads import AxisPad, Constant, element_bytes
from ..dsl.statements import Function
from .cache import built_library
from .kernel import ffi, is_forked, open_library
from .machine import find_target, usable_cpus

ffi.cdef(resources.files("cellc.templates").joinpath("pad/host_api.h").read_text(encoding="utf-8"))

Widths = list[tuple[int, int]]
STANDARD_BORDERS = ("reflect", "replicate", "circular", "symmetric")


@functools.cache
def standard_borders() -> list[Function]:
    return [STANDARD[name] for name in STANDARD_BORDERS]


def generate_source() -> str:
    from ..codegen.pads import emit_hosted  # Jinja is slow to import, and not needed on a cache hit

    return emit_hosted(standard_borders())


@functools.cache
def _library() -> Any:
    description = repr(["pad", *(border.syntax.text for border in standard_borders())])
    return open_library(str(built_library(description, generate_source, find_target(None).flags)))


_default_threads = functools.cache(usable_cpus)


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
        library = _library()
        self.forward, self.adjoint = library.pad_forward, library.pad_adjoint
        self.is_for_one_shape = False
        self._rank, self._buffers = rank, dict[bytes, Any]()
        layout = (id(np.ndarray), object.__basicsize__, dtype.itemsize, rank)
        self._fields = (is_forked, *layout, threads or _default_threads())
        self._borders = [
            (pad.axis, [self._border(pad, k, dtype, has_elements) for k in (0, 1)]) for pad in pads
        ]
        self._set_widths([(pad.before.width, pad.after.width) for pad in pads])

    def with_widths(self, widths: Widths) -> PadRequest:
        """For standard borders and constants, which serve any width."""
        if widths == self.widths:
            return self
        other = object.__new__(PadRequest)
        vars(other).update(vars(self))
        other._set_widths(widths)
        return other

    def _set_widths(self, widths: Widths) -> None:
        self.widths, self.growth = widths, [0] * self._rank
        self._sides = sides = ffi.new("pad_side[]", 2 * self._rank)
        for order, (axis, (first, second)) in enumerate(self._borders):
            before, after = widths[order]
            self.growth[axis] = before + after
            sides[2 * axis], sides[2 * axis + 1] = (before, order, *first), (after, order, *second)
        self.pointer = ffi.new("pad_request *", (sides, *self._fields))

    def _border(
        self, pad: AxisPad, side: int, dtype: np.dtype[Any], has_elements: bool
    ) -> tuple[int, Any]:
        library, border = _library(), (pad.before, pad.after)[side].border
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
