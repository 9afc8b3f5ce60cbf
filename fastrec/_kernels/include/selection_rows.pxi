# Top-n selection on a dense row.
#
# The top n scores are in the n groups with the largest maxima. One vectorized pass computes the
# maxima, and only those groups are read again, so the cost is independent of the row's order.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from arrays cimport real
from selection cimport (Key, TopBuffer, get_index, get_score, prune_buffer, push_range,
                        select_top_keys, set_key, sort_buffer, sort_keys)
from vector cimport LANES, prefetch, reduce_max, select_max, splat_float, vec

cdef enum:
    MAX_GROUP_SIZE = 64
    MIN_GROUP_SIZE = 16


cdef inline real find_maximum(const real* scores, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t index = 0
    cdef real maximum = -INFINITY
    cdef vec maxima = splat_float(-INFINITY)
    if real is float:
        while index + LANES <= length:
            prefetch(scores + index + 512)
            maxima = select_max((<const vec*>(scores + index))[0], maxima)
            index += LANES
        maximum = reduce_max(maxima)
    while index < length:
        maximum = scores[index] if scores[index] > maximum else maximum
        index += 1
    return maximum


cdef bint rank_by_groups(const real* scores, Py_ssize_t length, Py_ssize_t n,
                         Key* keys) noexcept nogil:
    """Sort the top n into `keys`. Return False if groups are too few or NaN could be selected."""
    cdef Py_ssize_t size = MAX_GROUP_SIZE if length >= 4 * MAX_GROUP_SIZE * n else MIN_GROUP_SIZE
    cdef Py_ssize_t group, start, n_groups = length // size
    cdef Key* groups = keys + 2 * n
    cdef TopBuffer top = TopBuffer(keys, n, 0, 0)
    cdef bint is_pruned = False
    if n_groups < 2 * n:
        return False
    for group in range(n_groups):
        if size == MAX_GROUP_SIZE:  # a constant length lets the compiler unroll
            set_key(groups + group, find_maximum(scores + group * size, MAX_GROUP_SIZE), group)
        else:
            set_key(groups + group, find_maximum(scores + group * size, MIN_GROUP_SIZE), group)
    select_top_keys(groups, n_groups, n)
    top.threshold = get_score(groups[n - 1])
    if top.threshold == -INFINITY:
        return False
    sort_keys(groups, n)
    for group in range(n):
        start = get_index(groups[group]) * size
        if top.length >= n and get_score(groups[group]) <= top.threshold:
            # With ties: once n keys exceed this group's maximum, later groups cannot contribute.
            if not is_pruned:
                prune_buffer(&top, keys)
                is_pruned = True
            if is_selection_final(keys[n - 1], get_score(groups[group]), start):
                break
        push_range(&top, scores, start, start + size, NULL)
    push_range(&top, scores, n_groups * size, length, NULL)
    sort_buffer(&top, keys)
    return True


cdef inline bint is_selection_final(Key last_key, double maximum, Py_ssize_t start) noexcept nogil:
    return (get_score(last_key) > maximum
            or (get_score(last_key) == maximum and get_index(last_key) < start))


cdef void rank_row(const real* scores, Py_ssize_t length, Py_ssize_t n, Key* keys,
                   int64_t* indices, real* values) noexcept nogil:
    cdef Py_ssize_t index
    if not rank_by_groups(scores, length, n, keys):
        for index in range(length):
            set_key(keys + index, scores[index], index)
        select_top_keys(keys, length, n)
        sort_keys(keys, n)
    for index in range(n):
        indices[index] = get_index(keys[index])
        values[index] = scores[indices[index]]
