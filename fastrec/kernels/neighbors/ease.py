"""EASE: item weights from one ridge regression per item, in closed form (Steck, 2019)."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.kernels.dense import invert_in_place
from fastrec.kernels.neighbors.similarity import compute_dense_similarity
from fastrec.kernels.ranking.linear import multiply_sparse
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.utils.memory import require_memory, round_up
from fastrec.utils.progress import iterate_chunks
from fastrec.utils.typing import Float32Array, SparseMatrix
from fastrec.utils.validation import check_positive

# With fewer users than this fraction of the items, inverting their Gram matrix is faster.
_MAX_DUAL_RATIO = 0.75
# Times float32's resolution, this is about the relative error of the inverse.
_MAX_VARIANCE_INFLATION = 1e5


def fit_ease(
    X: SparseMatrix, *, regularization: float = 300.0, n_threads: int | None = None
) -> Float32Array:
    """Compute B[i, j] = -P[i, j] / P[j, j], where P is the inverse of X'X + `regularization` I.

    The scores of a history x are x @ B. The time is cubic in the smaller of X's dimensions.

    Parameters
    ----------
    X : sparse matrix or array of shape (n_users, n_items)
        The weights, usually all 1. Repeated entries add up.
    regularization : float, default 300
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    float32 ndarray of shape (n_items, n_items)
        With a zero diagonal.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If `X` has a value that is not finite, or `regularization` is too small for float32.
    MemoryError
        If two dense (n_items, n_items) arrays would exceed the memory limit.
    """
    matrix = as_csr(X, n_threads, sums_repeats=True)
    _require_square_memory(matrix.n_columns)
    if not prefers_dual_form(*matrix.shape):
        return compute_item_weights(matrix, regularization, n_threads)
    by_item = matrix.transpose(n_threads)
    inverse, leverages = compute_dual_form(by_item, regularization, n_threads)
    weights = multiply_sparse(
        by_item, multiply_sparse(by_item, inverse, n_threads).T.copy(), n_threads
    )
    weights /= 1 - leverages
    np.fill_diagonal(weights, 0)
    return weights


def prefers_dual_form(n_users: int, n_items: int) -> bool:
    return n_users < _MAX_DUAL_RATIO * n_items


def compute_item_weights(matrix: Csr, regularization: float, n_threads: int | None) -> Float32Array:
    negated = _invert_gram(matrix, regularization, n_threads)
    weights: Float32Array = negated / -negated.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


def compute_dual_form(
    by_item: Csr, regularization: float, n_threads: int | None
) -> tuple[Float32Array, Float32Array]:
    """Return K, the inverse of XX' + `regularization` I, and the diagonal h of X'KX.

    By the Woodbury identity, B[i, j] is (X'KX)[i, j] / (1 - h[j]) off the diagonal.
    """
    inverse = -_invert_gram(by_item, regularization, n_threads)
    leverages = np.empty(by_item.shape[0], np.float32)
    for chunk in iterate_chunks(
        "Leverages", len(leverages), len(inverse) * (by_item.counts + 20), 1
    ):
        rows = by_item.slice_rows(chunk)
        products = multiply_sparse(rows, inverse, n_threads)[
            rows.expand_row_indices(), rows.indices
        ]
        leverages[chunk] = rows.replace_values(products * rows.values).compute_moments()[0]
    if leverages.max(initial=0) > 1 - 1 / _MAX_VARIANCE_INFLATION:
        raise _build_precision_error(regularization)
    return inverse, leverages


def _invert_gram(matrix: Csr, regularization: float, n_threads: int | None) -> np.ndarray:
    """Return the negated inverse of the regularized Gram matrix of the columns, as a view."""
    n, regularization = matrix.n_columns, check_positive("regularization", regularization)
    _require_square_memory(n)
    padded = replace(matrix, n_columns=round_up(n + 1, _kernels.dense.PANEL_WIDTH))
    squares = np.bincount(matrix.indices, np.square(matrix.values, dtype=float), padded.n_columns)
    diagonal = squares + regularization
    if diagonal.max() < 1e30:
        gram = compute_dense_similarity(padded, None, n_threads)
        np.fill_diagonal(gram, diagonal)
        with suppress(np.linalg.LinAlgError):
            invert_in_place(gram, n_threads)
            if (-gram.diagonal() * diagonal).max() < _MAX_VARIANCE_INFLATION:
                return gram[:n, :n]
    raise _build_precision_error(regularization)


def _require_square_memory(n: int) -> None:
    remedy = "use RP3Beta or ImplicitALS, or fewer items"
    require_memory(8.0 * n * n, f"EASE's dense matrix of size {n:,}", remedy)


def _build_precision_error(regularization: float) -> InputValueError:
    return InputValueError(
        f"regularization={regularization:g} is out of proportion to these weights in float32; "
        "raise it, or rescale the weights"
    )
