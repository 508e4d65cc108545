/* A CUDA driver that runs kernels on the CPU, with a fibre for each thread of a cluster.

   A fibre runs until it must wait, and the first in order that can run goes next. So a lane, a warp
   or a block gets as far ahead of the others as the barriers allow. Shared memory starts as NaN. */

#undef _FORTIFY_SOURCE /* it forbids jumping between stacks */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "machine.h"

enum { WARP = 32, MOST_THREADS = 1024, LARGEST_CLUSTER = 8, STACK_BYTES = 1 << 16, GUARD = 4096 };
enum { UNASKED_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10 };

/* What a test may set, and read. */
extern "C" {
struct {
    int attributes[128];
    int order; /* 0: ascending, 1: descending, others: a seed */
    int largest_cluster;
    long launches, context_depth, stream;
} emulated;
}

struct barrier {
    unsigned arrived, round;
};

struct pending_copy {
    void *to;
    const void *from;
};

struct fibre {
    jmp_buf resume;
    char *stack;
    unsigned rank, thread, awaited_round, copy_count;
    barrier *awaited;
    bool is_done;
    pending_copy *copies;
};

struct block {
    barrier all, warps[MOST_THREADS / WARP];
    double lanes[MOST_THREADS / WARP][2][WARP];
    unsigned started, finished;
    alignas(16) char shared[MOST_SHARED_BYTES + GUARD];
};

struct function {
    const kernel *entry;
    unsigned shared_bytes;
};

static machine gpu;
static fibre fibres[LARGEST_CLUSTER][MOST_THREADS], *running;
static block blocks[LARGEST_CLUSTER];
static barrier whole_cluster;
static jmp_buf scheduler;
static const kernel *launched;
static const void *parameter;
static unsigned shared_bytes;
static int error;
static const char *reason = "refused";

static void yield() {
    if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

static void fail(int code, const char *text) {
    if (!error) error = code, reason = text;
}

static void wait_at(barrier *b, unsigned count) {
    running->awaited = b, running->awaited_round = b->round;
    if (++b->arrived == count) b->arrived = 0, b->round++;
    yield();
}

static bool is_shared(const void *address, unsigned size) {
    const bool is_inside = address >= gpu.shared && (char *)address + size <= gpu.shared + shared_bytes;
    if (!is_inside) fail(ILLEGAL_ADDRESS, "an address is outside shared memory");
    return is_inside;
}

static void sync_block() { wait_at(&blocks[gpu.rank].all, gpu.block_size.x); }
static void sync_cluster() { wait_at(&whole_cluster, gpu.block_size.x * launched->cluster); }

static const double *exchange(double value) {
    barrier *const warp = &blocks[gpu.rank].warps[gpu.thread.x / WARP];
    double *const lanes = blocks[gpu.rank].lanes[gpu.thread.x / WARP][warp->round % 2];
    lanes[gpu.thread.x % WARP] = value;
    wait_at(warp, WARP);
    return lanes;
}

static void *in_block(void *address, unsigned rank) {
    if (rank >= launched->cluster || blocks[rank].started < gpu.block_size.x || blocks[rank].finished)
        fail(ILLEGAL_ADDRESS, "another block's memory was used while that block was not running");
    return error || !is_shared(address, 4) ? address : blocks[rank].shared + ((char *)address - gpu.shared);
}

/* The bytes are unknown from the start of a copy, and arrive as late as they may. */
static void fetch(void *to, const void *from) {
    if ((size_t)to % 16 || (size_t)from % 16) fail(MISALIGNED_ADDRESS, "a fetch is misaligned");
    if (!is_shared(to, 16)) return;
    memset(to, 0xff, 16);
    running->copies = (pending_copy *)realloc(running->copies, ++running->copy_count * sizeof(pending_copy));
    running->copies[running->copy_count - 1] = {to, from};
}

static void finish_fetches() {
    for (unsigned k = 0; k < running->copy_count; k++) memcpy(running->copies[k].to, running->copies[k].from, 16);
    running->copy_count = 0;
}

static void fibre_main() {
    blocks[gpu.rank].started++;
    launched->run(parameter);
    blocks[gpu.rank].finished++;
    running->is_done = true;
    _longjmp(scheduler, 1);
}

/* Only a fibre's first entry is by a context, as each switch of those is a system call. */
static jmp_buf *entry_of(fibre *f) {
    static jmp_buf entries[LARGEST_CLUSTER][MOST_THREADS], *entry, back;
    entry = &entries[f->rank][f->thread];
    if (!f->stack) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = f->stack = (char *)malloc(STACK_BYTES);
        context.uc_stack.ss_size = STACK_BYTES;
        makecontext(&context, [] { _setjmp(*entry) ? fibre_main() : _longjmp(back, 1); }, 0);
        if (!_setjmp(back)) setcontext(&context);
    }
    return entry;
}

static bool run_fibre(fibre *f, unsigned first_block) {
    if (error || f->is_done || (f->awaited && f->awaited->round == f->awaited_round)) return false;
    running = f;
    gpu.thread.x = f->thread, gpu.rank = f->rank, gpu.block.x = first_block + f->rank;
    gpu.shared = blocks[f->rank].shared;
    if (!_setjmp(scheduler)) _longjmp(f->awaited ? f->resume : *entry_of(f), 1);
    return true;
}

