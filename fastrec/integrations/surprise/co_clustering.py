"""The drop-in for Surprise's CoClustering."""

import numpy as np
import surprise
from surprise.utils import get_rng

from fastrec.integrations.surprise.base import DropIn, Estimates
from fastrec.kernels.sparse.csr import Csr
from fastrec.utils.typing import CsrMatrix
from fastrec.utils.validation import check_integer


class CoClustering(DropIn, surprise.CoClustering):
    """Predicts the co-cluster's mean, plus the user's and the item's offsets from their clusters'.

    As in Surprise, it is fitted to the ratings truncated to integers.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.CoClustering`.
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def _fit_terms(self) -> None:
        by_user = self._matrix.replace_values(np.trunc(self._matrix.values))
        rng = get_rng(self.random_state)
        sizes = (
            check_integer("n_cltr_u", self.n_cltr_u, 1),
            check_integer("n_cltr_i", self.n_cltr_i, 1),
        )
        user_labels, item_labels = (
            rng.randint(size, size=n) for size, n in zip(sizes, by_user.shape, strict=True)
        )
        by_item = by_user.transpose(self.n_threads)
        self.user_mean, self.item_mean = (
            side.compute_row_means(n_threads=self.n_threads) for side in (by_user, by_item)
        )
        users = _Side(by_user, self.user_mean, self.item_mean, sizes[1])
        items = _Side(by_item, self.item_mean, self.user_mean, sizes[0])
        for epoch in range(check_integer("n_epochs", self.n_epochs)):
            self._log_progress(f"Processing epoch {epoch}")
            offsets = self._update_averages(users, user_labels, item_labels)
            user_labels = users.assign_clusters(item_labels, offsets)
            item_labels = items.assign_clusters(user_labels, offsets.T)
        self._update_averages(users, user_labels, item_labels)
        self.cltr_u, self.cltr_i = user_labels.astype(np.intp), item_labels.astype(np.intp)

    def _update_averages(
        self, users: _Side, user_labels: np.ndarray, item_labels: np.ndarray
    ) -> np.ndarray:
        """Set the clusters' means, and return what each co-cluster adds to the ids' means."""
        membership = np.eye(self.n_cltr_u)[user_labels].T
        counts, sums = (
            membership @ users.sum_by_cluster(m, item_labels)
            for m in (users.pattern, users.ratings)
        )

        def compute_means(axes: int | tuple[()]) -> np.ndarray:
            totals = counts.sum(axes)
            means = sums.sum(axes) / totals.clip(1)
            return np.asarray(np.where(totals > 0, means, self._get_global_mean()))

        self.avg_cltr_u, self.avg_cltr_i = compute_means(1), compute_means(0)
        self.avg_cocltr = compute_means(())
        return self._compute_offsets()

    def _compute_offsets(self) -> np.ndarray:
        return np.asarray(self.avg_cocltr - self.avg_cltr_u[:, None] - self.avg_cltr_i)

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        values = self._compute_offsets()[self.cltr_u[users], self.cltr_i[items]]
        values += self.user_mean[users] + self.item_mean[items]
        return Estimates(np.where((users >= 0) & (items >= 0), values, self._get_global_mean()))


class _Side:
    """The users or the items. A row's squared error depends only on its sums by other cluster."""

    def __init__(
        self, matrix: Csr, means: np.ndarray, other_means: np.ndarray, n_other_clusters: int
    ) -> None:
        ratings = matrix.values.astype(float)
        residuals = ratings - np.repeat(means, matrix.counts) - other_means[matrix.indices]
        self.ratings, self.residuals, self.pattern = (
            matrix.replace_values(values).to_scipy()
            for values in (ratings, residuals, np.ones(matrix.nnz))
        )
        self.identity = np.eye(n_other_clusters)

    def sum_by_cluster(self, matrix: CsrMatrix, other_labels: np.ndarray) -> np.ndarray:
        return np.asarray(matrix @ self.identity[other_labels])

    def assign_clusters(self, other_labels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        counts, sums = (
            self.sum_by_cluster(m, other_labels) for m in (self.pattern, self.residuals)
        )
        errors = (counts[:, None] * offsets**2 - 2 * sums[:, None] * offsets).sum(axis=2)
        return np.asarray(errors.argmin(axis=1))
