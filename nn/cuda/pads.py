"""Pads of tensors on a GPU, and their adjoints."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...codegen.cuda.pads import THREADS, Box, plan_pad
from ...dsl.layout import Shape
from ...runtime.pads import Pad
from . import gpus
from .driver import Gpu


def pad_tensor(pad: Pad, x: Tensor) -> Tensor:
    """For bfloat16, which NumPy lacks, the pad's constants are the bits of int16."""
    x = _dense(x)
    y = x.new_empty(pad.output_shape(x.shape))
    _launch("pad", pad, x, y, torch.int16 if x.dtype == torch.bfloat16 else x.dtype)
    return y


def pad_adjoint(pad: Pad, gradient: Tensor, shape: Sequence[int]) -> Tensor:
    """Narrow types are summed in float32, and rounded once."""
    if gradient.shape != (expected := pad.output_shape(shape)):
        raise ValueError(f"the gradient has shape {tuple(gradient.shape)}; expected {expected}")
    if gradient.is_complex():
        return torch.complex(*(pad_adjoint(pad, g, shape) for g in (gradient.real, gradient.imag)))
    summed = _dense(gradient if gradient.dtype == torch.float64 else gradient.float())
    result = summed.new_empty(shape) if summed.numel() else summed.new_zeros(shape)
    if result.numel():
        _launch("adjoint", pad, result, summed, summed.dtype)
    return result.to(gradient.dtype)


def _dense(tensor: Tensor) -> Tensor:
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def _launch(name: str, pad: Pad, plain: Tensor, padded: Tensor, dtype: torch.dtype) -> None:
    if not padded.numel():
        return
    gpu = gpus.gpu_of(padded.device)
    function, boxes = _planned(gpu, name, pad, tuple(plain.shape), dtype)
    for k, box in enumerate(boxes):
        count = box.size if name == "pad" else plain.numel()
        words = [plain.data_ptr(), padded.data_ptr(), count, int(k > 0), *box.words]
        gpu.launch(function, gpu.striding_blocks(count, THREADS), THREADS, 0, words, gpu.stream())


@functools.lru_cache(256)
def _planned(
    gpu: Gpu, name: str, pad: Pad, shape: Shape, dtype: torch.dtype
) -> tuple[Any, list[Box]]:
    element = np.dtype(str(dtype).removeprefix("torch."))
    source, boxes = plan_pad(pad.resolve(shape), shape, element)
    return gpu.function(source, name), boxes
