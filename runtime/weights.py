"""Reads weights, and holds them to what a cell declares."""

from __future__ import annotations

import functools
import io
import json
import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..dsl.ir import Array, DType
from ..dsl.layout import Shape
from .arrays import converted
from .extras import naming_extras

WeightSource = Mapping[str, Any] | str | os.PathLike[str]
# Where training scripts keep the weights, beside the optimiser and the epoch.
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")


def read_weights(
    source: WeightSource,
    prefix: str = "",
    rename: Mapping[str, str] | Callable[[str], str] | None = None,
) -> dict[str, Any]:
    """The weights of a file or a mapping whose names start with `prefix`, without it.

    `rename` then maps names, or their first dotted parts, to new ones.
    """
    found = _flattened(source if isinstance(source, Mapping) else _read(source))
    kept = {k[len(prefix) :].lstrip("."): v for k, v in found.items() if _is_under(k, prefix)}
    if prefix and not kept:
        starts = dict.fromkeys(name.partition(".")[0] for name in found)
        raise ValueError(f"no weight starts with {prefix!r}; they start with {', '.join(starts)}")
    if isinstance(rename, Mapping):
        for old in (old for old in rename if not any(_is_under(k, old) for k in kept)):
            raise ValueError(f"there is no weight {old!r} to rename")
        rename = functools.partial(_renamed, rename)
    result = {rename(name): value for name, value in kept.items()} if rename else kept
    if len(result) < len(kept):
        raise ValueError("the renaming gives two weights one name")
    return result


def _is_under(name: str, prefix: str) -> bool:
    """`rnn` covers `rnn.weight`, but not `rnn2.weight`."""
    is_whole = not prefix[-1:].isalnum() or name[len(prefix) :][:1] in ("", ".")
    return name.startswith(prefix) and is_whole


def _renamed(renaming: Mapping[str, str], name: str) -> str:
    old = max((old for old in renaming if _is_under(name, old)), key=len, default=None)
    return name if old is None else (renaming[old] + name[len(old) :]).lstrip(".")


