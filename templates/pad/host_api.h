/* What Python calls. cffi reads this same text. */

typedef struct {
    int64_t width;
    int order;
    int border; /* PAD_CONSTANT, PAD_TABLE, or PAD_STANDARD plus a standard border's number */
    const void *data; /* a constant's bytes; a table's first position, length and indices */
} pad_side;

typedef struct {
    const pad_side *sides; /* before and after, for every axis */
    int64_t element_bytes;
    int rank;
    int threads; /* at most */
} pad_request;

enum { PAD_CONSTANT, PAD_TABLE, PAD_STANDARD };

/* What pads need beside `host_python`. Objects are given by their addresses. */
typedef struct {
    const int *is_forked; /* OpenMP's threads do not survive a fork */
    int64_t header_bytes; /* object.__basicsize__ */
    int64_t default_threads, most_threads;
    uintptr_t none, list, string, ndarray, int64;
    uintptr_t borders;  /* a dict from each mode to its border */
    uintptr_t constant; /* a function from a value and a dtype to an element's bytes, or None */
    void (*PyErr_Clear)(void);
    const char *(*PyBytes_AsString)(uintptr_t);
    uintptr_t (*PyCapsule_New)(void *, const char *, void *);
    void *(*PyCapsule_GetPointer)(uintptr_t, const char *);
    uintptr_t (*PyDataMem_SetHandler)(uintptr_t);
    const uintptr_t *PyDataMem_DefaultHandler;
} pad_python;

/* A PyMethodDef. `pad/builtins.h` describes each. */
enum { PAD_BY_ARGUMENTS, PAD_FORWARD, PAD_ADJOINT };
const void *pad_method(const host_python *functions, const pad_python *others, int which);
