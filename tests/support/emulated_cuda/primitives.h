/* Stands in for templates/cuda/primitives.h, and for what CUDA builds in. */

#include "machine.h"

/* The C library's own declarations would take longer to compile than the kernels. */
#define DECLARE(name) extern "C" float name##f(float); extern "C" double name(double);
DECLARE(fabs) DECLARE(floor) DECLARE(sqrt) DECLARE(exp) DECLARE(expm1) DECLARE(log) DECLARE(log1p)
DECLARE(tanh) DECLARE(sin) DECLARE(cos) DECLARE(erf) DECLARE(rint)
#undef DECLARE
#define DECLARE(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
DECLARE(pow) DECLARE(fmod) DECLARE(copysign)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

extern "C" { machine *gpu; }

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define threadIdx gpu->thread
#define blockIdx gpu->block
#define blockDim gpu->block_size
#define gridDim gpu->grid_size

#define DEVICE inline
#define UNROLL
#define UNROLL_BY_TWO
#define NO_UNROLL
#define REQUIRE(condition, message) ((condition) ? (void)0 : gpu->fail(ASSERT, message))

static void *shared_memory() { return gpu->shared; }
static void sync_block() { gpu->sync_block(); }
static void sync_cluster() { gpu->sync_cluster(); }
static unsigned rank_in_cluster() { return gpu->rank; }
static void fetch(void *to, const void *from) { gpu->fetch(to, from); }
static void finish_fetches() { gpu->finish_fetches(); }

static unsigned lanes_where(bool holds) {
    const double *const lanes = gpu->exchange(holds);
    unsigned mask = 0;
    for (int lane = 0; lane < 32; lane++) mask |= (unsigned)lanes[lane] << lane;
    return mask;
}

template <class T> T from_lane_at(T value, int distance) {
    const unsigned lane = gpu->thread.x % 32;
    return (T)gpu->exchange(value)[lane ^ distance];
}

template <class T> T *in_block(T *address, unsigned rank) { return (T *)gpu->in_block(address, rank); }
template <class T> void add_atomically(T *sum, T term) { *sum += term; }

template <class Q> Q load_aligned(const void *address) {
    if ((unsigned long)address % 16) gpu->fail(MISALIGNED_ADDRESS, "a wide load is misaligned");
    return *(const Q *)address;
}

template <class P> void launch(void (*function)(P), const void *parameter) { function(*(const P *)parameter); }
