# L2: dual coordinate descent over the raters, in random order.
#
# Rater i has a dual probability a_i, and weights = sum of C * (label_i - a_i) * x_i. The
# unregularized intercept requires sum of C * (label_i - a_i) = 0, which an augmented Lagrangian
# enforces.

cdef struct Rater:
    double logit  # of `probability`
    double probability
    int32_t user
    float label


cdef inline double solve_coordinate(double logit, double probability, double model_logit,
                                    double curvature) noexcept nogil:
    """Solve s = model_logit - curvature * (sigmoid(s) - probability) by safeguarded Newton."""
    cdef double low = model_logit - curvature * (1 - probability)
    cdef double high = model_logit + curvature * probability
    cdef double current = probability, residual, step
    cdef int _iteration
    for _iteration in range(50):
        residual = logit - model_logit + curvature * (current - probability)
        step = residual / (1 + curvature * current * (1 - current))
        if fabs(step) < 0.1:
            return logit - step
        if residual > 0:
            high = min(high, logit)
        else:
            low = max(low, logit)
        logit = logit - step if low < logit - step < high else (low + high) / 2
        current = compute_sigmoid(logit)
    return logit


cdef double compute_relative_gap(const Problem* problem, const Rater* raters, const float* weights,
                                 double dual_sum, double mean_square) noexcept nogil:
    """Return (duality gap + possible gain from refitting the intercept) / objective."""
    cdef Py_ssize_t i
    cdef double logit, loss = 0, gap = 0, curvature = 1e-12
    for i in range(problem.n_raters):
        prefetch_row(&problem.features, raters[min(i + 1, problem.n_raters - 1)].user)
        logit = compute_row_dot(&problem.features, raters[i].user, weights) + problem.intercept
        loss += compute_loss(logit, raters[i].label)
        gap += (compute_softplus(logit) - compute_softplus(raters[i].logit)
                - raters[i].probability * (logit - raters[i].logit))
        curvature += problem.C * raters[i].probability * (1 - raters[i].probability)
    return ((problem.C * gap + (mean_square + 1 / curvature) * dual_sum * dual_sum / 2)
            / (problem.C * loss
               + 0.5 * compute_dot(weights, weights, 2 * problem.features.n_columns)))


cdef bint solve_l2(Problem* problem, const double* row_squares, Rater* raters,
                   float* weights) noexcept nogil:
    """Return whether the fit converged. `weights` must be zero-initialized."""
    cdef uint64_t state = seed_stream(0, problem.item)
    cdef Py_ssize_t i, other
    cdef Rater* rater
    cdef double logit, delta, gap_estimate, dual_sum = 0, mean_square = 0, rho, objective = 0
    cdef int epoch
    if not initialize_intercept(problem):
        return True
    for i in range(problem.n_raters):  # probability = label corresponds to zero weights
        raters[i] = Rater(0, problem.labels[i], problem.raters[i], problem.labels[i])
        mean_square += row_squares[problem.raters[i]] / problem.n_raters
    # The intercept acts as an extra feature with squared magnitude `rho`.
    rho = 0.03 * mean_square + 1 / (problem.C * problem.n_raters)
    for epoch in range(problem.max_iterations):
        if problem.stop_flag[0]:
            break
        for i in range(problem.n_raters - 1, 0, -1):
            other = (draw_bits(&state) >> 32) * <uint64_t>(i + 1) >> 32
            raters[i], raters[other] = raters[other], raters[i]
        gap_estimate = objective = 0
        for i in range(problem.n_raters):
            rater = raters + i
            prefetch_row(&problem.features, raters[min(i + 1, problem.n_raters - 1)].user)
            logit = compute_row_dot(&problem.features, rater.user, weights) + problem.intercept
            gap_estimate += ((logit - rater.logit) ** 2
                             * rater.probability * (1 - rater.probability) / 2)
            objective += fabs(rater.label - rater.probability)
            if epoch == 0:
                rater.logit = 30 if rater.label else -30
            rater.logit = solve_coordinate(rater.logit, rater.probability, logit,
                                           problem.C * (row_squares[rater.user] + rho))
            delta = rater.probability
            rater.probability = compute_sigmoid(rater.logit)
            delta = problem.C * (delta - rater.probability)
            add_row(problem, rater.user, <float>delta, weights)
            dual_sum += delta
            problem.intercept += rho * delta
        # gap_estimate is stale, so it only decides when to compute the exact gap.
        gap_estimate += mean_square * dual_sum * dual_sum * 2 / problem.C
        if epoch and gap_estimate <= 4 * problem.tolerance * objective:
            if (compute_relative_gap(problem, raters, weights, dual_sum, mean_square)
                    <= problem.tolerance):
                return True
        if epoch + 1 < problem.max_iterations:
            problem.intercept += rho * dual_sum
    return False
