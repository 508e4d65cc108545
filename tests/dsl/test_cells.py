"""Declarations, time and instances, against loops written in NumPy."""

import numpy as np
import pytest
from support.cells import cell_text, make_cell
from support.interpreted import interpreted

import cellc
from cellc.dsl.interpreter import draw_weights

X = np.random.default_rng(0).normal(size=(14, 3, 2))
LEAKY = """
cell Leaky(I) {
    input x[I]
    state h[I]
    param keep[I] = uniform(0.2, 0.8)
    h' = keep * h + x
    output y = h'
}
"""


def leaky(x, keep, h=0, before=lambda h: h, after=lambda old, new: new):
    """The outputs and the last state."""
    outputs = []
    for row in x:
        outputs.append(keep * before(h) + row)
        h = after(h, outputs[-1])
    return np.array(outputs), h


def run(*lines, definitions=LEAKY, **options):
    cell = make_cell("input x[2]", *lines, definitions=definitions)
    weights = draw_weights(cell.graph, 0)
    return *interpreted(cell, X, weights=weights, **options), weights


def delayed(x, steps):
    return np.concatenate([np.zeros((steps, *x.shape[1:])), x])[: len(x)]


@pytest.mark.parametrize("steps", [0, 1, 2, 8, 9, 13, 20])
def test_delay(steps):
    y, _, _ = run(f"output y = delay(x, {steps}) + 2 * delay(delay(x + 1), {steps})")
    np.testing.assert_allclose(y, delayed(X, steps) + 2 * delayed(X + 1, steps + 1))


@pytest.mark.parametrize("steps", [3, 10])
def test_delay_is_carried_in_the_state_and_cleared_by_a_reset(steps):
    cell = make_cell("input x[2]", f"output y = delay(x, {steps})")
    first, state = interpreted(cell, X[:2])
    rest, _ = interpreted(cell, X[2:], state=state)
    np.testing.assert_array_equal(np.concatenate([first, rest]), delayed(X, steps))
    resets = np.zeros(X.shape[:2], bool)
    resets[2] = True
    y, _ = interpreted(cell, X, resets=resets)
    np.testing.assert_array_equal(y[2:], delayed(X[2:], steps))


def test_last_is_at_each_length_in_the_direction_of_its_value():
    lengths = [14, 1, 5]
    y, _, weights = run(
        "use both = stack(Leaky(2), bidirectional = true)",
        "output y = 2 * last(tanh(both(x)))",
        lengths=lengths,
    )
    for row, length in enumerate(lengths):
        x = X[:length, row]
        ends = leaky(x, weights["both.keep_l0"]), leaky(x[::-1], weights["both.keep_l0_reverse"])
        np.testing.assert_allclose(y[row], 2 * np.tanh(np.concatenate([h for _, h in ends])))


def test_steps_may_use_a_last_value():
    y, _, _ = run("output y = x - last(x)")
    np.testing.assert_allclose(y, X - X[-1])


def test_states_start_from_params_and_givens():
    start = np.arange(6.0).reshape(3, 2)
    y, state, weights = run(
        "given start[2], gain = 3",
        "param offset[2]",
        "state h[2] = start + offset, top[2] = -inf, count: int",
        "h', top', count' = 0.5 * h + x, maximum(top, x), count + 1",
        "output y = gain * h'",
        given={"start": start},
    )
    np.testing.assert_allclose(y, 3 * leaky(X, 0.5, start + weights["offset"])[0])
    np.testing.assert_array_equal(state["top"], X.max(0))
    np.testing.assert_array_equal(state["count"], [14, 14, 14])


def test_several_inputs_and_outputs_keep_their_order():
    cell = make_cell(
        "input token: int, x[2]",
        "param table[5, 2]",
        "output row = table[token]",
        "output best, total = argmax(x), sum(row + x)",
    )
    tokens, table = np.arange(42).reshape(14, 3) % 5, np.arange(10.0).reshape(5, 2)
    outputs, _ = interpreted(cell, tokens, X, weights={"table": table})
    assert outputs._fields == ("row", "best", "total")
    np.testing.assert_array_equal(outputs.row, table[tokens])
    np.testing.assert_array_equal(outputs.best, X.argmax(-1))
    np.testing.assert_allclose(outputs.total, (table[tokens] + X).sum(-1))


def test_an_instance_shows_its_old_and_new_state():
    y, state, weights = run("use a = Leaky(2)", "old = a.h", "a(x)", "output y = a.h' - old")
    expected, last = leaky(X, weights["a.keep"])
    np.testing.assert_allclose(y, expected - delayed(expected, 1))
    np.testing.assert_allclose(state["a.h"], last)


def test_an_instance_has_its_old_state_replaced_and_its_new_one_assigned():
    y, state, weights = run(
        "use a = Leaky(2)", "output y = a(x, h = tanh(a.h))", "a.h' = 0.1 * a.h + 0.9 * a.h'"
    )
    expected, last = leaky(X, weights["a.keep"], 0, np.tanh, lambda old, new: 0.1 * old + 0.9 * new)
    np.testing.assert_allclose(y, expected)
    np.testing.assert_allclose(state["a.h"], last)


