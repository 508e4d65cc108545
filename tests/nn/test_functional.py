import pytest
import torch
from support.training import with_gradients
from torch.testing import assert_close

from cellc.nn.functional import pad

MODES = ["constant", "reflect", "replicate", "circular"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("widths", [(2, 1), (1, 3, 2, 0), (-1, 2, 1, -1)], ids=str)
def test_values_and_gradients_are_torchs(mode, widths):
    x = torch.randn(2, 6, 5, requires_grad=True)
    value = 1.5 if mode == "constant" else None
    ours, theirs = (f(x.mT, widths, mode, value) for f in (pad, torch.nn.functional.pad))
    assert_close(with_gradients(ours, x), with_gradients(theirs, x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int64, torch.bool], ids=str)
def test_other_types(dtype):
    x = torch.arange(6).view(2, 3).to(dtype)
    assert_close(pad(x, (1, 2), value=1), torch.nn.functional.pad(x, (1, 2), value=1))


def test_an_integer_fill_is_exact():
    assert pad(torch.tensor([1]), (1, 0), value=2**53 + 1).tolist() == [2**53 + 1, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_gradient_of_a_crop_that_is_reflected(dtype):
    x = torch.tensor([1, 2, 3], dtype=dtype, requires_grad=True)
    pad(x, (-1, 1), "reflect").sum().backward()
    assert x.grad.tolist() == [0, 2, 1]


@pytest.mark.parametrize(("mode", "value"), [("constant", 2.0), ("symmetric", None)])
def test_second_gradients(mode, value):
    x = torch.randn(2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: pad(x, (4, 1), mode, value), x)


def test_no_widths_copy():
    x = torch.randn(3)
    assert_close(pad(x, ()), x)


def test_compiles_whole():
    compiled = torch.compile(pad, backend="aot_eager", fullgraph=True, dynamic=True)
    x = torch.randn(2, 7, requires_grad=True)
    ours, theirs = (f(x, (2, 3), "reflect") for f in (compiled, torch.nn.functional.pad))
    assert_close(with_gradients(ours, x), with_gradients(theirs, x))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([(1, 1, 1)], "3 widths"),
        ([(1, 1, 1, 1)], "at most 1 axes"),
        ([(1, 1), "reflect", 2.0], "takes no value"),
        ([(1, 1), "mirror"], "mirror"),
        ([(-4, 2), "circular"], "axis"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(RuntimeError, match=message):
        pad(torch.zeros(4), *arguments)
