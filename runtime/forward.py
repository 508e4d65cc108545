"""One forward call, from the caller's arguments to its results.

The generated code checks arrays itself, far faster than Python could, so a call first passes
them as they are. Only if it refuses does `Signature.check` convert them or say what is wrong.
"""

from __future__ import annotations

import collections
import functools
from typing import Any, NamedTuple, cast

import numpy as np

from ..codegen.program import Use
from ..dsl.ir import Array
from .builtin import address, forward_function
from .kernel import Kernel
from .signature import Extent, Request, Signature

_MOST_FORMS = 16
Result = tuple[Any, dict[str, Array]]


def output_packer(signature: Signature) -> Any:
    """Makes what a call returns from its list of outputs."""
    names = list(signature.of(Use.OUTPUT))
    if len(names) == 1:
        return lambda outputs: outputs[0]
    named: Any = collections.namedtuple("Outputs", names, rename=True)  # type: ignore[misc]
    return named._make


def draw_noise(signature: Signature, extent: Extent) -> list[Array]:
    generator = np.random.default_rng()
    arguments = signature.of(Use.NOISE).values()
    return [generator.random(signature.shape(a, extent), signature.real) for a in arguments]


class Finals(NamedTuple):
    """A stream's own arrays, to take the final states of its `batch` sequences."""

    batch: int | None
    arrays: tuple[Array, ...]


class Forward:
    def __init__(self, kernel: Kernel) -> None:
        signature = kernel.signature
        self.kernel, self.signature = kernel, signature
        names = [*signature.of(Use.GIVEN), *signature.of(Use.START)]
        self._attempt = forward_function(kernel.library, kernel.form(Extent(0, 0)), names)
        self._form = functools.lru_cache(_MOST_FORMS)(kernel.form)
        self._pack = output_packer(signature)
        self._has_one_output = len(signature.of(Use.OUTPUT)) == 1

    def run(
        self,
        has_time: bool,
        inputs: tuple[Any, ...],
        state: Any,
        given: Any,
        out: Any,
        finals: Finals | None,
        lengths: Any,
        resets: Any,
        steps: int | None,
    ) -> Result:
        result: Result | int = 0
        kept, extras = finals and finals.arrays, () if resets is None else (resets,)
        if inputs and steps is None:
            result = self._attempt(has_time, inputs, state, given, out, kept, lengths, extras, None)
        elif finals and not inputs and (not has_time or (type(steps) is int and steps >= 0)):
            form = self._form(Extent(steps, finals.batch))  # no input tells it
            result = self._attempt(has_time, (), state, given, out, kept, None, (), address(form))
        if isinstance(result, int):
            request = Request(inputs, state, given, out, lengths, resets, steps)
            result = self._run_checked(request, has_time, finals)
        return result if self._has_one_output else (self._pack(result[0]), result[1])

    def _run_checked(self, request: Request, has_time: bool, finals: Finals | None) -> Result:
        stream = Extent(0, finals.batch) if finals else None
        extent, clean = self.signature.check(request, has_time, stream)
        form, kept = self._form(extent), finals and finals.arrays
        resets = () if clean.resets is None else (clean.resets,)
        extras = (*draw_noise(self.signature, extent), *resets)
        reads = (tuple(clean.inputs), clean.state, clean.given)

        def attempt(out: Any) -> Any:
            return self._attempt(has_time, *reads, out, kept, clean.lengths, extras, address(form))

        result = attempt(clean.out)
        if clean.out and isinstance(result, int):
            # An `out` that overlaps an input, or that C cannot address.
            result = attempt(None)
            if not isinstance(result, int):
                outputs = [result[0]] if self._has_one_output else result[0]
                for target, value in zip(clean.out, outputs, strict=True):
                    target[...] = value
                result = clean.out[0] if self._has_one_output else clean.out, result[1]
        if isinstance(result, int):
            self.kernel.raise_for(result)
        return cast(Result, result)
