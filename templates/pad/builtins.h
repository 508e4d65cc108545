/* Pads as built-in functions of Python, since a short pad is all overhead. Each returns None, having
   written nothing, for what it does not take; Python then converts that, or says what is wrong. */

static int has_type(uintptr_t object, uintptr_t type) {
    return ((const uintptr_t *)(object + (uintptr_t)host->header_bytes))[-1] == type;
}

static const numpy_array *array_at(uintptr_t object) {
    return as_numpy_array(object, host->header_bytes, host->ndarray);
}

static const numpy_dtype *dtype_of(const numpy_array *array) {
    return (const numpy_dtype *)((const char *)array->dtype + host->header_bytes);
}

/* Booleans, integers, reals and complex numbers come first, but for float16. */
static int holds_numbers(const numpy_dtype *dtype) {
    return (dtype->number >= 0 && dtype->number <= 16) || dtype->number == 23;
}

static uintptr_t refusal(void) {
    python->Py_IncRef(host->none);
    return host->none;
}

/* What to return after a run. It takes over the reference to `result`. */
static uintptr_t outcome(int run, uintptr_t result) {
    if (run > 0) return result;
    python->Py_DecRef(result);
    return run == 0 ? refusal() : 0;
}

/* Whether all of one array lies before all of another. */
static int precedes(const numpy_array *first, const numpy_array *second, int64_t element_bytes) {
    intptr_t gap = (intptr_t)second->data - (intptr_t)first->data - element_bytes;
    for (int a = 0; a < first->rank; a++) {
        if (first->shape[a] == 0 || second->shape[a] == 0) return 1;
        if (first->strides[a] > 0) gap -= (first->shape[a] - 1) * first->strides[a];
        if (second->strides[a] < 0) gap += (second->shape[a] - 1) * second->strides[a];
    }
    return gap >= 0;
}

static uintptr_t pad_array(const pad_request *request, const numpy_array *x, uintptr_t out) {
    const int64_t element_bytes = request->element_bytes;
    if (!x || x->rank != request->rank || dtype_of(x)->element_bytes != element_bytes) return refusal();
    if (out == host->none) {
        ptrdiff_t shape[MOST_AXES];
        size_t bytes = (size_t)element_bytes;
        for (int a = 0; a < x->rank; a++) {
            if (x->shape[a] > LARGEST / 2) return refusal();
            shape[a] = x->shape[a] + request->sides[2 * a].width + request->sides[2 * a + 1].width;
            bytes *= (size_t)shape[a];
        }
        /* As in `np.pad`, the result keeps Fortran's order. */
        const int is_fortran = (x->flags & (NUMPY_C_ORDER | NUMPY_FORTRAN_ORDER)) == NUMPY_FORTRAN_ORDER;
        out = new_array((uintptr_t)x->dtype, x->rank, shape, is_fortran, bytes);
        if (!out) return host->PyErr_Clear(), refusal();
    } else {
        const numpy_array *const y = array_at(out);
        if (!y || y->rank != x->rank || y->dtype != x->dtype || !(y->flags & NUMPY_WRITEABLE) ||
            !(precedes(x, y, element_bytes) || precedes(y, x, element_bytes)))
            return refusal();
        python->Py_IncRef(out);
    }
    return outcome(run_forward(request, x, array_at(out)), out);
}

/* (the address of a request, x, out) */
static uintptr_t forward(uintptr_t self, const uintptr_t *args, ptrdiff_t count) {
    (void)self, (void)count;
    return pad_array(python->PyLong_AsVoidPtr(args[0]), array_at(args[1]), args[2]);
}

/* (the address of a request, dy, dx) */
static uintptr_t adjoint(uintptr_t self, const uintptr_t *args, ptrdiff_t count) {
    const numpy_array *const dy = array_at(args[1]), *const dx = array_at(args[2]);
    (void)self, (void)count;
    python->Py_IncRef(args[2]);
    return outcome(dy && dx ? run_adjoint(python->PyLong_AsVoidPtr(args[0]), dx, dy) : 0, args[2]);
}

static int take_integer(uintptr_t object, int64_t *to) {
    int overflows;
    if (!has_type(object, python->integer) && !has_type(object, host->int64)) return 0;
    *to = python->PyLong_AsLongLongAndOverflow(object, &overflows);
    return !overflows && -WIDEST <= *to && *to <= WIDEST;
}

