"""One logistic regression per item, and the logits of (user, item) pairs."""

from cython.parallel cimport prange, threadid
from libc.math cimport copysign, exp, expf, fabs, fabsf, log
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from arrays cimport Csr, as_csr, as_float_ptr, as_int32_ptr
from selection cimport get_index, make_float_key, select_top_keys, sort_keys
from streams cimport draw_bits, seed_stream
from vector cimport LANES, compute_dot, prefetch, reduce_sum, splat_float, vec

include "include/logistic_rows.pxi"
include "include/logistic_l1.pxi"
include "include/logistic_l2.pxi"

cdef struct ProblemSet:
    Csr features
    Csr labels  # one row per problem, one column per user
    const int32_t* items
    double tolerance
    int max_iterations
    int32_t* stop_flag


cdef ProblemSet make_problem_set(problems, stop_flag) except *:
    return ProblemSet(as_csr(problems.features), as_csr(problems.labels),
                      as_int32_ptr(problems.items), problems.tolerance, problems.max_iterations,
                      as_int32_ptr(stop_flag))


cdef inline Problem get_problem(const ProblemSet* problems, Py_ssize_t row,
                                double C) noexcept nogil:
    cdef int64_t start = problems.labels.indptr[row]
    return Problem(problems.features, problems.items[row], problems.labels.indptr[row + 1] - start,
                   problems.labels.indices + start, problems.labels.values + start, C,
                   problems.tolerance, problems.max_iterations, problems.stop_flag, 0)


def get_workspace_bytes(bint is_l1, Py_ssize_t n_raters, Py_ssize_t n_features):
    return get_l1_bytes(n_raters, n_features) if is_l1 else n_raters * sizeof(Rater)


def get_max_weight_count(Py_ssize_t n_raters, Py_ssize_t n_features):
    return get_column_capacity(n_raters, n_features)


cdef bint fit_l1_row(const ProblemSet* problems, Py_ssize_t row, double C, char* memory,
                     int32_t* features, float* weights, int64_t* count,
                     float* intercept) noexcept nogil:
    cdef Problem problem = get_problem(problems, row, C)
    cdef bint converged = solve_l1(&problem, memory, features, weights, count)
    intercept[0] = <float>problem.intercept
    return converged


def fit_l1(problems, const int64_t[::1] rows, const int64_t[::1] starts, int64_t[::1] counts,
           int32_t[::1] features, float[::1] weights, float[::1] intercepts,
           unsigned char[::1] converged, unsigned char[:, ::1] workspace, stop_flag):
    """Solve `rows` in order. The weights of rows[i] are written at offset starts[i]."""
    cdef ProblemSet shared = make_problem_set(problems, stop_flag)
    cdef const double[::1] C = problems.C
    cdef Py_ssize_t i, row
    cdef int n_threads = workspace.shape[0]
    for i in prange(rows.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        row = rows[i]
        converged[row] = fit_l1_row(&shared, row, C[row], <char*>&workspace[threadid(), 0],
                                    &features[starts[i]], &weights[starts[i]], &counts[i],
                                    &intercepts[row])


cdef bint fit_l2_row(const ProblemSet* problems, Py_ssize_t row, double C,
                     const double* row_squares, void* memory, float* weights,
                     float* intercept) noexcept nogil:
    cdef Problem problem = get_problem(problems, row, C)
    cdef bint converged = solve_l2(&problem, row_squares, <Rater*>memory, weights)
    intercept[0] = <float>problem.intercept
    return converged


def fit_l2(problems, const int64_t[::1] rows, const double[::1] row_squares, float[:, ::1] weights,
           float[::1] intercepts, unsigned char[::1] converged, unsigned char[:, ::1] workspace,
           stop_flag):
    cdef ProblemSet shared = make_problem_set(problems, stop_flag)
    cdef const double[::1] C = problems.C
    cdef Py_ssize_t i, row
    cdef int n_threads = workspace.shape[0]
    for i in prange(rows.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        row = rows[i]
        converged[row] = fit_l2_row(&shared, row, C[row], &row_squares[0],
                                    &workspace[threadid(), 0], &weights[row, 0], &intercepts[row])


def compute_dense_logits(csr, const float[:, ::1] weights, const int32_t[::1] users,
                         const int32_t[::1] rows, const int32_t[::1] positions, out, int n_threads):
    cdef Csr features = as_csr(csr)
    cdef float* logits = as_float_ptr(out)
    cdef Py_ssize_t i
    for i in prange(users.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        logits[positions[i]] = compute_row_dot(&features, users[i], &weights[rows[i], 0])


cdef void compute_group_logits(const Csr* features, const Csr* weights, Py_ssize_t row,
                               const int32_t* users, const int32_t* positions, Py_ssize_t n_pairs,
                               float* row_buffer, float* logits) noexcept nogil:
    cdef int64_t entry
    cdef Py_ssize_t i
    for entry in range(weights.indptr[row], weights.indptr[row + 1]):
        row_buffer[weights.indices[entry]] = weights.values[entry]
    for i in range(n_pairs):
        logits[positions[i]] = compute_row_dot(features, users[i], row_buffer)
    for entry in range(weights.indptr[row], weights.indptr[row + 1]):
        row_buffer[weights.indices[entry]] = 0


def compute_sparse_logits(csr, weight_csr, const int32_t[::1] users, const int32_t[::1] rows,
                          const int32_t[::1] positions, const int64_t[::1] group_bounds, out,
                          float[:, ::1] row_buffers):
    """`group_bounds` delimits pairs with the same row. `row_buffers` is zeroed, per thread."""
    cdef Csr features = as_csr(csr), weights = as_csr(weight_csr)
    cdef float* logits = as_float_ptr(out)
    cdef Py_ssize_t group, start
    cdef int n_threads = row_buffers.shape[0]
    for group in prange(group_bounds.shape[0] - 1, nogil=True, num_threads=n_threads,
                        schedule="dynamic", chunksize=4):
        start = group_bounds[group]
        compute_group_logits(&features, &weights, rows[start], &users[start], &positions[start],
                             group_bounds[group + 1] - start, &row_buffers[threadid(), 0], logits)


cdef void compute_row_means(const Csr* ratings, Py_ssize_t user, double center, double* above,
                            double* below) noexcept nogil:
    cdef int64_t entry, n_above = 0, n = ratings.indptr[user + 1] - ratings.indptr[user]
    cdef double total = 0, total_above = 0
    cdef bint is_above
    for entry in range(ratings.indptr[user], ratings.indptr[user + 1]):
        is_above = ratings.values[entry] > center
        total += ratings.values[entry]
        total_above += ratings.values[entry] * is_above
        n_above += is_above
    above[0] = total_above / n_above if n_above else center
    below[0] = (total - total_above) / (n - n_above) if n_above < n else center


def compute_split_means(csr, const int32_t[::1] users, const double[::1] centers, double[::1] above,
                        double[::1] below, int n_threads):
    cdef Csr ratings = as_csr(csr)
    cdef Py_ssize_t i
    for i in prange(users.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        compute_row_means(&ratings, users[i], centers[i], &above[i], &below[i])
