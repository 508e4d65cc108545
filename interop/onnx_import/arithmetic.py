"""Element-wise operators, reductions and normalisations."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from ...dsl.ir import DType
from ..operators import FORMULAS, PREDICATES, REDUCTIONS, substituted
from ..script import literal
from .shapes import Integers, axis_keyword, squeeze, unsqueeze
from .signal import TIME, Refusal, Signal, Tensor, dtype_of, feature_axis, normal_axis, roles_of
from .site import Site, handles

# A function of each element, a plain reduction, then a function of its result.
_REDUCTIONS = {
    **{spelling.onnx: ("a", spelling.cell, "a") for spelling in REDUCTIONS.values()},
    "ReduceMean": ("a", "mean", "a"),
    "ReduceL1": ("abs(a)", "sum", "a"),
    "ReduceL2": ("a * a", "sum", "sqrt(a)"),
    "ReduceSumSquare": ("a * a", "sum", "a"),
    "ReduceLogSum": ("a", "sum", "log(a)"),
}
# How a state takes in each step, and where it starts.
_RUNNING = {
    "sum": ("a + b", "0"),
    "max": ("maximum(a, b)", "-inf"),
    "min": ("minimum(a, b)", "inf"),
}
_CASTS = {DType.BOOL: "a != 0", DType.INT: "int(a)", DType.REAL: "1.0 * a"}
_TANH_GELU = "0.5 * a * (1 + tanh(sqrt(2 / pi) * (a + 0.044715 * a ** 3)))"


def real(value: float) -> str:
    """An attribute, with no more digits than it was stored with."""
    return literal(np.float32(value))


def formula(operator: str, **attributes: float) -> str:
    entry = FORMULAS[operator]
    for name in attributes.keys() - entry.attributes.keys():
        raise Refusal(f"its attribute {name} is not supported")
    values = {name: real(value) for name, value in (entry.attributes | attributes).items()}
    return substituted(entry.code, **values)


@handles(*FORMULAS)
def _element_wise(site: Site, *tensors: Tensor, **attributes: float) -> Tensor:
    code = formula(site.operator, **attributes)
    dtype = DType.BOOL if site.operator in PREDICATES else dtype_of(tensors[-1])
    if site.operator in ("Sum", "Min", "Max"):
        ordered = sorted(tensors, key=lambda tensor: not isinstance(tensor, Signal))
        return functools.reduce(functools.partial(site.apply, code), ordered)
    if site.operator in ("Div", "Pow"):
        dtype = dtype_of(tensors[0])
        code = f"int({code})" if dtype == DType.INT else code
    return site.apply(code, *tensors, dtype=dtype)


@handles("Mean")
def _mean(site: Site, *tensors: Tensor) -> Signal:
    return site.apply(f"a / {len(tensors)}", _element_wise(replace(site, operator="Sum"), *tensors))


@handles("Mod")
def _mod(site: Site, a: Tensor, b: Tensor, *, fmod: int = 0) -> Signal:
    return site.apply("sign(a) * (abs(a) % abs(b))" if fmod else "a % b", a, b)


@handles("Gelu")
def _gelu(site: Site, x: Signal, *, approximate: str = "none") -> Signal:
    return site.apply({"none": "gelu(a)", "tanh": _TANH_GELU}[approximate], x)


@handles("Clip")
def _clip(site: Site, x: Signal, *, min: Any = None, max: Any = None) -> Signal:
    for function, bound in (("maximum", min), ("minimum", max)):
        if bound is not None:
            x = site.apply(f"{function}(a, b)", x, np.reshape(bound, ()), dtype=x.dtype)
    return x


@handles("Cast")
def _cast(site: Site, x: Signal, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """`saturate` and `round_mode` concern the 8-bit floats alone, which are refused."""
    target = onnx.helper.tensor_dtype_to_np_dtype(to)
    if target not in (np.float32, np.float64, np.int32, np.int64, np.bool_):
        raise Refusal(f"it rounds to {target}")
    return _cast_like(site, x, np.zeros((), target))


@handles("CastLike")
def _cast_like(site: Site, x: Tensor, like: Tensor, *, saturate: int = 1) -> Tensor:
    dtype = dtype_of(like)
    if dtype == dtype_of(x):
        return x
    if not isinstance(x, Signal):
        return x.astype({DType.BOOL: bool, DType.INT: int, DType.REAL: float}[dtype])
    return site.apply(_CASTS[dtype], x, dtype=dtype)


def reduce(site: Site, function: str, x: Signal, axes: Integers) -> Signal:
    """Keeps the reduced axes."""
    axes = sorted(normal_axis(axis, x.ndim) for axis in axes)
    timed = [axis for axis in axes if x.roles[axis] == TIME]
    wide = x.wide_axes()
    inner = [a for a in axes if a not in timed and feature_axis(x, a, "reduces") in wide]
    if inner:
        code = f"{function}({x.along(wide)}{axis_keyword(wide, *inner)})"
        shape = tuple(1 if axis in inner else size for axis, size in enumerate(x.shape))
        x = site.let(code, x, tuple(shape[a] for a in wide if a not in inner), shape=shape)
    if not timed:
        return x
    code = site.last(_running(site, "sum" if function == "mean" else function, x), False)
    if function == "mean":
        code += " / " + site.last(f"{site.clock()} + 1", False)
    shape = tuple(1 if axis in timed else size for axis, size in enumerate(x.shape))
    like = x.with_axes(shape, [role.replace(TIME, "") for role in x.roles])
    return site.let(code, like, x.held, is_flipped=False)


def _running(site: Site, function: str, x: Signal) -> str:
    combine, start = _RUNNING[function]
    state = site.script.state(f"running_{function}", x.held, f" = {start}")
    return site.script.update(state, substituted(combine, a=state, b=x.code))


@handles(*_REDUCTIONS, "ReduceLogSumExp")
def _reduce(
    site: Site,
    x: Signal,
    *,
    axes: Integers | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Signal:
    if axes is None or not len(axes):
        axes = [] if noop_with_empty_axes else range(x.ndim)
    if site.operator == "ReduceLogSumExp":
        top = reduce(site, "max", x, axes)
        total = reduce(site, "sum", site.apply("exp(a - b)", x, top), axes)
        result = site.apply("log(a) + b", total, top)
    else:
        before, function, after = _REDUCTIONS[site.operator]
        result = site.apply(after, reduce(site, function, site.apply(before, x), axes))
        if x.dtype == DType.INT and function == "mean":
            result = site.apply("int(a)", result)
    return result if keepdims else squeeze(site, result, axes=axes)


@handles("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(site: Site, x: Signal) -> Signal:
    return reduce(site, "max" if "Max" in site.operator else "mean", x, range(2, x.ndim))


@handles("ArgMax", "ArgMin")
def _argmax(
    site: Site, x: Signal, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Signal:
    axis = feature_axis(x, axis, "searches along")
    wide = x.wide_axes(axis)
    value = "-" * (site.operator == "ArgMin") + x.along(wide)
    value += f"[{':, ' * wide.index(axis)}::-1]" * select_last_index
    code = (
        f"{x.shape[axis] - 1} - " * select_last_index + f"argmax({value}{axis_keyword(wide, axis)})"
    )
    shape = tuple(1 if a == axis else size for a, size in enumerate(x.shape))
    held = tuple(shape[a] for a in wide if a != axis)
    result = site.let(code, x, held, shape=shape, dtype=DType.INT)
    return result if keepdims else squeeze(site, result, axes=[axis])


@handles("GatherElements")
def _gather_elements(site: Site, x: Tensor, indices: Tensor, *, axis: int = 0) -> Signal:
    """As a masked sum, which also serves along time."""
    axis, wanted = normal_axis(axis, x.ndim), site.spread(indices, roles_of(indices))
    count = x.shape[feature_axis(wanted, axis, "has its indices along")]
    is_timed = roles_of(x)[axis] == TIME
    length = f"({site.last(site.clock(), False)} + 1)" if is_timed else count
    wanted = site.apply(f"where(a < 0, a + {length}, a)", wanted)
    positions = np.arange(count).reshape(-1, *[1] * (x.ndim - axis - 1))
    options = unsqueeze(site, site.spread(x, roles_of(x)), axes=[axis])
    wanted = unsqueeze(site, wanted, axes=[axis + 1])
    chosen = site.apply("where(a == b, c, 0)", wanted, positions, options, dtype=options.dtype)
    return squeeze(site, reduce(site, "sum", chosen, [axis + 1]), axes=[axis + 1])


@handles("CumSum")
def _cumsum(site: Site, x: Signal, *, axis: Any, exclusive: int = 0, reverse: int = 0) -> Signal:
    axis = normal_axis(np.ravel(axis)[0], x.ndim)
    if x.roles[axis] == TIME and x.is_flipped == bool(reverse):
        result = site.let(_running(site, "sum", x), x, x.held)
    else:
        wide = x.wide_axes(feature_axis(x, axis, "sums backwards along"))
        flip = f"[{':, ' * wide.index(axis)}::-1]" * reverse
        code = f"cumsum({x.along(wide)}{flip}{axis_keyword(wide, axis)}){flip}"
        result = site.let(code, x, tuple(x.shape[a] for a in wide))
    return site.apply("a - b", result, x) if exclusive else result


def _along_last(site: Site, template: str, x: Signal, axes: Sequence[int]) -> Signal | None:
    """A function of the library, if `axes` are the value's last ones."""
    wide = x.wide_axes(*axes)
    if wide[-len(axes) :] != list(axes):
        return None
    held = (*(x.shape[a] for a in wide[: -len(axes)]), math.prod(x.shape[a] for a in axes))
    return site.let(template.format(x.shaped(held)), x, held)


