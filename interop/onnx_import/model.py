"""Reads an ONNX file, and applies what the user says about it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from ...dsl.diagnostics import did_you_mean
from ..script import Conversion, ModelError
from .axes import Input
from .graph import Problem, translate
from .nodes import DOMAINS
from .signal import dtype_of

OLDEST_OPSET = 9
Source = onnx.ModelProto | str | os.PathLike[str]


def read_model(source: Source) -> tuple[onnx.ModelProto, str]:
    """The model with its external data, and what to call it."""
    if isinstance(source, onnx.ModelProto):
        model, name = source, source.graph.name or "model"
    else:
        name = Path(source).name
        try:
            model = onnx.load(source, format="protobuf")
        except DecodeError:
            raise ModelError(f"{source} is not an ONNX model, or is cut short") from None
        except (onnx.checker.ValidationError, ValueError) as error:
            raise ModelError(f"cannot read the external data of {source}: {error}") from None
    if not model.graph.output or not model.opset_import:
        raise ModelError(f"{name} is not an ONNX model, or is cut short")
    return onnx.inliner.inline_local_functions(model) if model.functions else model, name


def opset_of(model: onnx.ModelProto, name: str) -> int:
    newest = onnx.defs.onnx_opset_version()
    opset: int = next((o.version for o in model.opset_import if o.domain in DOMAINS), newest)
    if not OLDEST_OPSET <= opset <= newest:
        raise ModelError(f"{name} has opset {opset}; {OLDEST_OPSET} to {newest} are supported")
    return opset


def run_time_inputs(graph: onnx.GraphProto) -> dict[str, onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in graph.initializer}
    return {value.name: value for value in graph.input if value.name not in stored}


def element_type(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    if value.type.tensor_type.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise ModelError(f"{value.name} is not a tensor of numbers")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def real_type(graph: onnx.GraphProto) -> str:
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return "float64" if onnx.TensorProto.DOUBLE in types else "float32"


def convert_onnx(
    source: Source,
    states: Mapping[str, str] | None = None,
    sizes: Mapping[str, int] | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Conversion:
    model, name = read_model(source)
    graph, sizes, constants = model.graph, sizes or {}, constants or {}
    declared = {value.name: value for value in graph.input}
    if sizes is constants:  # the command has one list for both
        sizes = {key: value for key, value in sizes.items() if key not in declared}
        constants = {key: value for key, value in constants.items() if key in declared}
    _check_names(constants, declared, name, "input")
    bound = {key: _constant(declared[key], value) for key, value in constants.items()}
    values = [value for key, value in run_time_inputs(graph).items() if key not in bound]
    free = [size for value in values for size in _sizes(value) if isinstance(size, str)]
    _check_names(sizes, free, name, "free size")
    for key, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ModelError(f"the size {key} must be a positive integer, not {size!r}")
    inputs = [
        Input(
            value.name,
            tuple(int(sizes[size]) if size in sizes else size for size in _sizes(value)),  # type: ignore[index]
            dtype_of(np.zeros((), element_type(value))),
        )
        for value in values
    ]
    if not inputs:
        raise ModelError(f"{name} has no input")
    _check_names(states or {}, [value.name for value in inputs], name, "input")
    _check_names((states or {}).values(), [value.name for value in graph.output], name, "output")
    problem = Problem(name, graph, opset_of(model, name), inputs, bound, states, real_type(graph))
    return translate(problem).conversion


def _sizes(value: onnx.ValueInfoProto) -> list[int | str]:
    """A free size with no name of its own is called after its input and axis."""
    element_type(value)
    if not value.type.tensor_type.HasField("shape"):
        raise ModelError(f"the input {value.name} has no declared shape")
    return [
        size.dim_value
        if size.dim_value > 0
        else (size.dim_param.strip("?").replace("None", "") or f"{value.name}.{axis}")
        for axis, size in enumerate(value.type.tensor_type.shape.dim)
    ]


def _constant(declared: onnx.ValueInfoProto, value: Any) -> Any:
    array = np.asarray(value, element_type(declared))
    if array.dtype.kind != "f" and not np.array_equal(array, value):
        raise ModelError(f"the input {declared.name} holds {array.dtype}, not {value!r}")
    shape = [size if isinstance(size, int) else 1 for size in _sizes(declared)]
    return array if array.ndim else np.broadcast_to(array, shape)


def _check_names(names: Iterable[str], known: Iterable[str], model: str, kind: str) -> None:
    options = list(dict.fromkeys(known))
    for name in (name for name in names if name not in options):
        hint = did_you_mean(name, options) or f"it has {', '.join(options) or 'none'}"
        raise ModelError(f"{model} has no {kind} {name!r}; {hint}")
