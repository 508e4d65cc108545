"""The shapes of a call's arrays, and the checks that explain what is wrong with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..codegen.program import RESETS, Argument, Use
from ..dsl import limits
from ..dsl.diagnostics import did_you_mean
from ..dsl.ir import Array, DType, Rate
from ..dsl.layout import Shape
from .arrays import checked_destination, converted, element_type, has_even_features, to_array

LAYOUTS = ("TNC", "NTC", "NCT")


def check_layout(layout: str) -> None:
    if layout not in LAYOUTS:
        raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")


class Extent(NamedTuple):
    """How many steps and sequences a call has. None is one, with its axis left out."""

    steps: int | None
    batch: int | None

    @property
    def counts(self) -> tuple[int, int]:
        return 1 if self.steps is None else self.steps, 1 if self.batch is None else self.batch

    @property
    def sequences(self) -> str:
        return "one sequence" if self.batch is None else f"a batch of {self.batch}"


class Request(NamedTuple):
    """A call's arguments, as the caller gave them or as `Signature.check` cleaned them."""

    inputs: Sequence[Any]
    state: Mapping[str, Any] | None = None
    given: Mapping[str, Any] | None = None
    out: Any = None
    lengths: Any = None
    resets: Any = None
    steps: int | None = None


@dataclass(frozen=True)
class Signature:
    arguments: tuple[Argument, ...]
    layout: str
    real: np.dtype[Any]

    def of(self, use: Use) -> dict[str, Argument]:
        return {argument.name: argument for argument in self.arguments if argument.use is use}

    def axes(self, argument: Argument, extent: Extent) -> str:
        """A letter for each axis: layers, time, batch, and one C for each axis of a value."""
        letters = {
            Rate.STEP: self.layout,
            Rate.SEQUENCE: "NC" if argument.layers is None else "LNC",
        }
        if argument.use is Use.SAVED:
            letters[Rate.STEP] = "TNC"
        dropped = "T" * (extent.steps is None) + "N" * (extent.batch is None)
        kept = (letter for letter in letters.get(argument.rate, "C") if letter not in dropped)
        return "".join(kept).replace("C", "C" * len(argument.shape))

    def shape(self, argument: Argument, extent: Extent) -> Shape:
        sizes = {"T": extent.steps, "N": extent.batch, "L": argument.layers}
        features = iter(argument.shape)
        return tuple(
            next(features) if letter == "C" else sizes[letter] or 0
            for letter in self.axes(argument, extent)
        )

    def dtype(self, argument: Argument) -> np.dtype[Any]:
        return element_type(argument.dtype, self.real)

    def check(
        self, request: Request, has_time: bool, stream: Extent | None = None
    ) -> tuple[Extent, Request]:
        """The same call with arrays that generated code accepts, or an error that says why not.

        `stream` has the batch of the stream that makes the call.
        """
        declared = self.of(Use.INPUT)
        if len(request.inputs) != len(declared):
            expected = f"{len(declared)} ({', '.join(declared)})"
            has_more = len(request.inputs) > len(declared)
            hint = "; anything else goes by name, such as state=" if has_more else ""
            raise TypeError(
                f"got {len(request.inputs)} inputs, but the cell takes {expected}{hint}"
            )
        arrays = [
            to_array(v, f"the input {k}") for k, v in zip(declared, request.inputs, strict=True)
        ]
        if arrays:
            extent = self._extent(arrays, request, has_time)
        else:
            extent = self._extent_without_inputs(
                request, has_time, stream.batch if stream else None
            )
        if stream and extent.batch != stream.batch:
            raise ValueError(
                f"this stream was made for {stream.sequences}, but got {extent.sequences}"
            )
        inputs = [self.fit(a, v, extent) for a, v in zip(declared.values(), arrays, strict=True)]
        state = self.fit_all(Use.START, request.state, extent)
        given = self.fit_all(Use.GIVEN, request.given, extent)
        for name, argument in self.of(Use.GIVEN).items():
            if name not in given and not argument.is_optional:
                raise ValueError(f"the given {name} is missing: pass given={{{name!r}: ...}}")
        resets = None
        if request.resets is not None:
            resets = self.fit(RESETS, request.resets, extent)
        out = self.checked_out(request.out, extent)
        lengths = checked_lengths(request.lengths, extent)
        return extent, Request(inputs, state, given, out, lengths, resets, request.steps)

    def _extent(self, inputs: list[Array], request: Request, has_time: bool) -> Extent:
        name, argument = next(iter(self.of(Use.INPUT).items()))
        forms = [self.axes(argument, Extent(0 if has_time else None, n)) for n in (0, None)]
        for axes in forms:
            if len(axes) == inputs[0].ndim:
                sizes = dict(zip(axes, inputs[0].shape, strict=True))
                steps = sizes.get("T")
                if request.steps not in (None, steps):
                    raise ValueError(f"steps is {request.steps}, but the input has {steps}")
                return Extent(steps, sizes.get("N"))
        expected = " or ".join(_spelt(axes, argument) for axes in forms)
        raise ValueError(f"the input {name} has shape {inputs[0].shape}; expected {expected}")

    def _extent_without_inputs(self, request: Request, has_time: bool, batch: int | None) -> Extent:
        steps = request.steps
        if has_time and not isinstance(steps, int | np.integer):
            raise TypeError("this cell has no input, so it needs a number of steps: pass steps=")
        if steps is not None and steps < 0:
            raise ValueError(f"steps cannot be {steps}")
        for use, values in ((Use.START, request.state), (Use.GIVEN, request.given)):
            for name, argument in self.of(use).items():
                axes = self.axes(argument, Extent(None, 0))
                if isinstance(values, Mapping) and np.ndim(values.get(name)) == len(axes):  # type: ignore[arg-type]
                    return Extent(steps, np.shape(values[name])[axes.index("N")])
        return Extent(steps, batch)

    def fit(self, argument: Argument, value: Any, extent: Extent) -> Array:
        what = f"the {argument.use.value} {argument.name}".strip()
        what = f"the gradient of {what}" if argument.is_gradient else what
        array = converted(value, argument.dtype, self.real, what)
        shape, axes = self.shape(argument, extent), self.axes(argument, extent)
        if argument.use is Use.GIVEN and array.shape in ((), argument.shape):
            array = np.broadcast_to(array, shape)
        if array.shape != shape:
            raise ValueError(
                f"{what} has shape {array.shape}; expected {shape}, as {_spelt(axes, argument)}"
            )
        # Padded steps may hold anything, so generated code checks the steps that it reads.
        is_checked = argument.dtype == DType.INT and argument.rate != Rate.STEP and array.size
        if is_checked and max(int(array.max()), -int(array.min())) > limits.RUN_TIME_INTEGER:
            raise ValueError(f"{what} has a value outside ±{limits.RUN_TIME_INTEGER:,}")
        features = range(axes.find("C"), axes.rfind("C") + 1)
        if len(features) > 1 and not has_even_features(array, features):
            return np.ascontiguousarray(array)
        return array

    def fit_all(self, use: Use, values: Any, extent: Extent) -> dict[str, Array]:
        declared = self.of(use)
        if values is None:
            return {}
        if not isinstance(values, Mapping):
            expected = f"a dict with the keys {list(declared)}"
            raise TypeError(f"{use.value} must be {expected}, not {type(values).__name__}")
        for name in values.keys() - declared.keys():
            hint = did_you_mean(str(name), declared) or f"it has {list(declared)}"
            raise ValueError(f"the cell has no {use.value} {name!r}; {hint}")
        return {k: self.fit(declared[k], v, extent) for k, v in values.items() if v is not None}

    def checked_out(self, out: Any, extent: Extent) -> tuple[Array, ...] | None:
        if out is None:
            return None
        declared = self.of(Use.OUTPUT)
        arrays = tuple(out) if isinstance(out, tuple | list) else (out,)
        if len(arrays) != len(declared) or not all(isinstance(a, np.ndarray) for a in arrays):
            raise TypeError(f"out must be a NumPy array for each output ({', '.join(declared)})")
        for k, (argument, array) in enumerate(zip(declared.values(), arrays, strict=True)):
            checked_destination(array, self.shape(argument, extent), self.dtype(argument))
            if any(np.shares_memory(array, other) for other in arrays[:k]):
                raise ValueError("the arrays of out overlap")
        return arrays


def checked_lengths(lengths: Any, extent: Extent) -> Array | None:
    if lengths is None:
        return None
    steps, batch = extent.counts
    array = np.ascontiguousarray(converted(lengths, DType.INT, np.dtype(float), "lengths"))
    if array.shape != (batch,):
        raise ValueError(f"lengths has shape {array.shape}; expected ({batch},)")
    for length in array[(array < 0) | (array > steps)]:
        raise ValueError(f"a length of {length} is outside 0 to {steps}, the number of steps")
    return array


def _spelt(axes: str, argument: Argument) -> str:
    features = iter(argument.shape)
    names = [str(next(features)) if a == "C" else "layers" if a == "L" else a for a in axes]
    return f"({', '.join(names)})"
