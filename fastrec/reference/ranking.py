"""The kernels of implicit feedback, on dense float64 arrays."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse

from fastrec.kernels import ImplicitFactors
from fastrec.reference.entries import as_coo
from fastrec.reference.selection import select_unexcluded
from fastrec.utils.typing import CsrMatrix, Float32Array, Int64Array, RandomStateLike, SparseMatrix
from fastrec.utils.validation import as_seed


def _as_dense(X: SparseMatrix | ArrayLike) -> np.ndarray:
    return np.asarray(as_coo(X).toarray() if issparse(X) else X, np.float64)


def fit_implicit_als(
    X: SparseMatrix,
    *,
    n_factors: int = 64,
    regularization: float = 10.0,
    alpha: float = 2.0,
    n_epochs: int = 15,
    initial: tuple[ArrayLike, ArrayLike] | None = None,
    n_steps: int = 2,
    random_state: RandomStateLike = 0,
    n_threads: int | None = None,
) -> ImplicitFactors:
    """See `fastrec.kernels.fit_implicit_als` for the parameters and the result."""
    weights, entries = _as_dense(X), as_coo(X)
    is_stored = np.zeros(weights.shape, bool)
    is_stored[entries.row, entries.col] = True
    confidences, targets = np.where(is_stored, alpha * abs(weights), 1), weights > 0
    if initial is None:
        rng = np.random.default_rng(as_seed(random_state))
        draws = rng.random((weights.shape[1], n_factors), np.float32)
        initial = np.zeros((len(weights), n_factors)), 0.1 * (draws - 0.5)
    users, items = (np.array(side, np.float64) for side in initial)
    for _ in range(n_epochs):
        _improve_rows(users, items, confidences, targets, is_stored, regularization, n_steps)
        _improve_rows(items, users, confidences.T, targets.T, is_stored.T, regularization, n_steps)
    return ImplicitFactors(users.astype(np.float32), items.astype(np.float32))


def _improve_rows(
    rows: np.ndarray,
    fixed: np.ndarray,
    confidences: np.ndarray,
    targets: np.ndarray,
    is_stored: np.ndarray,
    regularization: float,
    n_steps: int,
) -> None:
    """Run conjugate gradients, preconditioned by the system at the row's mean confidence."""
    ridge = regularization * np.eye(fixed.shape[1])
    rows[~is_stored.any(axis=1)] = 0
    for row, confidence, target in zip(rows, confidences, targets, strict=True):
        system = (fixed.T * confidence) @ fixed + ridge
        preconditioner = np.linalg.inv(max(confidence.mean(), 1) * fixed.T @ fixed + ridge)
        residual = fixed.T @ (confidence * target) - system @ row
        direction = preconditioner @ residual
        for _ in range(n_steps):
            if (norm := residual @ preconditioner @ residual) < 1e-30:
                break
            step = norm / (direction @ system @ direction)
            row[:] += step * direction
            residual = residual - step * system @ direction
            ratio = residual @ preconditioner @ residual / norm
            direction = preconditioner @ residual + ratio * direction


def fit_ease(
    X: SparseMatrix, *, regularization: float = 300.0, n_threads: int | None = None
) -> Float32Array:
    """See `fastrec.kernels.fit_ease` for the parameters and the result."""
    dense = _as_dense(X)
    inverse = np.linalg.inv(dense.T @ dense + regularization * np.eye(dense.shape[1]))
    return np.asarray(np.eye(len(inverse)) - inverse / inverse.diagonal(), np.float32)


def fit_rp3beta(
    X: SparseMatrix,
    *,
    alpha: float = 0.6,
    beta: float = 0.3,
    top_n: int = 200,
    n_threads: int | None = None,
) -> CsrMatrix:
    """See `fastrec.kernels.fit_rp3beta` for the parameters and the result."""
    dense = _as_dense(X)
    user_degrees, item_degrees = (np.where(d > 0, d, 1) for d in (dense.sum(1), dense.sum(0)))
    to_users = (dense / item_degrees) ** alpha * (dense > 0)
    to_items = (dense / user_degrees[:, None]) ** alpha * (dense > 0)
    weights = to_users.T @ to_items / item_degrees**beta
    np.fill_diagonal(weights, 0)
    np.put_along_axis(weights, np.argsort(-weights, kind="stable")[:, top_n:], 0, axis=1)
    return csr_matrix(weights, dtype=np.float32)


def rank_items(
    queries: SparseMatrix,
    item_weights: SparseMatrix | ArrayLike,
    n: int,
    *,
    exclude: SparseMatrix | None = None,
    n_threads: int | None = None,
) -> tuple[Int64Array, Float32Array]:
    """See `fastrec.kernels.rank_items` for the parameters and the result."""
    return select_unexcluded(_as_dense(queries) @ _as_dense(item_weights), n, exclude)
