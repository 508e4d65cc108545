"""The benchmarks' own checks. Nothing here depends on how long anything takes."""

import numpy as np
import pytest

from cellc.benchmarks.cases import Options, Target
from cellc.benchmarks.contest import Disagreement, Runner, contest
from cellc.benchmarks.report import verdict


def returning(*values):
    return Runner(lambda: (np.array(values),))


@pytest.mark.parametrize("ours", [(1.0, 2.01), (1.0, np.nan), (1.0,)])
def test_results_that_differ_are_not_timed(ours):
    with pytest.raises(Disagreement, match="from jax"):
        contest(returning(*ours), {"jax": lambda: [returning(1.0, 2.0)]}, Options())


def test_choosing_peers_keeps_baselines():
    peers = {name: lambda: [returning(1.0)] for name in ("torch", "jax", "baseline")}
    result = contest(returning(1.0), peers, Options(peers=("jax",), quick=True))
    assert set(result.peers) == {"jax", "baseline"}


def test_a_target_is_met_by_the_mean_or_by_each_case_and_never_with_failures():
    assert verdict(Target("mean", 1.9), [1, 4], failures=0)["met"]
    assert not verdict(Target("mean", 2.1), [1, 4], failures=0)["met"]
    assert not verdict(Target("each", 1.9, each=True), [1, 4], failures=0)["met"]
    assert not verdict(Target("mean", 1.9), [1, 4], failures=1)["met"]


def test_a_verdict_counts_the_cases_under_its_must_and_needs_a_must():
    assert verdict(Target("each", 0.95, each=True), [0.5, 0.9, 0.95, 2], failures=0)["under"] == 2
    assert verdict(Target("shown"), [1, 4], failures=0)["met"] is None


def test_a_rehearsal_makes_one_call_of_those_that_keep_what_they_compile():
    calls = []

    def runners(name):
        return [Runner(lambda: calls.append(name) or (np.ones(1),))]

    peers = {name: lambda name=name: runners(name) for name in ("openvino", "jax")}
    contest(*runners("cellc"), peers, Options(rehearsal=True))
    assert calls == ["cellc", "jax"]
