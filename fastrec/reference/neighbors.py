"""Neighborhood means, one pair at a time."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

from fastrec.reference.entries import as_coo, list_rows
from fastrec.utils.typing import Float32Array, Int32Array, SparseMatrix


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
    """See `fastrec.kernels.knn_predict` for the parameters and the result."""
    ratings = list_rows(X)
    if isinstance(similarity, sparray | spmatrix):
        similarity = as_coo(similarity).toarray()
    dense = np.asarray(similarity)
    threshold = float(dense.dtype.type(threshold))
    means, sizes = [], []
    for user, item in zip(np.atleast_1d(users), np.atleast_1d(items), strict=True):
        weights = {j: float(dense[item, j]) for j in ratings[user] if j != item}
        candidates = [j for j in weights if weights[j] > threshold]
        neighbors = sorted(candidates, key=weights.__getitem__, reverse=True)[:n_neighbors]
        total = sum(weights[j] * ratings[user][j] for j in neighbors)
        means.append(total / sum(weights[j] for j in neighbors) if neighbors else 0)
        sizes.append(len(neighbors))
    return np.array(means, np.float32), np.array(sizes, np.int32)
