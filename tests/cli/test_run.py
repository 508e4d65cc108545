"""`run` against SciPy's filter, which the cell here computes."""

import resource
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile
from support.cells import cell_text

from cellc.cli import audio, blocks

SMOOTH = cell_text(
    "input x[I]",
    "given gain = 1",
    "state h[I]",
    "param keep",
    "h' = keep * h + x",
    "output y = gain * h'",
    arguments="I = 1",
)
PAIR = cell_text("input x[1], k: int", "output file, end = x * k, last(x)", name="Pair")
RUN = ("run", "a.cell", "--weights", "w.npz")
SAMPLES = np.random.default_rng(0).integers(-100, 100, size=(50, 2)) / 128


def smooth(x, axis=0):
    return scipy.signal.lfilter([1], [1, -0.5], x, axis)


@pytest.fixture(autouse=True)
def files(command, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_MULTIPLY_ADDS", 14 * blocks._LEAST_STEP_COST)
    Path("a.cell").write_text(PAIR + SMOOTH)
    np.savez("w.npz", keep=0.5)
    np.save("x.npy", SAMPLES[..., None])
    soundfile.write("x.wav", SAMPLES, 22050)


@pytest.mark.parametrize(
    ("layout", "shape", "axis"),
    [
        ("TNC", (50, 2, 1), 0),
        ("NTC", (2, 50, 1), 1),
        ("NCT", (2, 1, 50), 2),
        ("NTC", (100, 1), 0),
        ("NCT", (1, 100), 1),
    ],
)
def test_arrays_in_each_layout(command, layout, shape, axis):
    x = SAMPLES.reshape(shape)
    np.save("x.npy", x)
    assert command(*RUN, "x.npy", "-o", "x.npy", "--layout", layout, "--threads", 1) == (0, "", "")
    y = np.load("x.npy")
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, smooth(x, axis), atol=1e-6)


def test_givens_dtype_and_target(command):
    np.save("gains.npy", [2, 3])
    options = ("x.npy", "-o", "y.npy", "--dtype", "float64", "--target", "scalar", "--given")
    for text, gain in [("gain=1/4", 0.25), ("gain=[5, 7]", [5, 7]), ("gain=gains.npy", [2, 3])]:
        assert command(*RUN, *options, text).status == 0
        np.testing.assert_allclose(np.load("y.npy")[..., 0], smooth(SAMPLES) * gain, rtol=1e-12)


def test_several_inputs_and_outputs(command):
    k = np.arange(100).reshape(50, 2)
    np.savez("in.npz", k=k, x=SAMPLES[..., None])
    pair = ("run", "a.cell", "--cell", "Pair", "in.npz", "-o")
    assert command(*pair, "out.npz").status == 0
    with np.load("out.npz") as outputs:
        np.testing.assert_array_equal(outputs["file"][..., 0], SAMPLES * k)
    assert "--select" in command(*pair, "out.npy").err
    assert command(*pair, "out.npy", "--select", "end").status == 0
    np.testing.assert_array_equal(np.load("out.npy")[:, 0], SAMPLES[-1])


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("channels", [1, 2])
def test_sound_keeps_its_rate_and_channels(command, subtype, channels):
    soundfile.write("prise été.WAV", SAMPLES[:, :channels], 22050, subtype)
    assert command(*RUN, "prise été.WAV", "-o", "y.wav").status == 0
    y, rate = soundfile.read("y.wav", always_2d=True)
    assert (rate, soundfile.info("y.wav").subtype) == (22050, "FLOAT")
    np.testing.assert_allclose(y, smooth(SAMPLES[:, :channels]), atol=1e-6)


@pytest.mark.parametrize(("room", "kind"), [(0, "WAV"), (-1, "RF64")])
def test_sound_too_long_for_wav_is_kept_whole(command, monkeypatch, room, kind):
    monkeypatch.setattr(audio, "_MOST_WAV_SAMPLES", SAMPLES.size + room)
    assert command(*RUN, "x.wav", "-o", "y.wav").status == 0
    assert soundfile.info("y.wav").format == kind
    np.testing.assert_allclose(soundfile.read("y.wav")[0], smooth(SAMPLES), atol=1e-6)