/* Runs the members of a group, in the chosen order, until none of them can go on. */
template <class F> static bool exhaust(unsigned count, F run) {
    static unsigned seed;
    bool ever = false;
    for (bool moved = true; moved; ever |= moved) {
        seed = seed * 1103515245 + 12345 + emulated.order;
        const unsigned shift = emulated.order > 1 ? seed >> 16 : 0;
        const bool descends = emulated.order > 1 ? seed >> 15 & 1 : emulated.order;
        moved = false;
        for (unsigned k = 0; k < count; k++) moved |= run(((descends ? count - 1 - k : k) + shift) % count);
    }
    return ever;
}

static void run_cluster(unsigned first_block) {
    const unsigned threads = gpu.block_size.x;
    whole_cluster = {};
    for (unsigned rank = 0; rank < launched->cluster; rank++) {
        block *const b = &blocks[rank];
        b->all = {}, b->started = b->finished = 0;
        memset(b->warps, 0, sizeof b->warps);
        memset(b->shared, 0xff, shared_bytes + GUARD);
        for (unsigned thread = 0; thread < threads; thread++) {
            fibre *const f = &fibres[rank][thread];
            f->rank = rank, f->thread = thread, f->awaited = 0, f->is_done = false, f->copy_count = 0;
        }
    }
    exhaust(launched->cluster, [&](unsigned rank) {
        return exhaust(threads / WARP, [&](unsigned warp) {
            return exhaust(WARP, [&](unsigned lane) { return run_fibre(&fibres[rank][warp * WARP + lane], first_block); });
        });
    });
    for (unsigned rank = 0; rank < launched->cluster; rank++) {
        if (blocks[rank].finished < threads) fail(LAUNCH_FAILED, "threads wait at different barriers");
        for (unsigned k = 0; k < GUARD; k++)
            if (blocks[rank].shared[shared_bytes + k] != (char)0xff) fail(ILLEGAL_ADDRESS, "shared memory was overrun");
    }
}

static int refuse(int code) { return reason = "refused", code; }
#define NEED_CONTEXT if (emulated.context_depth < 1) return refuse(INVALID_CONTEXT)

extern "C" {
int cuInit(unsigned flags) {
    gpu = {{}, {}, {}, {}, 0, 0, sync_block, sync_cluster, exchange, in_block, fetch, finish_fetches, fail};
    return flags ? refuse(INVALID_VALUE) : 0;
}

int cuGetErrorString(int, const char **text) { return *text = reason, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = 7, ordinal ? refuse(INVALID_VALUE) : 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = emulated.attributes[attribute], device == 7 ? 0 : refuse(INVALID_VALUE);
}

int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &emulated, 0; }
int cuCtxPushCurrent_v2(void *context) { return emulated.context_depth++, context == &emulated ? 0 : refuse(INVALID_CONTEXT); }
int cuCtxPopCurrent_v2(void **context) { return emulated.context_depth--, *context = &emulated, 0; }

/* An image is the path of a library. */
int cuModuleLoadData(void **module, const char *image) {
    NEED_CONTEXT;
    if (!(*module = dlopen(image, RTLD_NOW))) return refuse(INVALID_VALUE);
    *(machine **)dlsym(*module, "gpu") = &gpu;
    return 0;
}

int cuModuleGetFunction(function **found, void *module, const char *name) {
    NEED_CONTEXT;
    for (const kernel *k = (const kernel *)dlsym(module, "kernels"); k->name; k++)
        if (!strcmp(k->name, name)) return *found = new function{k, UNASKED_SHARED_BYTES}, 0;
    return refuse(NOT_FOUND);
}

int cuFuncSetAttribute(function *f, int attribute, int value) {
    NEED_CONTEXT;
    if (attribute != 8 || value > emulated.attributes[97]) return refuse(INVALID_VALUE);
    return f->shared_bytes = value, 0;
}

int cuOccupancyMaxActiveClusters(int *count, function *f, const unsigned *config) {
    NEED_CONTEXT;
    const int cluster = f->entry->cluster;
    if (config[0] % cluster || config[6] > f->shared_bytes) return refuse(INVALID_VALUE);
    return *count = cluster > emulated.largest_cluster ? 0 : (emulated.attributes[16] + cluster - 1) / cluster, 0;
}

int cuLaunchKernel(function *f, unsigned grid, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned threads_y,
                   unsigned threads_z, unsigned shared, void *stream, void **parameters, void **extra) {
    NEED_CONTEXT;
    launched = f->entry;
    if (grid_y != 1 || grid_z != 1 || threads_y != 1 || threads_z != 1 || extra) return refuse(INVALID_VALUE);
    if (!grid || !threads || threads % WARP || threads > launched->most_threads) return refuse(INVALID_VALUE);
    if (shared > f->shared_bytes) return refuse(INVALID_VALUE);
    if (grid % launched->cluster || (int)launched->cluster > emulated.largest_cluster) return refuse(INVALID_CLUSTER_SIZE);
    emulated.launches++, emulated.stream = (long)stream;
    gpu.grid_size.x = grid, gpu.block_size.x = threads;
    parameter = parameters[0], shared_bytes = shared, error = 0;
    const unsigned clusters = grid / launched->cluster;
    for (unsigned k = 0; k < clusters && !error; k++) run_cluster((emulated.order % 2 ? clusters - 1 - k : k) * launched->cluster);
    return error;
}
}
