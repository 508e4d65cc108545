"""Threads change no result; modules survive Python's threads, pickling and forks."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.comparisons import assert_same_results, random_call
from support.modules import DEEP, GRU, MIXED, normal

import cellc

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def with_threads_started(call):
    """OpenMP keeps a pool for each calling thread, so a new one shows what a call starts."""

    def counted():
        before = set(os.listdir("/proc/self/task"))
        return call(), len(set(os.listdir("/proc/self/task")) - before)

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(counted).result()


@on_linux
@pytest.mark.parametrize(
    ("cell", "steps", "batch"),
    [(GRU, 300, 53), (DEEP, 60, 53), (DEEP, 1500, 1), (cellc.std.RNN(I=3, H=601), 40, 1)],
    ids=["batch", "batch of a stack", "directions", "units"],
)
def test_results_do_not_depend_on_the_count(cell, steps, batch):
    inputs, keywords = random_call(cell, 0, steps, batch)
    results = []
    for threads in (1, 2, 3):
        module = cell.compile(seed=0, threads=threads)
        result, started = with_threads_started(lambda m=module: m(*inputs, **keywords))
        assert min(1, threads - 1) <= started < threads
        results.append(result)
        assert_same_results(result, results[0], 1e-6)


@on_linux
def test_a_short_call_starts_no_thread():
    module = GRU.compile(seed=0, threads=4)
    assert with_threads_started(lambda: module(normal(4, 8, 5)))[1] == 0


def test_an_error_in_any_thread_fails_the_call():
    module = MIXED.compile(seed=0, threads=3)
    (x, tokens), keywords = random_call(MIXED, 0, 2000, 12)
    tokens[-1, -1] = 5
    with pytest.raises(ValueError, match="outside its table"):
        module(x, tokens, given=keywords["given"])


def test_several_python_threads_share_a_module():
    module = DEEP.compile(seed=0, threads=2)
    calls = [random_call(DEEP, k, 20 + 30 * k, 1 + 3 * k) for k in range(6)]
    expected = [module(*inputs, **keywords) for inputs, keywords in calls]
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda call: module(*call[0], **call[1]), calls * 8)
        for result, wanted in zip(results, expected * 8, strict=True):
            assert_same_results(result, wanted)


@pytest.mark.parametrize("duplicate", [lambda m: pickle.loads(pickle.dumps(m)), copy.deepcopy])
@pytest.mark.parametrize("cell", [DEEP, MIXED], ids=["deep", "mixed"])
def test_a_module_can_be_copied_after_a_call(cell, duplicate):
    module = cell.compile(seed=3, layout="NCT")
    inputs, keywords = random_call(cell, 0, 5, 3, "NCT")
    expected = module(*inputs, **keywords)
    assert_same_results(duplicate(module)(*inputs, **keywords), expected)


FORKING = """
import ctypes, os, signal, sys
import numpy as np

def call():
    import cellc
    return cellc.std.GRU(I=5, H=11).compile(seed=0, threads=2)(np.ones((500, 64, 5)))[0]

if sys.argv[1] == "cellc":
    call()
else:  # as PyTorch leaves OpenMP's threads behind
    libc, openmp = ctypes.CDLL(None), ctypes.CDLL("libgomp.so.1")
    openmp.GOMP_parallel(libc.getpid, None, 2, 0)
assert len(os.listdir("/proc/self/task")) > 1
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if np.isfinite(call()).all() else 1)
sys.exit(os.wait()[1] != 0)
"""


@on_linux
@pytest.mark.parametrize("user", ["cellc", "another library"])
def test_a_forked_child_finishes_after_its_parent_used_threads(user):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", FORKING, user], check=True, env=environment)


def peak_growth(call):
    """In bytes of resident memory."""

    def peak():
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    call()
    return peak() - before


@on_linux
def test_scratch_does_not_grow_with_the_steps_in_one_direction():
    x, out = normal(300_000, 1, 5), normal(300_000, 1, 18)
    forwards, both_ways = GRU.compile(seed=0), DEEP.compile(seed=0)
    assert peak_growth(lambda: forwards(x, out=out[..., :11])) < 2**20
    assert peak_growth(lambda: both_ways(x, out=out)) > 2**24  # a layer waits for the whole below
