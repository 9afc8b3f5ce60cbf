"""Weighted counts of the items that follow and precede an item in the users' sequences."""

from cython.parallel cimport prange, threadid
from libc.float cimport FLT_MIN
from libc.stdint cimport int32_t, int64_t, uint64_t

from arrays cimport Csr, as_csr, as_float_ptr, as_int32_ptr
from selection cimport TopBuffer, get_index, get_score, push_score, sort_buffer

cdef struct Problem:
    Csr sequences  # each user's items in time order
    Csr by_item
    const int32_t* offsets  # of each entry of `by_item`, within its user's sequence
    const float* window  # the weight of each distance, from -radius to radius
    Py_ssize_t radius
    const float* item_scales
    Py_ssize_t n


cdef inline void visit_windows(const Problem* problem, Py_ssize_t item, float* sums,
                               TopBuffer* top) noexcept nogil:
    """Add the item's windows to `sums`; or with `top`, move those sums into it."""
    cdef const int32_t* items = problem.sequences.indices
    cdef const int64_t* bounds
    cdef int64_t entry, center, index
    cdef float score
    for entry in range(problem.by_item.indptr[item], problem.by_item.indptr[item + 1]):
        bounds = problem.sequences.indptr + problem.by_item.indices[entry]
        center = bounds[0] + problem.offsets[entry]
        for index in range(max(center - problem.radius, bounds[0]),
                           min(center + problem.radius + 1, bounds[1])):
            if top == NULL:
                sums[items[index]] += problem.window[index - center + problem.radius]
                continue
            score, sums[items[index]] = sums[items[index]] * problem.item_scales[items[index]], 0
            if score >= top.threshold:
                push_score(top, score, items[index])


cdef Py_ssize_t select_row(const Problem* problem, Py_ssize_t item, uint64_t* keys,
                           int32_t* indices, float* values) noexcept nogil:
    cdef TopBuffer top = TopBuffer(keys, problem.n, 0, FLT_MIN)
    cdef float* sums = <float*>(keys + 2 * problem.n)  # zeroed between calls
    cdef Py_ssize_t i
    visit_windows(problem, item, sums, NULL)
    visit_windows(problem, item, sums, &top)
    for i in range(sort_buffer(&top, keys)):
        indices[i], values[i] = get_index(keys[i]), <float>get_score(keys[i])
    return top.length


def select_transitions(sequences, by_item, offsets, window, item_scales, Py_ssize_t first,
                       int32_t[:, ::1] indices, float[:, ::1] values, int64_t[::1] counts,
                       unsigned char[:, ::1] workspace):
    """Write the largest sums of the items from `first` on, and their counts.

    `workspace` has 16 * n + 4 * n_items zero bytes for each thread.
    """
    cdef Problem problem = Problem(as_csr(sequences), as_csr(by_item), as_int32_ptr(offsets),
                                   as_float_ptr(window), len(window) // 2,
                                   as_float_ptr(item_scales), indices.shape[1])
    cdef Py_ssize_t row
    cdef int n_threads = workspace.shape[0]
    for row in prange(counts.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic",
                      chunksize=8):
        counts[row] = select_row(&problem, first + row, <uint64_t*>&workspace[threadid(), 0],
                                 &indices[row, 0], &values[row, 0])
