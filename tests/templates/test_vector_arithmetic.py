"""Every element-wise vector function, on every target, against NumPy and SciPy."""

import itertools

import numpy as np
import pytest
from scipy import special
from support.toolchains import TARGETS
from support.vector_programs import DTYPES, run_statements

EXACT = {
    "v_add(a, b)": lambda a, b: a + b,
    "v_sub(a, b)": lambda a, b: a - b,
    "v_mul(a, b)": lambda a, b: a * b,
    "v_div(a, b)": lambda a, b: a / b,
    "v_fma(a, v_splat(-1), b)": lambda a, b: b - a,
    "v_fnma(a, v_splat(-1), b)": lambda a, b: b + a,
    "v_neg(a)": lambda a, b: -a,
    "v_abs(a)": lambda a, b: abs(a),
    "v_sign(a)": lambda a, b: np.sign(a),
    "v_floor(a)": lambda a, b: np.floor(a),
    "v_sqrt(a)": lambda a, b: np.sqrt(a),
    "v_rsqrt(a)": lambda a, b: 1 / np.sqrt(a),
    "v_minimum(a, b)": np.minimum,
    "v_maximum(a, b)": np.maximum,
    "v_mod(a, b)": np.mod,
    "v_floor_div(a, b)": np.floor_divide,
    "v_less(a, b)": np.less,
    "v_less_equal(a, b)": np.less_equal,
    "v_equal(a, b)": np.equal,
    "v_not_equal(a, b)": np.not_equal,
    "v_where(v_less(a, b), a, b)": lambda a, b: np.where(a < b, a, b),
    "v_where(a, v_splat(2), b)": lambda a, b: np.where(a, 2, b),
}
ROUNDED = {
    "v_sigmoid(a)": lambda a, b: special.expit(a),
    "v_tanh(a)": lambda a, b: np.tanh(a),
    "v_exp(a)": lambda a, b: np.exp(a),
    "v_expm1(a)": lambda a, b: np.expm1(a),
    "v_log(a)": lambda a, b: np.log(a),
    "v_log1p(a)": lambda a, b: np.log1p(a),
    "v_softplus(a)": lambda a, b: np.logaddexp(a, 0),
    "v_erf(a)": lambda a, b: special.erf(a),
    "v_sin(a)": lambda a, b: np.sin(a),
    "v_cos(a)": lambda a, b: np.cos(a),
    "v_pow(a, b)": np.power,
}
LOG_SIGMOID = "v_log(v_sigmoid(a))"
SAMPLES = 1 << 16


def sample_operands(dtype):
    """Every pair of awkward values, then random ones of each kind, in both operands."""
    limits = np.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 2, 3, 7, 30, 87.3, 88.5, 88.72, 88.73, 89, 2**24 - 1, 1e10, np.inf]
    sizes += [limits.smallest_subnormal, limits.tiny, limits.max, 1 - limits.epsneg]
    pairs = np.array(list(itertools.product([np.nan, *sizes, *np.negative(sizes)], repeat=2))).T
    random = np.random.default_rng(0)
    shape = (2, SAMPLES // 8)
    kinds = [
        pairs,
        random.integers(-9, 10, shape),
        random.integers(-(2**24), 2**24, shape) >> random.integers(0, 24, shape),
        random.choice([-1, 1], shape) * 2 ** random.uniform(-126, 127.9, shape),
        random.uniform(-100, 100, shape),
        random.uniform(-1, 1, shape),
        random.normal(0, 4, (2, SAMPLES)),
    ]
    return np.hstack(kinds)[:, :SAMPLES].astype(dtype)


@pytest.fixture(scope="module", params=itertools.product(TARGETS, DTYPES), ids="-".join)
def computed(request):
    """The operands a and b, and the result of each expression."""
    target, dtype = request.param
    operands = sample_operands(dtype)
    statements = {
        expression: f"""
            for (int i = 0; i < {SAMPLES}; i += LANES) {{
                const vec a = v_load(in + i), b = v_load(in + {SAMPLES} + i);
                (void)b;
                v_store(out + i, {expression});
            }}"""
        for expression in [*EXACT, *ROUNDED, LOG_SIGMOID]
    }
    return *operands, run_statements(statements, target, dtype, operands, SAMPLES)


@pytest.mark.parametrize("expression", EXACT)
def test_equals_numpy(computed, expression):
    a, b, results = computed
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(results[expression], EXACT[expression](a, b))


@pytest.mark.parametrize("expression", ROUNDED)
def test_is_within_four_ulp(computed, expression):
    a, b, results = computed
    actual, limits = results[expression], np.finfo(a.dtype)
    with np.errstate(all="ignore"):
        exact = ROUNDED[expression](a.astype(np.float64), b.astype(np.float64))
        rounded = exact.astype(a.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])

    actual, exact = actual[finite], exact[finite]
    ulp = np.ldexp(float(limits.epsneg), np.frexp(exact)[1])
    allowed = np.where(abs(exact) < limits.tiny, limits.tiny, 4 * ulp)
    close = abs(actual - exact) <= allowed
    assert close.all(), f"wrong for {a[finite][~close]}"


@pytest.mark.parametrize(
    ("expression", "lowest"), [("v_sigmoid(a)", 0), ("v_tanh(a)", -1), ("v_erf(a)", -1)]
)
def test_saturates_exactly(computed, expression, lowest):
    a, _, results = computed
    actual = results[expression]
    assert (np.nanmin(actual), np.nanmax(actual)) == (lowest, 1)
    assert set(actual[a > 40]) == {1}
    assert set(actual[a < -800]) == {lowest}


def test_log_of_a_tiny_sigmoid(computed):
    a, _, results = computed
    assert results[LOG_SIGMOID][a == -30][0] == pytest.approx(-30, rel=1e-7)
