"""Coordinate-wise Gibbs sampling of rows whose prior covariance is the identity.

A rating costs O(size), against O(size ** 2) for a joint draw. The regressors are gathered and
transposed, so that each SIMD lane holds one rating. A group is LANES short rows, one in each
lane, or one long row across all lanes.

The gather is bound by memory, so regressors are rounded to bfloat16 and packed in pairs. That error
is far below the variance of a draw.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrtf
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from arrays cimport Csr, as_csr, as_float_ptr, as_matrix_ptr
from streams cimport draw_bits, seed_stream
from vector cimport (LANES, flush_denormals, get_high_halves, get_low_halves, prefetch, reduce_sum,
                     restore_denormals, splat_float, transpose_vectors, vec)

cdef enum:
    QUANTILE_COUNT = 2048
    MAX_LANES = 16
    PREFETCH_DISTANCE = 16
    N_SUMS = 5

N_QUANTILES = QUANTILE_COUNT
VECTOR_LANES = LANES

cdef struct Sweep:
    Csr ratings
    const float* pairs  # for each column: `size` regressors, its offset, and zeros
    Py_ssize_t n_pairs
    float* means  # the prior's, which the conditional ones replace
    float* rows  # `size` coordinates, the constant 1, and zeros
    float* squares
    Py_ssize_t size
    Py_ssize_t width
    Py_ssize_t n_long_rows
    float noise_precision
    float correlation
    const float* quantiles
    uint64_t key
    int64_t first_stream

cdef struct PairSums:
    vec low_residual, high_residual, low_low, low_high, high_high

cdef struct Group:
    Py_ssize_t first_row
    Py_ssize_t n_rows
    bint is_long
    Py_ssize_t n_steps  # vectors of ratings
    Py_ssize_t stride  # of `pairs`, in vectors
    const float* zeros
    vec* draws
    vec* means
    vec* noise
    vec* residuals
    vec* pairs


cdef inline void load_columns(const Sweep* sweep, const Group* group, const float* matrix,
                              vec* columns) noexcept nogil:
    """Transpose the group's rows of `matrix`. The last row fills the remaining lanes."""
    cdef vec block[MAX_LANES]
    cdef Py_ssize_t lane, index, row
    for index in range(sweep.width // LANES):
        for lane in range(LANES):
            row = group.first_row + min(lane, group.n_rows - 1)
            block[lane] = (<const vec*>(matrix + row * sweep.width))[index]
        transpose_vectors(block)
        for lane in range(LANES):
            columns[index * LANES + lane] = block[lane]


cdef inline void store_columns(const Sweep* sweep, const Group* group, vec* columns,
                               float* matrix) noexcept nogil:
    cdef Py_ssize_t lane, index
    cdef vec* target
    for index in range(sweep.width // LANES):
        transpose_vectors(columns + index * LANES)
        for lane in range(group.n_rows):
            target = <vec*>(matrix + (group.first_row + lane) * sweep.width)
            target[index] = columns[index * LANES + lane]


cdef inline void fill_noise(const Sweep* sweep, const Group* group) noexcept nogil:
    cdef Py_ssize_t lane, index, part
    cdef float* noise = <float*>group.noise
    cdef uint64_t state, bits
    for lane in range(group.n_rows):
        state = seed_stream(sweep.key, sweep.first_stream + group.first_row + lane)
        for index in range((sweep.size + 3) // 4):
            bits = draw_bits(&state)
            for part in range(4):
                noise[(4 * index + part) * LANES + lane] = sweep.quantiles[
                    bits >> 16 * part & (QUANTILE_COUNT - 1)]
    for index in range(sweep.size if group.is_long else 0):
        group.noise[index] = splat_float(noise[index * LANES])


cdef inline void gather_step(const Sweep* sweep, const Group* group, Py_ssize_t step,
                             const float** sources, vec values) noexcept nogil:
    """Store one vector of ratings: its transposed regressors, and its residuals."""
    cdef vec block[MAX_LANES]
    cdef vec sums[4]
    cdef vec* out = group.pairs + step
    cdef const vec* draws = group.draws
    cdef Py_ssize_t lane, index, stride = group.stride
    sums[0] = values
    sums[1] = sums[2] = sums[3] = splat_float(0)
    for index in range(sweep.n_pairs // LANES):
        for lane in range(LANES):
            block[lane] = (<const vec*>sources[lane])[index]
        transpose_vectors(block)
        for lane in range(LANES):
            out[0] = block[lane]
            sums[lane & 1] = sums[lane & 1] - get_low_halves(block[lane]) * draws[0]
            sums[2 | lane & 1] = sums[2 | lane & 1] - get_high_halves(block[lane]) * draws[1]
            out, draws = out + stride, draws + 2
    group.residuals[step] = (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void prefetch_column(const Sweep* sweep, int64_t entry) noexcept nogil:
    cdef const float* pairs = sweep.pairs + sweep.ratings.indices[entry] * sweep.n_pairs
    prefetch(pairs)
    prefetch(pairs + sweep.n_pairs - 1)


cdef inline void gather_ratings(const Sweep* sweep, const Group* group) noexcept nogil:
    cdef Csr ratings = sweep.ratings
    cdef const float* sources[MAX_LANES]
    cdef float values[MAX_LANES]
    cdef const int64_t* indptr = ratings.indptr + group.first_row
    cdef Py_ssize_t lane, row, step, n_full_steps = 0
    cdef int64_t entry, last_entry = ratings.indptr[ratings.n_rows] - 1
    if group.is_long:
        n_full_steps = (min(indptr[1], last_entry - PREFETCH_DISTANCE) - indptr[0]) // LANES
    for step in range(n_full_steps):
        entry = indptr[0] + step * LANES
        for lane in range(LANES):
            sources[lane] = sweep.pairs + ratings.indices[entry + lane] * sweep.n_pairs
            prefetch_column(sweep, entry + lane + PREFETCH_DISTANCE)
        gather_step(sweep, group, step, sources, (<const vec*>(ratings.values + entry))[0])
    for step in range(max(n_full_steps, 0), group.n_steps):
        for lane in range(LANES):
            row = min(lane, group.n_rows - 1)
            entry = indptr[row] + (step * LANES + lane if group.is_long else step)
            sources[lane], values[lane] = group.zeros, 0
            if entry < indptr[row + 1]:
                sources[lane] = sweep.pairs + ratings.indices[entry] * sweep.n_pairs
                values[lane] = ratings.values[entry]
            prefetch_column(sweep, min(entry + LANES * group.n_steps, last_entry))  # the next group
        gather_step(sweep, group, step, sources, (<vec*>values)[0])


cdef inline vec update_residual(const Group* group, Py_ssize_t step, const vec* pairs,
                                const vec* changes) noexcept nogil:
    return (group.residuals[step] - changes[0] * get_low_halves(pairs[step])
            - changes[1] * get_high_halves(pairs[step]))


cdef inline PairSums sum_products(const Group* group, const vec* previous, const vec* changes,
                                  const vec* pairs) noexcept nogil:
    """Apply the `changes` of the `previous` pair to the residuals, and sum for the next pair."""
    cdef PairSums sums
    cdef vec residual, low, high
    cdef Py_ssize_t i, step
    for i in range(N_SUMS):
        (<vec*>&sums)[i] = splat_float(0)
    for step in range(group.n_steps):
        residual = update_residual(group, step, previous, changes)
        low, high = get_low_halves(pairs[step]), get_high_halves(pairs[step])
        group.residuals[step] = residual
        sums.low_residual = sums.low_residual + low * residual
        sums.high_residual = sums.high_residual + high * residual
        sums.low_low = sums.low_low + low * low
        sums.low_high = sums.low_high + low * high
        sums.high_high = sums.high_high + high * high
    if group.is_long:
        for i in range(N_SUMS):
            (<vec*>&sums)[i] = splat_float(reduce_sum((<vec*>&sums)[i]))
    return sums


cdef inline vec draw_coordinate(const Sweep* sweep, const Group* group, Py_ssize_t index,
                                vec products, vec squares) noexcept nogil:
    """Return the change of the coordinate."""
    cdef float precision = sweep.noise_precision, correlation = sweep.correlation
    cdef vec std, change, variance = splat_float(1) / (squares * precision + splat_float(1))
    cdef vec shift = (products * precision + (group.means[index] - group.draws[index])) * variance
    cdef Py_ssize_t lane
    std = variance * (<float>1 - correlation * correlation)
    for lane in range(LANES):
        (<float*>&std)[lane] = sqrtf((<float*>&std)[lane])
    change = shift * (<float>1 - correlation) + std * group.noise[index]
    group.means[index] = group.draws[index] + shift
    group.draws[index] = group.draws[index] + change
    return change


cdef inline void draw_coordinates(const Sweep* sweep, const Group* group) noexcept nogil:
    cdef const vec* previous = group.pairs
    cdef vec changes[2]
    cdef vec residual, squares
    cdef PairSums sums
    cdef Py_ssize_t index, lane
    changes[0] = changes[1] = splat_float(0)
    for index in range((sweep.size + 1) // 2):
        sums = sum_products(group, previous, changes, group.pairs + index * group.stride)
        changes[0] = draw_coordinate(sweep, group, 2 * index, sums.low_residual, sums.low_low)
        changes[1] = splat_float(0)
        if 2 * index + 1 < sweep.size:
            residual = sums.high_residual - changes[0] * sums.low_high
            changes[1] = draw_coordinate(sweep, group, 2 * index + 1, residual, sums.high_high)
        previous = group.pairs + index * group.stride
    squares = splat_float(0)
    for index in range(group.n_steps):
        residual = update_residual(group, index, previous, changes)
        squares = squares + residual * residual
    for lane in range(group.n_rows):
        sweep.squares[group.first_row + lane] = (reduce_sum(squares) if group.is_long
                                                 else (<float*>&squares)[lane])


cdef void pack_row(const float* values, Py_ssize_t n_pairs, uint32_t* out,
                   Py_ssize_t width) noexcept nogil:
    cdef uint32_t low = 0, high = 0
    cdef Py_ssize_t i
    for i in range(n_pairs):
        memcpy(&low, values + 2 * i, 4)
        memcpy(&high, values + 2 * i + 1, 4)
        out[i] = (low + 0x8000U) >> 16 | (high + 0x8000U) & 0xFFFF0000U
    for i in range(n_pairs, width):
        out[i] = 0


def pack_pairs(const float[:, ::1] regressors, float[:, ::1] pairs, int n_threads):
    """Round to bfloat16. Columns 2 i and 2 i + 1 become the low and high half of column i."""
    cdef Py_ssize_t row
    for row in prange(regressors.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        pack_row(&regressors[row, 0], regressors.shape[1] // 2, <uint32_t*>&pairs[row, 0],
                 pairs.shape[1])


def get_header_bytes(Py_ssize_t n_pairs):
    """Return the size of the start of a workspace, which must be zeroed."""
    return sizeof(vec) * 4 * (2 * n_pairs + 4)


def get_workspace_bytes(Py_ssize_t n_pairs, Py_ssize_t max_long_count, Py_ssize_t max_short_count):
    cdef Py_ssize_t stride = max(max_long_count // LANES + 1, max_short_count) + 3
    return get_header_bytes(n_pairs) + sizeof(vec) * (n_pairs + 1) * stride


cdef void sweep_group(const Sweep* shared, Py_ssize_t first_row, Py_ssize_t stop,
                      vec* memory) noexcept nogil:
    cdef Sweep sweep = shared[0]
    cdef Group group
    cdef Py_ssize_t row, width = 2 * sweep.n_pairs + 4
    cdef unsigned fpu_state = flush_denormals()
    group.first_row, group.is_long, group.n_steps = first_row, first_row < sweep.n_long_rows, 0
    group.n_rows = 1 if group.is_long else min(<Py_ssize_t>LANES, stop - first_row)
    for row in range(first_row, first_row + group.n_rows):
        group.n_steps = max(group.n_steps,
                            sweep.ratings.indptr[row + 1] - sweep.ratings.indptr[row])
    if group.is_long:
        group.n_steps = (group.n_steps + LANES - 1) // LANES
    group.stride = (group.n_steps + 1) // 4 * 4 + 2  # so that the rows use different cache sets
    group.zeros, group.draws, group.means = <float*>memory, memory + width, memory + 2 * width
    group.noise, group.residuals = memory + 3 * width, memory + 4 * width
    group.pairs = group.residuals + group.stride
    load_columns(&sweep, &group, sweep.rows, group.draws)
    load_columns(&sweep, &group, sweep.means, group.means)
    fill_noise(&sweep, &group)
    gather_ratings(&sweep, &group)
    draw_coordinates(&sweep, &group)
    store_columns(&sweep, &group, group.draws, sweep.rows)
    store_columns(&sweep, &group, group.means, sweep.means)
    restore_denormals(fpu_state)


def sweep_rows(csr, pairs, means, rows, squares, Py_ssize_t size,
               Py_ssize_t n_long_rows, float noise_precision, float correlation, quantiles,
               uint64_t key, int64_t first_stream, Py_ssize_t start, Py_ssize_t stop,
               unsigned char[:, ::1] workspace):
    """Redraw rows `start` to `stop`. The first `n_long_rows` rows of `csr` are the long ones."""
    cdef Sweep sweep = Sweep(
        as_csr(csr), as_matrix_ptr(pairs), pairs.shape[1], as_matrix_ptr(means),
        as_matrix_ptr(rows), as_float_ptr(squares), size, rows.shape[1],
        n_long_rows, noise_precision, correlation, as_float_ptr(quantiles), key, first_stream)
    cdef Py_ssize_t group, n_long = max(min(n_long_rows, stop) - start, 0)
    cdef int n_threads = workspace.shape[0]
    for group in prange(n_long + (stop - start - n_long + LANES - 1) // LANES, nogil=True,
                        num_threads=n_threads, schedule="dynamic"):
        sweep_group(&sweep, start + group + max(group - n_long, 0) * (LANES - 1), stop,
                    <vec*>&workspace[threadid(), 0])
