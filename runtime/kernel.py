"""A program as a loaded library, and that library bound to weights."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..codegen.program import Program
from ..codegen.targets import NOT_FINITE, Options
from ..dsl.ir import Array
from ..dsl.limits import RUN_TIME_INTEGER
from ..dsl.printing import show_graph
from .arrays import aligned_bytes
from .cache import built_library
from .declarations import ffi
from .machine import inherits_threads
from .signature import LAYOUTS, Extent, Signature
from .toolchain import BuildError

is_forked = ffi.new("int *", inherits_threads())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: is_forked.__setitem__(0, 1))


def real_type(options: Options) -> np.dtype[Any]:
    return np.dtype(np.float64 if options.is_double else np.float32)


def generate_source(program: Program, options: Options) -> str:
    from ..codegen.emit import emit_hosted  # Jinja is slow to import, and not needed on a cache hit

    return emit_hosted(program, options)


def describe_program(program: Program) -> str:
    """Equal descriptions mean equal programs."""
    params = [(name, param.leaf.shape) for name, param in program.graph.params.items()]
    parts = (show_graph(program.graph), params, program.arguments, program.reads, program.writes)
    return repr(parts)


def load_library(program: Program, options: Options) -> Any:
    description = describe_program(program) + repr(options)
    path = built_library(
        description, lambda: generate_source(program, options), options.target.flags
    )
    return open_library(str(path))


@functools.cache
def open_library(path: str) -> Any:
    """Libraries stay loaded, even at exit: OpenMP's threads may still be in one after a call."""
    try:
        return ffi.dlopen(path, os.RTLD_NODELETE)
    except OSError as error:
        raise BuildError(str(error)) from None


class Kernel:
    """A library with packed weights."""

    def __init__(self, library: Any, signature: Signature, threads: int) -> None:
        self.library, self.signature, self.threads = library, signature, threads
        self.packed = aligned_bytes(library.host_weights_size())
        self._weights = ffi.from_buffer(self.packed.data)
        self._spare = ffi.gc(ffi.new("void **"), library.host_release)
        known = (None, np.ndarray, signature.real, np.dtype(np.int64), np.dtype(bool))
        self._known = ffi.new("uintptr_t[]", [id(item) for item in known])

    def pack(self, params: Sequence[Array]) -> None:
        """`params` are dense arrays of the real type, in the order declared."""
        addresses = [param.__array_interface__["data"][0] for param in params]
        status = self.library.host_pack(addresses, self._weights)
        if status == self.library.HOST_REFUSED:
            raise ValueError(NOT_FINITE)
        self.raise_for(status)

    def form(self, extent: Extent) -> Any:
        """The first argument of `library.host_call`, for calls of this extent."""
        pointers = (self._weights, self._spare, is_forked, self._known)
        offsets = (object.__basicsize__, tuple.__basicsize__)
        axes = (extent.steps is not None, extent.batch is not None)
        layout = LAYOUTS.index(self.signature.layout)
        return ffi.new(
            "host_form *", (*pointers, *offsets, *extent.counts, *axes, layout, self.threads)
        )

    def raise_for(self, status: int) -> None:
        if status == self.library.HOST_BAD_INDEX:
            raise ValueError(
                f"an index is outside its table, or an integer outside ±{RUN_TIME_INTEGER:,}"
            )
        if status == self.library.HOST_NO_MEMORY:
            raise MemoryError("cannot allocate the workspace for this call")
        if status:
            raise AssertionError("checked arrays were refused; this is a fault in cellc")
