"""Matrix products, convolutions and pooling."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...dsl.ir import Array
from .arithmetic import real, reduce
from .shapes import Integers, pad, squeeze, transpose, unsqueeze
from .signal import TIME, Margin, Refusal, Signal, Tensor, feature_axis
from .site import Site, handles

_AHEAD = """\
# Run backwards, this looks ahead.
cell $(C, steps) {
    input x[C]
    output y = delay(x, steps)
}"""


def einsum(site: Site, operands: Sequence[tuple[Tensor, str]], result: str) -> Signal:
    """A sum of products of two tensors, each with a letter for each of its axes."""
    letters = "".join(dict.fromkeys(result + "".join(own for _, own in operands)))
    first, second = (_arranged(site, tensor, own, letters) for tensor, own in operands)
    summed = range(len(result), len(letters))
    product = _matrix_times_vector(site, first, second, summed)
    product = product or _matrix_times_vector(site, second, first, summed)
    product = product or reduce(site, "sum", site.apply("a * b", first, second), summed)
    return squeeze(site, product, axes=summed)


def _arranged(site: Site, tensor: Tensor, own: str, letters: str) -> Tensor:
    order = [own.index(letter) for letter in letters if letter in own]
    missing = [axis for axis, letter in enumerate(letters) if letter not in own]
    if len(order) != tensor.ndim:
        raise Refusal("it takes a diagonal, or its letters do not fit its inputs")
    if isinstance(tensor, Signal):
        return unsqueeze(site, transpose(site, tensor, perm=order), axes=missing)
    return np.expand_dims(tensor.transpose(order), missing)


def _matrix_times_vector(site: Site, matrix: Tensor, x: Tensor, summed: range) -> Signal | None:
    if isinstance(matrix, Signal) or not isinstance(x, Signal):
        return None
    kept = range(summed.start)
    if (
        any(x.roles[a] or x.shape[a] != matrix.shape[a] for a in summed)
        or any(x.shape[a] != 1 and matrix.shape[a] != 1 for a in kept)
        or any(axis in kept for axis in x.wide_axes())
    ):
        return None
    rows, columns = math.prod(matrix.shape[: summed.start]), math.prod(x.features)
    code = f"{site.constant(matrix.reshape(rows, columns))} @ {x.shaped((columns,))}"
    shape = (*(max(x.shape[a], matrix.shape[a]) for a in kept), *[1] * len(summed))
    return site.let(code, x, (rows,), shape=shape)


@handles("MatMul")
def _matmul(site: Site, a: Tensor, b: Tensor) -> Signal:
    if a.shape[-1] != b.shape[max(-2, -b.ndim)]:
        raise Refusal(f"it cannot multiply {list(a.shape)} by {list(b.shape)}")
    left, right = "ik" if a.ndim > 1 else "k", "kj" if b.ndim > 1 else "k"
    return _einsum(site, a, b, equation=f"...{left},...{right}->...{left[:-1]}{right[1:]}")


@handles("Einsum")
def _einsum(site: Site, *tensors: Tensor, equation: str) -> Signal:
    terms, arrow, result = equation.replace(" ", "").partition("->")
    if len(tensors) > 2:
        raise Refusal("it has more than two inputs")
    if not arrow:
        result = "..." + "".join(sorted(c for c in re.findall(r"\w", terms) if terms.count(c) == 1))
    pairs = list(zip(tensors, terms.split(","), strict=True))
    extras = [tensor.ndim - len(own.replace("...", "")) for tensor, own in pairs]
    digits = "9876543210"
    operands = [
        (tensor, own.replace("...", digits[len(digits) - extra :]))
        for (tensor, own), extra in zip(pairs, extras, strict=True)
    ]
    operands += [(np.ones((), np.float32), "")] * (2 - len(operands))
    return einsum(site, operands, result.replace("...", digits[len(digits) - max(extras) :]))


@handles("Gemm")
def _gemm(
    site: Site,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Signal:
    is_vector = isinstance(a, Signal) and not a.roles[-1] and set(a.wide_axes()) <= {a.ndim - 1}
    if is_vector and not transA and isinstance(a, Signal) and not isinstance(b, Signal):
        weight = (b if transB else b.T) * np.asarray(alpha, b.dtype)
        width, depth = weight.shape
        if isinstance(c, np.ndarray) and c.size == width and c.shape[-1:] == (width,):
            weights = {"weight": weight, "bias": beta * c.ravel()}
            name = site.use(f"Linear({depth}, {width})", weights, "linear")
            shape = (*a.shape[:-1], width)
            return site.let(f"{name}({a.shaped((depth,))})", a, (width,), shape=shape)
    left, right = "ki" if transA and a.ndim > 1 else "k", "jk" if transB else "kj"
    product = _einsum(site, a, b, equation=f"...{left},{right}->...{left[1:]}j")
    code = "a" if alpha == 1 else f"{real(alpha)} * a"
    if c is None or not beta:
        return site.apply(code, product)
    return site.apply(f"{code} + {'b' if beta == 1 else f'{real(beta)} * b'}", product, c)


@dataclass(frozen=True)
class _Window:
    """How a kernel moves along the one axis that it moves along."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1


