"""Passes that check their tensors in Python, and how `torch.func` transforms them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..runtime.signature import Extent
from .tensors import Tensors
from .variant import Variant

# Whether `torch.func.grad`, `vmap` or the like is running: its tensors have no memory of their own.
is_transformed = torch._C._are_functorch_transforms_active


def run_transformed(
    variant: Variant, tensors: Tensors, lengths: Tensor | None, extent: Extent
) -> Sequence[Tensor]:
    forward: Any = _TransformableForward.apply if variant.has_gradients else checked_forward
    results: Sequence[Tensor] = forward(variant, extent, lengths, *tensors)
    return results[: variant.result_count]


def refuse_second_gradient(ctx: Any, *_: Any) -> NoReturn:
    raise NotImplementedError("cellc does not compute the gradient of a gradient")


def checked_forward(
    variant: Variant, extent: Extent, lengths: Any, *tensors: Any
) -> tuple[Tensor, ...]:
    return tuple(variant.forward(variant.checked(tensors, lengths, extent)))


def _remember(context: Any, inputs: Sequence[Any], written: Sequence[Tensor]) -> None:
    variant, extent, *tensors = inputs
    context.call = variant, extent
    context.set_materialize_grads(False)
    context.save_for_backward(*tensors, *written[variant.result_count :])


def _gradients(
    variant: Variant, extent: Extent, lengths: Any, *saved_and_seeds: Any
) -> tuple[Tensor | None, ...]:
    count, first_seed = variant.tensor_count, len(saved_and_seeds) - variant.result_count
    # Checked again, as an assignment to `.data` since the forward pass goes unnoticed by autograd.
    call = variant.checked(saved_and_seeds[:count], lengths, extent)
    tape, seeds = saved_and_seeds[count:first_seed], saved_and_seeds[first_seed:]
    return tuple(variant.backward(call, tape, seeds))


def is_differentiated() -> bool:
    """Whether the backward pass that is running may be differentiated itself."""
    return torch.is_grad_enabled() or is_transformed()


def checked_backward(*arguments: Any) -> Any:
    """Takes what `checked_forward` takes, then the tape and the seeds."""
    compute: Any = _Backward.apply if is_differentiated() else _gradients
    return compute(*arguments)


def _backward(ctx: Any, *seeds: Any) -> tuple[Tensor | None, ...]:
    variant, extent = ctx.call
    seeds = seeds[: variant.result_count]
    return None, None, None, *checked_backward(variant, extent, *ctx.saved_tensors, *seeds)


def _looped(function: Any, size: int, axes: Sequence[Any], arguments: Sequence[Any]) -> Any:
    """A rule for `vmap`: one call for each slice."""
    calls = [
        [
            a.select(axis, k) if type(axis) is int else a
            for a, axis in zip(arguments, axes, strict=True)
        ]
        for k in range(size)
    ]
    results = zip(*(function.apply(*call) for call in calls), strict=True)
    stacked = tuple(None if parts[0] is None else torch.stack(parts) for parts in results)
    return stacked, tuple(None if result is None else 0 for result in stacked)


class _TransformableForward(torch.autograd.Function):
    forward = staticmethod(checked_forward)
    setup_context = staticmethod(_remember)  # type: ignore[assignment]
    backward = staticmethod(_backward)

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], *arguments: Any) -> Any:
        return _looped(_TransformableForward, info.batch_size, axes, arguments)


class _Backward(torch.autograd.Function):
    """Ties gradients to all that they came from, so that differentiating them is an error."""

    forward = staticmethod(_gradients)
    setup_context = staticmethod(lambda *_: None)  # type: ignore[assignment]
    backward = staticmethod(refuse_second_gradient)

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], *arguments: Any) -> Any:
        return _looped(_Backward, info.batch_size, axes, arguments)
