"""One forward call, from the caller's arguments to its results.

The generated code checks arrays itself, far faster than Python could, so a call first passes
them as they are. Only if it refuses does `Signature.check` convert them or say what is wrong.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..codegen.program import Use
from ..dsl.ir import Array
from ..dsl.layout import Shape
from .kernel import Kernel
from .signature import Extent, Request, Signature

Result = tuple[Any, dict[str, Array]]
_MOST_FORMS = 256


class _Form(NamedTuple):
    """What all calls of one extent share."""

    host: Any
    shapes: list[Shape]  # of the outputs, then of the final states
    extent: Extent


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
    arrays: Sequence[Array]


class Forward:
    def __init__(self, kernel: Kernel) -> None:
        signature = kernel.signature
        self.kernel, self.signature = kernel, signature
        self._call = kernel.library.host_call
        self._written = [argument for argument in signature.arguments if argument.is_written]
        self._dtypes = [signature.dtype(argument) for argument in self._written]
        self._inputs, self._outputs = len(signature.of(Use.INPUT)), len(signature.of(Use.OUTPUT))
        self._states = dict.fromkeys(signature.of(Use.START))
        self._givens = dict.fromkeys(signature.of(Use.GIVEN))
        self._has_noise, self._has_resets = (bool(signature.of(u)) for u in (Use.NOISE, Use.RESETS))
        self._has_extras = bool(self._givens) or self._has_noise or self._has_resets
        self._pack = output_packer(signature)
        self._forms: tuple[dict[Shape, _Form], ...] = ({}, {})  # by the first input's shape

    def run(
        self,
        has_time: bool,
        inputs: Sequence[Any],
        state: Any,
        given: Any,
        out: Any,
        finals: Finals | None = None,
        lengths: Any = None,
        resets: Any = None,
        steps: int | None = None,
        checked: _Form | None = None,
    ) -> Result:
        count = self._outputs
        try:
            form = checked or self._forms[has_time][inputs[0].shape]
            # Merging orders the states, and makes an unknown name one array too many.
            starts = (self._states if state is None else self._states | state).values()
            extras = self._extras(form, given, resets) if self._has_extras or given else ()
        except (AttributeError, LookupError, TypeError):
            is_plausible = False
        else:
            is_plausible = steps is None and len(inputs) == self._inputs
        if is_plausible:
            if out is None and finals is None:
                results = [*map(np.empty, form.shapes, self._dtypes)]
            else:
                results = self._results(form, out, finals)
            arrays = (lengths, *inputs, *extras, *starts, *results)
            status = self._call(form.host, id(arrays))
            if not status:
                outputs = results[0] if count == 1 else self._pack(results[:count])
                return outputs, dict(zip(self._states, results[count:]))  # noqa: B905 (it is slower)
            if status != self.kernel.library.HOST_REFUSED or (checked and out is None):
                self.kernel.raise_for(status)
        if checked:  # an `out` that overlaps an input, or that C cannot address
            fresh, state = self.run(
                has_time, inputs, state, given, None, finals, lengths, resets, None, checked
            )
            for target, value in zip(out, [fresh] if count == 1 else fresh, strict=True):
                target[...] = value
            return self._pack(out), state
        request = Request(inputs, state, given, out, lengths, resets, steps)
        return self._run_checked(request, has_time, finals)

    def _run_checked(self, request: Request, has_time: bool, finals: Finals | None) -> Result:
        extent, clean = self.signature.check(request, has_time, finals.batch if finals else None)
        if finals and extent.batch != finals.batch:
            made, got = (
                f"a batch of {n}" if n is not None else "one sequence"
                for n in (finals.batch, extent.batch)
            )
            raise ValueError(f"this stream was made for {made}, but got {got}")
        shapes = [self.signature.shape(argument, extent) for argument in self._written]
        form = _Form(self.kernel.form(extent), shapes, extent)
        if clean.inputs:
            if len(self._forms[has_time]) >= _MOST_FORMS:
                self._forms[has_time].clear()
            self._forms[has_time][clean.inputs[0].shape] = form
        inputs, state, given, out, lengths, resets, _ = clean
        return self.run(has_time, inputs, state, given, out, finals, lengths, resets, None, form)

    def _extras(self, form: _Form, given: Any, resets: Any) -> Sequence[Any]:
        extras = [*(self._givens if given is None else self._givens | given).values()]
        if self._has_noise:
            extras += draw_noise(self.signature, form.extent)
        return [*extras, resets] if self._has_resets else extras

    def _results(self, form: _Form, out: Any, finals: Finals | None) -> list[Array]:
        count = self._outputs
        if out is None:
            results = [*map(np.empty, form.shapes[:count], self._dtypes)]
        else:
            results = [*out] if type(out) is tuple else [out]
        if finals:
            return [*results, *finals.arrays]
        return [*results, *map(np.empty, form.shapes[count:], self._dtypes[count:])]
