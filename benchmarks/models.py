"""Other people's trained models, from the folder that CELLC_MODELS names, against ONNX Runtime."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import cellc

from .cases import Case, Skipped, Target
from .contest import Runner, contest
from .onnx_peers import onnxruntime_runners

AUDIO = [
    "rtneural/gru.json",
    "rtneural/lstm.json",
    "klon_gru/centaur_100.json",
    "nam_lstm/lstm.nam",
]
SAMPLES, CHUNKS, WARM_UP = 2048, 300, 20


def model_path(name):
    if not os.environ.get("CELLC_MODELS"):
        raise Skipped("CELLC_MODELS does not name a folder of trained models")
    return Path(os.environ["CELLC_MODELS"], name)


def speech_frames(size, hop, count):
    speech, _ = soundfile.read(model_path("speech/test.wav"), dtype="float32")
    return np.lib.stride_tricks.sliding_window_view(speech, size)[::hop][:count].copy()


def _against(ours, model, feeds, options):
    def arrays(outputs):
        return {"y": outputs[0].ravel()}

    peer = partial(onnxruntime_runners, model, feeds, options, arrays)
    return contest(ours, {"onnxruntime": peer}, options)


def _whole(module, x):
    return Runner(lambda: module(x), lambda result: {"y": result[0].ravel()})


def _audio(name, options):
    """ONNX Runtime gets the same model with its own LSTM or GRU operator."""
    module = cellc.load_model(model_path(name), threads=options.threads)
    x = soundfile.read(model_path("guitar/di_10.wav"), SAMPLES, dtype="float32")[0].reshape(
        -1, 1, 1
    )
    model = module.to_onnx()
    assert "Scan" not in {node.op_type for node in model.graph.node}
    return _against(_whole(module, x), model.SerializeToString(), {"x": x}, options)


def _silero_file(options):
    path, x = model_path("silero_vad/silero_vad_16k_sequence.onnx"), speech_frames(576, 512, CHUNKS)
    zeros = np.zeros((1, 1, 128), np.float32)
    ours = _whole(cellc.from_onnx(path, threads=options.threads), x)
    return _against(ours, str(path), {"input": x, "h": zeros, "c": zeros}, options)


def _streamed(module, frames):
    """A step after a few others, and the state that it starts from."""
    live, frame = module.stream(), frames[-1]
    live(frames[:-1])
    (state,) = (value.copy() for value in live.state.values())
    return Runner(lambda: live.step(frame), lambda y: {"y": y.ravel()}), state


def _silero_stream(options):
    path, x = model_path("silero_vad/silero_vad_16k_op15.onnx"), speech_frames(576, 512, WARM_UP)
    facts = {"sizes": {"sequence": 576}, "constants": {"sr": 16000}}
    ours, state = _streamed(cellc.from_onnx(path, **facts, threads=options.threads), x)
    feeds = {"input": x[-1:], "state": state[:, None], "sr": np.array(16000)}
    return _against(ours, str(path), feeds, options)


def _dtln_stream(options):
    path = model_path("dtln/model_1.onnx")
    x = np.abs(np.fft.rfft(speech_frames(512, 128, WARM_UP))).astype(np.float32)
    ours, state = _streamed(cellc.from_onnx(path, threads=options.threads), x)
    return _against(ours, str(path), {"input_2": x[None, -1:], "input_3": state[None]}, options)


def cases(options):
    measures = {
        **{f"{name} T={SAMPLES}": partial(_audio, name) for name in AUDIO},
        f"silero_vad T={CHUNKS}": _silero_file,
        "silero_vad stream": _silero_stream,
        "dtln stream": _dtln_stream,
    }
    target = Target("models", 3)
    return [Case(k, partial(measure, options), target, True) for k, measure in measures.items()]
