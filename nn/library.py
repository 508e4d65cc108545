"""The operators `cellc::forward` and `cellc::backward`, for torch.compile and other tracers.

An operator takes only tensors and plain values, so a graph is named by a digest of its program.
Its lists hold the tensors that are present, and a list of flags says which those are.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..codegen.program import Program
from ..dsl.ir import Graph
from ..runtime.kernel import describe_program
from ..runtime.signature import Extent
from .tensors import Tensors
from .transforms import refuse_second_gradient
from .variant import Choices, Variant

_GRAPHS: dict[str, Graph] = {}


def register(graph: Graph, program: Program) -> str:
    key = hashlib.sha256(describe_program(program).encode()).hexdigest()[:32]
    _GRAPHS.setdefault(key, graph)
    return key


@functools.lru_cache(64)
def variants(key: str) -> Callable[[Choices], Variant]:
    """Modules of one cell share these, and with them their buffers."""
    if key not in _GRAPHS:
        raise LookupError("this graph uses a cell that no module of this process was made from")
    return functools.cache(functools.partial(Variant, _GRAPHS[key]))


def run(
    key: str, choices: Choices, tensors: Tensors, lengths: Tensor | None, extent: Extent
) -> list[Tensor]:
    present, flags = _present(tensors)
    needed = [*choices.needed] or [False] * len(flags)
    return forward(present, lengths, flags, needed, key, *choices[:4], *extent)  # type: ignore[no-any-return]


@torch.library.custom_op("cellc::forward", mutates_args=())
def forward(
    tensors: list[Tensor],
    lengths: Tensor | None,
    present: list[bool],
    needed: list[bool],
    key: str,
    layout: str,
    with_resets: bool,
    real: torch.dtype,
    device: torch.device,
    steps: int | None,
    batch: int | None,
) -> list[Tensor]:
    variant, extent = _chosen(needed, key, layout, with_resets, real, device, steps, batch)
    call = variant.checked(_spread(tensors, present), lengths, extent)
    written = _empty_results(variant, extent)
    for saved in written[variant.result_count :]:
        saved.zero_()  # a tape has gaps, and an operator's results must be repeatable
    return variant.forward(call, written)


@torch.library.custom_op("cellc::backward", mutates_args=())
def backward(
    seeds: list[Tensor],
    seeded: list[bool],
    tape: list[Tensor],
    tensors: list[Tensor],
    lengths: Tensor | None,
    present: list[bool],
    needed: list[bool],
    key: str,
    layout: str,
    with_resets: bool,
    real: torch.dtype,
    device: torch.device,
    steps: int | None,
    batch: int | None,
) -> list[Tensor]:
    variant, extent = _chosen(needed, key, layout, with_resets, real, device, steps, batch)
    call = variant.checked(_spread(tensors, present), lengths, extent)
    all_seeds = _spread(seeds, seeded)
    variant.check([*all_seeds, *tape], variant.written(extent))
    return _where(variant.backward(call, tape, all_seeds), needed)


@forward.register_fake
def _forward_shapes(_: Any, __: Any, ___: Any, *settings: Any) -> list[Tensor]:
    return _empty_results(*_chosen(*settings))


@backward.register_fake
def _backward_shapes(*arguments: Any) -> list[Tensor]:
    tensors, _, present, needed = arguments[3:7]
    return [tensor.new_empty(tensor.shape) for tensor in _where(_spread(tensors, present), needed)]


def _remember(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    tensors, lengths, *ctx.settings = inputs
    ctx.results = _chosen(*ctx.settings[1:])[0].result_count
    tape = output[ctx.results :]
    ctx.mark_non_differentiable(*tape)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(lengths, *tensors, *tape)


def _differentiate(context: Any, seeds: list[Tensor | None]) -> tuple[Any, ...]:
    present, foreseen, *settings = context.settings
    lengths, *saved = context.saved_tensors
    tensors, tape = saved[: sum(present)], saved[sum(present) :]
    needed = [bool(flag) for flag in _spread(context.needs_input_grad[0], present)]
    if needed != foreseen:  # an exported graph, run on other tensors than it was traced with
        tape = forward(tensors, lengths, present, needed, *settings)[context.results :]
    given, seeded = _present(seeds[: context.results])
    gradients = backward(given, seeded, tape, tensors, lengths, present, needed, *settings)
    return _where(_spread(gradients, needed), present), *[None] * (len(settings) + 3)


forward.register_autograd(_differentiate, setup_context=_remember)
backward.register_autograd(refuse_second_gradient)


def _chosen(needed: Sequence[bool], key: str, *settings: Any) -> tuple[Variant, Extent]:
    layout, with_resets, real, device, steps, batch = settings
    choices = Choices(layout, with_resets, real, device, tuple(needed) if any(needed) else ())
    return variants(key)(choices), Extent(steps, batch)


def _empty_results(variant: Variant, extent: Extent) -> list[Tensor]:
    forms = variant.written(extent)
    return [torch.empty(shape, dtype=dtype, device=variant.device) for shape, dtype, _ in forms]


def _present(tensors: Tensors) -> tuple[list[Tensor], list[bool]]:
    return [t for t in tensors if t is not None], [t is not None for t in tensors]


def _spread(values: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    remaining = iter(values)
    return [next(remaining) if flag else None for flag in flags]


def _where(values: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    return [value for value, flag in zip(values, flags, strict=True) if flag]