def _window(
    site: Site,
    x: Signal,
    kernel_shape: Integers,
    strides: Integers | None = None,
    dilations: Integers | None = None,
    pads: Integers | None = None,
    auto_pad: str = "NOTSET",
) -> tuple[Signal, _Window, list[int]]:
    """The input as (batch, channels, length), its window, and the axes that were dropped."""
    count = x.ndim - 2
    ones, pads = [1] * count, [0] * 2 * count if pads is None else pads
    windows = [
        _Window(kernel_shape[k], (strides or ones)[k], (dilations or ones)[k], *pads[k::count])
        for k in range(count)
    ]
    moving = [k for k, w in enumerate(windows) if x.shape[k + 2] + w.before + w.after > 1]
    if len(moving) > 1:
        raise Refusal("only windows along one axis are supported")
    (axis,) = moving or [0]
    window, dropped = windows[axis], [k + 2 for k in range(count) if k != axis]
    x = squeeze(site, x, axes=dropped)
    if auto_pad.startswith("SAME"):
        total = max(0, window.span - 1 - (x.shape[2] - 1) % window.stride)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        window = replace(window, before=before, after=total - before)
    feature_axis(x, 1, "takes as its channels")
    return x, window, dropped


def _patches(site: Site, x: Signal, window: _Window, fill: float = 0) -> Signal:
    """As (batch, channels, positions, kernel)."""
    if x.roles[2] == TIME:
        return _taps(site, x, window, fill)
    if x.margin:
        raise Refusal("it changes the number of steps")
    x = pad(site, x, pads=[window.before, window.after], axes=[2], value=fill)
    wide = x.wide_axes(feature_axis(x, 2, "slides along"))
    shape = (*x.shape[:2], (x.shape[2] - window.span) // window.stride + 1, window.size)
    code = f"windows({x.along(wide)}, {window.span}, {window.stride})"
    code += f"[..., ::{window.dilation}]" * (window.dilation > 1)
    held = (*(shape[axis] for axis in wide), window.size)
    return site.let(code, x.with_axes(shape, (*x.roles, "")), held)


def _taps(site: Site, x: Signal, window: _Window, fill: float) -> Signal:
    """Along time, the kernel reads delayed values."""
    before, after = window.before + x.margin.before, window.after + x.margin.after
    # The step whose window ends on it keeps its place, unless that would leave too few.
    lag = min(before, window.span - 1)
    margin = Margin(before - lag, after - (window.span - 1 - lag))
    if window.stride > 1 or margin.after < 0 or (x.margin and not x.margin.is_zero):
        raise Refusal("it changes the number of steps")
    if fill and (before or after):
        raise Refusal("it pads the time axis with other values than zeros")
    count = math.prod(x.features)
    value = site.script.let(x.shaped((count,)), site.hint)
    taps = []
    for k in range(window.size):
        delay = (lag - k * window.dilation) * (-1 if x.is_flipped else 1)
        if delay < 0:
            cell = site.backward(f"{site.script.define('Delay', _AHEAD)}({count}, {-delay})")
            taps.append(
                site.script.let(f"{site.script.use('ahead', cell, {})}({value})", "v", True)
            )
        else:
            taps.append(f"delay({value}, {delay})" if delay else value)
    steps = site.draft.sizes[TIME] + margin.before + margin.after
    shape = (*x.shape[:2], window.size, steps)
    like = replace(x, shape=shape, roles=(*x.roles[:2], "", TIME), margin=margin)
    code = f"transpose([{', '.join(taps)}])" if taps[1:] else taps[0]
    held = (count, window.size) if taps[1:] else (count,)
    return transpose(site, site.let(code, like, held), perm=[0, 1, 3, 2])


@handles("Conv")
def _conv(
    site: Site,
    x: Signal,
    weight: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Integers | None = None,
    group: int = 1,
    kernel_shape: Integers | None = None,
    pads: Integers | None = None,
    strides: Integers | None = None,
) -> Signal:
    kernel = kernel_shape or weight.shape[2:]
    x, window, dropped = _window(site, x, kernel, strides, dilations, pads, auto_pad)
    weight = weight.reshape(*weight.shape[:2], window.size)
    is_plain = group == window.dilation == 1 and not (x.roles[2] or x.margin or 0 in x.wide_axes())
    result = (_library_conv if is_plain else _spelt_conv)(site, x, window, weight, bias)
    return unsqueeze(site, result, axes=dropped)


def _library_conv(
    site: Site, x: Signal, window: _Window, weight: Array, bias: Array | None
) -> Signal:
    width, depth, size = weight.shape
    padding = min(window.before, window.after)
    x = pad(site, x, pads=[window.before - padding, window.after - padding], axes=[2])
    options = f", stride = {window.stride}" * (window.stride > 1)
    options += f", padding = {padding}" * (padding > 0) + ", use_bias = false" * (bias is None)
    weights = {"weight": weight} | ({} if bias is None else {"bias": bias})
    name = site.use(f"Conv1d({depth}, {width}, {size}{options})", weights, "conv")
    held = (width, (x.shape[2] + 2 * padding - size) // window.stride + 1)
    return site.let(f"{name}({x.shaped(x.shape[1:])})", x, held, shape=(x.shape[0], *held))


def _spelt_conv(
    site: Site, x: Signal, window: _Window, weight: Array, bias: Array | None
) -> Signal:
    patches = transpose(site, _patches(site, x, window), perm=[0, 2, 1, 3])
    groups, (batch, count) = x.shape[1] // weight.shape[1], patches.shape[:2]
    patches = patches.with_axes((batch, count, groups, weight[0].size), patches.roles)
    weights = weight.reshape(groups, -1, weight[0].size)
    result = einsum(site, [(weights, "gok"), (patches, "blgk")], "bgol")
    roles = (result.roles[0], "", result.roles[3])
    result = replace(result.with_axes((batch, len(weight), count), roles), margin=patches.margin)
    if bias is not None:
        result = site.apply("a + b", result, bias[:, None])
    return replace(result, margin=patches.margin)


@handles("MaxPool", "AveragePool")
def _pool(
    site: Site,
    x: Signal,
    *,
    kernel_shape: Integers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Integers | None = None,
    pads: Integers | None = None,
    storage_order: int = 0,
    strides: Integers | None = None,
) -> Signal:
    """`storage_order` concerns the output of indices, which is refused."""
    x, window, dropped = _window(site, x, kernel_shape, strides, dilations, pads, auto_pad)
    is_max, padding = site.operator == "MaxPool", window.before + window.after
    if ceil_mode and (x.shape[2] + padding - window.span) % window.stride:
        raise Refusal("its last window is cut short (ceil_mode)")
    if padding and not (is_max or count_include_pad):
        raise Refusal("it leaves its padding out of the average")
    patches = _patches(site, x, window, -math.inf if is_max else 0)
    result = squeeze(site, reduce(site, "max" if is_max else "mean", patches, [3]), axes=[3])
    return unsqueeze(site, result, axes=dropped)
