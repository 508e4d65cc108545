"""The examples and other people's models, run as a user runs them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch

import cellc
from cellc.examples import writer

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = "from cellc.cli.main import main; raise SystemExit(main())"


def pedal_in_pytorch(weights, samples):
    model = torch.nn.ModuleDict({"gru": torch.nn.GRU(1, 8), "dense": torch.nn.Linear(8, 1)})
    model.load_state_dict(
        {k + "_l0" * k.startswith("gru"): torch.tensor(v) for k, v in weights.items()}
    )
    with torch.no_grad():
        return model.double().dense(model.gru(torch.tensor(samples)[:, None])[0])[:, 0]


def test_pedal_from_the_command_line_matches_pytorch(models, tmp_path):
    weights, driven = tmp_path / "centaur_100.safetensors", tmp_path / "driven.wav"
    model, guitar = models / "klon_gru/centaur_100.json", models / "guitar/di_10.wav"
    for command in (
        ["convert", model, "-o", tmp_path],
        ["run", EXAMPLES / "pedal.cell", guitar, "-o", driven, "--weights", weights],
    ):
        subprocess.run([sys.executable, "-c", COMMAND, *command], check=True)

    (samples, rate), (result, result_rate) = soundfile.read(guitar), soundfile.read(driven)
    assert result_rate == rate
    expected = pedal_in_pytorch(cellc.read_weights(weights), samples)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5)


def test_silero_matches_onnx_runtime_whole_and_streamed(models):
    cell = cellc.load(EXAMPLES / "silero.cell").Silero()
    detector = cell.compile(weights=models / "silero_vad/silero_vad_16k.safetensors")
    samples, _ = soundfile.read(models / "speech/test.wav", 300 * 512, dtype="float32")
    chunks, live = samples.reshape(300, 512), detector.stream()
    expected = np.load(models / "silero_vad/expected_first_300.npy")
    for speech in (detector(chunks)[0], [live.step(chunk) for chunk in chunks]):
        np.testing.assert_allclose(np.ravel(speech), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_biquad_matches_lfilter(dtype, tolerance):
    b, a = [0.4, 0.7, -0.3], [2.0, -1.9, 0.8]
    cell = cellc.load(EXAMPLES / "biquad.cell").Biquad()
    x = np.random.default_rng(0).normal(size=(2000, 3, 1))
    y, _ = cell.compile(weights={"b": np.array(b), "a": np.array(a)}, dtype=dtype)(x)
    np.testing.assert_allclose(y, scipy.signal.lfilter(b, a, x, axis=0), rtol=0, atol=tolerance)


def test_writer_recites_what_it_was_taught():
    # Each letter has several successors, so the token alone cannot tell what comes next.
    assert writer.recite("abracadabra, a cab", epochs=60) == "abracadabra, a cab"
