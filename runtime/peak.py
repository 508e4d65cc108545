"""How fast this machine can multiply and add."""

from __future__ import annotations

import timeit
from importlib import resources

import cffi

from .cache import built_library
from .machine import find_target


def fma_peak() -> float:
    """One core's float32 operations per second, measured."""
    source = resources.files("cellc.templates").joinpath("peak.h").read_text(encoding="utf-8")
    flags = (*find_target(None).flags, "-O3", "-ffp-contract=fast")
    ffi = cffi.FFI()
    ffi.cdef("double multiply_add(long rounds, float factor, float *total);")
    library = ffi.dlopen(str(built_library("peak", lambda: source, flags)))
    total = ffi.new("float *")

    def work() -> float:
        return float(library.multiply_add(1_000_000, 0.5, total))  # type: ignore[attr-defined]

    return work() / min(timeit.repeat(work, number=1, repeat=30))
