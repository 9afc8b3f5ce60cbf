"""Encoding of integer ids through a direct-address table or a hash table."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint64_t

ctypedef fused Integer:
    int32_t
    int64_t


def flag_present_values(const int64_t[::1] values, int64_t minimum, int32_t[::1] table,
                        int n_threads):
    """Threads may store the same flag. Testing it first keeps its cache line shared."""
    cdef Py_ssize_t index
    for index in prange(values.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        if not table[values[index] - minimum]:
            table[values[index] - minimum] = 1


def look_up_codes(const Integer[::1] values, int64_t minimum, const int32_t[::1] table,
                  int32_t[::1] out, int n_threads):
    cdef Py_ssize_t index
    for index in prange(values.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        out[index] = table[values[index] - minimum]


cdef inline uint64_t compute_hash(uint64_t value) noexcept nogil:
    value = (value ^ (value >> 32)) * 0x9E3779B97F4A7C15ULL
    return (value ^ (value >> 29)) * 0xBF58476D1CE4E5B9ULL >> 32


def factorize_in_order(const int64_t[::1] values, int32_t[::1] table, int64_t[::1] uniques,
                       int32_t[::1] out):
    """Return the number of unique values, or -1 if `uniques` overflows.

    `table` must be filled with -1. Its length is a power of two greater than len(uniques).
    """
    cdef Py_ssize_t index, count = 0
    cdef uint64_t slot, mask = table.shape[0] - 1
    with nogil:
        for index in range(values.shape[0]):
            slot = compute_hash(values[index]) & mask
            while table[slot] >= 0 and uniques[table[slot]] != values[index]:
                slot = (slot + 1) & mask
            if table[slot] < 0:
                if count == uniques.shape[0]:
                    count = -1
                    break
                table[slot] = count
                uniques[count] = values[index]
                count += 1
            out[index] = table[slot]
    return count
