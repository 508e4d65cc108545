"""Streams give the result of one long call, however it is cut."""

import copy
import itertools
import signal
import tracemalloc

import numpy as np
import pytest
from support.cells import make_cell
from support.comparisons import assert_same_results, random_call
from support.modules import DEEP, GRU, MIXED, normal

import cellc


@pytest.fixture(scope="module")
def gru():
    return GRU.compile(seed=0)


@pytest.mark.parametrize(("layout", "time"), [("TNC", 0), ("NTC", 1), ("NCT", -1)])
def test_any_blocks_give_one_long_call(layout, time):
    module = MIXED.compile(seed=0, layout=layout)
    inputs, keywords = random_call(MIXED, 0, 300, 3, layout)
    del keywords["lengths"]
    live, blocks = module.stream(batch=3, **keywords), []
    for start, stop in itertools.pairwise([0, 0, 1, 3, 4, 4, 11, 250, 300]):
        if stop == start + 1:
            outputs = live.step(*(x.take(start, time) for x in inputs))
            blocks.append([np.expand_dims(y, time) for y in outputs])
        else:
            blocks.append(live(*(x.take(range(start, stop), time) for x in inputs)))
    joined = [np.concatenate(parts, time) for parts in zip(*blocks, strict=True)]
    assert_same_results((joined, live.state), module(*inputs, **keywords), 1e-6)


def test_state_is_a_copy_that_can_be_put_back(gru):
    live, x = gru.stream(), normal(8, 5)
    np.testing.assert_array_equal(live.state["h"], np.zeros(11))
    first = live(x)
    state = live.state
    second = live(x)
    live(x)
    live.state = state
    state["h"][:] = 9
    np.testing.assert_array_equal(live(x), second)
    live.reset()
    np.testing.assert_array_equal(live(x), first)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_goes_its_own_way(gru, duplicate):
    live, x = gru.stream(), normal(8, 5)
    live(x[:4])
    other = duplicate(live)
    for _ in range(3):
        other(-x)
    np.testing.assert_allclose(live(x[4:]), gru(x)[0][4:], atol=1e-6)


def test_a_given_can_change_between_blocks():
    module, ((x, tokens), _) = MIXED.compile(seed=0), random_call(MIXED, 0, 6, 1)
    inputs, live, state = (x[:, 0], tokens[:, 0]), module.stream(), None
    with pytest.raises(ValueError, match="the given gain is missing"):
        live(*inputs)
    live.given["gain"] = 0.0
    for gain in (0.5, -1.0):
        live.given["gain"][...] = gain
        live.given["shift"] = [gain] * 4
        y, state = module(*inputs, state=state, given={"gain": gain, "shift": gain})
        assert_same_results((live(*inputs), live.state), (y, state))
    with pytest.raises(ValueError, match="no given 'gian'"):
        live.given["gian"] = 1
    with pytest.raises(ValueError, match="gain has shape"):
        live.given["gain"] = [1, 2]


def test_a_block_that_fails_leaves_the_state_as_it_was():
    (x, tokens), keywords = random_call(MIXED, 0, 6, 2)
    live = MIXED.compile(seed=0).stream(batch=2, given=keywords["given"])
    live(x, tokens)
    before = live.state
    tokens[-1] = 5
    with pytest.raises(ValueError, match="outside its table"):
        live(x, tokens)
    np.testing.assert_equal(live.state, before)


def test_a_signal_stops_a_long_block_and_leaves_the_state_as_it_was(gru):
    live, steps = gru.stream(), 10**8
    x = np.broadcast_to(normal(5), (steps, 5))
    out = np.lib.stride_tricks.as_strided(np.zeros(steps + 10, "f"), (steps, 11), (4, 4))
    live(x[:3])
    before, handler = live.state, signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        live(x, out=out)
    signal.signal(signal.SIGVTALRM, handler)
    assert out[0].any() and not out[-1].any()
    np.testing.assert_equal(live.state, before)


def test_with_out_no_array_is_allocated(gru):
    live, x, out = gru.stream(batch=500), normal(3, 500, 5), normal(3, 500, 11)

    def peak(call):
        call()
        tracemalloc.start()
        call(), call()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    smallest_array = out[0].nbytes
    assert peak(lambda: live(x)) > smallest_array
    assert peak(lambda: live(x, out=out)) < smallest_array / 10
    assert peak(lambda: live.step(x[0], out=out[0])) < smallest_array / 10


def test_a_stream_keeps_to_its_batch(gru):
    with pytest.raises(ValueError, match="made for one sequence, but got a batch of 2"):
        gru.stream()(normal(4, 2, 5))
    with pytest.raises(ValueError, match="made for a batch of 3, but got a batch of 2"):
        gru.stream(batch=3)(normal(4, 2, 5))
    with pytest.raises(ValueError, match="batch cannot be -1"):
        gru.stream(batch=-1)


@pytest.mark.usefixtures("quick_builds")
def test_steps_that_use_last_cannot_stream():
    module = make_cell("input x[2]", "output y = x - last(x)").compile()
    with pytest.raises(ValueError, match="looks ahead: its steps use a value made by `last`"):
        module.stream()


def test_a_backward_layer_cannot_stream_or_step():
    module = DEEP.compile(seed=0)
    for attempt in (module.stream, lambda: module.step(normal(5))):
        with pytest.raises(ValueError, match=r"looks ahead: .* backwards in time"):
            attempt()


@pytest.mark.parametrize("batch", [None, 2])
def test_a_cell_without_state_keeps_to_its_batch(batch):
    live = make_cell("input x[3]", "output y = 2 * x").compile().stream(batch)
    x = normal(4, 3) if batch is None else normal(4, batch, 3)
    for _ in range(2):
        np.testing.assert_array_equal(live(x), 2 * x)
        with pytest.raises(ValueError, match="this stream was made for"):
            live(normal(4, 5, 3))
        with pytest.raises(ValueError, match="this stream was made for"):
            live.step(normal(4, 3))
    assert live.state == {}


@pytest.mark.parametrize("is_built", [False, True])
def test_a_given_starts_at_its_default(is_built, tmp_path):
    lines = ("input x[2]", "given gain[2] = 0.5", "given shift: int = 3")
    module = make_cell(*lines, "output y = gain * x + shift").compile()
    if is_built:
        module.export(tmp_path, shared=True)
        module = cellc.load_built(tmp_path)
    live = module.stream()
    assert live.given["gain"].tolist() == [0.5, 0.5] and live.given["shift"] == 3
    live.given["gain"][0] = 2
    assert live.step([1, 1]).tolist() == [5, 3.5]
    assert module.stream(batch=3).given["gain"].tolist() == [[0.5, 0.5]] * 3


def test_a_wrong_batch_is_named_once_the_stream_has_a_state(gru):
    live = gru.stream()
    live.step(normal(5))
    with pytest.raises(ValueError, match="made for one sequence, but got a batch of 2"):
        live.step(normal(2, 5))


@pytest.mark.parametrize("batch", [None, 2])
def test_a_cell_without_inputs_counts_its_steps(batch):
    live = make_cell("state n", "n' = n + 1", "output y = n'").compile().stream(batch)
    blocks = [live(steps=2), [live.step()], live(steps=0), live(steps=np.int64(1))]
    assert np.concatenate(blocks).T.tolist() == ([[1, 2, 3, 4]] * 2 if batch else [1, 2, 3, 4])
    with pytest.raises(ValueError, match="steps cannot be -1"):
        live(steps=-1)
    with pytest.raises(TypeError, match="pass steps="):
        live()
