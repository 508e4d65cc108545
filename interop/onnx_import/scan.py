"""Scan: its body becomes the cell's equations, and its carried tensors become states."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx

from ...dsl.layout import Shape
from .shapes import Integers, concat, pick, squeeze, unsqueeze
from .signal import TIME, Refusal, Signal, Tensor, feature_axis, normal_axis, roles_of
from .site import Site, handles, plain_name

_CARRY = """\
# Run backwards, this carries a value to the step before.
cell $(C) {
    input new[C]
    state old[C]
    old' = new
    output y = new
}"""


@handles("Scan")
def scan(
    site: Site,
    *tensors: Tensor,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Integers | None = None,
    scan_input_directions: Integers | None = None,
    scan_output_axes: Integers | None = None,
    scan_output_directions: Integers | None = None,
) -> list[Tensor]:
    count = len(tensors) - num_scan_inputs
    ins, outs = [0] * num_scan_inputs, [0] * (len(body.output) - count)
    axes = [
        normal_axis(a, t.ndim) for a, t in zip(scan_input_axes or ins, tensors[count:], strict=True)
    ]
    is_timed = any(roles_of(t)[a] == TIME for t, a in zip(tensors[count:], axes, strict=True))
    lengths = {tensor.shape[axis] for tensor, axis in zip(tensors[count:], axes, strict=True)}
    if len(lengths) > 1:
        raise Refusal("its inputs differ in length")
    is_timed |= (
        lengths == {site.draft.sizes.get(TIME)}
        and not site.is_nested
        and not any(isinstance(tensor, Signal) for tensor in tensors[count:])
    )
    scanned = [
        (_signal(site, tensor, axis if is_timed else None), axis, bool(direction))
        for tensor, axis, direction in zip(
            tensors[count:], axes, scan_input_directions or ins, strict=True
        )
    ]
    stacked = list(
        zip(scan_output_axes or outs, map(bool, scan_output_directions or outs), strict=True)
    )
    return (_along_time if is_timed else _unrolled)(site, body, tensors[:count], scanned, stacked)


def _signal(site: Site, tensor: Tensor, time_axis: int | None = None) -> Signal:
    """A constant has no roles of its own, so its batch axis is told by its size."""
    known = [TIME if a == time_axis else role for a, role in enumerate(roles_of(tensor))]
    if not isinstance(tensor, Signal):
        guessed = site.guess_roles(tensor.shape, known, [True] * tensor.ndim)
        known = [own or role.replace(TIME, "") for own, role in zip(known, guessed, strict=True)]
    return site.spread(tensor, known)


def _along_time(
    site: Site,
    body: onnx.GraphProto,
    initials: Sequence[Tensor],
    scanned: Sequence[tuple[Signal, int, bool]],
    stacked: Sequence[tuple[int, bool]],
) -> list[Tensor]:
    reverse, site.draft.recurs = scanned[0][0].is_flipped != scanned[0][2], True
    slices = [_step(site, x, axis, direction != reverse) for x, axis, direction in scanned]
    starts = [_signal(site, initial) for initial in initials]
    if any(start.has_time for start in starts):
        raise Refusal("it carries a whole sequence")
    keys = [f"{site.outputs}.{k}" for k in range(len(starts))]
    hints = [
        site.draft.state_names.get(k, plain_name(v.name, "h"))
        for k, v in zip(keys, body.input, strict=False)
    ]
    olds = [_declare(site, *pair, reverse) for pair in zip(hints, starts, strict=True)]
    results = site.run(body, [*olds, *slices])
    outputs: list[Tensor] = []
    for key, start, old, result in zip(keys, starts, olds, results, strict=False):
        if result.shape != old.shape:
            raise Refusal("a tensor that it carries changes shape")
        new = site.spread(result, old.roles).shaped(old.held)
        if reverse:
            call = f"{old.code.partition('.')[0]}({new}, initial_old={start.shaped(old.held)})"
            new = site.script.let(call, "new", is_pinned=True)
        else:
            new = site.script.update(old.code, new)
        site.draft.starts[key] = start.carries
        outputs.append(site.let(site.last(new, reverse), old, old.held, carries=frozenset([key])))
    for result, (axis, direction) in zip(results[len(olds) :], stacked, strict=True):
        step, axis = _signal(site, result), normal_axis(axis, result.ndim + 1)
        shape = (*step.shape[:axis], site.draft.sizes[TIME], *step.shape[axis:])
        whole = step.with_axes(shape, (*step.roles[:axis], TIME, *step.roles[axis:]))
        outputs.append(replace(whole, is_flipped=direction != reverse, carries=frozenset()))
    return outputs


def _step(site: Site, x: Signal, axis: int, must_be_flipped: bool) -> Signal:
    """What the body sees of a scanned tensor."""
    if x.is_flipped != must_be_flipped:
        ports = [port for port in site.draft.inputs if port.name == x.code]
        if not (ports and site.draft.is_exact):
            raise Refusal("it scans its inputs in opposite directions")
        flipped = replace(ports[0].signal, is_flipped=not ports[0].signal.is_flipped)
        x = replace(x, code=site.draft.receive(x.code, ports[0].tensor, flipped, True).code)
    kept = [k for k in range(x.ndim) if k != axis]
    step = x.with_axes([x.shape[k] for k in kept], [x.roles[k] for k in kept])
    return replace(step, is_flipped=False, carries=frozenset())


def _declare(site: Site, hint: str, start: Signal, reverse: bool) -> Signal:
    script, held = site.script, site.draft.boundary_shape(start)
    if reverse:
        flat: Shape = (math.prod(held),)
        name = script.use(hint, site.backward(f"{script.define('Carry', _CARRY)}({flat[0]})"), {})
        return replace(start, code=f"{name}.old", held=flat, carries=frozenset())
    if start.code.startswith("zeros(") or start.code == "0.0":
        name = script.state(hint, held)
    else:
        name = script.late_state(script.name(hint), held, start.shaped(held))
    return replace(start, code=name, held=held, carries=frozenset())


def _unrolled(
    site: Site,
    body: onnx.GraphProto,
    initials: Sequence[Tensor],
    scanned: Sequence[tuple[Signal, int, bool]],
    stacked: Sequence[tuple[int, bool]],
) -> list[Tensor]:
    count = scanned[0][0].shape[feature_axis(*scanned[0][:2], "scans")]
    if count > site.draft.unrolling:
        raise Refusal(f"it runs over {count} positions that are not the graph's time axis")
    carried, steps = list(initials), []
    for k in range(count):
        slices = [
            squeeze(site, pick(site, x, {axis: [count - 1 - k if direction else k]}), axes=[axis])
            for x, axis, direction in scanned
        ]
        results = site.run(body, [*carried, *slices])
        carried = results[: len(carried)]
        steps.append(results[len(carried) :])
    for parts, (axis, direction) in zip(zip(*steps, strict=True), stacked, strict=True):
        widened = [
            unsqueeze(site, p, axes=[axis]) if isinstance(p, Signal) else np.expand_dims(p, axis)
            for p in (parts[::-1] if direction else parts)
        ]
        carried.append(concat(site, *widened, axis=axis))
    return carried
