import numpy as np
import pytest
import soundfile
from support.pads import PADS, assert_same

import cellc
from cellc.cli.main import main

X = np.arange(12, dtype=np.int16).reshape(3, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.cell").write_text(PADS)
    np.save("x.npy", X)
    return tmp_path


def command(text):
    return main(text.split())


def test_run_pads_an_array_and_keeps_its_dtype():
    assert command("run p.cell x.npy -o y.npy --cell ToMultiple -D m=3") == 0
    assert_same(np.load("y.npy"), np.pad(X, ((0, 0), (0, 2)), "reflect"))


def test_run_takes_the_last_pad_and_every_array_of_an_archive():
    np.savez("x.npz", a=X, b=X.T)
    assert command("run p.cell x.npz -o y.npz") == 0
    with np.load("y.npz") as found:
        assert_same(found["b"], cellc.loads(PADS).Corners()(X.T))
        assert list(found) == ["a", "b"]


def test_run_pads_each_channel_of_a_sound():
    samples = X.T.astype("f4") / 16
    soundfile.write("x.wav", samples, 8000, subtype="FLOAT")
    assert command("run p.cell x.wav -o y.wav --cell Sides -D border=circular -D a=1 -D b=2") == 0
    padded, rate = soundfile.read("y.wav", dtype="float32")
    assert_same(padded, np.pad(samples, ((1, 2), (0, 0)), "wrap"))
    assert rate == 8000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cell Globe", "add -D w=..."),
        ("--cell Globe -D v=1", "has no argument `v`"),
        ("--cell Globe -D w=-2", "negative length"),
        ("--cell Globe -D w=2**24", "out of memory"),
        ("--cell Glob", "did you mean `Globe`"),
        ("--seed 0", "--seed is for cells"),
    ],
)
def test_a_failed_run_says_why_and_writes_nothing(folder, capsys, options, message):
    assert command(f"run p.cell x.npy -o y.npy {options}") == 1
    assert message in capsys.readouterr().err
    assert {path.name for path in folder.iterdir()} == {"p.cell", "x.npy"}


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("ir", "output axis 0 after index"),
        ("plan", "axis 0: before 2 by constant(0)"),
        ("c", "int framed_run("),
        ("graph", "digraph"),
    ],
)
def test_show_has_every_stage(capsys, stage, expected):
    assert command(f"show p.cell --cell Framed -D K=3 --stage {stage}") == 0
    assert expected in capsys.readouterr().out


def test_check_finds_a_mistake_in_a_pad(folder, capsys):
    assert command("check p.cell --cell Globe -D w=1") == 0
    (folder / "bad.cell").write_text("pad P { axis 0: left 1 by reflect }")
    assert command("check bad.cell") == 1
    assert "`before`, `after` or `both`" in capsys.readouterr().err
