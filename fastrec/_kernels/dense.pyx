"""Dense matrix products on OpenMP threads.

BLAS would add a second thread pool, and its rounding depends on the thread count.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from block cimport BLOCK_ROWS, MatrixProduct, multiply_block, multiply_rows
from vector cimport LANES, flush_denormals, prefetch, restore_denormals

cdef enum:
    TILE_TERMS = 96  # so that the tile of the right operand stays in cache
    TILE_ROWS = 64
    PANEL_COLUMNS = 3 * LANES
    TASK_PANELS = 16
    MIRROR_ROWS = 16

VECTOR_LANES = LANES
PANEL_WIDTH = PANEL_COLUMNS


cdef void compute_product(MatrixProduct product, Py_ssize_t first, Py_ssize_t n_rows,
                          Py_ssize_t n_vectors, bint is_lower) noexcept nogil:
    """Compute the rows from `first` to `n_rows`."""
    cdef Py_ssize_t row, n_remaining = product.n_terms
    while n_remaining:
        product.n_terms = min(n_remaining, <Py_ssize_t>TILE_TERMS)
        row = first
        while row + BLOCK_ROWS <= n_rows:
            multiply_rows(&product, row, BLOCK_ROWS,
                          (row + BLOCK_ROWS - 1) // LANES + 1 if is_lower else n_vectors)
            row += BLOCK_ROWS
        while row < n_rows:
            multiply_rows(&product, row, 1, n_vectors)
            row += 1
        n_remaining -= product.n_terms
        if n_remaining:
            product.left += TILE_TERMS * product.term_stride
            product.right += TILE_TERMS * product.right_stride
            product.overwrites_out = False


def multiply_tall(const float[:, :] tall, const float[:, ::1] small, float[:, :] out,
                  int n_threads):
    """Compute out = tall @ small. The width of `small` must be a multiple of VECTOR_LANES."""
    cdef Py_ssize_t block, start, width = small.shape[1]
    for block in prange((tall.shape[0] + TILE_ROWS - 1) // TILE_ROWS, nogil=True,
                        num_threads=n_threads, schedule="guided"):
        start = block * TILE_ROWS
        compute_product(MatrixProduct(&tall[start, 0], tall.strides[0] // 4, 1, &small[0, 0], width,
                                      small.shape[0], &out[start, 0], out.strides[0] // 4, True),
                        0, min(<Py_ssize_t>TILE_ROWS, tall.shape[0] - start), width // LANES, False)


cdef void sum_partials(const float* partials, Py_ssize_t n_chunks, Py_ssize_t stride,
                       Py_ssize_t length, double* out) noexcept nogil:
    cdef Py_ssize_t chunk, i
    for chunk in range(n_chunks):
        for i in range(length):
            out[i] += partials[chunk * stride + i]


def compute_inner_products(const float[:, :] left, const float[:, :] right, bint is_lower,
                           float[:, :, ::1] partials, double[:, ::1] out, int n_threads):
    """Add left.T @ right to `out`, by chunks of rows; with `is_lower`, only the lower triangle."""
    cdef Py_ssize_t task, chunk, start, first, width = right.shape[1], height = left.shape[1]
    cdef Py_ssize_t n_chunks = partials.shape[0]
    # With few chunks, each is also divided by rows of the result, which changes no sum.
    cdef Py_ssize_t n_bands = (3 * (n_threads - 1)) // n_chunks + 1
    cdef Py_ssize_t band = (height // n_bands // BLOCK_ROWS + 1) * BLOCK_ROWS
    cdef int n_summing_threads = min(n_threads, n_chunks * height * width // 50_000 + 1)
    n_bands = (height + band - 1) // band
    with nogil:
        for task in prange(n_chunks * n_bands, num_threads=n_threads, schedule="dynamic"):
            chunk, first = task // n_bands, task % n_bands * band
            start = left.shape[0] * chunk // n_chunks
            compute_product(MatrixProduct(&left[start, 0], 1, left.strides[0] // 4,
                                          &right[start, 0], right.strides[0] // 4,
                                          left.shape[0] * (chunk + 1) // n_chunks - start,
                                          &partials[chunk, 0, 0], width, True),
                            first, min(first + band, height), width // LANES, is_lower)
        for first in prange(height, num_threads=n_summing_threads, schedule="static"):
            sum_partials(&partials[0, first, 0], n_chunks, height * width,
                         first + 1 if is_lower else out.shape[1], &out[first, 0])


cdef inline void copy_row(const float* source, Py_ssize_t length, float scale, float* out,
                          Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(length):
        out[i] = source[i] * scale
    for i in range(length, width):
        out[i] = 0


def copy_rows(const float[:, :] source, const int64_t[::1] rows, const float[::1] scales,
              float[:, :] out, int n_threads):
    """Fill `out` with source[rows] * scales, padded with zeros. Either of those may be None."""
    cdef Py_ssize_t row
    cdef bint has_rows = rows is not None, has_scales = scales is not None
    for row in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        copy_row(&source[rows[row] if has_rows else row, 0], source.shape[1],
                 scales[row] if has_scales else 1, &out[row, 0], out.shape[1])


cdef void multiply_tile(MatrixProduct product, Py_ssize_t n_rows,
                        Py_ssize_t n_panels) noexcept nogil:
    cdef Py_ssize_t panel, i, row = 0
    cdef const float* panels = product.right
    cdef float* out = product.out
    cdef unsigned state = flush_denormals()  # a sparse matrix's inverse has tiny entries
    while row < n_rows:  # rows outermost, so that `out` is accessed sequentially
        for panel in range(n_panels):
            product.right = panels + panel * product.n_terms * PANEL_COLUMNS
            product.out = out + panel * PANEL_COLUMNS
            if row + BLOCK_ROWS <= n_rows:
                for i in range(BLOCK_ROWS * (panel + 1 < n_panels)):
                    prefetch(product.out + (row + i) * product.out_stride + PANEL_COLUMNS)
                    prefetch(product.out + (row + i) * product.out_stride + 2 * PANEL_COLUMNS - 1)
                multiply_block(&product, row, BLOCK_ROWS, 0, 3)
            else:
                for i in range(row, n_rows):
                    multiply_block(&product, i, 1, 0, 3)
        row += BLOCK_ROWS
    restore_denormals(state)


def multiply_packed(const float[:, ::1] left, const float[:, :, ::1] panels, float[:, ::1] out,
                    bint updates_lower, int n_threads):
    """Compute out = left @ hstack(panels); with `updates_lower`, add it to the lower triangle.

    The update also changes some entries above the diagonal.
    """
    cdef Py_ssize_t task, row, panel, stop, n_rows = left.shape[0], n_terms = left.shape[1]
    cdef Py_ssize_t n_groups = (panels.shape[0] + TASK_PANELS - 1) // TASK_PANELS
    for task in prange((n_rows + TILE_ROWS - 1) // TILE_ROWS * n_groups, nogil=True,
                       num_threads=n_threads, schedule="dynamic"):
        row, panel = task // n_groups * TILE_ROWS, task % n_groups * TASK_PANELS
        stop = min(panel + TASK_PANELS, panels.shape[0])
        if updates_lower:
            stop = min(stop, (row + TILE_ROWS - 1) // PANEL_COLUMNS + 1)
        multiply_tile(MatrixProduct(&left[row, 0], n_terms, 1, &panels[panel, 0, 0], PANEL_COLUMNS,
                                    n_terms, &out[row, panel * PANEL_COLUMNS], out.shape[1],
                                    not updates_lower),
                      min(<Py_ssize_t>TILE_ROWS, n_rows - row), stop - panel)


cdef void mirror_rows(float* matrix, Py_ssize_t width, Py_ssize_t n,
                      Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t row, column
    for column in range(first, n):
        for row in range(first, min(first + MIRROR_ROWS, column)):
            matrix[row * width + column] = matrix[column * width + row]


def mirror_lower(float[:, ::1] matrix, int n_threads):
    """Copy the lower triangle to the upper. There may be more columns than rows."""
    cdef Py_ssize_t block, n = matrix.shape[0]
    for block in prange((n + MIRROR_ROWS - 1) // MIRROR_ROWS, nogil=True, num_threads=n_threads,
                        schedule="dynamic"):
        mirror_rows(&matrix[0, 0], matrix.shape[1], n, block * MIRROR_ROWS)
