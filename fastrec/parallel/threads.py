"""The thread count of a kernel call."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
lazy import joblib

from fastrec._kernels import openmp, runtime
from fastrec.utils.validation import check_integer

MAX_THREADS = 1024

# Below this many elementary operations, waking another thread costs more than it saves.
_STEPS_PER_THREAD = 50_000

_default_threads: ContextVar[int | None] = ContextVar("default_threads", default=None)


@cache
def count_usable_cores() -> int:
    # Under OMP_PROC_BIND this thread's affinity mask, which joblib reads, is a single core.
    if bound_count := runtime.get_bound_processor_count():
        return bound_count
    return int(joblib.cpu_count())  # respects container quotas


@contextmanager
def use_threads(n_threads: int | None) -> Iterator[None]:
    """Within the block, a call without a thread count uses `n_threads`. None changes nothing."""
    resolve_threads(n_threads, 0)
    with _default_threads.set(n_threads or _default_threads.get()):
        yield


def resolve_threads(n_threads: int | None, work: float | np.integer = math.inf) -> int:
    """Return `n_threads` or the default count, reduced if `work` (in operations) is small."""
    if n_threads is not None:
        n_threads = check_integer("n_threads", n_threads, 1, MAX_THREADS)
    if work < 2 * _STEPS_PER_THREAD or not runtime.can_start_threads():
        return 1
    return int(min(n_threads or _get_default_threads(), work / _STEPS_PER_THREAD))


def _get_default_threads() -> int:
    """In order: `use_threads`, threadpoolctl's limit, OMP_NUM_THREADS, the usable cores."""
    if n_threads := _default_threads.get():
        return n_threads
    if (limit := runtime.get_max_threads()) != openmp.INITIAL_MAX_THREADS:
        return limit
    setting = openmp.THREAD_SETTING.partition(",")[0].strip()
    return (int(setting) if setting.isdecimal() else 0) or count_usable_cores()
