"""What sharded matrices share: the row ranges, and the routing of entries between shards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fastrec.kernels.sparse.csr import compute_offsets
from fastrec.parallel.partition import partition_evenly
from fastrec.parallel.shards import LocalShards, Shards

_ROW_COST = 64  # of a row's factors and features, in entries


@dataclass(frozen=True, eq=False)
class RowShards[T]:
    """Block `i` holds the rows from `bounds[i]` to `bounds[i + 1]`."""

    blocks: Shards[T]
    bounds: np.ndarray

    @property
    def row_ranges(self) -> LocalShards[slice]:
        return get_ranges(self.bounds)

    def split_rows(self, array: np.ndarray) -> LocalShards[np.ndarray]:
        """Return each block's rows of `array`, as an argument for `map`."""
        return LocalShards(array[rows] for rows in self.row_ranges)

    def split_indices(self, rows: np.ndarray) -> LocalShards[np.ndarray]:
        """Return each block's part of the ascending `rows`, relative to its first row."""
        parts = np.split(rows, rows.searchsorted(self.bounds[1:-1]))
        return LocalShards(map(np.subtract, parts, self.bounds[:-1], strict=True))


def get_ranges(bounds: np.ndarray) -> LocalShards[slice]:
    return LocalShards(slice(*pair) for pair in pairwise(bounds.tolist()))


def compute_bounds(counts: np.ndarray, n_shards: int) -> np.ndarray:
    """Divide rows with these entry counts into at most `n_shards` ranges of similar cost."""
    return np.unique(partition_evenly(compute_offsets(counts + _ROW_COST), n_shards))


def find_shards(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return np.asarray(bounds[1:-1].searchsorted(rows, "right"), np.int32)


def route_entries(
    targets: np.ndarray, n_shards: int, columns: Sequence[np.ndarray | None]
) -> list[list[Any]]:
    """Return, for each shard, the entries of `columns` whose target it is, in order."""
    order = np.argsort(targets.astype(np.min_scalar_type(n_shards)), kind="stable")  # by radix
    ends = np.cumsum(np.bincount(targets, minlength=n_shards))
    return [
        [None if c is None else c.take(part) for c in columns]
        for part in np.split(order, ends[:-1])
    ]


def stack_blocks(blocks: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """Concatenate blocks as they arrive. A single block is not copied."""
    stacked, start = None, 0
    for block in blocks:
        if len(block) == n_rows:
            return block
        stacked = np.empty_like(block, shape=(n_rows, *block.shape[1:])) if start == 0 else stacked
        assert stacked is not None
        stacked[start : (start := start + len(block))] = block
    assert stacked is not None
    return stacked
