"""From equations to sound: compile a trained overdrive pedal, play a riff through it, time it."""

import time
import wave
from pathlib import Path

import numpy as np
from plucks import RATE, plucks

import cellc

DEFINITIONS = Path(__file__).with_name("distortion.cell")
WEIGHTS = DEFINITIONS.with_suffix(".safetensors")  # made by train_distortion.py
RIFF = [0, 0, 12, 0, 10, 0, 7, 5, 7, 10, 12, 15, 14, 10, 7, 0]
KNOB = {"drive": 0.8}


def timed(function, *args, **keywords):
    start = time.perf_counter()
    return function(*args, **keywords), time.perf_counter() - start


def write_sound(path, samples):
    path.parent.mkdir(exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, len(samples), "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    print(f"wrote {path}")


def main():
    text = DEFINITIONS.read_text(encoding="utf-8")
    print(text[text.index("cell Distortion") :])
    cells = cellc.load(DEFINITIONS)
    pedal, seconds = timed(cells.Distortion().compile, weights=WEIGHTS)
    print(f"{pedal}\nready in {seconds:.2f} s")

    x = plucks(RIFF, 0.25, np.random.default_rng(1))
    (y, _), seconds = timed(pedal, x, given=KNOB)
    print(
        f"{len(x) / RATE:.0f} s of sound in {seconds * 1e3:.1f} ms:"
        f" {seconds / len(x) * 1e9:.0f} ns a sample, {len(x) / RATE / seconds:.0f} times real time"
    )

    expected, _ = pedal.reference(x[:2000], given=KNOB)
    difference = np.abs(y[:2000] - expected).max()
    print(f"largest difference from the float64 interpreter: {difference:.1e}")
    np.testing.assert_allclose(y[:2000], expected, rtol=0, atol=1e-5)

    target, _ = cells.Circuit().compile()(x, given=KNOB)
    error = np.square(y - target).sum() / np.square(target).sum()
    print(f"error against the circuit that it learnt: {error:.3%} of the signal")
    write_sound(Path("out/clean.wav"), x)
    write_sound(Path("out/driven.wav"), y)


if __name__ == "__main__":
    main()
