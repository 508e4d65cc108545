"""A cell with weights, compiled and callable."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.program import Program, forward_program
from ..codegen.targets import Options
from ..dsl.assembly import looks_ahead
from ..dsl.ir import Array
from .forward import Forward, Result
from .kernel import Kernel, generate_source, load_library, real_type
from .machine import checked_threads, runnable_options, usable_cpus
from .reference import reference
from .signature import Request, Signature, check_layout
from .stream import Stream
from .weights import checked_weights

if TYPE_CHECKING:
    from .cell import Cell
    from .export import Exported
    from .vjp import Differentiator, Pull


@dataclass(frozen=True)
class Settings:
    """The options of `Cell.compile`, as given: a pickled module resolves them where it lands."""

    layout: str = "TNC"
    dtype: Any = "float32"
    threads: int | None = None
    target: str | None = None
    precision: str | None = None

    def __post_init__(self) -> None:
        check_layout(self.layout)
        if self.dtype not in ("float32", "float64", np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {self.dtype!r}")
        checked_threads(self.threads)

    def options(self) -> Options:
        return runnable_options(self.target, np.dtype(self.dtype) == np.float64, self.precision)


class Module:
    """Made by `Cell.compile`. Immutable, and safe to call from several threads at once."""

    def __init__(self, cell: Cell, weights: Mapping[str, Any], settings: Settings) -> None:
        self._cell, self._settings, self._options = cell, settings, settings.options()
        self._weights = checked_weights(weights, cell.weight_shapes, real_type(self._options))
        self._program = forward_program(cell.graph)
        self._forward = Forward(self._kernel(self._program))

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._cell, self._weights, self._settings)

    def __repr__(self) -> str:
        count = sum(weight.size for weight in self._weights.values())
        how = f"{self.precision}, {self._options.target.name}, {self.layout}"
        return f"<cellc.Module {self._cell}: {count:,} weights, {how}>"

    @property
    def cell(self) -> Cell:
        return self._cell

    @property
    def layout(self) -> str:
        return self._settings.layout

    @property
    def dtype(self) -> np.dtype[Any]:
        return real_type(self._options)

    @property
    def precision(self) -> str:
        """That of the products with weights."""
        return self._settings.precision or self.dtype.name

    @property
    def weights(self) -> Mapping[str, Array]:
        return MappingProxyType(self._weights)

    @property
    def source(self) -> str:
        """The generated C."""
        return generate_source(self._program, self._options)

    def __call__(
        self,
        *inputs: Any,
        state: Mapping[str, Any] | None = None,
        lengths: Any = None,
        resets: Any = None,
        given: Mapping[str, Any] | None = None,
        out: Any = None,
        steps: int | None = None,
    ) -> Result:
        """Run whole sequences. Returns the outputs and the final state."""
        forward = self._forward if resets is None else self._resetting
        return forward.run(True, inputs, state, given, out, None, lengths, resets, steps)

    def vjp(
        self,
        *inputs: Any,
        state: Mapping[str, Any] | None = None,
        lengths: Any = None,
        resets: Any = None,
        given: Mapping[str, Any] | None = None,
        steps: int | None = None,
        wrt: Collection[str] = ("weights", "inputs", "state", "given"),
    ) -> tuple[Any, dict[str, Array], Pull]:
        """The call's results, and a function from their gradients to those that `wrt` names."""
        if self.precision != self.dtype.name:
            raise ValueError(
                f"precision {self.precision} is for inference: compile without it for gradients"
            )
        request = Request(inputs, state, given, None, lengths, resets, steps)
        return self._differentiator.vjp(request, wrt)

    def step(
        self,
        *inputs: Any,
        state: Mapping[str, Any] | None = None,
        given: Mapping[str, Any] | None = None,
        out: Any = None,
    ) -> Result:
        """Run one step, on inputs that have no time axis."""
        return self._causal.run(False, inputs, state, given, out, None, None, None, None)

    def stream(
        self,
        batch: int | None = None,
        *,
        state: Mapping[str, Any] | None = None,
        given: Mapping[str, Any] | None = None,
    ) -> Stream:
        """A caller that keeps its own state between blocks."""
        return Stream(self._causal, self._defaults, batch, state, given)

    def reference(
        self,
        *inputs: Any,
        state: Mapping[str, Any] | None = None,
        lengths: Any = None,
        resets: Any = None,
        given: Mapping[str, Any] | None = None,
        out: Any = None,
        steps: int | None = None,
    ) -> Result:
        """The same call, answered in float64 by the interpreter."""
        request = Request(inputs, state, given, out, lengths, resets, steps)
        return reference(self._cell.graph, self._weights, self._forward.signature, request)

    def to_onnx(self, path: Any = None, *, state: bool = False) -> Any:
        """An `onnx.ModelProto`, also written to `path`. With `state`, it takes the first state."""
        from ..interop.onnx_export.cells import export_cell

        return export_cell(self._cell.graph, self._weights, self.layout, path, state)

    def export(
        self,
        folder: str | os.PathLike[str],
        name: str | None = None,
        *,
        target: str | None = None,
        embed: bool = True,
        batch: int | None = None,
        block: int | None = None,
        self_test: bool = False,
        shared: bool = False,
    ) -> Exported:
        """Write `name.c` and `name.h`, standalone C, with a CMake target.

        `target` is the one named to `compile`, if any, or else portable. `batch` and `block` limit
        the sequences and steps that go at once, and so the RAM. `shared` adds a built module.
        """
        from .export import export_cell  # Jinja is slow to import

        return export_cell(
            self._cell,
            self._weights,
            folder,
            name,
            layout=self.layout,
            dtype=self._settings.dtype,
            precision=self._settings.precision,
            target=target or self._settings.target,
            embed=embed,
            batch=batch,
            block=block,
            self_test=self_test,
            shared=shared,
        )

    @property
    def _defaults(self) -> Mapping[str, Any]:
        return self._cell.given_defaults

    @functools.cached_property
    def _causal(self) -> Forward:
        if reason := looks_ahead(self._cell.graph):
            raise ValueError(f"{self._cell} needs whole sequences, as it looks ahead: {reason}")
        return self._forward

    @functools.cached_property
    def _resetting(self) -> Forward:
        return Forward(self._kernel(forward_program(self._cell.graph, with_resets=True)))

    @functools.cached_property
    def _differentiator(self) -> Differentiator:
        from .vjp import Differentiator  # most processes never ask for a gradient

        return Differentiator(self._cell.graph, self._forward.signature, self._kernel)

    def _library(self, program: Program) -> Any:
        """A profiled module builds another."""
        return load_library(program, self._options)

    def _kernel(self, program: Program) -> Kernel:
        signature = Signature(program.arguments, self.layout, real_type(self._options))
        threads = self._settings.threads or usable_cpus()
        kernel = Kernel(self._library(program), signature, threads)
        kernel.pack(list(self._weights.values()))
        return kernel
