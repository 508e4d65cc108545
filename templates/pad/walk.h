/* Cuts a padded array into boxes. Along each of its axes a box reads the plain array at one step,
   so it is a strided copy. Boxes are visited a cache-sized block of the padded array at a time. */

/* The indices read from position `i` on. The axis has `n` elements, and keeps `start` to `stop`. */
typedef line border_function(int64_t i, int64_t n, int64_t start, int64_t stop, const void *data);

typedef struct {
    int64_t width;           /* a negative one crops */
    border_function *border; /* NULL for a constant */
    const void *data;        /* one element for a constant, or else the border's own */
    int order;               /* where two constants meet, the higher order wins */
} side;

/* `count` positions that read the indices first, first + step, and so on. */
typedef struct {
    int64_t count, first, step;
    const side *by; /* NULL inside the plain array */
} stretch;

enum { REMEMBERED = 5, BLOCK_BYTES = 65536, LINE_BYTES = 64, LONG_ROW = 2048, TILE = 32 };

typedef struct {
    int64_t length; /* in the plain array */
    ptrdiff_t plain_stride, padded_stride;
    side before, after;
    /* The rest is set by `prepare`. */
    int64_t chunk; /* the most positions in one box */
    stretch stretches[REMEMBERED];
} dimension;

typedef struct {
    int64_t count;
    ptrdiff_t plain, padded; /* bytes from each element to the next */
} loop;

typedef struct {
    ptrdiff_t plain, padded; /* the offsets of the first element */
    const side *constant;    /* the one that fills the box, if any */
    int is_inside;
} box;

/* Runs the two innermost of `loops`, and knows what `detail` points to. */
typedef void mover(char *to, const char *from, const loop *loops, const void *detail);

typedef struct job job;
typedef void visitor(const job *work, const box *at, const loop *loops);
struct job {
    visitor *visit;
    visitor *visit_rows; /* if set, takes boxes that span the last axis and are not constant */
    const void *rows;    /* what a visitor knows of that axis */
    mover *move_rows;    /* if set, copies dense pieces of at least LONG_ROW bytes */
    const char *source;
    char *destination;
    ptrdiff_t element_bytes;
    dimension *axes;
    int rank, is_empty;
    int shared_axis; /* this job covers share_start to share_stop of it; -1 covers everything */
    int64_t share_start, share_stop;
};

static inline int64_t padded_length(const dimension *axis) {
    return axis->before.width + axis->length + axis->after.width;
}

/* The stretch that starts at index `at` of the padded axis; of no positions if there is none. */
static stretch stretch_at(const dimension *axis, int64_t at) {
    const int64_t n = axis->length, i = at - axis->before.width, end = n + axis->after.width;
    stretch result = {0, 0, 0, NULL};
    result.count = (i < 0 ? least(0, end) : i < n ? least(n, end) : end) - i;
    if (i >= 0 && i < n) {
        result.first = i, result.step = 1;
        return result;
    }
    result.by = i < 0 ? &axis->before : &axis->after;
    if (result.by->border) {
        const int64_t start = -least(0, axis->before.width), stop = least(n, end);
        const line index = result.by->border(i, n, start, stop, result.by->data);
        const int64_t room = index.slope > 0 ? n - 1 - index.value : index.value;
        result.count = index.value < 0 || index.value >= n ? 0 : least(result.count, index.reach);
        if (index.slope) result.count = least(result.count, room / magnitude(index.slope) + 1);
        result.first = index.value, result.step = result.count > 1 ? index.slope : 0;
    }
    return result;
}

/* Checks every border and sizes the boxes. Returns 0 if a border reads outside its axis. */
static int prepare(job *work) {
    int64_t slab = work->element_bytes;
    int is_empty = 0, is_transposed = 0;
    for (int a = 0; a < work->rank; a++) is_empty |= padded_length(&work->axes[a]) == 0;
    for (int a = work->rank - 1; a >= 0; a--) {
        dimension *axis = &work->axes[a];
        const int64_t length = padded_length(axis);
        int64_t at = 0;
        /* With nothing to write, the axis may be of any length: its start stands for the rest. */
        for (int64_t k = 0; at < length && (k < REMEMBERED || !is_empty); k++) {
            const stretch next = stretch_at(axis, at);
            if (next.count == 0) return 0;
            if (k < REMEMBERED) axis->stretches[k] = next;
            at += next.count;
        }
        axis->chunk = a == work->rank - 1 ? LARGEST : slab < BLOCK_BYTES ? BLOCK_BYTES / slab : 1;
        /* In a transposed array, a box must take several elements from each line that it reads. */
        if (magnitude(axis->plain_stride) >= LINE_BYTES) is_transposed |= axis->length > 1;
        else if (is_transposed && axis->chunk < TILE) axis->chunk = TILE;
        slab *= is_empty ? 1 : length;
    }
    work->is_empty = is_empty;
    return 1;
}

