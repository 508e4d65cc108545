"""Runs programs and pads on NVIDIA GPUs, in PyTorch's memory and on its current stream."""
