"""Threads change no result; modules survive Python's threads, pickling and forks."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support.comparisons import assert_same_results, random_call
from support.modules import DEEP, GRU, MIXED, normal
from support.toolchains import run_program

import cellc
from cellc.codegen.render import header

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
    [
        (GRU, 300, 53),
        (DEEP, 60, 53),
        (DEEP, 1500, 1),
        (cellc.std.RNN(I=3, H=601), 40, 1),
        (cellc.std.MinGRU(I=150, H=101), 600, 1),
        (cellc.std.GRU(I=1500, H=13), 200, 1),
    ],
    ids=["batch", "batch of a stack", "directions", "units", "hoisted", "input in place"],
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
@pytest.mark.parametrize("steps", [5, 45], ids=["borrowed weights", "packed weights"])
def test_gradients_of_shared_products_follow_torch(steps):
    ours, theirs = cellc.nn.RNN(603, 701), torch.nn.RNN(603, 701)
    ours.load_state_dict(theirs.state_dict())
    x = torch.tensor(normal(steps, 2, 603), requires_grad=True)

    def gradients(module):
        return torch.autograd.grad(module(x)[0].square().sum(), [x, *module.parameters()])

    def on_three_threads():
        torch.set_num_threads(3)
        return gradients(ours)

    count = torch.get_num_threads()
    try:
        found, started = with_threads_started(on_three_threads)
    finally:
        torch.set_num_threads(count)
    assert started
    torch.testing.assert_close(found, gradients(theirs), atol=1e-3, rtol=1e-4)


STALLED = """
#include <omp.h>
#include <stdio.h>

/* The caller's third reading ends its task, and its fourth the launch. */
static double now, stall;
static int readings;
static double fake_clock(void) {
    if (omp_get_thread_num() > 0) return 0;
    return ++readings == 4 ? now += stall : now;
}
#define omp_get_wtime fake_clock
%s
static void report(void *unused, int worker, int workers) {
    (void)unused;
    if (worker == 0) printf("%%d", workers);
}

static void launch_after(double pause, double late) {
    now += pause, stall = late, readings = 0;
    launch(2, report, NULL);
}

int main(void) {
    launch_after(0, 1e-4), launch_after(0, 4e-3), launch_after(0.03, 0), launch_after(0.02, 0);
    return 0;
}
"""


@on_linux
def test_the_caller_works_alone_for_a_while_after_a_stall():
    assert run_program(STALLED % header("launch.h"), "scalar", flags=["-fopenmp"]) == b"2212"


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
