"""Extreme numbers, as they come out of compiled cells."""

import numpy as np
import pytest
from support.cells import make_cell
from support.modules import GRU, normal

FUNCTIONS = {
    "sigmoid": "sigmoid(a)",
    "tanh": "tanh(a)",
    "log_sigmoid": "log(sigmoid(a))",
    "relu": "relu(a)",
    "clip": "clip(a, b, 1)",
    "minimum": "minimum(a, b)",
    "maximum": "maximum(a, b)",
    "onnx": "hard_sigmoid(a, 0.2)",
    "torch": "hard_sigmoid(a, 1 / 6)",
    "greatest": "max(concat(ones([5]), a, b))",
    "least": "min(concat(ones([5]), a, b))",
}


@pytest.fixture(scope="module", params=["float32", "float64"])
def apply(request):
    outputs = (f"output of_{name} = {text}" for name, text in FUNCTIONS.items())
    module = make_cell("input a, b", *outputs).compile(dtype=request.param)

    def apply(name, a, b=0):
        return getattr(module(*np.broadcast_arrays(a, b))[0], f"of_{name}")

    return apply


def test_gates_saturate(apply):
    huge = np.array([89, 1e10, 3e38, np.inf])
    assert (apply("sigmoid", huge) == 1).all()
    np.testing.assert_allclose(apply("sigmoid", -huge), 0, atol=3e-39)
    assert (apply("tanh", huge) == 1).all() and (apply("tanh", -huge) == -1).all()


def test_a_tiny_sigmoid_keeps_its_digits(apply):
    np.testing.assert_allclose(apply("log_sigmoid", [-30, -80]), [-30, -80], rtol=2e-7)


@pytest.mark.parametrize("name", ["clip", "minimum", "maximum", "greatest", "least"])
def test_nan_survives_in_either_operand(apply, name):
    found = apply(name, [np.nan, 0.5, 0.5], [0.25, np.nan, 0.25])
    assert np.isnan(found).tolist() == [True, True, False]


def test_relu_keeps_nan(apply):
    np.testing.assert_array_equal(apply("relu", [np.nan, -1, 2]), [np.nan, 0, 2])


def test_hard_sigmoid_has_the_slope_that_it_is_given(apply):
    np.testing.assert_allclose(apply("onnx", [-9, 1.5, 9]), [0, 0.8, 1], rtol=1e-6)
    np.testing.assert_allclose(apply("torch", [-9, 1.5, 9]), [0, 0.75, 1], rtol=1e-6)


def test_nan_stays_in_its_row_and_leaves_no_trace():
    module, x = GRU.compile(seed=0), normal(12, 7, 5)
    clean, _ = module(x)
    spoilt = x.copy()
    spoilt[4, 2, 1] = np.nan
    expected = clean.copy()
    expected[4:, 2] = np.nan
    np.testing.assert_array_equal(module(spoilt)[0], expected)
    np.testing.assert_array_equal(module(x)[0], clean)


def test_gru_resets_after_its_hidden_bias():
    weights = {name: np.zeros(shape) for name, shape in GRU.weight_shapes.items()}
    weights["bias_hh"][22:] = 1
    y, _ = GRU.compile(weights).step(np.ones(5))
    np.testing.assert_allclose(y, 0.5 * np.tanh(0.5), rtol=1e-6)


@pytest.mark.parametrize("threads", [1, 2])
def test_silence_never_reaches_slow_subnormals(threads):
    weights = {name: np.zeros(shape) for name, shape in GRU.weight_shapes.items()}
    halving = GRU.compile(weights, threads=threads)
    y, _ = halving(np.zeros((200, 400, 5)), state={"h": np.ones((400, 11))})
    tiny = np.finfo(np.float32).tiny
    assert y[100].min() > 0 and not y[-1].any()
    assert not ((y > 0) & (y < tiny)).any()
    assert tiny / np.float32(4) > 0 and float(np.finfo(float).tiny) / 4 > 0
