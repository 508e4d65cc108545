"""Steps and blocks that run as built-in functions behave as the methods that they stand for."""

import gc
import inspect
import pickle
import sys
import weakref

import numpy as np
import pytest
from support.comparisons import assert_same_results, random_call
from support.modules import GRU, MIXED, normal

import cellc


@pytest.fixture(scope="module")
def gru():
    return GRU.compile(seed=0)


def python_calls(call):
    """How many functions of Python run inside `call`."""
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    call()
    sys.setprofile(None)
    return events.count("call") - 1


def test_clean_steps_run_no_python(gru):
    x, live = normal(5), gru.stream()
    y, state = gru.step(x)
    assert python_calls(lambda: gru.step(x, out=y, given=None, state=state)) == 0
    assert python_calls(lambda: (live.step(x), live.step(x, out=y))) == 0


def test_keywords_are_those_of_the_methods(gru):
    x, live = normal(5), gru.stream()
    y, state = gru.step(x)
    spelt_late = "".join(["sta", "te"])
    assert_same_results(gru.step(x, **{spelt_late: state}), gru.step(x, state=state))
    for owner in (gru, live):
        declared = list(inspect.signature(type(owner).step).parameters)
        assert ["self", *inspect.signature(owner.step).parameters] == declared
    np.testing.assert_array_equal(cellc.Module.step(gru, x)[0], y)
    with pytest.raises(TypeError, match="lengths"):
        gru.step(x, lengths=None)
    with pytest.raises(TypeError, match="state"):
        live.step(x, state=state)
    with pytest.raises(TypeError, match="must be a dict"):
        gru.step(x, state=(state["h"],))


def test_a_kept_step_follows_its_stream(gru):
    x, live = normal(3, 5), gru.stream()
    step = live.step
    step(x[2])
    live.reset()
    ys = [step(x[0]), step(x[1].tolist()), step(x[2])]
    np.testing.assert_allclose(ys, gru.reference(x)[0], atol=1e-6)


def test_a_step_pickles_with_its_module(gru):
    assert_same_results(pickle.loads(pickle.dumps(gru.step))(normal(5)), gru.step(normal(5)))


def test_nothing_waits_for_the_collector():
    module = MIXED.compile(seed=0)
    live, weights = module.stream(), weakref.ref(module._forward.kernel)
    gc.disable()
    del module, live
    is_freed = weights() is None
    gc.enable()
    assert is_freed


@pytest.mark.parametrize("batch", [2, 3000])  # the larger lets go of the interpreter's lock
def test_no_reference_is_kept_or_lost(batch):
    module, ((x, tokens), keywords) = MIXED.compile(seed=0), random_call(MIXED, 0, 2, batch)
    x, bad = x.astype("f"), tokens + 99
    live = module.stream(batch, given=keywords["given"])
    given = dict(live.given)
    out, state = module.step(x[0], tokens[0], given=given)
    out = tuple(out)
    watched = [x, tokens, bad, out, *out, *state.values(), *given.values()]
    before = [sys.getrefcount(item) for item in watched]
    for target in (None, out, None):
        results = [
            *module.step(x[0], tokens[0], state=state, given=given, out=target)[1].values(),
            *module(x, tokens, state=state, given=given)[0],
            *live(x, tokens),
        ]
        live.step(x[0], tokens[0], out=target)
        with pytest.raises(ValueError, match="outside its table"):
            live.step(x[0], bad[0], out=target)
        made = [*map(weakref.ref, results)]
        del results
        assert not any(alive() is not None for alive in made)
    assert [sys.getrefcount(item) for item in watched] == before
