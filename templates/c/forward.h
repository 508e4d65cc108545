/* A whole forward call as one built-in function of Python. Picking states out of a dict and making
   result arrays would, in Python, cost several times what a small cell's step does. */

static const host_python *python;

/* The items of the tuple that the function is bound to, and of its arguments. */
enum { BOUND_FORM, BOUND_NAMES };
enum { HAS_TIME, INPUTS, STATE, GIVEN, OUT, FINALS, LENGTHS, EXTRAS, FORM };

/* A call shorter than this many cycles keeps the interpreter's lock. */
#define LOCK_COST 20000

INLINE int has_type(const host_form *form, uintptr_t object, uintptr_t type) {
    return ((const uintptr_t *)(object + (uintptr_t)form->header_bytes))[-1] == type;
}

INLINE int take_items(const host_form *form, uintptr_t tuple, ptrdiff_t count, uintptr_t *to) {
    if (!has_type(form, tuple, python->tuple) || tuple_size(form, tuple) != count) return 0;
    for (int k = 0; k < count; k++) to[k] = tuple_items(form, tuple)[k];
    return 1;
}

/* Fails if the dict has a key that is not among the names. */
INLINE int take_named(const host_form *form, uintptr_t dict, const uintptr_t *names, int count,
                      uintptr_t *to) {
    const uintptr_t none = form->known[KNOWN_NONE];
    ptrdiff_t found = 0;
    if (dict != none && !has_type(form, dict, python->dict)) return 0;
    for (int k = 0; k < count; k++) {
        const uintptr_t value = dict == none ? 0 : python->PyDict_GetItem(dict, names[k]);
        to[k] = value ? value : none;
        found += value != 0;
    }
    return dict == none || found == python->PyDict_Size(dict);
}

/* Takes the steps and the batch from the first input. */
INLINE int measure(host_form *form, uintptr_t input) {
    const numpy_array *const array = as_numpy_array(input, form->header_bytes, form->known[KNOWN_NDARRAY]);
    cell_array unused;
    extent span;
    if (!array) return 0;
    form->has_batch = array->rank - declarations[0].rank - form->has_time;
    if (form->has_batch != 0 && form->has_batch != 1) return 0;
    form->steps = form->batch = 1;
    if (form->has_time)
        form->steps = array->shape[form->layout == LAYOUT_TNC   ? 0
                                   : form->layout == LAYOUT_NTC ? form->has_batch
                                                                : array->rank - 1];
    if (form->has_batch) form->batch = array->shape[form->has_time && form->layout == LAYOUT_TNC];
    return accept(form, &declarations[0], input, &unused, &span);
}

INLINE uintptr_t new_array(const host_form *form, const declaration *wanted) {
    const uintptr_t dtype = form->known[KNOWN_DTYPES + wanted->holds];
    const int has_time = wanted->has_time && form->has_time;
    ptrdiff_t shape[3 + sizeof wanted->shape / sizeof *wanted->shape];
    int rank = 0;
    if (wanted->layers) shape[rank++] = (ptrdiff_t)wanted->layers;
    if (has_time && form->layout == LAYOUT_TNC) shape[rank++] = (ptrdiff_t)form->steps;
    if (form->has_batch) shape[rank++] = (ptrdiff_t)form->batch;
    if (has_time && form->layout == LAYOUT_NTC) shape[rank++] = (ptrdiff_t)form->steps;
    for (int axis = 0; axis < wanted->rank; axis++) shape[rank++] = (ptrdiff_t)wanted->shape[axis];
    if (has_time && form->layout == LAYOUT_NCT) shape[rank++] = (ptrdiff_t)form->steps;
    python->Py_IncRef(dtype); /* the new array takes this reference */
    return python->PyArray_NewFromDescr(form->known[KNOWN_NDARRAY], dtype, rank, shape, NULL, NULL, 0, 0);
}

/* Fills `objects` with the call's lengths and arguments; those still to be made stay 0. */
INLINE int take_arguments(const host_form *form, const uintptr_t *names, const uintptr_t *args,
                          uintptr_t *objects) {
    const uintptr_t none = form->known[KNOWN_NONE];
    uintptr_t *const givens = objects + 1 + INPUT_COUNT, *const outputs = objects + 1 + FIRST_WRITTEN;
    const int extras = FIRST_WRITTEN - INPUT_COUNT - GIVEN_COUNT - STATE_COUNT;
    objects[0] = args[LENGTHS];
    if (OUTPUT_COUNT == 1 && args[OUT] != none && !has_type(form, args[OUT], python->tuple))
        outputs[0] = args[OUT];
    else if (args[OUT] != none && !take_items(form, args[OUT], OUTPUT_COUNT, outputs))
        return 0;
    return take_items(form, args[INPUTS], INPUT_COUNT, objects + 1) &&
           take_named(form, args[GIVEN], names, GIVEN_COUNT, givens) &&
           take_items(form, args[EXTRAS], extras, givens + GIVEN_COUNT) &&
           take_named(form, args[STATE], names + GIVEN_COUNT, STATE_COUNT, outputs - STATE_COUNT) &&
           (args[FINALS] == none || take_items(form, args[FINALS], STATE_COUNT, outputs + OUTPUT_COUNT));
}

