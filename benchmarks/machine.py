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


@contextmanager
def pinned(cpus, count):
    """Keeps to `count` of the CPUs. JAX sizes its thread pool by this and by nothing else."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    before = usable_cpus()
    os.sched_setaffinity(0, sorted(cpus)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def copy_speed():
    """Bytes per second, between two arrays that no cache holds."""
    source, destination = np.ones((2, COPY_BYTES), np.uint8)
    seconds = timeit.repeat(lambda: np.copyto(destination, source), number=1, repeat=7)
    return COPY_BYTES / min(seconds)
