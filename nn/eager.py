"""Autograd without the dispatcher, whose overhead is more than all the work of a small call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..runtime.signature import Extent
from .variant import Choices, Tensors, Variant


def run_eagerly(
    variant: Variant, choices: Choices, tensors: Tensors, lengths: Tensor | None, extent: Extent
) -> Sequence[Tensor]:
    if choices.needed:
        return _Forward.apply(variant, extent, lengths, *tensors)  # type: ignore[no-any-return, no-untyped-call]
    return variant.forward(variant.checked(tensors, lengths, extent))


def refuse_second_gradient(*_: Any) -> NoReturn:
    raise NotImplementedError("cellc does not compute the gradient of a gradient")


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, variant: Variant, extent: Extent, lengths: Tensor | None, *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        written = variant.forward(variant.checked(tensors, lengths, extent))
        context.call = variant, extent, len(tensors)
        context.set_materialize_grads(False)
        context.save_for_backward(lengths, *tensors, *written[variant.result_count :])
        return tuple(written[: variant.result_count])

    @staticmethod
    def backward(context: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        variant, extent, count = context.call
        lengths, *saved = context.saved_tensors
        tensors, tape = saved[:count], saved[count:]
        call = variant.checked(tensors, lengths, extent)
        if torch.is_grad_enabled():
            gradients = _Final.apply(lambda: variant.backward(call, tape, seeds), *tensors, *seeds)  # type: ignore[no-untyped-call]
        else:
            gradients = variant.backward(call, tape, seeds)
        gradients = [g if t is not None else None for g, t in zip(gradients, tensors, strict=True)]
        return None, None, None, *gradients


class _Final(torch.autograd.Function):
    """Makes gradients depend on all that they came from, so that differentiating them fails."""

    @staticmethod
    def forward(context: Any, compute: Any, *_: Tensor | None) -> tuple[Tensor | None, ...]:
        return tuple(compute())

    backward = staticmethod(refuse_second_gradient)
