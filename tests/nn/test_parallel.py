"""Several threads, and several processes."""

import functools
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.distributed
from support.training import with_gradients
from torch.testing import assert_close

import cellc.nn


def model_and_input():
    torch.manual_seed(0)
    return cellc.nn.LSTM(3, 20), torch.randn(300, 64, 3, requires_grad=True)


def gradients(model, x):
    model(x)[0].square().mean().backward()
    return [parameter.grad for parameter in model.parameters()]


def train_half(rank, folder):
    names = [name for _, name in socket.if_nameindex()]
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if "lo" in names else "lo0"
    store = (folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    model, x = model_and_input()
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    torch.save(gradients(parallel, x.chunk(2, 1)[rank]), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_give_the_gradients_of_one(tmp_path):
    expected = gradients(*model_and_input())
    code = f"import runpy, pathlib, sys; runpy.run_path({__file__!r})['train_half']"
    code += "(int(sys.argv[1]), pathlib.Path(sys.argv[2]))"
    tests = Path(__file__).parents[1]
    commands = [[sys.executable, "-c", code, rank, tmp_path] for rank in "01"]

    with ThreadPoolExecutor(2) as pool:
        run = functools.partial(subprocess.run, cwd=tests, check=True, timeout=120)
        list(pool.map(run, commands))

    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, atol=1e-7, rtol=1e-4)


@pytest.fixture
def restored_threads():
    count = torch.get_num_threads()
    yield
    torch.set_num_threads(count)


def test_follows_set_num_threads(restored_threads):
    model, x = model_and_input()

    def run(threads):
        torch.set_num_threads(threads)
        return with_gradients(model(x), [x, model.parameters()])

    one, two = run(1), run(2)

    assert_close(two, one, atol=1e-3, rtol=1e-4)
    assert_close(run(2), two, atol=0, rtol=0)
    # Each thread sums its own sequences, so the last bits tell that there were two.
    assert not all(map(torch.equal, one, two))
