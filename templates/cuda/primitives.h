/* All that the kernels ask of a GPU, besides the C math library and the built-in indices.
   Whatever defines these first can run the same kernels elsewhere. */

#ifndef DEVICE
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_TWO _Pragma("unroll 2")
#define NO_UNROLL _Pragma("unroll 1")
#define ALL_LANES 0xffffffffu

#ifndef __CUDACC_RTC__
#include <assert.h>
#endif
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#endif

/* As with PyTorch's own kernels, the error appears when the stream is next waited for. */
#define REQUIRE(condition, message) assert((condition) && message)

extern __shared__ __align__(16) unsigned char shared_bytes[];
DEVICE void *shared_memory() { return shared_bytes; }

DEVICE void sync_block() { __syncthreads(); }
DEVICE unsigned lanes_where(bool holds) { return __ballot_sync(ALL_LANES, holds); }

template <class T> DEVICE T from_lane_at(T value, int distance) {
    return __shfl_xor_sync(ALL_LANES, value, distance);
}

template <class T> DEVICE void add_atomically(T *sum, T term) { atomicAdd(sum, term); }

/* The address is a multiple of 16. */
template <class Q> DEVICE Q load_aligned(const void *address) { return *(const Q *)address; }

/* Copies 16 aligned bytes to shared memory, at any time up to this thread's `finish_fetches`. */
DEVICE void fetch(void *to, const void *from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"((unsigned)__cvta_generic_to_shared(to)), "l"(__cvta_generic_to_global(from))
                 : "memory");
#else
    *(uint4 *)to = *(const uint4 *)from;
#endif
}

DEVICE void finish_fetches() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

#if __CUDA_ARCH__ >= 900
/* Arriving releases this thread's writes to the cluster, and waiting acquires the others'. */
DEVICE void sync_cluster() {
    asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory");
}

DEVICE unsigned rank_in_cluster() {
    unsigned rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

/* The same place in the shared memory of another block of the cluster, which must be running. */
template <class T> DEVICE T *in_block(T *address, unsigned rank) {
    T *mapped;
    asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(address), "r"(rank));
    return mapped;
}
#endif
#endif
