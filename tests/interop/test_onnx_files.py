"""Whole files: what PyTorch exports, trained models, and graphs that pass their state."""

import numpy as np
import onnx
import pytest
import soundfile
import torch
from support.onnx_models import (
    assert_close,
    interpreter_of,
    model_of,
    normal,
    onnx_runtime,
    session,
)

import cellc

pytestmark = pytest.mark.filterwarnings("ignore")  # of PyTorch's exporters


class Network(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        torch.manual_seed(0)
        self.kind, self.head = kind, torch.nn.Linear(14, 3)
        if kind == "GRU":
            self.rnn = torch.nn.GRU(5, 14)
        else:
            self.rnn = torch.nn.LSTM(5, 7, 2, bidirectional=True, batch_first=True)

    def forward(self, x):
        y, state = self.rnn(x)
        if self.kind == "GRU":
            return self.head(y), state
        return self.head(y), self.head(y[:, -1]), self.head(torch.cat([*state[0][-2:]], -1))


def exported(module, inputs, path, dynamo=False, **options):
    torch.onnx.export(module.eval(), inputs, path, dynamo=dynamo, verbose=False, **options)
    return path


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_pytorch_exporters(kind, dynamo, is_dynamic, tmp_path):
    network, options = Network(kind), {"input_names": ["x"]}
    if is_dynamic and dynamo:
        options["dynamic_shapes"] = {"x": dict.fromkeys([0, 1], torch.export.Dim.AUTO)}
    elif is_dynamic:
        options["dynamic_axes"] = {"x": {0: "first", 1: "second"}}
    path = exported(network, (torch.randn(4, 6, 5),), tmp_path / "net.onnx", dynamo, **options)
    x = normal(3, 9, 5)  # other sizes than the file's
    expected = [v.detach().numpy() for v in network(torch.tensor(x))]
    outputs, state = cellc.from_onnx(path)(x)
    assert_close(outputs if kind == "LSTM" else [outputs, state["gru.h"][None]], expected)


def test_layers_keep_the_state_that_a_whole_sequence_graph_passes(tmp_path):
    lstm, x = torch.nn.LSTM(5, 7, 2), normal(6, 3, 5)
    zeros = torch.zeros(2, 3, 7), torch.zeros(2, 3, 7)
    run = interpreter_of(
        cellc.convert(exported(lstm, (torch.tensor(x), zeros), tmp_path / "a.onnx"))
    )
    first, state = run(x[:2])
    assert sorted(state) == ["lstm.c", "lstm.h", "lstm_2.c", "lstm_2.h"]
    assert_close(
        [np.concatenate([first, run(x[2:], state=state)[0]])], [lstm(torch.tensor(x))[0].detach()]
    )


@pytest.mark.parametrize("batch", [1, 3])
def test_a_graph_of_one_step(batch, tmp_path):
    cell, x = torch.nn.LSTMCell(5, 7), torch.tensor(normal(4, batch, 5))
    state = torch.zeros(batch, 7), torch.zeros(batch, 7)
    names = {"input_names": ["x", "h0", "c0"], "output_names": ["hn", "cn"]}
    conversion = cellc.convert(exported(cell, (x[0], state), tmp_path / "a.onnx", **names))
    for step in x:
        state = cell(step, state)
    y, ours = interpreter_of(conversion)(x.numpy())
    assert_close([y[-1], ours["h0"], ours["c0"]], [v.detach() for v in (state[0], *state)])


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = torch.nn.Embedding(11, 4), torch.nn.LayerNorm(6)
        self.gru, self.start = (
            torch.nn.GRU(4, 6, batch_first=True),
            torch.nn.Parameter(torch.randn(6)),
        )

    def forward(self, tokens):
        y, _ = self.gru(self.embedding(tokens), self.start.expand(1, tokens.shape[0], 6))
        return self.norm(y).log_softmax(-1)


def test_tokens_and_a_learnt_initial_state(tmp_path):
    tagger, tokens = Tagger(), torch.randint(11, (3, 5))
    axes = {"input_names": ["tokens"], "dynamic_axes": {"tokens": {0: "N", 1: "T"}}}
    rnn = cellc.from_onnx(exported(tagger, (tokens,), tmp_path / "a.onnx", **axes))
    assert rnn.layout == "NTC"
    assert_close([rnn(tokens)[0]], [tagger(tokens).detach()])


TWO_STATES = """test (float[N, 3] x, float[N, 3] p, float[N, 3] q)
    => (float[N, 3] y, float[N, 3] a, float[N, 3] b) { a = Add(p, x)  b = Add(q, a)  y = Neg(b) }"""


def test_ambiguous_state_must_be_paired_by_the_user():
    model, x = model_of(TWO_STATES), normal(4, 2, 3)
    with pytest.raises(ValueError, match=r"cannot tell whether the input p .* states="):
        cellc.convert(model)
    y, state = interpreter_of(cellc.convert(model, states={"p": "a", "q": "b"}))(x)
    assert_close([y, state["p"]], [-x.cumsum(0).cumsum(0), x.sum(0)])
    assert list(cellc.convert(model, states={}).cell().graph.inputs) == ["x", "p", "q"]
    with pytest.raises(ValueError, match="has no output 'c'"):
        cellc.convert(model, states={"p": "c"})


def test_a_layer_across_features_inside_a_step():
    text = """test (float[1, 4, 3] x, float[1, 1, 5] h) => (float[] y, float[] last) {
        t = Transpose <perm = [1, 0, 2]> (x)
        all, end = GRU <hidden_size = 5> (t, w, r, , , h)
        y = Flatten <axis = 0> (all)
        last = Tanh(end)
    }"""
    model, x = model_of(text, w=normal(1, 15, 3), r=normal(1, 15, 5)), normal(2, 1, 4, 3)
    first, h = onnx_runtime(model, {"x": x[0], "h": np.zeros((1, 1, 5), "f")})
    second, _ = onnx_runtime(model, {"x": x[1], "h": h})
    y, _ = interpreter_of(cellc.convert(model, states={"h": "last"}))(x)
    assert_close(y, [first, second])


def test_awkward_names_stay_text():
    model = model_of(TWO_STATES.replace("Neg(b)", "Mul(b, w)"), w=normal(3))
    names = {"x": "σ/in:0", "p": "if", "q": "a.b\n}", "w": "tanh", "y": "1 # y"}
    for item in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        item.name = names.get(item.name, item.name)
    for node in model.graph.node:
        node.input[:], node.output[:] = (
            [names.get(k, k) for k in v] for v in (node.input, node.output)
        )
    model.graph.name, x = "*/ $ 1\n", normal(4, 2, 3)
    y, _ = interpreter_of(cellc.convert(model, states={"if": "a", names["q"]: "b"}))(x)
    assert_close([y], [x.cumsum(0).cumsum(0) * normal(3)])


def test_external_data_and_broken_files(tmp_path):
    model = model_of("test (float[N, 40] x) => (float[] y) { y = MatMul(x, w) }", w=normal(40, 9))
    whole, path = model.SerializeToString(), tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="model.data")
    assert_close(cellc.convert(path).weights.values(), [normal(40, 9).T])
    for damage in (lambda data: data.write_bytes(bytes(9)), lambda data: data.unlink()):
        damage(tmp_path / "model.data")
        with pytest.raises(ValueError, match=r"^cannot read the external data .*$"):
            cellc.convert(path)
    for contents in [b"", b"<html>", *(whole[:k] for k in range(1, len(whole), 37))]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"is not an ONNX model, or is cut short$"):
            cellc.convert(path)


