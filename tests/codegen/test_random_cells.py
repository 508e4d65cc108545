"""Random cells against the interpreter, and their gradients against finite differences.

CELLC_SEEDS=100:200 runs those seeds in place of the usual few.
"""

import os

import numpy as np
import pytest
from support.comparisons import (
    TOLERANCES,
    arrays_of,
    assert_follows_interpreter,
    assert_gradients_follow_differences,
    random_call,
)
from support.large_cells import large_cell
from support.random_cells import random_cell
from support.standalone import run_standalone
from support.toolchains import QUICK_FLAGS, QUICK_SANITIZERS, TARGETS
from support.training import tagger

import cellc
from cellc.codegen.program import Use


def seeds(*usual):
    chosen = os.environ.get("CELLC_SEEDS")
    return pytest.mark.parametrize("seed", range(*map(int, chosen.split(":"))) if chosen else usual)


@seeds(1, 3)
def test_optimised_call_follows_the_interpreter(seed):
    options = {"layout": ("TNC", "NTC", "NCT")[seed % 3], "dtype": [*TOLERANCES][seed % 2]}
    module = random_cell(seed).compile(seed=seed, **options)
    assert_follows_interpreter(module, seed, resets=seed % 5 == 1)


@seeds(*range(4, 12))
@pytest.mark.usefixtures("quick_builds")
def test_call_follows_the_interpreter(seed):
    test_optimised_call_follows_the_interpreter(seed)


@seeds(*range(4))
@pytest.mark.usefixtures("quick_builds")
def test_waves_and_inputs_read_in_place_follow_the_interpreter(seed):
    module = large_cell(seed).compile(seed=seed, layout=("TNC", "NTC", "NCT")[seed % 3])
    assert_follows_interpreter(module, seed, extents=((7, 1), (14, 2), (3, 9)))


@seeds(1, 3, 4)
@pytest.mark.usefixtures("quick_builds")
def test_gradient_follows_finite_differences(seed):
    module = random_cell(seed, smooth=True).compile(seed=seed, dtype="float64")
    assert_gradients_follow_differences(module, seed, resets=seed % 4 == 0)


def assert_target_follows_interpreter(target, seed, flags):
    module = random_cell(seed).compile(seed=seed, dtype="float64" if seed % 4 == 3 else "float32")
    inputs, keywords = random_call(module.cell, seed, 9, 13, resets=seed % 3 == 0)
    found = run_standalone(module, target, inputs, keywords, flags=flags)
    expected = arrays_of(module.reference(*inputs, **keywords))
    tolerance = TOLERANCES[module.dtype.name]
    for array, wanted in zip(found, expected.values(), strict=True):
        np.testing.assert_allclose(1.0 * array, 1.0 * wanted, rtol=tolerance, atol=tolerance)


@seeds(1)
@pytest.mark.parametrize("target", TARGETS)
def test_every_target_follows_the_interpreter(target, seed):
    assert_target_follows_interpreter(target, seed, QUICK_FLAGS)


@seeds(3)
def test_sanitizers_find_nothing(seed):
    assert_target_follows_interpreter("avx2", seed, QUICK_SANITIZERS)


@seeds(1)
@pytest.mark.usefixtures("quick_builds")
@pytest.mark.parametrize(
    ("target", "flags", "options"),
    [("avx2", QUICK_SANITIZERS, {"packs": False}), ("neon", QUICK_FLAGS, {"borrows": True})],
    ids=["unpacked under sanitizers", "borrowing on neon"],
)
def test_params_read_in_place_give_the_same_gradient(target, flags, options, seed):
    assert_same_gradient(random_cell(seed, smooth=True), target, flags, options, seed)


@pytest.mark.usefixtures("quick_builds")
@pytest.mark.parametrize(("I", "H"), [(13, 7), (1031, 45)], ids=["small", "past the cache"])
def test_params_of_no_whole_vectors_are_read_and_written_within_bounds(I, H):
    assert_same_gradient(cellc.std.GRU(I=I, H=H), "avx2", QUICK_SANITIZERS, {"packs": False}, 0)


def test_gcc_drops_no_section_under_plain_flags():
    """Left to itself, gcc 12 finds that a loop of this gradient has no effect."""
    assert_same_gradient(tagger(), "avx2", (), {"borrows": True}, 0)


def assert_same_gradient(cell, target, flags, options, seed):
    module = cell.compile(seed=seed, dtype="float64")
    inputs, keywords = random_call(module.cell, seed, 9, 13)
    y, state, pull = module.vjp(*inputs, **keywords)
    arrays = arrays_of((y, state))  # serve as their own gradients
    gradients = pull(y, state)
    expected = {
        Use.PARAM: gradients.weights,
        Use.INPUT: gradients.inputs._asdict(),
        Use.START: gradients.state,
        Use.GIVEN: gradients.given,
    }
    found = run_standalone(module, target, inputs, keywords, [*arrays.values()], flags, **options)
    assert found
    for (use, name), array in found.items():
        np.testing.assert_allclose(array, expected[use][name], rtol=1e-9, atol=1e-9)
