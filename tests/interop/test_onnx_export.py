"""Exported cells and pads pass the checker and give our results in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support.interpreted import interpreted
from support.onnx_models import assert_close, interpreted_backend, normal, onnx_runtime
from support.random_cells import random_arguments, random_cell

import cellc
from cellc.benchmarks.equations import CUSTOM, library_cell
from cellc.dsl.interpreter import draw_weights
from cellc.dsl.operations import OPERATIONS
from cellc.interop import operators
from cellc.interop.onnx_export.cells import export_cell
from cellc.runtime.library import cell_names

std = cellc.std
LIBRARY = {
    **{name: library_cell(name, 4, 8) for name in ("RNN", "GRU", "LSTM", *CUSTOM)},
    "Linear": std.Linear(4, 3),
    "Embedding": std.Embedding(9, 3),
    "Conv1d": std.Conv1d(2, 3, 3, stride=2, padding=1, L=7),
}


def check(cell, inputs=None, given=None, state=None):
    """Returns the model. Drawn weights may be zeros, which would hide a mistake."""
    weights = {k: v + normal(*v.shape) / 8 for k, v in draw_weights(cell.graph, 0).items()}
    inputs = inputs or [
        normal(5, 3, *leaf.shape) if leaf.dtype.name == "REAL" else np.arange(15).reshape(5, 3) % 9
        for leaf in cell.graph.inputs.values()
    ]
    model = export_cell(cell.graph, weights, takes_state=state is not None)
    onnx.checker.check_model(model, full_check=True)
    feeds = dict(zip(cell.graph.inputs, inputs, strict=True)) | (given or {})
    feeds |= {f"{name}_in": value for name, value in (state or {}).items()}
    feeds = {k: v.astype("f") if v.dtype.kind == "f" else v for k, v in feeds.items()}
    y, final = interpreted(cell, *inputs, weights=weights, given=given, state=state)
    expected = [*(y if isinstance(y, tuple) else [y]), *final.values()]
    assert_close(onnx_runtime(model, feeds), expected, 1e-4)
    return model, feeds, expected


def loops(model):
    return [n.op_type for n in model.graph.node if n.op_type in ("RNN", "GRU", "LSTM", "Scan")]


def test_the_library_is_covered():
    assert set(cell_names(std)) == set(LIBRARY)


@pytest.mark.parametrize("name", LIBRARY)
def test_library_cell_out_and_back_in(name):
    model, feeds, expected = check(LIBRARY[name])
    assert_close(interpreted_backend(model, feeds), expected, 1e-4)


SPELT = cellc.loads("""
cell Joined() {
    input x[4]
    state c[5], h[5]
    param w[20, 9], b[20]
    gates, g = split(w @ concat(h, x) + b, [15, 5])
    o, f, i = split(sigmoid(gates), 3)
    c' = tanh(g) * i + c * f
    h' = tanh(c') * o
    output y = h'
}
cell Cho(scale = 1) {
    input x[4]
    state h[5]
    param w[3, 5, 4], u[3, 5, 5]
    r, z = sigmoid(w[0] @ x + u[0] @ h), sigmoid(w[1] @ x + u[1] @ h)
    h' = (1 - z) * h + scale * z * tanh(w[2] @ x + u[2] @ (r * h))
    output y = h'
}
cell Inner() {
    input x[4]
    use rnn = LSTM(4, 5)
    y = rnn(x)
    output both = y + rnn.c'
}
cell Classifier() {
    input x[4]
    given gain = 2
    use rnn = stack(GRU(4, 5), layers = 2, bidirectional = true)
    use head = Linear(10, 3)
    output best = argmax(head(last(rnn(gain * x))))
}
""")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (std.LSTM(4, 5), ["LSTM"]),
        (std.PeepholeLSTM(4, 5), ["LSTM"]),
        (std.GRU(4, 5, reset_after=False, use_bias=False), ["GRU"]),
        (std.RNN(4, 5, act="relu"), ["RNN"]),
        (cellc.stack(std.LSTM(4, 5), 2, True), ["LSTM"] * 4),
        (cellc.stack(std.GRU(4, 5), 2), ["GRU"] * 2),
        (SPELT.Joined(), ["LSTM"]),
        (SPELT.Cho(), ["GRU"]),
        (SPELT.Cho(1.001), ["Scan"]),
        (SPELT.Inner(), ["Scan"]),
        (std.LSTM(4, 5, proj=3), ["Scan"]),
        (std.RNN(4, 5, act="silu"), ["Scan"]),
        (cellc.stack(std.IndRNN(4, 5), 1, True), ["Scan"] * 2),
    ],
    ids=str,
)
def test_native_operator_just_where_the_equations_are_its(cell, expected):
    shapes = {k: [size or 3 for size in info.shape] for k, info in cell.state_info.items()}
    model, *_ = check(
        cell, state={k: normal(*shape, seed=ord(k[-1])) for k, shape in shapes.items()}
    )
    assert loops(model) == expected


def test_last_integers_and_a_given_with_a_default():
    check(SPELT.Classifier())
    check(SPELT.Classifier(), given={"gain": normal(3)})


@pytest.mark.parametrize("seed", range(25))
def test_random_cells(seed):
    cell = random_cell(seed, smooth=True)
    inputs, given, _ = random_arguments(cell, seed, 4, 3, "TNC")
    check(cell, list(inputs), given)


def test_every_operation():
    lines = [f"output out_{name} = {operators.OPERATIONS[name].cell}" for name in OPERATIONS]
    text = "cell All() { input a[4], b[4], c[4]\n" + "\n".join(lines) + " }"
    check(cellc.loads(text).All(), [3 * normal(5, 3, 4, seed=k) for k in range(3)])


@pytest.mark.parametrize("layout", ["NTC", "NCT"])
def test_a_module_writes_its_layout_and_comes_back(layout, tmp_path):
    rnn, x = std.GRU(4, 4).compile(seed=0, layout=layout), normal(2, 4, 4)
    rnn.to_onnx(tmp_path / "gru.onnx")
    y, state = rnn(x)
    assert_close(onnx_runtime(tmp_path / "gru.onnx", {"x": x}), [y, state["h"]])
    assert cellc.convert(tmp_path / "gru.onnx").layout == layout


PADS = cellc.loads("""
fn half(i, n) = n // 2
pad Globe(w) { axis -2: both w by replicate \n axis -1: both w by circular }
pad ToMultiple(m) { axis -1: after -n % m by reflect }
pad Mixed() { axis 0: before 2 by constant(7), after 9 by symmetric \n axis 1: before 1 by half }
pad Sides() { axis 1: before 2 by constant(1), after 1 by constant(2) }
""")


@pytest.mark.parametrize(
    ("pad", "is_native"),
    [
        (PADS.Globe(2), True),
        (cellc.Pad.of((1, 2), "reflect"), True),
        (cellc.Pad.of((1, 2), value=3, axis=0), True),
        (cellc.Pad.of((-1, 7), "circular"), False),
        (cellc.Pad.of((-2, 3), "reflect"), False),
        (PADS.ToMultiple(4), False),
        (PADS.Mixed(), False),
        (PADS.Sides(), False),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_pads(pad, is_native, dtype):
    model = pad.to_onnx(rank=2, dtype=dtype)
    onnx.checker.check_model(model, full_check=True)
    assert is_native == ({node.op_type for node in model.graph.node} == {"Pad", "Identity"})
    for shape in [(3, 5), (4, 8)]:
        x = (99 * normal(*shape)).astype(dtype)
        np.testing.assert_array_equal(onnx_runtime(model, {"x": x})[0], pad(x), strict=True)
