# One item's regression problem, which reads the shared user rows without copying them.
# Item j has two features: 2 * j is the "rated" indicator, and 2 * j + 1 is the stored value.

cdef struct Problem:
    Csr features
    Py_ssize_t item
    Py_ssize_t n_raters
    const int32_t* raters
    const float* labels  # 0 or 1
    double C
    double tolerance
    int max_iterations
    volatile int32_t* stop_flag  # set by another thread to cancel the fit
    double intercept


cdef inline float compute_row_dot(const Csr* features, Py_ssize_t user,
                                  const float* weights) noexcept nogil:
    cdef int64_t entry = features.indptr[user], stop = features.indptr[user + 1]
    cdef const int32_t* items = features.indices
    cdef const float* values = features.values
    cdef const float* pair
    cdef float sums[4]
    cdef int i
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    while entry + 4 <= stop:
        for i in range(4):
            pair = weights + 2 * <Py_ssize_t>items[entry + i]
            sums[i] += pair[0] + pair[1] * values[entry + i]
        entry += 4
    while entry < stop:
        pair = weights + 2 * <Py_ssize_t>items[entry]
        sums[0] += pair[0] + pair[1] * values[entry]
        entry += 1
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void add_row(const Problem* problem, Py_ssize_t user, float scale,
                         float* weights) noexcept nogil:
    """Add `scale` times the user's features, except the item's own, which would leak the label."""
    cdef const int32_t* items = problem.features.indices
    cdef const float* values = problem.features.values
    cdef float* pair
    cdef float product
    cdef int64_t entry
    for entry in range(problem.features.indptr[user], problem.features.indptr[user + 1]):
        pair = weights + 2 * <Py_ssize_t>items[entry]
        product = scale * values[entry]
        pair[0] += scale
        pair[1] += product
    weights[2 * problem.item] = weights[2 * problem.item + 1] = 0


cdef inline void prefetch_row(const Csr* features, Py_ssize_t user) noexcept nogil:
    cdef int64_t entry = features.indptr[user]
    cdef int64_t stop = min(features.indptr[user + 1], entry + 64)
    while entry < stop:
        prefetch(features.indices + entry)
        prefetch(features.values + entry)
        entry += 16


cdef inline double compute_sigmoid(double logit) noexcept nogil:
    return 1 / (1 + exp(-logit))


cdef inline double compute_softplus(double value) noexcept nogil:
    return max(value, 0.0) + log(1 + exp(-fabs(value)))


cdef inline double compute_loss(double logit, float label) noexcept nogil:
    return compute_softplus(-logit if label else logit)


cdef bint initialize_intercept(Problem* problem) noexcept nogil:
    """Fit the intercept only. Return False if all labels are equal, so no weights are needed."""
    cdef double n_positive = 0, pseudocount
    cdef Py_ssize_t i
    for i in range(problem.n_raters):
        n_positive += problem.labels[i]
    # With equal labels the optimum is infinite; a pseudocount per class keeps it finite.
    pseudocount = 0 if 0 < n_positive < problem.n_raters else 0.5
    problem.intercept = log((n_positive + pseudocount)
                            / (problem.n_raters - n_positive + pseudocount))
    return pseudocount == 0
