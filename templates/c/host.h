/* The entry points for Python. They take NumPy's arrays as they are, and refuse any that is not
   exactly as declared; Python then converts it, or says what is wrong. */

enum { KNOWN_NONE, KNOWN_NDARRAY, KNOWN_DTYPES };
enum { LAYOUT_TNC, LAYOUT_NTC, LAYOUT_NCT };

static const ptrdiff_t element_bytes[] = {sizeof(real), sizeof(int64_t), 1};

/* The bytes that an array spans. */
typedef struct {
    const char *start, *stop;
} extent;

static extent extent_of(const numpy_array *array, ptrdiff_t bytes) {
    extent e = {array->data, array->data + bytes};
    for (int axis = 0; axis < array->rank; axis++) {
        const ptrdiff_t reach = (array->shape[axis] - 1) * array->strides[axis];
        if (array->shape[axis] == 0) return (extent){NULL, NULL};
        if (reach < 0) e.start += reach; else e.stop += reach;
    }
    return e;
}

typedef struct {
    const numpy_array *array;
    ptrdiff_t bytes;
    int axis, fits;
} axis_reader;

/* The stride of the next axis, which must have this size. */
INLINE ptrdiff_t next_axis(axis_reader *reader, int64_t size) {
    const int axis = reader->axis++;
    reader->fits &= axis < reader->array->rank && reader->array->shape[axis] == size;
    return reader->fits ? reader->array->strides[axis] / reader->bytes : 0;
}

INLINE int accept(const host_form *form, const declaration *wanted, uintptr_t object,
                  cell_array *to, extent *span) {
    const numpy_array *const array = as_numpy_array(object, form->header_bytes, form->known[KNOWN_NDARRAY]);
    const int flags = NUMPY_ALIGNED | (wanted->is_written ? NUMPY_WRITEABLE : 0);
    const int has_time = wanted->has_time && form->has_time, has_batch = wanted->has_batch && form->has_batch;
    const int is_empty = !form->batch || (has_time && !form->steps);
    const int layout = wanted->follows_layout ? form->layout : LAYOUT_TNC;
    axis_reader reader = {array, element_bytes[wanted->holds], 0, 1};
    ptrdiff_t next = 0;
    *to = (cell_array){NULL, 0, 0, 0, 1};
    *span = (extent){NULL, NULL};
    if (object == form->known[KNOWN_NONE]) return wanted->is_optional;
    if (!array || (uintptr_t)array->dtype != form->known[KNOWN_DTYPES + wanted->holds]) return 0;
    if (wanted->layers) to->layer = next_axis(&reader, wanted->layers);
    if (has_time && layout == LAYOUT_TNC) to->step = next_axis(&reader, form->steps);
    if (has_batch) to->sequence = next_axis(&reader, form->batch);
    if (has_time && layout == LAYOUT_NTC) to->step = next_axis(&reader, form->steps);
    /* The elements of one value must be one stride apart. */
    for (int axis = 0, seen = 0; axis < wanted->rank; axis++) {
        const ptrdiff_t stride = next_axis(&reader, wanted->shape[axis]);
        if (wanted->shape[axis] == 1) continue;
        reader.fits &= !seen++ || next == stride * wanted->shape[axis] || is_empty;
        to->feature = next = stride;
    }
    if (has_time && layout == LAYOUT_NCT) to->step = next_axis(&reader, form->steps);
    reader.fits &= wanted->follows_layout || to->feature == 1 || is_empty;
    to->data = array->data;
    *span = extent_of(array, reader.bytes);
    return reader.fits && reader.axis == array->rank && (array->flags & flags) == flags;
}

INLINE int accept_all(const host_form *form, const uintptr_t *objects, cell_array *arrays) {
    extent spans[ARGUMENTS];
    UNROLL_LANES
    for (int k = 0; k < ARGUMENTS; k++)
        if (!accept(form, &declarations[k], objects[k], &arrays[k], &spans[k])) return 0;
    for (int k = FIRST_WRITTEN; k < ARGUMENTS; k++)
        for (int other = 0; other < k; other++)
            if (spans[k].start < spans[other].stop && spans[other].start < spans[k].stop) return 0;
    return 1;
}

/* Workspace: a block that starts with its own size. One is kept for the next call. */
#define LARGEST_KEPT_WORKSPACE ((size_t)64 << 20)

static void *take_workspace(void **spare, size_t bytes) {
    size_t *block = __atomic_exchange_n(spare, NULL, __ATOMIC_ACQ_REL);
    if (block && *block >= bytes) return block;
    free(block);
    block = calloc(bytes + 128, 1);
    if (block) *block = bytes;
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

/* Lets a long call notice Ctrl-C. Any worker may call `look`, which sets `is_stopped`. */
typedef struct watch {
    void (*look)(struct watch *self);
    int is_stopped;
} watch;

typedef struct {
    cell_call call;
    watch *watcher;
} watched_call;

/* About a twentieth of a second. */
#define CHUNKS_BETWEEN_LOOKS (unsigned)(150000000 / ((int64_t)STEP_COST * CHUNK_ROWS) + 1)

INLINE int is_interrupted(const cell_call *call, unsigned turn) {
    watch *const watcher = ((const watched_call *)call)->watcher;
    if (!watcher) return 0;
    if (turn % CHUNKS_BETWEEN_LOOKS == 0) watcher->look(watcher);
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

INLINE const uintptr_t *tuple_items(const host_form *form, uintptr_t tuple) {
    return (const uintptr_t *)(tuple + (uintptr_t)form->tuple_bytes);
}

int host_call(const host_form *form, uintptr_t tuple) {
    return tuple_size(form, tuple) == 1 + ARGUMENTS ? run_objects(form, tuple_items(form, tuple), NULL) : HOST_REFUSED;
}

int host_call_strided(const host_form *form, const int64_t *words) {
    cell_array arrays[ARGUMENTS];
    for (int k = 0; k < ARGUMENTS; k++) {
        const int64_t *const word = words + 1 + 5 * k;
        arrays[k] = (cell_array){(void *)(uintptr_t)word[0], word[1], word[2], word[3], word[4]};
    }
    return run_arrays(form, (const int64_t *)(uintptr_t)words[0], arrays, NULL);
}
