"""One forward call, from the caller's arguments to its results.

The generated code checks arrays itself, far faster than Python could, so a call first passes
them as they are. Only if it refuses does `Signature.check` convert them or say what is wrong.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from ..codegen.program import Use
from ..dsl.ir import Array
from .builtin import FUNCTION_TABLE, address, built_in
from .declarations import ffi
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


class _Bound(tuple[Any, ...]):
    """A built-in function pickles as an attribute of this, which pickles as its `owner` does."""

    owner: tuple[Any, ...] | None

    def __reduce__(self) -> tuple[Any, ...]:
        if self.owner is None:
            raise TypeError("a stream cannot be pickled")
        return self.owner


class Forward:
    """A kernel's forward calls. Its built-in functions are in `templates/c/forward.h`."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.signature = kernel, kernel.signature
        self._form = functools.lru_cache(_MOST_FORMS)(kernel.form)
        self._pack = pack = output_packer(self.signature)
        self._has_one_output = len(self.signature.of(Use.OUTPUT)) == 1
        definition = kernel.library.host_forward_method(FUNCTION_TABLE)
        self._attempt = attempt = built_in(definition, self._bound(None))

        def naming(*call: Any) -> Any:
            result = attempt(*call)
            return result if type(result) is int else (pack(result[0]), result[1])

        # It returns the result, or a number where `run` has to find it.
        self.attempt = attempt if self._has_one_output else naming

    def shortcut(
        self,
        which: int,
        fallback: Callable[..., Any],
        *,
        owner: tuple[Any, ...] | None = None,
        stream: list[Any] | None = None,
        batch: int | None = None,
    ) -> Callable[..., Any]:
        """`fallback` as a built-in function, which runs no Python unless it refuses a call."""
        try:
            method = self.kernel.library.host_method(FUNCTION_TABLE, which)
        except ffi.error:  # a built module may lack it
            return fallback
        bound = _Bound((*self._bound(batch), fallback, self._pack, stream, "out", "state", "given"))
        bound.owner = owner
        return built_in(method, bound)

    def step(self, *inputs: Any, state: Any = None, given: Any = None, out: Any = None) -> Result:
        return self.run(Request(inputs, state, given, out), has_time=False)

    def run(self, request: Request, has_time: bool, finals: Finals | None = None) -> Result:
        inputs, state, given, out, lengths, resets, steps = request
        result: Result | int = 0
        # Here, generated code knows a stream's batch only by its states.
        if steps is None and (finals is None or finals.arrays):
            kept, extras = finals and finals.arrays, () if resets is None else (resets,)
            result = self._attempt(has_time, inputs, state, given, out, kept, lengths, extras, None)
        if isinstance(result, int):
            result = self._run_checked(request, has_time, finals)
        return result if self._has_one_output else (self._pack(result[0]), result[1])

    def _bound(self, batch: int | None) -> tuple[Any, ...]:
        """The address of a form for one step, the givens' and the states' names, and the form."""
        form = self.kernel.form(Extent(None, batch))
        return address(form), *self.signature.of(Use.GIVEN), *self.signature.of(Use.START), form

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