INLINE uintptr_t new_tuple(const uintptr_t *items, int count) {
    const uintptr_t tuple = python->PyTuple_New(count);
    for (int k = 0; tuple && k < count; k++) {
        python->Py_IncRef(items[k]);
        python->PyTuple_SetItem(tuple, k, items[k]);
    }
    return tuple;
}

/* (outputs, state), where several outputs are a tuple. */
INLINE uintptr_t new_result(const uintptr_t *names, const uintptr_t *written) {
    const uintptr_t several = OUTPUT_COUNT > 1 ? new_tuple(written, OUTPUT_COUNT) : 0;
    const uintptr_t parts[] = {OUTPUT_COUNT > 1 ? several : written[0], python->PyDict_New()};
    int is_whole = parts[0] && parts[1];
    uintptr_t result;
    for (int k = 0; is_whole && k < STATE_COUNT; k++)
        is_whole = python->PyDict_SetItem(parts[1], names[k], written[OUTPUT_COUNT + k]) == 0;
    result = is_whole ? new_tuple(parts, 2) : 0;
    python->Py_DecRef(several);
    python->Py_DecRef(parts[1]);
    return result;
}

typedef struct {
    watch base;
    unsigned long caller;
    void *thread;
} signal_watch;

static void look_for_signals(watch *base) {
    signal_watch *const self = (signal_watch *)base;
    if (python->PyThread_get_thread_ident() != self->caller || base->is_stopped) return;
    python->PyEval_RestoreThread(self->thread);
    __atomic_store_n(&base->is_stopped, python->PyErr_CheckSignals() != 0, __ATOMIC_RELAXED);
    self->thread = python->PyEval_SaveThread();
}

enum { RAISED = -1 };

static int run_unlocked(const host_form *form, const uintptr_t *objects) {
    signal_watch watcher = {{look_for_signals, 0}, python->PyThread_get_thread_ident(), NULL};
    int status;
    watcher.thread = python->PyEval_SaveThread();
    status = run_objects(form, objects, &watcher.base);
    python->PyEval_RestoreThread(watcher.thread);
    return watcher.base.is_stopped ? RAISED : status;
}

/* Returns the result, or the status of a call that failed, or 0 with an exception set. */
static uintptr_t forward(uintptr_t self, const uintptr_t *args, ptrdiff_t count) {
    const uintptr_t *const bound = (const uintptr_t *)(self + (uintptr_t)python->tuple_bytes);
    host_form form = *(const host_form *)python->PyLong_AsVoidPtr(bound[BOUND_FORM]);
    uintptr_t objects[1 + ARGUMENTS] = {0}, result = 0;
    int is_whole = 1;
    if (count != FORM + 1 || !take_arguments(&form, bound + BOUND_NAMES, args, objects))
        return python->PyLong_FromLong(HOST_REFUSED);
    form.has_time = args[HAS_TIME] == python->true_object;
    if (args[FORM] != form.known[KNOWN_NONE])
        form = *(const host_form *)python->PyLong_AsVoidPtr(args[FORM]);
    else if (INPUT_COUNT == 0 || !measure(&form, objects[1]))
        return python->PyLong_FromLong(HOST_REFUSED);
    /* Another thread may empty a dict while this one computes, so each array is held. */
    for (int k = 0; k <= ARGUMENTS; k++) python->Py_IncRef(objects[k]);
    for (int k = FIRST_WRITTEN; is_whole && k < ARGUMENTS; k++)
        is_whole = objects[1 + k] || (objects[1 + k] = new_array(&form, &declarations[k]));
    if (is_whole) {
        const int is_long = (double)form.steps * (double)form.batch * STEP_COST > LOCK_COST;
        const int status = is_long ? run_unlocked(&form, objects) : run_objects(&form, objects, NULL);
        if (status == HOST_DONE)
            result = new_result(bound + BOUND_NAMES + GIVEN_COUNT, objects + 1 + FIRST_WRITTEN);
        else if (status != RAISED)
            result = python->PyLong_FromLong(status);
    }
    for (int k = 0; k <= ARGUMENTS; k++) python->Py_DecRef(objects[k]);
    return result;
}

const void *host_forward_method(const host_python *functions) {
    enum { METH_FASTCALL = 0x80 };
    static const struct {
        const char *name;
        uintptr_t (*function)(uintptr_t, const uintptr_t *, ptrdiff_t);
        int flags;
        const char *doc;
    } method = {"forward", forward, METH_FASTCALL, NULL};
    python = functions;
    return &method;
}