def test_channels_as_features_or_frames(command):
    assert command(*RUN, "x.wav", "-o", "y.wav", "-D", "I=2").status == 0
    np.testing.assert_allclose(soundfile.read("y.wav")[0], smooth(SAMPLES), atol=1e-6)
    soundfile.write("x.wav", SAMPLES[:49], 22050)
    assert command(*RUN, "x.wav", "-o", "y.wav", "-D", "I=2", "--frames").status == 0
    expected = scipy.signal.lfilter([1], [1, 0, -0.5], SAMPLES[:49], axis=0)
    np.testing.assert_allclose(soundfile.read("y.wav")[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.npy", "-o", "y.npy"], "absent.npy: No such file"),
        (["absent.wav", "-o", "y.npy"], "absent.wav: No such file"),
        (["junk.npy", "-o", "y.npy"], "cannot read junk.npy"),
        (["junk.npz", "-o", "y.npy"], "cannot read junk.npz"),
        (["junk.wav", "-o", "y.npy"], "cannot read junk.wav as sound"),
        (["x.csv", "-o", "y.npy"], "must end in .npy, .npz or .wav"),
        (["x.npy", "-o", "absent/y.npy"], "absent/y.npy: No such file"),
        (["x.npy", "-o", "y.wav"], "needs a .wav input"),
        (["x.npy", "-o", "y.npy", "-D", "I=2"], "has shape (50, 2, 1); expected (50, 2, 2)"),
        (["x.npy", "-o", "y.npy", "--given", "gian=2"], "did you mean `gain`?"),
        (["x.npy", "-o", "y.npy", "--threads", "0"], "from 1 to 1024"),
        (["x.npy", "-o", "y.npy", "--cell", "Pair"], "extra: keep"),
        (["mono.wav", "-o", "y.npy", "-D", "I=2"], "add --frames"),
    ],
)
def test_a_failure_leaves_the_old_output_and_nothing_else(command, arguments, message):
    for name in ("junk.npy", "junk.npz", "junk.wav", "y.npy"):
        Path(name).write_text("old")
    soundfile.write("mono.wav", SAMPLES[:, 0], 8000)
    before = sorted(Path().iterdir())
    status, _, err = command(*RUN, *arguments)
    assert status == 1 and message in err
    assert sorted(Path().iterdir()) == before and Path("y.npy").read_text() == "old"


@pytest.mark.parametrize("length", [0, 1, 50])
def test_sound_of_any_length_becomes_sound_or_arrays(command, length):
    soundfile.write("x.wav", SAMPLES[:length], 22050)
    for output in ("y.wav", "y.npy", "y.npz"):
        assert command(*RUN, "x.wav", "-o", output) == (0, "", "")
    expected = smooth(SAMPLES)[:length]
    np.testing.assert_allclose(soundfile.read("y.wav")[0], expected, atol=1e-6)
    np.testing.assert_allclose(np.load("y.npy")[..., 0], expected, atol=1e-6)
    with np.load("y.npz") as outputs:
        np.testing.assert_allclose(outputs["y"][..., 0], expected, atol=1e-6)


@pytest.mark.parametrize("suffix", [".npy", ".wav"])
def test_a_long_file_is_never_whole_in_memory(command, monkeypatch, suffix):
    arguments = (*RUN, f"x{suffix}", "-o", f"y{suffix}")
    assert command(*arguments).status == 0  # compiles
    monkeypatch.setattr(blocks, "_BLOCK_MULTIPLY_ADDS", 10_000 * blocks._LEAST_STEP_COST)
    x = np.zeros((1_000_000, 2), np.float32)
    np.save("x.npy", x[..., None])
    soundfile.write("x.wav", x, 22050)
    tracemalloc.start()
    try:
        assert command(*arguments).status == 0
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("output", ["y.npy", "y.wav"])
def test_a_write_that_fails_half_way_says_why_and_leaves_nothing(command, output):
    assert command(*RUN, "x.wav", "-o", "compiled.npy").status == 0
    before, limits = sorted(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        status, _, err = command(*RUN, "x.wav", "-o", output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and "File too large" in err
    assert sorted(Path().iterdir()) == before


def test_ctrl_c_leaves_no_output(command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", interrupt)
    before = sorted(Path().iterdir())
    assert command(*RUN, "x.npy", "-o", "y.npy") == (130, "", "")
    assert sorted(Path().iterdir()) == before


def test_what_is_missing_is_named_with_how_to_get_it(command, monkeypatch):
    assert "--seed" in command("run", "a.cell", "x.npy", "-o", "y.npy").err
    monkeypatch.delitem(sys.modules, "cellc.cli.audio", raising=False)
    monkeypatch.setitem(sys.modules, "soundfile", None)
    assert "pip install soundfile" in command(*RUN, "x.wav", "-o", "y.wav").err
    monkeypatch.setenv("CC", "absent-compiler")
    assert "apt install gcc" in command(*RUN, "x.npy", "-o", "y.npy").err
