"""Exports with the precisions float16 and int8."""

import numpy as np
import pytest
from support.exports import CORTEX_M4, check_export, export, run
from support.narrow import PRODUCTS, exact_weights
from support.toolchains import QUICK_FLAGS, STRICT_FLAGS, require, toolchain

import cellc
from cellc.codegen.export_weights import packed_weights
from cellc.codegen.planner import make_plan
from cellc.codegen.program import forward_program
from cellc.codegen.targets import PRECISIONS
from cellc.runtime.export import export_cell
from cellc.runtime.machine import find_options

pytestmark = pytest.mark.parametrize("precision", PRECISIONS)
GRU = cellc.std.GRU(I=9, H=21)
TOLERANCES = {"float16": 1e-3, "int8": 2e-2}


def test_numpy_packs_the_bytes_that_c_packs(precision):
    module = PRODUCTS.compile(exact_weights(precision)[0], precision=precision)
    plan = make_plan(forward_program(PRODUCTS.graph), find_options(None, False, precision))
    packed = packed_weights(plan, list(module.weights.values()))
    found = b"".join(array.tobytes() for array in packed.values())
    assert module._forward.kernel.packed.tobytes().startswith(found)


@pytest.mark.parametrize(
    ("built_for", "flags", "embed"),
    [
        ("avx2", (), True),
        ("neon", (), True),
        ("scalar", (), False),
        ("scalar", ("-U__SSE2__", "-U__ARM_NEON"), True),
    ],
)
def test_portable_exports(precision, built_for, flags, embed, tmp_path):
    tools = toolchain(built_for)
    compiler, tolerance = (*tools.compiler, *QUICK_FLAGS, *flags), TOLERANCES[precision]
    check_export(
        GRU, tmp_path, compiler, tools.emulator, tolerance, precision=precision, embed=embed
    )


def test_a_microcontroller_needs_less_flash_and_no_doubles(precision, tmp_path):
    cell = cellc.std.GRU(I=64, H=64)
    exact, narrow = (
        export(cell, tmp_path, target="scalar", precision=p) for p in (None, precision)
    )
    assert narrow.flash < exact.flash * {"float16": 0.55, "int8": 0.3}[precision]
    compiler = (require("arm-none-eabi-gcc"), *CORTEX_M4, *STRICT_FLAGS, "-Wdouble-promotion")
    assert b"__aeabi_d" not in run(*compiler, "-O1", "-S", "-o-", "amp.c", cwd=tmp_path)


def test_self_test_and_built_module(precision, tmp_path):
    module, x = cellc.std.Linear(I=9, O=8).compile(seed=0, precision=precision), np.ones((4, 9))
    module.export(tmp_path, "amp", self_test=True, shared=True)
    run(
        require("clang"),
        *STRICT_FLAGS,
        *QUICK_FLAGS,
        "amp.c",
        "amp_test.c",
        "-lm",
        "-o",
        "check",
        cwd=tmp_path,
    )
    assert b"passed" in run(tmp_path / "check")
    built = cellc.load_built(tmp_path)
    assert built.precision == precision
    np.testing.assert_array_equal(built(x)[0], module(x)[0])


def test_weights_that_are_not_finite_write_nothing(precision, tmp_path):
    weights = {name: np.full(shape, np.inf) for name, shape in GRU.weight_shapes.items()}
    with pytest.raises(ValueError, match="NaN or an infinity"):
        export_cell(GRU, weights, tmp_path, precision=precision)
    assert not list(tmp_path.iterdir())
