"""Whatever callers pass, as arrays that generated code can read."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..dsl.ir import Array, DType
from ..dsl.layout import Layout, Shape, coalesce

_KINDS = {
    DType.REAL: ("biuf", "real numbers"),
    DType.INT: ("biu", "integers"),
    DType.BOOL: ("biu", "booleans"),
}


def to_array(value: Any, what: str) -> Array:
    if hasattr(value, "detach"):  # a PyTorch tensor, which may need a gradient or be bfloat16
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
        return np.asarray(value.numpy(force=True))
    try:
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{what} is not an array: {error}") from None


def element_type(dtype: DType, real: np.dtype[Any]) -> np.dtype[Any]:
    return {DType.REAL: real, DType.INT: np.dtype(np.int64), DType.BOOL: np.dtype(bool)}[dtype]


def converted(value: Any, dtype: DType, real: np.dtype[Any], what: str) -> Array:
    """`value` with native, aligned elements of the right type; copied only if it has to be."""
    array = to_array(value, what)
    kinds, noun = _KINDS[dtype]
    if array.dtype.kind not in kinds and array.size:
        raise TypeError(f"{what} must hold {noun}, not {array.dtype}")
    wanted = element_type(dtype, real)
    if dtype == DType.INT and array.dtype.kind == "u" and array.itemsize == 8:
        array = np.asarray(np.minimum(array, np.iinfo(wanted).max))  # or it could wrap round to -1
    # Generated code knows a type by the identity of its dtype, which unpickling does not keep.
    return np.require(array, wanted, "A").view(wanted)


def checked_destination(out: Any, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """The caller's `out` as a plain array, if it can take a result of this form."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out has dtype {out.dtype}; expected {dtype}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}; expected {shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return np.asarray(out)


def has_even_features(array: Array, axes: range) -> bool:
    """Whether the elements of one value, which spans `axes`, are all one stride apart."""
    return len(coalesce([Layout(array.shape, array.strides).pick(axes)])[0].shape) <= 1


def aligned_bytes(size: int) -> Array:
    """Zeroed memory that starts on a cache line, so that no vector straddles two."""
    block = np.zeros(size + 64, np.uint8)
    start = -block.__array_interface__["data"][0] % 64
    return block[start : start + size]
