"""Rows of item scores: their computation from sparse weights, their blend, and their top n."""

from cython.parallel cimport prange, threadid
from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from arrays cimport Csr, as_csr, as_float_ptr, as_int64_ptr, as_matrix_ptr
from selection cimport TopBuffer, push_range, push_score, write_list
from vector cimport prefetch

include "include/selection_rows.pxi"

cdef enum:
    REVISIT_COST = 8  # of reading a product's cell again, in cells of a vectorized scan

cdef struct Lists:
    Py_ssize_t n_items
    const float* biases  # -inf for a disallowed item
    float max_bias
    Csr excluded
    Py_ssize_t n
    int64_t* indices
    float* scores


cdef Lists make_lists(biases, excluded, indices, scores) except *:
    return Lists(len(biases), as_float_ptr(biases), biases.max(), as_csr(excluded),
                 indices.shape[1], as_int64_ptr(indices.reshape(-1)), as_matrix_ptr(scores))


cdef inline void fill_entries(const Csr* matrix, Py_ssize_t row, float value,
                              float* out) noexcept nogil:
    cdef int64_t entry
    for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
        out[matrix.indices[entry]] = value


cdef int64_t add_sparse_row(const Csr* queries, const Csr* weights, Py_ssize_t row,
                            float* out) noexcept nogil:
    """Compute out += queries[row] @ weights, and return the number of products."""
    cdef const int32_t* indices = weights.indices
    cdef const float* values = weights.values
    cdef int64_t entry, i, stop, n_products = 0, last = queries.indptr[row + 1] - 1
    cdef float factor, a, b, c, d
    for entry in range(queries.indptr[row], last + 1):
        i = weights.indptr[queries.indices[min(entry + 1, last)]]
        prefetch(indices + i)
        prefetch(values + i)
        i, stop = weights.indptr[queries.indices[entry]], weights.indptr[queries.indices[entry] + 1]
        factor = queries.values[entry]
        n_products += stop - i
        while i + 4 <= stop:  # a row's indices are distinct, so loads can precede the stores
            a = out[indices[i]] + factor * values[i]
            b = out[indices[i + 1]] + factor * values[i + 1]
            c = out[indices[i + 2]] + factor * values[i + 2]
            d = out[indices[i + 3]] + factor * values[i + 3]
            out[indices[i]], out[indices[i + 1]], out[indices[i + 2]] = a, b, c
            out[indices[i + 3]] = d
            i += 4
        while i < stop:
            out[indices[i]] += factor * values[i]
            i += 1
    return n_products


def add_sparse_product(queries, weights, float[:, ::1] out, int n_threads):
    """Compute out += queries @ weights."""
    cdef Csr left = as_csr(queries), right = as_csr(weights)
    cdef Py_ssize_t row
    for row in prange(left.n_rows, nogil=True, num_threads=n_threads, schedule="dynamic"):
        add_sparse_row(&left, &right, row, &out[row, 0])


cdef void gather_sparse_row(const Csr* queries, const Csr* weights, const Csr* pairs,
                            Py_ssize_t row, float* sums, float* out) noexcept nogil:
    cdef int64_t entry
    memset(sums, 0, weights.n_columns * sizeof(float))
    add_sparse_row(queries, weights, row, sums)
    for entry in range(pairs.indptr[row], pairs.indptr[row + 1]):
        out[entry] = sums[pairs.indices[entry]]


def gather_sparse_product(queries, weights, pairs, values, float[:, ::1] workspace):
    """Compute queries @ weights at the entries of `pairs`. `workspace` has a row of items."""
    cdef Csr left = as_csr(queries), right = as_csr(weights), entries = as_csr(pairs)
    cdef float* out = as_float_ptr(values)
    cdef Py_ssize_t row
    cdef int n_threads = workspace.shape[0]
    for row in prange(left.n_rows, nogil=True, num_threads=n_threads, schedule="dynamic",
                      chunksize=8):
        gather_sparse_row(&left, &right, &entries, row, &workspace[threadid(), 0], out)


cdef void rank_dense_row(const Lists* lists, Py_ssize_t row, float* scores,
                         uint64_t* keys) noexcept nogil:
    cdef Py_ssize_t i, n = lists.n, n_items = lists.n_items
    cdef const float* biases = lists.biases
    for i in range(n_items):
        scores[i] += biases[i]
    fill_entries(&lists.excluded, row, -INFINITY, scores)
    rank_row(scores, n_items, n, keys, lists.indices + row * n, lists.scores + row * n)
    for i in range(row * n, (row + 1) * n):
        if lists.scores[i] == -INFINITY:
            lists.indices[i] = -1


