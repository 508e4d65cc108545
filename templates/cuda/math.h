/* The table of operations, on one number. Truth values are the numbers 1 and 0. */

#if REAL_IS_DOUBLE
typedef double real;
#define LIBM(name) name
#else
typedef float real;
#define LIBM(name) name##f
#endif

DEVICE real v_add(real a, real b) { return a + b; }
DEVICE real v_sub(real a, real b) { return a - b; }
DEVICE real v_mul(real a, real b) { return a * b; }
DEVICE real v_div(real a, real b) { return a / b; }
DEVICE real v_neg(real a) { return -a; }
DEVICE real v_less(real a, real b) { return a < b; }
DEVICE real v_less_equal(real a, real b) { return a <= b; }
DEVICE real v_equal(real a, real b) { return a == b; }
DEVICE real v_not_equal(real a, real b) { return a != b; }
DEVICE real v_where(real truth, real a, real b) { return truth != 0 ? a : b; }

/* These keep a NaN in either operand. */
DEVICE real v_minimum(real a, real b) { return a < b || a != a ? a : b; }
DEVICE real v_maximum(real a, real b) { return a > b || a != a ? a : b; }
DEVICE real v_sign(real a) { return a > 0 ? 1 : a < 0 ? -1 : a; }

DEVICE real v_abs(real a) { return LIBM(fabs)(a); }
DEVICE real v_floor(real a) { return LIBM(floor)(a); }
DEVICE real v_sqrt(real a) { return LIBM(sqrt)(a); }
DEVICE real v_exp(real a) { return LIBM(exp)(a); }
DEVICE real v_expm1(real a) { return LIBM(expm1)(a); }
DEVICE real v_log(real a) { return LIBM(log)(a); }
DEVICE real v_log1p(real a) { return LIBM(log1p)(a); }
DEVICE real v_tanh(real a) { return LIBM(tanh)(a); }
DEVICE real v_sin(real a) { return LIBM(sin)(a); }
DEVICE real v_cos(real a) { return LIBM(cos)(a); }
DEVICE real v_erf(real a) { return LIBM(erf)(a); }
DEVICE real v_pow(real a, real b) { return LIBM(pow)(a, b); }
DEVICE real v_rsqrt(real a) { return 1 / v_sqrt(a); }
DEVICE real v_sigmoid(real a) { return 1 / (1 + v_exp(-a)); }
DEVICE real v_softplus(real a) { return v_maximum(a, 0) + v_log1p(v_exp(-v_abs(a))); }

/* As in Python, the quotient is rounded down, and the remainder has the sign of b. */
DEVICE bool rounds_away(real rest, real b) { return rest != 0 && (rest < 0) != (b < 0); }

DEVICE real v_mod(real a, real b) {
    const real rest = LIBM(fmod)(a, b);
    return LIBM(copysign)(rounds_away(rest, b) ? rest + b : rest, b);
}

DEVICE real v_floor_div(real a, real b) {
    const real rest = LIBM(fmod)(a, b);
    return b == 0 ? a / b : LIBM(rint)((a - rest) / b) - rounds_away(rest, b);
}

/* Combines each run of LANES adjacent lanes, all of which get the result. The whole warp calls it. */
template <int LANES, real (*combine)(real, real)> DEVICE real across_lanes(real value) {
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        value = combine(value, from_lane_at(value, distance));
    return value;
}
