"""What a plan may use of a GPU, and how its source is compiled."""

from __future__ import annotations

from dataclasses import dataclass

from ..targets import KIB

WARP = 32
# Products are fused where the source says so and nowhere else, so that a value which the gradient
# recomputes is the same value. Every kernel declares names that it may not need (warning 177).
NVCC_FLAGS = ("--std=c++17", "--fmad=false", "--diag-suppress=177")


@dataclass(frozen=True)
class Limits:
    architecture: int  # 90 for sm_90
    shared_bytes: int  # of one block
    largest_cluster: int = 1
    threads: int = 256  # of a block that holds weights; each may then have 255 registers
    held_bytes: int = 512  # of weights, in each thread's registers
    most_rows: int = 8  # sequences that one block or cluster serves; at most a warp's worth


# For source that is written with no device at hand.
ARCHITECTURES = {
    "sm_80": Limits(80, 163 * KIB),
    "sm_86": Limits(86, 99 * KIB),
    "sm_89": Limits(89, 99 * KIB),
    "sm_90": Limits(90, 227 * KIB, largest_cluster=8),
}