@handles("Softmax", "LogSoftmax")
def _softmax(site: Site, x: Signal, *, axis: int | None = None) -> Signal:
    if site.draft.opset >= 13:
        axes = [normal_axis(-1 if axis is None else axis, x.ndim)]
    else:  # it used to flatten everything from the axis on
        axes = list(range(normal_axis(1 if axis is None else axis, x.ndim), x.ndim))
    is_log = site.operator == "LogSoftmax"
    if result := _along_last(site, "log_softmax({})" if is_log else "softmax({})", x, axes):
        return result
    shifted = site.apply("a - b", x, reduce(site, "max", x, axes))
    powers = site.apply("exp(a)", shifted)
    total = reduce(site, "sum", powers, axes)
    return (
        site.apply("a - log(b)", shifted, total) if is_log else site.apply("a / b", powers, total)
    )


@handles("LayerNormalization", "RMSNormalization")
def _normalise(
    site: Site,
    x: Signal,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Signal]:
    """`stash_type` asks for at least float32 inside, which always holds."""
    axes = range(normal_axis(axis, x.ndim), x.ndim)
    mean = reduce(site, "mean", x, axes)
    function = "rms_norm" if site.operator == "RMSNormalization" else "layer_norm"
    centred = x if function == "rms_norm" else site.apply("a - b", x, mean)
    variance = reduce(site, "mean", site.apply("a * a", centred), axes)
    inverse = site.apply(f"rsqrt(a + {real(epsilon)})", variance)
    unit = _along_last(site, f"{function}({{}}, eps={real(epsilon)})", x, axes)
    result = site.apply("a * b", unit or site.apply("a * b", centred, inverse), scale)
    return [result if bias is None else site.apply("a + b", result, bias), mean, inverse]


@handles("InstanceNormalization")
def _instance_norm(
    site: Site, x: Signal, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Signal:
    scale, bias = (_by_channel(site, vector, x) for vector in (scale, bias))
    return _normalise(site, x, scale, bias, axis=2, epsilon=epsilon)[0]


@handles("BatchNormalization")
def _batch_norm(
    site: Site,
    x: Signal,
    *vectors: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Signal:
    """TensorFlow writes a layer norm as this, with statistics that it computes."""
    if training_mode or any(site.outputs[1:]):
        raise Refusal("it is in training mode")
    scale, bias, mean, variance = (_by_channel(site, vector, x) for vector in vectors)
    gain = site.apply(f"a * rsqrt(b + {real(epsilon)})", scale, variance)
    return site.apply("a * b + c", site.apply("a - b", x, mean), gain, bias)


def _by_channel(site: Site, vector: Tensor, x: Signal) -> Signal:
    return unsqueeze(site, site.spread(vector, x.roles[1:2]), axes=range(1, x.ndim - 1))
