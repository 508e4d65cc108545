/* What Python calls. cffi reads this same text. */

typedef struct {
    int64_t width;
    int order;
    int border; /* PAD_CONSTANT, PAD_TABLE, or PAD_STANDARD plus a standard border's number */
    const void *data; /* a constant's bytes; a table's first position, length and indices */
} pad_side;

typedef struct {
    const pad_side *sides; /* before and after, for every axis */
    const int *is_forked;  /* OpenMP's threads do not survive a fork */
    uintptr_t ndarray;     /* the address of the type */
    int64_t header_bytes;  /* object.__basicsize__ */
    int64_t element_bytes;
    int rank;
    int threads; /* at most */
} pad_request;

enum { PAD_CONSTANT, PAD_TABLE, PAD_STANDARD };

/* The last two arguments are addresses of arrays. These return 0, having written nothing, if the
   shapes do not fit the request or a border reads outside its axis. */
int pad_forward(const pad_request *request, uintptr_t plain, uintptr_t padded);
/* For aligned elements of float or double. */
int pad_adjoint(const pad_request *request, uintptr_t plain, uintptr_t padded);
