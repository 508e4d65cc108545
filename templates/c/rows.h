/* Sequences go through a call in groups, longest first, so that at any step the unfinished ones
   are the first few. A sweep copies a chunk of their steps into dense rows, works there, and
   copies the results out. Only a product that reads an input in place also knows of layouts,
   strides and lengths. */

typedef struct {
    const cell_call *call;
    ptrdiff_t count;
    int64_t sequence[GROUP_ROWS], length[GROUP_ROWS]; /* of each slot */
    real *carried; /* what sweeps leave for later ones */
    int team;      /* threads that may divide one product, or one phase's sweeps */
    int status;
} group;

typedef struct {
    ptrdiff_t rows, steps;
    ptrdiff_t first[CHUNK_ROWS + 1]; /* the first row of each step */
    int64_t step[CHUNK_ROWS];        /* of each row */
    int slot[CHUNK_ROWS];            /* of each row */
    int64_t done;                    /* steps in this chunk and those before it */
    unsigned turn;                   /* counts chunks across calls, so that products alternate */
} chunk;

INLINE void join_group(group *g, int64_t sequence) {
    const int64_t length = g->call->lengths ? g->call->lengths[sequence] : g->call->steps;
    ptrdiff_t slot = g->count++;
    for (; GROUP_ROWS > 1 && slot > 0 && g->length[slot - 1] < length; slot--) {
        g->sequence[slot] = g->sequence[slot - 1];
        g->length[slot] = g->length[slot - 1];
    }
    g->sequence[slot] = sequence;
    g->length[slot] = length;
}

/* One row for each sequence. */
INLINE void whole_group(chunk *c, const group *g) {
    c->rows = g->count;
    c->steps = 1;
    c->first[0] = 0;
    c->first[1] = g->count;
    for (int slot = 0; slot < g->count; slot++) {
        c->step[slot] = 0;
        c->slot[slot] = slot;
    }
}

/* Moves on to as many steps as fit, in the order in which they are computed. */
INLINE int next_chunk(chunk *c, const group *g, int reverse) {
    const int64_t longest = g->length[0];
    int64_t done = c->done;
    ptrdiff_t rows = 0, steps = 0;
    for (; g->count == 1 && done < longest && rows < CHUNK_ROWS; done++, rows++) { /* the same, quicker */
        c->first[steps++] = rows;
        c->step[rows] = reverse ? longest - 1 - done : done;
        c->slot[rows] = 0;
    }
    for (; done < longest; done++) {
        const int64_t step = reverse ? longest - 1 - done : done;
        ptrdiff_t active = g->count;
        while (GROUP_ROWS > 1 && g->length[active - 1] <= step) active--;
        if (rows + active > CHUNK_ROWS) break;
        c->first[steps++] = rows;
        for (int slot = 0; slot < active; slot++, rows++) {
            c->step[rows] = step;
            c->slot[rows] = slot;
        }
    }
    c->first[steps] = c->rows = rows;
    c->steps = steps;
    c->done = done;
    c->turn += rows > 0;
    return rows > 0;
}

INLINE int is_reversed(const chunk *c) { return c->step[0] > c->step[c->rows - 1]; }

INLINE void copy_reals(real *to, const real *from, ptrdiff_t size) {
    ptrdiff_t k = 0;
    for (; k + LANES <= size; k += LANES) v_store(to + k, v_load(from + k));
    if (k < size) v_store_first(to + k, v_load_first(from + k, (int)(size - k)), (int)(size - k));
}

INLINE void fill_reals(real *to, real value, ptrdiff_t size) {
    for (ptrdiff_t k = 0; k < size; k += LANES) v_store(to + k, v_splat(value));
}

enum { HOLDS_REAL, HOLDS_INT, HOLDS_BOOL };

/* One side of a copy: the caller's array, or a value carried between sweeps. */
typedef struct {
    cell_array array;
    ptrdiff_t start;
    int holds, is_by_slot;
} outside;

INLINE outside argument(const group *g, int position, int holds, ptrdiff_t layer, ptrdiff_t offset) {
    const cell_array array = g->call->arrays[position];
    const outside result = {array, layer * array.layer + offset * array.feature, holds, 0};
    return result;
}

INLINE outside carried(const group *g, ptrdiff_t offset, ptrdiff_t size) {
    const ptrdiff_t rows = (ptrdiff_t)g->call->steps * g->count;
    const outside result = {{g->carried, 0, g->count * size, size, 1}, offset * rows, HOLDS_REAL, 1};
    return result;
}

INLINE ptrdiff_t locate(outside o, const group *g, const chunk *c, ptrdiff_t row) {
    const int64_t sequence = o.is_by_slot ? c->slot[row] : g->sequence[c->slot[row]];
    return o.start + (ptrdiff_t)(c->step[row] * o.array.step + sequence * o.array.sequence);
}

