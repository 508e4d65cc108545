"""RNN, GRU, LSTM and Scan with random weights and every attribute, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import helper
from support.onnx_models import (
    assert_close,
    interpreted_backend,
    interpreter_of,
    model_of,
    model_of_node,
    normal,
    onnx_runtime,
)

import cellc

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
DIRECTIONS = ("forward", "reverse", "bidirectional")
OPTIONAL = ("B", "sequence_lens", "initial_h", "initial_c", "P")


def case(operator, present=("B",), fed=None, sizes=(5, 3), lengths=(5, 2, 3), **attributes):
    """The model, its feeds, and what ONNX Runtime answers for the same node in layout 0."""
    (steps, batch), width, hidden = sizes, 4, 6
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[operator] * hidden
    arrays = {
        "X": normal(steps, batch, width),
        "W": normal(count, rows, width),
        "R": normal(count, rows, hidden) / 2,
        "B": normal(count, 2 * rows),
        "sequence_lens": np.minimum(lengths[:batch], steps).astype(np.int32),
        "initial_h": normal(count, batch, hidden),
        "initial_c": normal(count, batch, hidden, seed=1),
        "P": normal(count, 3 * hidden),
    }
    is_lstm = operator == "LSTM"
    names = [k if k in ("X", "W", "R", *present) else "" for k in arrays][: 8 if is_lstm else 6]
    fed = ("X", "sequence_lens", "initial_h", "initial_c") if fed is None else fed

    def build(arrays, **attributes):
        outputs = ["Y", "Y_h", "Y_c"][: 2 + is_lstm]
        node = helper.make_node(operator, names, outputs, hidden_size=hidden, **attributes)
        feeds = {k: arrays[k] for k in names if k in fed}
        return model_of_node(
            node, feeds, {k: arrays[k] for k in names if k and k not in fed}
        ), feeds

    expected = onnx_runtime(*build(arrays, **attributes | {"layout": 0}))
    if attributes.get("layout"):
        arrays |= {k: arrays[k].swapaxes(0, 1) for k in ("X", "initial_h", "initial_c")}
        expected = [expected[0].transpose(2, 0, 1, 3), *(v.swapaxes(0, 1) for v in expected[1:])]
    return *build(arrays, **attributes), expected


def check(*arguments, run=interpreted_backend, **options):
    model, feeds, expected = case(*arguments, **options)
    assert_close(run(model, feeds), expected)


@pytest.mark.parametrize("operator", GATES)
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("layout", [0, 1])
def test_every_optional_input(operator, direction, layout):
    for present in [(), *((name,) for name in OPTIONAL), OPTIONAL]:
        check(operator, present, direction=direction, layout=layout)


@pytest.mark.parametrize("operator", GATES)
@pytest.mark.parametrize("sizes", [(1, 1), (1, 3), (4, 1), (3, 3)])
def test_single_steps_single_rows_and_equal_sizes(operator, sizes):
    for direction, layout in itertools.product(DIRECTIONS, (0, 1)):
        check(
            operator, OPTIONAL, sizes=sizes, lengths=(3, 0, 2), direction=direction, layout=layout
        )


@pytest.mark.parametrize("operator", GATES)
def test_any_input_may_be_stored_or_fed(operator):
    for fed in [("X",), ("X", "W", "R", *OPTIONAL)]:
        check(operator, OPTIONAL, fed, direction="bidirectional")


@pytest.mark.parametrize("operator", GATES)
def test_a_length_of_zero_gives_a_zero_state_as_in_onnx_runtime(operator):
    check(operator, OPTIONAL, lengths=(0, 5, 1), direction="bidirectional")


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        *((operator, {"clip": 0.4}) for operator in GATES),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"input_forget": 1, "clip": 0.4}),
    ],
)
def test_attributes(operator, attributes, direction):
    check(operator, OPTIONAL, direction=direction, **attributes)
    check(operator, (), direction=direction, **attributes)


# With the number of alphas and betas that each takes.
ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], (0, 0)),
    **dict.fromkeys(["LeakyRelu", "ThresholdedRelu", "Elu"], (1, 0)),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], (1, 1)),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("operator", GATES)
def test_each_activation_in_each_place(operator, name):
    for place in range(FUNCTIONS[operator]):
        names = ["HardSigmoid"] * 2 * FUNCTIONS[operator]
        names[place] = name
        counts = np.sum([ACTIVATIONS[name] for name in names], axis=0)
        if operator == "RNN":  # ONNX Runtime's RNN alone wants one of each for every function
            names, counts = [name] * 2, (2, 2)
        alphas, betas = (np.linspace(0.3, 0.6, count).tolist() for count in counts)
        lists = {"activation_alpha": alphas, "activation_beta": betas}
        check(operator, direction="bidirectional", activations=names, **lists)


def test_hard_sigmoid_has_the_slope_of_onnx():
    names = {"activations": ["HardSigmoid", "Tanh"]}
    model, feeds, _ = case("GRU", **names)
    *_, expected = case("GRU", **names, activation_alpha=[0.2], activation_beta=[0.5])
    assert_close(interpreted_backend(model, feeds), expected)


@pytest.mark.parametrize("operator", GATES)
def test_compiled(operator):
    run = cellc.onnx_backend.run_model
    check(operator, OPTIONAL, run=run, direction="bidirectional", layout=1, clip=0.9)


def test_empty_inputs_and_nan():
    model, feeds, (expected, _) = case("GRU", ("B", "initial_h"))
    x, start = feeds["X"].copy(), feeds["initial_h"]
    y, _ = interpreted_backend(model, [x[:0], start])
    assert y.shape == (0, 1, 3, 6)
    assert [v.shape for v in interpreted_backend(model, [x[:, :0], start[:, :0]])] == [
        (5, 1, 0, 6),
        (1, 0, 6),
    ]
    x[2, 1], expected[2:, :, 1] = np.nan, np.nan
    assert_close(interpreted_backend(model, [x, start])[:1], [expected])


def test_from_onnx_takes_lengths_and_keeps_the_state():
    model, feeds, (y, h, c) = case("LSTM", ("B", "sequence_lens", "initial_h", "initial_c"))
    rnn = cellc.from_onnx(model)
    state = {name: feeds[name][0] for name in ("initial_h", "initial_c")}
    ours, state = rnn(feeds["X"], state=state, lengths=feeds["sequence_lens"])
    assert_close([ours, state["initial_h"], state["initial_c"]], [y.swapaxes(1, 2), h[0], c[0]])


SCAN = """
test (float[3, 4] start, float[{a}] a, float[{b}] b) => (float[3, 4] end, float[] y, float[] z) {{
    end, y, z = Scan <num_scan_inputs = 2, scan_input_axes = {axes[0]},
        scan_output_axes = {axes[1]},
        scan_input_directions = {directions[0]}, scan_output_directions = {directions[1]},
        body = step (float[3, 4] old, float[3, 4] p, float[3, 2] q)
            => (float[3, 4] new, float[3, 4] u, float[3, 2] v) {{
        m = MatMul(q, w)
        s = Sum(old, p, m)
        new = Tanh(s)
        u = Mul(old, p)
        v = Neg(q)
    }}> (start, a, b)
}}"""


@pytest.mark.parametrize("steps", [1, 5])
@pytest.mark.parametrize("axes", [([0, 0], [0, 0]), ([1, -1], [-1, 1])])
def test_scan_in_every_direction_and_along_any_axis(axes, steps):
    a = np.moveaxis(normal(steps, 3, 4), 0, axes[0][0])
    b = np.moveaxis(normal(steps, 3, 2), 0, axes[0][1])
    feeds = {"start": normal(3, 4), "a": a, "b": b}
    sizes = {name: str(feeds[name].shape)[1:-1] for name in "ab"}
    for flags in itertools.product((0, 1), repeat=3):
        directions = list(flags[:2]), [flags[2], 0]
        model = model_of(SCAN.format(axes=axes, directions=directions, **sizes), w=normal(2, 4))
        assert_close(interpreted_backend(model, feeds), onnx_runtime(model, feeds))


LOOP = """
test (float[T, N, 4] x, float[N, 4] start) => (float[] y, float[] end) {{
    shape = Shape <end = 1> (x)
    steps = Squeeze(shape)
    go = Constant <value = bool {{1}}> ()
    zero = Constant <value = int64 {{0}}> ()
    count, end, same, y = Loop <body = turn (int64 i, bool c, int64 k, float[N, 4] h, float[4, 4] m)
            => (bool again, int64 next, float[N, 4] new, float[4, 4] kept, float[N, 4] out) {{
        one = Constant <value = int64 {{1}}> ()
        next = Add(k, one)
        again = Less(next, {limit})
        p = Gather(x, k)
        q = MatMul(h, m)
        s = Add(p, q)
        new = Tanh(s)
        kept = Identity(m)
        out = Neg(new)
    }}> (steps, go, zero, start, w)
}}"""


def test_a_loop_that_counts_through_a_sequence():
    model = model_of(LOOP.format(limit="steps"), w=normal(4, 4))
    feeds = {"x": normal(5, 3, 4), "start": normal(3, 4)}
    y, state = interpreter_of(cellc.convert(model))(feeds["x"], state={"start": feeds["start"]})
    assert_close([y, state["start"]], onnx_runtime(model, feeds))
    with pytest.raises(ValueError, match="does not take one turn for each step"):
        cellc.convert(model_of(LOOP.format(limit="one"), w=normal(4, 4)))


def test_a_free_batch_is_not_taken_for_time():
    text = """test (float[1, B, 4] x, float[1, B, 6] a) => (float[] y, float[] b) {
        y, b = GRU <hidden_size = 6> (x, w, r, "", "", a) }"""
    graph = cellc.convert(model_of(text, w=normal(1, 18, 4), r=normal(1, 18, 6))).cell().graph
    assert (list(graph.inputs), list(graph.states)) == (["x"], ["a"])
