/* Borders are computed on lines: an integer at one position, how it changes from each position to
   the next, and for how many positions that holds. One evaluation so yields a whole run of indices.
   A reach of 0 marks a division by zero or an overflow. */

typedef struct {
    int64_t value, slope, reach;
} line;

#define LARGEST ((int64_t)1 << 61)

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int64_t magnitude(int64_t a) { return a < 0 ? -a : a; }

static inline line make_line(int64_t value, int64_t slope, int64_t reach) {
    const line undefined = {0, 0, 0}, result = {value, slope, reach};
    return magnitude(value) > LARGEST || magnitude(slope) > LARGEST ? undefined : result;
}

static inline line level(int64_t value) { return make_line(value, 0, LARGEST); }

static inline line line_add(line a, line b) {
    return make_line(a.value + b.value, a.slope + b.slope, least(a.reach, b.reach));
}

static inline line line_sub(line a, line b) {
    return make_line(a.value - b.value, a.slope - b.slope, least(a.reach, b.reach));
}

/* Past LARGEST if the product is. */
static inline int64_t product(int64_t a, int64_t b) {
    const int is_small = (magnitude(a) | magnitude(b)) >> 30 == 0;
    return is_small || b == 0 || magnitude(a) <= LARGEST / magnitude(b) ? a * b : LARGEST + 1;
}

static inline line line_mul(line a, line b) {
    const int64_t reach = least(least(a.reach, b.reach), a.slope && b.slope ? 1 : LARGEST);
    const int64_t slope = a.slope ? product(a.slope, b.value) : product(a.value, b.slope);
    return make_line(product(a.value, b.value), slope, reach);
}

static inline line line_floor_div(line a, line b) {
    const int64_t sign = b.value < 0 ? -1 : 1, divisor = sign * b.value, slope = sign * a.slope;
    const int64_t reach = least(least(a.reach, b.reach), b.slope ? 1 : LARGEST);
    int64_t quotient, rest;
    if (divisor == 0) return make_line(0, 0, 0);
    quotient = sign * a.value / divisor, rest = sign * a.value % divisor;
    if (rest < 0) quotient -= 1, rest += divisor;
    if (slope == 0 || divisor == 1) return make_line(quotient, slope, reach);
    rest = slope > 0 ? divisor - 1 - rest : rest;
    return make_line(quotient, 0, least(reach, rest / magnitude(slope) + 1));
}

static inline line line_less(line a, line b) {
    const line gap = line_sub(a, b);
    const int holds = gap.value < 0, is_closing = holds ? gap.slope > 0 : gap.slope < 0;
    const int64_t room = holds ? -gap.value - 1 : gap.value;
    const int64_t reach = is_closing ? room / magnitude(gap.slope) + 1 : LARGEST;
    return make_line(holds, 0, least(gap.reach, reach));
}

static inline line line_where(line condition, line chosen, line other) {
    line result = condition.value ? chosen : other;
    result.reach =
        least(result.reach, condition.slope ? least(condition.reach, 1) : condition.reach);
    return result;
}
