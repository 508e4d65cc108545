"""Runs a program on tensors. All that depends on the device is behind `make_runner`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..codegen.program import Argument, Program, Use
from ..codegen.targets import Options
from ..dsl.ir import DType
from ..dsl.layout import Shape
from ..runtime.kernel import Kernel, load_library
from ..runtime.machine import find_target
from ..runtime.passes import Call, Runner
from ..runtime.signature import Extent, Signature, checked_lengths

MOST_EXTENTS = 256  # whose shapes are remembered
_ABSENT = (0, 0, 0, 0, 1)


def element_type(dtype: DType, real: torch.dtype) -> torch.dtype:
    return real if dtype == DType.REAL else torch.int64 if dtype == DType.INT else torch.bool


class TensorRunner(Runner):
    """Allocates on a device. A subclass for that device runs the program."""

    def __init__(
        self, program: Program, layout: str, real: torch.dtype, device: torch.device
    ) -> None:
        dtype = np.dtype(np.float64 if real == torch.float64 else np.float32)
        super().__init__(program, Signature(program.arguments, layout, dtype))
        self.real, self.device = real, device
        self._allocators = functools.lru_cache(MOST_EXTENTS)(self._make_allocators)
        self._pickers = functools.cache(self._make_pickers)
        # The elements of a value must have one stride, and those of a tape be neighbours.
        self._dense = [
            k
            for k, a in enumerate(self.program.arguments)
            if not a.is_written and (len(a.shape) > 1 or a.use is Use.SAVED)
        ]

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        return torch.empty(shape, dtype=element_type(dtype, self.real), device=self.device)

    def results(self, extent: Extent) -> list[Tensor]:
        return [allocate() for allocate in self._allocators(extent)]

    def _make_allocators(self, extent: Extent) -> list[Callable[[], Tensor]]:
        """PyTorch parses separate sizes, and no keywords, in half the time."""
        return [
            functools.partial(self.empty((), dtype).new_empty, *shape or [()])
            for shape, dtype in self.forms(extent)
        ]

    def describe(self, tensors: list[Any], extent: Extent) -> list[int]:
        """Each tensor's address and four strides. One that cannot be told so is replaced."""
        for k in self._dense:
            if tensors[k] is not None:
                tensors[k] = tensors[k].contiguous()
        words: list[int] = []
        pickers = self._pickers(extent.steps is None, extent.batch is None)
        for tensor, pick in zip(tensors, pickers):  # noqa: B905 (it is slower)
            words += (
                _ABSENT if tensor is None else pick((tensor.data_ptr(), 0, 1, *tensor.stride()))
            )
        return words

    def _make_pickers(self, lacks_time: bool, lacks_batch: bool) -> list[Callable[..., Any]]:
        extent = Extent(None if lacks_time else 0, None if lacks_batch else 0)
        return [_picker(a, self.signature.axes(a, extent)) for a in self.program.arguments]

    def run(self, call: Call, others: Sequence[Any]) -> None:
        raise NotImplementedError(f"cellc cannot run on the device {self.device}")


class _Slot(NamedTuple):
    """A kernel that one call at a time packs and runs."""

    kernel: Kernel
    form: Any


class CpuRunner(TensorRunner):
    """Packs the weights on every run, as nothing tells when a parameter has been written to."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        weights = sum(param.leaf.size for param in self.program.graph.params.values())
        self._fewest_packed = _fewest_packed_rows(weights)
        self._idle: dict[bool, list[_Slot]] = {False: [], True: []}  # by whether they pack

    def run(self, call: Call, others: Sequence[Any]) -> None:
        params, lengths = [param.contiguous() for param in call.params], call.lengths
        lengths = None if lengths is None else lengths.contiguous()
        tensors = [*call.reads, *others]
        words = [0 if lengths is None else lengths.data_ptr(), *self.describe(tensors, call.extent)]
        steps, batch = call.extent.counts
        packs = steps * batch >= self._fewest_packed
        try:
            slot = self._idle[packs].pop()
        except IndexError:
            slot = self._new_slot(packs)
        kernel, form = slot
        form.steps, form.batch = steps, batch
        form.threads = torch.get_num_threads()
        kernel.pack_addresses([param.data_ptr() for param in params])
        status = kernel.library.host_call_strided(form, words)
        self._idle[packs].append(slot)
        if status:
            checked_lengths(lengths, call.extent)
            kernel.raise_for(status)

    def _new_slot(self, packs: bool) -> _Slot:
        is_double = self.real == torch.float64
        options = Options(find_target(None), is_double, borrows=True, packs=packs)
        kernel = Kernel(load_library(self.program, options), self.signature, 1)
        return _Slot(kernel, kernel.form(Extent(0, 0)))


def _fewest_packed_rows(weights: int) -> int:
    """Over how many steps, of all sequences, packing repays its cost."""
    if weights <= 4096:  # it costs next to nothing, and one library is enough
        return 0
    return 40 if weights < 2 << 20 else 200  # past the caches, a copy costs more


def _picker(argument: Argument, axes: str) -> Callable[..., Any]:
    """From (address, 0, 1, *strides), picks the address and the strides that C wants."""
    features = [axes.index("C") + k for k, size in enumerate(argument.shape) if size > 1]
    strides = [axes.index(letter) + 3 if letter in axes else 1 for letter in "LTN"]
    return operator.itemgetter(0, *strides, features[-1] + 3 if features else 2)


def make_runner(program: Program, layout: str, real: torch.dtype, device: torch.device) -> Runner:
    if device.type == "cuda":
        from .cuda.runner import CudaRunner  # it needs Jinja, which is slow to import

        return CudaRunner(program, layout, real, device)
    runner = CpuRunner if device.type == "cpu" else TensorRunner
    return runner(program, layout, real, device)
