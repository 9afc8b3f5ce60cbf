"""Division of work into contiguous ranges of equal cost."""

import numpy as np


def partition_evenly(indptr: np.ndarray, n_partitions: int) -> np.ndarray:
    """Return the `n_partitions` + 1 row bounds of ranges with about equal entry counts."""
    bounds: np.ndarray = indptr.searchsorted(
        np.arange(n_partitions + 1) * (indptr[-1] / n_partitions)
    )
    bounds[-1] = len(indptr) - 1
    return bounds
