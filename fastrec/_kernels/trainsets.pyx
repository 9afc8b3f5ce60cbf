"""Converts a trainset's lists of (column, value) tuples to CSR."""

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongAndOverflow
from libc.float cimport FLT_MAX
from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, int64_t

from vector cimport prefetch

cdef enum:
    PREFETCH_DISTANCE = 16  # the tuples are scattered over the heap


cdef inline void prefetch_pair(list pairs, Py_ssize_t index) noexcept:
    if index < len(pairs):
        prefetch(PyList_GET_ITEM(pairs, index))


cdef double read_row(list pairs, long n_columns, int32_t* indices, float* values) except? -1:
    """Return the sum of the values, or NaN at an invalid pair.

    The caller must lock `pairs`. Nothing here may block or run Python code, which would release
    the lock.
    """
    cdef Py_ssize_t index
    cdef long column
    cdef int overflow
    cdef double value, total = 0
    for index in range(PREFETCH_DISTANCE):
        prefetch_pair(pairs, index)
    for index in range(len(pairs)):
        prefetch_pair(pairs, index + PREFETCH_DISTANCE)
        pair = <object>PyList_GET_ITEM(pairs, index)
        if type(pair) is not tuple or len(<tuple>pair) != 2:
            return NAN
        inner_id, rating = <tuple>pair
        if type(inner_id) is not int or type(rating) is not float:
            return NAN
        column, value = PyLong_AsLongAndOverflow(inner_id, &overflow), PyFloat_AS_DOUBLE(rating)
        if not (0 <= column < n_columns and fabs(value) <= FLT_MAX):
            return NAN
        indices[index], values[index] = <int32_t>column, <float>value
        total += value
    return total


@cython.boundscheck(True)
def read_rows(list rows, long n_columns, const int64_t[::1] indptr, int32_t[::1] indices,
              float[::1] values):
    """Fill `indices` and `values`, and return the sum of the values.

    The sum is NaN unless each row is a list of (int, finite float) tuples whose length matches
    `indptr`. Another thread may have changed a row since `indptr` was computed.
    """
    cdef Py_ssize_t row, start
    cdef double total = 0
    for row in range(indptr.shape[0] - 1):
        pairs, start = rows[row], indptr[row]
        with cython.critical_section(pairs):
            if type(pairs) is not list or len(<list>pairs) != indptr[row + 1] - start:
                return NAN
            if pairs:
                total += read_row(pairs, n_columns, &indices[start], &values[start])
    return total
