"""Item-item similarities: blocks of rows, and their assembly into a dense or top-n matrix."""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from arrays cimport Csr, as_csr, as_float_ptr, as_int32_ptr, real
from panel cimport PANEL_VECTORS, add_row_product, apply_power
from selection cimport (SPAN, TopBuffer, compare_span, get_index, get_score, prune_buffer,
                        push_range, push_score, sort_keys)
from vector cimport LANES, dvec, find_lowest_bit, prefetch, transpose_vectors, vec

include "include/similarity_rows.pxi"

cdef enum:
    STRIP_WIDTH = SPAN  # columns per parallel task
    MAX_BITMAP_RATIO = 200  # items per selected one, up to which a scan is faster than a sort

PANEL_ROW_BYTES = PANEL_BYTES
MIN_POSITIVE_FLOAT32 = 1.1754943508222875e-38
cdef float INITIAL_THRESHOLD = MIN_POSITIVE_FLOAT32


def get_panel_workspace_bytes(engine):
    cdef Problem problem = make_problem(engine, engine.by_item)
    return partition_workspace(&problem, NULL, NULL)


def compute_dense_rows(engine, queries, const int32_t[::1] rows, const int32_t[::1] self_columns,
                       const int64_t[:, ::1] tasks, real[:, ::1] out,
                       unsigned char[:, ::1] workspace):
    """Fill `out` with `rows`. A task is a panel's first row, and a range of columns."""
    cdef Problem problem = make_problem(engine, queries)
    cdef Py_ssize_t task, first, width = PANEL_BYTES // sizeof(real), n_rows = rows.shape[0]
    cdef int n_threads = workspace.shape[0]
    for task in prange(tasks.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        first = tasks[task, 0]
        compute_panel_rows(&problem, &rows[first], &self_columns[first], min(width, n_rows - first),
                           tasks[task, 1], tasks[task, 2], <char*>&workspace[threadid(), 0],
                           &out[first, 0])


cdef Py_ssize_t write_by_index(TopBuffer* top, int32_t* indices, float* values) noexcept nogil:
    """Write the top entries in ascending index order, as CSR requires. Return their count."""
    cdef uint64_t* keys = <uint64_t*>top.keys
    cdef Py_ssize_t i
    cdef uint64_t key
    if top.length > top.n:
        prune_buffer(top, keys)
    for i in range(top.length):
        keys[i] = keys[i] << 32 | keys[i] >> 32
    sort_keys(keys, top.length)
    for i in range(top.length):
        key = keys[i] << 32 | keys[i] >> 32
        indices[i], values[i] = get_index(key), <float>get_score(key)
    return top.length


cdef Py_ssize_t write_by_bitmap(TopBuffer* top, Py_ssize_t n_words, uint32_t* bitmap, real* cells,
                                int32_t* indices, float* values) noexcept nogil:
    """As write_by_index, without a sort. `bitmap` and `cells` are zeroed between calls."""
    cdef uint64_t* keys = <uint64_t*>top.keys
    cdef Py_ssize_t i, length = 0
    cdef int32_t item
    if top.length > top.n:
        prune_buffer(top, keys)
    for i in range(top.length):
        item = get_index(keys[i])
        bitmap[item >> 5] |= 1U << (item & 31)
        cells[item] = <real>get_score(keys[i])
    for i in range(n_words):
        while bitmap[i]:
            indices[length] = item = <int32_t>(32 * i + find_lowest_bit(bitmap[i]))
            values[length], cells[item] = <float>cells[item], 0
            bitmap[i] &= bitmap[i] - 1
            length += 1
    return length


def get_sparse_workspace_bytes(Py_ssize_t n_items, int n_terms, Py_ssize_t top_n):
    return 16 * top_n + (n_items + 1) * (16 * n_terms + 8 + 4 + 1) + 4


cdef Py_ssize_t compute_sparse_row(const Problem* problem, int32_t query, int32_t self_column,
                                   const int32_t* labels, Py_ssize_t top_n, real* memory,
                                   int32_t* indices, float* values) noexcept nogil:
    cdef Py_ssize_t i, count, capacity = problem.by_item.n_rows + 1
    cdef TopBuffer top = TopBuffer(memory, top_n, 0, INITIAL_THRESHOLD)
    cdef real* sums = <real*>(<uint64_t*>memory + 2 * top_n)
    cdef real* scores = sums + capacity * problem.n_terms
    cdef int32_t* items = <int32_t*>(scores + capacity * (problem.n_terms + 1))
    count = collect_row(problem, query, self_column, sums, items, scores)
    if top_n == 0:
        for i in range(count):
            indices[i], values[i] = labels[items[i]], <float>scores[i]
        return count
    for i in range(count):  # a separate loop, so that the cache misses overlap
        items[i] = labels[items[i]]
    for i in range(count):
        if <float>scores[i] >= top.threshold:
            push_score(&top, <float>scores[i], items[i])
    if capacity < MAX_BITMAP_RATIO * min(top.length, top_n):
        return write_by_bitmap(&top, capacity // 32 + 1, <uint32_t*>(items + capacity), sums,
                               indices, values)
    return write_by_index(&top, indices, values)


def compute_sparse_rows(engine, queries, const int32_t[::1] rows, const int32_t[::1] self_columns,
                        Py_ssize_t top_n, const int64_t[::1] starts, int64_t[::1] counts, indices,
                        values, real[:, ::1] workspace):
    """Write each row's positive similarities at its offset in `starts`.

    With `top_n` > 0, write the `top_n` largest, sorted by index; otherwise all, unsorted.
    """
    cdef Problem problem = make_problem(engine, queries)
    cdef const int32_t* labels = as_int32_ptr(engine.item_order)
    cdef int32_t* out_indices = as_int32_ptr(indices)
    cdef float* out_values = as_float_ptr(values)
    cdef Py_ssize_t row
    cdef int n_threads = workspace.shape[0]
    for row in prange(rows.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic",
                      chunksize=64):
        prefetch_queries(&problem, &rows[row], rows.shape[0] - row)
        counts[row] = compute_sparse_row(&problem, rows[row], self_columns[row], labels, top_n,
                                         &workspace[threadid(), 0], out_indices + starts[row],
                                         out_values + starts[row])


cdef struct ItemBuffers:
    # One TopBuffer per item, as a struct of arrays so that the thresholds are contiguous.
    uint64_t* keys
    int64_t* lengths
    float* thresholds
    Py_ssize_t top_n


cdef inline TopBuffer get_buffer(const ItemBuffers* buffers, Py_ssize_t item) noexcept nogil:
    return TopBuffer(buffers.keys + 2 * buffers.top_n * item, buffers.top_n, buffers.lengths[item],
                     buffers.thresholds[item])


cdef inline void push_neighbor(const ItemBuffers* buffers, Py_ssize_t item, float score,
                               int32_t label) noexcept nogil:
    cdef TopBuffer top = get_buffer(buffers, item)
    push_score(&top, score, label)
    if top.length <= buffers.lengths[item]:  # the buffer was pruned
        buffers.thresholds[item] = <float>top.threshold
    buffers.lengths[item] = top.length


cdef void push_strip(const ItemBuffers* shared, const float* block, Py_ssize_t first,
                     Py_ssize_t n_rows, Py_ssize_t n, const int32_t* labels,
                     Py_ssize_t start) noexcept nogil:
    """Push each of the block's items to the buffers of the higher-numbered items in one strip."""
    cdef ItemBuffers buffers = shared[0]
    cdef Py_ssize_t row, item, stop = min(start + STRIP_WIDTH, n)
    cdef const float* scores
    cdef uint64_t mask
    cdef int32_t label
    for row in range(n_rows):
        scores, label = block + row * n, labels[first + row]
        if row + PREFETCH_DISTANCE < n_rows:
            for item in range(STRIP_WIDTH // 16 + 1):
                prefetch(scores + PREFETCH_DISTANCE * n + start + 16 * item)
        if start > first + row and stop - start == SPAN:
            mask = compare_span(scores + start, buffers.thresholds + start, 1)
            while mask:
                item = start + find_lowest_bit(mask)
                push_neighbor(&buffers, item, scores[item], label)
                mask &= mask - 1
        else:
            for item in range(max(start, first + row + 1), stop):
                if scores[item] >= buffers.thresholds[item]:
                    push_neighbor(&buffers, item, scores[item], label)


cdef Py_ssize_t finalize_buffer(const ItemBuffers* buffers, Py_ssize_t item, const float* scores,
                                Py_ssize_t n, const int32_t* labels, int32_t* indices,
                                float* values) noexcept nogil:
    cdef TopBuffer top = get_buffer(buffers, item)
    push_range(&top, scores, item + 1, n, labels)
    return write_by_index(&top, indices, values)


def update_top_lists(const float[:, ::1] block, Py_ssize_t first, const int32_t[::1] labels,
                     uint64_t[:, ::1] keys, int64_t[::1] lengths, float[::1] thresholds,
                     int32_t[:, ::1] indices, float[:, ::1] values, int64_t[::1] counts,
                     int n_threads):
    """Push the upper triangle's next block to the buffers, and write the block's rows."""
    cdef ItemBuffers buffers = ItemBuffers(&keys[0, 0], &lengths[0], &thresholds[0],
                                           indices.shape[1])
    cdef Py_ssize_t strip, row, label, n = block.shape[1], n_rows = block.shape[0]
    with nogil:
        for strip in prange((n - first + STRIP_WIDTH - 1) // STRIP_WIDTH, num_threads=n_threads,
                            schedule="dynamic", chunksize=2):
            push_strip(&buffers, &block[0, 0], first, n_rows, n, &labels[0],
                       first + strip * STRIP_WIDTH)
        for row in prange(n_rows, num_threads=n_threads, schedule="dynamic", chunksize=4):
            label = labels[first + row]
            counts[label] = finalize_buffer(&buffers, first + row, &block[row, 0], n, &labels[0],
                                            &indices[label, 0], &values[label, 0])


cdef void mirror_strip(const real* block, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t n,
                       const int32_t* labels, Py_ssize_t start, real* out) noexcept nogil:
    cdef Py_ssize_t row, item
    cdef real* target
    for item in range(start, min(start + STRIP_WIDTH, n)):
        target = out + labels[item] * n + first
        for row in range(min(n_rows, item - first)):
            target[row] = block[row * n + item]


cdef void relabel_row(const real* row, Py_ssize_t n, const int32_t* ranks,
                      real* out) noexcept nogil:
    cdef Py_ssize_t item
    for item in range(n):
        out[item] = row[ranks[item]]


cdef void finalize_row(real* row, Py_ssize_t item, Py_ssize_t n, const int32_t* ranks,
                       real* out) noexcept nogil:
    memcpy(row, out, item * sizeof(real))
    relabel_row(row, n, ranks, out)


def scatter_block(real[:, ::1] block, Py_ssize_t first, const int32_t[::1] labels,
                  const int32_t[::1] ranks, real[:, ::1] out, int n_threads):
    """Mirror the upper triangle's next block into `out`, and write its rows in label order."""
    cdef Py_ssize_t strip, row, n = block.shape[1], n_rows = block.shape[0]
    with nogil:
        for strip in prange((n - first + STRIP_WIDTH - 1) // STRIP_WIDTH, num_threads=n_threads,
                            schedule="dynamic", chunksize=2):
            mirror_strip(&block[0, 0], first, n_rows, n, &labels[0], first + strip * STRIP_WIDTH,
                         &out[0, 0])
        for row in prange(n_rows, num_threads=n_threads, schedule="static"):
            finalize_row(&block[row, 0], first + row, n, &ranks[0], &out[labels[first + row], 0])


def relabel_columns(const real[:, ::1] block, const int32_t[::1] ranks, real[:, ::1] out,
                    int n_threads):
    cdef Py_ssize_t row
    for row in prange(block.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        relabel_row(&block[row, 0], block.shape[1], &ranks[0], &out[row, 0])


cdef double compute_pearson(const int32_t* a_users, const float* a_values, Py_ssize_t a_length,
                            const int32_t* b_users, const float* b_values, Py_ssize_t b_length,
                            bint common_raters) noexcept nogil:
    cdef double sums[6]
    cdef double a_mean = 0, b_mean = 0, norms = 1
    cdef Py_ssize_t a = 0, b = 0
    cdef int term
    cdef Problem problem
    problem.min_support, problem.shrinkage = 1, 0
    memset(sums, 0, sizeof(sums))
    if not common_raters:
        norms = (compute_centered_norm(a_values, a_length, &a_mean)
                 * compute_centered_norm(b_values, b_length, &b_mean))
    while a < a_length and b < b_length:
        if a_users[a] == b_users[b]:
            for term in range(6):
                sums[term] += (apply_power(a_values[a] - a_mean, LEFT_POWER[term])
                               * apply_power(b_values[b] - b_mean, RIGHT_POWER[term]))
        a, b = a + (a_users[a] <= b_users[b]), b + (b_users[b] <= a_users[a])
    sums[PRODUCTS] = sums[PRODUCTS] / norms if norms > 0 else 0
    return compute_similarity(&problem, PEARSON if common_raters else UNIT_DOT, True, &sums[0], 1)


cdef double compute_centered_norm(const float* values, Py_ssize_t length,
                                  double* mean) noexcept nogil:
    """Store the mean in `mean`, and return the L2 norm of the centered values."""
    cdef double total = 0, squares = 0
    cdef Py_ssize_t i
    for i in range(length):
        total += values[i]
    mean[0] = total / max(length, 1)
    for i in range(length):
        squares += (values[i] - mean[0]) * (values[i] - mean[0])
    return sqrt(squares)


CAPI_ADDRESS = <size_t>&compute_pearson
