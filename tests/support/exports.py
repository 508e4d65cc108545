"""Builds an export with a program that calls all its functions, and holds it to the interpreter."""

import subprocess
from pathlib import Path

import jinja2
import numpy as np
from support.random_cells import random_arguments
from support.toolchains import STRICT_FLAGS

from cellc.codegen.export_interface import Interface
from cellc.codegen.planner import make_plan
from cellc.codegen.program import forward_program
from cellc.codegen.targets import PORTABLE, Options
from cellc.dsl.assembly import looks_ahead
from cellc.dsl.interpreter import draw_weights
from cellc.runtime.export import export_cell
from cellc.runtime.machine import find_target
from cellc.runtime.reference import reference
from cellc.runtime.signature import Request, Signature

STEPS, LENGTHS = 29, (29, 0, 7, 29, 1, 12, 28)
NATIVE = find_target("native").flags
# Without forced inlining the sanitizers build several times faster.
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Dalways_inline=unused")
CORTEX_M4 = ("-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")

CALLER = jinja2.Template(Path(__file__).with_name("export_caller.c.j2").read_text())


def run(*command, stdin=b"", cwd=None):
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300, cwd=cwd)
    errors = (done.stdout[-1000:] + done.stderr[:4000]).decode(errors="replace")
    assert done.returncode == 0, f"{command[0]} ended with status {done.returncode}\n{errors}"
    return done.stdout


def lively_weights(cell, seed=0):
    """Initial weights, with the constant ones disturbed so that a wrong order shows."""
    generator = np.random.default_rng(seed)
    weights = draw_weights(cell.graph, seed)
    return {
        name: (w + generator.uniform(-0.05, 0.05, w.shape) * (w.min() == w.max())).astype("f4")
        for name, w in weights.items()
    }


def export(cell, folder, name="amp", **options):
    return export_cell(cell, lively_weights(cell), folder, name, **options)


def check_export(cell, folder, compiler, emulator=(), tolerance=2e-4, **options):
    """`compiler` is a command with its flags; `options` are those of the export."""
    layout, real = options.get("layout", "TNC"), np.dtype(options.get("dtype", "float32"))
    program, weights = forward_program(cell.graph), lively_weights(cell)
    api = Interface.of(make_plan(program, Options(PORTABLE, real == np.float64)))
    export(cell, folder, **options)
    embed, streams = not (folder / "amp.weights").exists(), not looks_ahead(cell.graph)
    values = {"api": api, "embed": embed, "streams": streams, "real": real}
    (folder / "main.c").write_text(CALLER.render(**values, steps=STEPS, lengths=LENGTHS) + "\n")
    run(*compiler, *STRICT_FLAGS, "amp.c", "main.c", "-o", "main", "-lm", cwd=folder)
    stdin, expected = b"" if embed else (folder / "amp.weights").read_bytes(), []
    for order, lengths in [(layout, LENGTHS), ("TNC", (STEPS,))][: 1 + streams]:
        inputs, given, state = random_arguments(cell, 0, STEPS, len(lengths), order)
        signature = Signature(program.arguments, order, real)
        request = Request(inputs, state, given, lengths=lengths, steps=STEPS)
        _, clean = signature.check(request, has_time=True)
        stdin += b"".join(
            a.tobytes() for a in (*clean.inputs, *clean.given.values(), *clean.state.values())
        )
        outputs, finals = reference(cell.graph, weights, signature, clean)
        results = [*(outputs if isinstance(outputs, tuple) else [outputs]), *finals.values()]
        expected += [array.astype(real) if array.dtype == float else array for array in results]
    found = run(*emulator, folder / "main", stdin=stdin)
    assert len(found) == sum(array.nbytes for array in expected)
    for array in expected:
        result, found = np.frombuffer(found[: array.nbytes], array.dtype), found[array.nbytes :]
        np.testing.assert_allclose(result, array.ravel(), rtol=tolerance, atol=tolerance)
