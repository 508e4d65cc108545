"""Exported cells give the interpreter's results, under every compiler and on every target."""

import platform
import re

import numpy as np
import pytest
from support.exports import CORTEX_M4, NATIVE, SANITIZERS, check_export, export, lively_weights, run
from support.random_cells import random_cell
from support.toolchains import STRICT_FLAGS, TARGET_FLAGS, require, toolchain

import cellc
from cellc.benchmarks.equations import EQUATIONS, library_cell
from cellc.codegen.export import numbers
from cellc.codegen.export_weights import packed_weights
from cellc.codegen.planner import make_plan
from cellc.codegen.program import forward_program
from cellc.codegen.targets import Options
from cellc.dsl.cells import CellDefinition
from cellc.dsl.library import STANDARD
from cellc.runtime.machine import find_target

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86 as the host")
OTHERS = {
    "Linear": lambda: cellc.std.Linear(I=5, O=12),
    "Embedding": lambda: cellc.std.Embedding(V=11, E=5),
    "Conv1d": lambda: cellc.loads(
        "cell Framed() { input x[3, 9]\n use conv = Conv1d(3, 5, 4, stride = 2, padding = 1)\n"
        "output y = conv(x) }"
    ).Framed(),
}
LIBRARY = [name for name in STANDARD if isinstance(STANDARD[name], CellDefinition)]
CELLS = cellc.loads("""
cell Mixed() {
    input x[3], token: int
    given gain[1], tone = 0.5
    use table = Embedding(11, 4)
    use rnn = stack(LayerNormGRU(7, 10), layers = 2)
    use head = Linear(10, 2)
    state level[1] = gain
    level' = tone * level + floor(3 * x[:1]) + sin(x[1:2])
    h = rnn(concat(x, table(token)))
    output y = gain * head(h) + level'
    output loud = x[0] > 0
    output echo = token + 1
}

cell Summary() {
    input x[3]
    given label[2]
    use rnn = GRU(3, 5)
    output y = concat(last(rnn(x)), label)
}
""")


def test_the_library_is_listed():
    assert {*EQUATIONS, *OTHERS} <= set(LIBRARY)


@pytest.mark.parametrize("name", LIBRARY)
def test_library_cells(name, tmp_path):
    cell = OTHERS[name]() if name in OTHERS else library_cell(name, 5, 12)
    check_export(cell, tmp_path, (require("gcc"), *NATIVE, *SANITIZERS))
    run("gcc", "-O2", *NATIVE, *STRICT_FLAGS, "-S", "amp.c", cwd=tmp_path)
    run(require("clang"), *STRICT_FLAGS, "-fsyntax-only", "amp.c", cwd=tmp_path)


@pytest.mark.parametrize(
    ("target", "built_for"),
    [("avx512", "avx512"), ("avx2", "avx2"), ("neon", "neon"), (None, "neon"), (None, "scalar")],
)
def test_targets(target, built_for, tmp_path):
    tools = toolchain(built_for)
    # SIMDe's functions stand in for AVX-512 where the processor lacks it, and are slow to inline.
    level = "-Dalways_inline=unused" if built_for == "avx512" else "-O1"
    check_export(CELLS.Mixed(), tmp_path, (*tools.compiler, level), tools.emulator, target=target)


@on_x86
@pytest.mark.parametrize("flags", [["-U__SSE2__"], ["-U__SSE2__", "-mfpmath=387"]], ids=" ".join)
def test_the_default_target_without_vectors(flags, tmp_path):
    export(cellc.std.GRU(I=2, H=5), tmp_path, self_test=True)
    run("gcc", "-O1", *flags, "amp.c", "amp_test.c", "-o", "test", "-lm", cwd=tmp_path)
    assert run(tmp_path / "test") == b"amp: passed\n"


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        (CELLS.Mixed, {"embed": False, "layout": "NCT", "dtype": "float64", "tolerance": 1e-10}),
        (CELLS.Mixed, {"target": "scalar", "layout": "NTC"}),
        (CELLS.Summary, {"batch": 3, "block": 4}),
        (lambda: cellc.stack(cellc.std.LSTM(I=3, H=9), layers=2, bidirectional=True), {}),
    ],
    ids=["loaded", "scalar", "summary", "bidirectional"],
)
def test_streams_and_batches(cell, options, tmp_path):
    check_export(cell(), tmp_path, (require("clang"), *SANITIZERS), **options)