def stepped(path, name, x, state, **others):
    """ONNX Runtime's outputs for each step of a graph that takes (input, state)."""
    runner, outputs = session(path), []
    for step in x:
        y, state[name[1]] = runner.run(None, {name[0]: step, **state, **others})
        outputs.append(y)
    return np.array(outputs)


def test_dtln(models):
    path, x = models / "dtln/model_1.onnx", np.abs(normal(20, 1, 1, 257))
    state = {"input_3": np.zeros((1, 2, 128, 2), "f")}
    expected = stepped(path, ("input_2", "input_3"), x, state)
    y, ours = cellc.from_onnx(path)(x[:, 0])
    assert_close([y, ours["input_3"]], [expected[:, 0], state["input_3"]], 1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("silero_vad_16k_sequence", {}),
        ("silero_vad_16k_op15", {"sizes": {"sequence": 576}, "constants": {"sr": 16000}}),
        ("silero_vad", {"sizes": {"input.1": 576}, "constants": {"sr": 16000}}),
    ],
)
def test_silero(models, name, options):
    sound, _ = soundfile.read(models / "speech/test.wav", 300 * 512, dtype="float32")
    chunks = np.lib.stride_tricks.sliding_window_view(np.pad(sound, (64, 0)), 576)[::512]
    y, _ = cellc.from_onnx(models / f"silero_vad/{name}.onnx", **options)(chunks)
    expected = np.load(models / "silero_vad/expected_first_300.npy")
    assert_close([y.ravel()], [expected.ravel()], 1e-4)


def test_silero_at_its_other_rate_and_with_nothing_fixed(models):
    path, x = models / "silero_vad/silero_vad.onnx", normal(5, 2, 288) / 4
    with pytest.raises(ValueError, match=r"(?s)If .* run time.*input\.1.*scalar inputs are sr"):
        cellc.convert(path)
    expected = stepped(
        path, ("input", "state"), x, {"state": np.zeros((2, 2, 128), "f")}, sr=np.array(8000)
    )
    conversion = cellc.convert(path, sizes={"input.1": 288}, constants={"sr": 8000})
    assert_close([interpreter_of(conversion)(x)[0]], [expected], 1e-4)
