# Cython treats the vector types as scalars, so + and * compile to element-wise SIMD operations.

cdef extern from "vector.h" nogil:
    ctypedef float vec
    ctypedef double dvec
    ctypedef int ivec
    enum: LANES
    vec splat_float(float value) noexcept
    ivec splat_int(int value) noexcept
    ivec add_pair_products(ivec sums, ivec a, ivec b) noexcept
    vec to_floats(ivec v) noexcept
    vec select_max(vec a, vec b) noexcept
    unsigned compare_ge(vec a, vec b) noexcept
    float reduce_sum(vec v) noexcept
    float reduce_max(vec v) noexcept
    void transpose_vectors(vec* vectors) noexcept
    vec get_low_halves(vec pairs) noexcept
    vec get_high_halves(vec pairs) noexcept
    ivec flag_greater(vec a, vec b) noexcept
    vec mask_floats(ivec flags, vec v) noexcept
    int find_lowest_bit(unsigned long long mask) noexcept
    int count_lanes(unsigned mask) noexcept
    void prefetch(const void* address) noexcept
    unsigned flush_denormals() noexcept
    void restore_denormals(unsigned state) noexcept


cdef inline float compute_dot(const float* a, const float* b, Py_ssize_t length) noexcept nogil:
    cdef vec even = splat_float(0), odd = splat_float(0)
    cdef Py_ssize_t i = 0
    cdef float total
    while i + 2 * LANES <= length:
        even = even + (<const vec*>(a + i))[0] * (<const vec*>(b + i))[0]
        odd = odd + (<const vec*>(a + i))[1] * (<const vec*>(b + i))[1]
        i += 2 * LANES
    if i + LANES <= length:
        even = even + (<const vec*>(a + i))[0] * (<const vec*>(b + i))[0]
        i += LANES
    total = reduce_sum(even + odd)
    while i < length:
        total += a[i] * b[i]
        i += 1
    return total