/* That of a tuple or a list, and otherwise -1. */
static ptrdiff_t length_of(uintptr_t object) {
    const int is_sequence = has_type(object, python->tuple) || has_type(object, host->list);
    return is_sequence ? *(const ptrdiff_t *)(object + (uintptr_t)host->header_bytes) : -1;
}

static uintptr_t item_of(uintptr_t sequence, ptrdiff_t k) {
    return has_type(sequence, python->tuple) ? tuple_items(sequence)[k] : python->PyList_GetItem(sequence, k);
}

static int take_pair(uintptr_t object, int64_t *pair) {
    return length_of(object) == 2 && take_integer(item_of(object, 0), &pair[0]) &&
           take_integer(item_of(object, 1), &pair[1]);
}

/* Gives the chosen axes their widths and `border`. */
static int take_sides(uintptr_t widths, uintptr_t chosen, pad_side border, int rank, pad_side *sides) {
    const pad_side absent = {0, -1, PAD_CONSTANT, NULL};
    const ptrdiff_t listed = length_of(chosen), count = chosen == host->none ? rank : listed < 0 ? 1 : listed;
    int64_t pair[2];
    const int is_shared = take_integer(widths, &pair[0]) ? (pair[1] = pair[0], 1) : take_pair(widths, pair);
    if (!is_shared && length_of(widths) != count) return 0;
    for (int k = 0; k < 2 * rank; k++) sides[k] = absent;
    for (ptrdiff_t k = 0; k < count; k++) {
        int64_t a = k;
        if (chosen != host->none && !take_integer(listed < 0 ? chosen : item_of(chosen, k), &a)) return 0;
        if (a < 0) a += rank;
        if (a < 0 || a >= rank || sides[2 * a].order != absent.order) return 0;
        if (!is_shared && !take_pair(item_of(widths, k), pair)) return 0;
        sides[2 * a] = sides[2 * a + 1] = border;
        sides[2 * a].width = pair[0], sides[2 * a + 1].width = pair[1];
    }
    return 1;
}

/* The arguments of `cellc.pad`, in their usual spellings, for arrays of numbers. */
static uintptr_t pad(uintptr_t self, const uintptr_t *args, ptrdiff_t count) {
    enum { X, WIDTHS, MODE, VALUE, AXIS, OUT, THREADS };
    static const char zero[32];
    const numpy_array *const x = array_at(args[X]);
    const uintptr_t mode = has_type(args[MODE], host->string) ? python->PyDict_GetItem(host->borders, args[MODE]) : 0;
    pad_side sides[2 * MOST_AXES], border = {0, 0, PAD_CONSTANT, zero};
    int64_t number, threads = host->default_threads;
    uintptr_t constant = 0, result;
    (void)self, (void)count;
    if (!x || !mode || !holds_numbers(dtype_of(x))) return refusal();
    if (args[THREADS] != host->none && !take_integer(args[THREADS], &threads)) return refusal();
    if (threads < 1 || threads > host->most_threads) return refusal();
    take_integer(mode, &number);
    border.border = (int)number;
    if (!take_integer(args[VALUE], &number) || number != 0) {
        const uintptr_t pair[] = {args[VALUE], (uintptr_t)x->dtype};
        if (border.border != PAD_CONSTANT) return refusal();
        if (!(constant = python->PyObject_Vectorcall(host->constant, pair, 2, 0))) return 0;
        if (constant == host->none) return constant;
        border.data = host->PyBytes_AsString(constant);
    }
    const pad_request request = {sides, dtype_of(x)->element_bytes, x->rank, (int)threads};
    const int is_taken = take_sides(args[WIDTHS], args[AXIS], border, x->rank, sides);
    result = is_taken ? pad_array(&request, x, args[OUT]) : refusal();
    python->Py_DecRef(constant);
    return result;
}

const void *pad_method(const host_python *functions, const pad_python *others, int which) {
    static const method methods[] = {BY_POSITION(pad), BY_POSITION(forward), BY_POSITION(adjoint)};
    python = functions, host = others;
    return &methods[which];
}
