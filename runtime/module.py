"""A cell with weights, compiled and callable."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import BuiltinFunctionType, MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.program import Argument, Program, forward_program
from ..codegen.targets import Options
from ..dsl.assembly import looks_ahead
from ..dsl.ir import Array
from ..dsl.layout import Shape
from .forward import Forward, Result
from .kernel import Kernel, generate_source, load_library
from .machine import checked_threads, runnable_options, usable_cpus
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


@dataclass(frozen=True)
class Outline:
    """What a module must know of its cell to run, where it lacks the equations."""

    title: str
    weight_shapes: dict[str, Shape]
    given_defaults: dict[str, Any]
    looks_ahead: str | None

    def __str__(self) -> str:
        return self.title


class Module:
    """Made by `Cell.compile`. Immutable, and safe to call from several threads at once."""

    def __init__(
        self, cell: Cell | Outline, weights: Mapping[str, Any], settings: Settings
    ) -> None:
        self._cell, self._settings = cell, settings
        self._weights = checked_weights(weights, cell.weight_shapes, self.dtype)
        self._forward = Forward(self._forward_kernel(with_resets=False))
        self._attempt = self._forward.attempt
        self._looks_ahead = (
            cell.looks_ahead if isinstance(cell, Outline) else looks_ahead(cell.graph)
        )
        if not self._looks_ahead:
            # Passing through a method would add a fifth to a small step.
            forward, which = self._forward, self._forward.kernel.library.HOST_MODULE_STEP
            step = forward.shortcut(which, forward.step, owner=self.__reduce__())
            if isinstance(step, BuiltinFunctionType):  # the fallback would not pickle
                self.step = step  # type: ignore[method-assign]

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._cell, self._weights, self._settings)

    def __repr__(self) -> str:
        count = sum(weight.size for weight in self._weights.values())
        how = f"{self.precision}, {self._options.target.name}, {self.layout}"
        return f"<cellc.Module {self._cell}: {count:,} weights, {how}>"

    @property
    def cell(self) -> Cell:
        if isinstance(self._cell, Outline):
            raise TypeError("a built module has no equations: compile its cell for this")
        return self._cell

    @property
    def layout(self) -> str:
        return self._settings.layout

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64 if np.dtype(self._settings.dtype) == np.float64 else np.float32)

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
        return generate_source(forward_program(self.cell.graph), self._options)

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
        if resets is None and steps is None:
            result: Result = self._attempt(True, inputs, state, given, out, None, lengths, (), None)
            if type(result) is tuple:
                return result
        forward = self._forward if resets is None else self._resetting
        return forward.run(Request(inputs, state, given, out, lengths, resets, steps), True)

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
        return self._causal.step(*inputs, state=state, given=given, out=out)

    def stream(
        self,
        batch: int | None = None,
        *,
        state: Mapping[str, Any] | None = None,
        given: Mapping[str, Any] | None = None,
    ) -> Stream:
        """A caller that keeps its own state between blocks."""
        return Stream(self._causal, self._cell.given_defaults, batch, state, given)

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
        from .reference import reference

        request = Request(inputs, state, given, out, lengths, resets, steps)
        return reference(self.cell.graph, self._weights, self._forward.signature, request)

    def to_onnx(self, path: Any = None, *, state: bool = False) -> Any:
        """An `onnx.ModelProto`, also written to `path`. With `state`, it takes the first state."""
        from ..interop.onnx_export.cells import export_cell

        return export_cell(self.cell.graph, self._weights, self.layout, path, state)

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
            self.cell,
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

    @functools.cached_property
    def _options(self) -> Options:
        return self._settings.options()

    @property
    def _causal(self) -> Forward:
        if reason := self._looks_ahead:
            raise ValueError(f"{self._cell} needs whole sequences, as it looks ahead: {reason}")
        return self._forward

    @functools.cached_property
    def _resetting(self) -> Forward:
        return Forward(self._forward_kernel(with_resets=True))

    @functools.cached_property
    def _differentiator(self) -> Differentiator:
        from .vjp import Differentiator  # most processes never ask for a gradient

        return Differentiator(self.cell.graph, self._forward.signature, self._kernel)

    def _library(self, program: Program) -> Any:
        """A profiled module builds another."""
        return load_library(program, self._options)

    def _forward_kernel(self, with_resets: bool) -> Kernel:
        """A built module has its libraries already."""
        return self._kernel(forward_program(self.cell.graph, with_resets=with_resets))

    def _kernel(self, program: Program) -> Kernel:
        return self._packed(self._library(program), program.arguments)

    def _packed(self, library: Any, arguments: tuple[Argument, ...]) -> Kernel:
        signature = Signature(arguments, self.layout, self.dtype)
        kernel = Kernel(library, signature, self._settings.threads or usable_cpus())
        kernel.pack(list(self._weights.values()))
        return kernel
