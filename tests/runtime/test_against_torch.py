"""Compiled library cells and stacks against PyTorch."""

import random

import numpy as np
import pytest
import torch
from support.comparisons import TOLERANCES, assert_same_results
from support.modules import normal
from support.random_cells import in_layout
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import cellc
from cellc.benchmarks.equations import EQUATIONS, library_cell, run

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")
KINDS = ("RNN", "RNN relu", "GRU", "LSTM", "LSTM projected")


def tensors(arrays):
    return {name: torch.tensor(array, dtype=torch.float64) for name, array in arrays.items()}


def stable_module(name):
    """Small weights: with its initial ones a cell may be chaotic, or remember for ever."""
    cell, generator = library_cell(name, I=7, H=20), np.random.default_rng(1)
    return cell.compile({k: generator.normal(0, 0.2, v) for k, v in cell.weight_shapes.items()})


@pytest.mark.parametrize("name", EQUATIONS)
def test_library_cell_follows_its_equations(name):
    module, generator = stable_module(name), np.random.default_rng(2)
    for batch in (1, 7):
        x = normal(9, batch, 7)
        state = {k: generator.uniform(0.5, 1, v.shape) for k, v in module(x)[1].items()}
        y, final = run(name, {}, tensors(module.weights), torch.tensor(x).double(), tensors(state))
        expected = y.numpy(), {key: value.numpy() for key, value in final.items()}
        assert_same_results(module(x, state=state), expected, 1e-5)


@pytest.mark.parametrize("name", EQUATIONS)
def test_float32_does_not_drift_in_ten_thousand_steps(name):
    module, x = stable_module(name), normal(10_000, 1, 7)
    # A stable cell forgets, which spares the slow interpreter all but the last steps.
    expected, _ = module.reference(x[-250:])
    np.testing.assert_allclose(module(x)[0][-50:], expected[-50:], rtol=0, atol=1e-5)


def stack_and_peer(kind, inputs, units, layers, bidirectional, bias):
    name, _, variant = kind.partition(" ")
    ours, theirs = {
        "": ({}, {}),
        "relu": ({"act": cellc.std.relu}, {"nonlinearity": "relu"}),
        "projected": ({"proj": units // 2}, {"proj_size": units // 2}),
    }[variant]
    peer = getattr(torch.nn, name)(
        inputs, units, layers, bias=bias, bidirectional=bidirectional, **theirs
    )
    cell = cellc.std[name](I=inputs, H=units, use_bias=bias, **ours)
    return cellc.stack(cell, layers, bidirectional), peer.requires_grad_(False)


def run_packed(peer, x, lengths, state):
    packed = pack_padded_sequence(torch.tensor(x), lengths, enforce_sorted=False)
    start = tuple(map(torch.tensor, state.values()))
    y, final = peer(packed, start if len(start) == 2 else start[0] if start else None)
    finals = final if isinstance(final, tuple) else (final,)
    y = pad_packed_sequence(y, total_length=len(x))[0].numpy()
    return y, {name: value.numpy() for name, value in zip("hc", finals, strict=False)}


@pytest.mark.usefixtures("quick_builds")
@pytest.mark.parametrize("seed", range(15))
def test_stack_matches_torch_on_packed_sequences(seed):
    pick, dtype = random.Random(seed), "float64" if seed % 4 == 3 else "float32"
    torch.manual_seed(seed)
    inputs, units = pick.choice([1, 3, 8, 13]), pick.choice([2, 7, 16, 21])
    options = {"layers": 1 + seed % 3, "bidirectional": seed % 2 == 0, "bias": pick.random() < 0.7}
    cell, peer = stack_and_peer(KINDS[seed % 5], inputs, units, **options)
    peer = peer.to(getattr(torch, dtype))
    for layout in ("TNC", "NTC", "NCT"):
        module = cell.compile(peer.state_dict(), layout=layout, dtype=dtype)
        for batch, has_state in ((1, True), (4, False), (pick.randint(25, 60), True)):
            steps = pick.choice([1, 6, 23])
            x = normal(steps, batch, inputs, seed=seed, dtype=dtype)
            lengths = [pick.randint(1, steps) for _ in range(batch)]
            state = {
                name: normal(info.shape[0], batch, info.shape[2], seed=k, dtype=dtype)
                for k, (name, info) in enumerate(cell.state_info.items())
                if has_state
            }
            y, final = run_packed(peer, x, lengths, state)
            result = module(in_layout(x, layout), state=state, lengths=lengths)
            assert_same_results(result, (in_layout(y, layout), final), TOLERANCES[dtype] / 5)
