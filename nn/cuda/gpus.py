"""The GPU behind a PyTorch device."""

from __future__ import annotations

import functools

import torch

from .compiler import cached_cubin
from .driver import CudaError, Gpu, ffi


@functools.cache
def gpu_of(device: torch.device) -> Gpu:
    """PyTorch and the driver number devices alike, after CUDA_VISIBLE_DEVICES."""
    try:
        driver = ffi.dlopen("libcuda.so.1")
    except OSError:
        raise CudaError("cannot load libcuda.so.1: cellc needs NVIDIA's driver, on Linux") from None
    return Gpu(
        driver, device.index, cached_cubin, lambda: torch.cuda.current_stream(device).cuda_stream
    )
