# Rows of the similarity matrix. Items and users are numbered by descending rating count.
#
# A metric is a function of up to six sums over common raters, called terms. Each term uses one
# accumulator in user order, so the panel and scatter paths are bit-identical.

cdef enum:
    UNIT_DOT, PEARSON, COSINE, MSD, DOT

cdef enum:
    PRODUCTS, SUPPORT, LEFT_SQUARES, RIGHT_SQUARES, LEFT_SUMS, RIGHT_SUMS

cdef int[6] LEFT_POWER = [1, 0, 2, 0, 1, 0]
cdef int[6] RIGHT_POWER = [1, 0, 0, 2, 0, 1]

cdef enum:
    PANEL_BYTES = PANEL_VECTORS * LANES * 4
    USER_GROUP = 64  # granularity of the split of users between the panel and scatter paths
    PREFETCH_DISTANCE = 6
    MAX_LANES = 16

cdef struct Problem:
    Csr queries  # left operands: one row per query, one column per user
    Csr by_item
    Csr by_user
    int metric
    int n_terms
    double min_support
    double shrinkage
    Py_ssize_t panel_users
    double panel_cost


cdef Problem make_problem(engine, queries) except *:
    return Problem(as_csr(queries), as_csr(engine.by_item), as_csr(engine.by_user),
                   engine.metric_code, engine.n_terms, engine.min_support, engine.shrinkage,
                   engine.panel_users, engine.panel_cost)


cdef inline real compute_similarity(const Problem* problem, int metric, bint has_support,
                                    const real* sums, Py_ssize_t stride) noexcept nogil:
    """Compute one pair's similarity from its terms, which are `stride` elements apart."""
    cdef real value = sums[0], n = 0, left, right
    if has_support:
        n = sums[SUPPORT * stride]
    if metric == UNIT_DOT:
        # Below float32 resolution the sign is rounding noise, and must not select neighbors.
        value = value if value * value > <real>5e-14 else 0
    else:
        left, right = sums[LEFT_SQUARES * stride], sums[RIGHT_SQUARES * stride]
        if metric == MSD:
            value = 1 / (max(left + right - 2 * value, 0) / max(n, 1) + 1)
        else:
            if metric == PEARSON:
                value = n * value - sums[LEFT_SUMS * stride] * sums[RIGHT_SUMS * stride]
                left = compute_scaled_variance(n, left, sums[LEFT_SUMS * stride])
                right = compute_scaled_variance(n, right, sums[RIGHT_SUMS * stride])
            value = value / sqrt(left * right) if left * right > 0 else 0
    value = value if value < 1 else 1
    value = value if value > -1 else -1
    if has_support:
        if problem.shrinkage > 0:
            value *= (n - 1) / (n - 1 + <real>problem.shrinkage)
        value = value if n >= <real>problem.min_support else 0
    return value


cdef inline double compute_scaled_variance(double n, double squares, double total) noexcept nogil:
    """Return n ** 2 * variance, or exactly 0 if it is within the rounding error."""
    cdef double result = n * squares - total * total
    return result if result > 4e-16 * n * n * squares else 0


cdef inline void finalize_range(const Problem* shared, const real* sums, Py_ssize_t stride,
                                Py_ssize_t length, real* out) noexcept nogil:
    # Constant arguments specialize each branch, so that its loop vectorizes.
    cdef Problem problem = shared[0]
    cdef Py_ssize_t i
    if problem.metric == DOT:
        memcpy(out, sums, length * sizeof(real))
    elif problem.n_terms == 1:
        for i in range(length):
            out[i] = compute_similarity(&problem, UNIT_DOT, False, sums + i, stride)
    elif problem.metric == UNIT_DOT:
        for i in range(length):
            out[i] = compute_similarity(&problem, UNIT_DOT, True, sums + i, stride)
    else:
        for i in range(length):
            out[i] = compute_similarity(&problem, problem.metric, True, sums + i, stride)


