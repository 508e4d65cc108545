/* What every instruction set shares: the type of numbers, inlining, and flushing of subnormals. */

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
#error "build this file without -ffast-math or -Ofast: it relies on exact rounding"
#endif

#if REAL_IS_DOUBLE
typedef double real;
#define REAL_MAX DBL_MAX
#define LIBM(name) name
#else
typedef float real;
#define REAL_MAX FLT_MAX
#define LIBM(name) name##f
#endif

#if defined(__clang__)
#define INLINE static inline __attribute__((always_inline, unused))
#define NOINLINE static __attribute__((noinline, unused))
#define UNROLL_LANES
#elif defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline, unused))
/* gcc can take a loop that it has itself rewritten for a read of NULL, conclude that the function
   writes nothing, and drop calls to it. `noipa` keeps such conclusions from the callers. */
#define NOINLINE static __attribute__((noipa, unused))
/* At -O2 gcc would keep a short loop, and its vectors in memory. */
#define UNROLL_LANES _Pragma("GCC unroll 16")
#else
#define INLINE static inline
#define NOINLINE static
#define UNROLL_LANES
#endif

/* Asks for the line that lies `bytes` on. It need not be there. */
INLINE void prefetch(const void *p, ptrdiff_t bytes) {
#if defined(__GNUC__)
    __builtin_prefetch((const void *)((uintptr_t)p + (uintptr_t)bytes));
#else
    (void)p, (void)bytes;
#endif
}

/* A decaying state ends in subnormals, on which many processors are far slower. Between
   flush_begin and flush_end this thread reads and writes them as zero. */
#if defined(__GNUC__) && defined(__SSE2__)
typedef uint32_t flush_state;
/* MXCSR: the defaults, flush to zero, denormals are zero. Deriving it from the saved value would
   wait for all earlier arithmetic. */
#define FLUSHING(saved) 0x9FE0u
#define READ_CONTROL(state) __asm__ __volatile__("stmxcsr %0" : "=m"(state))
#define WRITE_CONTROL(state) __asm__ __volatile__("ldmxcsr %0" : : "m"(state) : "memory")
#elif defined(__GNUC__) && defined(__aarch64__)
typedef uint64_t flush_state;
#define FLUSHING(saved) ((saved) | 0x1000000u) /* FPCR: flush to zero */
#define READ_CONTROL(state) __asm__ __volatile__("mrs %0, fpcr" : "=r"(state))
#define WRITE_CONTROL(state) __asm__ __volatile__("msr fpcr, %0" : : "r"(state) : "memory")
#else
typedef unsigned flush_state;
#define FLUSHING(saved) (saved)
#define READ_CONTROL(state) ((state) = 0)
#define WRITE_CONTROL(state) ((void)(state))
#endif

INLINE void flush_saving(flush_state *saved) {
    flush_state flushing;
    READ_CONTROL(*saved);
    flushing = FLUSHING(*saved);
    WRITE_CONTROL(flushing);
}

INLINE flush_state flush_begin(void) {
    flush_state saved;
    flush_saving(&saved);
    return saved;
}

INLINE void flush_end(flush_state saved) { WRITE_CONTROL(saved); }

/* One lane of a strided load, for the instruction sets' v_load_strided. */
#define STRIDED_LANE(lane) ((lane) < count ? p[(lane) * stride] : 0)
