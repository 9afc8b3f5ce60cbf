"""Epochs of SVD++ and NMF, and Slope One's sums, in the order and the precision of Surprise."""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from arrays cimport Csr, as_csr, as_float_ptr
from vector cimport dvec

cdef enum:
    DOUBLES = 8  # a multiple of every instruction set's vector width
    DEFAULT_NMF_WIDTH = 16
    ROWS_PER_TASK = 16

WIDTH_MULTIPLE = DOUBLES

cdef struct Step:
    double rate
    double penalty

cdef struct Biases:
    double mean
    double* users
    double* items
    Step user_step
    Step item_step


cdef inline double compute_dot(const double* a, const double* b, Py_ssize_t width) noexcept nogil:
    cdef dvec sums = (<const dvec*>a)[0] * (<const dvec*>b)[0]
    cdef double total = 0
    cdef size_t i
    for i in range(1, width * sizeof(double) // sizeof(dvec)):
        sums = sums + (<const dvec*>a)[i] * (<const dvec*>b)[i]
    for i in range(sizeof(dvec) // sizeof(double)):
        total += (<double*>&sums)[i]
    return total


cdef inline void add_scaled(double* out, double decay, const double* values, double scale,
                            Py_ssize_t width) noexcept nogil:
    """out = decay * out + scale * values."""
    cdef size_t i
    for i in range(width * sizeof(double) // sizeof(dvec)):
        (<dvec*>out)[i] = (<dvec*>out)[i] * decay + (<const dvec*>values)[i] * scale


cdef inline double update_biases(const Biases* biases, Py_ssize_t user, Py_ssize_t item,
                                 double target) noexcept nogil:
    """Take one step toward `target`, and return the error before it."""
    cdef double error = target - biases.mean - biases.users[user] - biases.items[item]
    cdef Step step = biases.user_step
    biases.users[user] += step.rate * (error - step.penalty * biases.users[user])
    step = biases.item_step
    biases.items[item] += step.rate * (error - step.penalty * biases.items[item])
    return error


cdef Biases as_biases(double mean, double[::1] users, double[::1] items, steps) except *:
    return Biases(mean, &users[0], &items[0], Step(steps[0][0], steps[0][1]),
                  Step(steps[1][0], steps[1][1]))


def run_svdpp_epoch(csr, double mean, user_biases, item_biases, double[:, ::1] users,
                    double[:, ::1] items, double[:, ::1] implicit, steps, double[:, ::1] workspace):
    """`steps` has (rate, penalty) for the five arrays, in order. `workspace` has three rows.

    A rating moves all of its user's implicit factors alike, so only their sum follows each rating,
    and they are updated once per user. That makes a rating cost O(width), not O(count * width).
    """
    cdef Csr matrix = as_csr(csr)
    cdef Biases biases = as_biases(mean, user_biases, item_biases, steps)
    cdef double user_rate = steps[2][0], user_decay = 1 - user_rate * steps[2][1]
    cdef double item_rate = steps[3][0], item_decay = 1 - item_rate * steps[3][1]
    cdef double implicit_rate = steps[4][0], implicit_decay = 1 - implicit_rate * steps[4][1]
    cdef double error, scale, decay
    cdef Py_ssize_t i, user, item, width = users.shape[1]
    cdef int64_t entry, start, stop
    cdef double* initial_sum = &workspace[0, 0]
    cdef double* implicit_sum = &workspace[1, 0]
    cdef double* combined = &workspace[2, 0]
    with nogil:
        for user in range(matrix.n_rows):
            start, stop, decay = matrix.indptr[user], matrix.indptr[user + 1], 1
            scale = 1 / sqrt(max(stop - start, 1))
            for i in range(width):
                initial_sum[i] = 0
            for entry in range(start, stop):
                add_scaled(initial_sum, 1, &implicit[matrix.indices[entry], 0], scale, width)
            add_scaled(implicit_sum, 0, initial_sum, 1, width)
            for entry in range(start, stop):
                item = matrix.indices[entry]
                add_scaled(combined, 0, implicit_sum, 1, width)
                add_scaled(combined, 1, &users[user, 0], 1, width)
                error = update_biases(&biases, user, item, matrix.values[entry]
                                      - compute_dot(combined, &items[item, 0], width))
                add_scaled(&users[user, 0], user_decay, &items[item, 0], user_rate * error, width)
                add_scaled(implicit_sum, implicit_decay, &items[item, 0], implicit_rate * error,
                           width)
                add_scaled(&items[item, 0], item_decay, combined, item_rate * error, width)
                decay *= implicit_decay
            add_scaled(implicit_sum, 1, initial_sum, -decay, width)
            for entry in range(start, stop):
                add_scaled(&implicit[matrix.indices[entry], 0], decay, implicit_sum, scale, width)


cdef struct Side:
    Csr ratings
    const double* factors
    const double* other_factors
    const float* offsets  # of each entry's estimate; may be NULL
    double penalty
    double* out


cdef inline void update_nmf_row(const Side* side, Py_ssize_t row, Py_ssize_t width,
                                double* numerators, double* denominators) noexcept nogil:
    cdef const double* factors = side.factors + row * width
    cdef const double* other
    cdef int64_t entry, start = side.ratings.indptr[row], stop = side.ratings.indptr[row + 1]
    cdef double estimate
    cdef Py_ssize_t i
    for i in range(width):
        numerators[i], denominators[i] = 0, side.penalty * (stop - start) * factors[i]
    for entry in range(start, stop):
        other = side.other_factors + side.ratings.indices[entry] * width
        estimate = compute_dot(factors, other, width) + (side.offsets[entry] if side.offsets else 0)
        add_scaled(numerators, 1, other, side.ratings.values[entry], width)
        add_scaled(denominators, 1, other, estimate, width)
    for i in range(width):
        side.out[row * width + i] = factors[i] * numerators[i] / (denominators[i]
                                                                  + (denominators[i] == 0))


cdef void update_nmf_rows(const Side* shared, Py_ssize_t first, Py_ssize_t width,
                          double* workspace) noexcept nogil:
    cdef Side side = shared[0]
    cdef double[DEFAULT_NMF_WIDTH] numerators, denominators
    cdef Py_ssize_t row
    for row in range(first, min(first + ROWS_PER_TASK, side.ratings.n_rows)):
        if width == DEFAULT_NMF_WIDTH:  # specialized, so that the sums stay in registers
            update_nmf_row(&side, row, DEFAULT_NMF_WIDTH, numerators, denominators)
        else:
            update_nmf_row(&side, row, width, workspace, workspace + width)


def update_nmf_side(csr, const double[:, ::1] factors, const double[:, ::1] other_factors, offsets,
                    double penalty, double[:, ::1] out, double[:, ::1] workspace):
    """Write each row's multiplicative update. `workspace` has two widths for each thread."""
    cdef Side side = Side(as_csr(csr), &factors[0, 0], &other_factors[0, 0], as_float_ptr(offsets),
                          penalty, &out[0, 0])
    cdef Py_ssize_t task
    cdef int n_threads = workspace.shape[0]
    for task in prange((factors.shape[0] + ROWS_PER_TASK - 1) // ROWS_PER_TASK, nogil=True,
                       num_threads=n_threads, schedule="dynamic"):
        update_nmf_rows(&side, task * ROWS_PER_TASK, factors.shape[1], &workspace[threadid(), 0])


def step_nmf_biases(csr, double mean, user_biases, item_biases, const double[:, ::1] users,
                    const double[:, ::1] items, steps, float[::1] offsets):
    """Step the biases for each rating, and store the mean plus its biases before that step."""
    cdef Csr matrix = as_csr(csr)
    cdef Biases biases = as_biases(mean, user_biases, item_biases, steps)
    cdef Py_ssize_t user, item
    cdef int64_t entry
    cdef double target
    with nogil:
        for user in range(matrix.n_rows):
            for entry in range(matrix.indptr[user], matrix.indptr[user + 1]):
                item = matrix.indices[entry]
                target = matrix.values[entry] - compute_dot(&users[user, 0], &items[item, 0],
                                                            users.shape[1])
                offsets[entry] = <float>(target - update_biases(&biases, user, item, target))


cdef double average_deviations(const Csr* matrix, Py_ssize_t user, const double* deviations,
                               const Py_ssize_t* supports) noexcept nogil:
    cdef double total = 0
    cdef int64_t entry, count = 0
    for entry in range(matrix.indptr[user], matrix.indptr[user + 1]):
        if supports[matrix.indices[entry]] > 0:
            total, count = total + deviations[matrix.indices[entry]], count + 1
    return total / max(count, 1)


def average_slopes(csr, const double[:, ::1] deviations, const Py_ssize_t[:, ::1] supports, batch,
                   double[::1] out, int n_threads):
    """For each pair, average the item's deviations from the user's items that have support."""
    cdef Csr matrix = as_csr(csr)
    cdef const int32_t[::1] users = batch.users, items = batch.rows, positions = batch.positions
    cdef Py_ssize_t pair
    for pair in prange(users.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        out[positions[pair]] = average_deviations(&matrix, users[pair], &deviations[items[pair], 0],
                                                  &supports[items[pair], 0])
