/* Transcendental functions. In float they are within 4 ULP, and subnormals may flush to zero. */

INLINE vec v_sin(vec x) { return v_map(LIBM(sin), x); }
INLINE vec v_cos(vec x) { return v_map(LIBM(cos), x); }
INLINE vec v_pow(vec a, vec b) { return v_map_pairs(LIBM(pow), a, b); }

#if REAL_IS_DOUBLE

INLINE vec v_exp(vec x) { return v_map(exp, x); }
INLINE vec v_expm1(vec x) { return v_map(expm1, x); }
INLINE vec v_log(vec x) { return v_map(log, x); }
INLINE vec v_log1p(vec x) { return v_map(log1p, x); }
INLINE vec v_tanh(vec x) { return v_map(tanh, x); }
INLINE vec v_erf(vec x) { return v_map(erf, x); }
INLINE vec v_sigmoid(vec x) { return v_div(v_splat(1), v_add(v_splat(1), v_exp(v_neg(x)))); }
INLINE vec v_softplus(vec x) {
    return v_add(v_at_least(x, v_splat(0)), v_log1p(v_exp(v_neg(v_abs(x)))));
}

#else

/* Floats near 1.5 * 2^23 are whole, so adding this rounds to a whole n, and leaves the biased
   exponent of 2^n in the lowest bits. */
#define ROUNDER (0x1.8p23f + 127)
#define LOG2_E 1.44269502f
#define LN2 0.693147182f

/* ln 2 in two parts, such that x - n * LN2_HIGH is exact. */
#if FMA_IS_FUSED
#define LN2_HIGH LN2
#define LN2_LOW (-1.90465430e-9f)
#else
#define LN2_HIGH 0.693145752f
#define LN2_LOW 1.42860677e-6f
#endif

/* Polynomials, lowest coefficient first, in Estrin's form: its halves run side by side. */
INLINE vec v_linear(vec x, float c0, float c1) { return v_fma(x, v_splat(c1), v_splat(c0)); }

INLINE vec v_quadratic(vec x, float c0, float c1, float c2) {
    return v_fma(v_mul(x, x), v_splat(c2), v_linear(x, c0, c1));
}

INLINE vec v_cubic(vec x, float c0, float c1, float c2, float c3) {
    return v_fma(v_mul(x, x), v_linear(x, c2, c3), v_linear(x, c0, c1));
}

INLINE vec v_quartic(vec x, float c0, float c1, float c2, float c3, float c4) {
    return v_fma(v_mul(x, x), v_quadratic(x, c2, c3, c4), v_linear(x, c0, c1));
}

/* e^x - offset, for x in [-88, 89]. With x = n ln 2 + r, e^x = 2^n + 2^n (e^r - 1). */
INLINE vec v_exp_minus(vec x, float offset) {
    const vec rounded = v_linear(x, ROUNDER, LOG2_E);
    const vec n = v_sub(rounded, v_splat(ROUNDER));
    const vec r = v_fma(n, v_splat(-LN2_LOW), v_fma(n, v_splat(-LN2_HIGH), x));
    const vec series =
        v_quartic(r, 0.49999997f, 0.16666546f, 0.04166743f, 0.008366279f, 0.0013871127f);
    /* 2^128 is no float: scale by 2^127, and double afterwards. */
    const vec capped = v_at_most(rounded, v_splat(ROUNDER + 127));
    const vec power = v_shift_to_exponent(capped);
    const vec base = offset == 0 ? power : v_sub(power, v_splat(offset));
    const vec result = v_fma(power, v_fma(v_mul(r, r), series, r), base);
    return v_fma(result, v_sub(rounded, capped), result);
}

INLINE vec v_exp(vec x) { return v_exp_minus(v_clamp(x, -88, 89), 0); }
INLINE vec v_expm1(vec x) { return v_exp_minus(v_clamp(x, -88, 89), 1); }

/* With x = r - n ln 2 and the Pade form e^r = (even + odd) / (even - odd), the one division of
   1 / (1 + e^-x) serves for both. At -89, 2^n is infinite and the result 0. */
INLINE vec v_sigmoid(vec x) {
    const vec clamped = v_clamp(x, -89, 20);
    const vec rounded = v_linear(clamped, ROUNDER, -LOG2_E);
    const vec n = v_sub(rounded, v_splat(ROUNDER));
    const vec rough = v_fma(n, v_splat(LN2_HIGH), clamped);
    const vec r = v_fma(n, v_splat(LN2_LOW), rough);
    /* Where LN2_LOW is tiny, the square need not wait for it. */
    const vec square = FMA_IS_FUSED ? v_mul(rough, rough) : v_mul(r, r);
    const vec even = v_linear(square, 1, 0.1f), odd_over_r = v_linear(square, 0.5f, 1.0f / 120);
    const vec above = v_fma(r, odd_over_r, even), below = v_fnma(r, odd_over_r, even);
    return v_div(above, v_fma(v_shift_to_exponent(rounded), below, above));
}

#if FMA_IS_FUSED
/* x P(x^2) / Q(x^2), fitted up to 8.3. Beyond, it grows with x and the last clamp makes it 1.
   Rounding takes this to 3.99 ULP: the coefficients' common scale and last digits were searched
   for this very order of operations. After any change, check it on every float. */
