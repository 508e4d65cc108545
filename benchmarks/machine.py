"""The machine's limits, and which of its CPUs the run may use."""

import os
import timeit
from contextlib import contextmanager

import numpy as np

COPY_BYTES = 50_000_000


def usable_cpus():
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count()))


def pin(cpus):
    """JAX sizes its thread pool by these CPUs and by nothing else."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cpus)


@contextmanager
def pinned(cpus, count):
    before = usable_cpus()
    pin(sorted(cpus)[:count])
    try:
        yield
    finally:
        pin(before)


def copy_speed():
    """Bytes per second, between two arrays that no cache holds."""
    source, destination = np.ones((2, COPY_BYTES), np.uint8)
    seconds = timeit.repeat(lambda: np.copyto(destination, source), number=1, repeat=7)
    return COPY_BYTES / min(seconds)
