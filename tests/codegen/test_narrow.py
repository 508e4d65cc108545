"""The precisions float16 and int8, against NumPy's halves and against exact sums."""

import pickle
import subprocess

import numpy as np
import pytest
from support.comparisons import arrays_of, assert_same_results, random_call
from support.narrow import PRODUCTS, assert_exact, exact_inputs, exact_weights
from support.random_cells import random_cell
from support.standalone import run_standalone
from support.toolchains import QUICK_FLAGS, STRICT_FLAGS, TARGETS, toolchain

import cellc
from cellc.codegen.program import forward_program
from cellc.codegen.targets import PRECISIONS, TARGET_NAMES
from cellc.runtime import machine
from cellc.runtime.kernel import generate_source

each_precision = pytest.mark.parametrize("precision", PRECISIONS)
LSTM, LINEAR = cellc.std.LSTM(I=20, H=23), cellc.std.Linear(I=20, O=24, use_bias=False)
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@each_precision
@pytest.mark.parametrize("batch", [1, 2, 13])
def test_products_are_exact_for_the_rounded_weights(precision, batch):
    (weights, stored), (inputs, keywords) = exact_weights(precision), exact_inputs(5, batch)
    outputs, _ = PRODUCTS.compile(weights, precision=precision)(*inputs, **keywords)
    assert_exact(outputs, stored, inputs, keywords)


@pytest.mark.parametrize(
    ("target", "precision"),
    [*((name, "float16") for name in TARGETS), *((name, "int8") for name in TARGET_NAMES)],
)
def test_every_target_is_exact(target, precision):
    (weights, stored), (inputs, keywords) = exact_weights(precision), exact_inputs(3, 7)
    module = PRODUCTS.compile(weights, precision=precision)
    flags = (*QUICK_FLAGS, *SANITIZERS * (target in ("avx2", "scalar")))
    outputs = run_standalone(module, target, inputs, keywords, flags=flags)
    assert_exact(outputs, stored, inputs, keywords)


