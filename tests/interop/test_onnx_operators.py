"""The operators around a recurrent layer, over free time and batch, against ONNX Runtime."""

import numpy as np
import pytest
from support.onnx_models import (
    assert_close,
    interpreted_backend,
    interpreter_of,
    model_of,
    normal,
    onnx_runtime,
)

import cellc
from cellc.dsl.operations import IDENTITIES, OPERATIONS
from cellc.interop import operators

WEIGHTS = {
    "w": normal(1, 6, 4),
    "r": normal(1, 6, 6) / 2,
    "matrix": normal(6, 5),
    "vector": normal(6),
    "kernel": normal(4, 2, 3),
    "depthwise": normal(6, 1, 3),
    "temporal": normal(4, 6, 3),
    "two": normal(2),
    "four": normal(4),
    "table": normal(6, 7),
}
# `h` is (T, N, 6), and `m` is (T, N, 2, 3).
GRAPH = """
test (float[T, N, 4] x) => (float[] y) {{
    all = RNN <hidden_size = 6> (x, w, r)
    one = Constant <value = int64[1] {{1}}> ()
    h = Squeeze(all, one)
    sizes = Constant <value = int64[4] {{0, 0, 2, 3}}> ()
    m = Reshape(h, sizes)
    {}
}}"""


def ints(name, *values):
    return f"{name} = Constant <value = int64[{len(values)}] {{{str(list(values))[1:-1]}}}> ()\n"


def real(name, value):
    return f"{name} = Constant <value = float {{{value}}}> ()\n"


def along_time(node, before="", after="y = Transpose <perm = [2, 0, 1]> (d)"):
    return f"c = Transpose <perm = [1, 2, 0]> (h)\n {before}\n d = {node}\n {after}"


def by_frames(node):
    """Over (T * N, 2, 3), as exporters apply a layer to every step."""
    shapes = ints("s", -1, 2, 3) + "lead = Shape <end = 2> (h)\n" + ints("rest", -1)
    back = "t = Concat <axis = 0> (lead, rest)\n y = Reshape(d, t)"
    return f"{shapes} c = Reshape(h, s)\n d = {node}\n {back}"


