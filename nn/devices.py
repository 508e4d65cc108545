"""All that depends on the device is behind `make_runner`."""

from __future__ import annotations

import torch

from ..codegen.program import Program
from ..runtime.passes import Runner
from .cpu import CpuRunner
from .tensors import TensorRunner


def make_runner(program: Program, layout: str, real: torch.dtype, device: torch.device) -> Runner:
    if device.type == "cuda":
        from .cuda.runner import CudaRunner  # it needs Jinja, which is slow to import

        return CudaRunner(program, layout, real, device)
    runner = CpuRunner if device.type == "cpu" else TensorRunner
    return runner(program, layout, real, device)
