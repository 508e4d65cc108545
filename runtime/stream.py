"""Feeds a module block by block."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from ..codegen.program import Use
from ..dsl.ir import Array
from .arrays import to_array
from .forward import Finals, Forward, Result
from .signature import Extent, Request, Signature

Arrays = tuple[Array, ...]
_STATE, _NEXT, _OTHER, _GIVEN = range(4)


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


class _Carrier:
    """Carries a stream's state from call to call, where generated code refuses to."""

    def __init__(self, forward: Forward, batch: int | None) -> None:
        self.forward, self.signature, self.extent = forward, forward.signature, Extent(0, batch)
        self._names = list(self.signature.of(Use.START))
        # Generated code reads and changes this list. Two sets of arrays take turns to get the next
        # state, so a block that fails leaves the state as it was.
        self.slots: list[Any] = [(), self._allocate(Use.FINAL), self._allocate(Use.FINAL), {}]

    def block(self, inputs: Arrays, out: Any, steps: int | None, has_time: bool = True) -> Any:
        _, finals, other, _ = self.slots
        outputs, _ = self._run(inputs, out, steps, has_time, finals)
        self.slots[_STATE : _OTHER + 1] = finals, other, finals
        return outputs

    def step(self, *inputs: Any, out: Any = None) -> Any:
        return self.block(inputs, out, None, has_time=False)

    def reset(self, state: Mapping[str, Any] | None) -> None:
        fitted = self.signature.fit_all(Use.START, state, self.extent)
        self.slots[_STATE] = tuple(fitted[k].copy() if k in fitted else None for k in self._names)

    def state(self) -> dict[str, Array | None]:
        """None stands for the declared initial value."""
        return dict(zip(self._names, self.slots[_STATE], strict=True))

    def whole_state(self) -> dict[str, Array]:
        return self._run(self._allocate(Use.INPUT), None, 0, True, self._allocate(Use.FINAL))[1]

    def _run(
        self, inputs: Arrays, out: Any, steps: int | None, has_time: bool, finals: Arrays
    ) -> Result:
        request = Request(inputs, self.state(), self.slots[_GIVEN], out, steps=steps)
        return self.forward.run(request, has_time, Finals(self.extent.batch, finals))

    def _allocate(self, use: Use) -> Arrays:
        signature = self.signature
        arguments = signature.of(use).values()
        return tuple(
            np.empty(signature.shape(a, self.extent), signature.dtype(a)) for a in arguments
        )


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
        self._carrier = carrier = _Carrier(forward, batch)
        self._defaults = defaults
        self.given = given or {}
        self.reset(state)
        library = forward.kernel.library
        shortcut = functools.partial(forward.shortcut, stream=carrier.slots, batch=batch)
        self._block = shortcut(library.HOST_STREAM_BLOCK, carrier.block)
        self.step = shortcut(library.HOST_STREAM_STEP, carrier.step)  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return f"<cellc.Stream of {self._carrier.extent.sequences}>"

    def __copy__(self) -> Stream:
        """A stream that goes its own way from here."""
        carrier = self._carrier
        batch, state = carrier.extent.batch, carrier.state()
        return Stream(carrier.forward, self._defaults, batch, state, self._given)

    def __deepcopy__(self, _: object) -> Stream:
        return self.__copy__()

    def __call__(self, *inputs: Any, out: Any = None, steps: int | None = None) -> Any:
        """The outputs for the next block."""
        return self._block(inputs, out, steps)

    def step(self, *inputs: Any, out: Any = None) -> Any:
        """The outputs for the next step."""
        return self._carrier.step(*inputs, out=out)

    def reset(self, state: Mapping[str, Any] | None = None) -> None:
        """Start again, from `state` or from the declared initial state."""
        self._carrier.reset(state)

    @property
    def state(self) -> dict[str, Array]:
        """A copy of the state that the next block starts from."""
        return self._carrier.whole_state()

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self.reset(state)

    @property
    def given(self) -> Givens:
        return self._given

    @given.setter
    def given(self, values: Mapping[str, Any]) -> None:
        given = Givens(self._carrier.signature, self._carrier.extent)
        given.update(self._defaults)
        given.update(values)
        self._given, self._carrier.slots[_GIVEN] = given, given.arrays
