/* Many small arrays side by side, such as 7×7 images, have rows too short to copy one by one. Each
   such slab is padded by the same byte shuffles instead, which the pad of one slab reveals. */

#ifdef __AVX2__
#include <immintrin.h>

/* A shuffle picks the bytes of each lane from one window of the same size, or gives 0 for NO_BYTE. */
enum { LANE = 16, PIECE = 2 * LANE, MOST_WINDOWS = 4, NO_BYTE = 0x80 };
/* Longer rows are as fast whole, and less work does not repay finding the shuffles. */
enum { LONGEST_ROW = 48, LARGEST_SLAB = 2048, FEWEST_SLABS = 256, FEWEST_BYTES = 16384 };
enum { CACHED_BYTES = 16384 };

/* One store of a padded slab: constants, and bytes from a few windows on the plain slab. */
typedef struct {
    uint8_t constant[PIECE], indices[MOST_WINDOWS][PIECE];
    int16_t to, windows, from[MOST_WINDOWS][2];
} piece;

typedef struct {
    int count;
    piece pieces[LARGEST_SLAB / PIECE];
} shuffles;

static ALWAYS_INLINE void shuffle_pieces(char *restrict to, const char *from, loop slabs,
                                         const piece *restrict p, int windows) {
    for (int64_t k = 0; k < slabs.count; k++, to += slabs.padded, from += slabs.plain) {
        __m256i result = _mm256_loadu_si256((const void *)p->constant);
#pragma GCC unroll 4
        for (int w = 0; w < windows; w++) {
            const __m128i low = _mm_loadu_si128((const void *)(from + p->from[w][0]));
            const __m128i high = _mm_loadu_si128((const void *)(from + p->from[w][1]));
            const __m256i indices = _mm256_loadu_si256((const void *)p->indices[w]);
            result = _mm256_or_si256(result, _mm256_shuffle_epi8(_mm256_set_m128i(high, low), indices));
        }
        _mm256_storeu_si256((void *)(to + p->to), result);
    }
}

/* A piece stays in registers for as many slabs as the first-level cache holds. */
static void shuffle_box(const job *work, const box *at, const loop *all) {
    const shuffles *const plan = work->rows;
    const int64_t most = CACHED_BYTES / (all->padded + all->plain);
    for (int64_t done = 0; done < all->count; done += most) {
        const loop slabs = {least(most, all->count - done), all->plain, all->padded};
        char *const to = work->destination + at->padded + done * slabs.padded;
        const char *const from = work->source + at->plain + done * slabs.plain;
        for (const piece *p = plan->pieces; p < plan->pieces + plan->count; p++)
            if (p->windows <= 1) shuffle_pieces(to, from, slabs, p, 1);
            else if (p->windows == 2) shuffle_pieces(to, from, slabs, p, 2);
            else if (p->windows == 3) shuffle_pieces(to, from, slabs, p, 3);
            else shuffle_pieces(to, from, slabs, p, MOST_WINDOWS);
    }
}

/* Covers the places that a lane wants with windows. The place `plain` stands for none. */
static int find_windows(piece *p, int lane, int *wanted, int plain) {
    for (int w = 0;; w++) {
        int first = plain;
        for (int b = 0; b < LANE; b++) first = (int)least(first, wanted[b]);
        if (first == plain || w == MOST_WINDOWS) return first == plain;
        const int from = (int)least(first, plain - LANE);
        if (w == p->windows) p->windows++;
        p->from[w][lane] = (int16_t)from;
        for (int b = 0; b < LANE; b++)
            if (wanted[b] < from + LANE)
                p->indices[w][lane * LANE + b] = (uint8_t)(wanted[b] - from), wanted[b] = plain;
    }
}

/* Pads three made-up slabs, whose bytes tell their places: by the low half, by its complement, which
   shows the constants, and by the high half. */
static int find_pieces(job slab, int plain, int padded, shuffles *plan) {
    uint8_t places[LARGEST_SLAB], found[3][LARGEST_SLAB];
    frame rows;
    if (!prepare(&slab)) return 0;
    plan_copy(&slab, &rows);
    for (int k = 0; k < 3; k++) {
        for (int at = 0; at < plain; at++) places[at] = (uint8_t)(k == 0 ? at : k == 1 ? ~at : at >> 8);
        slab.source = (const char *)places, slab.destination = (char *)found[k];
        perform(&slab);
    }
    for (plan->count = 0; plan->count * PIECE < padded; plan->count++) {
        piece *const p = &plan->pieces[plan->count];
        const int to = (int)least(plan->count * PIECE, padded - PIECE);
        int wanted[PIECE];
        *p = (piece){.to = (int16_t)to};
        memset(p->indices, NO_BYTE, sizeof p->indices);
        for (int b = 0; b < PIECE; b++) {
            const int is_constant = found[0][to + b] == found[1][to + b];
            p->constant[b] = is_constant ? found[0][to + b] : 0;
            wanted[b] = is_constant ? plain : found[0][to + b] + 256 * found[2][to + b];
        }
        if (!find_windows(p, 0, wanted, plain) || !find_windows(p, 1, wanted + LANE, plain)) return 0;
    }
    return 1;
}

/* Finds the slabs of a job whose arrays are dense and have short rows. Returns a slab's first axis,
   or 0 for any other job. */
static int find_slabs(const job *work, loop *slabs) {
    int64_t plain = work->element_bytes, padded = plain;
    int first = 0;
    for (int a = work->rank - 1; a >= 0; a--) {
        const dimension *axis = &work->axes[a];
        if (axis->length > 1 && axis->plain_stride != plain) return 0;
        if (padded_length(axis) > 1 && axis->padded_stride != padded) return 0;
        plain *= axis->length, padded *= padded_length(axis);
        slabs->count *= axis->length;
        if (!axis->before.width && !axis->after.width) continue;
        if (!first && padded > LONGEST_ROW) return 0;
        first = a, *slabs = (loop){1, plain, padded};
    }
    return plain && padded >= FEWEST_BYTES && slabs->count >= FEWEST_SLABS ? first : 0;
}

/* Does a job by shuffles if it is of that kind. Returns whether it was. */
static int shuffle_by(crew by, const job *work) {
    dimension axes[MOST_AXES];
    shuffles plan;
    loop slabs = {1, 0, 0};
    const int first = find_slabs(work, &slabs);
    if (!first) return 0;
    /* Slabs shorter than a piece go several at a time, and the last few once more. */
    const int64_t together = (PIECE - 1) / least(slabs.plain, slabs.padded) + 1, last = slabs.count - together;
    const loop rest = {slabs.count % together != 0, together * slabs.plain, together * slabs.padded};
    const box end = {last * slabs.plain, last * slabs.padded, NULL, 1};
    job part = *work;
    if (rest.plain > LARGEST_SLAB || rest.padded > LARGEST_SLAB) return 0;
    part.axes = axes, part.rank = 1 + work->rank - first;
    axes[0] = (dimension){.length = together, .plain_stride = slabs.plain, .padded_stride = slabs.padded};
    memcpy(axes + 1, work->axes + first, (size_t)(part.rank - 1) * sizeof *axes);
    if (!find_pieces(part, (int)rest.plain, (int)rest.padded, &plan)) return 0;
    axes[0] = (dimension){.length = slabs.count / together, .plain_stride = rest.plain, .padded_stride = rest.padded};
    part.visit = shuffle_box, part.rows = &plan, part.element_bytes = rest.padded, part.rank = 1;
    prepare(&part);
    perform_by(by, &part, 0);
    shuffle_box(&part, &end, &rest);
    return 1;
}

#else
#define shuffle_by(by, work) 0
#endif
