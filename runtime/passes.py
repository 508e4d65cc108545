"""A forward pass and its backward pass, on the arrays of any library and device."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..codegen.gradient import differentiate
from ..codegen.program import Program, Use
from ..dsl.ir import DType
from ..dsl.layout import Shape
from .signature import Extent, Signature, checked_lengths

Form = tuple[Shape, DType]
Target = tuple[Use, str]  # what a gradient is of


class Call(NamedTuple):
    """Checked arrays. `reads` has one, or None, for each argument that the plain program reads."""

    params: Sequence[Any]
    reads: Sequence[Any]
    lengths: Any
    extent: Extent


class Runner(abc.ABC):
    """Runs one program. It builds nothing until its first run."""

    def __init__(self, program: Program, signature: Signature) -> None:
        self.program, self.signature = program, signature
        self.written = [argument for argument in program.arguments if argument.is_written]

    def forms(self, extent: Extent) -> list[Form]:
        """Those of the arrays that a run writes."""
        return [(self.signature.shape(a, extent), a.dtype) for a in self.written]

    def results(self, extent: Extent) -> list[Any]:
        return [self.empty(*form) for form in self.forms(extent)]

    def check_lengths(self, call: Call) -> None:
        checked_lengths(call.lengths, call.extent)

    @abc.abstractmethod
    def empty(self, shape: Shape, dtype: DType) -> Any: ...

    @abc.abstractmethod
    def run(self, call: Call, others: Sequence[Any]) -> None:
        """The program's arguments are `call.reads`, then `others`."""


MakeRunner = Callable[[Program], Runner]


class Passes:
    """The forward pass saves a tape with a row for every step, which the backward pass reads."""

    def __init__(self, program: Program, wanted: Sequence[Target], make_runner: MakeRunner) -> None:
        self.program, self.wanted, self._make_runner = program, wanted, make_runner
        self._results = [argument for argument in program.arguments if argument.is_written]
        self._seeded = [k for k, result in enumerate(self._results) if result.dtype == DType.REAL]

    @functools.cached_property
    def runners(self) -> tuple[Runner, ...]:
        """Forward, and backward if any gradient is wanted."""
        if not self.wanted:
            return (self._make_runner(self.program),)
        both = differentiate(self.program, self.wanted)
        return self._make_runner(both.forward), self._make_runner(both.backward)

    @functools.cached_property
    def targets(self) -> list[Target]:
        """What `backward` returns the gradients of, in order."""
        return [(argument.use, argument.name) for argument in self.runners[1].written]

    def forms(self, extent: Extent) -> list[Form]:
        """Those of what `forward` returns."""
        return self.runners[0].forms(extent)

    def forward(self, call: Call, into: list[Any] | None = None) -> list[Any]:
        """The outputs, the final states, and then the arrays of the tape."""
        runner = self.runners[0]
        written = into or runner.results(call.extent)
        runner.run(call, written)
        return written

    def backward(self, call: Call, tape: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        """`seeds` has the gradient, or None, of each output and final state."""
        gradients = self.runners[1].results(call.extent)
        self.pull(call, tape, seeds, gradients)
        return gradients

    def pull(
        self, call: Call, tape: Sequence[Any], seeds: Sequence[Any], gradients: Sequence[Any]
    ) -> None:
        """`backward`, into the caller's arrays."""
        self.runners[1].run(call, [*tape, *[seeds[k] for k in self._seeded], *gradients])
