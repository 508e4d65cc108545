"""Checks the CUDA kernels on this machine's GPU, and times them against cuDNN and eager PyTorch."""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

import cellc.nn
from cellc.nn import layers, library
from cellc.nn.cuda.gpus import gpu_of

from .cases import Shape, draw_weights, initial_state, normal
from .contest import Disagreement, Runner, compare, fastest_rounds
from .equations import CUSTOM, EQUATIONS, Torch
from .inference import OUTLIERS
from .peers import first_layer, loaded

GPU = torch.device("cuda", 0)
TESTS = Path(__file__).parents[1] / "tests/cuda"
PYTEST = [sys.executable, "-m", "pytest", "-q"]
WORKERS = ["-n", str(min(12, len(os.sched_getaffinity(0))))]
BUILT_IN = [
    Shape(name, size, size, 256, batch)
    for name in ("LSTM", "GRU")
    for size in (64, 100, 128, 256)
    for batch in (1, 13, 64)
]
# In training Zoneout's masks are random, so no two implementations can be compared.
CUSTOM_SHAPES = [Shape(name, 128, 128, 64, 32) for name in CUSTOM if name != "Zoneout"]
MUST = {"cuDNN": 1.5, "eager": 20}
TILES = [
    {},
    {"threads": 128},
    {"threads": 512, "held_bytes": 256},
    {"held_bytes": 256},
    {"held_bytes": 0},
    {"largest_cluster": 1},
    {"most_rows": 2},
]


def builds():
    """Every cell at six sizes, for two architectures. It needs no GPU."""
    command = [*PYTEST, *WORKERS, TESTS / "test_compiling.py"]
    return subprocess.run(command, env=os.environ | {"CELLC_GPU_CHECK": "1"}).returncode == 0


def results():
    return subprocess.run([*PYTEST, *WORKERS, TESTS / "test_on_gpu.py"]).returncode == 0


def sanitizer():
    folders = os.pathsep.join([os.environ["PATH"], "/usr/local/cuda/bin"])
    if not (program := shutil.which("compute-sanitizer", path=folders)):
        print("compute-sanitizer, of the CUDA toolkit, is not installed")
        return False
    options = ["--error-exitcode", "1", "--kernel-name", "regex=^(flat|loop|pad$|adjoint$)"]
    options += ["--report-api-errors", "no"]  # PyTorch probes with calls that may fail
    tests = [*PYTEST, TESTS / "test_on_gpu.py", "-k", "test_small"]
    # Otherwise tensors share a few large allocations, and an overrun stays inside one.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    runs = [
        subprocess.Popen([program, "--tool", tool, *options, *tests], env=environment)
        for tool in ("memcheck", "racecheck", "synccheck")
    ]
    return [run.wait() for run in runs] == [0, 0, 0]


def _training(forward, parameters, shape):
    """A forward and a backward pass, and the wait for them."""
    x = torch.tensor(shape.input(), device=GPU, requires_grad=True)
    dy = torch.tensor(normal(shape.T * shape.N, shape.H), device=GPU).view(shape.T, shape.N, -1)
    leaves = {name.removesuffix("_l0"): leaf for name, leaf in parameters} | {"x": x}

    def call():
        y = forward(x)[0]
        gradients = torch.autograd.grad(y, [*leaves.values()], dy)
        torch.cuda.synchronize()
        return {"y": y, **dict(zip(leaves, gradients, strict=True))}

    return Runner(call, lambda values: {k: v.detach().cpu() for k, v in values.items()})


def _module_training(module, weights, shape):
    module = loaded(module, weights).to(GPU)
    return _training(module, module.named_parameters(), shape)


def _built_in(package, shape):
    weights = first_layer(draw_weights(shape.cell()))
    return _module_training(getattr(package, shape.name)(shape.I, shape.H), weights, shape)


def _with_tf32(runner, is_allowed):
    def call():
        torch.backends.cudnn.allow_tf32 = is_allowed
        return runner.call()

    return Runner(call, runner.arrays)


