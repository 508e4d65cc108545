"""`cellc run` against a peer's script: each is a process that reads a file and writes another.

Caches are warm on both sides. PyTorch is no peer here, as its import outlasts the others' runs.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from cellc.runtime.machine import find_target

from .cases import arranged, as_tnc, draw_weights, initial_state
from .contest import Runner, contest
from .equations import EQUATIONS, Jax
from .inference import BUILT_IN, OUTLIERS
from .onnx_peers import recurrent_model
from .peers import import_jax

ROUNDS = 5
SCRIPT = """
import sys
import numpy as np
model, threads, x = sys.argv[1], int(sys.argv[2]), np.load("x.npy")
{run}
np.save("y.npy", y.reshape(*x.shape[:2], -1))
"""
RUNS = {
    "onnxruntime": """
import onnxruntime
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = threads
session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
(y,) = session.run(["y"], {"x": x})
""",
    "openvino": """
sys.modules["openvino_telemetry"] = None
import openvino
settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
y = openvino.Core().compile_model(model, "CPU", settings)({"x": x})["y"]
""",
    "jax": """
import jax
jax.config.update("jax_platforms", "cpu")
y = np.asarray(jax.export.deserialize(bytearray(open(model, "rb").read())).call(x))
""",
}


def _process(folder, arguments, layout="TNC"):
    output = folder / "y.npy"

    def call():
        output.unlink(missing_ok=True)
        done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode().strip())

    return Runner(call, lambda _: {"y": as_tnc(np.load(output), layout)})


def _script_runners(peer, model, folder, options):
    """`model` returns the bytes of the file that the script loads."""
    name = f"model.{'jax' if peer == 'jax' else 'onnx'}"
    (folder / name).write_bytes(model())
    return [_process(folder, ["-c", SCRIPT.format(run=RUNS[peer]), name, str(options.threads)])]


def _jax_model(shape, cell, weights, x):
    jax = import_jax()
    forward = partial(EQUATIONS[shape.name], Jax(), jax.device_put(weights))
    state = initial_state(cell, weights, shape)
    return jax.export.export(jax.jit(lambda x: forward(x, state)[0]))(x).serialize()


def _models(shape, cell, weights, x):
    """The fused ONNX operator where there is one. Otherwise an ONNX Scan, and JAX's own."""
    if shape.name in BUILT_IN:
        fused = partial(recurrent_model, shape, [[weights]])
        return {"onnxruntime": fused, "openvino": fused}
    return {
        "onnxruntime": lambda: cell.compile(weights).to_onnx().SerializeToString(),
        "jax": partial(_jax_model, shape, cell, weights, x),
    }


def _cell_arguments(shape):
    if shape.name == "Zoneout":
        return ["--cell", "Zoneout", "-D", f"inner=LSTM({shape.I}, {shape.H})"]
    return ["--cell", shape.name, "-D", f"I={shape.I}", "-D", f"H={shape.H}"]


def measure(shape, options, layout):
    cell, x = shape.cell(), shape.input()
    weights = draw_weights(cell)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "x.npy", x)
        np.save(folder / "arranged.npy", arranged(x, layout))
        save_file(weights, folder / "w.safetensors")
        files = ["std", "arranged.npy", "-o", "y.npy", "--weights", "w.safetensors"]
        settings = [f"--layout={layout}", f"--threads={options.threads}"]
        settings.append(f"--target={find_target(None).name}")
        ours = _process(
            folder, ["-m", "cellc", "run", *files, *_cell_arguments(shape), *settings], layout
        )
        peers = {
            peer: partial(_script_runners, peer, model, folder, options)
            for peer, model in _models(shape, cell, weights, x).items()
        }
        outliers = OUTLIERS.get(shape.name, 0)
        return contest(ours, peers, options, shape.flops(weights), outliers, rounds=ROUNDS)
