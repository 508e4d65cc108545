"""Builds and runs C for any instruction set: natively where this machine can, else emulated."""

import platform
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_features__

from cellc.runtime.machine import can_run

TARGETS = ("avx512", "avx2", "neon", "scalar")
STRICT_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror")
BUILD_FLAGS = ("-O2", "-ffp-contract=off", "-fno-math-errno")
# Neither optimised nor inlined, a kernel builds five times as fast.
QUICK_FLAGS = ("-O0", "-Dalways_inline=unused")
QUICK_SANITIZERS = (*QUICK_FLAGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
TARGET_FLAGS = {
    "avx512": ("-mavx512f", "-mavx512dq", "-mfma"),
    "avx2": ("-mavx2", "-mfma"),
    "neon": (),
    "scalar": (),
}
EMULATED_AVX512_FLAGS = (
    *TARGET_FLAGS["avx2"],
    *("-D__AVX512F__", "-D__AVX512DQ__", "-D_IMMINTRIN_H_INCLUDED", "-Wno-psabi", "-mf16c"),
    *("-isystem", str(Path(__file__).with_name("emulated_avx512"))),
)


@dataclass(frozen=True)
class Toolchain:
    compiler: tuple[str, ...]
    emulator: tuple[str, ...] = ()


def require(program):
    """The name of a program; skips the test if it is not installed."""
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    return program


def toolchain(target):
    """How this machine builds and runs a target; skips the test if it cannot."""
    has_avx2 = __cpu_features__.get("AVX2") and __cpu_features__.get("FMA3")
    match target:
        case "avx512" | "avx2" if not has_avx2:
            pytest.skip(f"running {target} takes a processor with AVX2")
        case "avx512" if not __cpu_features__.get("AVX512DQ"):
            return _emulated_x86()
        case "neon" if platform.machine() not in ("aarch64", "arm64"):
            compiler = require("aarch64-linux-gnu-gcc")
            return Toolchain((compiler, "-static"), (require("qemu-aarch64"),))
    return Toolchain(("cc", *TARGET_FLAGS[target]))


def extended_toolchain(target):
    """The same for a `Target`, with the further instructions of its precision."""
    tools = toolchain(target.name)
    if tools.emulator or can_run(target):
        return Toolchain((*tools.compiler, *target.flags), tools.emulator)
    if target.name == "neon":
        pytest.skip("the processor lacks NEON's dot products")
    return _emulated_x86()


def _emulated_x86():
    if not Path("/usr/include/simde").is_dir():
        pytest.skip("the processor lacks these instructions, and SIMDe is not installed")
    return Toolchain(("cc", *EMULATED_AVX512_FLAGS))


def run_program(source, target, stdin=b"", flags=()):
    """Builds C that has a main(), with warnings as errors, runs it and returns its output."""
    tools = toolchain(target) if isinstance(target, str) else extended_toolchain(target)
    with tempfile.TemporaryDirectory() as folder:
        path, program = Path(folder, "main.c"), Path(folder, "main")
        path.write_text(source, encoding="utf-8")
        _run([*tools.compiler, *STRICT_FLAGS, *BUILD_FLAGS, *flags, path, "-o", program, "-lm"])
        return _run([*tools.emulator, program], stdin)


def _run(command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300)
    errors = done.stderr.decode(errors="replace")
    assert done.returncode == 0, f"{command[0]} ended with status {done.returncode}\n{errors}"
    return done.stdout
