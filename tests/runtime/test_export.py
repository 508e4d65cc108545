"""What an export writes, and how it links into a user's program."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.exports import NATIVE, SANITIZERS, export, lively_weights, run
from support.toolchains import STRICT_FLAGS, require

import cellc
from cellc.runtime.export import export_cell
from cellc.runtime.weights import read_weights

EXAMPLES = Path(__file__).parents[2] / "examples"
ODD_NAMES = """
cell Part() { input x[2]; param b[2]; output y = x * b }

cell Cell() {
    input int[2], σ[2]
    given A[1], a_[1]
    state class[2] = -inf, λ[2]
    use a = Part()
    param a_b[2], extreme[4]
    class' = maximum(class, a(int) + a_b * σ)   # */ #error a comment ??/
    λ' = λ + A - a_
    output σ_out = concat(class' + λ', extreme)
    output NULL = where(int > 2, nan, int)
}
""".replace("; ", "\n")
TWO_EXPORTS = """
#include "amp.h"
#include "cell.h"
#include "int.h"
#include <cstdio>

int main() {
    amp_state a;
    int_state b;
    float x[AMP_INPUT_SIZE] = {1, 2}, middle[AMP_OUTPUT_SIZE], y[INT_OUTPUT_SIZE];
    amp_reset(&a), int_reset(&b);
    amp_step(&a, x, middle), int_run(&b, middle, y, 1);
    for (float value : y) std::printf("%.9g ", value);
    return cell_workspace_size(1, 1) == 0;
}
"""
REFUSALS = """
#include "amp.h"
#include <stdio.h>
#define REFUSES(call, why) if (call != AMP_BAD_##why) puts(#call)

int main(void) {
    static amp_weights weights;
    static float values[AMP_WEIGHT_COUNT], y[2 * AMP_OUTPUT_SIZE], gain = 1;
    static char workspace[1 << 16];
    int64_t tokens[] = {0, 3}, lengths[] = {3};
    amp_arrays arrays = {.input_token = tokens, .given_gain = &gain, .output_y = y};
    amp_state s;
    REFUSES(amp_load(&weights, values, AMP_WEIGHT_COUNT - 1), ARGUMENT);
    if (amp_load(&weights, values, AMP_WEIGHT_COUNT) || amp_reset(&s, &weights, &gain)) return 1;
    REFUSES(amp_reset(&s, &weights, NULL), ARGUMENT);
    REFUSES(amp_step(&s, tokens + 1, y), INDEX);
    REFUSES(amp_run(&s, tokens, y, 2), INDEX);
    if (amp_step(&s, tokens, y)) return 2;
    if (amp_batch(&arrays, &weights, 0, 0, workspace, sizeof workspace)) return 2;
    REFUSES(amp_batch(&arrays, &weights, 2, 1, workspace, sizeof workspace), INDEX);
    REFUSES(amp_batch(&arrays, &weights, 1, 1, workspace, amp_workspace_size(1, 1) - 1), ARGUMENT);
    REFUSES(amp_batch(&arrays, &weights, SIZE_MAX, 1, workspace, SIZE_MAX), ARGUMENT);
    arrays.lengths = lengths;
    REFUSES(amp_batch(&arrays, &weights, 2, 1, workspace, sizeof workspace), ARGUMENT);
    arrays.lengths = NULL, arrays.input_token = NULL;
    REFUSES(amp_batch(&arrays, &weights, 2, 1, workspace, sizeof workspace), ARGUMENT);
    return 0;
}
"""
KNOB = """
#include "amp.h"
#include <stdio.h>

int main(void) {
    amp_state s;
    float x = 1, gain = 2, y[3];
    volatile float tiny = 1e-38f;
    amp_reset(&s, NULL), amp_step(&s, &x, y);
    amp_set_givens(&s, &gain), amp_step(&s, &x, y + 1);
    x = tiny / 4, gain = 0;
    amp_reset(&s, &gain), amp_step(&s, &x, y + 2);
    printf("%g %g %g %d", y[0], y[1], y[2], tiny / 4 > 0);
    return 0;
}
"""
FILTER = """
#include "amp.h"
#include <stdio.h>

