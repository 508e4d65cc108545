/* What a call is made of. */

/* A caller's array. Strides count elements. Without data it reads as its default, and is not
   written. */
typedef struct {
    void *data;
    ptrdiff_t layer, step, sequence, feature;
} cell_array;

typedef void (*cell_task)(void *argument, int worker, int workers);

typedef struct {
    int64_t steps, batch;
    const int64_t *lengths; /* of each sequence, or NULL */
    const cell_array *arrays;
    const void *weights;
    void *workspace; /* cell_workspace_size bytes, on a boundary of 64 */
    int threads;     /* at most */
    void (*launch)(int workers, cell_task run, void *argument); /* needed for several threads */
} cell_call;

enum { CELL_DONE, CELL_BAD_INDEX, CELL_BAD_ARGUMENT };
