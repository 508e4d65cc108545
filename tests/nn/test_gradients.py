"""Gradients against finite differences, and against the cells' equations in PyTorch."""

import pytest
import torch
from support.random_cells import random_arguments, random_cell
from support.training import gradcheck, layer_of, tagger, tagger_arguments, with_gradients
from torch.testing import assert_close

import cellc
from cellc.benchmarks.equations import EQUATIONS, library_cell, run

I, H, T, N = 3, 8, 5, 3
LENGTHS = [2, T, 0]

PLAIN = """
cell Plain() {
    input x[2, 5], token: int
    use conv = Conv1d(2, 3, 3, stride = 2, padding = 1)
    use table = Embedding(6, 4)
    use head = Linear(17, 4)
    use rnn = RNN(4, 3)
    output y = rnn(head(concat(Rim(2)(reshape(conv(x), [9])), table(token))))
}
pad Rim(w) { axis -1: before w by reflect, after w by circular }
"""


def random(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def random_state(cell):
    shapes = {k: [size or N for size in info.shape] for k, info in cell.state_info.items()}
    # Positive, as sLSTM divides by one of its states.
    return {k: random(*shape).abs().add(0.5) for k, shape in shapes.items()}


@pytest.mark.parametrize("name", EQUATIONS)
def test_library_cell(name):
    cell = library_cell(name, I, H)
    layer, x, state = layer_of(cell).eval(), random(T, N, I), random_state(cell)
    weights = dict(layer.named_parameters())

    y, final = layer(x, state=state)
    expected, expected_final = run(name, {"I": I, "H": H}, weights, x, state)

    assert_close(
        with_gradients([y, final], [x, state, weights]),
        with_gradients([expected, {k: expected_final[k] for k in final}], [x, state, weights]),
    )
    if name != "LIF":  # its surrogate gradient is, on purpose, not its spike's
        gradcheck(layer, [x], state, lengths=LENGTHS)


def test_convolution_embedding_pad_and_rnn():
    layer = layer_of(cellc.loads(PLAIN).Plain())
    gradcheck(layer, [random(T, N, 2, 5), torch.randint(6, (T, N))], lengths=LENGTHS)


@pytest.mark.parametrize("seed", [1, 4, 8, 12, 15])  # small cells, which build quickly
def test_random_cell(seed):
    cell, layout = random_cell(seed, smooth=True), ("TNC", "NTC", "NCT")[seed % 3]
    inputs, given, state = random_arguments(cell, seed, T, N, layout)
    resets = torch.rand((T, N) if layout == "TNC" else (N, T)) < 0.3 if seed % 2 else None
    gradcheck(layer_of(cell, layout=layout), inputs, state, given, lengths=LENGTHS, resets=resets)


@pytest.mark.parametrize("resets", [None, torch.eye(T, N, dtype=torch.bool).roll(1, 0)])
def test_givens_learnt_initial_states_delays_and_summaries(resets):
    x, token, gain = tagger_arguments(T, N)
    gradcheck(layer_of(tagger()), [x, token], None, {"gain": gain}, lengths=LENGTHS, resets=resets)


def test_backward_uses_each_steps_own_masks():
    layer = layer_of(cellc.stack(cellc.std.Zoneout(cellc.std.RNN(I, 4), 0.5), 2, dropout=0.3))
    x = random(T, N, I)
    gradcheck(layer, [x], lengths=LENGTHS)

    y, _ = layer(torch.randn(400, 1, I, dtype=torch.float64))
    assert 0.45 < (y[1:] == y[:-1]).double().mean() < 0.55
    torch.manual_seed(1)
    first, second = layer(x)[0], layer(x)[0]
    torch.manual_seed(1)
    assert torch.equal(layer(x)[0], first)
    assert not torch.equal(second, first)
