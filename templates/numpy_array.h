/* The front of a NumPy array, after Python's object header. NumPy's own inline accessors read
   these fields, so they are part of its ABI. Reading them here costs far less than from Python. */

#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *data;
    int rank;
    const ptrdiff_t *shape;
    const ptrdiff_t *strides; /* in bytes */
    const void *base;
    const void *dtype;
    int flags;
} numpy_array;

enum { NUMPY_C_ORDER = 1, NUMPY_FORTRAN_ORDER = 2, NUMPY_ALIGNED = 0x100, NUMPY_WRITEABLE = 0x400 };

/* The front of a dtype, as it is from NumPy 2 on. */
typedef struct {
    const void *scalar_type;
    char letters[4];
    int number;
    uint64_t flags;
    ptrdiff_t element_bytes;
} numpy_dtype;

/* The array at `object`, or NULL if its type is not exactly `ndarray`. */
static inline const numpy_array *as_numpy_array(uintptr_t object, int64_t header_bytes,
                                                uintptr_t ndarray) {
    const uintptr_t *fields = (const uintptr_t *)(object + (uintptr_t)header_bytes);
    /* The type is the header's last field. */
    return fields[-1] == ndarray ? (const numpy_array *)fields : NULL;
}
