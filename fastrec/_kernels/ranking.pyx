"""Top-n items per user under a factor model, without materializing the score matrix.

Batches of users are prefiltered with int16 products, which are twice as fast as float32. A pair is
scored exactly only if its estimate plus the error bound reaches the user's threshold, so the
result equals that of exact scoring.
"""

from cython.parallel cimport prange, threadid
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, rintf, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memset

from arrays cimport Csr, as_csr, as_float_ptr, as_int32_ptr, as_int64_ptr, as_matrix_ptr
from selection cimport TopBuffer, push_score, write_list
from vector cimport (LANES, add_pair_products, compare_ge, compute_dot, find_lowest_bit, ivec,
                     prefetch, splat_float, splat_int, to_floats, vec)

cdef enum:
    TILE_ITEMS = 2 * LANES
    TILE_USERS = 6
    BLOCK_USERS = 10 * TILE_USERS  # their quantized rows fit in the L1 cache
    QUANTIZED_NORM = 32000  # so that a dot product of quantized rows fits in int32

ITEMS_PER_TILE = TILE_ITEMS
USERS_PER_BLOCK = BLOCK_USERS

cdef struct Ranking:
    const float* user_factors
    const float* item_factors
    const float* item_biases  # -inf for disallowed items and for padding
    Py_ssize_t n_factors
    Py_ssize_t n_items
    const int32_t* users
    Csr excluded  # by user
    Csr denied  # by row of the result
    const int32_t* quantized_items  # shape (tiles, factor pairs, TILE_ITEMS)
    const float* item_scales
    Py_ssize_t n
    int64_t* indices
    float* scores

cdef struct Cursor:  # over a sorted row
    const int32_t* next
    const int32_t* end

cdef struct UserQuery:
    TopBuffer top
    const float* factors
    Cursor excluded
    Cursor denied


cdef float quantize_row(const float* row, Py_ssize_t n_factors, int16_t* out,
                        Py_ssize_t pair_stride) noexcept nogil:
    """Quantize `row` to int16 with norm QUANTIZED_NORM, and return the dequantization scale."""
    cdef Py_ssize_t i
    cdef double squares = 0, multiplier
    for i in range(n_factors):
        squares += <double>row[i] * row[i]
    multiplier = QUANTIZED_NORM / sqrt(squares) if squares > 0 else 0
    for i in range(n_factors):
        out[(i >> 1) * pair_stride + (i & 1)] = <int16_t>rintf(<float>(row[i] * multiplier))
    return <float>(sqrt(squares) / QUANTIZED_NORM)


