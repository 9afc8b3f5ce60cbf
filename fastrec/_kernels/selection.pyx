"""Top-n selection on each row of a dense array."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc

from arrays cimport real
from selection cimport WideKey, run_introselect

include "include/selection_rows.pxi"


def top_n(const real[:, ::1] scores, int64_t[:, ::1] indices, real[:, ::1] values,
          unsigned char[:, ::1] workspace):
    """`workspace` has one row per thread, with capacity for one key per score."""
    cdef Py_ssize_t row, length = scores.shape[1], n = indices.shape[1]
    cdef int n_threads = workspace.shape[0]
    for row in prange(scores.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        if real is float:
            rank_row(&scores[row, 0], length, n, <uint64_t*>&workspace[threadid(), 0],
                     &indices[row, 0], &values[row, 0])
        else:
            rank_row(&scores[row, 0], length, n, <WideKey*>&workspace[threadid(), 0],
                     &indices[row, 0], &values[row, 0])


def select_by_median_of_medians(uint64_t[::1] keys, Py_ssize_t n):
    """Test hook: run only the median-of-medians fallback, which typical data rarely triggers."""
    run_introselect(&keys[0], keys.shape[0], n, 0)


cdef Py_ssize_t select_top_n(const float* scores, Py_ssize_t length, Py_ssize_t n, int64_t* indices,
                             float* values) noexcept nogil:
    n = min(n, length)
    if n <= 0:
        return 0
    cdef uint64_t* keys = <uint64_t*>malloc(length * sizeof(uint64_t))
    if not keys:
        return -1
    rank_row(scores, length, n, keys, indices, values)
    free(keys)
    return n


CAPI_ADDRESS = <size_t>&select_top_n