def _flattened(found: Mapping[Any, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in found.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": inner for name, inner in _flattened(value).items()}
        else:
            flat[str(key)] = value
    return flat


def _read(source: Any) -> Mapping[str, Any]:
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"weights are a mapping or a file's path, not {type(source).__name__}")
    path = Path(source)
    if path.suffix.lower() not in _READERS:
        raise ValueError(f"cannot read weights from {path}: expected {', '.join(_READERS)}")
    contents = path.read_bytes()
    try:
        found = _READERS[path.suffix.lower()](contents)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each library has its own, and PyTorch's are of many kinds
        reason = str(error).partition("\n")[0] or "it is cut short"
        raise ValueError(f"cannot read weights from {path}: {reason}") from None
    if not isinstance(found, Mapping):
        raise ValueError(f"{path} holds a {type(found).__name__}, not weights by name")
    return next((found[k] for k in _CHECKPOINT_KEYS if isinstance(found.get(k), Mapping)), found)


def _read_safetensors(contents: bytes) -> Any:
    import safetensors

    entries = safetensors.deserialize(contents)  # type: ignore[no-untyped-call]
    return {name: _stored_array(**entry) for name, entry in entries}


def _stored_array(dtype: str, shape: Shape, data: bytes) -> Array:
    if dtype == "BF16":  # which NumPy lacks: the upper half of a float32
        widened = np.frombuffer(data, "<u2").astype(np.uint32) << 16
        return widened.view(np.float32).reshape(shape)
    if dtype not in _STORED_TYPES:
        raise ValueError(f"it holds numbers of the type {dtype}; save them as float32")
    return np.frombuffer(data, _STORED_TYPES[dtype]).reshape(shape)


def _read_npz(contents: bytes) -> Any:
    return dict(np.lib.npyio.NpzFile(io.BytesIO(contents), allow_pickle=False))


def _read_checkpoint(contents: bytes) -> Any:
    with naming_extras():
        import torch

    try:
        return torch.load(io.BytesIO(contents), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            "it holds more than tensors, and cellc never runs a pickle; save model.state_dict()"
        ) from None


_STORED_TYPES = {"BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)
}
_READERS: dict[str, Callable[[bytes], Any]] = {
    ".safetensors": _read_safetensors,
    ".npz": _read_npz,
    ".json": json.loads,
    **dict.fromkeys([".pt", ".pth", ".ckpt", ".bin"], _read_checkpoint),
}


def keras_weights(arrays: Sequence[Any], prefix: str = "") -> dict[str, Array]:
    """`get_weights()` of a Keras SimpleRNN, GRU, LSTM or Dense layer, for the library's cell."""
    found = [converted(array, DType.REAL, np.dtype(float), "a weight") for array in arrays]
    ranks, rest = [array.ndim for array in found], found[1:]
    if ranks in ([2], [2, 1]):
        weights = dict(zip(["weight", "bias"], [found[0].T, *rest], strict=False))
    elif ranks in ([2, 2], [2, 2, 1], [2, 2, 2]) and rest[0].shape[1] / len(rest[0]) in (1, 3, 4):
        weights = {"weight_ih": found[0].T, "weight_hh": rest[0].T}
        for bias in rest[1:]:
            weights["bias_ih"], weights["bias_hh"] = bias if bias.ndim == 2 else (bias, 0 * bias)
        if rest[0].shape[1] == 3 * len(rest[0]):  # a GRU's gates are z, r, n there; r, z, n here
            weights = {name: reordered_gates(w, (1, 0, 2)) for name, w in weights.items()}
    else:
        shapes = [np.shape(array) for array in arrays]
        raise ValueError(f"{shapes} are not the shapes of a Keras SimpleRNN, GRU, LSTM or Dense")
    return {f"{prefix.rstrip('.')}.{name}".lstrip("."): w for name, w in weights.items()}


def reordered_gates(array: Array, order: Sequence[int]) -> Array:
    parts = np.split(array, len(order))
    return np.concatenate([parts[gate] for gate in order])


def checked_weights(
    found: Mapping[str, Any], shapes: Mapping[str, Shape], real: np.dtype[Any]
) -> dict[str, Array]:
    """Private, read-only copies in the declared order. Every mismatch is listed at once."""
    arrays = {
        k: converted(v, DType.REAL, real, f"the weight {k}")
        for k, v in found.items()
        if k in shapes
    }
    missing = [name for name in shapes if name not in found]
    problems = {
        "missing": missing,
        "extra": [str(name) for name in found if name not in shapes],
        "misshapen": [
            f"{name} is {array.shape}, not {shapes[name]}"
            for name, array in arrays.items()
            if array.shape != shapes[name]
        ],
    }
    lines = [f"  {kind}: {', '.join(names)}" for kind, names in problems.items() if names]
    if lines:
        hints = _naming_hints(missing, problems["extra"])
        raise ValueError("\n".join(["the weights do not fit the cell", *lines, *hints]))
    copies = {name: np.array(arrays[name], order="C") for name in shapes}
    for copy in copies.values():
        copy.flags.writeable = False
    return {name: copy.view() for name, copy in copies.items()}  # a view cannot be unlocked


def _naming_hints(missing: Sequence[str], extra: Sequence[str]) -> Iterator[str]:
    if any(f"{name}_l0" in extra for name in missing):
        yield "help: names that end in _l0 belong to a stack; wrap the cell in stack(...)"
    elif any(f"{name}_l0" in missing for name in extra):
        yield "help: names without _l0 belong to a plain cell; leave out stack(...)"
    elif missing and (longer := [name for name in extra if name.endswith(f".{missing[0]}")]):
        prefix = longer[0].removesuffix(f".{missing[0]}")
        yield f"help: take those under {prefix!r}, with cellc.read_weights or --prefix"