BODIES = [
    "y = MatMul(h, matrix)",
    "t = Transpose <perm = [0, 1, 3, 2]> (m)\n y = MatMul(m, t)",
    "y = MatMul(h, vector)",
    'y = Einsum <equation = "tnij,tnkj->tnik"> (m, m)',
    "f = Flatten <axis = 2> (h)\n g = Gemm <alpha = 0.5, beta = 2.0> (f, w2, vector)\n"
    "s = Shape(h)\n y = Reshape(g, s)",
    "y = Softmax <axis = 2> (m)",
    "y = LogSoftmax(m)",
    "y = LayerNormalization <epsilon = 0.01> (h, vector, vector)",
    "t = Transpose <perm = [0, 1, 3, 2]> (m)\n y = Relu(t)",
    "a = ArgMax <axis = -1, keepdims = 0> (h)\n y = Gather(table, a)",
    "a = ArgMin <axis = 2, select_last_index = 1> (m)\n y = Cast <to = 1> (a)",
    "a = ArgMax <axis = -1, keepdims = 0> (h)\n d = Constant <value = int64 {6}> ()\n"
    "v = Constant <value = float[2] {-1, 2}> ()\n y = OneHot(a, d, v)",
    "a = Greater(h, vector)\n b = Not(a)\n y = Where(b, vector, h)",
    real("a", -0.2) + real("b", 0.3) + "y = Clip(h, a, b)",
    real("k", 9.0) + "a = Mul(h, k)\n b = Cast <to = 7> (a)\n" + ints("d", 4) + "q = Div(b, d)\n"
    "u = Mod(b, d)\n s = Add(q, u)\n y = Cast <to = 1> (s)",
    "y = Mean(h, vector, h)",
    ints("i", 5, 0, -2) + "y = Gather <axis = 2> (h, i)",
    ints("a", -1) + ints("b", -9) + ints("c", 3) + ints("d", -2) + "y = Slice(m, a, b, c, d)",
    ints("s", 1, 5) + "a, b = Split <axis = 2> (h, s)\n y = Concat <axis = -1> (b, a, b)",
    "a, y = Split <axis = 3, num_outputs = 2> (m)",
    ints("s", 1, 1, 2, 1) + "y = Tile(m, s)",
    ints("a", 2) + "u = Unsqueeze(h, a)\n" + ints("s", 3, 1) + "y = Expand(u, s)",
    "a = Constant <value = int64 {2}> ()\n y = CumSum <reverse = 1, exclusive = 1> (h, a)",
    "a = Constant <value = int64 {0}> ()\n y = CumSum(h, a)",
    *(
        ints("p", 0, 0, 1, 2, 0, 0, 0, -1) + f'y = Pad <mode = "{mode}"> (m, p)'
        for mode in ("constant", "edge")
    ),
    *(
        ints("a", *axes)
        + f"y = Reduce{name} <keepdims = {int(len(axes) == 1 and axes[0] > 0)}> (m, a)"
        for name in ("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
        for axes in ([2], [0, -1])
    ),
    *(f"i = Constant <value = int64 {{{k}}}> ()\n y = Gather(h, i)" for k in (0, -1)),
    "s = Softmax <axis = 0> (h)\n p = Mul(s, h)\n"
    + ints("a", 0)
    + "y = ReduceSum <keepdims = 0> (p, a)",
    by_frames("Conv <pads = [2, 1], strides = [2]> (c, kernel, four)"),
    by_frames("Conv <pads = [2, 2], dilations = [2]> (c, kernel)"),
    by_frames('Conv <auto_pad = "SAME_LOWER", strides = [2]> (c, kernel)'),
    by_frames("MaxPool <kernel_shape = [2], pads = [1, 0]> (c)"),
    by_frames("AveragePool <kernel_shape = [2]> (c)"),
    along_time("Conv <pads = [4, 0], dilations = [2]> (c, temporal, four)"),
    along_time("Conv <pads = [1, 1], group = 6> (c, depthwise)"),
    along_time("Conv(q, temporal)", ints("p", 0, 0, 2, 0, 0, 0) + "q = Pad(c, p)"),
    along_time(
        "Conv <pads = [2, 2]> (c, temporal, four)",
        ints("a", 0) + ints("b", -2) + ints("k", 2),
        "e = Slice(d, a, b, k)\n y = Transpose <perm = [2, 0, 1]> (e)",
    ),
    along_time("BatchNormalization(c, vector, vector, vector, positive)"),
    by_frames("InstanceNormalization(c, two, two)"),
    "a = ArgMax <axis = -1> (m)\n y = GatherElements <axis = -1> (m, a)",
    # Positions along time that are computed: one counts from the end, the other from the start.
    ints("k", 0)
    + "s = ReduceMax(h, k)\n"
    + real("c", 0.7)
    + "g = Greater(s, c)\n"
    + ints("i", -2)
    + "j = Where(g, i, one)\n e = GatherElements(h, j)\n y = Squeeze(e, k)",
    # A layer run backwards, as Keras spells it.
    ints("a", -1) + ints("b", -(2**62)) + ints("k", 0) + "f = Slice(x, a, b, k, a)\n"
    "g = RNN <hidden_size = 6> (f, w, r)\n s = Squeeze(g, one)\n u = Slice(s, a, b, k, a)\n"
    "y = Add(u, h)",
    # A condition on a shape.
    "s = Shape <start = 2> (h)\n c = Equal(s, one)\n y = If(c) <"
    "then_branch = a () => (float[] p) { p = Neg(h) },"
    "else_branch = b () => (float[] q) { q = Exp(h) }>",
]
UNARY = [
    name
    for name, formula in operators.FORMULAS.items()
    if operators.substituted(formula.code, b="") == formula.code
    and name not in ("Not", "IsNaN", "Affine", "ScaledTanh", "Swish")
]


def graph_of(body):
    extra = {"w2": normal(6, 6), "positive": np.exp(normal(6))}
    return model_of(GRAPH.format(body), 20, **WEIGHTS, **extra)


@pytest.mark.parametrize("body", BODIES, ids=range(len(BODIES)))
def test_against_onnx_runtime(body):
    model, x = graph_of(body), normal(7, 5, 4)
    expected = onnx_runtime(model, {"x": x})
    assert_close([interpreter_of(cellc.convert(model))(x)[0]], expected)


def test_element_wise_operators():
    lines = [
        f"v{k} = {name}({'p' if name in ('Log', 'Sqrt') else 'x'})" for k, name in enumerate(UNARY)
    ]
    outputs = ", ".join(f"float[] v{k}" for k in range(len(UNARY)))
    model = model_of(
        f"test (float[3, 9] x) => ({outputs}) {{ p = Abs(x)\n {chr(10).join(lines)} }}", 20
    )
    x = 4 * normal(3, 9)
    x[0, :4] = [-1.5, -0.5, 0.5, 2.5]
    assert len(UNARY) > 25
    assert_close(interpreted_backend(model, [x]), onnx_runtime(model, {"x": x}))


def test_settings_that_were_attributes_in_opset_9():
    text = """test (float[2, 3, 4] x) => (float[] y) {
        a = Slice <starts = [1], ends = [9], axes = [2]> (x)
        b = Pad <pads = [0, 1, 0, 0, 0, 1], value = 0.5> (a)
        c = Clip <min = -0.3, max = 0.4> (b)
        d = Softmax(c)
        e, f = Split <axis = 1, split = [1, 3]> (d)
        g = Squeeze <axes = [1]> (e)
        h = Unsqueeze <axes = [2]> (g)
        i = ReduceSum <axes = [1]> (f)
        y = Add(h, i)
    }"""
    model, x = model_of(text, 9), normal(2, 3, 4)
    assert_close(interpreted_backend(model, [x]), onnx_runtime(model, {"x": x}))


def test_every_operation_has_a_spelling_in_onnx():
    assert operators.OPERATIONS.keys() == OPERATIONS.keys()
    assert operators.REDUCTIONS.keys() == IDENTITIES.keys()


@pytest.mark.parametrize(
    ("body", "reasons"),
    [
        (
            "a = Atan(h)\n b = Relu(a)\n c = Hardmax(b)\n d = Relu <slope = 1> (h)\n y = Add(c, d)",
            [
                "Atan 'a': this operator",
                "Hardmax 'c': this operator",
                "Relu 'd': its attribute slope",
            ],
        ),
        ("y = Softmax <axis = 1> (h)", ["Softmax 'y': it reduces the batch axis"]),
        ("y = Concat <axis = 0> (h, h)", ["it joins tensors along the time axis"]),
        ("i = Constant <value = int64 {2}> ()\n y = Gather(h, i)", ["other steps than"]),
        (ints("s", 0, -1) + "y = Reshape(h, s)", ["Reshape 'y'", "batch axis"]),
        (along_time("Conv(c, temporal)"), ["Conv 'd': it changes the number of steps"]),
        (
            "s = Shape <end = 1> (h)\n f = Cast <to = 1> (s)\n y = Div(h, f)",
            ["Div 'y': it computes with a free size"],
        ),
        (ints("a", 0) + ints("b", 900) + "y = Slice(h, a, b)", ["cuts a free axis at 900"]),
        ("y = MatMul(h, four)", ["MatMul 'y': it cannot multiply"]),
        ("y = RandomNormalLike(vector)", ["RandomNormalLike 'y'"]),
        ("y = com.example.Fused(h)", ["domain com.example"]),
    ],
)
def test_refusals_name_every_node(body, reasons):
    with pytest.raises(ValueError, match="cannot import") as caught:
        cellc.convert(graph_of(body))
    assert all(reason in str(caught.value) for reason in reasons), caught.value
