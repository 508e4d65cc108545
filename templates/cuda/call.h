/* What a launch is made of: each kernel takes one `call`, all of whose fields have 64 bits. */

typedef long long wide;

/* Strides count elements. Without data it reads as its default, and is not written. */
struct array {
    void *data;
    wide layer, step, sequence, feature;
};

template <int ARRAYS> struct call {
    real *weights, *totals, *slots, *rows;
    const wide *lengths; /* of each sequence, or null */
    wide steps, batch;
    wide first, count; /* the steps of this chunk: row r is step first + r / batch */
    wide team_rows;    /* in a loop, the sequences that each block or cluster serves */
    array arrays[ARRAYS ? ARRAYS : 1];

    DEVICE wide length(wide sequence) const {
        const wide given = lengths ? lengths[sequence] : steps;
        REQUIRE(given >= 0 && given <= steps, "a length is outside 0 to the number of steps");
        return given;
    }
};

DEVICE int checked_index(real index, int bound) {
    const bool is_inside = index >= 0 && index < (real)bound;
    REQUIRE(is_inside, "an index is outside its table");
    return is_inside ? (int)index : 0;
}

DEVICE real v_checked_integer(real value) {
    const real limit = (real)(REAL_IS_DOUBLE ? 1LL << 53 : 1LL << 24);
    REQUIRE(v_abs(value) < limit, "an integer is too large");
    return value;
}

/* Integers are kept as reals, which are exact up to this. */
#define LARGEST_INTEGER 16777216
#define IS_EXACT(value) ((value) >= -LARGEST_INTEGER && (value) <= LARGEST_INTEGER)

DEVICE real read_element(const real *element) { return *element; }
DEVICE real read_element(const unsigned char *element) { return *element != 0; }
DEVICE real read_element(const wide *element) {
    REQUIRE(IS_EXACT(*element), "an integer is too large");
    return (real)*element;
}

DEVICE void write_element(real *element, real value) { *element = value; }
DEVICE void write_element(unsigned char *element, real value) { *element = value != 0; }
DEVICE void write_element(wide *element, real value) {
    REQUIRE(IS_EXACT(value), "an integer is too large");
    *element = IS_EXACT(value) ? (wide)value : 0;
}

template <class T> DEVICE T *locate(array a, wide layer, wide step, wide sequence, wide feature) {
    return (T *)a.data + layer * a.layer + step * a.step + sequence * a.sequence + feature * a.feature;
}
