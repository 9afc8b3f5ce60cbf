# SplitMix64 streams, seeded by (key, row) so that results are independent of the thread count.

from libc.stdint cimport uint64_t


cdef inline uint64_t draw_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t seed_stream(uint64_t key, uint64_t row) noexcept nogil:
    cdef uint64_t state = key ^ (row * 0xD1342543DE82EF95ULL)
    return draw_bits(&state)
