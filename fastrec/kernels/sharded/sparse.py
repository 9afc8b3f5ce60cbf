"""A CSR matrix in shards. Its row and column counts are in the calling process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastrec.kernels.sharded.rows import (
    RowShards,
    compute_bounds,
    find_shards,
    get_ranges,
    route_entries,
    stack_blocks,
)
from fastrec.kernels.sparse.csr import Csr, Shape, build_csr
from fastrec.kernels.sparse.encoding import invert_permutation
from fastrec.parallel.shards import LocalShards
from fastrec.utils.typing import Int64Array

type Matrix = Csr | ShardedCsr


@dataclass(frozen=True, eq=False)
class ShardedCsr(RowShards[Csr]):
    counts: Int64Array
    n_columns: int
    column_counts: Int64Array | None = None  # if known

    @property
    def shape(self) -> Shape:
        return len(self.counts), self.n_columns

    @cached_property
    def nnz(self) -> int:
        return int(self.counts.sum())

    def count_by_column(self) -> Int64Array:
        if self.column_counts is not None:
            return self.column_counts
        return self.blocks.map(Csr.count_by_column, None).compute_sum()

    def map_values(self, function: Callable[..., Csr], *arguments: object) -> ShardedCsr:
        """Apply a function that keeps each block's pattern."""
        return replace(self, blocks=self.blocks.map(function, *arguments))

    def collect_rows(self, function: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        """Return the rows that `function` computes for each block, concatenated."""
        return stack_blocks(self.blocks.map(function, *arguments), len(self.counts))

    def transpose(self, orders: tuple[np.ndarray, np.ndarray] | None = None) -> ShardedCsr:
        """Return the transpose, in as many shards.

        With `orders`, it is that of `self[orders[0]][:, orders[1]]` without its empty rows and
        columns, which the permutations must put last.
        """
        if len(self.blocks) == 1:
            blocks = self.blocks.map(_transpose_block, orders)
            counts, n_columns = blocks.map(_get_layout).collect()[0]
            row_counts = self.counts if orders is None else self.counts[orders[0][:n_columns]]
            return ShardedCsr(blocks, np.array([0, len(counts)]), counts, n_columns, row_counts)
        sides = [self.counts, self.count_by_column()]
        ranks = [np.arange(len(side), dtype=np.int32) for side in sides]
        if orders is not None:
            ranks = [*map(invert_permutation, orders)]
            sides = [s[o[: np.count_nonzero(s)]] for s, o in zip(sides, orders, strict=True)]
        bounds = compute_bounds(sides[1], len(self.blocks))
        blocks = self.blocks.shuffle(
            _split_by_column, _join_entries, len(bounds) - 1,
            (self.split_rows(ranks[0]), ranks[1], bounds), (get_ranges(bounds), len(sides[0])),
        )  # fmt: skip
        blocks.wait()
        return ShardedCsr(blocks, bounds, sides[1], len(sides[0]), sides[0])


def as_sharded(matrix: Matrix, n_threads: int | None) -> ShardedCsr:
    """Return a local matrix as a single shard, whose functions use `n_threads`."""
    if isinstance(matrix, ShardedCsr):
        return matrix
    bounds = np.array([0, matrix.shape[0]])
    return ShardedCsr(LocalShards([matrix], n_threads), bounds, matrix.counts, matrix.n_columns)


def _get_layout(block: Csr) -> tuple[Int64Array, int]:
    return block.counts, block.n_columns


def _transpose_block(block: Csr, orders: tuple[np.ndarray, np.ndarray] | None) -> Csr:
    if orders is None:
        return block.transpose()
    full = block.transpose(None, *orders)
    n_rows, n_columns = (int(np.count_nonzero(side.counts)) for side in (full, block))
    return Csr(full.indptr[: n_rows + 1], full.indices, full.values, n_columns)


def _split_by_column(
    block: Csr, row_ranks: np.ndarray, column_ranks: np.ndarray, bounds: np.ndarray
) -> list[Any]:
    targets = find_shards(column_ranks, bounds).take(block.indices)
    columns = column_ranks.take(block.indices), row_ranks.repeat(block.counts), block.values
    return route_entries(targets, len(bounds) - 1, columns)


def _join_entries(fragments: list[list[np.ndarray]], rows: slice, n_columns: int) -> Csr:
    row_indices, columns, values = map(np.concatenate, zip(*fragments, strict=True))
    row_indices -= rows.start
    return build_csr(row_indices, columns, values, (rows.stop - rows.start, n_columns))
