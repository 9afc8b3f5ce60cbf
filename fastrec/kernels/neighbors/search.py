"""Predictions from neighborhoods."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import sparray, spmatrix

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.kernels.neighbors.similarity_engine import QueryRows, SimilarityEngine
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.kernels.sparse.pairs import PairBatch
from fastrec.parallel.threads import resolve_threads
from fastrec.utils import validation
from fastrec.utils.memory import allocate_aligned, allocate_scratch
from fastrec.utils.progress import iterate_chunks
from fastrec.utils.typing import Float32Array, Int32Array, SparseMatrix
from fastrec.utils.validation import MAX_INDEX, as_index_array, check_integer, check_number

type _Similarity = np.ndarray | Csr


class NeighborSums(NamedTuple):
    """Per pair: the sum of similarity * value, the sum of similarities, and the neighbor count."""

    totals: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray

    def compute_means(self, damping: float = 0) -> np.ndarray:
        """Return the weighted means, shrunk toward 0 by `damping`; 0 if there is no neighbor."""
        return np.asarray(self.totals / np.where(self.sizes > 0, self.weights + damping, 1))


def knn_predict(
    X: SparseMatrix,
    similarity: ArrayLike | SparseMatrix,
    users: ArrayLike,
    items: ArrayLike,
    *,
    n_neighbors: int | None = 25,
    threshold: float = 0,
    n_threads: int | None = None,
) -> tuple[Float32Array, Int32Array]:
    """Compute the similarity-weighted mean of `X` over each (user, item) pair's neighborhood.

    The neighborhood is the `n_neighbors` items most similar to the item among those that the user
    rated, with ties broken by lower index. An item is not its own neighbor. For user-user
    prediction, pass `X.T` and swap `users` and `items`. Each pair costs O(the user's rating count).

    Parameters
    ----------
    X : sparse matrix or array of shape (n_users, n_items)
        Ratings or residuals.
    similarity : array-like, or sparse matrix or array, of shape (n_items, n_items)
    users, items : integer array-like of shape (n_pairs,)
        Row and column indices of `X`.
    n_neighbors : int or None, default 25
        The maximum neighborhood size. None means no limit.
    threshold : float, default 0
        Only similarities above this nonnegative value count.
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    means : float32 ndarray of shape (n_pairs,)
        0 where the neighborhood is empty.
    sizes : int32 ndarray of shape (n_pairs,)
        The number of neighbors used.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If a shape is wrong, or a value is not finite or out of range. For an index out of range,
        it is also an IndexError.
    """
    matrix = as_csr(X, n_threads)
    n_users, n_items = matrix.shape
    weights: _Similarity
    if isinstance(similarity, sparray | spmatrix):
        weights = as_csr(similarity, n_threads, "similarity")
    else:
        dtype = np.float32 if getattr(similarity, "dtype", None) == np.float32 else np.float64
        weights = validation.as_finite_floats("similarity", similarity, dtype)
    validation.check_shape("similarity", weights.shape, n_items, n_items)
    users, items = as_index_array("users", users, n_users), as_index_array("items", items, n_items)
    if len(users) != len(items):
        raise InputValueError(f"users and items differ in length: {len(users)} and {len(items)}")
    search = NeighborSearch(matrix, n_neighbors, threshold, n_threads)
    sums = search.sum_from_matrix(weights, users, items, items)
    return sums.compute_means().astype(np.float32), sums.sizes


class NeighborSearch:
    """Sums over neighborhoods, for valid int32 indices. Ties are broken by entry order."""

    def __init__(
        self, matrix: Csr, n_neighbors: int | None, threshold: float, n_threads: int | None
    ) -> None:
        self.matrix, self.n_threads = matrix, n_threads
        self.n_neighbors, self.threshold = self.check_options(n_neighbors, threshold)

    @staticmethod
    def check_options(n_neighbors: int | None, threshold: float) -> tuple[int, float]:
        count = MAX_INDEX if n_neighbors is None else check_integer("n_neighbors", n_neighbors, 1)
        return min(count, MAX_INDEX), check_number("threshold", threshold, 0)

    def sum_from_matrix(
        self, similarity: _Similarity, users: np.ndarray, rows: np.ndarray, self_columns: np.ndarray
    ) -> NeighborSums:
        """Pair k uses `similarity[rows[k]]`, and skips column `self_columns[k]` unless -1."""
        out = _allocate_sums(len(users))
        batch = PairBatch.from_pairs(users, rows, similarity.shape[0], self.n_threads)
        self._sum_batch(similarity, batch, self_columns[batch.positions], out)
        return out

    def sum_on_demand(
        self,
        engine: SimilarityEngine,
        select_rows: Callable[[np.ndarray], QueryRows],
        users: np.ndarray,
        items: np.ndarray,
    ) -> NeighborSums:
        """Compute each required similarity row once, in blocks, instead of storing them all."""
        out = _allocate_sums(len(users))
        distinct, rows = np.unique(items, return_inverse=True)
        self_columns = np.full(len(users), -1, np.int32)
        batch = PairBatch.from_pairs(users, rows.astype(np.int32), len(distinct), self.n_threads)
        for chunk, block in engine.iterate_blocks(select_rows(distinct)):
            pairs = batch.take_slice(slice(*batch.rows.searchsorted([chunk.start, chunk.stop])))
            pairs = pairs._replace(rows=pairs.rows - np.int32(chunk.start))
            self._sum_batch(block, pairs, self_columns, out)
        return out

    def bound_means(
        self, similarity: np.ndarray, users: np.ndarray, damping: float
    ) -> Float32Array:
        """Return upper bounds on `users`' means for all items, which must be at least 64.

        `similarity` is float32 and symmetric.
        """
        kernel, rows = _kernels.bounds, self.matrix.take_rows(users)
        out, longest = np.empty(rows.shape, np.float32), int(rows.counts.max())
        magnitude = float(np.abs(rows.values).max(initial=0))
        n_threads = resolve_threads(self.n_threads, rows.nnz * rows.n_columns / 4)
        scratch = allocate_scratch(n_threads, 4 * kernel.STRIP_WIDTH * longest)
        options = min(self.n_neighbors, longest), self.threshold, damping, -magnitude
        kernel.bound_neighbor_means(rows, similarity, *options, out, scratch)
        out += 1e-4 * magnitude  # for rounding errors
        return out

    def _sum_batch(
        self, similarity: _Similarity, batch: PairBatch, self_columns: np.ndarray, out: NeighborSums
    ) -> None:
        if not len(batch.users):
            return
        kernel, matrix = _kernels.neighbors, self.matrix
        counts = matrix.get_row_counts(batch.users)
        steps = 5 * counts + 100
        n_threads = resolve_threads(self.n_threads, steps.sum())
        scratch = allocate_scratch(n_threads, kernel.get_workspace_bytes(int(counts.max())))
        options = self.n_neighbors, self.threshold, out, scratch
        for chunk in iterate_chunks("Neighborhoods", len(counts), steps, n_threads):
            pairs, skipped = batch.take_slice(chunk), self_columns[chunk]
            if isinstance(similarity, Csr):
                zeros = allocate_aligned((n_threads, matrix.n_columns))
                kernel.sum_sparse_neighbors(
                    matrix, similarity, pairs, skipped, pairs.find_row_bounds(), *options, zeros
                )
            else:
                kernel.sum_dense_neighbors(matrix, similarity, pairs, skipped, *options)


def _allocate_sums(length: int) -> NeighborSums:
    return NeighborSums(np.empty(length), np.empty(length), np.empty(length, np.int32))
