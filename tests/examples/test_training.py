"""The training examples and the demo, run as a user runs them."""

import re
import runpy
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

import cellc

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def percentage(printed):
    return float(re.search(r"([\d.]+)% of the signal", printed)[1])


def errors(printed):
    return map(float, re.findall(r"RMS error of .*: (\S+)", printed))


def test_the_demo_plays_a_trained_model(run):
    assert percentage(run("demo.py")) < 0.5
    with wave.open("out/driven.wav") as file:
        assert file.getnframes() == 4 * file.getframerate()


def test_training_the_distortion(run):
    assert percentage(run("train_distortion.py", "--updates", 60)) < 10
    cellc.load(EXAMPLES / "distortion.cell").Distortion().compile("out/distortion.safetensors")


def test_forecasting_a_spreadsheets_file(run):
    rows = [f"{np.sin(k / 3):.3f},{k}" if k != 50 else f",{k}" for k in range(400)]
    Path("tide.csv").write_text("\r\n".join(["höhe,hour", *rows]), encoding="utf-8-sig")

    cell, naive = errors(run("train_forecast.py", "tide.csv", "--column", "höhe", "--updates", 80))

    assert cell < naive / 4
    assert Path("out/forecast.png").read_bytes().startswith(b"\x89PNG")


def test_forecasting_the_weather(run, models):
    path = models / "weather" / "seattle-temps.csv"
    cell, naive = errors(run("train_forecast.py", path, "--updates", 150))
    assert cell < naive / 3


@pytest.mark.parametrize(
    ("text", "message"), [("", "at least 192"), ("a\n1\n", "at least 192"), ("a\nwarm\n", "'warm'")]
)
def test_a_file_that_cannot_be_forecast(run, capsys, text, message):
    Path("bad.csv").write_text(text)
    with pytest.raises(SystemExit):
        run("train_forecast.py", "bad.csv")
    assert message in capsys.readouterr().err