def tiles():
    """Microseconds for an LSTM under other limits than the default ones."""
    gpu = gpu_of(GPU)
    usual = gpu.limits
    for size in (64, 128, 256):
        shapes = [Shape("LSTM", size, size, 256, batch) for batch in (1, 64)]
        expected = [_with_tf32(_built_in(torch.nn, shape), False).answer() for shape in shapes]
        for changes in TILES:
            gpu.limits = replace(usual, **changes)
            _forget_kernels()
            runners = [_built_in(cellc.nn, shape) for shape in shapes]
            for runner, answer in zip(runners, expected, strict=True):
                compare("cuDNN", runner.answer(), answer, 0)
            one, many = (1e6 * fastest_rounds([runner.call], 5)[0] for runner in runners)
            print(f"H={size:<4} N=1 {one:8.0f}   N=64 {many:8.0f}   {changes or 'default'}")
    gpu.limits = usual
    _forget_kernels()
    return True


def _forget_kernels():
    library.variants.cache_clear()
    layers._stacked.cache_clear()


def _against_cudnn(shape):
    theirs = _built_in(torch.nn, shape)
    peers = {"cuDNN": _with_tf32(theirs, False), "cuDNN with TF32": _with_tf32(theirs, True)}
    return _ratio(shape, _built_in(cellc.nn, shape), peers)


def _against_eager(shape):
    cell = shape.cell()
    weights = draw_weights(cell)
    state = initial_state(cell, weights, shape)
    state = {name: torch.tensor(value, device=GPU) for name, value in state.items()}
    leaves = {k: torch.tensor(v, device=GPU, requires_grad=True) for k, v in weights.items()}
    forward = partial(EQUATIONS[shape.name], Torch(), leaves, state=state)
    ours = _module_training(cellc.nn.Recurrent(cell), weights, shape)
    return _ratio(shape, ours, {"eager": _training(forward, leaves.items(), shape)})


def _ratio(shape, ours, peers):
    """To the fastest peer. Results are compared with the first, which does not round to TF32."""
    name, exact = next(iter(peers.items()))
    compare(name, ours.answer(), exact.answer(), OUTLIERS.get(shape.name, 0))
    seconds = fastest_rounds([runner.call for runner in (ours, *peers.values())], 5)
    times = "".join(f"  {k} {1e6 * t:.0f}" for k, t in zip(["cellc", *peers], seconds, strict=True))
    ratio = min(seconds[1:]) / seconds[0]
    print(f"{shape!s:42}{ratio:6.2f}x{times}", flush=True)
    return ratio


def speed():
    """Microseconds for a forward and a backward pass in float32. Being slow is not a failure."""
    classes = {"cuDNN": map(_against_cudnn, BUILT_IN), "eager": map(_against_eager, CUSTOM_SHAPES)}
    for peer, ratios in classes.items():
        mean = statistics.geometric_mean(ratios)
        verdict = "met" if mean >= MUST[peer] else "MISSED"
        print(
            f"geometric mean against {peer}: {mean:.2f}x; the target of {MUST[peer]}x is {verdict}"
        )
    return True


STAGES = {stage.__name__: stage for stage in (builds, results, sanitizer, tiles, speed)}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"{', '.join(STAGES)} (all)")
    names = parser.parse_args().stages or [*STAGES]
    for name in itertools.filterfalse(STAGES.__contains__, names):
        parser.error(f"there is no stage {name}")
    if names != ["builds"]:
        if not torch.cuda.is_available():
            parser.exit(1, "PyTorch finds no CUDA GPU; only the stage `builds` runs without one\n")
        print(f"{torch.cuda.get_device_name(GPU)}, PyTorch {torch.__version__}")
    failed = []
    with tempfile.TemporaryDirectory(prefix="cellc-gpu-") as cache:
        os.environ.setdefault("CELLC_CACHE_DIR", cache)  # the stages share their builds
        for name in names:
            print(f"\n== {name}", STAGES[name].__doc__ or "", sep="\n", flush=True)
            start = time.monotonic()
            try:
                failed += [] if STAGES[name]() else [name]
            except Disagreement as error:
                failed.append(f"{name} ({error})")
            print(f"== {name} took {time.monotonic() - start:.0f} s", flush=True)
    sys.exit(f"FAILED: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
