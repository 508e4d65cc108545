/* A request and two arrays as jobs. */

/* A shorter call keeps the interpreter's lock. */
#define BYTES_UNDER_LOCK ((int64_t)1 << 17)
/* A border with more periods is copied from itself. */
enum { MOST_PERIODS = 4 };

static side side_of(const pad_side *given) {
    const side result = {given->width, borders[given->border].read, given->data, given->order};
    return result;
}

/* Fills in the job's axes, as `order` lists them if there is one. Returns 0 if the shapes do not
   fit the request. */
static int describe(job *work, const pad_request *request, const numpy_array *plain,
                    const numpy_array *padded, const int *order) {
    if (plain->rank != request->rank || padded->rank != request->rank) return 0;
    work->rank = request->rank, work->element_bytes = request->element_bytes;
    work->shared_axis = -1;
    for (int k = 0; k < request->rank; k++) {
        const int a = order ? order[k] : k;
        dimension *axis = &work->axes[k];
        axis->length = plain->shape[a];
        axis->plain_stride = plain->strides[a], axis->padded_stride = padded->strides[a];
        axis->before = side_of(&request->sides[2 * a]);
        axis->after = side_of(&request->sides[2 * a + 1]);
        if (axis->length > LARGEST / 2 || padded_length(axis) != padded->shape[a]) return 0;
    }
    if (request->rank == 0) {
        const dimension single = {.length = 1};
        work->axes[work->rank++] = single;
    }
    return 1;
}

/* The axes in the order in which the array lies in memory. */
static void sort_axes(const numpy_array *array, int *order) {
    for (int a = 0; a < array->rank; a++) {
        int k = a;
        for (; k > 0 && magnitude(array->strides[a]) > magnitude(array->strides[order[k - 1]]); k--)
            order[k] = order[k - 1];
        order[k] = a;
    }
}

/* What is left of a border once its first period is written. */
typedef struct {
    int64_t period, rest;
} repetition;

/* Narrows a border of many periods to one. */
static repetition fold(const dimension *axis, side *edge, int border) {
    const int64_t seen = least(edge->width, padded_length(axis)), n = axis->length;
    repetition result = {0, 0};
    if (seen <= MOST_PERIODS || !borders[border].period) return result;
    result.period = borders[border].period(n, -least(0, axis->before.width), n + least(0, axis->after.width));
    if (result.period > 0 && seen > MOST_PERIODS * result.period) result.rest = seen - result.period;
    edge->width -= result.rest;
    return result;
}

/* `work` has no borders, and its axes span what is written so far. Extends that along axis `a`,
   backwards if `sign` is -1, by copies that double in length. */
static void unfold(crew by, job *work, int a, int sign, repetition border) {
    dimension *const axis = &work->axes[a];
    char *const start = work->destination;
    const int64_t length = axis->length, stride = axis->padded_stride;
    for (int64_t done = 0; done < border.rest; done += axis->length) {
        const int64_t written = border.period + done;
        axis->length = least(written, border.rest - done);
        work->destination = start + (sign < 0 ? -done - axis->length : length + done) * stride;
        work->source = work->destination - sign * written * stride;
        copy_by(by, work);
    }
    axis->length = length + border.rest;
    work->destination = sign < 0 ? start - border.rest * stride : start;
}

/* These two return 0, having written nothing, if the shapes do not fit the request or a border
   reads outside its axis. They return RAISED if a signal's handler has raised an exception. */

static int run_forward(const pad_request *request, const numpy_array *plain, const numpy_array *padded) {
    dimension axes[MOST_AXES];
    repetition repeated[2 * MOST_AXES];
    int order[MOST_AXES], is_done, is_folded = 0;
    job work = {.axes = axes, .source = plain->data, .destination = padded->data};
    crew by = {*host->is_forked ? 1 : request->threads, NULL};
    watch watcher;
    sort_axes(padded, order);
    if (!describe(&work, request, plain, padded, order)) return 0;
    const int64_t bytes = padded_bytes(&work);
    for (int a = 0; bytes && a < request->rank; a++) {
        const pad_side *const sides = &request->sides[2 * order[a]];
        repeated[2 * a] = fold(&axes[a], &axes[a].before, sides[0].border);
        repeated[2 * a + 1] = fold(&axes[a], &axes[a].after, sides[1].border);
        work.destination += repeated[2 * a].rest * axes[a].padded_stride;
        is_folded |= repeated[2 * a].rest || repeated[2 * a + 1].rest;
    }
    if (bytes > BYTES_UNDER_LOCK) watcher = unlock(), by.watcher = &watcher;
    is_done = (!is_folded && shuffle_by(by, &work)) || copy_by(by, &work);
    for (int a = 0; is_done && is_folded && a < work.rank; a++) {
        const dimension written = {.length = padded_length(&axes[a]), .plain_stride = axes[a].padded_stride,
                                   .padded_stride = axes[a].padded_stride};
        axes[a] = written;
    }
    for (int k = 2 * work.rank - 1; is_done && is_folded && k >= 0; k--)
        unfold(by, &work, k / 2, k % 2 ? 1 : -1, repeated[k]);
    return by.watcher && !lock(&watcher) ? RAISED : is_done;
}

/* For aligned elements of float or double. */
static int run_adjoint(const pad_request *request, const numpy_array *plain, const numpy_array *padded) {
    dimension axes[MOST_AXES], opposite_axes[MOST_AXES];
    job sums = {.visit = request->element_bytes == 4 ? add_float_box : add_double_box,
                .axes = axes, .source = padded->data, .destination = plain->data};
    frame rows;
    watch watcher;
    const crew by = {*host->is_forked ? 1 : request->threads, &watcher};
    if (!describe(&sums, request, plain, padded, NULL) || !prepare(&sums)) return 0;
    const job inside = opposite(&sums, opposite_axes, &rows);
    watcher = unlock();
    perform_by(by, &inside, 0);
    perform_by(by, &sums, 1);
    return lock(&watcher) ? 1 : RAISED;
}
