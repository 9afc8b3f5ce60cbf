"""Row and column biases, fitted by alternating least squares or by SGD."""

import math
from collections.abc import Sequence

import numpy as np

from fastrec import _kernels
from fastrec.kernels.factorization.sgd import check_divergence
from fastrec.kernels.sharded.rows import stack_blocks
from fastrec.kernels.sharded.sparse import Matrix, as_sharded
from fastrec.kernels.sparse.csr import Csr
from fastrec.parallel.partition import partition_evenly
from fastrec.parallel.threads import resolve_threads

# Row totals, and the block's terms of the column totals, the column counts and the squares.
type _Totals = tuple[np.ndarray, tuple[np.ndarray, np.ndarray, float]]

_MAX_CHUNKS = 64


class BiasSums:
    """Statistics of value - `mean`: `counts` and `totals` by row and column, and `squares`."""

    def __init__(self, matrix: Matrix, mean: float, n_threads: int | None) -> None:
        self._matrix = matrix = as_sharded(matrix, n_threads)
        self._totals = matrix.blocks.map(_compute_totals, mean)
        column_totals, column_counts, self.squares = self._totals.select_field(1).compute_sum()
        row_totals = stack_blocks(self._totals.select_field(0), matrix.shape[0])
        self.counts = matrix.counts.astype(np.float64), column_counts
        self.totals = row_totals, column_totals

    def refit_biases(
        self, column_sums: np.ndarray, weights: Sequence[np.ndarray], n_rounds: int
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Update column biases, then row biases, `n_rounds` times, and return (biases, sums).

        Each is a [by row, by column] pair. A sum is the total minus the other axis's biases, and
        a bias is its sum times its entry of `weights`.
        """
        matrix = self._matrix
        # Only a single shard has the column sums that the kernel needs for another round.
        for count in [n_rounds] if len(matrix.blocks) == 1 or not n_rounds else [1] * n_rounds:
            results = matrix.blocks.map(
                _refit_block,
                self._totals,
                matrix.split_rows(weights[0]),
                weights[1],
                column_sums,
                count,
            )
            column_sums = results.select_field(1).compute_sum()
        row_sums = stack_blocks(results.select_field(0), matrix.shape[0])
        [column_biases] = results.select_shards([0]).select_field(2)
        return [row_sums * weights[0], column_biases], [row_sums, column_sums]


def _plan_chunks(matrix: Csr) -> tuple[np.ndarray, int]:
    """Return the chunks' row bounds, and the thread count."""
    # Each chunk has a sum per column, so wide matrices get fewer chunks. The count must not
    # depend on the thread count, since it determines the summation order.
    target = max(matrix.nnz // (16 * matrix.n_columns + 10_000), 1 + (matrix.nnz > 50_000))
    n_chunks = min(2 ** (target.bit_length() - 1), _MAX_CHUNKS)
    n_threads = min(resolve_threads(None, 2 * matrix.nnz), n_chunks)
    return partition_evenly(matrix.indptr, n_chunks), n_threads


def _compute_totals(matrix: Csr, mean: float) -> _Totals:
    bounds, n_threads = _plan_chunks(matrix)
    by_row = np.empty((matrix.shape[0], 2))
    by_column = np.zeros((len(bounds) - 1, matrix.n_columns, 2))
    _kernels.biases.compute_totals(matrix, bounds, mean, by_row, by_column, n_threads)
    column_totals, column_counts = by_column.sum(axis=0).T.copy()
    return by_row[:, 0].copy(), (column_totals, column_counts, float(by_row[:, 1].sum()))


def _refit_block(
    matrix: Csr, totals: _Totals, row_weights: np.ndarray, column_weights: np.ndarray,
    column_sums: np.ndarray, n_rounds: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """Return the row sums, this block's terms of the column sums, and the column biases."""
    bounds, n_threads = _plan_chunks(matrix)
    results = np.zeros(len(row_weights)), column_sums.copy(), np.zeros(len(column_sums))
    _kernels.biases.refit_biases(
        matrix, bounds, (totals[0], totals[1][0]), (row_weights, column_weights), *results,
        np.empty((len(bounds) - 1, matrix.n_columns)), n_rounds, n_threads,
    )  # fmt: skip
    return results


def fit_sgd_biases(
    matrix: Csr, mean: float, n_epochs: int, rate: float, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return row and column biases. The result depends on the order, so SGD runs on one thread."""
    rows, columns = np.zeros(matrix.shape[0]), np.zeros(matrix.n_columns)
    value_range = float(np.ptp(matrix.values)) or 1.0
    for epoch in range(n_epochs):
        loss = _kernels.biases.run_sequential_epoch(matrix, mean, rate, penalty, rows, columns)
        check_divergence(math.sqrt(loss / matrix.nnz), value_range, epoch + 1, rate)
    return rows, columns
