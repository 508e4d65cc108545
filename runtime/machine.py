"""What this machine can run, and how much of it this process may use."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import os
from collections.abc import Iterable
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from ..codegen.targets import TARGET_NAMES, TARGETS, Options, Target

_FORKED_WITHOUT_EXEC = 0x40
# OpenMP ends the process if it cannot start a thread.
MOST_THREADS = 1024


def can_run(target: Target) -> bool:
    return not missing_features(target.features)


def missing_features(features: Iterable[str]) -> list[str]:
    return [feature for feature in features if feature not in cpu_features()]


@functools.cache
def cpu_features() -> frozenset[str]:
    """Those that NumPy finds, and on Linux one that it does not look for."""
    found = {name for name, is_present in __cpu_features__.items() if is_present}
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open("rb") as lines:
        if b"avx_vnni" in next((line for line in lines if line.startswith(b"flags")), b"").split():
            found.add("AVX_VNNI")
    return frozenset(found)


def find_target(name: str | None) -> Target:
    """Any target by name; None and "native" are the best that this machine runs."""
    if name in (None, "native"):
        return next(target for target in TARGETS.values() if can_run(target))
    if name not in TARGET_NAMES:
        raise ValueError(f"unknown target {name!r}; choose from native, {', '.join(TARGET_NAMES)}")
    return TARGET_NAMES[name]


def find_options(name: str | None, is_double: bool, precision: str | None) -> Options:
    """Native code takes whatever this CPU has for a precision; a named target, what it names."""
    return Options(find_target(name), is_double).with_precision(
        precision, lambda target: can_run(target) if name in (None, "native") else "+" in str(name)
    )


def runnable_options(name: str | None, is_double: bool, precision: str | None = None) -> Options:
    options = find_options(name, is_double, precision)
    if not can_run(options.target):
        raise ValueError(f"this CPU lacks the instructions of the target {name!r}")
    return options


def inherits_threads() -> bool:
    """Whether this process was forked, before cellc was imported, from one that had OpenMP.

    OpenMP would wait for ever for the parent's threads. Only Linux can tell.
    """
    with contextlib.suppress(OSError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        if flags & _FORKED_WITHOUT_EXEC:
            return b"/libgomp" in Path("/proc/self/maps").read_bytes()
    return False


def checked_threads(threads: object) -> int | None:
    if threads is None:
        return None
    if not (isinstance(threads, numbers.Integral) and 1 <= int(threads) <= MOST_THREADS):
        raise ValueError(f"threads must be an integer from 1 to {MOST_THREADS}, not {threads!r}")
    return int(threads)


def usable_cpus() -> int:
    """The least of the affinity mask, a container's quota and OMP_NUM_THREADS."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        counts.append(math.floor(quota / period))
    with contextlib.suppress(KeyError, ValueError):
        counts.append(int(os.environ["OMP_NUM_THREADS"]))
    return max(1, min(count or 1 for count in counts))
