"""The JSON files of audio plug-ins: RTNeural and AIDA-X, GuitarML, and Neural Amp Modeler."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..dsl.diagnostics import CellError
from ..dsl.ir import Array
from ..runtime.weights import checked_weights, keras_weights
from .script import Conversion, ModelError, Script, literal

Json = dict[str, Any]
_ACTIVATIONS = ("tanh", "relu", "sigmoid", "softmax", "elu")
_NO_ACTIVATION = (None, "", "linear")
_SILENT_DECIBELS = -90


def convert_audio(path: Path) -> Conversion:
    try:
        model = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not JSON, or is cut short: {error}") from None
    keys = [key for key in _FORMATS if isinstance(model, dict) and key in model]
    if not keys:
        raise ModelError(
            f"{path} is no RTNeural, GuitarML or Neural Amp Modeler model; "
            "if it holds weights alone, load them into a cell"
        )
    script = Script([f"Converted from {path.name}."])
    try:
        script.output(script.name("y"), _FORMATS[keys[0]](model, script))
        conversion = script.finish(path.stem)
        checked_weights(conversion.weights, conversion.cell().weight_shapes, np.dtype(np.float32))
    except CellError as error:
        raise ModelError(f"cannot import {path}: {error.message}") from None
    except KeyError as error:
        raise ModelError(f"cannot import {path}: it has no {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        raise ModelError(f"cannot import {path}: {' '.join(str(error).split())}") from None
    return conversion


def _array(values: Any) -> Array:
    array = np.array(values, np.float32)
    if np.isnan(array).any():  # as NumPy reads a null
        raise ValueError("a weight is not a number")
    return array


def _input(script: Script, width: Any) -> str:
    return script.declare("input", script.name("x"), [operator.index(width)])


def _keras_style(model: Json, script: Script) -> str:
    width = model["in_shape"][-1]
    x = _input(script, width)
    if model.get("in_gain"):  # knobs are left as they are
        gain = _gain(model["in_gain"])
        x = script.let(f"{x} * {gain if width == 1 else [gain, *[1] * (width - 1)]}", "driven")
    value, refusals = x, []
    for number, layer in enumerate(model["layers"]):
        arrays, kind = [_array(values) for values in layer.get("weights", ())], layer["type"]
        activation = layer.get("activation")
        if kind in ("gru", "lstm") and activation in ("tanh", *_NO_ACTIVATION):
            activation = None  # it names the one inside the layer
        elif kind in ("gru", "lstm") or activation not in (*_ACTIVATIONS, *_NO_ACTIVATION):
            refusals.append(f"layer {number} ({kind}) has the activation {activation!r}")
            continue
        if kind in _LAYERS:
            value = script.let(_LAYERS[kind](script, layer, arrays, value), "v", is_pinned=True)
        elif arrays or layer["shape"][-1] != width or kind not in ("activation", "unknown"):
            refusals.append(f"layer {number} has the type {kind!r}")
        if activation in _ACTIVATIONS:
            value = script.let(f"{activation}({value})")
        width = layer["shape"][-1]
    if refusals:
        raise ValueError(f"not supported: {'; '.join(refusals)}")
    value = _with_skip(value, x, model.get("in_skip") or 0)
    return f"({value}) * {_gain(model['out_gain'])}" if model.get("out_gain") else value


def _gain(decibels: float) -> float:
    return round(10 ** (decibels / 20), 9) if decibels > _SILENT_DECIBELS else 0.0


def _with_skip(value: str, x: str, columns: Any) -> str:
    return f"{value} + {x}[:{operator.index(columns)}]" if columns else value


def _dense(script: Script, layer: Json, arrays: list[Array], value: str) -> str:
    weights = keras_weights(arrays)
    cell = f"Linear({', '.join(map(str, arrays[0].shape))}{_bias_option(len(arrays) > 1)})"
    return f"{script.use('dense', cell, weights)}({value})"


def _bias_option(has_bias: bool) -> str:
    return "" if has_bias else ", use_bias = false"


def _recurrent(script: Script, layer: Json, arrays: list[Array], value: str) -> str:
    options = _bias_option(len(arrays) > 2)
    if layer["type"] == "gru" and len(arrays) > 2 and arrays[2].ndim == 1:
        options += ", reset_after = false"
    cell = f"{layer['type'].upper()}({len(arrays[0])}, {len(arrays[1])}{options})"
    return f"{script.use(layer['type'], cell, keras_weights(arrays))}({value})"


def _causal_convolution(script: Script, layer: Json, arrays: list[Array], value: str) -> str:
    kernel, bias = arrays
    size, depth, width = kernel.shape
    dilation = operator.index(np.ravel(layer["dilation"])[-1])
    groups = operator.index(layer.get("groups", 1))
    if np.any(np.asarray(layer.get("strides", 1)) != 1):
        raise ValueError("a conv1d layer has a stride")
    value = script.let(value if groups == 1 else f"reshape({value}, [{groups}, {depth}])")
    taps = ", ".join(f"delay({value}, {k * dilation})" for k in reversed(range(size)))
    matrix = kernel.reshape(size * depth, width).T
    if groups == 1:
        weights = {"weight": matrix, "bias": bias}
        return f"{script.use('conv', f'Linear({size * depth}, {width})', weights)}(concat({taps}))"
    weight = script.param("conv_weight", matrix.reshape(groups, -1, size * depth))
    return f"reshape(matvec({weight}, concat({taps})), [-1]) + {script.param('conv_bias', bias)}"


def _prelu(script: Script, layer: Json, arrays: list[Array], value: str) -> str:
    return f"leaky_relu({value}, {script.param('slope', arrays[0].ravel())})"


def _batch_norm(script: Script, layer: Json, arrays: list[Array], value: str) -> str:
    names = ("gain", "shift", "average", "variance")[-len(arrays) :]
    *affine, mean, variance = map(script.param, names, arrays)
    code = f"({value} - {mean}) * rsqrt({variance} + {literal(float(layer['epsilon']))})"
    return f"{code} * {affine[0]} + {affine[1]}" if affine else code


def _guitarml(model: Json, script: Script) -> str:
    facts, stored = model["model_data"], model["state_dict"]
    if facts.get("model", "SimpleRNN") != "SimpleRNN":
        raise ValueError(f"the model type {facts['model']!r} is not supported, only SimpleRNN")
    if facts["unit_type"] not in ("LSTM", "GRU", "RNN"):
        raise ValueError(f"the unit type {facts['unit_type']!r} is not supported")
    parts: dict[str, dict[str, Array]] = {"rec": {}, "lin": {}}
    for key, values in stored.items():
        owner, _, name = key.partition(".")
        if owner not in parts:
            raise ValueError(f"the weight {key!r} belongs to no layer")
        parts[owner][name] = _array(values)
    width, hidden = (operator.index(facts[key]) for key in ("input_size", "hidden_size"))
    # Some versions of the trainer record a number of layers that they do not build.
    layers = sum(name.startswith("weight_ih") for name in parts["rec"])
    x = _input(script, width)
    cell = f"stack({facts['unit_type']}({width}, {hidden}), layers = {layers})"
    head = f"Linear({hidden}, {len(stored['lin.weight'])}{_bias_option('lin.bias' in stored)})"
    rec, lin = script.use("rec", cell, parts["rec"]), script.use("lin", head, parts["lin"])
    return _with_skip(f"{lin}({rec}({x}))", x, facts.get("skip", 1))


def _neural_amp_modeler(model: Json, script: Script) -> str:
    if model["architecture"] != "LSTM":
        raise ValueError(f"the architecture {model['architecture']!r} is not supported, only LSTM")
    config, flat = model["config"], _array(model["weights"]).ravel()
    width, hidden = (operator.index(config[key]) for key in ("input_size", "hidden_size"))
    layers = operator.index(config["num_layers"])
    outputs = operator.index(config.get("out_channels", 1))
    needed = layers * hidden * (8 * hidden + 6) + 4 * hidden * (width - hidden)
    needed += outputs * (hidden + 1)
    if flat.size != needed or min(layers, hidden) < 1:
        raise ValueError(f"it has {flat.size} weights, but its config needs {needed}")
    if model.get("sample_rate"):
        script.notes.append(f"Trained at {float(model['sample_rate']):g} Hz.")
    value = _input(script, width)
    for _ in range(layers):
        sizes = [4 * hidden * (width + hidden), 4 * hidden, hidden, hidden]
        matrix, bias, h, c, flat = np.split(flat, np.cumsum(sizes))
        weight_ih, weight_hh = np.split(matrix.reshape(4 * hidden, -1), [width], axis=1)
        weights = keras_weights([weight_ih.T, weight_hh.T, bias])
        name = script.use("lstm", f"LSTM({width}, {hidden})", weights)
        starts = f"initial_h={script.param('h0', h)}, initial_c={script.param('c0', c)}"
        value, width = script.let(f"{name}({value}, {starts})", is_pinned=True), hidden
    weights = {"weight": flat[:-outputs].reshape(outputs, hidden), "bias": flat[-outputs:]}
    return f"{script.use('head', f'Linear({hidden}, {outputs})', weights)}({value})"


_LAYERS: dict[str, Callable[[Script, Json, list[Array], str], str]] = {
    "dense": _dense,
    "time-distributed-dense": _dense,
    "gru": _recurrent,
    "lstm": _recurrent,
    "conv1d": _causal_convolution,
    "prelu": _prelu,
    "batchnorm": _batch_norm,
}
# By a key that only that format has.
_FORMATS: dict[str, Callable[[Json, Script], str]] = {
    "architecture": _neural_amp_modeler,
    "in_shape": _keras_style,
    "model_data": _guitarml,
}
