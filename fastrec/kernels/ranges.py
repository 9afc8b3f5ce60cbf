"""The range of a long array, in one parallel pass."""

import numpy as np

from fastrec import _kernels
from fastrec.parallel.threads import resolve_threads

_MIN_KERNEL_LENGTH = 2**17


def summarize_range(values: np.ndarray, n_threads: int | None = None) -> np.ndarray:
    """Return a short array with the same minimum and maximum, and a NaN if `values` has one."""
    is_supported = values.dtype in (np.float32, np.int32, np.int64) and values.flags.c_contiguous
    if values.size < _MIN_KERNEL_LENGTH or not is_supported:
        return values
    words = values.reshape(-1).view(np.int32 if values.itemsize == 4 else np.int64)
    extremes = np.empty((resolve_threads(n_threads, values.size / 4), 2), words.dtype)
    _kernels.ranges.find_extremes(words, 0x7FFFFFFF * (values.dtype == np.float32), extremes)
    return extremes.reshape(-1).view(values.dtype)
