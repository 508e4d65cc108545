"""One sequence with recurrent weights too large for the first cache, which goes in waves."""

import numpy as np
import pytest
import torch
from support.comparisons import arrays_of, random_call
from support.exports import NATIVE, check_export
from support.standalone import run_standalone
from support.toolchains import QUICK_FLAGS, QUICK_SANITIZERS, TARGETS, require

import cellc
from cellc.codegen.planner import make_plan
from cellc.codegen.program import forward_program
from cellc.codegen.targets import TARGETS as ALL_TARGETS
from cellc.codegen.targets import Options

pytestmark = pytest.mark.usefixtures("quick_builds")

CELLS = cellc.loads("""
cell FiveGates(H) {
    input x[3]
    state h[H], c[H]
    param w[5*H, 3], u[2, H, H], v[H, 3*H]
    a, b, d, e, f = split(w @ x + concat(reshape(u @ h, [2*H]), h @ v), 5)
    c' = sigmoid(a) * c + sigmoid(b) * tanh(d)
    h' = sigmoid(e) * tanh(c') + 0.1 * tanh(f)
    output y = h'
}

cell Crossed(H) {
    input x[3]
    state h[H]
    param w[H, 3], u[2*H, H]
    z = u @ h
    h' = tanh(w @ x + z[1:H+1]) * sigmoid(z[H:])
    output y = h'
}

cell Shared(H) {
    input x[H]
    state h[H]
    param u[2*H, H]
    a, b = split(u @ x + u @ h, 2)
    h' = tanh(a) * sigmoid(b)
    output y = h'
}
""")


def wave_count(cell, target="avx2"):
    plan = make_plan(forward_program(cell.graph), Options(ALL_TARGETS[target]))
    return sum(section.wave is not None for section in plan.sections)


def assert_follows_reference(module, steps, batch, tolerance=1e-5):
    inputs, keywords = random_call(module.cell, 0, steps, batch)
    keywords["lengths"][0] = steps
    found, expected = module(*inputs, **keywords), module.reference(*inputs, **keywords)
    for name, wanted in arrays_of(expected).items():
        np.testing.assert_allclose(arrays_of(found)[name], wanted, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("name", "H"), [("LSTM", 64), ("LSTM", 75), ("GRU", 101), ("RNN", 130)])
def test_waves_follow_torch_across_chunks(name, H):
    cell, theirs = getattr(cellc.std, name)(I=5, H=H), getattr(torch.nn, name)(5, H)
    assert wave_count(cell) == 1
    weights = {k.removesuffix("_l0"): w.detach().numpy() for k, w in theirs.named_parameters()}
    module = cell.compile(weights=weights)
    for steps, batch in ((1, 1), (2, 1), (3, 1), (401, 1), (5, 3)):
        x = torch.randn(steps, batch, 5, generator=torch.Generator().manual_seed(steps))
        np.testing.assert_allclose(module(x.numpy())[0], theirs(x)[0].detach(), atol=1e-5)


def test_weights_in_several_pieces_and_orders():
    cell = CELLS.FiveGates(H=59)
    assert wave_count(cell) == 1
    for batch in (1, 2):
        assert_follows_reference(cell.compile(seed=0), 7, batch)


@pytest.mark.parametrize("cell", [CELLS.Crossed(H=80), CELLS.Shared(H=80)], ids=lambda c: c.name)
def test_products_that_cannot_go_in_waves_do_not(cell):
    assert wave_count(cell) == 0
    assert_follows_reference(cell.compile(seed=0), 7, 1)


def test_both_directions_of_a_stack():
    cell = cellc.stack(cellc.std.GRU(I=4, H=70), layers=2, bidirectional=True)
    assert wave_count(cell) == 4
    assert_follows_reference(cell.compile(seed=0), 6, 1)


def test_halves_give_the_same_in_waves_as_in_a_batch():
    module = cellc.std.LSTM(I=4, H=91).compile(seed=0, precision="float16")
    x = np.random.default_rng(0).standard_normal((9, 2, 4), np.float32)
    np.testing.assert_allclose(module(x[:, :1])[0], module(x)[0][:, :1], atol=1e-6)


@pytest.mark.parametrize("target", TARGETS)
def test_every_target(target):
    cell = cellc.std.LSTM(I=3, H=69)
    assert wave_count(cell, target) == (target != "scalar")
    module = cell.compile(seed=0)
    inputs, keywords = random_call(cell, 0, 6, 1)
    keywords["lengths"][0] = 5
    flags = QUICK_SANITIZERS if target == "avx2" else QUICK_FLAGS
    found = run_standalone(module, target, inputs, keywords, flags=flags)
    expected = arrays_of(module.reference(*inputs, **keywords))
    for array, wanted in zip(found, expected.values(), strict=True):
        np.testing.assert_allclose(array, wanted, atol=1e-5)


@pytest.mark.parametrize(("compiler", "target"), [("cc", "native"), ("clang", "portable")])
def test_exports(compiler, target, tmp_path):
    cell = cellc.std.LSTM(I=5, H=132)
    check_export(cell, tmp_path, (require(compiler), *NATIVE, *QUICK_SANITIZERS), target=target)