int main(void) {
    static amp_state s;
    static float x[300 * AMP_INPUT_SIZE], y[300];
    if (!fread(x, sizeof x, 1, stdin) || amp_reset(&s) || amp_run(&s, x, y, 200)) return 1;
    for (int t = 200; t < 300; t++) amp_step(&s, x + t * AMP_INPUT_SIZE, y + t);
    return !fwrite(y, sizeof y, 1, stdout);
}
"""


def run_main(folder, source, *flags, stdin=b""):
    (folder / "main.c").write_text(source)
    run("cc", *STRICT_FLAGS, *flags, "amp.c", "main.c", "-o", "main", "-lm", cwd=folder)
    return run(folder / "main", stdin=stdin)


@pytest.fixture(scope="module")
def gru():
    return cellc.std.GRU(I=2, H=5).compile(seed=0)


@pytest.fixture(scope="module")
def project(tmp_path_factory, gru):
    """Three exports in one folder, built by CMake into a C++ program."""
    folder = tmp_path_factory.mktemp("project")
    gru.export(folder / "models", name="amp", target="native")
    export(cellc.std.RNN(I=5, H=3), folder / "models", "int", target="scalar")
    odd = cellc.loads(ODD_NAMES).Cell()
    weights = lively_weights(odd) | {"extreme": np.float32([np.nan, np.inf, -np.inf, -0.0])}
    export_cell(odd, weights, folder / "models", self_test=True)
    (folder / "main.cpp").write_text(TWO_EXPORTS)
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.10)\nproject(app C CXX)\nadd_subdirectory(models)\n"
        "add_executable(app main.cpp)\ntarget_link_libraries(app PRIVATE amp int cell)\n"
    )
    flags = f"-DCMAKE_C_FLAGS={' '.join(STRICT_FLAGS)} -ffast-math -fstack-usage"
    run(
        require("cmake"), "-B", "build", flags, f"-DCMAKE_CXX_COMPILER={require('g++')}", cwd=folder
    )
    run("cmake", "--build", "build", "--target", "app", "cell_test", cwd=folder)
    return folder / "build"


def test_exports_link_into_one_cpp_program(project, gru):
    rnn = cellc.std.RNN(I=5, H=3)
    expected, _ = rnn.compile(lively_weights(rnn)).step(gru.step([1, 2])[0])
    np.testing.assert_allclose(np.float32(run(project / "app").split()), expected, atol=1e-6)


def test_odd_names_and_numbers_are_valid_c(project):
    assert run(project / "models/cell_test") == b"cell: passed\n"


@pytest.mark.parametrize("name", ["amp", "int", "cell"])
def test_objects_keep_to_themselves(project, name):
    (built,) = project.rglob(f"{name}.c.o")
    symbols = [line.split()[-2:] for line in run(require("nm"), built).decode().splitlines()]
    defined = [s for kind, s in symbols if kind != "U" and not s.startswith(".L")]
    assert f"{name}_step" in defined
    assert [s for s in defined if not s.startswith(f"{name}_")] == []
    needed = {s for kind, s in symbols if kind == "U" and not s.startswith("_")}
    assert needed <= {"memcpy", "memmove", "memset"}
    assert {kind for kind, _ in symbols} <= set("TtRrU")
    frames = [line.split("\t")[1:] for line in built.with_suffix(".su").read_text().splitlines()]
    assert all(int(size) < 2048 and kind != "dynamic" for size, kind in frames)


def test_bad_arguments_are_refused(tmp_path):
    cell = cellc.loads(
        "cell Lookup() { input token: int\n given gain\n use table = Embedding(3, 4)\n"
        "output y = gain * table(token) }"
    ).Lookup()
    export_cell(cell, None, tmp_path, "amp")
    assert run_main(tmp_path, REFUSALS, *SANITIZERS) == b""


def test_givens_change_without_a_restart_and_subnormals_flush_only_inside(tmp_path):
    cell = cellc.loads(
        "cell Knob() { input x[1]\n given gain = 10\n state total[1] = gain\n"
        "total' = total + gain * x + x\n output y = total' }"
    ).Knob()
    export(cell, tmp_path)
    assert run_main(tmp_path, KNOB, "-O1") == b"21 24 0 1"


@pytest.mark.parametrize("bidirectional", [False, True])
def test_the_self_test_notices_wrong_weights(bidirectional, tmp_path):
    cell = cellc.stack(cellc.std.RNN(I=2, H=3), bidirectional=bidirectional)
    export(cell, tmp_path, target="scalar", layout="NCT", embed=bidirectional, self_test=True)
    test = (tmp_path / "amp_test.c").read_text()
    assert run_main(tmp_path, test) == b"amp: passed\n"
    export_cell(cell, lively_weights(cell, seed=1), tmp_path, "amp", target="scalar", layout="NCT")
    if not bidirectional:
        export(cell, tmp_path, target="scalar", embed=False)
        test = re.sub(r"(weights\[\] = \{\s+)[^,]+", r"\g<1>9.0f", test)
    with pytest.raises(AssertionError, match="results are wrong"):
        run_main(tmp_path, test)


def test_text_is_deterministic_and_has_only_what_it_uses(tmp_path, gru):
    first, second = (gru.export(tmp_path / folder) for folder in "ab")
    assert [p.name for p in first.files] == ["gru.c", "gru.h", "gru.cmake", "CMakeLists.txt"]
    assert [p.read_bytes() for p in first.files] == [p.read_bytes() for p in second.files]
    source = first.files[0].read_text()
    assert "sigmoid(" in source and "/* h' =" in source
    assert not re.findall(r"v_erf|v_log|pack_panels|malloc|omp_|typedef double", source)


def test_the_report_gives_the_sizes_that_c_sees(tmp_path, gru):
    report = gru.export(tmp_path, "amp", target="scalar", embed=False)
    main = '#include "amp.h"\n#include <stdio.h>\nint main(void) { printf("%zu %zu %zu", '
    main += "sizeof(amp_state), sizeof(amp_weights), amp_workspace_size(9, 1)); }\n"
    state, weights, workspace = map(int, run_main(tmp_path, main).split())
    assert (report.state, report.flash, report.multiply_adds) == (state, 0, 3 * 5 * 7)
    assert state < 1024 and abs(weights - report.loaded_weights) < 16
    assert workspace <= report.workspace
    assert gru.export(tmp_path, batch=1, block=1).state < gru.export(tmp_path).state


def test_a_failed_export_leaves_nothing(tmp_path, gru, monkeypatch):
    for options in ({"name": "a-b"}, {"name": "time"}, {"target": "sse"}, {"block": 0}):
        with pytest.raises(ValueError, match=r"cannot prefix|would hide|unknown target|at least 1"):
            gru.export(tmp_path / "out", **options)
    monkeypatch.setenv("CC", "false")
    with pytest.raises(cellc.BuildError):
        gru.export(tmp_path / "out", shared=True)
    (tmp_path / "gru.h").mkdir()
    with pytest.raises(IsADirectoryError):
        gru.export(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["gru.h"]


def test_a_users_own_cmake_lists_stay(tmp_path, gru):
    (tmp_path / "CMakeLists.txt").write_text("project(mine)\n")
    gru.export(tmp_path)
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(mine)\n"


def test_the_wav_example(tmp_path):
    cell = cellc.load(EXAMPLES / "pedal.cell").Pedal()
    module = cell.compile(lively_weights(cell), layout="TNC")
    module.export(tmp_path, name="amp")
    run(
        "cc",
        *STRICT_FLAGS,
        *SANITIZERS,
        "-I.",
        EXAMPLES / "wav.c",
        "amp.c",
        "-o",
        "wav",
        "-lm",
        cwd=tmp_path,
    )
    for kind, subtype, channels in (
        ("WAV", "PCM_16", 1),
        ("WAVEX", "PCM_24", 2),
        ("WAV", "FLOAT", 3),
    ):
        sound = np.random.default_rng(0).uniform(-1, 1, (701, channels))
        soundfile.write(tmp_path / "in.wav", sound, 44100, subtype, format=kind)
        run("./wav", "in.wav", "out.wav", cwd=tmp_path)
        (x, _), (y, rate) = (
            soundfile.read(tmp_path / f, always_2d=True) for f in ("in.wav", "out.wav")
        )
        assert rate == 44100
        np.testing.assert_allclose(y, module(x[..., None])[0][..., 0], atol=1e-5)
    done = subprocess.run(["./wav", "amp.h", "out.wav"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1 and b"not a WAV file" in done.stderr


def test_silero(tmp_path, models):
    weights = read_weights(models / "silero_vad/silero_vad_16k.safetensors")
    export_cell(cellc.load(EXAMPLES / "silero.cell").Silero(), weights, tmp_path, "amp")
    speech, _ = soundfile.read(models / "speech/test.wav", 300 * 512, dtype="float32")
    found = np.frombuffer(run_main(tmp_path, FILTER, "-O1", *NATIVE, stdin=speech.tobytes()), "f4")
    expected = np.load(models / "silero_vad/expected_first_300.npy")
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-5, rtol=0)