/* What a gradient needs of a row. The array is dense, so stages use it in place. */
INLINE real *tape_row(const group *g, const chunk *c, int position, ptrdiff_t row) {
    const outside tape = argument(g, position, HOLDS_REAL, 0, 0);
    return (real *)tape.array.data + locate(tape, g, c, row);
}

INLINE ptrdiff_t tape_bytes_to_next(const group *g, const chunk *c, int position, ptrdiff_t row) {
    const ptrdiff_t next = row + 1 < c->rows ? row + 1 : row;
    return (tape_row(g, c, position, next) - tape_row(g, c, position, row)) * (ptrdiff_t)sizeof(real);
}

/* Integers are kept as reals, which are exact up to this. */
#define LARGEST_INTEGER 16777216

INLINE real read_element(outside o, ptrdiff_t at, int *status) {
    if (o.holds == HOLDS_INT) {
        const int64_t value = ((const int64_t *)o.array.data)[at];
        if (value < -LARGEST_INTEGER || value > LARGEST_INTEGER) *status = CELL_BAD_INDEX;
        return (real)(int32_t)value;
    }
    if (o.holds == HOLDS_BOOL) return (real)(((const unsigned char *)o.array.data)[at] != 0);
    return ((const real *)o.array.data)[at];
}

INLINE void write_element(outside o, ptrdiff_t at, real value, int *status) {
    if (o.holds == HOLDS_INT) {
        const int fits = value >= -LARGEST_INTEGER && value <= LARGEST_INTEGER;
        if (!fits) *status = CELL_BAD_INDEX;
        ((int64_t *)o.array.data)[at] = fits ? (int32_t)value : 0;
    } else if (o.holds == HOLDS_BOOL) {
        ((unsigned char *)o.array.data)[at] = value != 0;
    } else {
        ((real *)o.array.data)[at] = value;
    }
}

INLINE int is_dense(outside o, ptrdiff_t size) {
    return o.holds == HOLDS_REAL && (size == 1 || o.array.feature == 1);
}

/* Copies LANES features of up to LANES steps, which lie side by side outside. */
INLINE void copy_square(real *buffer, const ptrdiff_t *rows, real *array, ptrdiff_t feature,
                        int steps, int is_inward) {
    vec square[LANES];
    UNROLL_LANES
    for (int k = 0; k < LANES; k++)
        square[k] = is_inward ? v_load_first(array + k * feature, steps) : v_load(buffer + rows[k]);
    v_transpose(square);
    UNROLL_LANES
    for (int k = 0; k < LANES; k++)
        if (is_inward)
            v_store(buffer + rows[LANES - 1 - k], square[LANES - 1 - k]); /* spare ones first */
        else
            v_store_first(array + k * feature, square[k], steps);
}

/* Copies whole vectors of features where time is the last axis. */
INLINE void copy_transposed(real *buffer, ptrdiff_t stride, ptrdiff_t size, outside o,
                            const group *g, const chunk *c, int is_inward) {
    const int reverse = is_reversed(c);
    for (ptrdiff_t slot = 0; slot < g->count; slot++)
        for (ptrdiff_t k = 0; k < c->steps; k += LANES) {
            ptrdiff_t rows[LANES], at = 0;
            int steps = 0;
            for (; steps < LANES && k + steps < c->steps; steps++) {
                const ptrdiff_t *const first = c->first + (reverse ? c->steps - 1 - k - steps : k + steps);
                if (first[0] + slot >= first[1]) break;
                if (steps == 0) at = locate(o, g, c, first[0] + slot);
                rows[steps] = (first[0] + slot) * stride;
            }
            if (steps == 0) break;
            for (int spare = steps; spare < LANES; spare++) rows[spare] = rows[0];
            for (ptrdiff_t f = 0; f < size; f += LANES)
                copy_square(buffer + f, rows, (real *)o.array.data + at + f * o.array.feature,
                            o.array.feature, steps, is_inward);
        }
}

NOINLINE void copy_elements(real *buffer, ptrdiff_t stride, ptrdiff_t size, outside o, group *g,
                            const chunk *c, int is_inward) {
    const int has_time_last = LANES > 1 && o.holds == HOLDS_REAL && o.array.step == 1;
    const ptrdiff_t done = has_time_last ? size / LANES * LANES : 0;
    if (done && is_inward) copy_transposed(buffer, stride, done, o, g, c, 1);
    if (done && !is_inward) copy_transposed(buffer, stride, done, o, g, c, 0);
    for (ptrdiff_t row = 0; row < c->rows; row++) {
        const ptrdiff_t at = locate(o, g, c, row);
        for (ptrdiff_t k = done; k < size; k++)
            if (is_inward)
                buffer[row * stride + k] = read_element(o, at + k * o.array.feature, &g->status);
            else
                write_element(o, at + k * o.array.feature, buffer[row * stride + k], &g->status);
    }
}

