"""A model file of any supported kind, as a conversion or as a module."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..runtime.module import Module
from .audio import convert_audio
from .script import Conversion, ModelError

_AUDIO_SUFFIXES = (".json", ".nam", ".aidax")
MODEL_SUFFIXES = (".onnx", *_AUDIO_SUFFIXES)


def convert(
    model: Any,
    *,
    states: Mapping[str, str] | None = None,
    sizes: Mapping[str, int] | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Conversion:
    """The `.cell` text and the weights of a model file, or of an `onnx.ModelProto`."""
    suffix = Path(model).suffix.lower() if isinstance(model, str | os.PathLike) else ".onnx"
    if suffix not in MODEL_SUFFIXES:
        raise ModelError(f"{model} is no model file: expected {', '.join(MODEL_SUFFIXES)}")
    if suffix == ".onnx":
        return _convert_onnx(model, states, sizes, constants)
    if states or sizes or constants:
        raise ModelError(f"{model} has no states to pair, and no sizes or inputs to fix")
    return convert_audio(Path(model))


def load_model(
    path: str | os.PathLike[str],
    *,
    states: Mapping[str, str] | None = None,
    sizes: Mapping[str, int] | None = None,
    constants: Mapping[str, Any] | None = None,
    **options: Any,
) -> Module:
    """An audio model or an ONNX file, compiled. `options` are those of `Cell.compile`."""
    return convert(path, states=states, sizes=sizes, constants=constants).compile(**options)


def from_onnx(
    model: Any,
    states: Mapping[str, str] | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    constants: Mapping[str, Any] | None = None,
    **options: Any,
) -> Module:
    """An ONNX file or `onnx.ModelProto`, compiled. `options` are those of `Cell.compile`.

    `states` maps each input that is carried between calls to the output that renews it. `sizes`
    fixes free sizes other than time and batch, and `constants` fixes inputs.
    """
    return _convert_onnx(model, states, sizes, constants).compile(**options)


def _convert_onnx(model: Any, *facts: Any) -> Conversion:
    from .onnx_import.model import convert_onnx

    return convert_onnx(model, *facts)
