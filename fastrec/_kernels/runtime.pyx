"""The capabilities of this build and CPU, and the state of the OpenMP runtime."""

ctypedef void (*ForkHandler)() noexcept nogil

cdef extern from "vector.h" nogil:
    enum: HAS_OPENMP
    bint cpu_has_avx2()
    bint cpu_has_avx512()
    bint release_thread_pool()
    int count_bound_processors()
    int omp_get_max_threads()
    int pthread_atfork(ForkHandler prepare, ForkHandler parent, ForkHandler child)

cdef bint is_pool_usable = HAS_OPENMP
cdef bint is_pool_released = False


cdef void prepare_fork() noexcept nogil:
    global is_pool_released
    is_pool_released = release_thread_pool()


cdef void reset_after_fork() noexcept nogil:
    """Disable a pool that was not released: it would deadlock on the parent's threads.

    LLVM's pool could reinitialize, but importing joblib disables that (KMP_INIT_AT_FORK).
    """
    global is_pool_usable
    is_pool_usable &= is_pool_released


# Not os.register_at_fork: a server that forks from C, such as uWSGI, skips Python's hooks.
if pthread_atfork(prepare_fork, NULL, reset_after_fork):
    raise MemoryError("pthread_atfork could not register the OpenMP fork handlers")


def has_openmp():
    return bool(HAS_OPENMP)


def can_start_threads():
    return is_pool_usable


def get_max_threads():
    """Return the calling thread's OpenMP thread count, which threadpoolctl sets."""
    return omp_get_max_threads()


def get_bound_processor_count():
    """Return the processor count before OpenMP bound its threads, or 0 without binding."""
    return count_bound_processors()


def list_cpu_variants():
    """Return the instruction sets that the CPU supports, slowest first."""
    return ["baseline"] + ["avx2"] * cpu_has_avx2() + ["avx512"] * cpu_has_avx512()
