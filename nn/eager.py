"""Autograd without the dispatcher, whose overhead is more than all the work of a small call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..runtime.passes import Passes
from ..runtime.signature import Extent
from .cpu import NEW, CpuRunner, Function
from .tensors import Tensors
from .transforms import checked_backward, checked_forward, is_differentiated
from .variant import Variant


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
        written = checked_forward(self.variant, self.extent, lengths, *tensors)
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
        if call.backward and not is_differentiated():
            attempt, wanted, pick = call.backward
            gradients = attempt(call.extent, *saved, *seeds, *wanted)
            if type(gradients) is not int:
                return pick((*gradients, None))
        return None, *checked_backward(call.variant, call.extent, *saved, *seeds)


# What `Function.apply` calls, once it has spent some microseconds finding that no transform runs.
_record: Callable[..., Sequence[Tensor]] = super(torch.autograd.Function, _Recorded).apply
