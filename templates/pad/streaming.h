/* A result larger than the caches is written past them, which spares reading its old contents. */

#ifdef __AVX2__
#include <immintrin.h>

#define FEWEST_STREAMED_BYTES ((int64_t)32 << 20)

static void stream_pieces(char *destination, const char *source, const loop *loops, const void *detail) {
    const ptrdiff_t size = *(const ptrdiff_t *)detail;
    for (ptrdiff_t row = 0; row < loops[1].count; row++)
        for (ptrdiff_t k = 0; k < loops[0].count; k++) {
            char *const to = destination + row * loops[1].padded + k * loops[0].padded;
            const char *const from = source + row * loops[1].plain + k * loops[0].plain;
            /* Only whole lines: the borders share the others. */
            ptrdiff_t at = (ptrdiff_t)(-(uintptr_t)to % LINE_BYTES);
            if (at) copy_piece(to, from, (size_t)at);
            for (; at + LINE_BYTES <= size; at += LINE_BYTES) {
                _mm256_stream_si256((void *)(to + at), _mm256_loadu_si256((const void *)(from + at)));
                _mm256_stream_si256((void *)(to + at + 32), _mm256_loadu_si256((const void *)(from + at + 32)));
            }
            if (at < size) copy_piece(to + at, from + at, (size_t)(size - at));
        }
    _mm_sfence();
}

static void plan_streaming(job *work, int64_t bytes) {
    const dimension *const last = &work->axes[work->rank - 1];
    if (bytes < FEWEST_STREAMED_BYTES) return;
    work->move_rows = stream_pieces;
    if (last->length * work->element_bytes >= LONG_ROW) work->visit_rows = NULL;
}

#else
#define plan_streaming(work, bytes)
#endif
