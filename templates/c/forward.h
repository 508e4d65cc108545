/* Whole forward calls as built-in functions of Python. Picking states out of a dict and making
   result arrays would, in Python, cost several times what a small cell's step does. */

/* The items of the tuple that a function is bound to. `runtime/forward.py` describes them. */
enum {
    BOUND_FORM,
    BOUND_GIVENS,
    BOUND_STATES = BOUND_GIVENS + GIVEN_COUNT,
    BOUND_FALLBACK = BOUND_STATES + STATE_COUNT + 1,
    BOUND_PACKER,
    BOUND_STREAM,
    BOUND_KEYWORDS
};
enum { KEYWORD_OUT, KEYWORD_STATE, KEYWORD_GIVEN, KEYWORDS };
/* The items of a stream's list. */
enum { STREAM_STATE, STREAM_NEXT, STREAM_OTHER, STREAM_GIVEN };
/* Where a call's objects are in a list of them, which starts with the lengths. */
enum {
    AT_INPUTS = 1,
    AT_GIVENS = AT_INPUTS + INPUT_COUNT,
    AT_EXTRAS = AT_GIVENS + GIVEN_COUNT,
    AT_OUTPUTS = 1 + FIRST_WRITTEN,
    AT_STATES = AT_OUTPUTS - STATE_COUNT,
    AT_FINALS = AT_OUTPUTS + OUTPUT_COUNT,
    OBJECTS = 1 + ARGUMENTS
};

/* A call shorter than this many cycles keeps the interpreter's lock. */
#define LOCK_COST 20000

INLINE int has_type(const host_form *form, uintptr_t object, uintptr_t type) {
    return ((const uintptr_t *)(object + (uintptr_t)form->header_bytes))[-1] == type;
}

INLINE int take_items(const host_form *form, uintptr_t tuple, ptrdiff_t count, uintptr_t *to) {
    if (!has_type(form, tuple, python->tuple) || tuple_size(form, tuple) != count) return 0;
    for (int k = 0; k < count; k++) to[k] = tuple_items(tuple)[k];
    return 1;
}

