# Pointers to array data, checked for dtype and contiguity. None maps to NULL.
# The pointers are borrowed: the caller must keep each array alive.

cimport cython
from libc.stdint cimport int32_t, int64_t

ctypedef fused real:
    float
    double

cdef struct Csr:
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    const int64_t* indptr
    const int32_t* indices
    const float* values


cdef inline float* as_float_ptr(const float[::1] array):
    with cython.boundscheck(False):
        return NULL if array is None else <float*>&array[0]


cdef inline float* as_matrix_ptr(const float[:, ::1] array):
    with cython.boundscheck(False):
        return NULL if array is None else <float*>&array[0, 0]


cdef inline double* as_double_ptr(const double[::1] array):
    with cython.boundscheck(False):
        return NULL if array is None else <double*>&array[0]


cdef inline int32_t* as_int32_ptr(const int32_t[::1] array):
    with cython.boundscheck(False):
        return NULL if array is None else <int32_t*>&array[0]


cdef inline int64_t* as_int64_ptr(const int64_t[::1] array):
    with cython.boundscheck(False):
        return NULL if array is None else <int64_t*>&array[0]


cdef inline Csr as_csr(object csr) except *:
    return Csr(len(csr.indptr) - 1, csr.n_columns, as_int64_ptr(csr.indptr),
               as_int32_ptr(csr.indices), as_float_ptr(csr.values))


cdef inline double sum_gathered(const Csr* matrix, Py_ssize_t row,
                                const double* column_values) noexcept nogil:
    cdef const int32_t* column = matrix.indices + matrix.indptr[row]
    cdef const int32_t* stop = matrix.indices + matrix.indptr[row + 1]
    cdef double total = 0
    while stop - column >= 4:
        total += ((column_values[column[0]] + column_values[column[1]])
                  + (column_values[column[2]] + column_values[column[3]]))
        column += 4
    while column < stop:
        total += column_values[column[0]]
        column += 1
    return total
