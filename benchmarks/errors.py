"""Prints each precision's error against float64, as the table of docs/precision.md."""

from functools import partial

import numpy as np
import soundfile

import cellc

from .cases import Shape, Skipped
from .models import AUDIO, model_path, speech_frames

PRECISIONS = ("float32", "float16", "int8")
DEFAULT = [Shape(name, size, size, 256, 8) for name in ("LSTM", "GRU") for size in (32, 128, 512)]
SAMPLES, FRAMES = 44_100, 1800


def _default(shape):
    return partial(shape.cell().compile, seed=0), shape.input()


def _audio(name):
    sound, _ = soundfile.read(model_path("guitar/di_10.wav"), dtype="float32")
    start = max(0, abs(sound).argmax() - SAMPLES // 2)
    return cellc.convert(model_path(name)).compile, sound[start : start + SAMPLES].reshape(-1, 1)


def _silero():
    model = cellc.convert(model_path("silero_vad/silero_vad_16k_sequence.onnx"))
    return model.compile, speech_frames(576, 512, FRAMES)


def _dtln():
    spectra = np.abs(np.fft.rfft(speech_frames(512, 128, FRAMES)))
    return cellc.convert(model_path("dtln/model_1.onnx")).compile, spectra.astype(np.float32)


def _cells(build, x):
    exact = build(dtype="float64")(x)[0]
    errors = [abs(build(precision=precision)(x)[0] - exact) for precision in PRECISIONS]
    found = [f"{error.max():.1e} ({np.sqrt(np.mean(error**2)):.1e})" for error in errors]
    return [f"{np.sqrt(np.mean(exact**2)):#.2g}", *found]


def main():
    models = {
        **{f"{shape.name}, I = H = {shape.H}": partial(_default, shape) for shape in DEFAULT},
        **{name: partial(_audio, name) for name in AUDIO},
        "Silero VAD": _silero,
        "DTLN, first stage": _dtln,
    }
    print(f"| Model | Output's RMS | {' | '.join(PRECISIONS)} |\n{'| --- ' * 5}|")
    for name, load in models.items():
        try:
            cells = _cells(*load())
        except Skipped as reason:
            cells = [f"skipped: {reason}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
