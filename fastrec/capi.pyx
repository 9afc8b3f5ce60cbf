"""Dispatches the functions of capi.pxd to the kernels of the active instruction set."""

from libc.math cimport NAN
from libc.stdint cimport INT32_MAX

from fastrec import _kernels

ctypedef Py_ssize_t (*TopN)(const float*, Py_ssize_t, Py_ssize_t, int64_t*, float*) noexcept nogil
ctypedef double (*Pearson)(const int32_t*, const float*, Py_ssize_t, const int32_t*, const float*,
                           Py_ssize_t, bint) noexcept nogil
ctypedef double (*SGDPass)(const int32_t*, const int32_t*, const float*, Py_ssize_t, float*, float*,
                           Py_ssize_t, float*, float*, float, float, float) noexcept nogil

cdef TopN top_n_kernel = <TopN><size_t>_kernels.selection.CAPI_ADDRESS
cdef Pearson pearson_kernel = <Pearson><size_t>_kernels.similarity.CAPI_ADDRESS
cdef SGDPass sgd_kernel = <SGDPass><size_t>_kernels.sgd.CAPI_ADDRESS


cdef Py_ssize_t top_n(const float* scores, Py_ssize_t length, Py_ssize_t n, int64_t* indices,
                      float* values) noexcept nogil:
    return top_n_kernel(scores, length, n, indices, values) if length <= INT32_MAX else -1


cdef double pearson(const int32_t* a_users, const float* a_values, Py_ssize_t a_length,
                    const int32_t* b_users, const float* b_values, Py_ssize_t b_length,
                    bint common_raters) noexcept nogil:
    return pearson_kernel(a_users, a_values, a_length, b_users, b_values, b_length, common_raters)


cdef double sgd_pass(const int32_t* users, const int32_t* items, const float* values,
                     Py_ssize_t length, float* user_factors, float* item_factors,
                     Py_ssize_t n_factors, float* user_biases, float* item_biases, float mean,
                     float learning_rate, float regularization) noexcept nogil:
    if n_factors < 0 or n_factors % 16:
        return NAN
    return sgd_kernel(users, items, values, length, user_factors, item_factors, n_factors,
                      user_biases, item_biases, mean, learning_rate, regularization)
