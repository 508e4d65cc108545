"""What the sweep draws, and how it is reported. Nothing here is timed."""

import shlex
from collections import Counter

import pytest
import torch

from cellc.benchmarks import avx2, report, sweep
from cellc.benchmarks.cases import Options, Shape, draw_weights, initial_state
from cellc.runtime import machine


def labels(**options):
    return [case.label for case in sweep.cases(Options(**options))]


def test_a_seed_alone_decides_the_cases():
    assert labels(seed=1) == labels(seed=1, threads=2, quick=True, peers=()) != labels(seed=2)


def test_every_interface_and_thread_count_is_drawn_and_peers_get_the_same_threads():
    cases = sweep.cases(Options(seed=1))
    counts = Counter(case.target.name for case in cases)
    assert (len(cases), len(counts), counts["sweep, training"]) == (200, 8, 40)
    assert {case.threads for case in cases} == {1, 2}
    assert all(case.measure.keywords["options"].threads == case.threads for case in cases)


@pytest.mark.parametrize("name", ["LSTM", "SLSTM", "Mamba"])
def test_the_interpreted_initial_state_is_the_compiled_one(name):
    shape = Shape(name, I=4, H=8, T=0, N=3)
    cell = shape.cell()
    weights = draw_weights(cell)
    expected = cell.compile(weights)(shape.input())[1]
    torch.testing.assert_close(initial_state(cell, weights, shape), expected)


def test_the_worst_cases_are_named_for_a_rerun(capsys):
    records = [
        {"case": f"GRU H={k} nn", "ratio": k, "seconds": 1, "peers": {"torch": 99, "jax": k}}
        for k in range(12, 0, -1)
    ]
    report.print_worst([*records, {"case": "failed", "error": "..."}], "sweep")
    lines = [line for line in capsys.readouterr().out.splitlines() if "--only" in line]
    assert [shlex.split(line)[-1] for line in lines] == [f"GRU H={k} nn" for k in range(1, 11)]
    assert all("jax" in line for line in lines)


def test_holding_peers_keeps_other_settings_and_needs_one_restart():
    held = avx2.holding_peers({"XLA_FLAGS": "--other", "HOME": "here"})
    assert (held["XLA_FLAGS"], held["HOME"]) == ("--other --xla_cpu_max_isa=AVX2", "here")
    assert avx2.holding_peers(held) == held


def test_holding_cellc_hides_what_came_after_avx2(monkeypatch):
    features = {"AVX2", "FMA3", "AVX_VNNI", "AVX512F", "AVX512DQ"}
    monkeypatch.setattr(machine, "cpu_features", lambda: features)
    assert machine.find_target(None).name == "avx512"
    avx2.hold_cellc()
    target = machine.find_options(None, False, "int8").target
    assert (target.name, target.features) == ("avx2", ("AVX2", "FMA3"))
