"""A stack and its cells are interchangeable."""

import numpy as np
import pytest
import torch
from support.interpreted import interpreted

import cellc


@pytest.fixture
def peer():
    torch.manual_seed(0)
    return torch.nn.GRU(3, 4, num_layers=2, bidirectional=True).double().requires_grad_(False)


@pytest.fixture
def layers():
    return cellc.Layers(cellc.stack(cellc.std.GRU(3, 4), layers=2, bidirectional=True))


def test_the_cells_one_by_one_give_pytorchs_stack(peer, layers):
    x = np.random.default_rng(0).normal(size=(5, 2, 3))
    levels, finals = [[x], [], []], []
    for layer, weights in zip(layers, layers.split(peer.state_dict()), strict=True):
        order = slice(None, None, -1 if layer.reverse else 1)
        below = np.concatenate(levels[layer.level], -1)
        y, state = interpreted(layer.cell, below[order], weights=weights)
        levels[layer.level + 1].append(y[order])
        finals.append(state["h"])
    expected, h = peer(torch.tensor(x))
    np.testing.assert_allclose(np.concatenate(levels[2], -1), expected)
    np.testing.assert_allclose(finals, h)


def test_the_flat_vector_has_all_weights_then_all_biases(peer, layers):
    weights = peer.state_dict()
    names = [
        f"{kind}_{side}_l{level}{direction}"
        for kind in ("weight", "bias")
        for level in (0, 1)
        for direction in ("", "_reverse")
        for side in ("ih", "hh")
    ]
    vector = layers.flatten(weights)
    np.testing.assert_array_equal(vector, torch.cat([weights[name].ravel() for name in names]))
    for restored in (layers.unflatten(vector), layers.join(layers.split(weights))):
        assert list(restored) == list(weights)
        for name, array in restored.items():
            np.testing.assert_array_equal(array, weights[name], strict=True)


def test_what_does_not_fit_is_refused(peer, layers):
    parts = layers.split(peer.state_dict())
    with pytest.raises(ValueError, match="extra: bias_hh_l2"):
        layers.split({**peer.state_dict(), "bias_hh_l2": np.zeros(12)})
    with pytest.raises(ValueError, match="of 3 layers, but there are 4"):
        layers.join(parts[:3])
    with pytest.raises(ValueError, match=r"weight_ih is \(12, 8\), not \(12, 3\)"):
        layers.join(parts[::-1])
    with pytest.raises(ValueError, match=r"expected \(552,\)"):
        layers.unflatten(np.zeros(553))
    with pytest.raises(TypeError, match=r"made by cellc\.stack"):
        cellc.Layers(cellc.std.GRU(3, 4))
