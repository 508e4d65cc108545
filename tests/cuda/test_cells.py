"""Kernels run on the emulated GPU, forward and backward, against the interpreter."""

import random
import re

import pytest
import torch
from support.cells import make_cell
from support.emulated_gpu import ORDERS, PoisonedRunner, emulated_gpu
from support.gpu_cases import AWKWARD_CELLS, Case, assert_agree
from support.random_cells import random_cell

import cellc
from cellc.benchmarks.equations import EQUATIONS, library_cell
from cellc.codegen.cuda.schedule import Loop
from cellc.nn.cuda import runner

LENGTHS = [5, 0, 3, 4, 1]
# A small GPU, on which small cells need all that large ones do on a real one.
SMALL = {"threads": 32, "held_bytes": 32, "most_rows": 3}
GENERAL = {"threads": 64, "held_bytes": 0, "shared_bytes": 0, "largest_cluster": 1}


def check(case, real=torch.float32, **limits):
    """Returns the loops that ran."""
    expected = case.expected()
    with emulated_gpu(**limits) as gpu:
        passes = case.passes(PoisonedRunner, real)
        for gpu.order in ORDERS:
            assert_agree(case.results(passes), expected, real)
    sweeps = [sweep for each in passes.runners for sweep in each.loaded.schedule.passes]
    return [launch for sweep in sweeps for launch in sweep.launches if isinstance(launch, Loop)]


@pytest.mark.parametrize("name", [*EQUATIONS, "RNN"])
def test_library_cell(name):
    has_heads = name in ("SLSTM", "MLSTM", "GatedDeltaNet")
    cell = library_cell(name, 5, 20 if has_heads else 19)
    check(Case.of(cell.training_graph, 5, 5, LENGTHS), **SMALL)


@pytest.mark.parametrize("name", ["LSTM", "LayerNormGRU", "MLSTM"])
def test_general_form_keeps_nothing_on_the_chip(name):
    loops = check(Case.of(library_cell(name, 3, 12).graph, 5, 5, LENGTHS), **GENERAL)
    assert {(loop.cluster, loop.shared_bytes) for loop in loops} == {(1, 0)}


def test_weights_in_registers_shared_memory_and_global_memory_at_once():
    sources = []
    case = Case.of(cellc.std.GRU(I=3, H=37).graph, 3, 7)
    limits = {"threads": 64, "held_bytes": 64, "shared_bytes": 14000, "largest_cluster": 1}
    check(case, edit=lambda source: sources.append(source) or source, **limits)
    found = re.search(r"ROUNDS = (\d+), HELD = (\d+), CACHED = (\d+)", sources[0])
    rounds, held, cached = map(int, found.groups())
    assert min(held, cached, rounds - held - cached) > 0


@pytest.mark.parametrize(("size", "cluster"), [(64, 1), (128, 2), (256, 8)])
def test_lstm_as_planned_for_an_h100(size, cluster):
    loops = check(Case.of(cellc.std.LSTM(I=3, H=size).graph, 3, 2, [2, 3]))
    assert [loop.cluster for loop in loops] == [cluster, cluster]


def test_stack_with_projection_dropout_resets_and_lengths_in_chunks(monkeypatch):
    monkeypatch.setattr(runner, "CHUNK_BYTES", 8000)
    cell = cellc.stack(cellc.std.LSTM(I=3, H=9, proj=5), layers=2, bidirectional=True, dropout=0.3)
    check(Case.of(cell.training_graph, 5, 5, LENGTHS, with_resets=True), **SMALL)


@pytest.mark.parametrize(("steps", "batch"), [(0, 3), (3, 0), (1, 1), (2, 41)])
def test_extents_at_the_edges(steps, batch):
    check(Case.of(library_cell("LSTM", 5, 19).training_graph, steps, batch), **SMALL)


@pytest.mark.parametrize("name", AWKWARD_CELLS)
def test_awkward_cell(name):
    check(Case.of(make_cell(*AWKWARD_CELLS[name]).graph, 5, 5, LENGTHS), torch.float64, **SMALL)


@pytest.mark.parametrize("seed", range(16))
def test_random_cell_on_a_random_gpu(seed):
    pick = random.Random(seed).choice
    graph = random_cell(seed).training_graph
    check(
        Case.of(graph, 5, 5, pick([None, LENGTHS]), with_resets=pick([False, True]), seed=seed),
        torch.float64,
        threads=pick([32, 64]),
        held_bytes=pick([0, 32, 64, 512]),
        most_rows=pick([1, 2, 3, 8]),
        shared_bytes=pick([0, 2000, 8000, 200_000]),
        largest_cluster=pick([1, 2, 8]),
    )
