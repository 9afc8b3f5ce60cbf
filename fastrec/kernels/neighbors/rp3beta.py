"""RP3beta: item weights from random walks of three steps (Paudel et al., 2016)."""

import numpy as np

from fastrec.errors import InputValueError
from fastrec.kernels.neighbors.similarity import compute_top_similarity
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.utils.typing import CsrMatrix, SparseMatrix
from fastrec.utils.validation import check_integer, check_number

_MAX_EXPONENT = 3  # beyond it, powers of large degrees underflow float32


def fit_rp3beta(
    X: SparseMatrix,
    *,
    alpha: float = 0.6,
    beta: float = 0.3,
    top_n: int = 200,
    n_threads: int | None = None,
) -> CsrMatrix:
    """Compute W[i, j] = d_i^-alpha d_j^-beta * the sum over common users of d_u^-alpha.

    A degree d is a row's or a column's sum of `X`, and a user's term is also multiplied by
    (X[u, i] * X[u, j])^alpha. The scores of a history x are x @ W.

    Parameters
    ----------
    X : sparse matrix or array of shape (n_users, n_items)
        Nonnegative weights, usually all 1. Repeated entries add up.
    alpha : float, default 0.6
        The exponent of the transition probabilities, from 0 to 3.
    beta : float, default 0.3
        The exponent of the popularity penalty, from 0 to 3.
    top_n : int, default 200
        Each row retains its `top_n` largest weights.
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    float32 csr_matrix of shape (n_items, n_items)
        With an empty diagonal.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If `X` has a negative value or one that is not finite, or an argument is out of range.
    MemoryError
        If the result would exceed the memory limit.
    """
    matrix = as_csr(X, n_threads, sums_repeats=True)
    if (lowest := matrix.values.min(initial=1)) < 0:
        raise InputValueError(f"X must have no negative weight, but has {lowest:g}")
    matrix = matrix if lowest else matrix.filter_entries(matrix.values > 0)
    return compute_walk_weights(
        matrix, alpha, beta, check_integer("top_n", top_n, 1), n_threads
    ).to_scipy()


def compute_walk_weights(
    matrix: Csr, alpha: float, beta: float, top_n: int, n_threads: int | None
) -> Csr:
    """Run `fit_rp3beta` on positive weights."""
    alpha = check_number("alpha", alpha, 0, _MAX_EXPONENT)
    beta = check_number("beta", beta, 0, _MAX_EXPONENT)
    degrees = matrix.compute_moments(n_threads=n_threads)[0], matrix.sum_by_column()
    users, items = (np.where(side > 0, side, 1) for side in degrees)
    if (matrix.values != 1).any():
        matrix = matrix.replace_values(matrix.values**alpha)
    # A row's scale does not change its top n, so the symmetric d_i^-beta d_j^-beta is selected.
    scaled = matrix.scale_values(users ** (-alpha / 2), items**-beta)
    top_n = min(top_n, max(matrix.n_columns - 1, 1))
    weights = compute_top_similarity(scaled, None, top_n, n_threads)
    weights = weights.subtract_offsets(row_scales=items ** (beta - alpha), n_threads=n_threads)
    if not np.isfinite(weights.values.max(initial=0)):
        raise InputValueError(f"The weights overflow float32 at alpha={alpha:g}; rescale X")
    return weights
