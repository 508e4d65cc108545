import json

import numpy as np
import pytest
import safetensors.torch
import torch
from support.interpreted import interpreted
from support.onnx_models import assert_close, normal

import cellc


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_checkpoint_under_a_prefix(tmp_path):
    network = torch.nn.ModuleDict({"rnn": torch.nn.GRU(3, 4), "rnn2": torch.nn.GRU(4, 4)})
    torch.save({"epoch": 3, "state_dict": network.state_dict()}, tmp_path / "last.ckpt")
    rnn = cellc.stack(cellc.std.GRU(3, 4)).compile(
        cellc.read_weights(tmp_path / "last.ckpt", "rnn")
    )
    assert_close([rnn(normal(5, 3))[0]], [network.rnn(torch.tensor(normal(5, 3)))[0].detach()])


def test_a_pickle_is_never_run(tmp_path):
    torch.save({"weight": Trap(tmp_path / "sprung")}, tmp_path / "model.pt")
    with pytest.raises(ValueError, match="never runs a pickle"):
        cellc.read_weights(tmp_path / "model.pt")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("suffix", [".pt", ".safetensors", ".npz", ".json", ".txt"])
@pytest.mark.parametrize("contents", [b"", b"PK\x03\x04 cut short"])
def test_a_broken_file_gets_one_line(tmp_path, suffix, contents):
    (path := tmp_path / f"w{suffix}").write_bytes(contents)
    with pytest.raises(ValueError, match=r"^cannot read weights from .*$"):
        cellc.read_weights(path)


def test_renaming():
    found = {"net.rec.w": 1, "net.rec2.w": 2, "net.b": 3}
    assert cellc.read_weights(found, "net.", {"rec": "rnn", "b": "bias"}) == {
        "rnn.w": 1,
        "rec2.w": 2,
        "bias": 3,
    }
    assert list(cellc.read_weights(found, "net.rec", str.upper)) == ["W"]
    for options, message in [
        ({"prefix": "ne"}, "they start with net"),
        ({"rename": {"rec": "rnn"}}, "no weight 'rec' to rename"),
        ({"rename": {"net.rec": "net.rec2"}}, "two weights one name"),
    ]:
        with pytest.raises(ValueError, match=message):
            cellc.read_weights(found, **options)


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_a_state_dict_in_json(models, name):
    cell = cellc.loads(f"""cell Model() {{
        input x[1]
        use {name} = stack({name.upper()}(1, 8))
        use {name}2 = stack({name.upper()}(8, 8), layers = 3)
        use dense = Linear(8, 1)
        output y = dense({name}2({name}(x)))
    }}""").Model()
    path = models / f"rtneural/{name}_torch.json"
    x, y = (
        np.loadtxt(models / f"rtneural/{name}_torch_{side}_python.csv")[:200, None] for side in "xy"
    )
    weights = {k: np.array(v) for k, v in cellc.read_weights(path).items()}
    assert weights.keys() == json.loads(path.read_bytes()).keys()
    assert_close([interpreted(cell, x, weights=weights)[0]], [y])


def sigmoid(v):
    return 1 / (1 + np.exp(-v))


def keras_step(kind, x, h, c, kernel, recurrent, bias):
    """As Keras defines its cells."""
    if kind == "SimpleRNN":
        return np.tanh(x @ kernel + h @ recurrent + bias), c
    if kind == "LSTM":
        i, f, g, o = np.split(x @ kernel + h @ recurrent + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    x_z, x_r, x_n = np.split(x @ kernel + (bias[0] if bias.ndim == 2 else bias), 3)
    h_z, h_r, h_n = np.split(h @ recurrent + (bias[1] if bias.ndim == 2 else 0), 3)
    z, r = sigmoid(x_z + h_z), sigmoid(x_r + h_r)
    n = np.tanh(x_n + (r * h_n if bias.ndim == 2 else (r * h) @ recurrent[:, -len(h) :]))
    return z * h + (1 - z) * n, c


@pytest.mark.parametrize(
    ("kind", "cell", "bias"),
    [
        ("SimpleRNN", cellc.std.RNN(3, 5), normal(5)),
        ("LSTM", cellc.std.LSTM(3, 5), normal(20)),
        ("GRU", cellc.std.GRU(3, 5), normal(2, 15)),
        ("GRU", cellc.std.GRU(3, 5, reset_after=False), normal(15)),
    ],
)
def test_keras_weights(kind, cell, bias):
    arrays, x = [normal(3, bias.shape[-1]), normal(5, bias.shape[-1]), bias], normal(6, 3)
    h = c = np.zeros(5)
    for step in x:
        h, c = keras_step(kind, step, h, c, *arrays)
    assert_close([interpreted(cell, x, weights=cellc.keras_weights(arrays))[0][-1]], [h])
    with pytest.raises(ValueError, match="not the shapes of a Keras"):
        cellc.keras_weights(arrays * 2)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64", "int64", "uint8", "bool"])
def test_safetensors_of_each_type(tmp_path, dtype):
    tensor = torch.tensor(abs(normal(2, 3)) * 9).to(getattr(torch, dtype))
    safetensors.torch.save_file({"w": tensor}, tmp_path / "w.safetensors")
    assert cellc.read_weights(tmp_path / "w.safetensors")["w"].tolist() == tensor.tolist()


@pytest.mark.parametrize(
    ("module", "hint"),
    [
        (torch.nn.GRUCell(3, 4), r"leave out stack"),
        (torch.nn.ModuleDict({"encoder": torch.nn.GRU(3, 4)}), "under 'encoder'"),
    ],
)
def test_weights_under_other_names_get_a_hint(module, hint):
    with pytest.raises(ValueError, match=hint):
        cellc.stack(cellc.std.GRU(3, 4)).compile(module.state_dict())
