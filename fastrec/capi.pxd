# fastrec's kernels for other Cython code: `from fastrec.capi cimport top_n`.
#
# No linking is needed: the functions are resolved when your module is imported, for the active
# instruction set. They do not need the GIL, start threads, or validate pointers or indices.

from libc.stdint cimport int32_t, int64_t


# Write the top n scores and their indices, in descending order, ties by lower index, NaN last.
# Returns the number written, min(n, length), or -1 if allocation fails or length >= 2^31.
cdef Py_ssize_t top_n(const float* scores, Py_ssize_t length, Py_ssize_t n, int64_t* indices,
                      float* values) noexcept nogil

# The Pearson similarity of two items, each as strictly increasing user indices and their ratings.
# `common_raters` is as in `kernels.pearson_similarity`. A zero norm gives 0.
cdef double pearson(const int32_t* a_users, const float* a_values, Py_ssize_t a_length,
                    const int32_t* b_users, const float* b_values, Py_ssize_t b_length,
                    bint common_raters) noexcept nogil

# One in-place pass of standard SGD over the ratings, in input order and without rescaling.
# Factors are C-contiguous. Pad n_factors to a multiple of 16 with zero columns, which stay zero.
# Returns the sum of squared errors, or NaN without any update if n_factors is invalid.
cdef double sgd_pass(const int32_t* users, const int32_t* items, const float* values,
                     Py_ssize_t length, float* user_factors, float* item_factors,
                     Py_ssize_t n_factors, float* user_biases, float* item_biases, float mean,
                     float learning_rate, float regularization) noexcept nogil
