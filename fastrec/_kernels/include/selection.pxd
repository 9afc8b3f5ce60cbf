# Top-n selection, shared by all ranking kernels.
#
# A key is a score mapped to an order-preserving integer, followed by the complement of its index.
# Keys are therefore distinct, ties rank the lower index first, and NaN ranks last.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from arrays cimport real
from vector cimport (LANES, compare_ge, count_lanes, find_lowest_bit, reduce_max, select_max,
                     splat_float, vec)

cdef struct WideKey:
    uint64_t score
    uint64_t index

ctypedef fused Key:
    uint64_t  # for float scores
    WideKey  # for double scores

cdef enum:
    SPAN = 64  # scores per comparison mask
    MAX_INSERTION_LENGTH = 8
    MAX_UNBALANCED_SPLITS = 4  # before quickselect falls back to median of medians


cdef inline uint64_t make_float_key(float score, int32_t index) noexcept nogil:
    cdef uint32_t bits
    score = score + <float>0  # normalizes -0.0 to 0.0
    memcpy(&bits, &score, 4)
    bits ^= <uint32_t>(<int32_t>bits >> 31) | 0x80000000U
    return <uint64_t>(bits if score == score else 0) << 32 | ~<uint32_t>index


cdef inline WideKey make_double_key(double score, int32_t index) noexcept nogil:
    cdef WideKey key
    score = score + 0.0
    memcpy(&key.score, &score, 8)
    key.score ^= <uint64_t>(<int64_t>key.score >> 63) | 0x8000000000000000ULL
    key.score = key.score if score == score else 0
    key.index = ~<uint32_t>index
    return key


cdef inline void set_key(Key* key, double score, int32_t index) noexcept nogil:
    if Key is WideKey:
        key[0] = make_double_key(score, index)
    else:
        key[0] = make_float_key(<float>score, index)


cdef inline int32_t get_index(Key key) noexcept nogil:
    if Key is WideKey:
        return <int32_t>~<uint32_t>key.index
    else:
        return <int32_t>~<uint32_t>key


cdef inline double get_score(Key key) noexcept nogil:
    cdef uint64_t double_bits
    cdef uint32_t float_bits
    cdef double double_score
    cdef float float_score
    if Key is WideKey:
        double_bits = key.score ^ (~<uint64_t>(<int64_t>key.score >> 63) | 0x8000000000000000ULL)
        memcpy(&double_score, &double_bits, 8)
        return double_score
    else:
        float_bits = <uint32_t>(key >> 32)
        float_bits ^= ~<uint32_t>(<int32_t>float_bits >> 31) | 0x80000000U
        memcpy(&float_score, &float_bits, 4)
        return float_score


cdef inline bint is_greater(Key a, Key b) noexcept nogil:
    if Key is WideKey:
        return (a.score > b.score) | ((a.score == b.score) & (a.index > b.index))
    else:
        return a > b


cdef inline void sort_by_insertion(Key* keys, Py_ssize_t length) noexcept nogil:
    # Branchless: each key is compared with every preceding key.
    cdef Py_ssize_t end, index
    cdef Key key, other
    cdef bint is_swapped
    for end in range(1, length):
        key = keys[end]
        for index in range(end):
            other = keys[index]
            is_swapped = is_greater(key, other)
            keys[index] = key if is_swapped else other
            key = other if is_swapped else key
        keys[end] = key


cdef inline Py_ssize_t partition_keys(Key* keys, Py_ssize_t length,
                                      Py_ssize_t pivot_index) noexcept nogil:
    """Move the keys greater than the pivot before it, and return the pivot's new index."""
    cdef Key key, pivot = keys[pivot_index]
    cdef Py_ssize_t index, n_greater = 0
    keys[pivot_index] = keys[length - 1]
    for index in range(length - 1):
        key = keys[index]
        keys[index] = keys[n_greater]
        keys[n_greater] = key
        n_greater += is_greater(key, pivot)
    keys[length - 1] = keys[n_greater]
    keys[n_greater] = pivot
    return n_greater


