"""Reads an Arrow C stream into NumPy arrays, with each string replaced by a dictionary code.

The structs are those of Arrow's C data interface, whose ABI is frozen.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

from vector cimport prefetch

import numpy as np


class StreamError(RuntimeError):
    """The stream's producer failed, or a line is not plain."""


cdef enum:
    BLOCK_ROWS = 64  # whose slots are prefetched together

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowArrayStream:
    void* get_schema
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void* release
    void* private_data

cdef struct Slot:
    # Up to 16 bytes, these and `size` determine the string. Past that, `head` is a hash.
    uint64_t head, tail
    int32_t size  # the string's length plus 1; 0 in a free slot
    int32_t code


cdef inline uint32_t load_word(const uint8_t* text) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, text, 4)
    return word


cdef inline Slot build_key(const uint8_t* text, int32_t length) noexcept nogil:
    cdef Slot key = Slot(0, 0, length + 1, 0)
    cdef uint64_t word
    cdef int32_t offset = 8
    if length >= 8:
        memcpy(&key.head, text, 8)
        memcpy(&key.tail, text + length - 8, 8)
        while offset < length - 8:
            memcpy(&word, text + offset, 8)
            key.head = (key.head ^ key.head >> 29) * 0xD1342543DE82EF95ULL + word
            offset += 8
    elif length >= 4:
        key.head, key.tail = load_word(text), load_word(text + length - 4)
    elif length:
        key.head = text[0] | text[length >> 1] << 8 | text[length - 1] << 16
    return key


cdef inline int64_t parse_digits(const uint8_t* text, int64_t length) noexcept nogil:
    """Return the value of at most 18 decimal digits, or -1."""
    cdef int64_t index, value = 0
    for index in range(length):
        if not c'0' <= text[index] <= c'9':
            return -1
        value = 10 * value + text[index] - c'0'
    return value