@pytest.mark.parametrize(
    ("target", "precision"),
    [("avx512", "float16"), ("avx512", "int8"), ("avx512+vnni", "int8"), ("avx2+vnni", "int8")],
)
def test_emulated_targets_also_build_with_their_real_flags(target, precision):
    toolchain("avx2")
    options = machine.find_options(target, False, precision)
    source = generate_source(forward_program(LINEAR.graph), options)
    flags = [*STRICT_FLAGS, "-O1", *options.target.flags, "-S", "-o-", "-xc", "-"]
    done = subprocess.run(["cc", *flags], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    wanted = (
        "vcvtph2ps" if precision == "float16" else "vpdpbusd" if "+" in target else "vpmaddubsw"
    )
    assert wanted in done.stdout


@pytest.mark.parametrize(("precision", "limit"), [("float16", 3e-3), ("int8", 6e-2)])
@pytest.mark.parametrize("cell", [LSTM, cellc.std.GRU(I=128, H=400)], ids=str)
def test_error_with_default_weights(cell, precision, limit):
    module = cell.compile(seed=0, precision=precision, threads=2)
    x = normal(100, 2, *module.weights["weight_ih"].shape[1:])
    assert limit / 100 < abs(module(x)[0] - module.reference(x)[0]).max() < limit


@pytest.mark.parametrize(("precision", "limit", "seed"), [("float16", 1e-3, 4), ("int8", 2e-2, 1)])
def test_random_cells_stay_near_the_interpreter(precision, limit, seed):
    module = random_cell(seed, smooth=True).compile(seed=seed, precision=precision)
    inputs, keywords = random_call(module.cell, seed, 6, 9)
    found, expected = (arrays_of(run(*inputs, **keywords)) for run in (module, module.reference))
    for name, array in expected.items():
        assert np.linalg.norm(1.0 * found[name] - array) <= limit * np.linalg.norm(array), name


@each_precision
def test_a_sequence_depends_on_no_other_and_not_on_its_blocks(precision):
    module, x = LSTM.compile(seed=0, precision=precision), normal(30, 7, 20)
    x[:, 1] *= 1e6
    x[3, 2, 19], x[4, 3, 0] = np.nan, np.inf
    y, _ = module(x)
    assert np.isfinite(y[:3]).all() and np.isnan(y[3:, 2]).all()
    live = module.stream()
    alone = np.concatenate([live(x[:11, 4]), [live.step(row) for row in x[11:, 4]]])
    np.testing.assert_allclose(y[:, 4], alone, atol=1e-6)


@each_precision
def test_infinite_huge_and_tiny_activations(precision):
    weight = np.sign(normal(24, 20)) * (1 + abs(normal(24, 20)))
    x = normal(6, 20) * np.float32([[1], [1], [1], [1e30], [1e-30], [0]])
    x[0, 3], x[1, 19], x[2, 18] = np.inf, -np.inf, np.nan
    y, _ = LINEAR.compile({"weight": weight}, precision=precision)(x)
    expected = np.einsum("tk,ok->to", x, weight, dtype=float)
    np.testing.assert_array_equal(y[:3], expected[:3])
    assert np.all(abs(y[3:] - expected[3:]) <= 0.03 * abs(expected[3:]).max(1, keepdims=True))


def test_weights_beyond_the_range_of_halves():
    weight = normal(24, 20).astype(np.float16) * np.float32(2.0) ** np.arange(-96, 96, 8)[:, None]
    weight[0, :2], weight[1, :2] = (65520, 2**-10), (3e38, 0)
    y, _ = LINEAR.compile({"weight": weight}, precision="float16")(np.eye(20))
    np.testing.assert_array_equal(y.T[2:], weight[2:])
    np.testing.assert_allclose(y.T[:2, :2], weight[:2, :2], rtol=2**-11)


@each_precision
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_weights_that_are_not_finite_are_refused(precision, value):
    weight = normal(24, 20)
    weight[23, 19] = value
    with pytest.raises(ValueError, match="NaN or an infinity"):
        LINEAR.compile({"weight": weight}, precision=precision)


def test_the_deepest_int8_product_does_not_overflow():
    depth = 2**17
    module = cellc.std.Linear(depth, 8, False).compile(
        {"weight": np.ones((8, depth))}, precision="int8"
    )
    np.testing.assert_allclose(module(np.ones((1, depth)))[0], depth, rtol=1e-6)
    with pytest.raises(ValueError, match="at most 131,072 terms"):
        cellc.std.Linear(depth + 1, 8).compile(seed=0, precision="int8")


@each_precision
def test_a_narrow_module_pickles_and_has_no_gradient(precision):
    module, x = LSTM.compile(seed=0, precision=precision), normal(5, 20)
    assert_same_results(pickle.loads(pickle.dumps(module))(x), module(x))
    assert module.precision == precision and precision in repr(module)
    with pytest.raises(ValueError, match="is for inference"):
        module.vjp(x)


def test_bad_precisions():
    with pytest.raises(ValueError, match="must be float16 or int8, not 'int4'"):
        LSTM.compile(seed=0, precision="int4")
    with pytest.raises(ValueError, match="needs dtype float32"):
        LSTM.compile(seed=0, precision="int8", dtype="float64")


@pytest.mark.parametrize(
    ("features", "flag"),
    [
        ("AVX512F AVX512DQ AVX512BW FMA3 AVX512VNNI", "-mavx512vnni"),
        ("AVX2 FMA3 AVX_VNNI", "-mavxvnni"),
        ("ASIMD ASIMDDP", "-march=armv8.2-a+dotprod"),
    ],
)
def test_dot_products_are_taken_only_where_the_cpu_has_them(monkeypatch, features, flag):
    *plain, extra = features.split()
    for present in (plain, [*plain, extra]):
        monkeypatch.setattr(machine, "cpu_features", lambda present=present: frozenset(present))
        target = machine.runnable_options(None, False, "int8").target
        assert (flag in target.flags) == (extra in present)
        assert flag not in machine.runnable_options(target.name, False, "int8").target.flags
