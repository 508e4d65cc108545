/* What Python calls to run a kernel on PyTorch's tensors. cffi reads this same text. */

enum { ONE_PER_SEQUENCE = -2 }; /* the size of the lengths */

/* What one tensor of a call must be. */
typedef struct {
    const char *axes;     /* a letter for each: Layers, Time, N sequences, or C within a value */
    const int64_t *sizes; /* for each letter; the call gives those of T and N */
    uintptr_t dtype;      /* PyTorch's */
    int code, bits;       /* DLPack's */
    int is_optional;
    int is_dense;         /* whether the elements of a value must be neighbours */
} tensor_declaration;

/* A kernel. A call's tensors are the lengths, then its arguments with the params among them. */
typedef struct {
    const tensor_declaration *declarations;
    int count, first_param, params, first_written;
    const host_form *form;
    int (*host_pack)(const uintptr_t *params, void *weights);
    int (*host_call_strided)(const host_form *form, const int64_t *words);
    size_t weights_bytes;
    int is_busy; /* whether a call is using the form's packed weights */
} tensor_kernel;

/* What the built-in function needs besides a `host_python`. */
typedef struct {
    uintptr_t none, to_dlpack, is_neg, data_ptr, empty_strided, get_num_threads;
    void *(*PyCapsule_GetPointer)(uintptr_t, const char *);
    uintptr_t (*PyLong_FromLongLong)(long long);
    void (*PyErr_Clear)(void);
} tensor_torch;

/* A PyMethodDef, to be bound to a tuple that starts with the address of a `tensor_kernel`. */
const void *tensor_method(const host_python *functions, const tensor_torch *helpers);
