"""A process-wide, reference-counted limit of one BLAS thread."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

lazy from scipy import linalg
lazy from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_reference_count = 0

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from another thread
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _get_controller() -> ThreadpoolController:
    _ = linalg.blas  # loads SciPy's own BLAS, since the controller detects only loaded libraries
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the block.

    Its pool would contend with OpenMP's, and its rounding depends on its thread count. The setting
    is process-wide, so the last thread to exit restores it.
    """
    global _reference_count
    controller = _get_controller()
    with _lock:
        if not _reference_count:
            _limit.enter_context(controller.limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _limit.close()
