import numpy as np
import onnx
import pytest
from support.onnx_models import assert_close, model_of, normal

from cellc.cli.main import main

TEXT = """test (float[N, width] x, float[N, width] p, float gain)
    => (float[N, width] y, float[N, width] q) { q = Add(p, x)  a = Mul(q, w)  y = Mul(a, gain) }"""
FACTS = ["-D", "width=3", "-D", "gain=0.5", "--state", "p=q"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(TEXT, w=normal(3)), "sum.onnx")
    np.save("x.npy", normal(4, 2, 3))


def test_a_model_and_its_conversion_run_alike():
    assert main(["convert", "sum.onnx", "-o", "out", *FACTS]) == 0
    assert (
        main(["run", "out/sum.cell", "x.npy", "-o", "a.npy", "--weights", "out/sum.safetensors"])
        == 0
    )
    assert main(["run", "sum.onnx", "x.npy", "-o", "b.npy", *FACTS]) == 0
    expected = normal(4, 2, 3).cumsum(0) * normal(3) / 2
    assert_close([np.load("a.npy"), np.load("b.npy")], [expected, expected])


def test_a_model_is_converted_once(monkeypatch):
    assert main(["run", "sum.onnx", "x.npy", "-o", "a.npy", *FACTS]) == 0
    monkeypatch.setattr("cellc.interop.models.convert", None)
    assert main(["run", "sum.onnx", "x.npy", "-o", "b.npy", *FACTS]) == 0
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))


@pytest.mark.parametrize("is_external", [False, True])
def test_other_weights_or_facts_are_converted_again(tmp_path, is_external):
    storage = {"save_as_external_data": is_external, "location": "w.bin", "size_threshold": 0}
    for weight, gain in [(2, 1), (3, 1), (3, 5)]:
        (tmp_path / "w.bin").unlink(missing_ok=True)
        onnx.save(model_of(TEXT, w=np.full(3, weight, np.float32)), "sum.onnx", **storage)
        assert (tmp_path / "w.bin").exists() == is_external
        facts = ["-D", "width=3", "-D", f"gain={gain}", "--state", "p=q"]
        assert main(["run", "sum.onnx", "x.npy", "-o", "y.npy", *facts]) == 0
        assert_close([np.load("y.npy")], [normal(4, 2, 3).cumsum(0) * weight * gain])


def test_check_and_show_take_a_model(capsys):
    assert main(["check", "sum.onnx", *FACTS]) == main(["show", "sum.onnx", *FACTS]) == 0
    assert capsys.readouterr().out.startswith("ok: Sum")


def test_edits_are_not_overwritten(tmp_path, capsys):
    command = ["convert", "sum.onnx", "-o", ".", *FACTS]
    assert main(command) == main(command) == 0
    (tmp_path / "sum.cell").write_text("# mine")
    assert main(command) == 1
    assert "exists and differs" in capsys.readouterr().err
    assert (tmp_path / "sum.cell").read_text() == "# mine"


def test_weights_under_a_prefix_and_renamed():
    np.savez("w.npz", **{"net.scale": np.ones(3), "other": np.ones(1)})
    weights = ["--weights", "w.npz", "--prefix", "net", "--rename", "scale=w"]
    assert main(["run", "sum.onnx", "x.npy", "-o", "y.npy", *FACTS, *weights]) == 0
    assert_close([np.load("y.npy")], [normal(4, 2, 3).cumsum(0) / 2])


@pytest.mark.parametrize("name", ["a.onnx", "a.json", "a.nam", "a.wav"])
def test_a_foreign_file_gets_one_line(tmp_path, capsys, name):
    (tmp_path / name).write_bytes(b"RIFF\xff\x00\x01")
    assert main(["convert", name, "-o", "out"]) == 1
    error = capsys.readouterr().err
    assert error.startswith(f"error: {name} is ") and error.count("\n") == 1
    assert not (tmp_path / "out").exists()
