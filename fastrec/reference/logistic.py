"""One logistic regression per item, on a dense feature matrix, by a general optimizer."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import expit

from fastrec import kernels
from fastrec.kernels.logistic import LogisticFit, sample_raters
from fastrec.reference.entries import as_coo, list_rows
from fastrec.utils.signatures import copy_overloads
from fastrec.utils.typing import CsrMatrix, Float32Array, RandomStateLike, SparseMatrix
from fastrec.utils.validation import as_seed


@copy_overloads(kernels.item_logistic)
def item_logistic(
    X: SparseMatrix,
    labels: ArrayLike | None = None,
    *,
    penalty: str = "l1",
    C: float | ArrayLike = 0.1,
    items: ArrayLike | None = None,
    min_raters: int = 1,
    max_raters: int | None = None,
    tolerance: float | None = None,
    max_iterations: int = 1000,
    random_state: RandomStateLike = 0,
    n_threads: int | None = None,
) -> LogisticFit[CsrMatrix | Float32Array]:
    """See `fastrec.kernels.item_logistic` for the parameters and the result."""
    n_users, n_items = as_coo(X).shape
    entries = [(u, i, value) for u, row in enumerate(list_rows(X)) for i, value in row.items()]
    features, targets = np.zeros((n_users, 2 * n_items)), np.zeros((n_users, n_items))
    for index, (user, item, value) in enumerate(entries):
        features[user, 2 * item : 2 * item + 2] = 1, value
        targets[user, item] = value > 0 if labels is None else np.asarray(labels)[index]
    requested = range(n_items) if items is None else np.atleast_1d(items)
    selected = [item for item in requested if features[:, 2 * item].sum() >= min_raters]
    solutions, seed = np.zeros((len(selected), 2 * n_items + 1)), as_seed(random_state)
    for row, item in enumerate(selected):
        raters = np.flatnonzero(features[:, 2 * item])
        raters = raters[sample_raters(len(raters), max_raters or n_users, item, seed)]
        others = features[raters]
        others[:, 2 * item : 2 * item + 2] = 0
        item_C = np.broadcast_to(C, n_items)[item]
        solutions[row] = _fit_regression(others, targets[raters, item], penalty, item_C)
    weights = solutions[:, :-1].astype(np.float32)
    return LogisticFit(
        np.array(selected, np.int32),
        csr_matrix(weights) if penalty == "l1" else weights,
        solutions[:, -1].astype(np.float32),
        np.ones(len(selected), bool),
    )


def _fit_regression(
    features: np.ndarray, targets: np.ndarray, penalty: str, C: float
) -> np.ndarray:
    """Return the weights, then the intercept. Writing w = w+ - w- makes the L1 penalty smooth."""
    n = features.shape[1]
    if targets.min() == targets.max():
        return np.append(np.zeros(n), np.log((targets.sum() + 0.5) / ((1 - targets).sum() + 0.5)))

    def compute_objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ (x[:n] - x[n:-1]) + x[-1]
        loss = C * np.sum(np.logaddexp(0, logits) - targets * logits)
        slopes = C * (expit(logits) - targets)
        gradient = np.r_[slopes @ features, -slopes @ features, slopes.sum()]
        if penalty == "l1":
            return loss + x[:-1].sum(), gradient + np.r_[np.ones(2 * n), 0]
        return loss + x[:-1] @ x[:-1] / 2, gradient + np.r_[x[:-1], 0]

    bounds = [(0, None)] * (2 * n) + [(None, None)]
    x = minimize(
        compute_objective, np.zeros(2 * n + 1), method="L-BFGS-B", jac=True, bounds=bounds,
        options={"ftol": 1e-14, "gtol": 1e-9},
    ).x  # fmt: skip
    return np.append(x[:n] - x[n:-1], x[-1])