def rank_dense_rows(float[:, :] block, biases, excluded, indices, scores,
                    unsigned char[:, ::1] workspace):
    """Select from `block` + `biases`. `block` is overwritten; `workspace` has a key per item."""
    cdef Lists lists = make_lists(biases, excluded, indices, scores)
    cdef Py_ssize_t row
    cdef int n_threads = workspace.shape[0]
    for row in prange(block.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        rank_dense_row(&lists, row, &block[row, 0], <uint64_t*>&workspace[threadid(), 0])


cdef bint rank_touched_items(const Lists* lists, const Csr* queries, const Csr* weights,
                             Py_ssize_t row, float* sums, uint64_t* keys) noexcept nogil:
    """Select among the items that have a product, and zero `sums`. False if too few lead."""
    cdef TopBuffer top = TopBuffer(keys, lists.n, 0, max(lists.max_bias, 0) * 1.0001 + FLT_MIN)
    cdef int64_t entry, i
    cdef int32_t item
    cdef float score
    fill_entries(&lists.excluded, row, 0, sums)
    for entry in range(queries.indptr[row], queries.indptr[row + 1]):
        for i in range(weights.indptr[queries.indices[entry]],
                       weights.indptr[queries.indices[entry] + 1]):
            item = weights.indices[i]
            score, sums[item] = sums[item] + lists.biases[item], 0
            if score >= top.threshold:
                push_score(&top, score, item)
    return write_list(&top, lists.indices + row * lists.n, lists.scores + row * lists.n) == lists.n


cdef void rank_sparse_row(const Lists* lists, const Csr* queries, const Csr* weights,
                          Py_ssize_t row, uint64_t* keys) noexcept nogil:
    cdef float* sums = <float*>(keys + lists.n_items + lists.n)  # zeroed between calls
    if add_sparse_row(queries, weights, row, sums) * REVISIT_COST < lists.n_items:
        if rank_touched_items(lists, queries, weights, row, sums, keys):
            return
        add_sparse_row(queries, weights, row, sums)
    rank_dense_row(lists, row, sums, keys)
    memset(sums, 0, lists.n_items * sizeof(float))


def rank_sparse_products(queries, weights, biases, excluded, indices, scores,
                         unsigned char[:, ::1] workspace):
    """Select from queries @ weights + biases. `workspace` has 12 * n_items + 8 * n zero bytes."""
    cdef Csr left = as_csr(queries), right = as_csr(weights)
    cdef Lists lists = make_lists(biases, excluded, indices, scores)
    cdef Py_ssize_t row
    cdef int n_threads = workspace.shape[0]
    for row in prange(left.n_rows, nogil=True, num_threads=n_threads, schedule="dynamic",
                      chunksize=8):
        rank_sparse_row(&lists, &left, &right, row, <uint64_t*>&workspace[threadid(), 0])


cdef void rank_entry_row(const Csr* matrix, Py_ssize_t row, Py_ssize_t n, uint64_t* keys,
                         int64_t* indices, float* scores) noexcept nogil:
    cdef TopBuffer top = TopBuffer(keys, n, 0, -FLT_MAX)
    push_range(&top, matrix.values, matrix.indptr[row], matrix.indptr[row + 1], matrix.indices)
    write_list(&top, indices, scores)


def rank_entries(csr, int64_t[:, ::1] indices, float[:, ::1] scores,
                 unsigned char[:, ::1] workspace):
    """Select among each row's stored values. `workspace` has 2 * n keys for each thread."""
    cdef Csr matrix = as_csr(csr)
    cdef Py_ssize_t row
    cdef int n_threads = workspace.shape[0]
    for row in prange(matrix.n_rows, nogil=True, num_threads=n_threads, schedule="guided"):
        rank_entry_row(&matrix, row, indices.shape[1], <uint64_t*>&workspace[threadid(), 0],
                       &indices[row, 0], &scores[row, 0])


cdef float add_normalized_row(float* scores, const Csr* seen, Py_ssize_t row, float weight,
                              float* saved, float* total) noexcept nogil:
    cdef int64_t entry, start = seen.indptr[row], stop = seen.indptr[row + 1]
    cdef Py_ssize_t item
    cdef float best
    for entry in range(start, stop):
        saved[entry] = scores[seen.indices[entry]]
    fill_entries(seen, row, 0, scores)
    best = find_maximum(scores, seen.n_columns)
    for entry in range(start, stop):
        scores[seen.indices[entry]] = saved[entry]
    weight = weight / best if best > <float>1e-20 else 0
    for item in range(seen.n_columns):
        total[item] += weight * scores[item]
    return weight


def add_normalized_rows(float[:, :] scores, seen, float weight, float[::1] saved,
                        float[:, ::1] total, float[::1] factors, int n_threads):
    """Add to `total` each row of `scores` times a factor: `weight` over its best unseen score.

    `saved` is scratch space with a cell for each entry of `seen`.
    """
    cdef Csr matrix = as_csr(seen)
    cdef float* buffer = as_float_ptr(saved)
    cdef Py_ssize_t row
    for row in prange(matrix.n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        factors[row] = add_normalized_row(&scores[row, 0], &matrix, row, weight, buffer,
                                          &total[row, 0])
