# L1: proximal Newton on a small dense working set, which grows by the largest KKT violations.

cdef enum:
    MIN_NEW_COLUMNS = 24
    MAX_NEWTON_STEPS = 30
    MAX_SWEEPS = 200

cdef struct Column:
    int32_t feature
    double weight
    double proposal
    double mean  # of its values, weighted by curvature
    double curvature  # centered on `mean`, because the intercept is updated with every weight

cdef struct WorkingSet:
    Py_ssize_t size
    Py_ssize_t capacity
    Py_ssize_t stride
    Column* columns
    uint64_t* keys
    double* logits
    int32_t* slots  # per feature: column index + 1 during fill_columns, otherwise 0
    float* gradient
    float* slopes
    float* curvatures
    float* deltas
    float* values  # column 0 is a write sink for the features outside the working set


cdef inline Py_ssize_t get_column_stride(Py_ssize_t n_raters) noexcept nogil:
    # An odd number of cache lines per column avoids cache set conflicts.
    return ((n_raters + 15) // 16 | 1) * 16


cdef inline Py_ssize_t get_column_capacity(Py_ssize_t n_raters,
                                           Py_ssize_t n_features) noexcept nogil:
    # An optimal solution needs at most n_raters nonzero weights.
    return min(n_features, 2 * n_raters + 2 * MIN_NEW_COLUMNS)


cdef Py_ssize_t get_l1_bytes(Py_ssize_t n_raters, Py_ssize_t n_features) noexcept nogil:
    cdef Py_ssize_t capacity = get_column_capacity(n_raters, n_features)
    return (16 * n_features + 64 + get_column_stride(n_raters) * 4 * (capacity + 6)
            + capacity * sizeof(Column))


cdef WorkingSet make_working_set(Py_ssize_t n_raters, Py_ssize_t n_features,
                                 char* memory) noexcept nogil:
    cdef WorkingSet work
    work.size, work.capacity = 0, get_column_capacity(n_raters, n_features)
    work.stride = get_column_stride(n_raters)
    work.slots = <int32_t*>memory
    work.gradient = <float*>(work.slots + n_features)
    work.keys = <uint64_t*>(work.gradient + n_features)
    work.logits = <double*>(memory + (16 * n_features + 63) // 64 * 64)
    work.slopes = <float*>(work.logits + work.stride)
    work.curvatures = work.slopes + work.stride
    work.deltas = work.curvatures + work.stride
    work.values = work.deltas + work.stride
    work.columns = <Column*>(work.values + (work.capacity + 1) * work.stride)
    memset(work.slopes, 0, 3 * work.stride * sizeof(float))
    return work


cdef inline float* get_values(const WorkingSet* work, Py_ssize_t column) noexcept nogil:
    return work.values + (column + 1) * work.stride


cdef inline double compute_violation(double weight, double gradient) noexcept nogil:
    if weight == 0:
        return max(fabs(gradient) - 1, 0.0)
    return fabs(gradient + (1 if weight > 0 else -1))


cdef void compute_derivatives(const Problem* problem, WorkingSet* work, double* slope,
                              double* curvature) noexcept nogil:
    """Compute the loss's first and second derivatives for each rater's logit, and their sums."""
    cdef Py_ssize_t i
    cdef float probability
    slope[0] = curvature[0] = 0
    for i in range(problem.n_raters):
        probability = <float>1 / (<float>1 + expf(<float>-work.logits[i]))
        work.slopes[i] = <float>problem.C * (probability - problem.labels[i])
        work.curvatures[i] = <float>problem.C * max(probability * (<float>1 - probability),
                                                    <float>1e-6)
        slope[0] += work.slopes[i]
        curvature[0] += work.curvatures[i]


cdef double grow_working_set(const Problem* problem, WorkingSet* work) noexcept nogil:
    """Return the maximum KKT violation. If it exceeds the tolerance, add the top violators."""
    cdef Py_ssize_t i, feature, n_features = 2 * problem.features.n_columns
    cdef Py_ssize_t n_added, n_retained = 0, n_new = 0
    cdef double slope, curvature, violation
    cdef float* gradient = work.gradient
    cdef Column* column
    compute_derivatives(problem, work, &slope, &curvature)
    violation = fabs(slope)
    memset(gradient, 0, n_features * sizeof(float))
    for i in range(problem.n_raters):
        prefetch_row(&problem.features, problem.raters[min(i + 1, problem.n_raters - 1)])
        add_row(problem, problem.raters[i], work.slopes[i], gradient)
    for i in range(work.size):
        column = work.columns + i
        violation = max(violation, compute_violation(column.weight, gradient[column.feature]))
        if column.weight != 0 or (fabsf(gradient[column.feature]) > 0.7 and i < problem.n_raters):
            gradient[column.feature] = 0
            if n_retained < i:
                work.columns[n_retained] = column[0]
                memcpy(get_values(work, n_retained), get_values(work, i),
                       work.stride * sizeof(float))
            n_retained += 1
    work.size = n_retained
    # Features near the bound often violate it next, so adding them now saves an iteration.
    for feature in range(n_features):
        if fabsf(gradient[feature]) > <float>0.8:
            work.keys[n_new] = make_float_key(fabsf(gradient[feature]), <int32_t>feature)
            violation = max(violation, fabsf(gradient[feature]) - 1.0)
            n_new += 1
    n_added = min(max(<Py_ssize_t>MIN_NEW_COLUMNS, problem.n_raters // 6, n_retained),
                  work.capacity - n_retained, n_new)
    if violation > problem.tolerance and n_added > 0:
        select_top_keys(work.keys, n_new, n_added)
        fill_columns(problem, work, n_added)
    return violation


cdef void fill_columns(const Problem* problem, WorkingSet* work, Py_ssize_t n_new) noexcept nogil:
    cdef Py_ssize_t i, stride = work.stride, first = work.size
    cdef const int32_t* items = problem.features.indices
    cdef const float* values = problem.features.values
    cdef const int32_t* slots
    cdef int64_t entry
    cdef float* row
    for i in range(n_new):
        work.columns[first + i] = Column(get_index(work.keys[i]), 0, 0, 0, 0)
        work.slots[get_index(work.keys[i])] = <int32_t>(first + i + 1)
    work.size += n_new
    memset(get_values(work, first), 0, n_new * stride * sizeof(float))
    for i in range(problem.n_raters):
        prefetch_row(&problem.features, problem.raters[min(i + 1, problem.n_raters - 1)])
        row = work.values + i
        for entry in range(problem.features.indptr[problem.raters[i]],
                           problem.features.indptr[problem.raters[i] + 1]):
            slots = work.slots + 2 * <Py_ssize_t>items[entry]
            row[slots[0] * stride] = 1
            row[slots[1] * stride] = values[entry]
    for i in range(n_new):
        work.slots[get_index(work.keys[i])] = 0


cdef double build_quadratic_model(WorkingSet* work, double slope, double curvature) noexcept nogil:
    """Compute the column statistics, and return the maximum violation in the working set."""
    cdef Py_ssize_t i, j
    cdef vec weighted, sums, squares, gradient
    cdef const vec* values
    cdef Column* column
    cdef double violation = fabs(slope)
    for i in range(work.size):
        column, values = work.columns + i, <const vec*>get_values(work, i)
        sums = squares = gradient = splat_float(0)
        for j in range(work.stride // LANES):
            weighted = values[j] * (<vec*>work.curvatures)[j]
            sums = sums + weighted
            squares = squares + weighted * values[j]
            gradient = gradient + values[j] * (<vec*>work.slopes)[j]
        column.proposal, column.mean = column.weight, reduce_sum(sums) / curvature
        column.curvature = 1.00001 * reduce_sum(squares) - column.mean * reduce_sum(sums) + 1e-12
        violation = max(violation, compute_violation(column.weight, reduce_sum(gradient)))
    return violation


cdef double run_sweep(WorkingSet* work, bint skips_zeros, double* slope,
                      double curvature) noexcept nogil:
    """Run one coordinate descent sweep on the quadratic model. Return the maximum violation."""
    cdef Py_ssize_t i, j, n_vectors = work.stride // LANES
    cdef vec* slopes = <vec*>work.slopes
    cdef const vec* curvatures = <vec*>work.curvatures
    cdef const float* values
    cdef Column* column
    cdef double gradient, target, violation = 0
    cdef float step
    for i in range(work.size):
        column, values = work.columns + i, get_values(work, i)
        if skips_zeros and column.proposal == 0:
            continue
        gradient = compute_dot(values, work.slopes, work.stride) - column.mean * slope[0]
        violation = max(violation, compute_violation(column.proposal, gradient))
        target = column.proposal * column.curvature - gradient
        target = copysign(max(fabs(target) - 1, 0.0), target) / column.curvature
        step = <float>(target - column.proposal)
        if step != 0:
            column.proposal = target
            slope[0] += step * column.mean * curvature
            for j in range(n_vectors):
                slopes[j] = slopes[j] + (<const vec*>values)[j] * curvatures[j] * step
    return violation


cdef double compute_objective(const Problem* problem, const WorkingSet* work, double step_size,
                              double intercept_delta) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    cdef const Column* column
    for i in range(problem.n_raters):
        total += compute_loss(work.logits[i] + step_size * (work.deltas[i] + intercept_delta),
                              problem.labels[i])
    total *= problem.C
    for i in range(work.size):
        column = work.columns + i
        total += fabs(column.weight + step_size * (column.proposal - column.weight))
    return total


cdef bint run_line_search(Problem* problem, WorkingSet* work,
                          double intercept_delta) noexcept nogil:
    """Backtrack from the proposal until the objective decreases. Return False on failure."""
    cdef Py_ssize_t i, j
    cdef Column* column
    cdef float step, max_delta = 0
    cdef double initial_objective, step_size = 1
    memset(work.deltas, 0, work.stride * sizeof(float))
    for i in range(work.size):
        step = <float>(work.columns[i].proposal - work.columns[i].weight)
        for j in range(work.stride if step != 0 else 0):
            work.deltas[j] += step * get_values(work, i)[j]
    for i in range(problem.n_raters):
        max_delta = max(max_delta, fabsf(work.deltas[i] + <float>intercept_delta))
    # Below ln 2 the curvature cannot double, so the full step decreases the objective.
    if max_delta > 0.69:
        initial_objective = compute_objective(problem, work, 0, 0)
        while not compute_objective(problem, work, step_size, intercept_delta) < initial_objective:
            step_size /= 2
            if step_size < 1e-6:
                return False
    for i in range(problem.n_raters):
        work.logits[i] += step_size * (work.deltas[i] + intercept_delta)
    for i in range(work.size):
        column = work.columns + i
        column.weight = column.proposal + (1 - step_size) * (column.weight - column.proposal)
    problem.intercept += step_size * intercept_delta
    return True


cdef void solve_working_set(Problem* problem, WorkingSet* work, double tolerance) noexcept nogil:
    cdef double slope, curvature, violation, sweep_tolerance
    cdef bint skips_zeros
    cdef int _step, _sweep
    for _step in range(MAX_NEWTON_STEPS):
        compute_derivatives(problem, work, &slope, &curvature)
        violation = build_quadratic_model(work, slope, curvature)
        if violation <= tolerance:
            return
        sweep_tolerance, skips_zeros = max(0.1 * violation, 0.7 * tolerance), False
        for _sweep in range(MAX_SWEEPS):
            if (run_sweep(work, skips_zeros, &slope, curvature) <= sweep_tolerance
                    or problem.stop_flag[0]):
                break
            skips_zeros = _sweep % 4 != 3
        if problem.stop_flag[0] or not run_line_search(problem, work, -slope / curvature):
            return


cdef bint solve_l1(Problem* problem, char* memory, int32_t* features, float* weights,
                   int64_t* count) noexcept nogil:
    """Write the nonzero weights in ascending feature order. Return whether the fit converged."""
    cdef WorkingSet work = make_working_set(problem.n_raters, 2 * problem.features.n_columns,
                                            memory)
    cdef Py_ssize_t i
    cdef double violation = 0
    cdef int iteration
    if not problem.stop_flag[0] and initialize_intercept(problem):
        for i in range(problem.n_raters):
            work.logits[i] = problem.intercept
        for iteration in range(problem.max_iterations + 1):
            violation = grow_working_set(problem, &work)
            if (violation <= problem.tolerance or iteration == problem.max_iterations
                    or problem.stop_flag[0]):
                break
            solve_working_set(problem, &work, 0.8 * problem.tolerance if iteration
                              else max(0.8 * problem.tolerance, 0.03 * violation))
    count[0] = 0
    for i in range(work.size):
        if <float>work.columns[i].weight != 0:
            work.keys[count[0]] = <uint64_t>~<uint32_t>work.columns[i].feature << 32 | i
            count[0] += 1
    sort_keys(work.keys, count[0])
    for i in range(count[0]):
        features[i] = work.columns[<uint32_t>work.keys[i]].feature
        weights[i] = <float>work.columns[<uint32_t>work.keys[i]].weight
    return violation <= problem.tolerance
