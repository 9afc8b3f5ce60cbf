"""Similarity-weighted sums over the nearest rated neighbors of each (user, item) pair."""

from cython.parallel cimport prange, threadid
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from arrays cimport Csr, as_csr, as_double_ptr, as_int32_ptr, as_int64_ptr, real
from selection cimport (SPAN, Key, WideKey, compare_span, find_threshold, get_index, get_score,
                        select_top_keys, set_key)
from vector cimport LANES, find_lowest_bit, prefetch, splat_float, vec

cdef enum:
    BATCH_SIZE = 64

cdef struct Queries:
    Csr ratings
    const int32_t* users
    const int32_t* rows  # of the similarity matrix
    const int32_t* self_columns  # excluded from each query's neighbors
    const int32_t* positions  # output index of each query
    Py_ssize_t length
    Py_ssize_t n_neighbors
    double threshold
    float min_similarity  # the smallest normal float32 greater than `threshold`
    double* totals
    double* weights
    int32_t* sizes


cdef Queries make_queries(ratings, batch, self_columns, Py_ssize_t n_neighbors, double threshold,
                          out) except *:
    return Queries(as_csr(ratings), as_int32_ptr(batch.users), as_int32_ptr(batch.rows),
                   as_int32_ptr(self_columns), as_int32_ptr(batch.positions), len(batch.users),
                   n_neighbors, threshold, max(nextafterf(<float>threshold, INFINITY), FLT_MIN),
                   as_double_ptr(out.totals), as_double_ptr(out.weights), as_int32_ptr(out.sizes))


cdef inline Py_ssize_t collect_candidates(const Queries* queries, Py_ssize_t query,
                                          const real* similarities, Key* keys) noexcept nogil:
    """Write a superset of the neighbors to `keys`. Ties rank the user's earlier entry first."""
    cdef int64_t start = queries.ratings.indptr[queries.users[query]]
    cdef Py_ssize_t i, size = 0, count = queries.ratings.indptr[queries.users[query] + 1] - start
    cdef Py_ssize_t span, n_spans = (count + SPAN - 1) // SPAN
    cdef const int32_t* items = queries.ratings.indices + start
    cdef int32_t self_column = queries.self_columns[query]
    cdef real* scores = <real*>(keys + count + 1)
    cdef vec cutoff
    cdef uint64_t mask
    for i in range(count):
        scores[i] = similarities[items[i]]
    # Separate from the gather loop, so that it vectorizes.
    for i in range(count):
        scores[i] = scores[i] if items[i] != self_column else 0
    if real is float:
        memset(scores + count, 0, (n_spans * SPAN - count) * sizeof(float))
        cutoff = splat_float(find_threshold(scores, (count + LANES - 1) // LANES,
                                            queries.n_neighbors, queries.min_similarity))
        for span in range(n_spans):
            mask = compare_span(scores + span * SPAN, <float*>&cutoff, 0)
            while mask:
                i = span * SPAN + find_lowest_bit(mask)
                set_key(keys + size, scores[i], i)
                size, mask = size + 1, mask & (mask - 1)
    else:
        for i in range(count):
            set_key(keys + size, scores[i], i)
            size += scores[i] > queries.threshold
    return size


cdef inline void sum_neighbors(const Queries* queries, Py_ssize_t query, const real* similarities,
                               Key* keys) noexcept nogil:
    cdef int64_t start = queries.ratings.indptr[queries.users[query]], next_entry, stop
    cdef Py_ssize_t i, size
    cdef real weight
    cdef double total = 0, total_weight = 0
    if query + 1 < queries.length:
        next_entry = queries.ratings.indptr[queries.users[query + 1]]
        stop = min(queries.ratings.indptr[queries.users[query + 1] + 1], next_entry + 256)
        while next_entry < stop:
            prefetch(queries.ratings.indices + next_entry)
            next_entry += 16
    size = collect_candidates(queries, query, similarities, keys)
    if size > queries.n_neighbors:
        select_top_keys(keys, size, queries.n_neighbors)
        size = queries.n_neighbors
    for i in range(size):
        weight = <real>get_score(keys[i])
        total += <double>weight * queries.ratings.values[start + get_index(keys[i])]
        total_weight += weight
    i = queries.positions[query]
    queries.totals[i], queries.weights[i], queries.sizes[i] = total, total_weight, size


cdef void sum_dense_batch(const Queries* queries, Py_ssize_t first, const real* similarity,
                          void* keys) noexcept nogil:
    cdef Py_ssize_t query
    cdef const real* row
    for query in range(first, min(first + BATCH_SIZE, queries.length)):
        row = similarity + queries.rows[query] * queries.ratings.n_columns
        if real is float:
            sum_neighbors(queries, query, row, <uint64_t*>keys)
        else:
            sum_neighbors(queries, query, row, <WideKey*>keys)


def get_workspace_bytes(Py_ssize_t max_ratings):
    return (max_ratings + SPAN) * (sizeof(WideKey) + sizeof(double))


def sum_dense_neighbors(ratings, const real[:, ::1] similarity, batch, self_columns,
                        Py_ssize_t n_neighbors, double threshold, out,
                        unsigned char[:, ::1] workspace):
    cdef Queries queries = make_queries(ratings, batch, self_columns, n_neighbors, threshold, out)
    cdef Py_ssize_t chunk
    cdef int n_threads = workspace.shape[0]
    for chunk in prange((queries.length + BATCH_SIZE - 1) // BATCH_SIZE, nogil=True,
                        num_threads=n_threads, schedule="dynamic"):
        sum_dense_batch(&queries, chunk * BATCH_SIZE, &similarity[0, 0], &workspace[threadid(), 0])


cdef void sum_sparse_group(const Queries* queries, Py_ssize_t first, Py_ssize_t last,
                           const Csr* similarity, float* row_buffer, void* keys) noexcept nogil:
    """Process the queries that have the same similarity row. `row_buffer` is zeroed on exit."""
    cdef int64_t entry, start = similarity.indptr[queries.rows[first]]
    cdef int64_t stop = similarity.indptr[queries.rows[first] + 1]
    cdef Py_ssize_t query
    for entry in range(start, stop):
        row_buffer[similarity.indices[entry]] = similarity.values[entry]
    for query in range(first, last):
        sum_neighbors(queries, query, row_buffer, <uint64_t*>keys)
    for entry in range(start, stop):
        row_buffer[similarity.indices[entry]] = 0


def sum_sparse_neighbors(ratings, similarity, batch, self_columns, group_bounds,
                         Py_ssize_t n_neighbors, double threshold, out,
                         unsigned char[:, ::1] workspace, float[:, ::1] row_buffers):
    """`group_bounds` delimits queries with the same row. `row_buffers` is zeroed, per thread."""
    cdef Queries queries = make_queries(ratings, batch, self_columns, n_neighbors, threshold, out)
    cdef Csr rows = as_csr(similarity)
    cdef const int64_t* bounds = as_int64_ptr(group_bounds)
    cdef Py_ssize_t group, n_groups = len(group_bounds) - 1
    cdef int n_threads = workspace.shape[0]
    for group in prange(n_groups, nogil=True, num_threads=n_threads, schedule="dynamic",
                        chunksize=4):
        sum_sparse_group(&queries, bounds[group], bounds[group + 1], &rows,
                         &row_buffers[threadid(), 0], &workspace[threadid(), 0])
