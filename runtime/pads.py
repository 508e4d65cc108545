"""Pads of whole arrays: `cellc.pad`, and the callable that a `pad` definition becomes."""

from __future__ import annotations

import copy
import functools
import marshal
import math
import os
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import empty, ndarray

from ..dsl.ir import Array
from ..dsl.pads import AxisPad, Constant, PadError, Side, SizedPad
from ..dsl.values import Context
from .arrays import checked_destination, to_array
from .export_files import cmake_files, symbol_prefix
from .files import write_files
from .machine import checked_threads
from .pad_kernel import PadRequest, generate_source, pad_library
from .pad_widths import listed_by_axis, resolve_widths

Resolver = Callable[[Sequence[int]], list[AxisPad]]
_REMEMBERED = 1024
# The whole of `pad` in C, once the first call has loaded that. It returns None where it refuses.
_attempt: Callable[..., Array | None] = lambda *_: None  # noqa: E731


def pad(
    x: Any,
    widths: Any,
    mode: str = "constant",
    value: Any = 0,
    *,
    axis: int | Sequence[int] | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """`x` with borders added; a negative width crops.

    `widths` is one number, one pair (before, after), a pair for each axis, or a dict by axis.
    `axis` picks the axes that they are for. `mode` is constant, reflect, symmetric, replicate (or
    edge) or circular (or wrap). `value` fills a constant border, and may be pairs like `widths`.
    """
    y = _attempt(x, widths, mode, value, axis, out, threads)
    return _pad_any(x, (widths, mode, value, axis), out, threads) if y is None else y


def _pad_any(x: Any, arguments: tuple[Any, ...], out: Array | None, threads: int | None) -> Array:
    """For the spellings that C does not read, and for mistakes."""
    global _attempt
    if type(x) is not ndarray:
        x = as_plain_array(x, "x")
        if (result := _attempt(x, *arguments, out, threads)) is not None:
            return result
    try:
        widths, mode, value, axis = _built_in(arguments)
    except ValueError:
        return Pad(functools.partial(resolve_widths, *arguments))(x, out=out, threads=threads)
    if type(widths) is dict:
        widths, axis = listed_by_axis(widths, axis)
    _attempt = pad_library().pad
    y: Array | None = _attempt(x, widths, mode, value, axis, out, threads)
    if y is None:
        y = _pad_of(marshal.dumps((widths, mode, value, axis), 2))(x, out=out, threads=threads)
    return y


@functools.lru_cache(_REMEMBERED)
def _pad_of(arguments: bytes) -> Pad:
    """Marshalled, lists can be keys, and neither 1.0 passes for 1 nor -0.0 for 0.0."""
    return Pad(functools.partial(resolve_widths, *marshal.loads(arguments)))


def _built_in(value: Any) -> Any:
    """`value` in Python's own numbers and containers. ValueError if it is made of anything else."""
    if value is None or type(value) in (bool, int, float, complex, str):
        return value
    if type(value) in (list, tuple, range):
        return (list if type(value) is list else tuple)(map(_built_in, value))
    if type(value) is dict:
        return dict(map(_built_in, value.items()))
    if isinstance(value, ndarray | np.generic) and np.can_cast(value.dtype, complex):
        return value.tolist()
    raise ValueError


class Pad:
    """A pad with values for its arguments. Call it on an array of any shape and dtype."""

    def __init__(self, resolve: Resolver, sized: SizedPad | None = None) -> None:
        self.resolve, self.sized = resolve, sized
        self._requests: dict[Hashable, PadRequest] = {}
        self._shapes: dict[tuple[int, ...], tuple[int, ...]] = {}
        self._reads_length = sized is not None and any("n" in line.names() for line in sized.lines)

    @staticmethod
    def defined(sized: SizedPad) -> Pad:
        return Pad(functools.partial(_resolve_definition, sized), sized)

    @staticmethod
    def of(
        widths: Any,
        mode: str = "constant",
        value: Any = 0,
        *,
        axis: int | Sequence[int] | None = None,
    ) -> Pad:
        """The pad that `cellc.pad` applies for these arguments."""
        return Pad(functools.partial(resolve_widths, *copy.deepcopy((widths, mode, value, axis))))

    def __repr__(self) -> str:
        return f"<pad {self.sized}>" if self.sized else "<pad>"

    def __reduce__(self) -> tuple[object, ...]:
        return Pad, (self.resolve, self.sized)

    def __call__(self, x: Any, *, out: Array | None = None, threads: int | None = None) -> Array:
        if type(x) is not ndarray:
            x = as_plain_array(x, "x")
        request = self._recall(x.shape, x.dtype, threads, False)
        y: Array | None = request.forward(request.address, x, out) if request else None
        if y is None:
            request, y = _pad_checked(self.resolve(x.shape), x, out, checked_threads(threads))
            self._keep(request, x.shape, x.dtype, threads, False)
        return y

    def output_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        shape = tuple(shape)
        if (padded := self._shapes.get(shape)) is None:
            padded = _padded_shape(self.resolve(shape), shape)
            _remember(self._shapes, shape, padded)
        return padded

    def vjp(self, x: Any, *, threads: int | None = None) -> tuple[Array, Callable[[Any], Array]]:
        """The padded array, and the function from its gradient to that of `x`."""
        x = as_plain_array(x, "x")
        pull = functools.partial(self.adjoint, shape=x.shape, threads=threads)
        return self(x, threads=threads), pull

    def adjoint(self, dy: Any, shape: Sequence[int], *, threads: int | None = None) -> Array:
        """The gradient of an input of `shape`. It has the same bits on any number of threads."""
        dy, shape = as_plain_array(dy, "dy"), tuple(shape)
        if dy.dtype.kind == "c":
            parts = [self.adjoint(part, shape, threads=threads) for part in (dy.real, dy.imag)]
            return np.stack(parts, -1).view(np.result_type(parts[0], 1j))[..., 0]
        if dy.dtype.kind not in "biuf" or dy.itemsize > 8:
            raise TypeError(f"a gradient must hold numbers of at most 64 bits, not {dy.dtype}")
        if dy.dtype.type is np.float16:  # summed in float32, and rounded once
            return self.adjoint(dy.astype(np.float32), shape, threads=threads).astype(np.float16)
        if dy.dtype not in (np.float32, np.float64) or not dy.flags.aligned:
            dy = dy.astype(np.float32 if dy.dtype.type is np.float32 else np.float64)
        dx = empty(shape, dy.dtype)
        request = self._recall(shape, dy.dtype, threads, True)
        if request and request.adjoint(request.address, dy, dx) is not None:
            return dx
        pads = [_without_values(pad) for pad in self.resolve(shape)]
        if dy.shape != (expected := _padded_shape(pads, shape)):
            raise ValueError(f"dy has the shape {dy.shape}, but the padded array {expected}")
        request = PadRequest(pads, dy.ndim, dy.dtype, checked_threads(threads), dy.size > 0)
        _require(request.adjoint(request.address, dy, dx), shape)
        self._keep(request, shape, dy.dtype, threads, True)
        return dx

    def export(
        self, folder: str | os.PathLike[str], name: str | None = None, dtype: Any = "float32"
    ) -> list[Path]:
        """Writes `name.c` and `name.h`, standalone C for dense arrays of any rank and size.

        Returns the paths of these two. A CMake target goes beside them.
        """
        sources = self.exported_files(name, dtype)
        target = cmake_files(Path(folder), Path(next(iter(sources))).stem)
        return write_files(Path(folder), sources | target)[: len(sources)]

    def to_onnx(self, path: Any = None, *, rank: int | None = None, dtype: Any = "float32") -> Any:
        """An `onnx.ModelProto`, also written to `path`, for arrays of `rank` and any size."""
        from ..interop.onnx_export.pads import export_pad

        return export_pad(self, path, rank, dtype)

    def exported_files(self, name: str | None = None, dtype: Any = "float32") -> dict[str, str]:
        """The text that `export` writes, by the name of its file."""
        from ..codegen.pad_export import emit_files  # Jinja is slow to import

        if self.sized is None:
            raise TypeError("only a pad that is defined in the language can be exported")
        name = symbol_prefix(name, self.sized.name)
        return emit_files(self.sized, name, np.dtype(dtype).newbyteorder("="))

    @property
    def source(self) -> str:
        """The C that runs when a pad is called from Python."""
        return generate_source()

    def _recall(self, shape: tuple[int, ...], *rest: Hashable) -> PadRequest | None:
        return self._requests.get((len(shape), rest)) or self._requests.get((shape, rest))

    def _keep(self, request: PadRequest, shape: tuple[int, ...], *rest: Hashable) -> None:
        is_for_one_shape = self._reads_length or request.is_for_one_shape
        _remember(self._requests, (shape if is_for_one_shape else len(shape), rest), request)


def as_plain_array(value: Any, what: str) -> Array:
    """`value` as an array of its own dtype, which `to_array` keeps for all but a half tensor."""
    array = to_array(value, what)
    is_half = str(getattr(value, "dtype", "")) == "torch.float16"
    return array.astype(np.float16) if is_half else array


def _pad_checked(
    pads: Sequence[AxisPad], x: Array, out: Array | None, threads: int | None
) -> tuple[PadRequest, Array]:
    shape = _padded_shape(pads, x.shape)
    if math.prod(filter(None, shape)) * x.itemsize > sys.maxsize:
        raise PadError(f"an array of the shape {shape} is too large to exist")
    # Memory comes first: evaluating a border that is too wide for it would take long.
    if out is None:
        y = empty(shape, x.dtype, "F" if x.flags.fnc else "C")
    else:
        y = checked_destination(out, shape, x.dtype).view(x.dtype)  # C compares them by identity
    request = PadRequest(pads, x.ndim, x.dtype, threads, y.size > 0)
    if out is not None and np.may_share_memory(x, y):
        x = x.copy()
    _require(request.forward(request.address, x, y), x.shape)
    return request, y if out is None else out


def _require(result: Array | None, shape: tuple[int, ...]) -> None:
    if result is None:  # all else has been checked
        raise PadError(f"an array of the shape {shape} is too large to pad")


def _padded_shape(pads: Sequence[AxisPad], shape: Sequence[int]) -> tuple[int, ...]:
    growth = {pad.axis: pad.before.width + pad.after.width for pad in pads}
    return tuple(length + growth.get(axis, 0) for axis, length in enumerate(shape))


def _without_values(pad: AxisPad) -> AxisPad:
    """No gradient reads a constant, so it need not fit the gradient's dtype."""
    before, after = (
        Side(side.width, Constant(0)) if isinstance(side.border, Constant) else side
        for side in (pad.before, pad.after)
    )
    return replace(pad, before=before, after=after)


def _resolve_definition(sized: SizedPad, shape: Sequence[int]) -> list[AxisPad]:
    return sized.resolve(Context(), shape)


def _remember(entries: dict[Any, Any], key: Hashable, entry: object) -> None:
    if len(entries) >= _REMEMBERED:
        entries.clear()
    entries[key] = entry
