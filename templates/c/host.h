/* The entry points for Python. They take NumPy's arrays as they are, and refuse any that is not
   exactly as declared; Python then converts it, or says what is wrong. */

enum { KNOWN_NONE, KNOWN_NDARRAY, KNOWN_DTYPES };
enum { LAYOUT_TNC, LAYOUT_NTC, LAYOUT_NCT };

static const ptrdiff_t element_bytes[] = {sizeof(real), sizeof(int64_t), 1};

/* The bytes that an array spans. */
typedef struct {
    const char *start, *stop;
} extent;

typedef struct {
    const numpy_array *array;
    ptrdiff_t bytes;
    ptrdiff_t below, above; /* how far the axes so far reach from the first element */
    int axis;
} axis_reader;

/* The stride of the next axis. Fails if that axis has another size. */
INLINE int next_axis(axis_reader *reader, int64_t size, ptrdiff_t *stride) {
    const int axis = reader->axis++;
    const ptrdiff_t bytes = reader->array->strides[axis], reach = (ptrdiff_t)(size - 1) * bytes;
    if (reader->array->shape[axis] != size) return 0;
    if (reach < 0) reader->below += reach; else reader->above += reach;
    *stride = bytes / reader->bytes;
    return 1;
}

INLINE int accept(const host_form *form, const declaration *wanted, uintptr_t object,
                  cell_array *to, extent *span) {
    const numpy_array *const array = as_numpy_array(object, form->header_bytes, form->known[KNOWN_NDARRAY]);
    const int flags = NUMPY_ALIGNED | (wanted->is_written ? NUMPY_WRITEABLE : 0);
    const int has_time = wanted->has_time && form->has_time, has_batch = wanted->has_batch && form->has_batch;
    const int is_empty = !form->batch || (has_time && !form->steps);
    const int layout = wanted->follows_layout ? form->layout : LAYOUT_TNC;
    const int rank = (wanted->layers != 0) + has_time + has_batch + wanted->rank;
    axis_reader reader = {array, element_bytes[wanted->holds], 0, 0, 0};
    ptrdiff_t last = 0, stride;
    int has_elements = !(has_batch && !form->batch) && !(has_time && !form->steps);
    *to = (cell_array){NULL, 0, 0, 0, 1};
    *span = (extent){NULL, NULL};
    if (object == form->known[KNOWN_NONE]) return wanted->is_optional;
    if (!array || (uintptr_t)array->dtype != form->known[KNOWN_DTYPES + wanted->holds] ||
        array->rank != rank || (array->flags & flags) != flags ||
        (wanted->layers && !next_axis(&reader, wanted->layers, &to->layer)) ||
        (has_time && layout == LAYOUT_TNC && !next_axis(&reader, form->steps, &to->step)) ||
        (has_batch && !next_axis(&reader, form->batch, &to->sequence)) ||
        (has_time && layout == LAYOUT_NTC && !next_axis(&reader, form->steps, &to->step)))
        return 0;
    /* The elements of one value must be one stride apart. */
    for (int axis = 0, seen = 0; axis < wanted->rank; axis++) {
        if (!next_axis(&reader, wanted->shape[axis], &stride)) return 0;
        has_elements &= wanted->shape[axis] != 0;
        if (wanted->shape[axis] == 1) continue;
        if (seen++ && last != stride * wanted->shape[axis] && !is_empty) return 0;
        to->feature = last = stride;
    }
    if (has_time && layout == LAYOUT_NCT && !next_axis(&reader, form->steps, &to->step)) return 0;
    to->data = array->data;
    if (has_elements) *span = (extent){array->data + reader.below, array->data + reader.above + reader.bytes};
    return wanted->follows_layout || to->feature == 1 || is_empty;
}

INLINE int accept_all(const host_form *form, const uintptr_t *objects, cell_array *arrays) {
    extent spans[ARGUMENTS];
    int overlaps = 0;
    UNROLL_LANES
    for (int k = 0; k < ARGUMENTS; k++)
        if (!accept(form, &declarations[k], objects[k], &arrays[k], &spans[k])) return 0;
    for (int k = FIRST_WRITTEN; k < ARGUMENTS; k++)
        for (int other = 0; other < k; other++)
            overlaps |= (spans[k].start < spans[other].stop) & (spans[other].start < spans[k].stop);
    return !overlaps;
}

