"""Follows a program's schedule: allocates its workspace, launches kernels and multiplies matrices.

Nothing here waits for the GPU or reads from it, so a call can be captured in a graph.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...codegen.cuda.emit import emit_cuda
from ...codegen.cuda.schedule import Flat, Loop, Matmul, Operand, Pass, Schedule, Sum
from ...codegen.program import Argument, Program, Use
from ...dsl.layout import ceil_div
from ...runtime.passes import Call
from ...runtime.signature import Extent
from ..tensors import TensorRunner
from . import gpus
from .driver import Gpu

# The steps of a chunk may take this much workspace; one step takes whatever it needs.
CHUNK_BYTES = 256 << 20
_MOST_ROWS = 2**31 - 1  # kernels count rows in 32 bits
_WORDS = 5  # that describe an array
_ABSENT = (0, 0, 0, 0, 1)
_ARENAS = ("weights", "totals", "slots", "rows")


class Loaded(NamedTuple):
    """`teams` has, for each loop, the blocks or clusters that the GPU runs at once."""

    gpu: Gpu
    schedule: Schedule
    functions: Mapping[str, Any]
    teams: Mapping[str, int]


class CudaRunner(TensorRunner):
    def __init__(
        self, program: Program, layout: str, real: torch.dtype, device: torch.device
    ) -> None:
        super().__init__(program, layout, real, device)
        self._pickers = functools.cache(self._make_pickers)
        # The elements of a value must have one stride, and those of a tape be neighbours.
        self._dense = [
            k
            for k, a in enumerate(self.program.arguments)
            if not a.is_written and (len(a.shape) > 1 or a.use is Use.SAVED)
        ]

    @functools.cached_property
    def loaded(self) -> Loaded:
        """A part of a GPU may have no room for a cluster that the whole could run."""
        gpu = gpus.gpu_of(self.device)
        limits = gpu.limits
        while True:
            kernels = emit_cuda(self.program, limits, self.real == torch.float64)
            loaded = _load(gpu, kernels.source, kernels.schedule)
            if all(loaded.teams.values()):
                return loaded
            limits = replace(limits, largest_cluster=limits.largest_cluster // 2)

    def run(self, call: Call, others: Sequence[Any]) -> None:
        schedule, (steps, batch) = self.loaded.schedule, call.extent.counts
        if batch > _MOST_ROWS:
            raise ValueError(f"a batch on a GPU has at most {_MOST_ROWS:,} sequences")
        # These keep every tensor alive until its last launch. After that the allocator may hand
        # its memory out again, but only to later work on the same stream.
        tensors = [
            t.resolve_neg() if t is not None and t.is_neg() else t for t in (*call.reads, *others)
        ]
        params = [*map(Tensor.contiguous, call.params)]
        lengths = None if call.lengths is None else call.lengths.contiguous()
        carried = self._arena(steps * batch, schedule.carried_size)
        arrays = self._describe(tensors, call.extent)
        for param in params:
            arrays += (param.data_ptr(), 0, 0, 0, 1)
        arrays += (carried.data_ptr(), 0, batch * schedule.carried_size, schedule.carried_size, 1)
        has_totals = schedule.totals_size > 0
        arenas = {
            "weights": self._arena(1, schedule.weights_size),
            "totals": self._arena(1, schedule.totals_size, has_totals),
            "slots": self._arena(batch, schedule.slot_size, has_totals),
        }
        sizes = (0 if lengths is None else lengths.data_ptr(), steps)
        launcher = _Launcher(self.loaded, arenas, arrays, sizes)
        for sweep in schedule.passes:
            sequences = 1 if sweep.extent == "once" else batch
            for first, count in self._chunks(sweep, steps, sequences):
                # Kernels skip the rows past a length, but sums and products take them in.
                is_zeroed = lengths is not None and has_totals
                arenas["rows"] = self._arena(count * sequences, sweep.row_size, is_zeroed)
                launcher.run(sweep, sequences, first, count)
                del arenas["rows"]

    def check_lengths(self, call: Call) -> None:
        """On the device, as the kernels do."""
        if (lengths := call.lengths) is not None:
            is_valid = ((lengths >= 0) & (lengths <= call.extent.counts[0])).all()
            torch._assert_async(is_valid, "a length is outside 0 to the number of steps")

    def _describe(self, tensors: list[Any], extent: Extent) -> list[int]:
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

    def _arena(self, lines: int, size: int, is_zeroed: bool = False) -> Tensor:
        allocate = torch.zeros if is_zeroed else torch.empty
        return allocate((lines, size), dtype=self.real, device=self.device)

    def _chunks(self, sweep: Pass, steps: int, batch: int) -> list[tuple[int, int]]:
        """The first step of each, and how many it has."""
        if not batch or sweep.extent != "steps":
            return [(0, 1)] if batch else []
        rows = min(_MOST_ROWS, CHUNK_BYTES // max(1, sweep.row_size * self.real.itemsize))
        length = max(1, rows // batch)
        chunks = [(first, min(length, steps - first)) for first in range(0, steps, length)]
        return chunks[::-1] if sweep.reverse else chunks


def _picker(argument: Argument, axes: str) -> Callable[..., Any]:
    """From (address, 0, 1, *strides), picks the address and the strides that a kernel wants."""
    features = [axes.index("C") + k for k, size in enumerate(argument.shape) if size > 1]
    strides = [axes.index(letter) + 3 if letter in axes else 1 for letter in "LTN"]
    return operator.itemgetter(0, *strides, features[-1] + 3 if features else 2)


def _load(gpu: Gpu, source: str, schedule: Schedule) -> Loaded:
    functions, teams = {}, {}
    for launch in (launch for sweep in schedule.passes for launch in sweep.launches):
        match launch:
            case Flat(name):
                functions[name] = gpu.function(source, name)
            case Loop(name, threads, cluster, _, shared_bytes):
                functions[name] = function = gpu.function(source, name, shared_bytes)
                teams[name] = gpu.multiprocessors
                if cluster > 1:
                    teams[name] = gpu.resident_clusters(function, cluster, threads, shared_bytes)
    return Loaded(gpu, schedule, functions, teams)


class _Launcher:
    """What the launches of one call share."""

    def __init__(
        self, loaded: Loaded, arenas: dict[str, Tensor], arrays: list[int], sizes: tuple[int, int]
    ) -> None:
        self.loaded, self.arenas, self.arrays, self.sizes = loaded, arenas, arrays, sizes
        self.stream = loaded.gpu.stream()

    def run(self, sweep: Pass, batch: int, first: int, count: int) -> None:
        gpu, _, functions, teams = self.loaded
        # The fields of `call`, in templates/cuda/call.h.
        head = [*(self.arenas[name].data_ptr() for name in _ARENAS), *self.sizes]
        head += (batch, first, count)
        for launch in sweep.launches:
            match launch:
                case Flat(name, threads, items, arrays):
                    words = [
                        self.arrays[_WORDS * k + w] for k in arrays or [0] for w in range(_WORDS)
                    ]
                    blocks = gpu.striding_blocks(items * count * batch, threads)
                    gpu.launch(functions[name], blocks, threads, 0, [*head, 0, *words], self.stream)
                case Loop(name, threads, cluster, most_rows, shared_bytes):
                    # A step is quickest with the fewest rows that keep every team resident.
                    rows = min(most_rows, ceil_div(batch, teams[name]))
                    blocks, words = ceil_div(batch, rows) * cluster, [*head, rows, *[0] * _WORDS]
                    gpu.launch(functions[name], blocks, threads, shared_bytes, words, self.stream)
                case Matmul(left, right, out, adds):
                    _multiply(self._view(left), self._view(right), self._view(out), adds)
                case Sum(terms, out) if len(self.arenas[terms.arena]):
                    self._view(out).add_(self._view(terms).sum(0))

    def _view(self, operand: Operand) -> Tensor:
        """PyTorch has no negative strides, so a reversed axis makes this a copy."""
        arena = self.arenas[operand.arena]
        shape = [size or len(arena) for size in operand.shape]
        if min(operand.strides) >= 0:
            return arena.as_strided(shape, operand.strides, operand.offset)
        flipped = [axis for axis, stride in enumerate(operand.strides) if stride < 0]
        start = operand.offset + sum(operand.strides[axis] * (shape[axis] - 1) for axis in flipped)
        return arena.as_strided(shape, [*map(abs, operand.strides)], start).flip(flipped)


def _multiply(left: Tensor, right: Tensor, out: Tensor, adds: bool) -> None:
    """Autocast leaves alone what is in place or is given an `out`."""
    rank = out.dim()
    if left.dim() > rank:
        left, right = left.flatten(rank - 1), right.flatten(rank - 2, -2)
    if rank == 2:
        out.addmm_(left, right, beta=int(adds))
    else:
        result = torch.matmul(left, right, out=out.new_empty(out.shape))
        (out.add_ if adds else out.copy_)(result)