INLINE void fill_rows(real *to, ptrdiff_t stride, ptrdiff_t size, real value, ptrdiff_t rows) {
    for (ptrdiff_t row = 0; row < rows; row++) fill_reals(to + row * stride, value, size);
}

INLINE ptrdiff_t step_stride(outside o, const chunk *c) {
    return is_reversed(c) ? -o.array.step : o.array.step;
}

INLINE void copy_steps(real *to, ptrdiff_t to_stride, const real *from, ptrdiff_t from_stride, ptrdiff_t size, ptrdiff_t rows) {
    for (ptrdiff_t row = 0; row < rows; row++) copy_reals(to + row * to_stride, from + row * from_stride, size);
}

INLINE void gather(real *to, ptrdiff_t stride, ptrdiff_t size, outside from, real absent, group *g,
                   const chunk *c) {
    const ptrdiff_t rows = c->rows;
    if (!from.array.data)
        fill_rows(to, stride, size, absent, rows);
    else if (!is_dense(from, size))
        copy_elements(to, stride, size, from, g, c, 1);
    else if (g->count == 1)
        copy_steps(to, stride, (const real *)from.array.data + locate(from, g, c, 0), step_stride(from, c), size, rows);
    else
        for (ptrdiff_t row = 0; row < rows; row++)
            copy_reals(to + row * stride, (const real *)from.array.data + locate(from, g, c, row), size);
}

INLINE void scatter(real *from, ptrdiff_t stride, ptrdiff_t size, outside to, group *g,
                    const chunk *c) {
    const ptrdiff_t rows = c->rows;
    if (!to.array.data) return;
    if (!is_dense(to, size))
        copy_elements(from, stride, size, to, g, c, 0);
    else if (g->count == 1)
        copy_steps((real *)to.array.data + locate(to, g, c, 0), step_stride(to, c), from, stride, size, rows);
    else
        for (ptrdiff_t row = 0; row < rows; row++)
            copy_reals((real *)to.array.data + locate(to, g, c, row), from + row * stride, size);
}

/* Zeroes an output past the end of each sequence. */
NOINLINE void clear_padding(outside to, ptrdiff_t size, group *g) {
    for (ptrdiff_t slot = 0; to.array.data && slot < g->count; slot++)
        for (int64_t step = g->length[slot]; step < g->call->steps; step++) {
            const ptrdiff_t at = (ptrdiff_t)(step * to.array.step + g->sequence[slot] * to.array.sequence);
            if (is_dense(to, size))
                memset((real *)to.array.data + at, 0, (size_t)size * sizeof(real));
            else
                for (ptrdiff_t k = 0; k < size; k++)
                    write_element(to, at + k * to.array.feature, 0, &g->status);
        }
}

/* An index outside its table reads row 0, and fails the call. */
INLINE ptrdiff_t checked_index(const real *index, ptrdiff_t bound, int *status) {
    if (*index >= 0 && *index < (real)bound) return (ptrdiff_t)*index;
    *status = CELL_BAD_INDEX;
    return 0;
}

/* Fails the call if one of the first `count` lanes may have been rounded. */
INLINE vec v_checked_integer(vec v, int count, int *status) {
    const vec is_exact = v_less(v_abs(v), v_splat((real)(REAL_IS_DOUBLE ? 0x1p53 : 0x1p24)));
    if (v_sum_lanes(v_keep_first(is_exact, count, 0)) != (real)count) *status = CELL_BAD_INDEX;
    return v;
}

/* Clang would lift a loop's loads of weights out of it, only to spill them to a misaligned stack. */
INLINE const void *unhoisted(const void *p) {
#if defined(__clang__)
    __asm__ __volatile__("" : "+r"(p));
#endif
    return p;
}

INLINE void add_reals(real *to, const real *from, ptrdiff_t size) {
    ptrdiff_t k = 0;
    for (; k + LANES <= size; k += LANES) v_store(to + k, v_add(v_load(to + k), v_load(from + k)));
    if (k < size) v_store_first(to + k, v_add(v_load_first(to + k, (int)(size - k)), v_load(from + k)), (int)(size - k));
}

/* Runs a phase's two sweeps, side by side if there is a team. Their products then stay whole. */
INLINE void run_directions(group *g, cell_task both, void *argument) {
    const int team = g->team;
    g->team = 1;
    if (team > 1)
        g->call->launch(2, both, argument);
    else
        both(argument, 0, 1);
    g->team = team;
}
