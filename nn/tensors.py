"""What the runners of all devices share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..codegen.program import Program
from ..dsl.ir import DType
from ..dsl.layout import Shape
from ..runtime.passes import Call, Runner
from ..runtime.signature import Extent, Signature

MOST_EXTENTS = 256  # whose shapes are remembered
Tensors = Sequence[Tensor | None]


class TensorError(ValueError, RuntimeError):
    """A tensor that does not fit. cellc raises a ValueError for one, PyTorch a RuntimeError."""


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

    def run(self, call: Call, others: Sequence[Any]) -> None:
        raise NotImplementedError(f"cellc cannot run on the device {self.device}")