cdef inline Py_ssize_t find_median_of_three(const Key* keys, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t a = length // 4, b = length // 2, c = length - 1 - length // 4
    cdef bint is_a_greater = is_greater(keys[a], keys[b])
    cdef Py_ssize_t outer = c if is_a_greater == is_greater(keys[a], keys[c]) else a
    return b if is_a_greater == is_greater(keys[b], keys[c]) else outer


cdef inline Py_ssize_t find_median_of_medians(Key* keys, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t group, n_groups = length // 5
    for group in range(n_groups):
        sort_by_insertion(keys + 5 * group, 5)
        keys[group], keys[5 * group + 2] = keys[5 * group + 2], keys[group]
    run_introselect(keys, n_groups, n_groups // 2 + 1, 0)
    return n_groups // 2


cdef inline void run_introselect(Key* keys, Py_ssize_t length, Py_ssize_t n,
                                 int split_budget) noexcept nogil:
    cdef Py_ssize_t pivot, previous_length
    while length > MAX_INSERTION_LENGTH:
        previous_length = length
        pivot = (find_median_of_three(keys, length) if split_budget > 0
                 else find_median_of_medians(keys, length))
        pivot = partition_keys(keys, length, pivot)
        if pivot == n - 1:
            return
        if pivot >= n:
            length = pivot
        else:
            keys, length, n = keys + pivot + 1, length - pivot - 1, n - pivot - 1
        split_budget -= 8 * length > 7 * previous_length
    sort_by_insertion(keys, length)


cdef inline void select_top_keys(Key* keys, Py_ssize_t length, Py_ssize_t n) noexcept nogil:
    """Move the n largest keys to the front, the n-th largest at n - 1. Requires 0 < n <= length.

    O(length) in the worst case: all but MAX_UNBALANCED_SPLITS splits discard 1/8 of the keys.
    """
    run_introselect(keys, length, n, MAX_UNBALANCED_SPLITS)


cdef inline void sort_keys(Key* keys, Py_ssize_t length) noexcept nogil:
    """Sort descending. An unbalanced split is redone at the median, to bound the recursion."""
    cdef Py_ssize_t pivot
    while length > 2 * MAX_INSERTION_LENGTH:
        pivot = partition_keys(keys, length, find_median_of_three(keys, length))
        if min(pivot, length - pivot) < length // 16:
            pivot = length // 2
            select_top_keys(keys, length, pivot + 1)
        sort_keys(keys, pivot)
        keys, length = keys + pivot + 1, length - pivot - 1
    sort_by_insertion(keys, length)


# The n largest keys of a stream, in a buffer of capacity 2 * n. Scores below `threshold` cannot
# be in the top n; it increases whenever the buffer is pruned to n keys.
cdef struct TopBuffer:
    void* keys
    Py_ssize_t n
    Py_ssize_t length
    double threshold


cdef inline void prune_buffer(TopBuffer* top, Key* keys) noexcept nogil:
    if top.length >= top.n:
        select_top_keys(keys, top.length, top.n)
        top.length = top.n
        if get_score(keys[top.n - 1]) > top.threshold:
            top.threshold = get_score(keys[top.n - 1])


cdef inline void push_score(TopBuffer* top, real score, int32_t index) noexcept nogil:
    if real is float:
        (<uint64_t*>top.keys)[top.length] = make_float_key(score, index)
    else:
        (<WideKey*>top.keys)[top.length] = make_double_key(score, index)
    top.length += 1
    if top.length == 2 * top.n:
        if real is float:
            prune_buffer(top, <uint64_t*>top.keys)
        else:
            prune_buffer(top, <WideKey*>top.keys)


cdef inline uint64_t compare_span(const float* scores, const float* thresholds,
                                  Py_ssize_t threshold_stride) noexcept nogil:
    """Return the bit mask of score >= threshold for SPAN scores. A long span saves branches."""
    cdef uint64_t mask = 0
    cdef int i
    for i in range(SPAN // LANES):
        mask |= <uint64_t>compare_ge((<const vec*>scores)[i],
                                     (<const vec*>thresholds)[i * threshold_stride]) << i * LANES
    return mask


cdef inline float find_threshold(const float* scores, Py_ssize_t n_vectors, Py_ssize_t n,
                                 float low) noexcept nogil:
    """Bisect for a threshold >= `low` that retains the top n scores and few others."""
    cdef vec maxima = splat_float(low)
    cdef Py_ssize_t index, count
    cdef float middle, high
    cdef int _iteration
    for index in range(n_vectors):
        maxima = select_max((<const vec*>scores)[index], maxima)
    high = reduce_max(maxima)
    for _iteration in range(8):
        middle, count = (low + high) / 2, 0
        for index in range(n_vectors):
            count += count_lanes(compare_ge((<const vec*>scores)[index], splat_float(middle)))
        low, high = (middle if count >= n else low), (high if count >= n else middle)
        if <size_t>(count - n) <= 2:
            break
    return low


cdef inline void push_range(TopBuffer* top, const real* scores, Py_ssize_t start, Py_ssize_t stop,
                            const int32_t* labels) noexcept nogil:
    """Push each score >= top.threshold, which excludes NaN, with its label or else its index."""
    cdef Py_ssize_t index
    cdef uint64_t mask
    cdef vec threshold
    if real is float:
        while start + SPAN <= stop:
            threshold = splat_float(<float>top.threshold)
            mask = compare_span(scores + start, <float*>&threshold, 0)
            while mask:
                index = start + find_lowest_bit(mask)
                push_score(top, scores[index], labels[index] if labels else <int32_t>index)
                mask &= mask - 1
            start += SPAN
    for index in range(start, stop):
        if scores[index] >= top.threshold:
            push_score(top, scores[index], labels[index] if labels else <int32_t>index)


cdef inline Py_ssize_t sort_buffer(TopBuffer* top, Key* keys) noexcept nogil:
    """Sort the top keys to the front of `keys`, and return their count."""
    prune_buffer(top, keys)
    sort_keys(keys, top.length)
    return top.length


cdef inline Py_ssize_t write_list(TopBuffer* top, int64_t* indices, float* scores) noexcept nogil:
    """Write the top n float scores, padded with -1 and -inf. Return the number without padding."""
    cdef uint64_t* keys = <uint64_t*>top.keys
    cdef Py_ssize_t i, length = sort_buffer(top, keys)
    for i in range(top.n):
        indices[i] = get_index(keys[i]) if i < length else -1
        scores[i] = <float>get_score(keys[i]) if i < length else -INFINITY
    return length