/* Fails if the dict has a key that is not among the names. */
static int take_named(const host_form *form, uintptr_t dict, const uintptr_t *names, int count,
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
static int measure(host_form *form, uintptr_t input) {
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

/* Outputs that are still to be made stay 0. */
INLINE int take_out(const host_form *form, uintptr_t out, uintptr_t *objects) {
    if (out == form->known[KNOWN_NONE]) return 1;
    if (OUTPUT_COUNT > 1 || has_type(form, out, python->tuple))
        return take_items(form, out, OUTPUT_COUNT, objects + AT_OUTPUTS);
    objects[AT_OUTPUTS] = out;
    return 1;
}

/* Another thread may empty a dict while this one computes, so each array is held. */
static int run_unlocked(const host_form *form, const uintptr_t *objects) {
    watch watcher;
    int status;
    for (int k = 0; k < AT_OUTPUTS; k++) python->Py_IncRef(objects[k]);
    watcher = unlock();
    status = run_objects(form, objects, &watcher);
    if (!lock(&watcher)) status = RAISED;
    for (int k = 0; k < AT_OUTPUTS; k++) python->Py_DecRef(objects[k]);
    return status;
}

/* Makes the arrays that are missing, and runs. If that succeeds, the caller owns a reference to each
   of the first `count` written ones. */
static int run_call(const host_form *form, uintptr_t *objects, int count) {
    uintptr_t *const written = objects + AT_OUTPUTS;
    int status = HOST_DONE;
    for (int k = 0; k < count; k++)
        if (written[k])
            python->Py_IncRef(written[k]);
        else if (status == HOST_DONE && !(written[k] = new_array(form, &declarations[FIRST_WRITTEN + k])))
            status = RAISED;
    if (status == HOST_DONE) {
        const int is_long = (double)form->steps * (double)form->batch * STEP_COST > LOCK_COST;
        status = is_long ? run_unlocked(form, objects) : run_objects(form, objects, NULL);
    }
    for (int k = 0; status != HOST_DONE && k < count; k++) python->Py_DecRef(written[k]);
    return status;
}

/* These take over the references that they are given, and return 0 with an exception set. */

INLINE uintptr_t into_tuple(const uintptr_t *items, int count) {
    uintptr_t tuple = 0;
    int is_whole = 1;
    for (int k = 0; k < count; k++) is_whole &= items[k] != 0;
    if (is_whole) tuple = python->PyTuple_New(count);
    for (int k = 0; k < count; k++)
        if (tuple) python->PyTuple_SetItem(tuple, k, items[k]); else python->Py_DecRef(items[k]);
    return tuple;
}

INLINE uintptr_t into_outputs(const uintptr_t *objects) {
    return OUTPUT_COUNT > 1 ? into_tuple(objects + AT_OUTPUTS, OUTPUT_COUNT) : objects[AT_OUTPUTS];
}

/* The same, as a named tuple if there are several. */
static uintptr_t into_named_outputs(const uintptr_t *bound, const uintptr_t *objects) {
    const uintptr_t outputs = into_outputs(objects);
    uintptr_t named;
    if (OUTPUT_COUNT == 1 || !outputs) return outputs;
    named = python->PyObject_Vectorcall(bound[BOUND_PACKER], &outputs, 1, 0);
    python->Py_DecRef(outputs);
    return named;
}

/* (outputs, state) */
static uintptr_t into_result(uintptr_t outputs, const uintptr_t *bound, const uintptr_t *objects) {
    uintptr_t parts[] = {outputs, outputs ? python->PyDict_New() : 0};
    for (int k = 0; k < STATE_COUNT; k++) {
        if (parts[1] && python->PyDict_SetItem(parts[1], bound[BOUND_STATES + k], objects[AT_FINALS + k]))
            python->Py_DecRef(parts[1]), parts[1] = 0;
        python->Py_DecRef(objects[AT_FINALS + k]);
    }
    return into_tuple(parts, 2);
}

INLINE const host_form *form_at(uintptr_t address) { return python->PyLong_AsVoidPtr(address); }

INLINE int take_dicts(const host_form *form, const uintptr_t *bound, uintptr_t state, uintptr_t given,
                      uintptr_t *objects) {
    return take_named(form, given, bound + BOUND_GIVENS, GIVEN_COUNT, objects + AT_GIVENS) &&
           take_named(form, state, bound + BOUND_STATES, STATE_COUNT, objects + AT_STATES);
}

/* Any call. Returns (outputs, state), or the status of a call that failed. */
static uintptr_t forward(uintptr_t self, const uintptr_t *args, ptrdiff_t count) {
    enum { HAS_TIME, INPUTS, STATE, GIVEN, OUT, FINALS, LENGTHS, EXTRAS, FORM };
    const uintptr_t *const bound = tuple_items(self);
    host_form form = *form_at(bound[BOUND_FORM]);
    const uintptr_t none = form.known[KNOWN_NONE];
    uintptr_t objects[OBJECTS] = {0};
    int status = HOST_REFUSED;
    if (count == FORM + 1 && take_items(&form, args[INPUTS], INPUT_COUNT, objects + AT_INPUTS) &&
        take_dicts(&form, bound, args[STATE], args[GIVEN], objects) && take_out(&form, args[OUT], objects) &&
        take_items(&form, args[EXTRAS], AT_STATES - AT_EXTRAS, objects + AT_EXTRAS) &&
        (args[FINALS] == none || take_items(&form, args[FINALS], STATE_COUNT, objects + AT_FINALS))) {
        objects[0] = args[LENGTHS];
        form.has_time = args[HAS_TIME] == python->true_object;
        if (args[FORM] != none) form = *form_at(args[FORM]);
        if (args[FORM] != none || (INPUT_COUNT && measure(&form, objects[AT_INPUTS])))
            status = run_call(&form, objects, OUTPUT_COUNT + STATE_COUNT);
    }
    if (status == HOST_DONE) return into_result(into_outputs(objects), bound, objects);
    return status == RAISED ? 0 : python->PyLong_FromLong(status);
}

/* Runs a stream on the inputs in `objects`. If that succeeds, its two sets of arrays change places. */
static int advance(host_form form, const uintptr_t *bound, uintptr_t out, uintptr_t *objects) {
    const uintptr_t stream = bound[BOUND_STREAM], given = python->PyList_GetItem(stream, STREAM_GIVEN);
    const int64_t batch = form.batch, has_batch = form.has_batch;
    uintptr_t next, other;
    int status;
    if (AT_EXTRAS != AT_STATES || (INPUT_COUNT && !measure(&form, objects[AT_INPUTS])) ||
        form.batch != batch || form.has_batch != has_batch || !take_out(&form, out, objects) ||
        !take_named(&form, given, bound + BOUND_GIVENS, GIVEN_COUNT, objects + AT_GIVENS) ||
        !take_items(&form, python->PyList_GetItem(stream, STREAM_STATE), STATE_COUNT, objects + AT_STATES) ||
        !take_items(&form, python->PyList_GetItem(stream, STREAM_NEXT), STATE_COUNT, objects + AT_FINALS))
        return HOST_REFUSED;
    if ((status = run_call(&form, objects, OUTPUT_COUNT))) return status;
    next = python->PyList_GetItem(stream, STREAM_NEXT), other = python->PyList_GetItem(stream, STREAM_OTHER);
    python->Py_IncRef(next), python->Py_IncRef(next), python->Py_IncRef(other);
    python->PyList_SetItem(stream, STREAM_OTHER, next);
    python->PyList_SetItem(stream, STREAM_NEXT, other);
    python->PyList_SetItem(stream, STREAM_STATE, next);
    return HOST_DONE;
}

/* A stream's block. The fallback gets what this cannot do. */
static uintptr_t block(uintptr_t self, const uintptr_t *args, ptrdiff_t count) {
    enum { INPUTS, OUT, STEPS };
    const uintptr_t *const bound = tuple_items(self);
    host_form form = *form_at(bound[BOUND_FORM]);
    uintptr_t objects[OBJECTS] = {form.known[KNOWN_NONE]};
    int status = HOST_REFUSED, overflows;
    if (count == STEPS + 1 && take_items(&form, args[INPUTS], INPUT_COUNT, objects + AT_INPUTS)) {
        const int is_counted = !INPUT_COUNT && has_type(&form, args[STEPS], python->integer);
        form.has_time = 1;
        form.steps = is_counted ? python->PyLong_AsLongLongAndOverflow(args[STEPS], &overflows) : -1;
        if (INPUT_COUNT ? args[STEPS] == form.known[KNOWN_NONE] : form.steps >= 0)
            status = advance(form, bound, args[OUT], objects);
    }
    if (status == HOST_DONE) return into_named_outputs(bound, objects);
    return status == RAISED ? 0 : python->PyObject_Vectorcall(bound[BOUND_FALLBACK], args, (size_t)count, 0);
}

/* A module's or a stream's `step` itself. The fallback gets what this cannot do. */
static uintptr_t step(uintptr_t self, const uintptr_t *args, ptrdiff_t count, uintptr_t names) {
    const uintptr_t *const bound = tuple_items(self);
    host_form form = *form_at(bound[BOUND_FORM]);
    const uintptr_t none = form.known[KNOWN_NONE];
    const int is_stream = bound[BOUND_STREAM] != none;
    uintptr_t objects[OBJECTS] = {none}, named[KEYWORDS] = {none, none, none};
    ptrdiff_t unknown = names ? tuple_size(&form, names) : 0;
    int status = HOST_REFUSED;
    for (ptrdiff_t k = unknown - 1; k >= 0; k--)
        for (int known = 0; known < (is_stream ? 1 : KEYWORDS); known++)
            if (tuple_items(names)[k] == bound[BOUND_KEYWORDS + known]) named[known] = args[count + k], unknown--;
    if (count == INPUT_COUNT && !unknown) {
        for (int k = 0; k < INPUT_COUNT; k++) objects[AT_INPUTS + k] = args[k];
        if (is_stream)
            status = advance(form, bound, named[KEYWORD_OUT], objects);
        else if (INPUT_COUNT && AT_EXTRAS == AT_STATES && measure(&form, objects[AT_INPUTS]) &&
                 take_dicts(&form, bound, named[KEYWORD_STATE], named[KEYWORD_GIVEN], objects) &&
                 take_out(&form, named[KEYWORD_OUT], objects))
            status = run_call(&form, objects, OUTPUT_COUNT + STATE_COUNT);
    }
    if (status == HOST_DONE) {
        const uintptr_t outputs = into_named_outputs(bound, objects);
        return is_stream ? outputs : into_result(outputs, bound, objects);
    }
    return status == RAISED ? 0 : python->PyObject_Vectorcall(bound[BOUND_FALLBACK], args, (size_t)count, names);
}

static const method methods[] = {
    BY_POSITION(forward),
    BY_POSITION(block),
    WITH_KEYWORDS(step, "step(*inputs, out=None)\n--\n\nThe outputs for the next step."),
    WITH_KEYWORDS(step, "step(*inputs, state=None, given=None, out=None)\n--\n\n"
                        "Run one step, on inputs that have no time axis."),
};

const void *host_method(const host_python *functions, int which) {
    python = functions;
    return &methods[which];
}

const void *host_forward_method(const host_python *functions) { return host_method(functions, HOST_FORWARD); }
