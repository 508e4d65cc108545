"""Operators that move elements without computing with them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...dsl.ir import Array, DType
from ...dsl.layout import ceil_div
from ...runtime.pads import pad as padded
from ..operators import PAD_MODES
from ..script import literal
from .signal import (
    TIME,
    Margin,
    Refusal,
    Signal,
    Tensor,
    feature_axis,
    normal_axis,
    replaced,
    roles_of,
)
from .site import Site, handles, widened

Integers = Sequence[int]
_ENDLESS = 10**8  # exporters write "to the end" as one huge number or another


@handles("Identity")
def _identity(site: Site, x: Signal) -> Signal:
    return x


@handles("Dropout")
def _dropout(
    site: Site, x: Signal, *, ratio: float = 0.5, training_mode: bool = False, seed: int = 0
) -> list[Tensor]:
    if training_mode and ratio:
        raise Refusal("it is in training mode")
    return [x, np.broadcast_to(True, x.shape)]


@handles("Reshape")
def _reshape(site: Site, x: Signal, *, shape: Integers, allowzero: int = 0) -> Signal:
    sizes = [x.shape[a] if size == 0 and not allowzero else size for a, size in enumerate(shape)]
    if math.prod(x.shape) % max(1, abs(math.prod(sizes))) and TIME in x.roles[: len(sizes)]:
        # PyTorch writes the length of its example here, even where time is free.
        sizes[x.roles.index(TIME)] = x.shape[x.roles.index(TIME)]
    return reshape(site, x, np.broadcast_to(0, x.shape).reshape(sizes).shape)


def reshape(site: Site, x: Signal, shape: Integers) -> Signal:
    """Time and batch must each end up as an axis, or share one with the other."""
    roles, sizes = [""] * len(shape), site.draft.sizes
    for axis, role in enumerate(x.roles):
        start = math.prod(x.shape[:axis])
        for letter in role:
            stop = start * sizes[letter]
            spans = [(math.prod(shape[:a]), math.prod(shape[: a + 1])) for a in range(len(shape))]
            homes = [a for a, (low, high) in enumerate(spans) if low <= start and stop <= high]
            roles[homes[0] if homes else feature_axis(x, axis, "splits")] += letter
            start = stop
    result = x.with_axes(shape, roles)
    for axis, role in enumerate(roles):
        if role and math.prod(sizes[letter] for letter in role) != shape[axis]:
            feature_axis(result, axis, "mixes features into")
    # An axis of the right size may still hold other elements than before.
    if any(_position(x, letter, site) != _position(result, letter, site) for letter in sizes):
        raise Refusal("it mixes features into the time or batch axis")
    return result


def _position(x: Signal, letter: str, site: Site) -> int | None:
    for axis, role in enumerate(x.roles):
        if letter in role:
            earlier = [site.draft.sizes[other] for other in role[: role.index(letter)]]
            return math.prod([*x.shape[:axis], *earlier])
    return None


@handles("Flatten")
def _flatten(site: Site, x: Signal, *, axis: int = 1) -> Signal:
    return reshape(site, x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@handles("Squeeze")
def squeeze(site: Site, x: Signal, *, axes: Integers | None = None) -> Signal:
    units = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = units if axes is None else [feature_axis(x, axis, "drops") for axis in axes]
    if not set(dropped) <= set(units):
        raise Refusal(f"it drops an axis of several elements from {list(x.shape)}")
    kept = [axis for axis in range(x.ndim) if axis not in dropped]
    return x.with_axes([x.shape[axis] for axis in kept], [x.roles[axis] for axis in kept])


@handles("Unsqueeze")
def unsqueeze(site: Site, x: Signal, *, axes: Integers) -> Signal:
    shape, roles, added = list(x.shape), list(x.roles), np.ravel(axes)
    for axis in sorted(normal_axis(axis, x.ndim + len(added)) for axis in added):
        shape.insert(axis, 1)
        roles.insert(axis, "")
    return x.with_axes(shape, roles)


@handles("Transpose")
def transpose(site: Site, x: Signal, *, perm: Integers | None = None) -> Signal:
    order = range(x.ndim)[::-1] if perm is None else [normal_axis(a, x.ndim) for a in perm]
    if sorted(order) != list(range(x.ndim)):
        raise Refusal(f"{list(order)} is no order of {x.ndim} axes")
    result = x.with_axes([x.shape[axis] for axis in order], [x.roles[axis] for axis in order])
    wide = x.wide_axes()
    inner = [wide.index(axis) for axis in order if axis in wide]
    if inner == sorted(inner):
        return result
    code = f"transpose({x.along(wide)}{'' if inner == [1, 0] else f', {inner}'})"
    return site.let(code, result, tuple(x.shape[wide[k]] for k in inner), carries=x.carries)


@handles("Expand")
def expand(site: Site, x: Signal, *, shape: Integers) -> Signal:
    sizes = np.broadcast_shapes(x.shape, tuple(shape))
    wide = widened(x, len(sizes))
    roles = site.guess_roles(sizes, roles_of(wide), [size == 1 for size in wide.shape])
    result = site.spread(wide, roles)
    if result.features == result.with_axes(sizes, roles).features:
        return replace(
            result, shape=sizes, carries=x.carries if sizes == wide.shape else frozenset()
        )
    return site.apply("a + b", result, np.broadcast_to(np.float32(0), sizes), dtype=x.dtype)


@handles("Tile")
def _tile(site: Site, x: Signal, *, repeats: Integers) -> Signal:
    for axis, count in enumerate(repeats):
        if x.shape[axis] == 1:
            x = expand(site, x, shape=replaced(x.shape, axis, count))
        elif count != 1:
            x = concat(site, *[x] * count, axis=axis)
    return x


@handles("Concat")
def concat(site: Site, *parts: Tensor, axis: int) -> Signal:
    signals = site.align([part for part in parts if part.shape[axis]])
    if len(signals) == 1:
        return signals[0]
    axis = feature_axis(signals[0], axis, "joins tensors along")
    length = sum(signal.shape[axis] for signal in signals)
    like = replace(signals[0], shape=replaced(signals[0].shape, axis, length))
    wide = like.wide_axes()
    held = tuple(like.shape[a] for a in wide)
    code = f"concat({', '.join(s.along(wide) for s in signals)}{axis_keyword(wide, axis)})"
    if axis == wide[0] and all(len(signal.held) == 1 for signal in signals):
        code, held = f"concat({', '.join(s.code for s in signals)})", (math.prod(held),)
    carried = [signal.carries for signal in signals]
    carries = frozenset[str]().union(*carried) if all(carried) else frozenset()
    dtype = max(signal.dtype for signal in signals)
    return site.let(code, like, held, carries=carries, dtype=dtype)


def axis_keyword(wide: Sequence[int], *axes: int) -> str:
    inner = [wide.index(axis) for axis in axes]
    return "" if inner == [len(wide) - 1] else f", axis={inner[0] if len(inner) == 1 else inner}"


@handles("Split")
def _split(
    site: Site, x: Signal, *, axis: int = 0, split: Integers | None = None, num_outputs: int = 0
) -> list[Signal]:
    axis, count = feature_axis(x, axis, "splits"), num_outputs or len(site.outputs)
    length, wide = x.shape[axis], x.wide_axes(axis)
    most = ceil_div(length, count)
    sizes = [min(most, length - k * most) for k in range(count)] if split is None else list(split)
    if len(sizes) == 1:
        return [x]
    parts = len(sizes) if len(set(sizes)) == 1 else sizes
    code = f"split({x.along(wide)}, {parts}{axis_keyword(wide, axis)})"
    names = site.script.unpack(code, ["part"] * len(sizes))
    shapes = [replaced(x.shape, axis, size) for size in sizes]
    return [
        replace(x, code=name, shape=shape, held=tuple(shape[a] for a in wide))
        for name, shape in zip(names, shapes, strict=True)
    ]


@handles("Slice")
def _slice(
    site: Site,
    x: Signal,
    *,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Integers | None = None,
) -> Signal:
    picks: dict[int, range] = {}
    for k, axis in enumerate(range(len(starts)) if axes is None else axes):
        axis, step = normal_axis(axis, x.ndim), 1 if steps is None else steps[k]
        # Going backwards, ONNX clamps the start to the first element; Python would give nothing.
        start = max(starts[k], -x.shape[axis])
        picked = range(x.shape[axis])[start : ends[k] : step]
        beyond = [n for n in (starts[k], ends[k]) if x.shape[axis] + 1 < abs(n) < _ENDLESS]
        if beyond and site.draft.free.intersection(x.roles[axis]):
            raise Refusal(f"it cuts a free axis at {beyond[0]}")
        if x.roles[axis] == TIME:
            x = _slice_time(site, x, axis, picked)
        elif picked != range(x.shape[axis]):
            picks[feature_axis(x, axis, "slices")] = picked
    if x.margin:
        raise Refusal("it changes the number of steps")
    return pick(site, x, picks)


def _slice_time(site: Site, x: Signal, axis: int, picked: range) -> Signal:
    steps = range(x.margin.before, x.shape[axis] - x.margin.after)
    x = replace(x, shape=replaced(x.shape, axis, len(steps)), margin=Margin())
    if picked in (steps, steps[::-1]):
        return replace(x, is_flipped=x.is_flipped != (picked != steps))
    if picked not in (steps[:1], steps[-1:]):
        raise Refusal("it picks other steps than all, the first or the last")
    code = site.last(x.code, reverse=(picked == steps[:1]) != x.is_flipped)
    like = x.with_axes(replaced(x.shape, axis, 1), [r.replace(TIME, "") for r in x.roles])
    return site.let(code, like, x.held, is_flipped=False)


def pick(site: Site, x: Signal, picks: dict[int, Any]) -> Signal:
    """A range of positions along some axes, or a list of them along one."""
    if not picks:
        return x
    shape = tuple(len(picks[a]) if a in picks else size for a, size in enumerate(x.shape))
    wide = x.wide_axes(*picks)
    subscripts = [_subscript(picks.get(a, range(x.shape[a])), x.shape[a]) for a in wide]
    while subscripts[-1:] == [":"] and subscripts[1:]:
        subscripts.pop()
    held = tuple(shape[axis] for axis in wide if shape[axis] != 1)
    code = f"{x.along(wide)}[{', '.join(subscripts)}]"
    return site.let(code, x, held, shape=shape, carries=x.carries)


def _subscript(positions: Sequence[int], length: int) -> str:
    if len(positions) < 2:
        return str(positions[0]) if positions else ":0"
    first, step = positions[0], positions[1] - positions[0]
    stop = positions[-1] + (1 if step > 0 else -1)
    if not step or list(positions) != list(range(first, stop, step)):
        return str(list(positions))
    bounds = f"{first or ''}:{stop if 0 <= stop < length else ''}"
    return bounds if step == 1 else f"{bounds}:{step}"


@handles("Gather")
def _gather(site: Site, data: Tensor, indices: Tensor, *, axis: int = 0) -> Signal:
    axis = normal_axis(axis, data.ndim)
    if isinstance(indices, Signal):
        return _look_up(site, data, indices, axis)
    assert isinstance(data, Signal)
    positions = [range(data.shape[axis])[index] for index in indices.ravel().tolist()]
    if data.roles[axis] == TIME and len(positions) == 1:
        picked = _slice_time(site, data, axis, range(positions[0], positions[0] + 1))
    else:
        picked = pick(site, data, {feature_axis(data, axis, "picks along"): positions})
    roles = (*picked.roles[:axis], *[""] * indices.ndim, *picked.roles[axis + 1 :])
    return picked.with_axes(replaced(data.shape, axis, *indices.shape), roles)


def _look_up(site: Site, data: Tensor, indices: Signal, axis: int) -> Signal:
    table = site.spread(data, roles_of(data))
    feature_axis(table, axis, "looks up computed positions along")
    roles = (*table.roles[:axis], *indices.roles, *table.roles[axis + 1 :])
    if any("".join(roles).count(role) > 1 for role in "TN"):
        raise Refusal("it pairs different steps or sequences with each other")
    wide, index = table.wide_axes(axis), indices.along(indices.wide_axes())
    row = site.script.let(f"int(where({index} < 0, {index} + {data.shape[axis]}, {index}))", "row")
    like = (table if table.has_time else indices).with_axes(
        replaced(data.shape, axis, *indices.shape), roles
    )
    code = f"{table.along(wide)}[{':, ' * wide.index(axis)}{row}]"
    held = tuple(size for size in like.features if size != 1)
    return site.let(code, like, held, dtype=table.dtype)


@handles("OneHot")
def _one_hot(site: Site, x: Signal, depth: Tensor, values: Tensor, *, axis: int = -1) -> Signal:
    if isinstance(depth, Signal) or isinstance(values, Signal):
        raise Refusal("its depth and values must be constant")
    count, x = int(depth.item()), unsqueeze(site, x, axes=[axis])
    sizes = replaced([1] * x.ndim, normal_axis(axis, x.ndim), count)
    positions = Signal(f"arange({count})", (count,), sizes, ("",) * x.ndim, DType.INT)
    is_hot = site.apply(f"where(a < 0, int(a) + {count}, int(a)) == b", x, positions)
    return site.apply("where(a, b, c)", is_hot, values[1, ...], values[0, ...])


def pad_widths(rank: int, pads: Integers, axes: Integers | None) -> list[tuple[int, int]]:
    """ONNX's flat list, as a pair for every axis."""
    listed = range(rank) if axes is None else [normal_axis(axis, rank) for axis in axes]
    pairs = zip(pads[: len(listed)], pads[len(listed) :], strict=True)
    widths = dict(zip(listed, pairs, strict=True))
    return [widths.get(axis, (0, 0)) for axis in range(rank)]


