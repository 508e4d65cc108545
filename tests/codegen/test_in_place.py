"""Wide inputs that products read where they lie, against PyTorch and NumPy."""

import numpy as np
import pytest
import torch
from support.exports import NATIVE, SANITIZERS, check_export
from support.modules import normal

import cellc
from cellc.codegen.planner import make_plan
from cellc.codegen.program import forward_program
from cellc.codegen.targets import TARGETS, Options

pytestmark = pytest.mark.usefixtures("quick_builds")

WIDTH = 333
GRU = cellc.std.GRU(I=WIDTH, H=5)
CELLS = cellc.loads("""
cell Halves() {
    input x[2, 300]
    param a[9, 300], b[9, 150]
    output y = (a @ x[1]) * (b @ x[0, ::2])
}

cell AlsoSummed() {
    input x[600]
    param a[9, 600]
    output y = a @ x + sum(x)
}
""")


def reads_in_place(cell):
    return make_plan(forward_program(cell.graph), Options(TARGETS["avx2"])).reads_in_place


def compiled_with_torch_weights(cell, theirs, layout):
    weights = {k.removesuffix("_l0"): w.detach().numpy() for k, w in theirs.named_parameters()}
    return cell.compile(weights=weights, layout=layout)


@pytest.mark.parametrize("layout", ["TNC", "NTC", "NCT"])
@pytest.mark.parametrize(("steps", "batch"), [(1, 1), (1, 50), (3, 29), (13, 2), (230, 3)])
def test_every_layout_and_length(layout, steps, batch):
    assert reads_in_place(GRU)
    theirs, x = torch.nn.GRU(WIDTH, 5), normal(steps, batch, WIDTH)
    expected = theirs(torch.tensor(x))[0].detach().numpy()
    module, order = compiled_with_torch_weights(GRU, theirs, layout), [*map("TNC".index, layout)]
    np.testing.assert_allclose(
        module(x.transpose(order).copy())[0], expected.transpose(order), atol=1e-4
    )
    lengths = np.random.default_rng(0).integers(steps + 1, size=batch)
    is_padding = (np.arange(steps)[:, None] >= lengths)[..., None]
    padded = np.where(is_padding, np.nan, x).astype("f4").transpose(order).copy()
    np.testing.assert_allclose(
        module(padded, lengths=lengths)[0], (expected * ~is_padding).transpose(order), atol=1e-4
    )


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::-1, ::-1, :WIDTH],
        lambda x: x[::2, :, ::2],
        lambda x: x[:, :, ::-2],
        lambda x: np.broadcast_to(x[:1, :, :WIDTH], (20, 7, WIDTH)),
    ],
    ids=["reversed", "every other", "features reversed", "broadcast"],
)
def test_strided_inputs(view):
    theirs, x = torch.nn.GRU(WIDTH, 5), view(normal(30, 7, 2 * WIDTH))
    found = compiled_with_torch_weights(GRU, theirs, "TNC")(x)[0]
    np.testing.assert_allclose(found, theirs(torch.tensor(x.copy()))[0].detach(), atol=1e-4)


def test_parts_of_an_input():
    assert reads_in_place(CELLS.Halves())
    module, x = CELLS.Halves().compile(seed=0), normal(17, 3, 2, 300)
    a, b = module.weights.values()
    expected = (x[..., 1, :] @ a.T) * (x[..., 0, ::2] @ b.T)
    np.testing.assert_allclose(module(x)[0], expected, atol=1e-4)


def test_an_input_with_other_readers_is_copied():
    assert not reads_in_place(CELLS.AlsoSummed())
    module, x = CELLS.AlsoSummed().compile(seed=0), normal(4, 3, 600)
    expected = x @ module.weights["a"].T + x.sum(-1, keepdims=True)
    np.testing.assert_allclose(module(x)[0], expected, atol=1e-4)


@pytest.mark.parametrize("layout", ["TNC", "NCT"])
def test_exports_read_nothing_past_the_input(layout, tmp_path):
    check_export(GRU, tmp_path, ("cc", *NATIVE, *SANITIZERS), target="native", layout=layout)
