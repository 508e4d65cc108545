/* The parts of a time loop: copies to and from shared memory, and products. */

struct alignas(16) quad {
    real terms[4];
};

template <int SIZE>
DEVICE void copy_rows(real *to, wide to_stride, const real *from, wide from_stride, int rows) {
    for (unsigned item = threadIdx.x; item < rows * SIZE; item += blockDim.x)
        to[item / SIZE * to_stride + item % SIZE] = from[item / SIZE * from_stride + item % SIZE];
}

template <int SIZE> DEVICE void fetch_rows(real *to, const real *from, wide from_stride, int rows) {
    const unsigned width = 16 / sizeof(real);
    for (unsigned item = threadIdx.x * width; item < rows * SIZE; item += blockDim.x * width)
        fetch(to + item, from + item / SIZE * from_stride + item % SIZE);
}

/* One thread's part of a product. P has the sizes, the offsets of term k of each result, and
   `put`, which delivers a result.

   Each block computes SHARE of the RESULTS, in PASSES. SPLITS adjacent threads sum one result, and
   take its DEPTH terms in turns, four a round. The weights of the first HELD rounds stay in
   registers, those of the next CACHED in shared memory, and the rest are read at every step. */
template <class P> struct multiplier {
    quad held[P::HELD ? P::PASSES : 1][P::HELD ? P::HELD : 1];
    const real *weights;
    quad *cache;
    int rank;

    DEVICE int split() const { return threadIdx.x % P::SPLITS; }
    DEVICE quad *cached(int pass, int round) const {
        return cache + (pass * P::CACHED + round) * P::THREADS + threadIdx.x;
    }

    /* A thread with none to compute repeats the first, and writes nothing. */
    DEVICE bool find_result(int pass, int &result) const {
        const int in_share = (pass * P::THREADS + threadIdx.x) / P::SPLITS;
        const bool exists = in_share < P::SHARE && rank * P::SHARE + in_share < P::RESULTS;
        result = exists ? rank * P::SHARE + in_share : 0;
        return exists;
    }

    DEVICE int term(int round, int k) const { return (round * P::SPLITS + split()) * 4 + k; }
    DEVICE bool has_term(int round, int k) const {
        return P::DEPTH % (4 * P::SPLITS) == 0 || round < P::ROUNDS - 1 || term(round, k) < P::DEPTH;
    }

    DEVICE quad read_weights(int result, int round) const {
        quad w;
        UNROLL
        for (int k = 0; k < 4; k++)
            w.terms[k] = has_term(round, k) ? weights[P::w(result, term(round, k))] : 0;
        return w;
    }

    DEVICE quad read_signal(const real *a, int result, int round) const {
        quad x = {};
        if (P::READS_QUADS) {
            if (has_term(round, 0)) x = load_aligned<quad>(a + P::a(result, term(round, 0)));
        } else {
            UNROLL
            for (int k = 0; k < 4; k++)
                if (has_term(round, k)) x.terms[k] = a[P::a(result, term(round, k))];
        }
        return x;
    }

    /* Registers have no index, so passes over held weights are unrolled. */
    template <class F> DEVICE static void each_pass(F run) {
        if (P::HELD) {
            UNROLL
            for (int pass = 0; pass < P::PASSES; pass++) run(pass);
        } else {
            NO_UNROLL
            for (int pass = 0; pass < P::PASSES; pass++) run(pass);
        }
    }

    DEVICE multiplier(const real *weights, real *cache, int rank)
        : weights(weights), cache((quad *)cache), rank(rank) {
        each_pass([&](int pass) {
            int result;
            find_result(pass, result);
            UNROLL
            for (int round = 0; round < P::HELD; round++) held[pass][round] = read_weights(result, round);
            for (int round = 0; round < P::CACHED; round++)
                *cached(pass, round) = read_weights(result, P::HELD + round);
        });
    }

    /* ROWS rows from `first`; those past the last repeat it, and are not `live`. */
    template <int ROWS>
    DEVICE void tile(const real *a, real *out, int first, int rows, unsigned live) const {
        each_pass([&](int pass) {
            int result;
            const bool exists = find_result(pass, result);
            const int CHAINS = ROWS == 1 ? 4 : 1;
            real sums[ROWS][CHAINS] = {};
            const auto add_round = [&](int round, const quad w) {
                UNROLL
                for (int r = 0; r < ROWS; r++) {
                    const int row = first + r < rows ? first + r : rows - 1;
                    const quad x = read_signal(a + row * P::A_STRIDE, result, round);
                    UNROLL
                    for (int k = 0; k < 4; k++)
                        sums[r][k % CHAINS] = LIBM(fma)(x.terms[k], w.terms[k], sums[r][k % CHAINS]);
                }
            };
            UNROLL
            for (int round = 0; round < P::HELD; round++) add_round(round, held[pass][round]);
            UNROLL_BY_TWO
            for (int round = 0; round < P::CACHED; round++) add_round(P::HELD + round, *cached(pass, round));
            UNROLL_BY_TWO
            for (int round = P::HELD + P::CACHED; round < P::ROUNDS; round++)
                add_round(round, read_weights(result, round));
            UNROLL
            for (int r = 0; r < ROWS; r++) {
                UNROLL
                for (int k = 1; k < CHAINS; k++) sums[r][0] += sums[r][k];
                const real sum = across_lanes<P::SPLITS, v_add>(sums[r][0]);
                if (exists && first + r < rows && (live >> (first + r) & 1))
                    P::put(out + (first + r) * P::OUT_STRIDE + P::out(result), sum, split());
            }
        });
    }

    /* Rows gain from going together only if weights have to be read. */
    DEVICE void multiply(const real *a, real *out, int rows, unsigned live) const {
        if (P::HELD == P::ROUNDS || rows == 1) {
            NO_UNROLL
            for (int first = 0; first < rows; first++) tile<1>(a, out, first, rows, live);
        } else {
            NO_UNROLL
            for (int first = 0; first < rows; first += 4) tile<4>(a, out, first, rows, live);
        }
    }
};
