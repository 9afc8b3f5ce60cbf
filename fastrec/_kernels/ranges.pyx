"""The lowest and the highest value of each chunk of an array."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

ctypedef fused Word:
    int32_t
    int64_t


cdef inline Word convert_key(Word bits, Word mask) noexcept nogil:
    """With the mask of a float's magnitude, its bits sort as it does. This is its own inverse."""
    return bits ^ (mask if bits < 0 else 0)


cdef void scan_chunk(const Word* values, Py_ssize_t length, Word mask, Word* out) noexcept nogil:
    cdef Word key, low = convert_key(values[0], mask), high = low
    cdef Py_ssize_t index
    for index in range(length):
        key = convert_key(values[index], mask)
        low, high = min(low, key), max(high, key)
    out[0], out[1] = convert_key(low, mask), convert_key(high, mask)


def find_extremes(const Word[::1] values, Word mask, Word[:, ::1] out):
    """Fill a row of `out` on each thread. A NaN is the lowest or the highest value."""
    cdef Py_ssize_t chunk, start, length = values.shape[0]
    cdef int n_threads = out.shape[0]
    for chunk in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        start = length * chunk // n_threads
        scan_chunk(&values[start], length * (chunk + 1) // n_threads - start, mask, &out[chunk, 0])
