"""Lengths, resets, layouts and states: each sequence gets what it would get alone."""

import itertools

import numpy as np
import pytest
from support.cells import make_cell
from support.comparisons import (
    arrays_of,
    assert_follows_interpreter,
    assert_same_results,
    random_call,
)
from support.modules import DEEP, GRU, MIXED, normal
from support.random_cells import in_layout

import cellc

LAYOUTS = ("TNC", "NTC", "NCT")


@pytest.fixture(scope="module")
def deep():
    return DEEP.compile(seed=0)


@pytest.fixture(scope="module")
def mixed():
    return MIXED.compile(seed=0)


def test_each_row_equals_that_row_alone(deep):
    x, lengths = normal(3, 2, 5), [3, 1]
    y, state = deep(x, lengths=lengths)
    for row, length in enumerate(lengths):
        found = y[:length, row], {name: value[:, row] for name, value in state.items()}
        assert_same_results(found, deep(x[:length, row]), 1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_option_follows_the_interpreter_across_chunks_and_groups(layout):
    extents = [(1, 1), (450, 1), (70, 5), (4, 201)]
    assert_follows_interpreter(MIXED.compile(seed=0, layout=layout), 0, extents, resets=True)


def test_both_directions_follow_the_interpreter_across_chunks_and_groups(deep):
    assert_follows_interpreter(deep, 0, [(250, 1), (45, 5), (4, 101)])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_states_keep_their_layout(deep, layout):
    x = normal(4, 3, 5)
    y, state = deep(x)
    module = DEEP.compile(deep.weights, layout=layout)
    assert_same_results(module(in_layout(x, layout)), (in_layout(y, layout), state))
    assert {(info.shape, info.layout) for info in DEEP.state_info.values()} == {((6, 0, 9), "LNC")}
    assert state["h"].shape == (6, 3, 9)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_sequence_drops_the_batch_everywhere(layout):
    module, axis = MIXED.compile(seed=0, layout=layout), layout.index("N")
    inputs, keywords = random_call(MIXED, 0, 6, 1, layout)
    y, state = module(*inputs, **keywords)
    alone = {key: {k: v[0] for k, v in keywords[key].items()} for key in ("given", "state")}
    expected = [value.squeeze(axis) for value in y], {k: v[0] for k, v in state.items()}
    for call in (module, module.reference):
        assert_same_results(call(*(x.squeeze(axis) for x in inputs), **alone), expected, 1e-5)


@pytest.mark.parametrize("filling", [np.nan, 1e30, -np.inf])
def test_padded_steps_are_never_read(deep, filling):
    x, lengths = normal(6, 4, 5), np.array([2, 6, 0, 5])
    expected = deep(x, lengths=lengths)
    x[np.arange(6)[:, None] >= lengths] = filling
    assert_same_results(deep(x, lengths=lengths), expected)


@pytest.mark.parametrize("filling", [-100, np.iinfo(np.int64).max])
def test_padded_tokens_may_be_anything(mixed, filling):
    (x, tokens), keywords = random_call(MIXED, 0, 6, 4)
    expected = mixed(x, tokens, **keywords)
    tokens[np.arange(6)[:, None] >= keywords["lengths"]] = filling
    assert (tokens == filling).any()
    assert_same_results(mixed(x, tokens, **keywords), expected)
    assert_same_results(mixed.reference(x, tokens, **keywords), expected, 1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_dirty_out_has_zeros_past_each_length(layout):
    module = MIXED.compile(seed=0, layout=layout)
    inputs, keywords = random_call(MIXED, 0, 6, 3, layout)
    keywords["lengths"] = lengths = np.array([4, 0, 5])
    expected = module(*inputs, **keywords)
    out = tuple(np.full_like(value, 7) for value in expected[0])
    result = module(*inputs, **keywords, out=out)
    assert all(found is passed for found, passed in zip(result[0], out, strict=True))
    assert_same_results(result, expected)
    padding = np.arange(6)[:, None] >= lengths
    for array in out:
        assert not np.moveaxis(array, {"TNC": 0, "NTC": 1, "NCT": -1}[layout], 0)[padding].any()


def test_length_zero_keeps_the_state_that_the_call_began_with(deep, mixed):
    inputs, keywords = random_call(DEEP, 0, 4, 3)
    _, state = deep(*inputs, state=keywords["state"], lengths=[2, 0, 4])
    np.testing.assert_array_equal(state["c"][:, 1], keywords["state"]["c"][:, 1].astype("f"))
    inputs, _ = random_call(MIXED, 0, 4, 3)
    _, state = mixed(*inputs, given={"gain": 2}, lengths=[2, 0, 4])
    np.testing.assert_array_equal(state["h"][1], mixed.weights["start"] + 2)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("steps", "batch"), [(0, 3), (4, 0), (0, 0)])
@pytest.mark.parametrize("cell", [DEEP, MIXED], ids=["deep", "mixed"])
def test_empty_calls(cell, steps, batch, layout):
    module = cell.compile(seed=0, layout=layout, dtype="float32", threads=2)
    inputs, keywords = random_call(cell, 0, steps, batch, layout)
    y, state = module(*inputs, **keywords)
    assert_same_results((y, state), module.reference(*inputs, **keywords), 1e-7)
    assert_same_results(((), state), ((), keywords["state"]), 1e-7)
    assert not any(array.size for array in arrays_of((y, {})).values())


def test_a_batch_splits_and_joins_along_each_batch_axis(deep):
    (x,), keywords = random_call(DEEP, 0, 5, 128)
    axes = {name: info.batch_axis for name, info in DEEP.state_info.items()}
    parts = []
    for rows in np.array_split(np.arange(128), 3):
        state = {k: v.take(rows, axes[k]) for k, v in keywords["state"].items()}
        parts.append(deep(x[:, rows], state=state))
    y = np.concatenate([y for y, _ in parts], axis=1)
    state = {k: np.concatenate([state[k] for _, state in parts], axis) for k, axis in axes.items()}
    assert_same_results((y, state), deep(x, state=keywords["state"]), 1e-6)


def test_a_reset_restores_the_declared_state_and_clears_delays(mixed):
    inputs, keywords = random_call(MIXED, 0, 30, 1)
    resets = np.arange(30)[:, None] == 13
    y, state = mixed(*inputs, **keywords, resets=resets)
    before, _ = mixed(*(x[:13] for x in inputs), given=keywords["given"], state=keywords["state"])
    after, final = mixed(*(x[13:] for x in inputs), given=keywords["given"])
    joined = [np.concatenate(pair) for pair in zip(before, after, strict=True)]
    assert_same_results((y, state), (joined, final), 1e-6)


@pytest.mark.usefixtures("quick_builds")
def test_resets_make_segments_independent_in_both_directions():
    module = cellc.stack(cellc.std.RNN(I=5, H=4), layers=2, bidirectional=True).compile(seed=0)
    x, edges = normal(12, 3, 5), [[0, 1, 2, 7, 12], [0, 12], [0, 4, 9]]
    resets = np.zeros((12, 3), bool)
    for row, starts in enumerate(edges):
        resets[starts[1:-1], row] = True
    resets[10, 2] = True  # past that row's length
    y, _ = module(x, resets=resets, lengths=[12, 12, 9])
    for row, starts in enumerate(edges):
        for start, stop in itertools.pairwise(starts):
            np.testing.assert_allclose(y[start:stop, row], module(x[start:stop, row])[0], atol=1e-6)


@pytest.mark.usefixtures("quick_builds")
def test_last_is_taken_where_each_direction_ends():
    module = make_cell(
        "input x[5]",
        "use rnn = stack(RNN(5, 4), bidirectional = true)",
        "output y = rnn(x)",
        "output summary = last(y)",
    ).compile(seed=0)
    (y, summary), _ = module(normal(6, 3, 5), lengths=[6, 2, 0])
    np.testing.assert_array_equal(summary[:, :4], y[[5, 1, 0], range(3), :4])
    np.testing.assert_array_equal(summary[:, 4:], y[0, :, 4:])
    assert summary[:2].all()


def test_steps_one_by_one_give_the_whole_call():
    module, x = GRU.compile(seed=0), normal(6, 3, 5)
    for sequence in (x, x[:, 0]):
        outputs, state = [], None
        for x_t in sequence:
            y_t, state = module.step(x_t, state=state)
            outputs.append(y_t)
        assert_same_results((np.stack(outputs), state), module(sequence), 1e-6)


@pytest.mark.usefixtures("quick_builds")
def test_a_cell_without_inputs_takes_steps():
    module = make_cell("state n: int = 1", "n' = 3 * n % 7", "output y = n").compile()
    y, state = module(steps=4)
    assert y.tolist() == [1, 3, 2, 6] and state["n"] == 4
    assert module(steps=2, state={"n": [2, 5]})[0].tolist() == [[2, 5], [6, 1]]
    assert module.step(state=state)[1]["n"] == 5
    live = module.stream(batch=2)
    assert [live(steps=1).tolist(), live.step().tolist()] == [[[1, 1]], [3, 3]]
    with pytest.raises(TypeError, match="steps="):
        module()
    with pytest.raises(ValueError, match="steps cannot be -1"):
        module(steps=-1)
