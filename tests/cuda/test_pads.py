"""Pads and their adjoints on the emulated GPU, against NumPy."""

import numpy as np
import pytest
import torch
from support.emulated_gpu import emulated_gpu
from support.pads import MODES, PADS, assert_same, numpy_pad, random_array, random_case, summed_back

import cellc.nn
from cellc.nn.cuda.pads import pad_adjoint, pad_tensor


@pytest.fixture(scope="module", autouse=True)
def gpu():
    with emulated_gpu(multiprocessors=1) as settings:
        yield settings


def check_adjoint(pad, shape, generator):
    dy = generator.normal(size=pad.output_shape(shape))
    found = pad_adjoint(pad, torch.from_numpy(dy), shape).numpy()
    np.testing.assert_allclose(found, summed_back(pad, dy, shape), atol=1e-12)


@pytest.mark.parametrize("mode", MODES)
def test_modes_with_wide_and_negative_widths(mode):
    generator = np.random.default_rng(0)
    for rank in [1, 2, 3] * 8:
        shape, widths = random_case(generator, rank)
        value = 7 if mode == "constant" else 0
        pad, x = cellc.Pad.of(widths, mode, value), generator.normal(size=shape[::-1]).T
        assert_same(pad_tensor(pad, torch.from_numpy(x)).numpy(), numpy_pad(x, widths, mode, value))
        check_adjoint(pad, shape, generator)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", 1),
        ("float16", -0.5),
        ("float32", -0.0),
        ("int64", 2**53 + 1),
        ("complex128", 1 - 2j),
    ],
)
def test_every_size_of_element_keeps_its_bits(dtype, value):
    x = random_array(np.random.default_rng(1), (3, 2000), dtype)
    padded = pad_tensor(cellc.Pad.of((1, 2), value=value), torch.from_numpy(x))
    assert_same(padded.numpy(), np.pad(x, (1, 2), constant_values=np.array(value, dtype)))


def test_users_borders_corners_and_more_runs_than_one_launch_takes(gpu):
    pads, generator = cellc.loads(PADS), np.random.default_rng(2)
    for pad, launches in [(pads.Corners(), 1), (pads.Sides("shuffle", 60, 50), 3)]:
        x, before = generator.normal(size=(4, 17)), gpu.launches
        assert_same(pad_tensor(pad, torch.from_numpy(x)).numpy(), pad(x))
        assert gpu.launches - before == launches
        check_adjoint(pad, x.shape, generator)


def test_empty_arrays():
    grown, cropped = cellc.Pad.of((1, 1), value=3), cellc.Pad.of((-1, -1))
    assert pad_tensor(grown, torch.empty(0)).tolist() == [3, 3]
    assert pad_adjoint(grown, torch.ones(2), [0]).shape == (0,)
    assert pad_tensor(cropped, torch.ones(2)).shape == (0,)
    assert pad_adjoint(cropped, torch.empty(0), [2]).tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex64])
def test_gradients_of_other_types(dtype):
    gradient = torch.full((1001,), 1 + 2j if dtype.is_complex else 1, dtype=dtype)
    found = pad_adjoint(cellc.Pad.of((0, 999), "replicate"), gradient, [2])
    torch.testing.assert_close(found, gradient[:2] * torch.tensor([1, 1000], dtype=dtype))


@pytest.mark.parametrize(("mode", "value"), [("constant", 1.5), ("reflect", None)])
def test_functional_pad_sends_cuda_tensors_here(gpu, monkeypatch, mode, value):
    x = torch.arange(24, dtype=torch.bfloat16).view(2, 3, 4).requires_grad_()
    theirs, before = torch.nn.functional.pad(x, (3, -1), mode, value), gpu.launches
    expected = torch.autograd.grad(theirs, x, theirs)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    ours = cellc.nn.functional.pad(x, (3, -1), mode, value)
    found = torch.autograd.grad(ours, x, theirs)
    monkeypatch.undo()
    torch.testing.assert_close((ours, found), (theirs, expected))
    assert gpu.launches - before == 2
