"""The processes of a run: one on each CPU to compile ahead, then one to time each thread count.

JAX fixes its number of threads when it starts, so a process cannot serve two.
"""

import contextlib
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import torch
from tqdm import tqdm

from . import avx2, machine
from .cases import Skipped

_SPAWN = multiprocessing.get_context("spawn")


def _settle(options, folder):
    """Sets up this process for `options.threads` threads."""
    torch.set_num_threads(options.threads)
    if options.avx2:
        avx2.hold_cellc()
    # XLA divides its loops among the threads as it compiles, so each number has its own cache.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/{options.threads}"
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


def _start_worker(options, folder, places):
    machine.pin(places.get())
    _settle(options, folder)


def _rehearse(measure):
    with contextlib.suppress(Exception):  # the timed run will report it
        measure()


class Stage(contextlib.ExitStack):
    """Where cases run."""

    def __init__(self, options):
        super().__init__()
        self._options, self._timers = options, {}
        self._folder = self.enter_context(tempfile.TemporaryDirectory())
        _settle(options, self._folder)

    def threads(self, case):
        return case.threads or self._options.threads

    def rehearse(self, cases):
        """Fills the caches of cellc and of the peers that compile. Nothing is left running."""
        cpus = len(self._options.cpus)
        cases = [case for case in cases if self.threads(case) <= cpus]
        if min(cpus, len(cases)) < 2:
            return
        with tqdm(desc="compiling", total=len(cases), leave=False, disable=None) as bar:
            for threads in sorted({self.threads(case) for case in cases}):
                measures = [case.measure for case in cases if self.threads(case) == threads]
                with self._pool(threads, min(cpus, len(measures))) as pool:
                    for _ in pool.map(_rehearse, measures):
                        bar.update()

    def measure(self, case):
        threads = self.threads(case)
        if threads == self._options.threads:
            with machine.pinned(self._options.cpus, threads):
                return case.measure()
        if threads > len(self._options.cpus):
            raise Skipped(f"needs {threads} CPUs")
        if threads not in self._timers:
            self._timers[threads] = self.enter_context(self._pool(threads, 1))
        return self._timers[threads].submit(case.measure).result()

    def _pool(self, threads, workers):
        cpus, places = sorted(self._options.cpus), _SPAWN.SimpleQueue()
        for first in range(workers):
            places.put((cpus * 2)[first : first + threads])
        arguments = replace(self._options, threads=threads), self._folder, places
        return ProcessPoolExecutor(workers, _SPAWN, _start_worker, arguments)
