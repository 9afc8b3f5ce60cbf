"""The row solves of implicit ALS, by preconditioned conjugate gradients.

The fixed side's Gram matrix is diagonal, so a step costs O(n_factors) per entry of the row.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport fabsf
from libc.stdint cimport int64_t

from arrays cimport Csr, as_csr, as_matrix_ptr
from vector cimport (LANES, compute_dot, flush_denormals, prefetch, reduce_sum, restore_denormals,
                     splat_float, vec)

cdef enum:
    GROUP = 4  # entries that share each load of the row's vectors
    PREFETCH_DISTANCE = 8

# What a pass over a row's entries adds: the residual, or the product with the search direction.
# The last step needs only the curvature along that direction.
cdef enum Pass:
    RESIDUAL, PRODUCT, CURVATURE

cdef struct Problem:
    Csr matrix
    const float* fixed
    const float* eigenvalues
    Py_ssize_t width
    float alpha
    int n_steps


cdef inline float visit_entries(const Problem* problem, Pass kind, Py_ssize_t row, const vec* x,
                                vec* out) noexcept nogil:
    """Return the sum of (confidence - 1) * (factors . x) ** 2; for RESIDUAL, of confidence - 1."""
    cdef Csr matrix = problem.matrix
    cdef int64_t entry = matrix.indptr[row], stop = matrix.indptr[row + 1], index
    cdef int64_t last_entry = matrix.indptr[matrix.n_rows] - 1
    cdef Py_ssize_t j, width = problem.width, n_vectors = width // LANES
    cdef const float* fixed = problem.fixed
    cdef const float* ahead
    cdef const vec* factors[GROUP]
    cdef vec sums[GROUP]
    cdef float[GROUP] coefficients
    cdef float alpha = problem.alpha, total = 0, dot, confidence, excess
    cdef int i
    while entry < stop:
        for i in range(GROUP):
            index = min(entry + i, stop - 1)
            factors[i] = <const vec*>(fixed + matrix.indices[index] * width)
            sums[i] = splat_float(0)
            if kind == RESIDUAL:
                ahead = fixed + matrix.indices[min(index + PREFETCH_DISTANCE, last_entry)] * width
                for j in range((width + 15) // 16):
                    prefetch(ahead + 16 * j)
        for j in range(n_vectors):
            for i in range(GROUP):
                sums[i] = sums[i] + factors[i][j] * x[j]
        for i in range(GROUP):
            dot = reduce_sum(sums[i])
            confidence = alpha * matrix.values[min(entry + i, stop - 1)]
            excess = fabsf(confidence) - <float>1 if entry + i < stop else 0
            coefficients[i] = excess * dot
            if kind == RESIDUAL:
                confidence = confidence if confidence > 0 and entry + i < stop else 0
                coefficients[i] = confidence - coefficients[i]
            total += excess if kind == RESIDUAL else coefficients[i] * dot
        if kind != CURVATURE:
            for j in range(n_vectors):
                out[j] = (out[j] + factors[0][j] * coefficients[0] + factors[1][j] * coefficients[1]
                          + factors[2][j] * coefficients[2] + factors[3][j] * coefficients[3])
        entry += GROUP
    return total


cdef void solve_row(const Problem* problem, Py_ssize_t row, float penalty, float* x,
                    float* memory) noexcept nogil:
    cdef Py_ssize_t j, width = problem.width
    cdef const float* eigenvalues = problem.eigenvalues
    cdef float* residual = memory
    cdef float* direction = memory + width
    cdef float* product = memory + 2 * width
    cdef float* preconditioner = memory + 3 * width
    cdef float scale, curvature, norm, next_norm, min_norm
    cdef int step
    if problem.matrix.indptr[row] == problem.matrix.indptr[row + 1]:
        for j in range(width):
            x[j] = 0
        return
    for j in range(width):
        residual[j] = -(eigenvalues[j] + penalty) * x[j]
    scale = visit_entries(problem, RESIDUAL, row, <vec*>x, <vec*>residual)
    scale = 1 + max(scale, 0) / problem.matrix.n_columns
    for j in range(width):
        preconditioner[j] = 1 / (eigenvalues[j] * scale + penalty)
        direction[j] = residual[j] * preconditioner[j]
    norm = compute_dot(residual, direction, width)
    min_norm = norm * <float>1e-12
    for step in range(problem.n_steps):
        for j in range(width):
            product[j] = (eigenvalues[j] + penalty) * direction[j]
        curvature = compute_dot(product, direction, width)
        if step + 1 == problem.n_steps:
            curvature += visit_entries(problem, CURVATURE, row, <vec*>direction, NULL)
        else:
            curvature += visit_entries(problem, PRODUCT, row, <vec*>direction, <vec*>product)
        if not (curvature > 0 and norm > min_norm):
            break
        scale = norm / curvature
        for j in range(width):
            x[j] += scale * direction[j]
        if step + 1 < problem.n_steps:
            for j in range(width):
                residual[j] -= scale * product[j]
                product[j] = residual[j] * preconditioner[j]
            next_norm = compute_dot(residual, product, width)
            scale, norm = next_norm / norm, next_norm
            for j in range(width):
                direction[j] = product[j] + scale * direction[j]


cdef void solve_row_without_denormals(const Problem* problem, Py_ssize_t row, float penalty,
                                      float* x, float* memory) noexcept nogil:
    cdef unsigned state = flush_denormals()  # the penalty drives unused factors toward 0
    solve_row(problem, row, penalty, x, memory)
    restore_denormals(state)


def solve_rows(csr, fixed, const float[::1] eigenvalues, float alpha, const float[::1] penalties,
               int n_steps, Py_ssize_t start, Py_ssize_t stop, float[:, ::1] factors,
               float[:, ::1] workspace):
    """Improve rows `start` to `stop` of `factors`, whose width is a multiple of the vector's.

    `workspace` has four widths for each thread.
    """
    cdef Problem problem = Problem(as_csr(csr), as_matrix_ptr(fixed), &eigenvalues[0],
                                   factors.shape[1], alpha, n_steps)
    cdef Py_ssize_t row
    cdef int n_threads = workspace.shape[0]
    for row in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic",
                      chunksize=16):
        solve_row_without_denormals(&problem, row, penalties[row], &factors[row, 0],
                                    &workspace[threadid(), 0])
