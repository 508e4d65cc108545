"""Runs a program on CPU tensors, through the built-in function of `templates/tensors/`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..codegen.program import Argument, Program, Use
from ..codegen.targets import Options
from ..runtime.builtin import FUNCTION_TABLE, address, built_in, function_table
from ..runtime.cache import built_library
from ..runtime.declarations import ffi
from ..runtime.kernel import Kernel, load_library, open_library
from ..runtime.machine import find_target
from ..runtime.passes import Call
from ..runtime.signature import Extent, checked_lengths
from .tensors import TensorError, TensorRunner, element_type

# Takes an extent, the lengths, a call's reads and params, and the program's other arguments.
# Returns the written tensors, or a status.
Function = Callable[..., Any]
NEW = True  # in place of a written tensor, asks for one

_DLPACK_CODES = {torch.int64: 0, torch.float32: 2, torch.float64: 2, torch.bool: 6}
_HELPERS = {
    "none": None,
    "to_dlpack": torch._C._to_dlpack,
    "data_ptr": Tensor.data_ptr,
    "is_neg": Tensor.is_neg,
    "empty_strided": torch._C._dynamo.guards._empty_strided_cpu,  # type: ignore[attr-defined]
    "get_num_threads": torch.get_num_threads,
}
_HELPER_TABLE = function_table("tensor_torch", {k: id(v) for k, v in _HELPERS.items()})


class CpuRunner(TensorRunner):
    def __init__(
        self, program: Program, layout: str, real: torch.dtype, device: torch.device
    ) -> None:
        super().__init__(program, layout, real, device)
        self._weights = sum(param.leaf.size for param in program.graph.params.values())
        self._is_backward = any(argument.is_gradient for argument in program.arguments)
        self._built = functools.cache(self._build)

    def function(self, extent: Extent) -> Function:
        """It checks its tensors itself, and refuses those that it cannot read where they lie."""
        return self._chosen(extent)[0]

    def run(self, call: Call, others: Sequence[Any]) -> None:
        (function, kernel), extent = self._chosen(call.extent), call.extent
        tensors = [call.lengths, *call.reads, *call.params, *others]
        status = function(extent, *tensors)
        if status == kernel.library.HOST_REFUSED:
            count = len(tensors) - len(self.written)
            tensors[:count] = map(_plain, tensors[:count])
            status = function(extent, *tensors)
        if isinstance(status, int):
            checked_lengths(call.lengths, extent)
            if status == kernel.library.HOST_REFUSED:
                raise TensorError("a tensor of this call has no memory that cellc can read")
            kernel.raise_for(status)

    def _chosen(self, extent: Extent) -> tuple[Function, Kernel]:
        return self._built(self._repays_packing(*extent.counts))

    def _repays_packing(self, steps: int, batch: int) -> bool:
        if self._weights <= 4096:  # it costs next to nothing, and one library is enough
            return True
        if self._is_backward:
            return steps * batch >= 40
        # Unpacked weights hurt most in the time loop, and a copy costs more past the caches.
        return steps >= 20 or steps * batch >= (40 if self._weights < 1 << 20 else 128)

    def _build(self, packs: bool) -> tuple[Function, Kernel]:
        is_double = self.real == torch.float64
        options = Options(find_target(None), is_double, borrows=True, packs=packs)
        kernel = Kernel(load_library(self.program, options), self.signature, 1)
        arguments, library = self.program.arguments, kernel.library
        reads = sum(not (a.is_written or a.is_gradient or a.use is Use.SAVED) for a in arguments)
        params = [
            _declaration("C" * len(param.leaf.shape), param.leaf.shape, self.real, is_dense=True)
            for param in self.program.graph.params.values()
        ]
        declared = [
            _declaration("C", [_library().ONE_PER_SEQUENCE], torch.int64, True, is_dense=True),
            *map(self._declared, arguments[:reads]),
            *params,
            *map(self._declared, arguments[reads:]),
        ]
        fields = {
            "declarations": ffi.new("tensor_declaration[]", declared),
            "count": len(declared),
            "first_param": 1 + reads,
            "params": len(params),
            "first_written": len(declared) - len(self.written),
            "form": kernel.form(Extent(0, 0)),
            "host_pack": library.host_pack,
            "host_call_strided": library.host_call_strided,
            "weights_bytes": library.host_weights_size(),
        }
        bound = ffi.new("tensor_kernel *", fields)
        method = _library().tensor_method(FUNCTION_TABLE, _HELPER_TABLE)
        return built_in(method, (address(bound), bound, fields, declared, kernel)), kernel

    def _declared(self, argument: Argument) -> dict[str, Any]:
        axes = self.signature.axes(argument, Extent(0, 0))
        shape = self.signature.shape(argument, Extent(0, 0))
        dtype = element_type(argument.dtype, self.real)
        return _declaration(axes, shape, dtype, argument.is_optional, argument.use is Use.SAVED)


def _declaration(
    axes: str,
    sizes: Sequence[int],
    dtype: torch.dtype,
    is_optional: bool = False,
    is_dense: bool = False,
) -> dict[str, Any]:
    return {
        "axes": ffi.new("char[]", axes.encode()),
        "sizes": ffi.new("int64_t[]", [*sizes]),
        "dtype": id(dtype),
        "code": _DLPACK_CODES[dtype],
        "bits": 8 * dtype.itemsize,
        "is_optional": is_optional,
        "is_dense": is_dense,
    }


def _plain(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.resolve_neg().contiguous()


def _generate_source() -> str:
    from ..codegen.render import header, render  # Jinja is slow to import

    return render("tensors/host.c.j2", header=header)


@functools.cache
def _library() -> Any:
    return open_library(str(built_library("tensors", _generate_source, ())))
