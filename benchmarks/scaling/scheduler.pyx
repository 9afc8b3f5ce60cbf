# cython: language_level=3, cdivision=True
"""Replaces the entry points of GCC's OpenMP runtime, to schedule measured work onto any cores.

Each parallel region runs on the calling thread. A static loop's share of each core is timed. In a
dynamic or guided loop, each chunk is timed and charged to the core that would be free first.
"""

from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

ctypedef public void (*Region)(void*) noexcept nogil

cdef enum:
    MAX_CORES = 1024

cdef double[MAX_CORES] loads
cdef double last_time, parallel_seconds = 0, predicted_seconds = 0
cdef int n_cores = 1, thread_index = 0, current_core = 0
cdef long next_index, stop_index, increment, chunk_size, n_regions = 0
cdef bint is_guided


cdef double read_clock() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef void charge_core() noexcept nogil:
    global last_time
    cdef double now = read_clock()
    loads[current_core] += now - last_time
    last_time = now


cdef public void GOMP_parallel(Region region, void* data, unsigned count,
                               unsigned _flags) noexcept nogil:
    global n_cores, thread_index, current_core, last_time
    global parallel_seconds, predicted_seconds, n_regions
    cdef double longest = 0
    cdef int core
    n_cores, last_time = max(count, 1), read_clock()
    for core in range(n_cores):
        thread_index = current_core = core
        region(data)
        charge_core()
    for core in range(n_cores):
        parallel_seconds += loads[core]
        longest, loads[core] = max(longest, loads[core]), 0
    predicted_seconds += longest
    n_regions += n_cores > 1
    n_cores, thread_index = 1, 0


cdef unsigned char take_chunk(long* first, long* last) noexcept nogil:
    global current_core, next_index
    cdef long size = chunk_size, n_remaining = (stop_index - next_index) // increment
    cdef int core
    if thread_index or n_remaining <= 0:
        return False
    charge_core()
    for core in range(n_cores):
        if loads[core] < loads[current_core]:
            current_core = core
    if is_guided:
        size = max(size, (n_remaining + n_cores - 1) // n_cores)
    first[0] = next_index
    last[0] = next_index = next_index + min(size, n_remaining) * increment
    return True


cdef unsigned char start_loop(long start, long stop, long step, long size, bint guided, long* first,
                              long* last) noexcept nogil:
    global next_index, stop_index, increment, chunk_size, is_guided
    next_index, stop_index, increment, chunk_size, is_guided = start, stop, step, size, guided
    return take_chunk(first, last)


cdef public unsigned char GOMP_loop_nonmonotonic_dynamic_start(
        long start, long stop, long step, long size, long* first, long* last) noexcept nogil:
    return start_loop(start, stop, step, size, False, first, last)


cdef public unsigned char GOMP_loop_nonmonotonic_guided_start(
        long start, long stop, long step, long size, long* first, long* last) noexcept nogil:
    return start_loop(start, stop, step, size, True, first, last)


cdef public unsigned char GOMP_loop_nonmonotonic_dynamic_next(long* first,
                                                              long* last) noexcept nogil:
    return take_chunk(first, last)


cdef public unsigned char GOMP_loop_nonmonotonic_guided_next(long* first,
                                                             long* last) noexcept nogil:
    return take_chunk(first, last)


cdef public void GOMP_barrier() noexcept nogil:
    pass


cdef public void GOMP_loop_end() noexcept nogil:
    pass


cdef public void GOMP_loop_end_nowait() noexcept nogil:
    pass


cdef public int omp_get_num_threads() noexcept nogil:
    return n_cores


cdef public int omp_get_thread_num() noexcept nogil:
    return thread_index


def read_totals():
    """Return the seconds in parallel regions, their scheduled seconds, and the regions' count."""
    return parallel_seconds, predicted_seconds, n_regions