/* Whether a constant from an outer axis goes on through this side's border. */
static inline int yields_to(const side *edge, const side *constant) {
    return edge->border || edge->width <= 0 || edge->order < constant->order ||
           edge->data == constant->data;
}

static void walk(const job *work, int a, const box *outer, loop *loops) {
    const dimension *axis = &work->axes[a];
    const int64_t start = a == work->shared_axis ? work->share_start : 0;
    const int64_t stop = a == work->shared_axis ? work->share_stop : padded_length(axis);
    const int is_flat = outer->constant && yields_to(&axis->before, outer->constant) &&
                        yields_to(&axis->after, outer->constant);
    const stretch whole = {stop, 0, 0, NULL};
    if (a + 1 == work->rank && work->visit_rows && !outer->constant && a != work->shared_axis) {
        work->visit_rows(work, outer, loops);
        return;
    }
    for (int64_t at = 0, k = 0; at < stop; k++) {
        const stretch next =
            is_flat ? whole : k < REMEMBERED ? axis->stretches[k] : stretch_at(axis, at);
        const int64_t end = least(at + next.count, stop);
        box inner = *outer;
        inner.is_inside &= !next.by;
        if (next.by && !next.by->border &&
            (!inner.constant || inner.constant->order < next.by->order))
            inner.constant = next.by;
        loops[a].plain = (ptrdiff_t)(next.step * axis->plain_stride);
        loops[a].padded = axis->padded_stride;
        for (int64_t from = at < start ? start : at; from < end; from += axis->chunk) {
            const int64_t index = next.first + (from - at) * next.step;
            loops[a].count = least(axis->chunk, end - from);
            inner.plain = outer->plain + (ptrdiff_t)(index * axis->plain_stride);
            inner.padded = outer->padded + (ptrdiff_t)(from * axis->padded_stride);
            if (a + 1 < work->rank) walk(work, a + 1, &inner, loops);
            else work->visit(work, &inner, loops);
        }
        at += next.count;
    }
}

/* Does a job that `prepare` has accepted. */
static void perform(const job *work) {
    const box whole = {0, 0, NULL, 1};
    loop loops[MOST_AXES];
    if (!work->is_empty) walk(work, 0, &whole, loops);
}

/* The same elements in the same order by the fewest loops, innermost first, then loops of one. */
static inline int coalesce(const loop *loops, int rank, int is_constant, loop *fewer) {
    const loop once = {1, 0, 0};
    int count = 0;
    for (int a = rank - 1; a >= 0; a--) {
        loop next = loops[a], *last = &fewer[count ? count - 1 : 0];
        if (next.count == 1) continue;
        if (is_constant) next.plain = 0;
        if (count && next.plain == last->plain * last->count &&
            next.padded == last->padded * last->count)
            last->count *= next.count;
        else
            fewer[count++] = next;
    }
    fewer[count] = fewer[count + 1] = once;
    return count;
}

/* Runs all `count` loops. The adjoint writes to the plain array, and a pad to the padded one. */
static void repeat(mover *move, char *to, const char *from, const loop *loops, int count,
                   const void *detail, int is_adjoint) {
    if (count <= 2) {
        move(to, from, loops, detail);
        return;
    }
    for (int64_t k = 0; k < loops[count - 1].count; k++) {
        const int64_t plain = k * loops[count - 1].plain, padded = k * loops[count - 1].padded;
        repeat(move, to + (is_adjoint ? plain : padded), from + (is_adjoint ? padded : plain),
               loops, count - 1, detail, is_adjoint);
    }
}
