"""Checkpoints give the gradients of a whole tape, in a fraction of its memory."""

import numpy as np
import pytest
import torch
from support.training import layer_of, tagger, tagger_arguments, with_gradients
from torch.testing import assert_close

import cellc
import cellc.nn
from cellc.nn import library
from cellc.runtime import checkpoints

T, N = 11, 4


@pytest.fixture
def short_segments(monkeypatch):
    """Makes later modules keep a checkpoint every three steps. Returns the passes that did."""
    used = []
    backward = checkpoints.Checkpointed.backward

    def start():
        limits = {"LARGEST_WHOLE_TAPE": 0, "SEGMENT_TAPE": 0, "LARGE_STATES": 0}
        for name, value in {**limits, "SHORTEST_SEGMENT": 3}.items():
            monkeypatch.setattr(checkpoints, name, value)
        monkeypatch.setattr(
            checkpoints.Checkpointed, "backward", lambda *a: used.append(a[0]) or backward(*a)
        )
        library.variants.cache_clear()
        torch.manual_seed(0)
        return used

    torch.manual_seed(0)
    yield start
    library.variants.cache_clear()


def test_tensors(short_segments):
    def run():
        layer = layer_of(tagger(), layout="NCT")
        x, token, gain = tagger_arguments(T, N)
        start = torch.randn(N, 5, dtype=torch.float64, requires_grad=True)
        keywords = {"state": {"rnn.h": start}, "given": {"gain": gain}, "resets": token.T == 0}
        with pytest.raises(ValueError, match="a length of 12"):
            layer(x.permute(1, 2, 0), token.T, lengths=[T + 1] * N, **keywords)
        results = layer(x.permute(1, 2, 0), token.T, lengths=[T, 0, 3, 7], **keywords)
        return with_gradients(results, [x, gain, start, layer.parameters()])

    expected = run()
    used = short_segments()
    assert_close(run(), expected)
    assert used


def test_one_sequence_of_arrays(short_segments):
    text = "cell Leaky() {\n input x[2]\n param a = 0.9\n state v = a\n"
    text += "v' = a * v + x[0] * x[1]\n output y = v' * v'\n}"
    x = np.random.default_rng(0).normal(size=(T, 2))

    def run():
        y, _, pull = cellc.loads(text).Leaky().compile(seed=0).vjp(x)
        gradients = pull(np.ones(T), {"v": 2})
        return np.hstack([y, gradients.weights["a"], gradients.inputs.x.ravel()])

    expected = run()
    used = short_segments()
    np.testing.assert_allclose(run(), expected, rtol=1e-5, atol=1e-6)
    assert used


def test_a_matrix_state_is_saved_for_few_steps():
    layer = cellc.nn.Recurrent(cellc.std.MLSTM(I=512, H=512, heads=8), device="meta")
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.nbytes), lambda _: None):
        layer(torch.empty(1024, 8, 512, device="meta"))
    assert 20e6 < sum(sizes) < 100e6  # every step's state would take 1,074 MB