cdef inline int64_t parse_time(const uint8_t* text, int64_t length) noexcept nogil:
    """Return a plain integer, or the epoch seconds of an ISO time in 1974 to 2099; else -1."""
    if length < 19:
        return parse_digits(text, length) if length else -1
    cdef int64_t year = parse_digits(text, 4), month = parse_digits(text + 5, 2)
    cdef int64_t day = parse_digits(text + 8, 2), hour = parse_digits(text + 11, 2)
    cdef int64_t minute = parse_digits(text + 14, 2), second = parse_digits(text + 17, 2)
    cdef int64_t end = 19, zone_hours, zone_minutes, zone = 0
    cdef int64_t n_days = 28 + (year % 4 == 0) if month == 2 else 30 + (month + month // 8) % 2
    if not (text[4] == text[7] == c'-' and text[13] == text[16] == c':' and text[10] in b"T "
            and 1974 <= year <= 2099 and 1 <= month <= 12 and 1 <= day <= n_days
            and 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60):
        return -1
    if length > 20 and text[19] == c'.':
        end = 20
        while end < length and c'0' <= text[end] <= c'9':
            end += 1
    if length - end == 6 and text[end] in b"+-" and text[end + 3] == c':':
        zone_hours, zone_minutes = parse_digits(text + end + 1, 2), parse_digits(text + end + 4, 2)
        if not (0 <= zone_hours < 24 and 0 <= zone_minutes < 60):
            return -1
        zone = (60 * zone_hours + zone_minutes) * (1 if text[end] == c'+' else -1)
    elif length != end and not (length - end == 1 and text[end] == c'Z'):
        return -1
    # In years that start in March, the leap day comes last. 719,484 is the count at 1970-01-01.
    year, month = year - (month < 3), (month + 9) % 12
    n_days = 1461 * year // 4 + (153 * month + 2) // 5 + day - 719_484
    return ((n_days * 24 + hour) * 60 + minute - zone) * 60 + second


@cython.final
cdef class ColumnEncoder:
    """Encodes a column by numbering its distinct strings. It belongs to one thread.

    `codes` is int32. With `parses_times` it is int64: a time, or else a code's complement.
    """
    cdef readonly object codes  # valid up to the count of rows read
    cdef void* out  # the current batch's part of `codes`
    cdef bint parses_times
    # NumPy owns the memory, since it requests huge pages: the lookups wait mostly for the TLB.
    cdef uint8_t[::1] slot_bytes, data
    cdef int64_t[::1] offsets  # of each code's bytes in `data`
    cdef Slot* slots
    cdef int n_bits
    cdef int64_t n_strings

    def __cinit__(self, bint parses_times, Py_ssize_t row_capacity):
        self.parses_times = parses_times
        self.codes = np.empty(row_capacity, np.int64 if parses_times else np.int32)
        self.slot_bytes = self.data = np.zeros(0, np.uint8)
        self.offsets = np.zeros(1, np.int64)

    def list_strings(self):
        return [(<char*>&self.data[0])[self.offsets[code]:self.offsets[code + 1]].decode()
                for code in range(self.n_strings)]

    cdef inline uint64_t get_slot_index(self, const Slot* key) noexcept nogil:
        cdef uint64_t bits = key.head * 0xD1342543DE82EF95ULL + key.tail
        return (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL >> 64 - self.n_bits

    cdef grow_table(self):
        cdef uint8_t[::1] old_bytes = self.slot_bytes
        cdef Slot* old_slots = self.slots
        cdef uint64_t index, target
        if self.n_strings >= INT32_MAX // 2:
            raise MemoryError(f"A column has too many distinct strings: {self.n_strings:,}")
        self.n_bits = max(self.n_bits + 1, 10)
        self.offsets = np.resize(self.offsets, (<int64_t>1 << self.n_bits - 1) + 1)
        self.slot_bytes = np.zeros((sizeof(Slot) << self.n_bits) + sizeof(Slot), np.uint8)
        self.slots = <Slot*>&self.slot_bytes[0]
        for index in range(len(old_bytes) // sizeof(Slot)):
            if old_slots[index].size:
                target = self.get_slot_index(old_slots + index)
                while self.slots[target].size:
                    target = (target + 1) & ((<uint64_t>1 << self.n_bits) - 1)
                self.slots[target] = old_slots[index]

    cdef int reserve_block(self, int64_t n_bytes) except -1 nogil:
        """Grow the arrays for a block of new strings."""
        if 2 * (self.n_strings + BLOCK_ROWS) > <int64_t>1 << self.n_bits:
            with gil:
                self.grow_table()
        n_bytes += self.offsets[self.n_strings] + 1
        if n_bytes > self.data.shape[0]:
            with gil:
                self.data = np.resize(self.data, 2 * n_bytes)
        return 0

    cdef inline int32_t insert_string(self, const uint8_t* text, Slot key) noexcept nogil:
        cdef int32_t length = key.size - 1
        cdef uint64_t index = self.get_slot_index(&key)
        cdef Slot* slot = self.slots + index
        while slot.size:
            if slot.head == key.head and slot.tail == key.tail and slot.size == key.size and (
                    length <= 16 or not memcmp(&self.data[self.offsets[slot.code]], text, length)):
                return slot.code
            index = (index + 1) & ((<uint64_t>1 << self.n_bits) - 1)
            slot = self.slots + index
        slot[0] = Slot(key.head, key.tail, key.size, <int32_t>self.n_strings)
        memcpy(&self.data[self.offsets[slot.code]], text, length)
        self.n_strings += 1
        self.offsets[self.n_strings] = self.offsets[slot.code] + length
        return slot.code

    cdef reserve_rows(self, int64_t start, int64_t stop):
        if stop > len(self.codes):
            # Reallocation remaps pages, whereas concatenation would need twice the memory.
            self.codes.resize(stop, refcheck=False)
        self.out = <void*><size_t>self.codes[start:].ctypes.data

    cdef int encode_block(self, const uint8_t* text, const int32_t* starts, const int32_t* stops,
                          int64_t first_row, int64_t n_rows) except -1 nogil:
        cdef Slot keys[BLOCK_ROWS]
        cdef Slot* slot
        cdef int32_t* codes = <int32_t*>self.out + first_row
        cdef int64_t row, time
        self.reserve_block(stops[n_rows - 1] - starts[0])
        if self.parses_times:
            for row in range(n_rows):
                time = parse_time(text + starts[row], stops[row] - starts[row])
                if time < 0:
                    keys[0] = build_key(text + starts[row], stops[row] - starts[row])
                    time = ~self.insert_string(text + starts[row], keys[0])
                (<int64_t*>self.out)[first_row + row] = time
            return 0
        for row in range(n_rows):
            keys[row] = build_key(text + starts[row], stops[row] - starts[row])
            slot = self.slots + self.get_slot_index(keys + row)
            prefetch(slot)
            prefetch(&slot[1].code)  # a probe may reach the next cache line
        if keys[0].size > 17:  # such strings are also compared in `data`
            for row in range(n_rows):
                slot = self.slots + self.get_slot_index(keys + row)
                prefetch(&self.data[self.offsets[slot.code]])
        for row in range(n_rows):
            codes[row] = self.insert_string(text + starts[row], keys[row])
        return 0


cdef encode_column(const ArrowArray* column, ColumnEncoder encoder):
    cdef const int32_t* bounds = <const int32_t*>column.buffers[1] + column.offset
    cdef int64_t row = 0
    with nogil:
        while row < column.length:
            encoder.encode_block(<const uint8_t*>column.buffers[2], bounds + row, bounds + row + 1,
                                 row, min(BLOCK_ROWS, column.length - row))
            row += BLOCK_ROWS


cdef int find_field(const uint8_t* text, const int32_t* starts, const int32_t* line_stops,
                    int64_t n_rows, uint8_t separator, bint is_last,
                    int32_t* stops) except -1 nogil:
    """Set the offset at which each row's field stops."""
    cdef const uint8_t* found
    cdef int64_t row
    for row in range(n_rows):
        found = <const uint8_t*>memchr(text + starts[row], separator, line_stops[row] - starts[row])
        if (found == NULL) != is_last:
            with gil:
                raise StreamError("A line has another number of fields")
        stops[row] = line_stops[row] if is_last else found - text
    return 0


cdef encode_lines(const ArrowArray* lines, list encoders, uint8_t separator):
    """Encode the fields of lines that are not empty. Raise unless all are plain."""
    cdef const int32_t* bounds = <const int32_t*>lines.buffers[1] + lines.offset
    cdef const uint8_t* text = <const uint8_t*>lines.buffers[2]
    cdef int32_t[::1] starts = np.empty(lines.length, np.int32)
    cdef int32_t stops[BLOCK_ROWS]
    cdef int64_t field, row, n_rows, first_row, last_field = len(encoders) - 1
    cdef ColumnEncoder encoder
    if memchr(text + bounds[0], c'"', bounds[lines.length] - bounds[0]):
        raise StreamError("A line has a quote")
    for row in range(lines.length):
        starts[row] = bounds[row]
        if text[bounds[row]] in b"#%":
            raise StreamError("A line may be a comment")
    for field in range(last_field + 1):
        encoder, first_row = encoders[field], 0
        with nogil:
            while first_row < lines.length:
                n_rows = min(BLOCK_ROWS, lines.length - first_row)
                find_field(text, &starts[first_row], bounds + first_row + 1, n_rows, separator,
                           field == last_field, stops)
                if encoder is not None:
                    encoder.encode_block(text, &starts[first_row], stops, first_row, n_rows)
                for row in range(n_rows):
                    starts[first_row + row] = stops[row] + 1
                first_row += n_rows


def read_batch(capsule, list encoders, int64_t first_row, uint8_t separator):
    """Encode the next batch from `first_row` on, and return its row count, or None at the end.

    Each column is UTF-8 with 32-bit offsets, in which a null has no bytes. With a `separator`, the
    one column holds lines, and `encoders` has an entry for each field, or None to skip it.
    """
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream")
    cdef ArrowArray batch
    cdef Py_ssize_t index
    cdef int status
    with nogil:
        status = stream.get_next(stream, &batch)
    if status:
        raise StreamError(stream.get_last_error(stream).decode(errors="replace"))
    if not batch.release:
        return None
    try:
        for encoder in filter(None, encoders):
            (<ColumnEncoder?>encoder).reserve_rows(first_row, first_row + batch.length)
        if separator:
            encode_lines(batch.children[0], encoders, separator)
        else:
            for index in range(batch.n_children):
                encode_column(batch.children[index], encoders[index])
        return batch.length
    finally:
        batch.release(&batch)
