"""The library's cells against their papers' equations, written again in PyTorch."""

import numpy as np
import pytest
import torch
from support.interpreted import interpreted

import cellc
from cellc.benchmarks.equations import CUSTOM, EQUATIONS, library_cell, run
from cellc.dsl.interpreter import draw_weights

I, H, T, N = 7, 20, 9, 2
VARIANTS = [
    *((name, {}) for name in EQUATIONS),
    ("LayerNormLSTM", {"eps": 0.1}),
    ("LayerNormGRU", {"eps": 0.1}),
    ("SRU", {"I": H, "alpha": 1.0}),
    ("SLSTM", {"heads": 1}),
    ("MLSTM", {"heads": 5}),
    ("Mamba", {"d_state": 6, "d_conv": 2, "expand": 3}),
    ("GatedDeltaNet", {"heads": 1, "d_conv": 6}),
    ("Mogrifier", {"rounds": 4}),
    ("CfC", {"backbone_units": 11, "elapsed": 0.3}),
    ("LIF", {"beta": 0.7, "threshold": 0.4}),
    ("Zoneout", {"p": 0.35}),
]


def initial_weights(cell):
    return draw_weights(cell.graph, seed=0)


def tensors(arrays):
    return {name: torch.tensor(array) for name, array in arrays.items()}


@pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
def test_cell_follows_its_equations(name, options):
    sizes = {"I": I, "H": H} | options
    cell, generator = library_cell(name, **sizes), np.random.default_rng(1)
    weights = {k: generator.normal(0, 0.4, w.shape) for k, w in initial_weights(cell).items()}
    x = generator.normal(size=(T, N, sizes["I"]))
    shapes = {k: v.shape for k, v in interpreted(cell, x, weights=weights)[1].items()}
    state = {k: generator.normal(size=shape) for k, shape in shapes.items()}
    if name == "SLSTM":
        state["n"] = 0.5 + abs(state["n"])  # a sum of positive gates, which divides c

    y, final = interpreted(cell, x, weights=weights, state=state)
    expected, expected_final = run(name, sizes, tensors(weights), torch.tensor(x), tensors(state))

    assert y.shape == (T, N, H)
    assert y.std() > 0.01
    np.testing.assert_allclose(y, expected, rtol=1e-9, atol=1e-9)
    assert final.keys() == expected_final.keys()
    for key, value in expected_final.items():
        np.testing.assert_allclose(final[key], value, rtol=1e-9, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("name", CUSTOM)
def test_initial_weights_neither_explode_nor_fall_silent(name):
    cell = library_cell(name, I, H)
    x = np.random.default_rng(2).normal(size=(200, 1, I))
    y, _ = interpreted(cell, x)
    assert 1e-3 < y[-50:].std() < 30


@pytest.mark.parametrize("name", CUSTOM)
def test_cell_stacks_in_both_directions(name):
    cell = cellc.stack(library_cell(name, I, H), layers=2, bidirectional=True)
    x = np.random.default_rng(3).normal(size=(T, N, I))
    y, state = interpreted(cell, x)
    assert y.shape == (T, N, 2 * H)
    assert np.isfinite(y).all()
    assert {value.shape[:2] for value in state.values()} == {(4, N)}


def test_mamba_has_the_weights_of_its_authors_module():
    weights = initial_weights(cellc.std.Mamba(I=24, H=24))
    assert {name: weight.shape for name, weight in weights.items()} == {
        "in_proj.weight": (96, 24),
        "conv1d.weight": (48, 1, 4),
        "conv1d.bias": (48,),
        "x_proj.weight": (34, 48),
        "dt_proj.weight": (48, 2),
        "dt_proj.bias": (48,),
        "A_log": (48, 16),
        "D": (48,),
        "out_proj.weight": (24, 48),
    }
    step_sizes = np.logaddexp(0, weights["dt_proj.bias"])
    assert 0.001 <= step_sizes.min() < 0.003 and 0.03 < step_sizes.max() <= 0.1


def test_lru_eigenvalues_start_on_the_ring():
    weights = initial_weights(cellc.std.LRU(I=I, H=100, r_min=0.4, r_max=0.6))
    modulus = np.exp(-np.exp(weights["nu_log"]))
    assert 0.4 <= modulus.min() < 0.45 and 0.55 < modulus.max() <= 0.6


def test_min_lstm_survives_two_shut_gates():
    weights = {"weight": np.array([[1.0], [1.0], [0.0]]), "bias": np.array([0.0, 0.0, 2.0])}
    y, _ = interpreted(cellc.std.MinLSTM(I=1, H=1), np.full((1, 1, 1), -1e4), weights=weights)
    assert y.item() == pytest.approx(1)


def test_zoneout_wraps_a_cell_without_h():
    inner = cellc.std.QRNN(I=I, H=H)
    weights = initial_weights(inner)
    x = np.random.default_rng(4).normal(size=(1, N, I))
    y, state = interpreted(inner, x, weights=weights)
    prefixed = {f"rnn.{name}": weight for name, weight in weights.items()}
    wrapped, kept = interpreted(cellc.std.Zoneout(inner, p=0.25), x, weights=prefixed)
    np.testing.assert_allclose(wrapped, y)
    for name, value in state.items():
        np.testing.assert_allclose(kept[f"rnn.{name}"], 0.75 * value)
