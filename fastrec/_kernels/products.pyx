"""Products of factor rows with each other and with sparse matrices."""

from cython.parallel cimport prange
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from arrays cimport Csr, as_csr, as_float_ptr, as_matrix_ptr
from panel cimport PANEL_VECTORS, add_row_product
from vector cimport LANES, compute_dot, prefetch, splat_float, vec

cdef enum:
    PREFETCH_DISTANCE = 8
    PANEL_COLUMNS = PANEL_VECTORS * LANES
    TASK_ROWS = 256

PANEL_WIDTH = PANEL_COLUMNS

cdef struct Embeddings:
    const float* factors
    const float* biases
    Py_ssize_t n_factors


cdef inline float score_pair(const Embeddings* users, const Embeddings* items, Py_ssize_t user,
                             Py_ssize_t item) noexcept nogil:
    # Same summation order as in ranking.pyx, so that the scores are bit-identical.
    cdef float total = compute_dot(users.factors + user * users.n_factors,
                                   items.factors + item * items.n_factors, items.n_factors)
    total += items.biases[item]
    return total + users.biases[user]


cdef Embeddings make_embeddings(factors, biases) except *:
    return Embeddings(as_matrix_ptr(factors), as_float_ptr(biases), factors.shape[1])


def score_pairs(user_factors, user_biases, item_factors, item_biases, const int32_t[::1] users,
                const int32_t[::1] items, float[::1] out, int n_threads):
    cdef Embeddings left = make_embeddings(user_factors, user_biases)
    cdef Embeddings right = make_embeddings(item_factors, item_biases)
    cdef Py_ssize_t index
    with nogil:
        if n_threads == 1:  # avoids OpenMP's overhead on a single prediction
            for index in range(users.shape[0]):
                out[index] = score_pair(&left, &right, users[index], items[index])
        else:
            for index in prange(users.shape[0], num_threads=n_threads, schedule="static"):
                out[index] = score_pair(&left, &right, users[index], items[index])


cdef double compute_row_residuals(const Csr* matrix, const Embeddings* users,
                                  const Embeddings* items, Py_ssize_t user,
                                  float* out) noexcept nogil:
    cdef int64_t entry, n_entries = matrix.indptr[matrix.n_rows]
    cdef float residual
    cdef double squares = 0
    for entry in range(matrix.indptr[user], matrix.indptr[user + 1]):
        if entry + PREFETCH_DISTANCE < n_entries:
            prefetch(items.factors + matrix.indices[entry + PREFETCH_DISTANCE] * items.n_factors)
        residual = matrix.values[entry] - score_pair(users, items, user, matrix.indices[entry])
        squares += residual * residual
        if out:
            out[entry] = residual
    return squares


def compute_residuals(csr, user_factors, user_biases, item_factors, item_biases, out,
                      double[::1] squares, int n_threads):
    """Compute each row's sum of squared residuals, and the residuals unless `out` is None."""
    cdef Csr matrix = as_csr(csr)
    cdef Embeddings left = make_embeddings(user_factors, user_biases)
    cdef Embeddings right = make_embeddings(item_factors, item_biases)
    cdef float* values = as_float_ptr(out)
    cdef Py_ssize_t user
    for user in prange(matrix.n_rows, nogil=True, num_threads=n_threads, schedule="dynamic",
                       chunksize=64):
        squares[user] = compute_row_residuals(&matrix, &left, &right, user, values)


cdef void add_panel_rows(const Csr* matrix, const float* panel, Py_ssize_t width,
                         Py_ssize_t n_columns, Py_ssize_t first, float* out) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef int64_t entry
    cdef float value
    for row in range(first, min(first + TASK_ROWS, matrix.n_rows)):
        if n_columns >= PANEL_COLUMNS:
            add_row_product(<vec*>(out + row * width), <const vec*>panel, 4 * width, matrix.indices,
                            matrix.values, 1, matrix.indptr[row], matrix.indptr[row + 1], 0,
                            INT32_MAX)
            continue
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            value = matrix.values[entry]
            for column in range(n_columns):
                out[row * width + column] += panel[matrix.indices[entry] * width + column] * value


cdef void sum_panel_rows(const Csr* matrix, const float* panel, Py_ssize_t start, Py_ssize_t stop,
                         const float* scales, float* out, Py_ssize_t stride,
                         Py_ssize_t n_columns) noexcept nogil:
    cdef vec sums[PANEL_VECTORS]
    cdef Py_ssize_t row, i
    cdef float scale
    for row in range(start, stop):
        for i in range(PANEL_VECTORS):
            sums[i] = splat_float(0)
        add_row_product(&sums[0], <const vec*>panel, 4 * PANEL_COLUMNS, matrix.indices,
                        matrix.values, 0, matrix.indptr[row], matrix.indptr[row + 1], 0, INT32_MAX)
        scale = scales[row] if scales else 1
        for i in range(n_columns):
            out[row * stride + i] = (<float*>sums)[i] * scale


def multiply_pattern(csr, const int64_t[::1] bounds, const float[:, ::1] panel, row_scales,
                     float[:, :] out, int n_threads):
    """Compute out = csr @ panel, with each row's scale, or 1, in place of its values."""
    cdef Csr matrix = as_csr(csr)
    cdef const float* scales = as_float_ptr(row_scales)
    cdef Py_ssize_t task
    for task in prange(bounds.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="dynamic"):
        sum_panel_rows(&matrix, &panel[0, 0], bounds[task], bounds[task + 1], scales, &out[0, 0],
                       out.strides[0] // 4, out.shape[1])


def add_dense_product(csr, const float[:, ::1] dense, float[:, ::1] out, int n_threads):
    """Compute out += csr @ dense, by panels of columns."""
    cdef Csr matrix = as_csr(csr)
    cdef Py_ssize_t task, start, width = dense.shape[1]
    cdef Py_ssize_t n_chunks = (matrix.n_rows + TASK_ROWS - 1) // TASK_ROWS
    for task in prange(n_chunks * ((width + PANEL_COLUMNS - 1) // PANEL_COLUMNS), nogil=True,
                       num_threads=n_threads, schedule="dynamic"):
        start = task // n_chunks * PANEL_COLUMNS
        add_panel_rows(&matrix, &dense[0, start], width, width - start,
                       task % n_chunks * TASK_ROWS, &out[0, start])


def add_by_group(const int32_t[::1] groups, const float[::1] values, double[::1] sums):
    cdef Py_ssize_t index
    with nogil:
        for index in range(groups.shape[0]):
            sums[groups[index]] += values[index]


def subtract_by_group(const int32_t[::1] groups, const float[::1] offsets,
                      const float[::1] values, float[::1] out, int n_threads):
    cdef Py_ssize_t index
    for index in prange(groups.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        out[index] = values[index] - offsets[groups[index]]
