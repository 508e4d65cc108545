/* Narrow arithmetic in plain C. This is also the list of what an instruction set provides. */

#define CONVERTS_HALVES 0

INLINE vec v_load_halves(const void *p) {
    int16_t half;
    float_bits word;
    memcpy(&half, p, sizeof half);
    word.bits = (((uint32_t)half << HALF_SHIFT) & HALF_FIELDS) | HALF_REBIAS;
    return word.value;
}

typedef int32_t v_sums;

/* TERMS levels in each lane. */
typedef struct {
    int16_t first, second;
} v_levels;

/* Of weights, which are bytes. */
INLINE v_levels v_load_levels(const void *p) {
    return (v_levels){((const int8_t *)p)[0], ((const int8_t *)p)[1]};
}

/* Of activations, whose TERMS levels fill four bytes. `v` holds whole numbers. */
INLINE void v_store_levels(void *p, vec v) {
    const int16_t level = (int16_t)v;
    memcpy(p, &level, sizeof level);
}

INLINE v_levels v_broadcast_levels(const void *p) {
    v_levels levels;
    memcpy(&levels, p, sizeof levels);
    return levels;
}

/* Adds each lane's products to its sum. Nothing saturates. */
INLINE v_sums v_dot(v_levels a, v_levels w, v_sums sums) {
    return sums + (int32_t)a.first * w.first + (int32_t)a.second * w.second;
}

INLINE v_sums v_splat_sums(int32_t value) { return value; }
INLINE v_sums v_add_sums(v_sums a, v_sums b) { return a + b; }
INLINE vec v_from_sums(v_sums sums) { return (real)sums; }