def test_a_state_two_instances_down_can_be_assigned():
    wrapper = cell_text("input x[2]", "use inner = Leaky(2)", "output y = inner(x)", name="Wrapper")
    y, _, weights = run(
        "use a = Wrapper()",
        "output y = a(x)",
        "a.inner.h' = -a.inner.h'",
        definitions=LEAKY + wrapper,
    )
    np.testing.assert_allclose(y, leaky(X, -weights["a.inner.keep"])[0])


def test_arrays_of_instances_and_compile_time_control():
    y, state, weights = run(
        "use blocks[k in range(3)] = Leaky(2)",
        "v = x",
        "for k in range(3) {",
        "    if k == 0 { v = blocks[k](v) } else if k == 1 { v += blocks[k](v) }",
        "    else { v = v * blocks[-1](v) }",
        "}",
        "for f, scale in [[tanh, 2], [abs, 3]] { v = scale * f(v) }",
        "output y = v",
    )
    assert list(state) == ["blocks.0.h", "blocks.1.h", "blocks.2.h"]
    v = leaky(X, weights["blocks.0.keep"])[0]
    v = v + leaky(v, weights["blocks.1.keep"])[0]
    v = v * leaky(v, weights["blocks.2.keep"])[0]
    np.testing.assert_allclose(y, 3 * abs(2 * np.tanh(v)))


def test_an_instance_without_state_shares_its_weights_among_calls():
    y, _, weights = run("use f = Linear(2, 2)", "output y = f(f(x)) @ f.weight")
    w, b = weights["f.weight"], weights["f.bias"]
    assert len(weights) == 2
    np.testing.assert_allclose(y, ((X @ w.T + b) @ w.T + b) @ w)


def test_an_instance_may_be_called_on_a_constant():
    squares = cell_text("input k: int", "output y = (arange(5) ** 2)[k]", name="Squares")
    y, _, _ = run("use f = Squares()", "output y = x + 2 * f(3)", definitions=squares)
    np.testing.assert_array_equal(y, X + 18)


def test_input_sizes_come_from_the_call():
    rows = cell_text("input x[C, L]", "param w[C]", "output y = w @ x / L", name="Rows")
    y, _, weights = run("use f = Rows()", "output y = f([x, 2 * x, x])", definitions=rows)
    np.testing.assert_allclose(y, X * (weights["f.w"] @ [1, 2, 1]) / 2)


def test_a_stack_resizes_its_upper_layers():
    y, state, weights = run("use s = stack(Leaky(2), layers = 2)", "output y = s(x)")
    below, first = leaky(X, weights["s.keep_l0"])
    above, second = leaky(below, weights["s.keep_l1"])
    np.testing.assert_allclose(y, above)
    np.testing.assert_allclose(state["s.h"], [first, second])
    wide = cellc.stack(cellc.std.Zoneout(cellc.std.GRU(3, 5)), layers=2, bidirectional=True)
    assert wide.weight_shapes["rnn.weight_ih_l1_reverse"] == (15, 10)
    assert wide.state_info["rnn.h"] == cellc.StateInfo((4, 0, 5), "LNC")


def test_an_absent_param_reads_as_zero():
    y, _, weights = run("param b[2] = 1 if false, c[2] = 2 if true", "output y = x + b + c")
    assert list(weights) == ["c"]
    np.testing.assert_array_equal(y, X + 2)


def test_initialisers():
    cell = make_cell(
        "input x",
        "param plain[300, 16], gauss[4000] = normal(1, 0.5), turn[2, 5, 5] = orthogonal",
        "param ramp[2, 3] = log(1 + arange(3)), mixed[4000] = exp(uniform(0, 1))",
        "output y = x",
    )
    w = draw_weights(cell.graph, 0)
    np.testing.assert_allclose([w["plain"].min(), w["plain"].max()], [-0.25, 0.25], atol=0.002)
    np.testing.assert_allclose([w["gauss"].mean(), w["gauss"].std()], [1, 0.5], atol=0.03)
    np.testing.assert_allclose(w["turn"] @ w["turn"].swapaxes(1, 2), [np.eye(5)] * 2, atol=1e-12)
    np.testing.assert_allclose(w["ramp"], np.log([[1, 2, 3]] * 2))
    np.testing.assert_allclose([w["mixed"].min(), w["mixed"].max()], [1, np.e], atol=0.01)


def test_bernoulli_is_drawn_every_step_or_once_a_sequence():
    cell = make_cell(
        "input x",
        "given kept[2000] = bernoulli(0.7, [2000])",
        "output once, each = kept * x, bernoulli(0.2, [2000]) * x",
    )
    (once, each), _ = interpreted(cell, np.ones((2, 2)))
    np.testing.assert_allclose([once.mean(), each.mean()], [0.7, 0.2], atol=0.05)
    assert (once[0] == once[1]).all() and (once[:, 0] != once[:, 1]).any()
    assert (each[0] != each[1]).any()


def test_dropout_acts_only_in_training():
    cell = make_cell("input x[2]", "output y = dropout(x, 0.5)")
    np.testing.assert_array_equal(interpreted(cell, X)[0], X)
    assert not cell.graph.noise and len(cell.training_graph.noise) == 1


def test_words_of_the_language_may_begin_or_be_names():
    y, _, _ = run(
        "cell, pad, input_gate, use_it = x, 2, 3, 4",
        "axis = 5",
        "σ = axis",
        "output y = (cell * pad  # a comment inside brackets",
        "    + input_gate * use_it * σ)",
    )
    np.testing.assert_array_equal(y, X * 2 + 60)
