"""Gradients without PyTorch, against finite differences of the interpreter."""

import numpy as np
import pytest
from support.training import tagger

T, N = 5, 3


@pytest.fixture(scope="module")
def module():
    return tagger().compile(seed=0, dtype="float64")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def inputs(random):
    return random.normal(size=(T, N, 3)), random.integers(7, size=(T, N))


@pytest.mark.parametrize("gain_shape", [(N, 2), (2,), ()], ids=str)
def test_every_gradient(module, random, inputs, gain_shape):
    x, token = inputs
    start, gain = random.normal(size=(N, 5)), random.normal(size=gain_shape)
    point = {**module.weights, "x": x, "start": start, "gain": gain}
    dy, dsummary, ds = (random.normal(size=shape) for shape in [(T, N, 5), (N, 5), (N, 5)])

    def call(method, at):
        keywords = {"state": {"rnn.h": at["start"]}, "given": {"gain": at["gain"]}}
        return method(at["x"], token, lengths=[5, 0, 2], **keywords)

    def loss(at):
        moved = tagger().compile({k: at[k] for k in module.weights}, dtype="float64")
        (y, summary), state = call(moved.reference, at)
        return np.vdot(y, dy) + np.vdot(summary, dsummary) + np.vdot(state["s"], ds)

    outputs, _, pull = call(module.vjp, point)
    gradients = pull((dy, dsummary), {"s": ds})

    np.testing.assert_allclose(outputs.y, call(module.reference, point)[0].y)
    assert gradients.inputs.token is None
    found = {"x": gradients.inputs[0], "start": gradients.state["rnn.h"]}
    found |= gradients.weights | gradients.given
    for name, value in point.items():
        step = 1e-6 * random.normal(size=value.shape)
        change = loss(point | {name: value + step}) - loss(point | {name: value - step})
        assert found[name].shape == value.shape
        assert 2 * np.vdot(found[name], step) == pytest.approx(change, rel=1e-6), name


def test_none_is_zeros_and_a_pull_outlives_its_inputs(module, inputs):
    outputs, state, pull = module.vjp(*inputs, given={"gain": 1})
    zeros = {name: np.zeros_like(value) for name, value in state.items()}
    expected = pull((np.ones_like(outputs.y), np.zeros_like(outputs.summary)), zeros)
    for array in (*inputs, *outputs):
        array.fill(0)

    np.testing.assert_equal(pull((np.ones(outputs.y.shape, ">f4")[::-1], None)), expected)
    assert not any(gradient.any() for gradient in pull(None, None).weights.values())


def test_one_sequence_and_only_what_is_asked_for(module, inputs):
    x, token = inputs
    whole = module.vjp(x, token, given={"gain": 1})[2]((np.ones((T, N, 5)), None))

    pull = module.vjp(x[:, 1].tolist(), token[:, 1], given={"gain": 1}, wrt=["inputs"])[2]
    gradients = pull((np.ones((T, 5)), None))

    np.testing.assert_allclose(gradients.inputs.x, whole.inputs.x[:, 1])
    assert gradients.weights == gradients.state == gradients.given == {}


def test_bad_arguments(module, inputs):
    _, _, pull = module.vjp(*inputs, given={"gain": 1})
    with pytest.raises(TypeError, match=r"each output \(y, summary\)"):
        pull(np.ones((T, N, 5)))
    with pytest.raises(ValueError, match="the gradient of the output y has shape"):
        pull((np.ones((T, 5)), None))
    with pytest.raises(ValueError, match="no state 'c'"):
        pull(None, {"c": np.ones((N, 5))})
    with pytest.raises(ValueError, match="not 'weight'"):
        module.vjp(*inputs, given={"gain": 1}, wrt=["weight"])
