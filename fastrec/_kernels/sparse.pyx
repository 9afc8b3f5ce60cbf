"""Counting sorts that build and transpose CSR matrices, and reductions over their entries.

A sort splits its input into chunks. Each chunk counts its keys into its own row of `cursors`, so
the chunks write to disjoint ranges and the sort is stable.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from arrays cimport (Csr, as_csr, as_double_ptr, as_float_ptr, as_int32_ptr, as_int64_ptr,
                     sum_gathered)
from vector cimport find_lowest_bit, prefetch

cdef enum:
    PREFETCH_DISTANCE = 12
    PAGE_ENTRIES = 1024

cdef struct CountingSort:
    Csr source
    const int32_t* labels  # output index per entry; if NULL, the row's position in row_order
    const int32_t* row_order
    int32_t* indices
    float* values


cdef void count_chunk(const CountingSort* sort, int64_t first, int64_t last,
                      int64_t* counts) noexcept nogil:
    cdef const int64_t* row
    cdef int64_t position
    for position in range(first, last):
        row = sort.source.indptr + sort.row_order[position]
        count_keys(sort.source.indices, row[0], row[1], counts)


cdef void touch_pages(const CountingSort* sort, int64_t chunk, int64_t n_chunks) noexcept nogil:
    """Fault in a share of the output. The scatter's threads would all wait for the same pages."""
    cdef int64_t page, n_pages = sort.source.indptr[sort.source.n_rows] // PAGE_ENTRIES
    for page in range(n_pages * chunk // n_chunks, n_pages * (chunk + 1) // n_chunks):
        sort.indices[page * PAGE_ENTRIES], sort.values[page * PAGE_ENTRIES] = 0, 0


cdef void scatter_chunk(const CountingSort* sort, int64_t first, int64_t last,
                        int64_t* cursor) noexcept nogil:
    cdef int64_t position, entry, stop, target
    cdef const int32_t* keys = sort.source.indices
    cdef const int32_t* labels = sort.labels
    # Copied as int32, so that every bit pattern is preserved.
    cdef const int32_t* values = <const int32_t*>sort.source.values
    cdef int32_t* out_values = <int32_t*>sort.values
    cdef int32_t* out_indices = sort.indices
    for position in range(first, last):
        stop = sort.source.indptr[sort.row_order[position] + 1]
        for entry in range(sort.source.indptr[sort.row_order[position]], stop):
            if entry + PREFETCH_DISTANCE < stop:
                target = cursor[keys[entry + PREFETCH_DISTANCE]]
                prefetch(out_indices + target)
                prefetch(out_values + target)
            target = cursor[keys[entry]]
            cursor[keys[entry]] = target + 1
            out_indices[target] = labels[entry] if labels else <int32_t>position
            out_values[target] = values[entry]


cdef inline int64_t assign_offsets(int64_t* counts, Py_ssize_t n_chunks,
                                   Py_ssize_t stride) noexcept nogil:
    """Replace one key's count in each chunk by the chunk's offset, and return their total."""
    cdef int64_t total = 0
    cdef Py_ssize_t chunk
    for chunk in range(n_chunks):
        counts[chunk * stride], total = total, total + counts[chunk * stride]
    return total


def sort_by_column(source, labels, row_order, key_order, const int64_t[::1] bounds,
                   int64_t[:, ::1] cursors, out, int n_threads):
    """Fill `out` with one row per column of `source`, in the order of `key_order`."""
    cdef CountingSort sort
    sort.source, sort.labels, sort.row_order = as_csr(source), as_int32_ptr(labels), as_int32_ptr(
        row_order)
    sort.indices, sort.values = as_int32_ptr(out.indices), as_float_ptr(out.values)
    cdef int64_t* indptr = as_int64_ptr(out.indptr)
    cdef const int32_t* order = as_int32_ptr(key_order)
    cdef Py_ssize_t chunk, row, n_chunks = cursors.shape[0]
    with nogil:
        for chunk in prange(n_chunks, num_threads=n_threads, schedule="static"):
            count_chunk(&sort, bounds[chunk], bounds[chunk + 1], &cursors[chunk, 0])
            touch_pages(&sort, chunk, n_chunks)
        indptr[0] = 0
        for row in prange(sort.source.n_columns, num_threads=n_threads, schedule="static"):
            indptr[row + 1] = assign_offsets(&cursors[0, order[row] if order else row], n_chunks,
                                             cursors.shape[1])
        for row in range(sort.source.n_columns):
            indptr[row + 1] += indptr[row]
        for chunk in prange(n_chunks, num_threads=n_threads, schedule="static"):
            for row in range(sort.source.n_columns):
                cursors[chunk, order[row] if order else row] += indptr[row]
            scatter_chunk(&sort, bounds[chunk], bounds[chunk + 1], &cursors[chunk, 0])


cdef int is_row_unsorted(const Csr* matrix, Py_ssize_t row) noexcept nogil:
    cdef int64_t entry, start = matrix.indptr[row], stop = matrix.indptr[row + 1]
    cdef const int32_t* indices = matrix.indices
    cdef int is_unsorted = 0
    if start == stop:
        return 0
    for entry in range(start + 1, stop):
        is_unsorted |= indices[entry] <= indices[entry - 1]
    return is_unsorted | (indices[start] < 0) | (indices[stop - 1] >= matrix.n_columns)


def flag_unsorted_rows(csr, unsigned char[::1] flags, int n_threads):
    """Flag the rows whose indices are not strictly increasing within [0, n_columns)."""
    cdef Csr matrix = as_csr(csr)
    cdef Py_ssize_t row
    for row in prange(matrix.n_rows, nogil=True, num_threads=n_threads, schedule="guided"):
        flags[row] = is_row_unsorted(&matrix, row)


cdef inline Py_ssize_t get_chunk_rows(const Csr* matrix) noexcept nogil:
    """Chunks are small, because the rows may be sorted by length."""
    return matrix.n_rows // 1024 + 1


cdef inline double center_entry(const Csr* matrix, int64_t entry, const double* column_shifts,
                                double row_shift) noexcept nogil:
    return (matrix.values[entry] - row_shift
            - (column_shifts[matrix.indices[entry]] if column_shifts else 0))


cdef void sum_row(const Csr* matrix, Py_ssize_t row, const double* column_shifts, double row_shift,
                  double* sums, double* squares) noexcept nogil:
    cdef int64_t entry = matrix.indptr[row], stop = matrix.indptr[row + 1]
    cdef double first, second, total = 0, square_sum = 0
    while entry + 1 < stop:  # unrolled by 2 to shorten the dependency chain
        first = center_entry(matrix, entry, column_shifts, row_shift)
        second = center_entry(matrix, entry + 1, column_shifts, row_shift)
        total += first + second
        square_sum += first * first + second * second
        entry += 2
    first = center_entry(matrix, entry, column_shifts, row_shift) if entry < stop else 0
    sums[row], squares[row] = total + first, square_sum + first * first


def compute_row_moments(csr, row_offsets, column_offsets, sums, squares, int n_threads):
    cdef Csr matrix = as_csr(csr)
    cdef const double* row_shifts = as_double_ptr(row_offsets)
    cdef const double* column_shifts = as_double_ptr(column_offsets)
    cdef double* out_sums = as_double_ptr(sums)
    cdef double* out_squares = as_double_ptr(squares)
    cdef Py_ssize_t row
    for row in prange(matrix.n_rows, nogil=True, num_threads=n_threads, schedule="dynamic",
                      chunksize=get_chunk_rows(&matrix)):
        sum_row(&matrix, row, column_shifts, row_shifts[row] if row_shifts else 0, out_sums,
                out_squares)


def sum_gathered_columns(csr, column_values, double[::1] sums, int n_threads):
    cdef Csr matrix = as_csr(csr)
    cdef const double* values = as_double_ptr(column_values)
    cdef Py_ssize_t row
    for row in prange(matrix.n_rows, nogil=True, num_threads=n_threads, schedule="static",
                      chunksize=64):
        sums[row] = sum_gathered(&matrix, row, values)


cdef void center_row(const Csr* matrix, Py_ssize_t row, const double* column_shifts,
                     double row_shift, double scale, float* out) noexcept nogil:
    cdef int64_t entry
    for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
        out[entry] = <float>(center_entry(matrix, entry, column_shifts, row_shift) * scale)


def subtract_offsets(csr, row_offsets, column_offsets, row_scales, values, int n_threads):
    cdef Csr matrix = as_csr(csr)
    cdef const double* row_shifts = as_double_ptr(row_offsets)
    cdef const double* column_shifts = as_double_ptr(column_offsets)
    cdef const double* scales = as_double_ptr(row_scales)
    cdef float* out = as_float_ptr(values)
    cdef Py_ssize_t row
    for row in prange(matrix.n_rows, nogil=True, num_threads=n_threads, schedule="dynamic",
                      chunksize=get_chunk_rows(&matrix)):
        center_row(&matrix, row, column_shifts, row_shifts[row] if row_shifts else 0,
                   scales[row] if scales else 1, out)


cdef void count_keys(const int32_t* keys, Py_ssize_t start, Py_ssize_t stop,
                     int64_t* counts) noexcept nogil:
    cdef Py_ssize_t entry
    for entry in range(start, stop):
        counts[keys[entry]] += 1


def count_columns(indices, int64_t[:, ::1] counts):
    """Each thread counts a chunk of `indices` into its row of `counts`."""
    cdef const int32_t* keys = as_int32_ptr(indices)
    cdef Py_ssize_t chunk, length = len(indices)
    cdef int n_threads = counts.shape[0]
    for chunk in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        count_keys(keys, length * chunk // n_threads, length * (chunk + 1) // n_threads,
                   &counts[chunk, 0])


def pack_rows(const int64_t[::1] starts, const int64_t[::1] indptr, indices, values, packed_indices,
              packed_values, int n_threads):
    """Copy non-contiguous rows, which begin at `starts`, into CSR arrays."""
    cdef const int32_t* source_indices = as_int32_ptr(indices)
    cdef const float* source_values = as_float_ptr(values)
    cdef int32_t* out_indices = as_int32_ptr(packed_indices)
    cdef float* out_values = as_float_ptr(packed_values)
    cdef Py_ssize_t row, size
    for row in prange(indptr.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="guided"):
        size = 4 * (indptr[row + 1] - indptr[row])
        memcpy(out_indices + indptr[row], source_indices + starts[row], size)
        memcpy(out_values + indptr[row], source_values + starts[row], size)


cdef inline int64_t find_lower_bound(const int32_t* indices, int64_t low, int64_t length,
                                     int32_t column) noexcept nogil:
    while length > 1:  # without a branch on the data, which would be mispredicted
        low += (indices[low + length // 2 - 1] < column) * (length // 2)
        length -= length // 2
    return low + 1 if length > 0 and indices[low] < column else low


def locate_pairs(csr, const int32_t[::1] rows, const int32_t[::1] columns, int64_t[::1] offsets,
                 unsigned char[::1] is_stored, int n_threads):
    """Find each pair's lower bound in its sorted row."""
    cdef const int64_t* indptr = as_int64_ptr(csr.indptr)
    cdef const int32_t* indices = as_int32_ptr(csr.indices)
    cdef Py_ssize_t pair
    cdef int64_t start, stop, offset
    for pair in prange(rows.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        start, stop = indptr[rows[pair]], indptr[rows[pair] + 1]
        offset = find_lower_bound(indices, start, stop - start, columns[pair])
        offsets[pair], is_stored[pair] = offset, offset < stop and indices[offset] == columns[pair]


cdef void flag_changed_row(const Csr* matrix, const Csr* previous, Py_ssize_t row,
                           unsigned char* flags) noexcept nogil:
    cdef int64_t entry, old = previous.indptr[row], old_stop = previous.indptr[row + 1]
    cdef const int32_t* indices = matrix.indices
    cdef const int32_t* old_indices = previous.indices
    cdef const float* values = matrix.values
    cdef const float* old_values = previous.values
    for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
        flags[entry] = True
        if old < old_stop and old_indices[old] == indices[entry]:
            flags[entry] = old_values[old] != values[entry]
            old += 1


def flag_changed_entries(csr, previous_csr, unsigned char[::1] flags, int n_threads):
    """Flag each entry that `previous_csr`, whose pairs are a subset, lacks or differs in."""
    cdef Csr matrix = as_csr(csr), previous = as_csr(previous_csr)
    cdef Py_ssize_t row
    for row in prange(matrix.n_rows, nogil=True, num_threads=n_threads, schedule="guided"):
        flag_changed_row(&matrix, &previous, row, &flags[0])


cdef int64_t sort_distinct(int32_t* indices, int64_t length, uint64_t* bitmap) noexcept nogil:
    """Return the number of distinct indices. `bitmap` is zeroed between calls."""
    cdef int64_t i, count = 0, first = INT32_MAX, last = -1
    cdef uint64_t bits
    for i in range(length):
        bitmap[indices[i] >> 6] |= 1ULL << (indices[i] & 63)
        first, last = min(first, indices[i] >> 6), max(last, indices[i] >> 6)
    for i in range(first, last + 1):
        bits, bitmap[i] = bitmap[i], 0
        while bits:
            indices[count] = <int32_t>(64 * i + find_lowest_bit(bits))
            bits, count = bits & (bits - 1), count + 1
    return count


def sort_distinct_rows(const int64_t[::1] indptr, indices, int64_t[::1] counts,
                       uint64_t[:, ::1] bitmaps):
    """Move each row's distinct indices to its start, in ascending order."""
    cdef int32_t* rows = as_int32_ptr(indices)
    cdef Py_ssize_t row
    cdef int n_threads = bitmaps.shape[0]
    for row in prange(counts.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        counts[row] = sort_distinct(rows + indptr[row], indptr[row + 1] - indptr[row],
                                    &bitmaps[threadid(), 0])


cdef void join_row(const Csr* left, const Csr* right, Py_ssize_t row, int32_t* indices,
                   float* values) noexcept nogil:
    cdef int64_t a = left.indptr[row], b = right.indptr[row]
    cdef int64_t a_stop = left.indptr[row + 1], b_stop = right.indptr[row + 1]
    while b < b_stop:
        while a < a_stop and left.indices[a] < right.indices[b]:
            indices[a + b], values[a + b] = left.indices[a], left.values[a]
            a += 1
        indices[a + b], values[a + b] = right.indices[b], right.values[b]
        b += 1
    if a < a_stop:
        memcpy(indices + a + b, left.indices + a, 4 * (a_stop - a))
        memcpy(values + a + b, left.values + a, 4 * (a_stop - a))


def join_rows(left_csr, right_csr, indices, values, int n_threads):
    cdef Csr left = as_csr(left_csr), right = as_csr(right_csr)
    cdef int32_t* out_indices = as_int32_ptr(indices)
    cdef float* out_values = as_float_ptr(values)
    cdef Py_ssize_t row
    for row in prange(left.n_rows, nogil=True, num_threads=n_threads, schedule="guided"):
        join_row(&left, &right, row, out_indices, out_values)
