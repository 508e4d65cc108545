"""The vector headers under the compilers and flags that exported code meets."""

import platform
import re
import subprocess

import pytest
from support.toolchains import BUILD_FLAGS, STRICT_FLAGS, TARGET_FLAGS, TARGETS, require
from support.vector_programs import DTYPES, vector_headers

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86 as the host")

CORTEX_M4 = ("-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")
ACTIVATIONS = """
void activate(real *p);
void activate(real *p) {
    const flush_state saved = flush_begin();
    const vec x = v_tanh(v_sigmoid(v_load_first(p, 1)));
    v_store(p, v_erf(v_softplus(v_log1p(v_log(v_expm1(v_exp(v_fma(x, x, x))))))));
    flush_end(saved);
}
"""


def compile_to_assembly(source, compiler, *flags):
    command = [require(compiler), *STRICT_FLAGS, *BUILD_FLAGS, *flags, "-S", "-xc", "-", "-o", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def assembly(source, compiler, *flags):
    done = compile_to_assembly(source, compiler, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_builds_without_warnings(compiler, target, dtype):
    command = [compiler, *TARGET_FLAGS[target]]
    if target == "neon":
        cross = require("aarch64-linux-gnu-gcc")
        command = [cross] if compiler == "gcc" else [compiler, "--target=aarch64-linux-gnu"]
    assert "activate:" in assembly(vector_headers(target, dtype) + ACTIVATIONS, *command)


def test_builds_for_windows():
    source = vector_headers("avx2", "float32") + ACTIVATIONS
    assert "activate:" in assembly(source, "x86_64-w64-mingw32-gcc", *TARGET_FLAGS["avx2"])


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_other_intrinsics_can_be_included_afterwards(target):
    source = vector_headers(target, "float32")
    source += "#include <immintrin.h>\nfloat widen(unsigned short h) { return _cvtsh_ss(h); }\n"
    assert "vcvtph2ps" in assembly(source, "gcc", *TARGET_FLAGS[target], "-mf16c")


def test_cortex_m4_needs_no_library_calls():
    source = vector_headers("scalar", "float32") + ACTIVATIONS
    code = assembly(source, "arm-none-eabi-gcc", *CORTEX_M4, "-Wdouble-promotion")
    assert "vfma.f32" in code
    assert re.findall(r"\bblx?\s+(\w+)", code) == []


def test_no_library_fma_where_the_processor_has_none():
    code = assembly(vector_headers("scalar", "float32") + ACTIVATIONS, "gcc", "-march=x86-64")
    assert "mulss" in code
    assert "fmaf" not in code


@pytest.mark.parametrize(
    ("target", "flag", "advice"),
    [
        ("avx2", "-march=x86-64", "-mavx2 -mfma"),
        ("avx512", "-march=haswell", "-mavx512f -mavx512dq -mfma"),
        ("neon", "-march=x86-64", "aarch64"),
        ("scalar", "-ffast-math", "without -ffast-math"),
    ],
)
def test_wrong_flags_are_named(target, flag, advice):
    done = compile_to_assembly(vector_headers(target, "float32"), "gcc", flag, "-Wfatal-errors")
    assert re.search(f"error: #error .*{advice}", done.stderr)