@handles("Pad")
def pad(
    site: Site,
    x: Signal,
    *,
    pads: Integers,
    value: Any = 0,
    axes: Integers | None = None,
    mode: str = "constant",
) -> Signal:
    fill = np.asarray(value, np.float32 if x.dtype == DType.REAL else int).reshape(())
    border = PAD_MODES[mode] + f"({literal(fill).strip('()')})" * (mode == "constant")
    for axis, (before, after) in enumerate(pad_widths(x.ndim, pads, axes)):
        if not (before or after):
            continue
        shape = replaced(x.shape, axis, x.shape[axis] + before + after)
        if x.roles[axis] == TIME and mode == "constant" and not fill and min(before, after) >= 0:
            x = replace(x, shape=shape, margin=Margin(before, after, True), carries=frozenset())
            continue
        wide = x.wide_axes(feature_axis(x, axis, "pads"))
        sides = f"before left by {border}, after right by {border}"
        text = f"pad $(left, right) {{ axis {wide.index(axis) - len(wide)}: {sides} }}"
        name = site.script.define(f"{PAD_MODES[mode].title()}Pad", text)
        code = f"{name}({before}, {after})({x.along(wide)})"
        x = site.let(code, x, tuple(shape[a] for a in wide), shape=shape)
    return x


def pad_array(
    x: Array,
    *,
    pads: Integers,
    value: Any = 0,
    axes: Integers | None = None,
    mode: str = "constant",
) -> Array:
    widths = pad_widths(x.ndim, pads, axes)
    if not np.any(widths):
        return x
    return padded(
        x, widths, PAD_MODES[mode], np.reshape(value, ())[()] if mode == "constant" else 0
    )
