"""Feeds a module block by block."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from ..codegen.program import Use
from ..dsl.ir import Array
from .arrays import to_array
from .forward import Finals, Forward, Result
from .signature import Extent, Request, Signature


class Givens(MutableMapping[str, Array]):
    """A stream's givens. Each is checked when it is set, so that blocks need not check it."""

    def __init__(self, signature: Signature, extent: Extent) -> None:
        self._signature, self._extent = signature, extent
        self.arrays: dict[str, Array] = {}

    def __setitem__(self, name: str, value: Any) -> None:
        array = to_array(value, f"the given {name}")
        fitted = self._signature.fit_all(Use.GIVEN, {name: array}, self._extent)
        self.arrays[name] = fitted[name].copy()

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def __delitem__(self, name: str) -> None:
        del self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        return repr(self.arrays)


def _checking_batch(forward: Forward) -> Callable[..., Result]:
    """For a cell without states: they are how generated code knows a stream's batch."""
    accepted = None

    def run(has_time: bool, inputs: tuple[Any, ...], *others: Any) -> Result:
        nonlocal accepted
        # Whatever has no shape is converted, and so checked, anyway.
        form = (has_time, getattr(inputs[0], "shape", None)) if inputs else None
        if form != accepted:
            _, given, _, finals, *_ = others
            forward.signature.check(Request(inputs, given=given), has_time, Extent(0, finals.batch))
            accepted = form
        return forward.run(has_time, inputs, *others)

    return run


class Stream:
    """Any division into blocks gives the result of one long call. Use one from one thread."""

    def __init__(
        self,
        forward: Forward,
        defaults: Mapping[str, Any],
        batch: int | None,
        state: Mapping[str, Any] | None,
        given: Mapping[str, Any] | None,
    ) -> None:
        if batch is not None and operator.index(batch) < 0:
            raise ValueError(f"batch cannot be {batch}")
        self._forward = forward
        self._run = forward.run if forward.signature.of(Use.FINAL) else _checking_batch(forward)
        self._signature, self._extent = forward.signature, Extent(0, batch)
        # The two take turns, so a block that fails leaves the state as it was.
        self._next, self._other = (Finals(batch, self._allocate(Use.FINAL)) for _ in range(2))
        self._defaults = defaults
        self.given = given or {}
        self._state: dict[str, Array] = {}
        self.reset(state)

    def __repr__(self) -> str:
        return f"<cellc.Stream of {self._extent.sequences}>"

    def __copy__(self) -> Stream:
        """A stream that goes its own way from here."""
        return Stream(self._forward, self._defaults, self._extent.batch, self._state, self._given)

    def __deepcopy__(self, _: object) -> Stream:
        return self.__copy__()

    def __call__(self, *inputs: Any, out: Any = None, steps: int | None = None) -> Any:
        """The outputs for the next block."""
        outputs, self._state = self._run(
            True, inputs, self._state, self._given.arrays, out, self._next, None, None, steps
        )
        self._next, self._other = self._other, self._next
        return outputs

    def step(self, *inputs: Any, out: Any = None) -> Any:
        """The outputs for the next step."""
        outputs, self._state = self._run(
            False, inputs, self._state, self._given.arrays, out, self._next, None, None, None
        )
        self._next, self._other = self._other, self._next
        return outputs

    def reset(self, state: Mapping[str, Any] | None = None) -> None:
        """Start again, from `state` or from the declared initial state."""
        fitted = self._signature.fit_all(Use.START, state, self._extent)
        self._state = {name: array.copy() for name, array in fitted.items()}

    @property
    def state(self) -> dict[str, Array]:
        """A copy of the state that the next block starts from."""
        nothing = self._allocate(Use.INPUT)
        finals = Finals(self._extent.batch, self._allocate(Use.FINAL))
        state, given = self._state, self._given.arrays
        return self._run(True, nothing, state, given, None, finals, None, None, 0)[1]

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self.reset(state)

    @property
    def given(self) -> Givens:
        return self._given

    @given.setter
    def given(self, values: Mapping[str, Any]) -> None:
        given = Givens(self._signature, self._extent)
        given.update(self._defaults)
        given.update(values)
        self._given = given

    def _allocate(self, use: Use) -> tuple[Array, ...]:
        signature = self._signature
        arguments = signature.of(use).values()
        return tuple(
            np.empty(signature.shape(a, self._extent), signature.dtype(a)) for a in arguments
        )