/* Workspace: a block that starts with its own size. One is kept for the next call. */
#define LARGEST_KEPT_WORKSPACE ((size_t)64 << 20)

static void *take_workspace(void **spare, size_t bytes) {
    size_t *block = __atomic_exchange_n(spare, NULL, __ATOMIC_ACQ_REL);
    if (block && *block >= bytes) return block;
    free(block);
    block = calloc(bytes + 128, 1);
    if (!block) return NULL;
    prefer_huge_pages(block, bytes);
    *block = bytes;
    return block;
}

static void return_workspace(void **spare, size_t *block) {
    free(*block > LARGEST_KEPT_WORKSPACE ? block : __atomic_exchange_n(spare, block, __ATOMIC_ACQ_REL));
}

void host_release(void **spare_workspace) { free(*spare_workspace); }

size_t host_weights_size(void) { return sizeof(packed_weights); }

int host_pack(const uintptr_t *params, void *weights) {
    staging *const temporary = calloc(1, sizeof(staging));
    const int status = temporary ? cell_pack((const real *const *)params, weights, temporary) : HOST_NO_MEMORY;
    free(temporary);
    return status;
}

typedef struct {
    cell_call call;
    watch *watcher;
} watched_call;

/* About a twentieth of a second. */
#define CHUNKS_BETWEEN_LOOKS (unsigned)(150000000 / ((int64_t)STEP_COST * CHUNK_ROWS) + 1)

INLINE int is_interrupted(const cell_call *call, unsigned turn) {
    watch *const watcher = ((const watched_call *)call)->watcher;
    if (!watcher) return 0;
    if (turn % CHUNKS_BETWEEN_LOOKS == 0) look_for_signals(watcher);
    return __atomic_load_n(&watcher->is_stopped, __ATOMIC_RELAXED);
}

static int run_arrays(const host_form *form, const int64_t *lengths, const cell_array *arrays,
                      watch *watcher) {
    const int threads = *form->is_forked ? 1 : form->threads;
    watched_call w = {{form->steps, form->batch, lengths, arrays, form->weights, NULL, threads, launch}, watcher};
    void *const block = take_workspace(form->spare_workspace, cell_workspace_size(&w.call));
    int status;
    if (!block) return HOST_NO_MEMORY;
    w.call.workspace = (void *)(((uintptr_t)block + 127) / 64 * 64);
    status = cell_run(&w.call);
    return_workspace(form->spare_workspace, block);
    return status;
}

/* `objects` are the lengths, then the arguments. */
static int run_objects(const host_form *form, const uintptr_t *objects, watch *watcher) {
    cell_array arrays[ARGUMENTS], lengths = {NULL, 0, 0, 0, 1};
    if (!accept_all(form, objects + 1, arrays)) return HOST_REFUSED;
    if (objects[0] != form->known[KNOWN_NONE]) {
        const declaration wanted = {HOLDS_INT, 0, 0, 0, 0, 0, 0, 1, {form->batch}};
        extent span;
        if (!accept(form, &wanted, objects[0], &lengths, &span)) return HOST_REFUSED;
    }
    return run_arrays(form, lengths.data, arrays, watcher);
}

INLINE ptrdiff_t tuple_size(const host_form *form, uintptr_t tuple) {
    return *(const ptrdiff_t *)(tuple + (uintptr_t)form->header_bytes);
}

int host_call(const host_form *form, uintptr_t tuple) {
    const uintptr_t *const objects = (const uintptr_t *)(tuple + (uintptr_t)form->tuple_bytes);
    return tuple_size(form, tuple) == 1 + ARGUMENTS ? run_objects(form, objects, NULL) : HOST_REFUSED;
}

int host_call_strided(const host_form *form, const int64_t *words) {
    cell_array arrays[ARGUMENTS];
    for (int k = 0; k < ARGUMENTS; k++) {
        const int64_t *const word = words + 1 + 5 * k;
        arrays[k] = (cell_array){(void *)(uintptr_t)word[0], word[1], word[2], word[3], word[4]};
    }
    return run_arrays(form, (const int64_t *)(uintptr_t)words[0], arrays, NULL);
}
