/* Between the emulated driver and the kernels that it loads. */

struct dimension {
    unsigned x;
};

struct machine {
    dimension thread, block, block_size, grid_size; /* of the fibre that is running */
    unsigned rank;
    char *shared;
    void (*sync_block)();
    void (*sync_cluster)();
    const double *(*exchange)(double value); /* waits for the warp, and gives each lane's value */
    void *(*in_block)(void *address, unsigned rank);
    void (*fetch)(void *to, const void *from);
    void (*finish_fetches)();
    void (*fail)(int error, const char *reason);
};

struct kernel {
    const char *name;
    void (*run)(const void *parameter);
    unsigned most_threads, cluster;
};

/* As in cuda.h. */
enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700,
       ASSERT = 710, MISALIGNED_ADDRESS = 716, LAUNCH_FAILED = 719, INVALID_CLUSTER_SIZE = 912 };