INLINE vec v_tanh(vec x) {
    const vec square = v_at_most(v_mul(x, x), v_splat(69)), fourth = v_mul(square, square);
    const vec constant = v_splat(1.29747307f);
    const vec odd_low = v_fma(v_mul(x, square), v_splat(0.174216494f), v_mul(x, constant));
    const vec odd_high =
        v_fma(square, v_linear(square, 2.79427095e-5f, 1.90536014e-8f), v_splat(4.60722018e-3f));
    const vec even_low = v_fma(square, v_splat(0.606707454f), constant);
    const vec even_high =
        v_fma(square, v_linear(square, 4.38126037e-4f, 1.07826781e-6f), v_splat(3.3846762e-2f));
    const vec odd = v_fma(v_mul(x, fourth), odd_high, odd_low);
    return v_clamp(v_div(odd, v_fma(fourth, even_high, even_low)), -1, 1);
}
#else
/* With its products rounded too, the rational form would pass 4 ULP. */
INLINE vec v_tanh(vec x) {
    const vec grown = v_exp_minus(v_at_most(v_abs(v_add(x, x)), v_splat(20)), 1);
    return v_copy_sign(v_div(grown, v_add(grown, v_splat(2))), x);
}
#endif

/* log(1 + f) for f in [-0.5, 1]: 2 atanh(s) with s = f / (2 + f), where 2s = f - s f. */
INLINE vec v_log1p_near_zero(vec f) {
    const vec s = v_div(f, v_add(f, v_splat(2))), square = v_mul(s, s);
    const vec series = v_cubic(square, 0.6666641f, 0.4002174f, 0.2799847f, 0.2802769f);
    return v_fnma(s, v_fnma(square, series, f), f);
}

/* The n for which a positive, normal x is m * 2^n with m in [sqrt(1/2), sqrt(2)]. */
INLINE vec v_nearest_exponent(vec x) {
    return v_sub(v_exponent_field(v_mul(x, v_splat(1.41421354f))), v_splat(127));
}

/* That m, less one. */
INLINE vec v_fraction(vec x, vec n) {
    const vec exponent_bits = v_shift_to_exponent(v_add(n, v_splat(ROUNDER - 127)));
    return v_sub(v_subtract_bits(x, exponent_bits), v_splat(1));
}

/* log x, given as n ln 2 + log(1 + f) wherever x is positive and finite. */
INLINE vec v_log_from_parts(vec x, vec n, vec f) {
    const vec finite = v_fma(n, v_splat(LN2), v_log1p_near_zero(f));
    const vec positive = v_select(mask_less(x, v_splat(INFINITY)), finite, x);
    const vec other = v_select(mask_equal(x, v_splat(0)), v_splat(-INFINITY), v_splat(NAN));
    return v_select(mask_less(v_splat(0), x), positive, other);
}

INLINE vec v_log(vec x) {
    const lane_mask subnormal = mask_less(x, v_splat(FLT_MIN));
    const vec normal = v_select(subnormal, v_mul(x, v_splat(0x1p23f)), x);
    const vec n = v_nearest_exponent(normal);
    const vec exponent = v_select(subnormal, v_sub(n, v_splat(23)), n);
    return v_log_from_parts(x, exponent, v_fraction(normal, n));
}

INLINE vec v_log1p(vec x) {
    const vec sum = v_add(x, v_splat(1)), n = v_nearest_exponent(sum);
    /* What the sum rounded away goes back into the fraction, times 2^-n. */
    const vec lost = v_sub(x, v_sub(sum, v_splat(1)));
    const vec scale = v_shift_to_exponent(v_sub(v_splat(ROUNDER), v_at_most(n, v_splat(127))));
    return v_log_from_parts(sum, n, v_fma(lost, scale, v_fraction(sum, n)));
}

INLINE vec v_softplus(vec x) {
    const vec small = v_exp_minus(v_at_least(v_neg(v_abs(x)), v_splat(-88)), 0);
    return v_add(v_at_least(x, v_splat(0)), v_log1p_near_zero(small));
}

/* Below 1, x + x P(x^2). Above, 1 - e^Q(|x| - 1), which rounds to 1 from 4 on. */
INLINE vec v_erf(vec x) {
    const vec size = v_at_most(v_abs(x), v_splat(4));
    const vec square = v_mul(size, size), past = v_sub(size, v_splat(1));
    const vec inner_high =
        v_quartic(square, 0.11283579f, -0.026853347f, 0.005187162f, -0.0007997853f, 7.806903e-5f);
    const vec inner =
        v_fma(v_mul(square, square), inner_high, v_linear(square, 0.12837917f, -0.37612626f));
    const vec outer_high = v_cubic(past, -0.8432181f, -0.04104715f, 0.009046319f, -0.0011569681f);
    const vec outer = v_fma(v_mul(past, past), outer_high, v_linear(past, -1.8496056f, -2.63896f));
    const vec far = v_sub(v_splat(1), v_exp_minus(outer, 0));
    return v_copy_sign(v_select(mask_less(size, v_splat(1)), v_fma(size, inner, size), far), x);
}

#endif
