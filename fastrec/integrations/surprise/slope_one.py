"""The drop-in for Surprise's SlopeOne."""

import numpy as np
import surprise

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.integrations.surprise.base import UNKNOWN_ID_REASON, DropIn, Estimates
from fastrec.kernels.ranking.linear import multiply_sparse
from fastrec.kernels.sparse.pairs import PairBatch
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import require_memory

_TILE_SIZE = 256  # a transposed tile stays in cache


class SlopeOne(DropIn, surprise.SlopeOne):
    """Predicts the user's mean plus the item's mean deviation from the items that the user rated.

    As in Surprise, the deviations are those of the ratings truncated to integers.

    Parameters
    ----------
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def _fit_terms(self) -> None:
        by_user, n_items, n_threads = self._matrix, self._matrix.n_columns, self.n_threads
        require_memory(24 * n_items**2, f"SlopeOne of {n_items:,} items", "use fewer items")
        by_item = by_user.replace_values(np.trunc(by_user.values)).transpose(n_threads)
        raters = by_user.fill_ones()
        sums, counts = (
            multiply_sparse(left, raters, n_threads) for left in (by_item, by_item.fill_ones())
        )
        self.freq, self.dev = counts.astype(np.intp), np.empty(sums.shape)
        with np.errstate(invalid="ignore"):  # NaN where no user rated both
            for start in range(0, n_items, _TILE_SIZE):
                rows = slice(start, start + _TILE_SIZE)
                differences = sums[rows] - np.ascontiguousarray(sums[:, rows]).T
                np.divide(differences, counts[rows], out=self.dev[rows], dtype=float)
        self.user_mean = by_user.compute_row_means(n_threads=n_threads).tolist()

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        matrix, is_known = self._refresh_matrix(), (users >= 0) & (items >= 0)
        tables = np.ascontiguousarray(self.dev, float), np.ascontiguousarray(self.freq, np.intp)
        if any(table.shape != (matrix.n_columns,) * 2 for table in tables):  # callers may set them
            raise InputValueError(f"dev and freq must have {matrix.n_columns} rows and columns")
        batch = PairBatch.from_pairs(
            users[is_known], items[is_known], len(self.dev), self.n_threads
        )
        n_threads = resolve_threads(self.n_threads, matrix.get_row_counts(batch.users).sum())
        slopes, values = np.empty(len(batch.users)), np.take(self.user_mean, users)
        _kernels.ordered.average_slopes(matrix, *tables, batch, slopes, n_threads)
        values[is_known] += slopes
        return Estimates(values, impossible={UNKNOWN_ID_REASON: ~is_known})
