"""`pad`, as `torch.nn.functional`'s, for any rank and any width."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.types import Number

from ..dsl.ir import Array
from ..runtime.pads import Pad
from .operator import is_traced
from .tensors import TensorError

__all__ = ["pad"]


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    """`pad` holds the widths before and after the last axis, then those of the one before it..."""
    if len(pad) % 2 or len(pad) > 2 * input.dim():
        raise TensorError(
            f"got {len(pad)} widths; expected two for each of at most {input.dim()} axes"
        )
    if mode != "constant" and value:
        raise TensorError(f"the mode {mode!r} takes no value")
    arguments = input, [*pad], mode, 0 if value is None else value
    if torch.compiler.is_compiling() or is_traced([input], input.device):
        return _pad_operator(*arguments)  # type: ignore[no-any-return]
    if input.requires_grad and torch.is_grad_enabled():
        return _Pad.apply(*arguments)  # type: ignore[no-any-return, no-untyped-call]
    return _padded(*arguments)


def _padded(input: Tensor, widths: Sequence[int], mode: str, value: Number) -> Tensor:
    definition = _definition(tuple(widths), mode, repr(value), value, input.dtype)
    try:
        if input.is_cuda:
            from .cuda.pads import pad_tensor  # it needs Jinja, which is slow to import

            return pad_tensor(definition, input)
        result = input.new_empty(definition.output_shape(input.shape))
        definition(_array(input), out=_array(result), threads=torch.get_num_threads())
    except ValueError as error:
        raise TensorError(str(error)) from None
    return result


def _adjoint(gradient: Tensor, widths: Sequence[int], mode: str) -> Tensor:
    shape = _resized(gradient.shape, widths, -1)
    summed = gradient.float() if gradient.dtype == torch.bfloat16 else gradient
    definition = _definition(tuple(widths), mode, "0", 0, summed.dtype)
    if gradient.is_cuda:
        from .cuda.pads import pad_adjoint

        return pad_adjoint(definition, gradient, shape)
    result = definition.adjoint(_array(summed), shape, threads=torch.get_num_threads())
    return torch.from_numpy(result).to(gradient.dtype).contiguous()


@functools.lru_cache(256)
def _definition(widths: tuple[int, ...], mode: str, _: str, value: Any, dtype: torch.dtype) -> Pad:
    """The value's spelling keeps 0 and -0.0 apart, which are equal as keys."""
    if dtype == torch.bfloat16:
        value = torch.tensor(value, dtype=dtype, device="cpu").view(torch.int16).item()
    pairs = [*zip(widths[::2], widths[1::2], strict=True)]
    return (
        Pad.of(pairs, mode, value, axis=[-1 - k for k in range(len(pairs))]) if pairs else Pad.of(0)
    )


def _array(tensor: Tensor) -> Array:
    """A view of the tensor. NumPy has no bfloat16, so that is copied as its bits."""
    if not tensor.is_cpu:
        raise NotImplementedError(f"cellc cannot pad on the device {tensor.device}")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    # Unlike `numpy()`, this does not forbid resizing the tensor ever after.
    return np.from_dlpack(tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor)


def _resized(shape: Sequence[int], widths: Sequence[int], sign: int) -> list[int]:
    sizes = [*shape]
    for k in range(len(widths) // 2):
        sizes[-1 - k] += sign * (widths[2 * k] + widths[2 * k + 1])
    return sizes


def _remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.widths, ctx.mode = inputs[1:3]


def _pull(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    is_watched = torch.is_grad_enabled() or is_traced([gradient], gradient.device)
    adjoint = _adjoint_operator if is_watched else _adjoint
    return adjoint(gradient, context.widths, context.mode), None, None, None


def _push(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """A pad with no fill is linear, and so is the adjoint of its adjoint."""
    return _pad_operator(gradient, context.widths, context.mode, 0), None, None


class _Pad(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        _remember(context, arguments, None)
        return _padded(*arguments)

    backward = staticmethod(_pull)  # type: ignore[assignment]


_pad_operator = torch.library.custom_op("cellc::pad", _padded, mutates_args=())
_pad_operator.register_fake(lambda x, widths, *_: x.new_empty(_resized(x.shape, widths, 1)))
_pad_operator.register_autograd(_pull, setup_context=_remember)
_adjoint_operator = torch.library.custom_op("cellc::pad_adjoint", _adjoint, mutates_args=())
_adjoint_operator.register_fake(lambda x, widths, _: x.new_empty(_resized(x.shape, widths, -1)))
_adjoint_operator.register_autograd(_push, setup_context=_remember)
