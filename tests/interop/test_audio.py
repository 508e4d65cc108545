"""Audio model files, against their authors' outputs and against PyTorch."""

import json

import numpy as np
import pytest
import torch
from support.onnx_models import assert_close, interpreter_of, normal

import cellc

pytestmark = pytest.mark.filterwarnings("ignore:RNN module weights")


@pytest.fixture
def saved(tmp_path):
    def save(model, name="model.json"):
        (tmp_path / name).write_text(json.dumps(model, default=lambda v: v.tolist()), "utf-8-sig")
        return tmp_path / name

    return save


def run(path, x):
    return interpreter_of(cellc.convert(path))(x)[0]


def dense(width, count, **fields):
    weights = [normal(width, count), normal(count)]
    return {"type": "dense", "shape": [None, None, count], "weights": weights, **fields}


def keras_gru(x, kernel, recurrent, bias):
    h, outputs = np.zeros(len(recurrent)), []
    for step in x:
        (x_z, x_r, x_n), (h_z, h_r, h_n) = (
            np.split(v, 3) for v in (step @ kernel + bias[0], h @ recurrent + bias[1])
        )
        z, r = (1 / (1 + np.exp(-v)) for v in (x_z + h_z, x_r + h_r))
        outputs.append(h := z * h + (1 - z) * np.tanh(x_n + r * h_n))
    return np.array(outputs)


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_rtneural_models_match_their_authors_outputs(models, name):
    x, y = (np.loadtxt(models / f"rtneural/{name}_{side}_python.csv")[:, None] for side in "xy")
    assert_close([cellc.load_model(models / f"rtneural/{name}.json")(x)[0]], [y])


@pytest.mark.parametrize("name", ["centaur_50", "centaur_100"])
def test_klon(models, name):
    path, x = models / f"klon_gru/{name}.json", normal(500, 1) / 2
    gru, head = ([*map(np.array, v["weights"])] for v in json.loads(path.read_bytes())["layers"])
    assert_close([cellc.load_model(path)(x)[0]], [keras_gru(x, *gru) @ head[0] + head[1]], 1e-4)


def test_aida_x_gains_skip_and_knobs(saved):
    gru = {"type": "gru", "activation": "", "shape": [None, None, 4]}
    gru["weights"] = [normal(3, 12), normal(4, 12), normal(2, 12)]
    model = {"in_shape": [None, None, 3], "layers": [gru, dense(4, 1)]}
    path, x = saved(model | {"in_skip": 1, "in_gain": 20, "out_gain": -20}, "a.aidax"), normal(9, 3)
    driven = x * [10, 1, 1]
    expected = keras_gru(driven, *gru["weights"]) @ normal(4, 1) + normal(1) + driven[:, :1]
    assert_close([run(path, x)], [expected / 10])


@pytest.mark.parametrize("groups", [1, 2])
def test_convolution_batch_norm_and_prelu(saved, groups):
    kernel, statistics = normal(3, 4 // groups, 6), np.exp(normal(4, 6))
    layers = [
        {"type": "conv1d", "weights": [kernel, normal(6)], "dilation": [5], "groups": groups},
        {"type": "batchnorm", "weights": statistics, "epsilon": 0.01},
        {"type": "prelu", "weights": [normal(1, 6)]},
        {"type": "activation", "weights": [], "activation": "softmax"},
    ]
    path = saved({"in_shape": [None, 4], "layers": [v | {"shape": [None, 6]} for v in layers]})
    x, functional = normal(30, 4), torch.nn.functional
    gain, shift, mean, variance = torch.tensor(statistics)
    v = functional.pad(torch.tensor(x.T), (10, 0))
    v = functional.conv1d(v, torch.tensor(kernel.T), torch.tensor(normal(6)), 1, 0, 5, groups).T
    v = functional.batch_norm(v, mean, variance, gain, shift, eps=0.01)
    assert_close([run(path, x)], [functional.prelu(v, torch.tensor(normal(1, 6)[0])).softmax(-1)])


@pytest.mark.parametrize(("unit", "layers", "skip"), [("LSTM", 1, 1), ("GRU", 2, 0)])
def test_guitarml(saved, unit, layers, skip):
    network = torch.nn.ModuleDict(
        {
            "rec": getattr(torch.nn, unit)(3, 5, layers),
            "lin": torch.nn.Linear(5, 1, bias=bool(skip)),
        }
    )
    facts = {
        "model": "SimpleRNN",
        "unit_type": unit,
        "input_size": 3,
        "hidden_size": 5,
        "skip": skip,
    }
    path, x = saved({"model_data": facts, "state_dict": network.state_dict()}), normal(9, 3)
    expected = network.lin(network.rec(torch.tensor(x))[0]).detach().numpy() + skip * x[:, :1]
    assert_close([run(path, x)], [expected])


def nam_in_pytorch(model, x):
    hidden, flat = model["config"]["hidden_size"], torch.tensor(model["weights"])
    v = torch.tensor(x)
    for _ in range(model["config"]["num_layers"]):
        lstm = torch.nn.LSTM(width := v.shape[1], hidden).requires_grad_(False)
        sizes = [4 * hidden * (width + hidden), 4 * hidden, hidden, hidden]
        matrix, bias, h, c, flat = flat.split([*sizes, len(flat) - sum(sizes)])
        parts = [*matrix.view(4 * hidden, -1).split([width, hidden], 1), bias, 0 * bias]
        lstm.load_state_dict(dict(zip(lstm.state_dict(), parts, strict=True)))
        v, _ = lstm(v, (h[None], c[None]))
    return v @ flat[:-1, None] + flat[-1]


NAM = {
    "architecture": "LSTM",
    "config": {"input_size": 2, "hidden_size": 3, "num_layers": 2},
    "weights": normal(78 + 90 + 4),
}


def test_nam_starts_from_its_stored_state(saved):
    assert_close([run(saved(NAM, "a.nam"), normal(9, 2))], [nam_in_pytorch(NAM, normal(9, 2))])


def test_trained_nam(models):
    path, x = models / "nam_lstm/lstm.nam", normal(500, 1) / 2
    assert_close([cellc.load_model(path)(x)[0]], [nam_in_pytorch(json.loads(path.read_bytes()), x)])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NAM | {"architecture": "WaveNet"}, "'WaveNet' is not supported"),
        (NAM | {"weights": normal(171)}, "171 weights, but its config needs 172"),
        (NAM | {"config": {}}, "it has no 'input_size'"),
        (NAM | {"weights": [None] * 172}, "not a number"),
        ({"in_shape": [2], "layers": [dense(3, 1)]}, r"is \[3\], but this is \[2\]"),
        (
            {"in_shape": [3], "layers": [dense(3, 1) | {"weights": [normal(3, 1), normal(2)]}]},
            "bias",
        ),
        ({"in_shape": ["1] }"], "layers": []}, "integer"),
        (
            {
                "in_shape": [3],
                "layers": [dense(3, 3, activation="swish"), dense(3, 3, type="conv2d")],
            },
            "layer 0 .*'swish'; layer 1 .*'conv2d'",
        ),
        ({"weight": [1]}, "if it holds weights alone"),
        ([1, 2], "is no RTNeural"),
    ],
)
def test_errors_take_one_line(saved, model, message):
    with pytest.raises(ValueError, match=f"^.*{message}.*$"):
        cellc.load_model(saved(model))


def test_a_truncated_file(saved):
    path = saved(NAM, "a.nam")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match=r"^.*a\.nam is not JSON, or is cut short.*$"):
        cellc.load_model(path)
