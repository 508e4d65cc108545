"""One GPU, through the CUDA driver API. Every call's result is checked."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any

import cffi

from ...codegen.cuda.limits import Limits
from ...dsl.layout import ceil_div

ffi = cffi.FFI()
ffi.cdef(resources.files("cellc.templates").joinpath("cuda/driver_api.h").read_text("utf-8"))

# Values of CUdevice_attribute and CUfunction_attribute, by their names in cuda.h.
CONSTANTS = {
    "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT": 16,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": 75,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": 76,
    "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 97,
    "CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH": 120,
    "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": 8,
}
_PORTABLE_CLUSTER = 8
_BLOCKS_FOR_EACH_MULTIPROCESSOR = 16  # of a kernel that strides over its work


class CudaError(RuntimeError):
    """The CUDA driver refused a call."""


class Gpu:
    """`compile` turns source and an architecture into a module's image. `stream` gives the handle
    of the stream to launch on, at the time of each launch.
    """

    def __init__(
        self,
        driver: Any,
        ordinal: int,
        compile: Callable[[str, int], bytes],
        stream: Callable[[], int],
    ) -> None:
        self._driver, self._compile, self.stream = driver, compile, stream
        self._call("cuInit", 0)
        device = self._result("int", "cuDeviceGet", ordinal)
        # PyTorch's context. It is never released, nor is a module unloaded: a captured graph may
        # launch a kernel at any time.
        self._context = self._result("void *", "cuDevicePrimaryCtxRetain", device)
        self.module = functools.cache(self._load)

        def attribute(name: str) -> int:
            code = CONSTANTS[f"CU_DEVICE_ATTRIBUTE_{name}"]
            return int(self._result("int", "cuDeviceGetAttribute", code, device))

        self.multiprocessors = attribute("MULTIPROCESSOR_COUNT")
        self.limits = Limits(
            10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
            attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            _PORTABLE_CLUSTER if attribute("CLUSTER_LAUNCH") else 1,
        )

    def _load(self, source: str) -> Any:
        image = self._compile(source, self.limits.architecture)
        module = ffi.new("void **")
        self._in_context("cuModuleLoadData", module, image)
        return module[0]

    def function(self, source: str, name: str, shared_bytes: int = 0) -> Any:
        function = ffi.new("void **")
        self._in_context("cuModuleGetFunction", function, self.module(source), name.encode())
        if shared_bytes:  # more than 48 KiB must be asked for
            code = CONSTANTS["CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"]
            self._in_context("cuFuncSetAttribute", function[0], code, shared_bytes)
        return function[0]

    def resident_clusters(self, function: Any, blocks: int, threads: int, shared_bytes: int) -> int:
        """How many can run at once, for a kernel that declares clusters of so many blocks."""
        count = ffi.new("int *")
        launch = ffi.new("CUlaunchConfig *", (blocks, 1, 1, threads, 1, 1, shared_bytes))
        self._in_context("cuOccupancyMaxActiveClusters", count, function, launch)
        return int(count[0])

    def striding_blocks(self, items: int, threads: int) -> int:
        return min(ceil_div(items, threads), self.multiprocessors * _BLOCKS_FOR_EACH_MULTIPROCESSOR)

    def launch(
        self,
        function: Any,
        blocks: int,
        threads: int,
        shared_bytes: int,
        words: Sequence[int],
        stream: int,
    ) -> None:
        """The kernel's one parameter is a struct of `words`, which the driver copies."""
        parameter = ffi.new("int64_t[]", words)
        shape = (blocks, 1, 1, threads, 1, 1, shared_bytes)
        handle = ffi.cast("void *", stream)
        self._in_context("cuLaunchKernel", function, *shape, handle, [parameter], ffi.NULL)

    def _in_context(self, name: str, *arguments: Any) -> None:
        """The calling thread may have no context, or another device's; it is left as it was."""
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            self._call(name, *arguments)
        finally:
            self._result("void *", "cuCtxPopCurrent_v2")

    def _result(self, kind: str, name: str, *arguments: Any) -> Any:
        result = ffi.new(f"{kind} *")
        self._call(name, result, *arguments)
        return result[0]

    def _call(self, name: str, *arguments: Any) -> None:
        if error := getattr(self._driver, name)(*arguments):
            text = ffi.new("const char **")
            is_known = self._driver.cuGetErrorString(error, text) == 0
            reason = str(ffi.string(text[0]), "utf-8") if is_known else "unknown error"  # type: ignore[arg-type]
            raise CudaError(f"{name} failed: {reason} ({error})")
