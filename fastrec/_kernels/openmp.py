"""Loads the OpenMP runtime with a short spin before idle threads sleep.

By default a thread busy-waits for milliseconds at each barrier. When processes share cores, this
starves the threads that have not reached the barrier.
"""

import os
from importlib import import_module

# For libgomp and libomp. Each reads its variable once, at initialization.
_SPIN_SETTINGS = {"GOMP_SPINCOUNT": "2000", "KMP_BLOCKTIME": "0"}


def _load_runtime() -> int:
    is_user_defined = any(name in os.environ for name in ("OMP_WAIT_POLICY", *_SPIN_SETTINGS))
    settings = {} if is_user_defined else _SPIN_SETTINGS
    os.environ.update(settings)
    try:
        return int(import_module("fastrec._kernels.runtime").get_max_threads())
    finally:
        for name in settings:
            del os.environ[name]


# Read once, as OpenMP does: Dask's local cluster later sets it to 1 in its parent process.
THREAD_SETTING = os.environ.get("OMP_NUM_THREADS", "")
INITIAL_MAX_THREADS = _load_runtime()
