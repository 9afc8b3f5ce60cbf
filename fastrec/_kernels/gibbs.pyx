"""Sampling of each row's factors and bias from their Gaussian conditional.

A row's Gram matrix is accumulated in register blocks. One Cholesky factorization is too small to
vectorize, so each SIMD lane factorizes the matrix of a different row.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport cosf, logf, sinf, sqrtf
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from arrays cimport Csr, as_csr, as_float_ptr, as_matrix_ptr
from block cimport BLOCK_ROWS, MatrixProduct, multiply_rows
from streams cimport draw_bits, seed_stream
from vector cimport LANES, flush_denormals, prefetch, restore_denormals, vec

cdef enum:
    CHUNK_SIZE = 96  # ratings per gather
    PREFETCH_DISTANCE = 12

# The factors' width must be a multiple of this.
FACTOR_MULTIPLE = max(LANES, BLOCK_ROWS)

cdef struct Sampler:
    Csr ratings
    const float* other_factors
    const float* other_biases
    Py_ssize_t n_factors
    Py_ssize_t width  # of a padded row of factors
    const float* precision  # of the prior, over the factors and then the bias
    const float* prior_shifts  # precision @ prior mean, per row
    const float* ridges  # added to the diagonal, per row; may be NULL
    float noise_precision
    uint64_t key
    float* means
    float* draws  # may be NULL


cdef inline Py_ssize_t get_chunk_stride(Py_ssize_t n_factors, Py_ssize_t width) noexcept nogil:
    """A gathered row contains the factors, a constant 1, the target and one padding element."""
    return width if n_factors + 3 <= width else width + max(LANES, BLOCK_ROWS)


cdef void add_chunk(const Sampler* sampler, const float* chunk, Py_ssize_t count, bint is_first,
                    float* gram) noexcept nogil:
    """Accumulate the lower triangle, whose last two rows are for the constant and the target."""
    cdef Py_ssize_t row = 0, width = sampler.width
    cdef Py_ssize_t stride = get_chunk_stride(sampler.n_factors, width)
    cdef MatrixProduct product = MatrixProduct(chunk, 1, stride, chunk, stride, count, gram, width,
                                               is_first)
    while row < sampler.n_factors:
        multiply_rows(&product, row, BLOCK_ROWS, (row + BLOCK_ROWS - 1) // LANES + 1)
        row += BLOCK_ROWS
    if row < sampler.n_factors + 2:
        multiply_rows(&product, row, 2, width // LANES)


cdef double compute_gram(const Sampler* sampler, Py_ssize_t row, float* chunk,
                         float* gram) noexcept nogil:
    """Fill the row's Gram matrix, and return the sum of its targets."""
    cdef Csr ratings = sampler.ratings
    cdef Py_ssize_t k = sampler.n_factors, width = sampler.width
    cdef Py_ssize_t i, j, count, other, stride = get_chunk_stride(k, width)
    cdef int64_t entry = ratings.indptr[row], n_entries = ratings.indptr[ratings.n_rows]
    cdef const float* factors = sampler.other_factors
    cdef const float* biases = sampler.other_biases
    cdef double total = 0
    cdef float target
    cdef bint is_first = True
    while is_first or entry < ratings.indptr[row + 1]:
        count = min(<int64_t>CHUNK_SIZE, ratings.indptr[row + 1] - entry)
        for i in range(count):
            if entry + PREFETCH_DISTANCE < n_entries:
                other = ratings.indices[entry + PREFETCH_DISTANCE]
                prefetch(biases + other)
                for j in range((width + 15) // 16):
                    prefetch(factors + other * width + 16 * j)
                prefetch(factors + (other + 1) * width - 1)
            other = ratings.indices[entry]
            for j in range(width // LANES):
                (<vec*>(chunk + i * stride))[j] = (<const vec*>(factors + other * width))[j]
            target = ratings.values[entry] - biases[other]
            chunk[i * stride + k], chunk[i * stride + k + 1] = 1, target
            total += target
            entry += 1
        add_chunk(sampler, chunk, count, is_first, gram)
        is_first = False
    return total


cdef void load_lane(const Sampler* sampler, Py_ssize_t row, const float* gram, double target_sum,
                    float* system) noexcept nogil:
    """Write the precision matrix of `row`, followed by the right-hand side, to one lane."""
    cdef Py_ssize_t i, j, k = sampler.n_factors, size = k + 1, width = sampler.width
    cdef float noise = sampler.noise_precision
    cdef const float* prior = sampler.precision
    cdef const float* prior_shift = sampler.prior_shifts + row * size
    cdef const float* source
    cdef float count = sampler.ratings.indptr[row + 1] - sampler.ratings.indptr[row]
    for i in range(size):
        source = gram + i * width
        for j in range(min(i + 1, k)):
            system[(i * size + j) * LANES] = prior[i * size + j] + noise * source[j]
    system[(k * size + k) * LANES] = prior[k * size + k] + noise * count
    for j in range(k):
        system[(size * size + j) * LANES] = prior_shift[j] + noise * gram[size * width + j]
    system[(size * size + k) * LANES] = prior_shift[k] + noise * <float>target_sum
    for j in range(size if sampler.ridges else 0):
        system[(j * size + j) * LANES] += sampler.ridges[2 * row + (j == k)]


cdef inline void eliminate_column(vec* system, Py_ssize_t size, Py_ssize_t row, int n_rows,
                                  Py_ssize_t column) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t j
    cdef int i
    for i in range(n_rows):
        sums[i] = system[(row + i) * size + column]
    for j in range(column):
        for i in range(n_rows):
            sums[i] = sums[i] - system[(row + i) * size + j] * system[column * size + j]
    for i in range(n_rows):
        system[(row + i) * size + column] = sums[i]


cdef void factorize_cholesky(vec* system, Py_ssize_t size) noexcept nogil:
    """Factorize in place, inverting the diagonal and forward-substituting the last row."""
    cdef Py_ssize_t column, row
    cdef float* pivots
    cdef int lane
    for column in range(size):
        row = column
        while row + 4 <= size + 1:
            eliminate_column(system, size, row, 4, column)
            row += 4
        while row <= size:
            eliminate_column(system, size, row, 1, column)
            row += 1
        pivots = <float*>(system + column * size + column)
        for lane in range(LANES):  # a singular direction is set to 0
            pivots[lane] = <float>1 / sqrtf(pivots[lane]) if pivots[lane] > <float>1e-20 else 0
        for row in range(column + 1, size + 1):
            system[row * size + column] = (system[row * size + column]
                                           * system[column * size + column])


cdef void solve_backward(const vec* system, Py_ssize_t size, vec* values) noexcept nogil:
    cdef Py_ssize_t row, j
    cdef vec solved
    for row in range(size - 1, -1, -1):
        solved = values[row] * system[row * size + row]
        values[row] = solved
        for j in range(row):
            values[j] = values[j] - system[row * size + j] * solved


cdef void fill_normals(uint64_t state, Py_ssize_t count, float* lane) noexcept nogil:
    """Box-Muller transform. An odd `count` writes count + 1 values."""
    cdef Py_ssize_t pair
    cdef uint64_t bits
    cdef float radius, angle
    for pair in range((count + 1) // 2):
        bits = draw_bits(&state)
        radius = sqrtf(<float>-2 * logf(<float><int>((bits >> 40) + 1) * <float>(1.0 / 16777216)))
        angle = <float><int>(bits & 0xFFFFFF) * <float>(6.283185307179586 / 16777216)
        lane[2 * pair * LANES] = radius * cosf(angle)
        lane[(2 * pair + 1) * LANES] = radius * sinf(angle)


def get_workspace_bytes(Py_ssize_t n_factors, Py_ssize_t width):
    return 4 * (CHUNK_SIZE * (width + FACTOR_MULTIPLE) + (width + BLOCK_ROWS) * width
                + (n_factors + 4) * (n_factors + 2) * LANES)


cdef void draw_group(const Sampler* sampler, Py_ssize_t first_row, Py_ssize_t n_rows,
                     float* chunk) noexcept nogil:
    cdef Py_ssize_t lane, i, size = sampler.n_factors + 1, width = sampler.width
    cdef float* gram = chunk + CHUNK_SIZE * (width + max(LANES, BLOCK_ROWS))
    cdef float* system = gram + (width + BLOCK_ROWS) * width
    cdef float* means = system + size * size * LANES
    cdef float* noise = means + size * LANES
    cdef unsigned fpu_state = flush_denormals()
    if n_rows < LANES:
        memset(system, 0, (size + 2) * size * LANES * sizeof(float))
    for lane in range(n_rows):
        load_lane(sampler, first_row + lane, gram,
                  compute_gram(sampler, first_row + lane, chunk, gram), system + lane)
    factorize_cholesky(<vec*>system, size)
    solve_backward(<vec*>system, size, <vec*>means)
    for lane in range(n_rows):
        for i in range(size):
            sampler.means[(first_row + lane) * size + i] = means[i * LANES + lane]
    if sampler.draws:
        for lane in range(n_rows):
            fill_normals(seed_stream(sampler.key, first_row + lane), size, noise + lane)
        solve_backward(<vec*>system, size, <vec*>noise)
        for lane in range(n_rows):
            for i in range(size):
                sampler.draws[(first_row + lane) * size + i] = (means[i * LANES + lane]
                                                                + noise[i * LANES + lane])
    restore_denormals(fpu_state)


def draw_rows(csr, other_factors, other_biases, precision, prior_shifts, ridges,
              float noise_precision, uint64_t key, Py_ssize_t start, Py_ssize_t stop, means, draws,
              unsigned char[:, ::1] workspace):
    cdef Sampler sampler = Sampler(
        as_csr(csr), as_matrix_ptr(other_factors), as_float_ptr(other_biases), len(precision) - 1,
        other_factors.shape[1], as_matrix_ptr(precision), as_matrix_ptr(prior_shifts),
        as_matrix_ptr(ridges), noise_precision, key, as_matrix_ptr(means), as_matrix_ptr(draws))
    cdef Py_ssize_t group, first_row
    cdef int n_threads = workspace.shape[0]
    for group in prange((stop - start + LANES - 1) // LANES, nogil=True, num_threads=n_threads,
                        schedule="dynamic"):
        first_row = start + group * LANES
        draw_group(&sampler, first_row, min(<Py_ssize_t>LANES, stop - first_row),
                   <float*>&workspace[threadid(), 0])
