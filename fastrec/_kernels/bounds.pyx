"""Upper bounds on a user's neighborhood means for all items, with one item in each SIMD lane.

Selecting each item's nearest neighbors does not vectorize, but bisecting for the similarity of the
last one does. The few similarities left in the final interval get the most favorable residual.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from arrays cimport Csr, as_csr
from vector cimport (LANES, flag_greater, ivec, mask_floats, prefetch, select_max, splat_float,
                     splat_int, to_floats, vec)

cdef enum:
    STRIP_VECTORS = 4
    N_BISECTIONS = 8
    PREFETCH_DISTANCE = 8

STRIP_WIDTH = STRIP_VECTORS * LANES

cdef struct Problem:
    Csr residuals
    const float* similarity
    float n_neighbors
    float threshold
    float damping
    float residual_floor  # negative, and below every residual


cdef inline void gather_strip(const Problem* problem, int64_t start, int64_t stop,
                              const float* columns, vec* strip, vec* maxima) noexcept nogil:
    cdef Py_ssize_t i, n_items = problem.residuals.n_columns
    cdef const float* ahead
    cdef int64_t entry
    for entry in range(start, stop):
        i = problem.residuals.indices[min(entry + PREFETCH_DISTANCE, stop - 1)]
        ahead = columns + i * n_items
        for i in range(STRIP_VECTORS * LANES // 16 + 1):
            prefetch(ahead + min(16 * i, STRIP_VECTORS * LANES - 1))
        for i in range(STRIP_VECTORS):
            strip[i] = (<const vec*>(columns + problem.residuals.indices[entry] * n_items))[i]
            maxima[i] = select_max(strip[i], maxima[i])
        strip += STRIP_VECTORS


cdef inline void bisect_strip(const vec* strip, Py_ssize_t count, float n_neighbors, vec* lows,
                              vec* highs) noexcept nogil:
    """Halve each interval. At most `n_neighbors` similarities stay above its high end."""
    cdef vec middles[STRIP_VECTORS]
    cdef ivec sizes[STRIP_VECTORS]
    cdef ivec is_low
    cdef Py_ssize_t i, row
    for i in range(STRIP_VECTORS):
        middles[i], sizes[i] = (lows[i] + highs[i]) * <float>0.5, splat_int(0)
    for row in range(count):
        for i in range(STRIP_VECTORS):
            sizes[i] = sizes[i] - flag_greater(strip[row * STRIP_VECTORS + i], middles[i])
    for i in range(STRIP_VECTORS):
        is_low = flag_greater(to_floats(sizes[i]), splat_float(n_neighbors))
        lows[i] = mask_floats(is_low, middles[i]) + mask_floats(~is_low, lows[i])
        highs[i] = mask_floats(is_low, highs[i]) + mask_floats(~is_low, middles[i])


cdef inline vec bound_means(const Problem* problem, const vec* strip, const float* residuals,
                            Py_ssize_t count, vec low, vec high) noexcept nogil:
    cdef vec value, weight, total = splat_float(0), weights = splat_float(0), best = splat_float(0)
    cdef ivec is_above, size = splat_int(0)
    cdef float floor = problem.residual_floor
    cdef Py_ssize_t row
    for row in range(count):
        value = strip[row * STRIP_VECTORS]
        is_above = flag_greater(value, high)
        weight, size = mask_floats(is_above, value), size - is_above
        total, weights = total + weight * residuals[row], weights + weight
        best = select_max(best, mask_floats(flag_greater(value, low) & ~is_above,
                                            splat_float(residuals[row] - floor)))
    # The mean is monotonic in the weight of the remaining neighbors, which is from 0 to this.
    weight = (splat_float(problem.n_neighbors) - to_floats(size)) * high
    weights = weights + splat_float(problem.damping + <float>1e-30)
    return select_max(total / weights,
                      (total + weight * (best + splat_float(floor))) / (weights + weight))


cdef void bound_strip(const Problem* shared, Py_ssize_t column, vec* strip,
                      float* out) noexcept nogil:
    cdef Problem problem = shared[0]
    cdef Py_ssize_t i, _bisection, user, count, n_items = problem.residuals.n_columns
    cdef Py_ssize_t first = min(column, n_items - STRIP_VECTORS * LANES)  # the last strip overlaps
    cdef vec[STRIP_VECTORS] lows, highs, bounds
    cdef int64_t start
    for user in range(problem.residuals.n_rows):
        start = problem.residuals.indptr[user]
        count = problem.residuals.indptr[user + 1] - start
        for i in range(STRIP_VECTORS):
            lows[i] = highs[i] = splat_float(problem.threshold)
        gather_strip(&problem, start, start + count, problem.similarity + first, strip, highs)
        for _bisection in range(N_BISECTIONS if count > problem.n_neighbors else 0):
            bisect_strip(strip, count, problem.n_neighbors, lows, highs)
        for i in range(STRIP_VECTORS):
            bounds[i] = bound_means(&problem, strip + i, problem.residuals.values + start, count,
                                    lows[i], highs[i] if count > problem.n_neighbors else lows[i])
        memcpy(out + user * n_items + column, <float*>bounds + column - first,
               (first + STRIP_VECTORS * LANES - column) * sizeof(float))


def bound_neighbor_means(residuals, const float[:, ::1] similarity, float n_neighbors,
                         float threshold, float damping, float residual_floor, float[:, ::1] out,
                         unsigned char[:, ::1] workspace):
    """`similarity` is symmetric, and at least STRIP_WIDTH wide. `workspace` holds one strip."""
    cdef Problem problem = Problem(as_csr(residuals), &similarity[0, 0], n_neighbors, threshold,
                                   damping, residual_floor)
    cdef Py_ssize_t strip, width = STRIP_VECTORS * LANES
    cdef int n_threads = workspace.shape[0]
    for strip in prange((out.shape[1] + width - 1) // width, nogil=True, num_threads=n_threads,
                        schedule="dynamic"):
        bound_strip(&problem, strip * width, <vec*>&workspace[threadid(), 0], &out[0, 0])