cdef Py_ssize_t count_panel_users(const Problem* problem, const int32_t* rows, Py_ssize_t n_rows,
                                  Py_ssize_t start, Py_ssize_t stop_item,
                                  int64_t* counts) noexcept nogil:
    """Return how many of the most active users cost less in a dense panel than in a scatter."""
    cdef const Csr* users = &problem.by_user
    cdef Py_ssize_t row, group, stop, best_count = 0
    cdef Py_ssize_t n_groups = (users.n_rows + USER_GROUP - 1) // USER_GROUP
    cdef int64_t entry
    cdef double fraction = ((problem.by_item.indptr[stop_item] - problem.by_item.indptr[start])
                            / (users.indptr[users.n_rows] + 1.0))
    cdef double n_ratings, size, best_gain = 0
    cdef double gain = -problem.panel_cost * (stop_item - start) * 6
    memset(counts, 0, n_groups * sizeof(int64_t))
    for row in range(n_rows):
        for entry in range(problem.queries.indptr[rows[row]],
                           problem.queries.indptr[rows[row] + 1]):
            counts[problem.queries.indices[entry] // USER_GROUP] += 1
    for group in range(n_groups):
        stop = min((group + 1) * USER_GROUP, users.n_rows)
        size = stop - group * USER_GROUP
        n_ratings = fraction * (users.indptr[stop] - users.indptr[group * USER_GROUP])
        # The cost unit is one scattered product. Accessing a user's row costs about 20.
        gain += counts[group] * (n_ratings / size + 20) - problem.panel_cost * (n_ratings + size)
        if gain > best_gain:
            best_count, best_gain = stop, gain
    return best_count


cdef struct Workspace:
    char* panel
    char* panel_sums
    char* terms
    int64_t* cursors
    int64_t* counts


cdef Py_ssize_t partition_workspace(const Problem* problem, char* memory,
                                    Workspace* workspace) noexcept nogil:
    """Partition `memory`, unless it is NULL, into `workspace`. Return the size in bytes."""
    cdef Py_ssize_t n = problem.by_item.n_rows
    cdef Py_ssize_t sums_offset = min(problem.panel_users, problem.by_user.n_rows) * PANEL_BYTES
    cdef Py_ssize_t terms_offset = sums_offset + (
        n + PANEL_BYTES // 4) * PANEL_BYTES * problem.n_terms
    cdef Py_ssize_t cursors_offset = terms_offset + n * 8 * problem.n_terms
    cdef Py_ssize_t counts_offset = cursors_offset + n * 8
    if memory:
        workspace[0] = Workspace(memory, memory + sums_offset, memory + terms_offset,
                                 <int64_t*>(memory + cursors_offset),
                                 <int64_t*>(memory + counts_offset))
    return counts_offset + (problem.by_user.n_rows // USER_GROUP + 1) * 8


cdef void multiply_panel(const Problem* problem, int term, const int32_t* rows, Py_ssize_t n_rows,
                         Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_users,
                         const Workspace* workspace, real* sums) noexcept nogil:
    """Compute one term over the first `n_users` users. `sums` has shape (items, queries)."""
    cdef Py_ssize_t width = PANEL_BYTES // sizeof(real), row, item, first = 0, limit
    cdef const Csr* queries = &problem.queries
    cdef Csr items = problem.by_item
    cdef real* panel = <real*>workspace.panel
    cdef int64_t* cursors = workspace.cursors
    cdef int64_t entry
    cdef int64_t query_cursors[PANEL_VECTORS * LANES]
    cdef int power = RIGHT_POWER[term]
    memset(sums + start * width, 0, (stop - start) * PANEL_BYTES)
    memcpy(cursors + start, items.indptr + start, (stop - start) * sizeof(int64_t))
    for row in range(n_rows):
        query_cursors[row] = queries.indptr[rows[row]]
    while first < n_users:
        limit = min(first + problem.panel_users, n_users)
        memset(panel, 0, (limit - first) * PANEL_BYTES)
        for row in range(n_rows):
            entry = query_cursors[row]
            while entry < queries.indptr[rows[row] + 1] and queries.indices[entry] < limit:
                panel[(queries.indices[entry] - first) * width + row] = apply_power(
                    queries.values[entry], LEFT_POWER[term])
                entry += 1
            query_cursors[row] = entry
        for item in range(start, stop):
            if item + PREFETCH_DISTANCE < stop:
                entry = cursors[item + PREFETCH_DISTANCE]
                prefetch(items.indices + entry)
                prefetch(items.values + entry)
                prefetch(items.indices + entry + 16)
                prefetch(items.values + entry + 16)
            if real is float:
                cursors[item] = add_row_product(
                    <vec*>(sums + item * width), <const vec*>panel, PANEL_BYTES, items.indices,
                    items.values, power, cursors[item], items.indptr[item + 1], first, limit)
            else:
                cursors[item] = add_row_product(
                    <dvec*>(sums + item * width), <const dvec*>panel, PANEL_BYTES, items.indices,
                    items.values, power, cursors[item], items.indptr[item + 1], first, limit)
        first = limit


cdef inline void prefetch_user(const Problem* problem, int64_t entry, int64_t stop) noexcept nogil:
    """Prefetch the ends of the next users' rows, because scatter_term reads them backward."""
    cdef const Csr* users = &problem.by_user
    cdef int64_t end
    if entry + 2 * PREFETCH_DISTANCE < stop:
        prefetch(users.indptr + problem.queries.indices[entry + 2 * PREFETCH_DISTANCE])
    if entry + PREFETCH_DISTANCE < stop:
        end = users.indptr[problem.queries.indices[entry + PREFETCH_DISTANCE] + 1]
        if end > 32:
            prefetch(users.indices + end - 1)
            prefetch(users.values + end - 1)
            prefetch(users.indices + end - 17)
            prefetch(users.values + end - 17)


cdef void scatter_term(const Problem* problem, int term, int32_t query, int32_t first_user,
                       int32_t start, int32_t stop_item, real* sums) noexcept nogil:
    """Accumulate one term over users >= `first_user`, for items from `start` to `stop_item`."""
    cdef Csr users = problem.by_user
    cdef int64_t i, row_start, stop = problem.queries.indptr[query + 1], entry = stop
    cdef int power = RIGHT_POWER[term]
    cdef real left
    while (entry > problem.queries.indptr[query]
           and problem.queries.indices[entry - 1] >= first_user):
        entry -= 1
    while entry < stop:
        prefetch_user(problem, entry, stop)
        left = apply_power(problem.queries.values[entry], LEFT_POWER[term])
        row_start = users.indptr[problem.queries.indices[entry]]
        i = users.indptr[problem.queries.indices[entry] + 1] - 1
        while stop_item < users.n_columns and i >= row_start and users.indices[i] >= stop_item:
            i -= 1
        if power == 1:
            while i >= row_start + 3 and users.indices[i - 3] >= start:
                sums[users.indices[i]] += left * users.values[i]
                sums[users.indices[i - 1]] += left * users.values[i - 1]
                sums[users.indices[i - 2]] += left * users.values[i - 2]
                sums[users.indices[i - 3]] += left * users.values[i - 3]
                i -= 4
        while i >= row_start and users.indices[i] >= start:
            sums[users.indices[i]] += left * <real>apply_power(users.values[i], power)
            i -= 1
        entry += 1


cdef inline void exchange_blocks(vec* first, vec* second) noexcept nogil:
    """Replace each of two square blocks of a tile, which may be one, by the other's transpose."""
    cdef vec[MAX_LANES] left, right
    cdef int lane
    for lane in range(LANES):
        left[lane], right[lane] = first[lane * PANEL_VECTORS], second[lane * PANEL_VECTORS]
    transpose_vectors(left)
    transpose_vectors(right)
    for lane in range(LANES):
        first[lane * PANEL_VECTORS], second[lane * PANEL_VECTORS] = right[lane], left[lane]


cdef void transpose_tiles(real* sums, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Transpose each square tile of `sums`, so that a query's sums are contiguous per tile."""
    cdef Py_ssize_t width = PANEL_BYTES // sizeof(real), row, column
    cdef real* tile
    while start < stop:
        tile = sums + start * width
        if real is float:
            for row in range(PANEL_VECTORS):
                for column in range(row + 1):
                    exchange_blocks(<vec*>tile + row * width + column,
                                    <vec*>tile + column * width + row)
        else:
            for row in range(width):
                for column in range(row):
                    tile[row * width + column], tile[column * width + row] = (
                        tile[column * width + row], tile[row * width + column])
        start += width


cdef void compute_panel_rows(const Problem* problem, const int32_t* rows,
                             const int32_t* self_columns, Py_ssize_t n_rows, Py_ssize_t start,
                             Py_ssize_t stop, char* memory, real* out) noexcept nogil:
    """Compute at most one panel width of rows, for the columns from `start` to `stop`."""
    cdef Py_ssize_t width = PANEL_BYTES // sizeof(real), n = problem.by_item.n_rows
    cdef Py_ssize_t row, item, n_users
    cdef int term
    cdef Workspace workspace = Workspace(NULL, NULL, NULL, NULL, NULL)
    partition_workspace(problem, memory, &workspace)
    cdef real* terms = <real*>workspace.terms
    cdef real* sums
    cdef Py_ssize_t stride = (n + width) * width
    n_users = count_panel_users(problem, rows, n_rows, start, stop, workspace.counts)
    for term in range(problem.n_terms if n_users else 0):
        sums = <real*>workspace.panel_sums + term * stride
        multiply_panel(problem, term, rows, n_rows, start, stop, n_users, &workspace, sums)
        transpose_tiles(sums, start, stop)
    for row in range(n_rows):
        for term in range(problem.n_terms):
            if n_users:
                sums = <real*>workspace.panel_sums + term * stride + row * width
                item = start
                while item < stop:
                    memcpy(terms + term * n + item, sums + item * width,
                           min(width, stop - item) * sizeof(real))
                    item += width
            else:
                memset(terms + term * n + start, 0, (stop - start) * sizeof(real))
            scatter_term(problem, term, rows[row], n_users, start, stop, terms + term * n)
        finalize_range(problem, terms + start, n, stop - start, out + row * n + start)
        if start <= self_columns[row] < stop:
            out[row * n + self_columns[row]] = 0


cdef inline void prefetch_queries(const Problem* problem, const int32_t* rows,
                                  Py_ssize_t n_rows) noexcept nogil:
    """Prefetch the first users of the next queries: one more level of indirection for each."""
    cdef const Csr* queries = &problem.queries
    cdef const Csr* users = &problem.by_user
    cdef int64_t entry, end
    if n_rows <= 4:
        return
    prefetch(queries.indptr + rows[4])
    prefetch(queries.indices + queries.indptr[rows[3]])
    prefetch(queries.values + queries.indptr[rows[3]])
    entry = queries.indptr[rows[2]]
    for entry in range(entry, min(entry + 2 * PREFETCH_DISTANCE, queries.indptr[rows[2] + 1])):
        prefetch(users.indptr + queries.indices[entry])
    entry = queries.indptr[rows[1]]
    for entry in range(entry, min(entry + PREFETCH_DISTANCE, queries.indptr[rows[1] + 1])):
        end = users.indptr[queries.indices[entry] + 1]
        prefetch(users.indices + end - 1)
        prefetch(users.values + end - 1)
        prefetch(users.indices + users.indptr[queries.indices[entry]])
        prefetch(users.values + users.indptr[queries.indices[entry]])


cdef Py_ssize_t collect_row(const Problem* problem, int32_t query, int32_t self_column, real* sums,
                            int32_t* items, real* values) noexcept nogil:
    """Collect one row's positive similarities, in time proportional to the number of products.

    `sums` is zeroed between calls. `values` needs capacity for the terms too.
    """
    cdef Csr users = problem.by_user
    cdef int64_t entry, i, stop = problem.queries.indptr[query + 1]
    cdef Py_ssize_t n_visited = 0, n_positive = 0, n = users.n_columns
    cdef int32_t item, user
    cdef real left, total, visited_zero = -0.0  # only the cell of an unvisited item is +0
    cdef uint64_t bits
    cdef int term
    for entry in range(problem.queries.indptr[query], stop):
        prefetch_user(problem, entry, stop)
        user, left = problem.queries.indices[entry], problem.queries.values[entry]
        for i in range(users.indptr[user], users.indptr[user + 1]):
            item, bits = users.indices[i], 0
            memcpy(&bits, sums + item, sizeof(real))
            items[n_visited] = item
            n_visited += bits == 0
            total = sums[item] + left * users.values[i]
            sums[item] = total if total != 0 else visited_zero
    for term in range(1, problem.n_terms):
        scatter_term(problem, term, query, 0, 0, n, sums + term * n)
    for term in range(problem.n_terms):
        for i in range(n_visited):
            values[(term + 1) * n_visited + i] = sums[term * n + items[i]]
            sums[term * n + items[i]] = 0
    finalize_range(problem, values + n_visited, n_visited, n_visited, values)
    for i in range(n_visited):
        item = items[i]
        items[n_positive], values[n_positive] = item, values[i]
        n_positive += (values[i] > 0) & (item != self_column)
    return n_positive
