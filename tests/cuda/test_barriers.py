"""The emulated GPU notices what real hardware might let pass: each of these edits must fail."""

import re

import pytest
import torch
from support.emulated_gpu import ORDERS, PoisonedRunner, emulated_gpu
from support.gpu_cases import Case, assert_agree

import cellc
from cellc.nn.cuda.driver import CudaError

BARRIER = r"(?m)^ +(sync_block|sync_cluster|finish_fetches)\(\);$"


def run(edit):
    case = Case.of(cellc.std.LSTM(I=3, H=40).graph, 4, 3)
    with emulated_gpu(edit, threads=64, held_bytes=320) as gpu:
        passes = case.passes(PoisonedRunner, torch.float32, with_gradient=False)
        for gpu.order in ORDERS:
            assert_agree(case.results(passes), case.expected(with_gradient=False), torch.float32)


def test_the_kernel_has_these_barriers_and_passes_with_them():
    sources = []
    run(lambda source: sources.append(source) or source)
    before, within = ["finish_fetches", "sync_cluster"], ["sync_cluster", "finish_fetches"]
    assert re.findall(BARRIER, sources[0]) == [*before, *within, "sync_block"]


@pytest.mark.parametrize("removed", range(5))
def test_removing_any_barrier_fails(removed):
    def edit(source):
        match = [*re.finditer(BARRIER, source)][removed]
        return source[: match.start()] + source[match.end() :]

    with pytest.raises((AssertionError, CudaError), match=r"not close|was not running"):
        run(edit)


def test_one_copy_of_a_shared_result_fails():
    def edit(source):
        distance = re.search(r"multiply\(.* \+ (parity \* \d+)", source)[1]
        offset = re.search(rf"multiply\(.*(shared \+ \d+) \+ {re.escape(distance)}", source)[1]
        return source.replace(f"{offset} + {distance}", offset)

    with pytest.raises(AssertionError, match="not close"):
        run(edit)