def quantize_items(const float[:, ::1] factors, int16_t[:, :, :, ::1] tiles, float[::1] scales,
                   int n_threads):
    cdef Py_ssize_t item
    for item in prange(factors.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        scales[item] = quantize_row(&factors[item, 0], factors.shape[1],
                                    &tiles[item // TILE_ITEMS, 0, item % TILE_ITEMS, 0],
                                    2 * TILE_ITEMS)


cdef inline Cursor make_cursor(const Csr* matrix, Py_ssize_t row) noexcept nogil:
    if matrix.indptr == NULL:
        return Cursor(NULL, NULL)
    return Cursor(matrix.indices + matrix.indptr[row], matrix.indices + matrix.indptr[row + 1])


cdef inline bint advance_to(Cursor* cursor, Py_ssize_t item) noexcept nogil:
    """Return whether the row has `item`."""
    while cursor.next != cursor.end and cursor.next[0] < item:
        cursor.next += 1
    return cursor.next != cursor.end and cursor.next[0] == item


cdef inline UserQuery make_query(const Ranking* ranking, Py_ssize_t row,
                                 uint64_t* keys) noexcept nogil:
    cdef Py_ssize_t user = ranking.users[row]
    return UserQuery(TopBuffer(keys, ranking.n, 0, -FLT_MAX),
                     ranking.user_factors + user * ranking.n_factors,
                     make_cursor(&ranking.excluded, user), make_cursor(&ranking.denied, row))


cdef inline void score_item(const Ranking* ranking, UserQuery* query,
                            Py_ssize_t item) noexcept nogil:
    """Calls for one query must be in ascending order of `item`."""
    cdef float score = compute_dot(query.factors, ranking.item_factors + item * ranking.n_factors,
                                   ranking.n_factors)
    score += ranking.item_biases[item]
    if score >= query.top.threshold:
        if not (advance_to(&query.excluded, item) or advance_to(&query.denied, item)):
            push_score(&query.top, score, <int32_t>item)


cdef void write_results(const Ranking* ranking, UserQuery* query, Py_ssize_t row) noexcept nogil:
    write_list(&query.top, ranking.indices + row * ranking.n, ranking.scores + row * ranking.n)


cdef void rank_user(const Ranking* shared, Py_ssize_t row, uint64_t* keys) noexcept nogil:
    cdef Ranking ranking = shared[0]
    cdef UserQuery query = make_query(&ranking, row, keys)
    cdef Py_ssize_t item
    for item in range(ranking.n_items):
        score_item(&ranking, &query, item)
    write_results(&ranking, &query, row)


cdef inline void multiply_tile(const int32_t* users, const ivec* items, Py_ssize_t n_pairs,
                               vec* out) noexcept nogil:
    cdef ivec sums[2 * TILE_USERS]
    cdef ivec factors, left, right
    cdef const ivec* end = items + 2 * n_pairs
    cdef int user
    for user in range(2 * TILE_USERS):
        sums[user] = splat_int(0)
    while items != end:
        left, right = items[0], items[1]
        for user in range(TILE_USERS):
            factors = splat_int(users[user])
            sums[2 * user] = add_pair_products(sums[2 * user], factors, left)
            sums[2 * user + 1] = add_pair_products(sums[2 * user + 1], factors, right)
        items, users = items + 2, users + TILE_USERS
    for user in range(2 * TILE_USERS):
        out[user] = to_floats(sums[user])


cdef inline void prefetch_item(const Ranking* ranking, Py_ssize_t item) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(min(ranking.n_factors // 16 + 1, 9)):
        prefetch(ranking.item_factors + item * ranking.n_factors + 16 * line)


cdef void score_candidates(const Ranking* ranking, UserQuery* query, Py_ssize_t first,
                           unsigned mask) noexcept nogil:
    while mask:
        score_item(ranking, query, first + find_lowest_bit(mask))
        mask &= mask - 1


cdef void rank_block(const Ranking* ranking, Py_ssize_t first, Py_ssize_t n_users,
                     uint64_t* keys) noexcept nogil:
    cdef Py_ssize_t n_pairs = (ranking.n_factors + 1) // 2, user, group, i, n_flagged, item = 0
    cdef int32_t* quantized = <int32_t*>(keys + BLOCK_USERS * 2 * ranking.n)
    cdef UserQuery queries[BLOCK_USERS]
    cdef float[BLOCK_USERS] scales, thresholds
    cdef Py_ssize_t flagged[BLOCK_USERS]
    cdef unsigned masks[BLOCK_USERS]
    cdef vec estimates[2 * TILE_USERS]
    cdef vec bound
    cdef unsigned mask
    cdef int member, half
    # Quantization errs by at most 0.5 per factor. The last term bounds float32 rounding.
    cdef float max_error = <float>(QUANTIZED_NORM * (1.01 * sqrt(ranking.n_factors) + 1)
                                   + 200.0 * (ranking.n_factors + 8))
    memset(quantized, 0, BLOCK_USERS * n_pairs * 4)
    for user in range(BLOCK_USERS):
        scales[user], thresholds[user] = 0, INFINITY
    for user in range(n_users):
        queries[user] = make_query(ranking, first + user, keys + user * 2 * ranking.n)
        group = user - user % TILE_USERS
        scales[user] = quantize_row(queries[user].factors, ranking.n_factors,
                                    <int16_t*>(quantized + group * n_pairs + user - group),
                                    2 * TILE_USERS)
        thresholds[user] = -FLT_MAX
    while item < ranking.n_items:
        group = n_flagged = 0
        while group < n_users:
            multiply_tile(quantized + group * n_pairs,
                          <const ivec*>(ranking.quantized_items + item * n_pairs), n_pairs,
                          estimates)
            for member in range(TILE_USERS):
                user, mask = group + member, 0
                for half in range(2):
                    bound = ((estimates[2 * member + half] + max_error)
                             * (<const vec*>(ranking.item_scales + item))[half] * scales[user]
                             + (<const vec*>(ranking.item_biases + item))[half])
                    mask |= compare_ge(bound, splat_float(thresholds[user])) << half * LANES
                if mask:
                    flagged[n_flagged], masks[n_flagged] = user, mask
                    n_flagged += 1
                    prefetch_item(ranking, item + find_lowest_bit(mask))
            group += TILE_USERS
        for i in range(n_flagged):  # deferred so that the prefetches complete
            score_candidates(ranking, queries + flagged[i], item, masks[i])
            thresholds[flagged[i]] = <float>queries[flagged[i]].top.threshold
        item += TILE_ITEMS
    for user in range(n_users):
        write_results(ranking, queries + user, first + user)


cdef Csr as_optional_csr(csr) except *:
    return Csr(0, 0, NULL, NULL, NULL) if csr is None else as_csr(csr)


def select_top_items(user_factors, users, item_factors, item_biases, excluded, denied,
                     quantized_items, item_scales, indices, scores,
                     unsigned char[:, ::1] workspace):
    """Fill `indices` and `scores`. If `quantized_items` is None, score every pair exactly."""
    cdef Ranking ranking = Ranking(
        as_matrix_ptr(user_factors), as_matrix_ptr(item_factors), as_float_ptr(item_biases),
        item_factors.shape[1], len(item_factors), as_int32_ptr(users), as_optional_csr(excluded),
        as_optional_csr(denied), as_int32_ptr(quantized_items), as_float_ptr(item_scales),
        indices.shape[1], as_int64_ptr(indices.reshape(-1)), as_matrix_ptr(scores))
    cdef Py_ssize_t row, block, n_users = len(users)
    cdef int n_threads = workspace.shape[0]
    with nogil:
        if ranking.quantized_items:
            for block in prange((n_users + BLOCK_USERS - 1) // BLOCK_USERS, num_threads=n_threads,
                                schedule="dynamic"):
                rank_block(&ranking, block * BLOCK_USERS,
                           min(<Py_ssize_t>BLOCK_USERS, n_users - block * BLOCK_USERS),
                           <uint64_t*>&workspace[threadid(), 0])
        else:
            for row in prange(n_users, num_threads=n_threads, schedule="dynamic"):
                rank_user(&ranking, row, <uint64_t*>&workspace[threadid(), 0])
