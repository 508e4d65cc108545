"""Exported pads: they build cleanly, and C's borders and widths agree with the evaluator's."""

import ctypes
import itertools
import subprocess

import numpy as np
import pytest
from support.pads import PADS, assert_same, random_array
from support.toolchains import STRICT_FLAGS, require, run_program

import cellc

pads = cellc.loads(
    PADS
    + """
fn wild(i, n) = (i // n + 7 // (i + 2) + (i < -3 or i >= 2 * n) - floor(minimum(-2 * i, n))) % n
pad Mixed {
    axis 0: before n - 3 by inner, after 2 * n by shuffle
    axis -2: before 9 by nearest_even, after 5 - n by skip
    axis -1: before n - 2 by beyond, after n * n - 6 by wild
}
pad Wild { axis -1: before n % 2 * 30 by wild, after 40 by wild }
pad σ(v) { axis 0: before 1 by constant(v) # */ #error
}
pad Nothing { }
"""
)
SHAPES = [s for rank in (0, 1, 2, 3) for s in itertools.product(range(6), repeat=rank)]
SHAPES += [(2, 1, 3, 2, 4, 2), (7, 2, 70, 2), (3, 300), (1,) * 20 + (2, 2)]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


@pytest.mark.parametrize(
    ("pad", "dtype"),
    [
        (pads.Globe(2), "f4"),
        (pads.ToMultiple(4), "u1"),
        (pads.Mixed(), "f8"),
        (pads.Wild(), "c16"),
        (pads.Corners(), "f2"),
        (pads.Nothing(), "?"),
        (pads.σ(-(2**63) + 1), "i8"),
    ],
    ids=str,
)
def test_exports_agree_with_python(tmp_path, pad, dtype):
    source, _ = pad.export(tmp_path, name="p", dtype=dtype)
    run("cc", *STRICT_FLAGS, "-O1", "-shared", "-fPIC", source, "-o", tmp_path / "p.so")
    library, generator, agreed = ctypes.CDLL(tmp_path / "p.so"), np.random.default_rng(0), 0
    for shape in SHAPES:
        x, lengths = random_array(generator, shape, dtype), np.array(shape, np.int64)
        padded = np.zeros_like(lengths)
        status = library.p_shape(x.ndim, address(lengths), address(padded))
        y = np.zeros(padded, dtype)
        status = status or library.p_run(x.ndim, address(lengths), address(x), address(y))
        if status:
            assert not y.any()
            with pytest.raises(ValueError, match="axis"):
                pad(x)
            continue
        assert_same(y, pad(x))
        agreed += 1
        if dtype in ("f4", "f8"):
            dy, dx = generator.integers(-9, 9, y.shape).astype(dtype), np.full_like(x, np.nan)
            assert library.p_adjoint(x.ndim, address(lengths), address(dy), address(dx)) == 0
            assert_same(dx, pad.adjoint(dy, shape))
    assert agreed > 15


MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "globe.h"
#include "int.h"

int main(void) {
    double total = 0;
    for (int64_t n = 1; n < 200; n++) {
        int64_t shape[3] = {2, 3, n}, padded[3];
        if (globe_shape(3, shape, padded)) return 1;
        const size_t count = (size_t)(padded[0] * padded[1] * padded[2]);
        float *x = (float *)calloc((size_t)(6 * n), 4), *y = (float *)malloc(4 * count);
        if (globe_run(3, shape, x, y)) return 2;
        for (size_t k = 0; k < count; k++) y[k] += 1;
        if (globe_adjoint(3, shape, y, x)) return 3;
        for (int64_t k = 0; k < 6 * n; k++) total += (double)x[k];
        free(x), free(y);
    }
    int64_t huge[2] = {INT64_MAX / 16, 99}, negative[2] = {1, -1}, empty[2] = {1, 0}, one = 1;
    float x = 1, y[2];
    if (globe_shape(2, huge, huge) != GLOBE_BAD_SHAPE) return 4;
    if (globe_shape(2, negative, huge) != GLOBE_BAD_SHAPE) return 5;
    if (globe_run(2, empty, NULL, NULL) != GLOBE_BAD_BORDER) return 6;
    if (globe_run(1, empty, NULL, NULL) != GLOBE_BAD_RANK || int_run(1, &one, &x, y)) return 7;
    printf("%.0f %g", total, (double)y[0]);
    return 0;
}
"""
PRINTED = f"{sum(2 * 7 * (n + 4) for n in range(1, 200))} -inf"


@pytest.fixture
def sources(tmp_path):
    pads.Globe(2).export(tmp_path)
    pads.σ(-np.inf).export(tmp_path, name="int")
    return [tmp_path / "globe.c", tmp_path / "int.c"]


def test_two_exports_link_from_cpp_and_pass_the_sanitizers(tmp_path, sources):
    checks = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    for source in sources:
        run("cc", *STRICT_FLAGS, *checks, "-c", source, "-o", source.with_suffix(".o"))
    (tmp_path / "main.cpp").write_text(MAIN)
    objects = [source.with_suffix(".o") for source in sources]
    run(require("g++"), *checks, tmp_path / "main.cpp", *objects, "-o", tmp_path / "main")
    assert run(tmp_path / "main") == PRINTED


def test_exports_run_on_arm(tmp_path, sources):
    assert run_program(MAIN, "neon", flags=("-I", tmp_path, *sources)).decode() == PRINTED


@pytest.mark.parametrize(
    "compiler",
    [
        ("clang",),
        ("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb"),
        ("x86_64-w64-mingw32-gcc",),
    ],
    ids=lambda command: command[0],
)
def test_other_compilers_find_nothing_to_warn_of(sources, compiler):
    run(require(compiler[0]), *compiler[1:], *STRICT_FLAGS, "-fsyntax-only", *sources)


def test_an_export_has_only_its_own_symbols_and_no_variables(tmp_path, sources):
    run("cc", "-O1", "-fno-pic", "-fno-stack-protector", "-c", sources[0], "-o", tmp_path / "g.o")
    symbols = [line.split()[-2:] for line in run(require("nm"), tmp_path / "g.o").splitlines()]
    outside = {name for kind, name in symbols if kind not in "tr"}
    assert outside - {"memcpy", "memset"} == {"globe_shape", "globe_run", "globe_adjoint"}


def test_a_failed_export_leaves_no_files(tmp_path):
    real = cellc.loads("fn half(i, n) = floor(n / 2)\npad P { axis 0: both 1 by half }")
    with pytest.raises(cellc.CellError, match="single integers") as caught:
        real.P().export(tmp_path / "out")
    assert caught.value.line == 1
    for name in ("a-b", "../up", "", "math"):
        with pytest.raises(ValueError, match=r"cannot prefix|would hide"):
            pads.Globe(1).export(tmp_path / "out", name=name)
    with pytest.raises(ValueError, match="cannot hold"):
        pads.σ(300).export(tmp_path / "out", dtype="uint8")
    (tmp_path / "globe.h").mkdir()
    with pytest.raises(IsADirectoryError):
        pads.Globe(1).export(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["globe.h"]
