/* The C library gives large blocks back to the system, which then takes as long to zero a new one
   as a pad takes to fill it. So large results get NumPy's allocator with one freed block kept. */

#define SMALLEST_SPARE ((size_t)32 << 20)
#define LARGEST_SPARE ((size_t)256 << 20)

/* A PyDataMem_Handler. */
typedef struct {
    char name[127];
    uint8_t version;
    void *context;
    void *(*allocate)(void *context, size_t bytes);
    void *(*allocate_zeros)(void *context, size_t count, size_t bytes);
    void *(*resize)(void *context, void *block, size_t bytes);
    void (*release)(void *context, void *block, size_t bytes);
} allocator;

static const allocator *numpy_allocator;
static size_t *spare; /* it starts with its own size */

static void *take_spare(void *context, size_t bytes) {
    size_t *const block = __atomic_exchange_n(&spare, NULL, __ATOMIC_ACQ_REL);
    if (block && *block >= bytes && *block - bytes <= bytes / 4) return block;
    if (block) numpy_allocator->release(context, block, *block);
    return numpy_allocator->allocate(context, bytes);
}

static int is_worth_keeping(size_t bytes) { return bytes >= SMALLEST_SPARE && bytes <= LARGEST_SPARE; }

static void keep_spare(void *context, void *block, size_t bytes) {
    if (block && is_worth_keeping(bytes)) {
        *(size_t *)block = bytes;
        block = __atomic_exchange_n(&spare, block, __ATOMIC_ACQ_REL);
        bytes = block ? *(size_t *)block : 0;
    }
    if (block) numpy_allocator->release(context, block, bytes);
}

/* The capsule that NumPy takes, or 0 with an exception set. */
static uintptr_t sparing_handler(void) {
    static allocator sparing;
    static uintptr_t capsule;
    if (capsule) return capsule;
    numpy_allocator = host->PyCapsule_GetPointer(*host->PyDataMem_DefaultHandler, "mem_handler");
    sparing = *numpy_allocator;
    strcpy(sparing.name, "cellc_pad");
    sparing.allocate = take_spare, sparing.release = keep_spare;
    return capsule = host->PyCapsule_New(&sparing, "mem_handler", NULL);
}

/* Returns 0 with an exception set if that fails. An allocator that the user has set stays in charge. */
static uintptr_t new_array(uintptr_t dtype, int rank, const ptrdiff_t *shape, int is_fortran, size_t bytes) {
    uintptr_t before = 0, array;
    if (is_worth_keeping(bytes)) {
        const uintptr_t handler = sparing_handler();
        if (!handler || !(before = host->PyDataMem_SetHandler(handler))) return 0;
        if (before != *host->PyDataMem_DefaultHandler) python->Py_DecRef(host->PyDataMem_SetHandler(before));
    }
    python->Py_IncRef(dtype); /* the new array takes this reference */
    array = python->PyArray_NewFromDescr(host->ndarray, dtype, rank, shape, NULL, NULL, is_fortran, 0);
    if (before) python->Py_DecRef(host->PyDataMem_SetHandler(before)), python->Py_DecRef(before);
    return array;
}
