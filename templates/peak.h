/* Multiply-adds on registers alone, in enough independent chains to fill every pipe. */
#if defined(__AVX512F__)
#define LANES 16
#define CHAINS 16
#elif defined(__AVX__)
#define LANES 8
#define CHAINS 12
#elif defined(__aarch64__)
#define LANES 4
#define CHAINS 24
#else
#define LANES 4
#define CHAINS 12
#endif

typedef float vector __attribute__((vector_size(4 * LANES)));

/* Returns the number of operations done; the total keeps them from being optimised away. */
double multiply_add(long rounds, float factor, float *total)
{
    vector chain[CHAINS], sum = {0};
    for (int k = 0; k < CHAINS; k++)
        chain[k] = sum + (float)k;
    for (long round = 0; round < rounds; round++) {
#pragma GCC unroll 24
        for (int k = 0; k < CHAINS; k++)
            chain[k] = chain[k] * factor + factor;
    }
    for (int k = 0; k < CHAINS; k++)
        sum += chain[k];
    *total = 0;
    for (int lane = 0; lane < LANES; lane++)
        *total += sum[lane];
    return 2.0 * LANES * CHAINS * rounds;
}
