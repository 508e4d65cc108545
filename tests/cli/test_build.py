"""`cellc build`. What it writes is built and run by the tests of export."""

from pathlib import Path

import numpy as np
import pytest

import cellc

GRU = ("build", "std", "--cell", "GRU", "-D", "I=2", "-D", "H=4", "-o", "out")


def written():
    return sorted(path.name for path in Path("out").iterdir())


def test_a_negative_seed_is_named(command):
    status, _, err = command(*GRU, "--seed", -1)
    assert status == 1
    assert "seed cannot be -1" in err


def test_it_needs_no_compiler_and_reports_sizes(command, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    status, out, _ = command(*GRU, "--seed", 0, "--name", "amp", "--target", "neon", "--self-test")
    assert status == 0
    assert written() == ["CMakeLists.txt", "amp.c", "amp.cmake", "amp.h", "amp_test.c"]
    assert "flash: " in out and "RAM: " in out and "multiply-adds per step: 72" in out
    assert "arm_neon.h" in Path("out/amp.c").read_text()


def test_without_weights_they_are_loaded_at_run_time(command):
    status, out, _ = command(*GRU)
    assert status == 0 and "flash: 0 bytes" in out and "bytes for gru_weights" in out
    assert "not embedded; pass them to gru_load" in out
    assert "int gru_load(" in Path("out/gru.h").read_text()


def test_shared(command):
    module = cellc.std.GRU(I=2, H=4).compile(seed=1)
    np.savez("weights.npz", **module.weights)
    assert command(*GRU, "--weights", "weights.npz", "--shared").status == 0
    x = np.ones((3, 2))
    np.testing.assert_array_equal(cellc.load_built("out")(x)[0], module(x)[0])


def test_a_pad(command):
    Path("edge.cell").write_text("pad Edge(w) { axis -1: both w by reflect }")
    assert command("build", "edge.cell", "-D", "w=2", "--dtype", "int16", "-o", "out").status == 0
    assert written() == ["CMakeLists.txt", "edge.c", "edge.cmake", "edge.h"]
    status, _, err = command("build", "edge.cell", "-D", "w=2", "--seed", 0, "-o", "out")
    assert status == 1 and "--seed is for cells" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shared"], "a built module needs weights"),
        (["--self-test"], "a self-test needs weights"),
        (["--dtype", "int8"], "dtype must be float32 or float64"),
        (["--name", "../up"], "cannot prefix"),
        (["--weights", "extra.npz"], "extra: weight_ih_l1"),
    ],
)
def test_mistakes_leave_no_files(command, options, message):
    shapes = cellc.std.GRU(I=2, H=4).weight_shapes | {"weight_ih_l1": (12, 4)}
    np.savez("extra.npz", **{name: np.zeros(shape) for name, shape in shapes.items()})
    status, _, err = command(*GRU, *options)
    assert status == 1 and message in err
    assert not Path("out").exists()
