/* What Python calls. cffi reads this same text. */

typedef struct {
    const void *weights;    /* as host_pack left them */
    void **spare_workspace; /* kept between calls; free it with host_release */
    const int *is_forked;   /* OpenMP's threads do not survive a fork */
    const uintptr_t *known; /* the addresses of None, ndarray, and the real, int64 and bool dtypes */
    int64_t header_bytes;   /* object.__basicsize__ */
    int64_t tuple_bytes;    /* tuple.__basicsize__ */
    int64_t steps, batch;
    int has_time, has_batch; /* whether the arrays have these axes */
    int layout;              /* TNC, NTC, NCT */
    int threads;             /* at most */
} host_form;

enum {
    HOST_DONE,
    HOST_BAD_INDEX,
    HOST_REFUSED, /* an argument is not as declared, and nothing was written */
    HOST_NO_MEMORY
};

size_t host_weights_size(void);
int host_pack(const uintptr_t *params, void *weights);
/* `arrays` is the address of a tuple: the lengths, then each argument; any of them may be None. */
int host_call(const host_form *form, uintptr_t arrays);
/* The same without NumPy, and without checks. `words` holds the address of the lengths, then for
   each argument its address and its strides: layer, step, sequence and feature. */
int host_call_strided(const host_form *form, const int64_t *words);
void host_release(void **spare_workspace);

/* What a built-in function needs of Python and NumPy. Objects are given by their addresses. */
typedef struct {
    uintptr_t tuple, dict, true_object;
    int64_t tuple_bytes;
    void (*Py_IncRef)(uintptr_t);
    void (*Py_DecRef)(uintptr_t);
    uintptr_t (*PyDict_New)(void);
    uintptr_t (*PyDict_GetItem)(uintptr_t, uintptr_t);
    int (*PyDict_SetItem)(uintptr_t, uintptr_t, uintptr_t);
    ptrdiff_t (*PyDict_Size)(uintptr_t);
    uintptr_t (*PyTuple_New)(ptrdiff_t);
    int (*PyTuple_SetItem)(uintptr_t, ptrdiff_t, uintptr_t);
    uintptr_t (*PyLong_FromLong)(long);
    void *(*PyLong_AsVoidPtr)(uintptr_t);
    void *(*PyEval_SaveThread)(void);
    void (*PyEval_RestoreThread)(void *);
    uintptr_t (*PyArray_NewFromDescr)(uintptr_t, uintptr_t, int, const ptrdiff_t *, const ptrdiff_t *,
                                      void *, int, uintptr_t);
    int (*PyErr_CheckSignals)(void);
    unsigned long (*PyThread_get_thread_ident)(void);
    uintptr_t integer;
    long long (*PyLong_AsLongLongAndOverflow)(uintptr_t, int *);
    uintptr_t (*PyObject_Vectorcall)(uintptr_t, const uintptr_t *, size_t, uintptr_t);
    uintptr_t (*PyList_GetItem)(uintptr_t, ptrdiff_t);
    int (*PyList_SetItem)(uintptr_t, ptrdiff_t, uintptr_t);
} host_python;

/* A PyMethodDef. Only a forward program has one. */
const void *host_forward_method(const host_python *functions);
/* That one, and shortcuts to it which a loader can do without. */
enum { HOST_FORWARD, HOST_STREAM_BLOCK, HOST_STREAM_STEP, HOST_MODULE_STEP };
const void *host_method(const host_python *functions, int which);