@pytest.mark.parametrize("seed", range(3))
def test_random_cells(seed, tmp_path):
    cell = random_cell(seed, smooth=True, causal=seed > 0)
    check_export(cell, tmp_path, ("cc", *NATIVE, *SANITIZERS), target="native")


def test_weights_are_packed_as_the_kernel_packs_them():
    cell = cellc.loads("""
    cell Folded() {
        input x[20]
        param a[35, 6], b[6, 20], gain[35], table[4, 35], scores[4]
        w = (a @ b) * softmax(gain)[:, None]
        output y = w @ x + table[argmax(scores)] + concat(gain[5:], [1, 2, 3, 4, 5])
    }
    """).Folded()
    module = cell.compile(weights=lively_weights(cell))
    plan = make_plan(forward_program(cell.graph), Options(find_target("native")))
    start, expected = 0, module._forward.kernel.packed.view("f4")
    packed = packed_weights(plan, list(module.weights.values()))
    assert len(packed) > 1
    for buffer, found in packed.items():
        np.testing.assert_allclose(found[: buffer.size], expected[start:][: buffer.size], atol=1e-6)
        start += buffer.stride


def test_numbers_read_back_exactly():
    values = np.random.default_rng(0).integers(2**32, size=5000, dtype="u4").view("f4")
    values = np.append(
        values[np.isfinite(values)], np.float32([0, -0.0, 1e16, 1e-45, 3.4028235e38])
    )
    words = numbers(values).replace(",", " ").split()
    assert all(re.fullmatch(r"-?\d+(\.\d+|\.\d+e[-+]\d+|e[-+]\d+)f", word) for word in words)
    assert np.float32([word[:-1] for word in words]).tobytes() == values.tobytes()


@pytest.mark.parametrize("target", ["scalar", None])
def test_cortex_m4_needs_no_doubles_and_no_heap(target, tmp_path):
    cell = CELLS.Mixed() if target else cellc.std.LSTM(I=1, H=8)
    export(cell, tmp_path, target=target, self_test=True)
    (tmp_path / "main.c").write_text(
        "int amp_self_test(void);\nint main(void) { return amp_self_test(); }\n"
    )
    flags = (*STRICT_FLAGS, "-Wdouble-promotion", "-Os", *CORTEX_M4, "-DAMP_NO_MAIN")
    files = ("amp.c", "amp_test.c", "main.c", "-o", "firmware", "-lm")
    run(require("arm-none-eabi-gcc"), *flags, "--specs=nosys.specs", *files, cwd=tmp_path)
    symbols = run("arm-none-eabi-nm", "firmware", cwd=tmp_path).decode()
    assert " T amp_step" in symbols
    assert re.search(r" [rt] amp_embedded_weights", symbols)
    assert not re.findall(r"__aeabi_(?:d\w+|\w+2d)|\w+df[23]|malloc", symbols)


def test_builds_for_windows(tmp_path):
    export(cellc.std.GRU(I=2, H=5), tmp_path, self_test=True)
    compiler = (require("x86_64-w64-mingw32-gcc"), *STRICT_FLAGS, "-O1")
    run(*compiler, "amp.c", "amp_test.c", "-o", "test.exe", cwd=tmp_path)
    run(*compiler, *TARGET_FLAGS["avx2"], "-fsyntax-only", "amp.c", cwd=tmp_path)
    assert (tmp_path / "test.exe").read_bytes().startswith(b"MZ")


@on_x86
@pytest.mark.parametrize(
    ("target", "flags", "message"),
    [
        ("avx512", (), "-mavx512f -mavx512dq -mfma"),
        ("avx2", (), "-mavx2 -mfma"),
        ("neon", (), "-march=armv8-a"),
        (None, ("-ffast-math",), "without -ffast-math"),
    ],
)
def test_wrong_flags_are_named(target, flags, message, tmp_path):
    export(cellc.std.RNN(I=2, H=5), tmp_path, target=target)
    with pytest.raises(AssertionError, match=f"#error.*{message}"):
        run("cc", *flags, "-E", "amp.c", "-o", "amp.i", cwd=tmp_path)
