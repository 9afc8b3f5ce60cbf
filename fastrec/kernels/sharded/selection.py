"""Exact order statistics of sharded values."""

from typing import Any

import numpy as np

from fastrec.parallel.shards import Shards

_N_PIVOTS = 1024


def find_order_statistic(values: Shards[np.ndarray], rank: int) -> Any:
    """Return the value at index `rank` of all values in ascending order."""
    while len(values) > 1:
        pivots = np.unique(np.concatenate(values.map(_choose_pivots).collect()))
        counts = values.map(_count_buckets, pivots).compute_sum()
        bucket = int(counts.cumsum().searchsorted(rank, "right"))
        if bucket % 2:
            return pivots[bucket // 2]
        values, rank = values.map(_select_bucket, pivots, bucket), rank - counts[:bucket].sum()
    return values.map(_select_rank, rank).collect()[0]


def _choose_pivots(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _N_PIVOTS + 1].copy()


def _find_buckets(values: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    """Bucket 2 i + 1 equals pivot i, and the even buckets lie between the pivots."""
    indices = pivots.searchsorted(values)
    return np.asarray(2 * indices + (pivots.take(indices, mode="clip") == values))


def _count_buckets(values: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    return np.bincount(_find_buckets(values, pivots), minlength=2 * len(pivots) + 1)


def _select_bucket(values: np.ndarray, pivots: np.ndarray, bucket: int) -> np.ndarray:
    return np.asarray(values[_find_buckets(values, pivots) == bucket])


def _select_rank(values: np.ndarray, rank: int) -> Any:
    return np.partition(values, rank)[rank]
