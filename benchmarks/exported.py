"""Exported C against the code that Python calls or the peers, and its step against its run."""

import ctypes
import platform
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from cellc.runtime.cache import cached_file
from cellc.runtime.machine import find_target
from cellc.runtime.toolchain import find_compiler

from .cases import Case, Shape, Target, draw_weights, fresh_shapes
from .contest import Runner, contest
from .inference import against_peers

TINY = [
    Shape("LSTM", 1, 8, 2048, 1),
    Shape("LSTM", 1, 16, 2048, 1, quick=True),
    Shape("LSTM", 1, 40, 2048, 1),
    Shape("GRU", 1, 8, 2048, 1, quick=True),
    Shape("GRU", 2, 20, 2048, 1),
    Shape("GRU", 1, 32, 2048, 1),
]
LARGER = [
    Shape("LSTM", 64, 64, 256, 1),
    Shape("GRU", 128, 128, 256, 1, quick=True),
    Shape("LSTM", 256, 256, 128, 1),
    Shape("LSTM", 512, 512, 64, 1),
    Shape("Mamba", 64, 64, 256, 1),
    Shape("LSTM", 40, 100, 128, 13),
    Shape("LSTM", 128, 128, 128, 32, quick=True),
]
CALLERS = """
#include "amp.h"

static amp_state s;
static char workspace[1 << 24];

void run(const float *x, float *y, int steps, int batch) {
    const amp_arrays arrays = {.input_x = x, .output_y = y};
    if (batch > 1) {
        amp_batch(&arrays, steps, batch, workspace, sizeof workspace);
    } else {
        amp_reset(&s);
        amp_run(&s, x, y, steps);
    }
}

void step(const float *x, float *y, int steps, int batch) {
    amp_reset(&s);
    for (int t = 0; t < steps; t++) amp_step(&s, x + t * AMP_INPUT_SIZE, y + t * AMP_OUTPUT_SIZE);
}
"""


def _built(module, target, flags):
    """The export with its callers, built as a user would build it."""
    compiler, flags = find_compiler(), ["-O2", *flags, "-fPIC", "-shared", "-Wl,-Bsymbolic"]
    with tempfile.TemporaryDirectory() as folder:
        module.export(folder, name="amp", target=target)
        Path(folder, "callers.c").write_text(CALLERS)

        def build(library):
            files = ["amp.c", "callers.c", "-o", library, "-lm"]
            subprocess.run([*compiler.command, *flags, *files], cwd=folder, check=True)

        # What -march=native stands for depends on the machine.
        parts = [compiler.identity(flags), platform.node(), CALLERS]
        parts += [Path(folder, name).read_text() for name in ("amp.c", "amp.h")]
        return ctypes.CDLL(cached_file("\0".join(parts), ".so", build))


def _run_and_step(module, shape, x, y, target, flags):
    library = _built(module, target, flags)
    # `data_as` keeps its array alive.
    arguments = (*(array.ctypes.data_as(ctypes.c_void_p) for array in (x, y)), shape.T, shape.N)
    return [
        Runner(partial(function, *arguments), lambda _: {"y": y})
        for function in (library.run, library.step)
    ]


def _runners(shape, target, flags):
    """The module's call, then the export's run and step."""
    cell, x = shape.cell(), shape.input()
    module = cell.compile(weights=draw_weights(cell), threads=1)
    y = np.zeros((shape.T, shape.N, shape.H), np.float32)
    return Runner(lambda: module(x, out=y)), *_run_and_step(module, shape, x, y, target, flags)


def _machine_flags(options):
    return find_target("avx2").flags if options.avx2 else ("-march=native",)


def measure(shape, options):
    def build(cell, weights, x):
        module, y = cell.compile(weights, threads=1), np.zeros((shape.T, shape.N, shape.H), "f4")
        return _run_and_step(module, shape, x, y, "native", _machine_flags(options))[0]

    return against_peers(build, shape, options)


def against_jit(shape, target, flags, options):
    jit, run, _ = _runners(shape, target, flags)
    return contest(run, {"jit": lambda: [jit]}, options)


def step_against_run(shape, flags, options):
    _, run, step = _runners(shape, "native", flags)
    return contest(step, {"run": lambda: [run]}, options)


def cases(options):
    flags = _machine_flags(options)
    fresh = fresh_shapes(options, ["LSTM", "GRU"], range(1, 129), range(8, 257), [256], [1])
    native, step = Target("exported", 1 / 1.1, each=True), Target("exported step", 0.8, each=True)
    # These two have no speed to reach; they show what the default target costs.
    defaults = {"portable": flags, "portable, no flags": ()}
    return [
        *(
            Case(f"run {s}", partial(against_jit, s, "native", flags, options), native, s.quick)
            for s in TINY + LARGER + fresh
        ),
        *(
            Case(f"step {s}", partial(step_against_run, s, flags, options), step, s.quick)
            for s in TINY
        ),
        *(
            Case(f"{label} {s}", partial(against_jit, s, None, used, options), Target(label))
            for label, used in defaults.items()
            for s in (TINY[1], LARGER[1])
        ),
    ]
