"""Row-wise passes that also accumulate column sums, so that fitting biases needs no transpose.

`bounds` splits the rows into chunks. Each chunk accumulates into its own copy of the column sums.
"""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from arrays cimport Csr, as_csr, as_double_ptr, sum_gathered


cdef void sum_chunk(const Csr* matrix, int64_t start, int64_t stop, double mean, double* row_stats,
                    double* column_stats) noexcept nogil:
    cdef int64_t row, entry
    cdef double value, total, squares
    cdef double* column
    for row in range(start, stop):
        total = squares = 0
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            value = matrix.values[entry] - mean
            column = column_stats + 2 * <int64_t>matrix.indices[entry]
            total += value
            squares += value * value
            column[0] += value
            column[1] += 1
        row_stats[2 * row], row_stats[2 * row + 1] = total, squares


def compute_totals(csr, const int64_t[::1] bounds, double mean, double[:, ::1] row_stats,
                   double[:, :, ::1] column_stats, int n_threads):
    """Compute (sum, sum of squares) per row and (sum, count) per column of value - `mean`.

    `column_stats` must be zero-initialized.
    """
    cdef Csr matrix = as_csr(csr)
    cdef Py_ssize_t chunk
    for chunk in prange(column_stats.shape[0], nogil=True, num_threads=n_threads,
                        schedule="static"):
        sum_chunk(&matrix, bounds[chunk], bounds[chunk + 1], mean, &row_stats[0, 0],
                  &column_stats[chunk, 0, 0])


cdef void refit_chunk(const Csr* matrix, int64_t start, int64_t stop, const double* totals,
                      const double* scales, const double* column_biases, double* sums,
                      double* partial_sums) noexcept nogil:
    cdef int64_t row
    cdef const int32_t* column
    cdef const int32_t* row_end
    cdef double bias
    memset(partial_sums, 0, matrix.n_columns * sizeof(double))
    for row in range(start, stop):
        sums[row] = totals[row] - sum_gathered(matrix, row, column_biases)
        bias = sums[row] * scales[row]
        column, row_end = (matrix.indices + matrix.indptr[row],
                           matrix.indices + matrix.indptr[row + 1])
        while row_end - column >= 4:
            partial_sums[column[0]] += bias
            partial_sums[column[1]] += bias
            partial_sums[column[2]] += bias
            partial_sums[column[3]] += bias
            column += 4
        while column < row_end:
            partial_sums[column[0]] += bias
            column += 1


def refit_biases(csr, const int64_t[::1] bounds, totals, scales, double[::1] row_sums,
                 double[::1] column_sums, double[::1] column_biases, double[:, ::1] partial_sums,
                 int n_iterations, int n_threads):
    """Alternately update the column biases and the row biases, as bias = sum * scale.

    A sum is the total minus the other axis's biases. `totals` and `scales` are (row, column) pairs.
    """
    cdef Csr matrix = as_csr(csr)
    cdef const double* row_totals = as_double_ptr(totals[0])
    cdef const double* column_totals = as_double_ptr(totals[1])
    cdef const double* row_scales = as_double_ptr(scales[0])
    cdef const double* column_scales = as_double_ptr(scales[1])
    cdef Py_ssize_t _, chunk, column
    with nogil:
        for _ in range(n_iterations):
            for column in range(matrix.n_columns):
                column_biases[column] = column_sums[column] * column_scales[column]
                column_sums[column] = column_totals[column]
            for chunk in prange(partial_sums.shape[0], num_threads=n_threads, schedule="static"):
                refit_chunk(&matrix, bounds[chunk], bounds[chunk + 1], row_totals, row_scales,
                            &column_biases[0], &row_sums[0], &partial_sums[chunk, 0])
            for chunk in range(partial_sums.shape[0]):
                for column in range(matrix.n_columns):
                    column_sums[column] -= partial_sums[chunk, column]


cdef inline double update_bias(double* bias, double error, double decay,
                               double rate) noexcept nogil:
    bias[0] = bias[0] * decay + rate * error
    return error * error


def run_sequential_epoch(csr, double mean, double rate, double regularization,
                         double[::1] row_biases, double[::1] column_biases):
    """Run one SGD step on both biases per entry, in storage order. Return the squared error.

    The row bias is a loop-carried dependency, so two of its updates are fused into one.
    """
    cdef Csr matrix = as_csr(csr)
    cdef int64_t row, entry, stop
    cdef double* first_bias
    cdef double* second_bias
    cdef double bias, target, increment, squares, loss = 0
    cdef double decay = 1 - rate * regularization, row_decay = decay - rate
    with nogil:
        for row in range(matrix.n_rows):
            bias, entry, stop = row_biases[row], matrix.indptr[row], matrix.indptr[row + 1]
            while entry < stop:
                first_bias = &column_biases[matrix.indices[entry]]
                target = matrix.values[entry] - mean - first_bias[0]
                increment = rate * target
                squares = update_bias(first_bias, target - bias, decay, rate)
                if entry + 1 == stop:
                    bias, loss = bias * row_decay + increment, loss + squares
                    break
                second_bias = &column_biases[matrix.indices[entry + 1]]
                target = matrix.values[entry + 1] - mean - second_bias[0]
                loss += squares + update_bias(second_bias, target - (bias * row_decay + increment),
                                              decay, rate)
                bias = bias * (row_decay * row_decay) + (increment * row_decay + rate * target)
                entry += 2
            row_biases[row] = bias
    return loss
