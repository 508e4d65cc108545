"""Autograd without the dispatcher, whose overhead is more than all the work of a small call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..runtime.passes import Passes
from ..runtime.signature import Extent
from .cpu import NEW, CpuRunner, Function
from .tensors import Tensors
from .variant import Variant

# Whether `torch.func.grad`, `vmap` or the like is running: its tensors have no memory of their own.
is_transformed = torch._C._are_functorch_transforms_active


class EagerCall:
    """The calls of one variant and extent.

    On the CPU, each pass first hands its tensors to C as they are. Only if that refuses them does
    the variant copy them, or say what is wrong.
    """

    def __init__(self, variant: Variant, extent: Extent) -> None:
        self.variant, self.extent = variant, extent
        self._has_gradients = variant.has_gradients
        self._passes = passes = variant.trainer.passes(extent)
        runners = passes.runners if isinstance(passes, Passes) else ()
        self._runners = [runner for runner in runners if isinstance(runner, CpuRunner)]
        self.is_direct = bool(self._runners)
        self._forward = self._runners[0].function(extent) if self.is_direct else None
        self._new = (NEW,) * len(self._runners[0].written) if self.is_direct else ()

    def attempt(self, tensors: Tensors, lengths: Tensor | None) -> Sequence[Tensor] | None:
        """As `run` if the call `is_direct` and C takes the tensors, else None."""
        written = self._forward and self._forward(self.extent, lengths, *tensors, *self._new)
        if type(written) is not tuple:
            return None
        return _record((self, lengths, written), *tensors) if self._has_gradients else written

    def run(self, tensors: Tensors, lengths: Tensor | None) -> Sequence[Tensor]:
        """The outputs and the final states."""
        if (results := self.attempt(tensors, lengths)) is not None:
            return results
        written = _forward(self.variant, self.extent, lengths, *tensors)
        return _record((self, lengths, written), *tensors) if self._has_gradients else written

    @functools.cached_property
    def backward(self) -> tuple[Function, tuple[Any, ...], Callable[..., Any]] | None:
        """Its function, what that is to write, and what picks `_Recorded`'s gradients from it."""
        if not self.is_direct:
            return None
        runner, places = self._runners[1], self.variant.places(self._passes)
        wanted = tuple(NEW if k in places else None for k in range(len(runner.written)))
        pick = operator.itemgetter(-1, *(-1 if k is None else k for k in places))
        return runner.function(self.extent), wanted, pick


def run_transformed(
    variant: Variant, tensors: Tensors, lengths: Tensor | None, extent: Extent
) -> Sequence[Tensor]:
    forward: Any = _TransformableForward.apply if variant.has_gradients else _forward
    results: Sequence[Tensor] = forward(variant, extent, lengths, *tensors)
    return results[: variant.result_count]


def refuse_second_gradient(ctx: Any, *_: Any) -> NoReturn:
    raise NotImplementedError("cellc does not compute the gradient of a gradient")


def _forward(variant: Variant, extent: Extent, lengths: Any, *tensors: Any) -> tuple[Tensor, ...]:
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


def _is_differentiated() -> bool:
    """Whether the backward pass that is running may be differentiated itself."""
    return torch.is_grad_enabled() or is_transformed()


def _pulled(*arguments: Any) -> Any:
    compute: Any = _Backward.apply if _is_differentiated() else _gradients
    return compute(*arguments)


def _backward(ctx: Any, *seeds: Any) -> tuple[Tensor | None, ...]:
    variant, extent = ctx.call
    seeds = seeds[: variant.result_count]
    return None, None, None, *_pulled(variant, extent, *ctx.saved_tensors, *seeds)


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


class _Recorded(torch.autograd.Function):
    """Ties results that are already computed to their tensors.

    It has no `setup_context`, which would make `apply` several times as slow.
    """

    @staticmethod
    def forward(context: Any, done: tuple[EagerCall, Any, Any], *tensors: Any) -> Any:
        call, lengths, written = done
        count = call.variant.result_count
        context.call = call
        context.set_materialize_grads(False)
        context.save_for_backward(lengths, *tensors, *written[count:])
        return written[:count]

    @staticmethod
    def backward(context: Any, *seeds: Any) -> Any:
        call, saved = context.call, context.saved_tensors
        if call.backward and not _is_differentiated():
            attempt, wanted, pick = call.backward
            gradients = attempt(call.extent, *saved, *seeds, *wanted)
            if type(gradients) is not int:
                return pick((*gradients, None))
        return None, *_pulled(call.variant, call.extent, *saved, *seeds)


# What `Function.apply` calls, once it has spent some microseconds finding that no transform runs.
_record: Callable[..., Sequence[Tensor]] = super(torch.autograd.Function, _Recorded).apply


class _TransformableForward(torch.autograd.Function):
    forward = staticmethod(_forward)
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
