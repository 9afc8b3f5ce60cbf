# The product of a sparse row and a dense panel, accumulated in registers.

from libc.stdint cimport int32_t, int64_t

from vector cimport dvec, vec

ctypedef fused Vector:
    vec
    dvec

cdef enum:
    PANEL_VECTORS = 8  # accumulators; the remaining registers hold the operands


cdef inline double apply_power(double value, int power) noexcept nogil:
    return value if power == 1 else (value * value if power == 2 else 1)


cdef inline int64_t add_row_product(Vector* sums, const Vector* panel, Py_ssize_t row_bytes,
                                    const int32_t* indices, const float* values, int power,
                                    int64_t entry, int64_t stop, int32_t first_index,
                                    int32_t stop_index) noexcept nogil:
    """Add value ** power * panel[index - first_index] for each index < `stop_index`.

    Return the offset of the first unprocessed entry.
    """
    cdef Vector accumulators[PANEL_VECTORS]
    cdef const Vector* row
    # In a scalar build, dvec is twice as wide as vec.
    cdef int i, n_vectors = PANEL_VECTORS * sizeof(vec) // sizeof(Vector)
    cdef float float_value
    cdef double double_value
    for i in range(n_vectors):
        accumulators[i] = sums[i]
    while entry < stop and indices[entry] < stop_index:
        row = <const Vector*>(<const char*>panel + (indices[entry] - first_index) * row_bytes)
        if Vector is vec:
            float_value = values[entry] if power else <float>1
            for i in range(n_vectors):
                accumulators[i] = accumulators[i] + row[i] * float_value
        else:
            double_value = apply_power(values[entry], power)
            for i in range(n_vectors):
                accumulators[i] = accumulators[i] + row[i] * double_value
        entry += 1
    for i in range(n_vectors):
        sums[i] = accumulators[i]
    return entry
