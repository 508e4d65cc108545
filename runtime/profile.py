"""Measures where the time of a call goes, by sampling."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cffi

from ..codegen.emit import render_plan
from ..codegen.planner import make_plan
from ..codegen.profile import marked
from ..codegen.program import Program
from ..dsl.ir import Origin
from .cache import built_library
from .kernel import open_library
from .module import Module

_FEWEST_SAMPLES = 200


class ProfiledModule(Module):
    """A module's twin, on one thread, whose code has marks."""

    def __init__(self, module: Module) -> None:
        super().__init__(module.cell, module.weights, replace(module._settings, threads=1))

    def _library(self, program: Program) -> Any:
        plan, self._places = marked(make_plan(program, self._options))
        source = render_plan("c/profiled.c.j2", plan)
        self._path = str(built_library(source, lambda: source, self._options.target.flags))
        return open_library(self._path)

    def shares(
        self, call: Callable[[Module], object], seconds: float
    ) -> dict[tuple[Origin | None, bool], float]:
        """Of the time of `call`, by statement and by whether it goes on products."""
        ffi = cffi.FFI()
        ffi.cdef("void sample_places(int64_t *counts, const int *is_done);")
        library: Any = ffi.dlopen(self._path)
        counts, is_done = ffi.new("int64_t[]", len(self._places)), ffi.new("int *")
        sampler = threading.Thread(target=library.sample_places, args=(counts, is_done))
        sampler.start()
        try:
            stop = time.perf_counter() + seconds
            while time.perf_counter() < stop or sum(counts) < _FEWEST_SAMPLES:
                call(self)
        finally:
            is_done[0] = 1
            sampler.join()
        shares: dict[tuple[Origin | None, bool], float] = defaultdict(float)
        total = sum(counts)
        for parts, count in zip(self._places, counts, strict=True):
            for part in parts:
                shares[part.origin, part.is_product] += part.share * count / total
        return shares
