# cython: language_level=3
"""A third-party extension that calls fastrec's C-level API without the GIL."""

from libc.stdint cimport int32_t, int64_t

from fastrec.capi cimport pearson, sgd_pass, top_n


def call_top_n(const float[::1] scores, int64_t[::1] indices, float[::1] values):
    cdef Py_ssize_t count
    with nogil:
        count = top_n(&scores[0], scores.shape[0], indices.shape[0], &indices[0], &values[0])
    return count


def call_pearson(const int32_t[::1] a_users, const float[::1] a_values,
                 const int32_t[::1] b_users, const float[::1] b_values, bint common_raters):
    cdef double similarity
    with nogil:
        similarity = pearson(&a_users[0], &a_values[0], a_users.shape[0],
                             &b_users[0], &b_values[0], b_users.shape[0], common_raters)
    return similarity


def call_sgd_pass(const int32_t[::1] users, const int32_t[::1] items, const float[::1] values,
                  float[:, ::1] user_factors, float[:, ::1] item_factors, float[::1] user_biases,
                  float[::1] item_biases, float mean, float learning_rate, float regularization):
    cdef double loss
    with nogil:
        loss = sgd_pass(&users[0], &items[0], &values[0], values.shape[0], &user_factors[0, 0],
                        &item_factors[0, 0], user_factors.shape[1], &user_biases[0],
                        &item_biases[0], mean, learning_rate, regularization)
    return loss
