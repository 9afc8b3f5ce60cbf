"""A tall float32 matrix in shards."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np

from fastrec.kernels.dense import compute_inner_products, multiply_tall, stack_columns
from fastrec.kernels.products import multiply_pattern
from fastrec.kernels.sharded.rows import RowShards, stack_blocks
from fastrec.kernels.sharded.sparse import ShardedCsr
from fastrec.kernels.sparse.csr import Csr
from fastrec.parallel.shards import Shards

_PANEL_WIDTH, _MAX_PANEL_BYTES = 64, 2**25
_MIN_SUMMED_RATIO = 4  # every shard returns a term of a sum, whereas a worker gets a broadcast once


@dataclass(frozen=True, eq=False)
class ShardedArray(RowShards[np.ndarray]):
    n_columns: int

    @classmethod
    def draw_uniform(
        cls, rows: RowShards[Any], n_columns: int, std: float, rng: np.random.Generator
    ) -> ShardedArray:
        """Draw values of mean 0 for the row ranges of `rows`. They do not depend on the ranges."""
        ranges = rows.blocks.distribute(rows.row_ranges.collect())
        blocks = ranges.map(_draw_uniform_rows, n_columns, std, int(rng.integers(2**63)))
        return cls(blocks, rows.bounds, n_columns)

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def map_rows(
        self, n_columns: int, function: Callable[..., np.ndarray], *arguments: object
    ) -> ShardedArray:
        return ShardedArray(self.blocks.map(function, *arguments), self.bounds, n_columns)

    def multiply(self, small: np.ndarray) -> ShardedArray:
        return self.map_rows(small.shape[1], multiply_tall, small, None)

    def take_columns(self, columns: slice) -> ShardedArray:
        if (count := len(range(self.n_columns)[columns])) == self.n_columns:
            return self
        return self.map_rows(count, _copy_columns, columns)

    def center_columns(self) -> ShardedArray:
        means = self.blocks.map(np.sum, 0, np.float64).compute_sum() / len(self)
        return self.map_rows(self.n_columns, np.subtract, means.astype(np.float32))

    def compute_inner_products(self, other: ShardedArray) -> np.ndarray:
        """Return `self.T @ other`, in float64."""
        return self.blocks.map(compute_inner_products, other.blocks, None).compute_sum()

    def take_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows at the ascending indices `rows`."""
        blocks: Shards[Any] = self.blocks.map(getitem, self.split_indices(rows))
        return np.concatenate([block[:, : self.n_columns] for block in blocks])

    def collect(self) -> np.ndarray:
        return stack_blocks(self.blocks, len(self))

    def premultiply_pattern(
        self, matrix: ShardedCsr, transpose: ShardedCsr, row_scales: np.ndarray | None = None
    ) -> ShardedArray:
        """Return `matrix @ self`, treating each stored value as its row's scale, or as 1.

        The smaller of this array and the result moves between the shards, in bounded panels.
        """
        n_rows, is_local = min(len(self), matrix.shape[0]), len(self.blocks) == 1
        width = _PANEL_WIDTH * max(_MAX_PANEL_BYTES // (4 * _PANEL_WIDTH * n_rows), 1)
        width = max(self.n_columns, 1) if is_local else width
        panels, scales = [], None if row_scales is None else matrix.split_rows(row_scales)
        for start in range(0, max(self.n_columns, 1), width):
            blocks = self.take_columns(slice(start, start + width)).blocks
            if is_local or len(self) < _MIN_SUMMED_RATIO * n_rows:
                panels.append(
                    matrix.blocks.map(multiply_pattern, gather_rows(blocks), None, scales)
                )
            else:
                total = transpose.blocks.map(_multiply_transpose, blocks).combine_sums()
                panels.append(total.map(_take_scaled_rows, matrix.row_ranges, scales))
            panels[-1].wait()
        blocks = panels[0].map(join_columns, *panels[1:]) if panels[1:] else panels[0]
        return ShardedArray(blocks, matrix.bounds, self.n_columns)


def gather_rows(blocks: Shards[np.ndarray]) -> Shards[np.ndarray]:
    """Return all rows as one shard, which `map` broadcasts."""
    return blocks.combine(_stack_rows, None)


def join_columns(*blocks: np.ndarray) -> np.ndarray:
    return stack_columns(blocks)[:, : sum(block.shape[1] for block in blocks)]


def _stack_rows(blocks: list[np.ndarray]) -> np.ndarray:
    width = min(block.shape[1] for block in blocks)  # the padding depends on each worker's CPU
    return np.concatenate([block[:, :width] for block in blocks])


def _copy_columns(block: np.ndarray, columns: slice) -> np.ndarray:
    return block[:, columns].copy()


def _multiply_transpose(block: Csr, dense: np.ndarray) -> np.ndarray:
    return multiply_pattern(block.transpose(), dense, None)


def _take_scaled_rows(total: np.ndarray, rows: slice, scales: np.ndarray | None) -> np.ndarray:
    return np.asarray(total[rows] * (1 if scales is None else scales[:, None]))


def _draw_uniform_rows(rows: slice, n_columns: int, std: float, key: int) -> np.ndarray:
    n_words = (n_columns + 1) // 2  # each 64-bit word gives two values
    rng = np.random.Generator(np.random.PCG64(key).advance(rows.start * n_words))
    values = rng.random((rows.stop - rows.start, 2 * n_words), np.float32)
    values -= np.float32(0.5)
    values *= np.float32(std * 12**0.5)
    return values[:, :n_columns]
