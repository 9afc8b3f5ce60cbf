# Register-blocked dense matrix multiplication.

from vector cimport LANES, splat_float, vec

cdef enum:
    BLOCK_ROWS = 4

# out[i, :] += sum over t of left[i * row_stride + t * term_stride] * right[t, :]
cdef struct MatrixProduct:
    const float* left
    Py_ssize_t row_stride
    Py_ssize_t term_stride
    const float* right
    Py_ssize_t right_stride
    Py_ssize_t n_terms
    float* out
    Py_ssize_t out_stride
    bint overwrites_out


cdef inline void multiply_block(const MatrixProduct* product, Py_ssize_t row, int n_rows,
                                Py_ssize_t column, int n_vectors) noexcept nogil:
    cdef vec sums[BLOCK_ROWS][3]
    cdef const float* left = product.left + row * product.row_stride
    cdef const float* right = product.right + column * LANES
    cdef float* out = product.out + row * product.out_stride + column * LANES
    cdef Py_ssize_t _term, out_stride = product.out_stride
    cdef int i, j
    for i in range(n_rows):
        for j in range(n_vectors):
            sums[i][j] = (splat_float(0) if product.overwrites_out
                          else (<vec*>(out + i * out_stride))[j])
    for _term in range(product.n_terms):
        for i in range(n_rows):
            for j in range(n_vectors):
                sums[i][j] = sums[i][j] + (<const vec*>right)[j] * left[i * product.row_stride]
        left, right = left + product.term_stride, right + product.right_stride
    for i in range(n_rows):
        for j in range(n_vectors):
            (<vec*>(out + i * out_stride))[j] = sums[i][j]


cdef inline void multiply_rows(const MatrixProduct* product, Py_ssize_t row, int n_rows,
                               Py_ssize_t n_vectors) noexcept nogil:
    """Compute `n_vectors` vectors of `n_rows` <= BLOCK_ROWS rows. Inlining unrolls each call."""
    cdef Py_ssize_t column = 0, remaining
    while column < n_vectors:
        remaining = n_vectors - column
        if remaining == 1:
            multiply_block(product, row, n_rows, column, 1)
            column += 1
        elif remaining == 2 or remaining == 4:
            multiply_block(product, row, n_rows, column, 2)
            column += 2
        else:
            multiply_block(product, row, n_rows, column, 3)
            column += 3
