"""Scores that are the product of sparse histories and item weights, and their top n."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import issparse

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.kernels.ranking.top_products import allocate_lists
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr, build_empty_csr
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_scratch
from fastrec.utils.progress import iterate_chunks, track_progress
from fastrec.utils.typing import Float32Array, Int64Array, SparseMatrix
from fastrec.utils.validation import as_finite_floats, check_integer, check_shape

_CELLS_PER_BLOCK = 2**21


def rank_items(
    queries: SparseMatrix,
    item_weights: SparseMatrix | ArrayLike,
    n: int,
    *,
    exclude: SparseMatrix | None = None,
    n_threads: int | None = None,
) -> tuple[Int64Array, Float32Array]:
    """Select the top `n` of each row of `queries @ item_weights`, without storing the product.

    Parameters
    ----------
    queries : sparse matrix or array of shape (n_queries, n_inputs)
        The histories. Repeated entries add up.
    item_weights : sparse matrix or array-like of shape (n_inputs, n_items)
        Such as the result of `fit_ease` or `fit_rp3beta`. A sparse matrix's missing entry is 0.
    n : int
        The number of items per query.
    exclude : sparse matrix or array of shape (n_queries, n_items), optional
        Its stored entries are never selected. Pass `queries` to omit the histories.
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    indices : int64 ndarray of shape (n_queries, min(n, n_items))
        In descending order of score, with ties broken by lower index. Padded with -1.
    scores : float32 ndarray of the same shape
        Padded with -inf.

    Raises
    ------
    InputTypeError
        If `queries` or `exclude` is not sparse, or another argument has the wrong type.
    InputValueError
        If a shape is wrong, a value is not finite, or a score could overflow float32.
    MemoryError
        If the result would exceed the memory limit.
    """
    rows, n = as_csr(queries, n_threads, "queries", True), check_integer("n", n)
    weights: Csr | np.ndarray
    if issparse(item_weights):
        weights = as_csr(item_weights, n_threads, "item_weights", True)
    else:
        weights = as_finite_floats("item_weights", item_weights)
    check_shape("item_weights", weights.shape, rows.n_columns, weights.shape[-1])
    values = rows.values, weights.values if isinstance(weights, Csr) else weights
    maxima = [float(max(array.max(initial=0), -array.min(initial=0))) for array in values]
    if maxima[0] * maxima[1] * rows.counts.max(initial=0) > 1e38:
        raise InputValueError(
            f"queries and item_weights have magnitudes {maxima}, which could overflow float32"
        )
    shape = rows.shape[0], weights.shape[1]
    excluded = (
        build_empty_csr(shape) if exclude is None else as_csr(exclude, n_threads, "exclude", True)
    )
    check_shape("exclude", excluded.shape, *shape)
    biases = np.zeros(shape[1], np.float32)
    if isinstance(weights, Csr):
        return rank_sparse_products(rows, weights, biases, excluded, n, n_threads)

    def compute_scores(block: slice) -> Float32Array:
        return multiply_sparse(rows.slice_rows(block), weights, n_threads)

    return rank_blocks(compute_scores, biases, excluded, n, n_threads)


def multiply_sparse(left: Csr, right: Csr | np.ndarray, n_threads: int | None) -> Float32Array:
    """Return `left @ right` as a dense array."""
    out = np.zeros((left.shape[0], right.shape[1]), np.float32)
    if isinstance(right, Csr):
        n_threads = resolve_threads(n_threads, left.nnz * right.nnz / max(right.shape[0], 1))
        _kernels.scores.add_sparse_product(left, right, out, n_threads)
    elif left.nnz:
        n_threads = resolve_threads(n_threads, left.nnz * right.shape[1] / 8)
        _kernels.products.add_dense_product(left, right, out, n_threads)
    return out


def gather_sparse_product(left: Csr, right: Csr, pairs: Csr, n_threads: int | None) -> Float32Array:
    """Return `left @ right` at the entries of `pairs`, without storing its rows."""
    values = np.empty(pairs.nnz, np.float32)
    steps = 2 * left.counts * (right.nnz / max(right.shape[0], 1)) + right.n_columns / 8
    n_threads = resolve_threads(n_threads, steps.sum())
    scratch = allocate_scratch(n_threads, 4 * right.n_columns).view(np.float32)
    for chunk in iterate_chunks("Scoring", len(steps), steps, n_threads):
        rows, out = pairs.slice_rows(chunk), values[pairs.indptr[chunk.start] :]
        _kernels.scores.gather_sparse_product(left.slice_rows(chunk), right, rows, out, scratch)
    return values


def gather_blocks(compute_scores: Callable[[slice], np.ndarray], pairs: Csr) -> Float32Array:
    """Return the entries `pairs` of blocks of rows of scores."""
    values = np.empty(pairs.nnz, np.float32)
    for block in iterate_chunks("Scoring", pairs.shape[0], 100 * pairs.n_columns, 1):
        rows, span = (
            pairs.slice_rows(block),
            slice(pairs.indptr[block.start], pairs.indptr[block.stop]),
        )
        values[span] = compute_scores(block)[rows.expand_row_indices(), rows.indices]
    return values


def rank_blocks(
    compute_scores: Callable[[slice], np.ndarray],
    biases: np.ndarray,
    excluded: Csr,
    n: int,
    n_threads: int | None,
) -> tuple[Int64Array, Float32Array]:
    """Select from blocks of rows of scores, plus `biases`. A bias of -inf excludes an item."""
    n_rows, n_items = excluded.shape[0], len(biases)
    indices, scores = allocate_lists(n_rows, min(n, n_items))
    if not indices.size:
        return indices, scores
    height = max(_CELLS_PER_BLOCK // n_items // 4, 2) * 4
    scratch = allocate_scratch(resolve_threads(n_threads, n_rows * n_items), 8 * n_items)
    with track_progress("Ranking", n_rows) as advance:
        for start in range(0, n_rows, height):
            block = slice(start, min(start + height, n_rows))
            rows = excluded.slice_rows(block), indices[block], scores[block]
            _kernels.scores.rank_dense_rows(compute_scores(block), biases, *rows, scratch)
            advance(block.stop - start)
    return indices, scores


def rank_sparse_products(
    queries: Csr, weights: Csr, biases: np.ndarray, excluded: Csr, n: int, n_threads: int | None
) -> tuple[Int64Array, Float32Array]:
    """Select from `queries @ weights + biases`, at a cost that follows the number of products."""
    indices, scores = allocate_lists(queries.shape[0], n := min(n, len(biases)))
    if not indices.size:
        return indices, scores
    steps = 2 * queries.counts * (weights.nnz / max(weights.shape[0], 1)) + len(biases) / 4 + 50 * n
    n_threads = min(resolve_threads(n_threads, steps.sum()), len(steps))
    scratch = allocate_scratch(n_threads, 12 * len(biases) + 8 * n)
    for chunk in iterate_chunks("Ranking", len(steps), steps, n_threads):
        rows = excluded.slice_rows(chunk), indices[chunk], scores[chunk]
        _kernels.scores.rank_sparse_products(
            queries.slice_rows(chunk), weights, biases, *rows, scratch
        )
    return indices, scores


def rank_entries(matrix: Csr, n: int, n_threads: int | None) -> tuple[Int64Array, Float32Array]:
    """Select among the stored values of each row."""
    indices, scores = allocate_lists(matrix.shape[0], n)
    if indices.size:
        scratch = allocate_scratch(resolve_threads(n_threads, 5 * matrix.nnz), 16 * n)
        _kernels.scores.rank_entries(matrix, indices, scores, scratch)
    return indices, scores


def add_normalized_rows(
    total: np.ndarray, scores: np.ndarray, seen: Csr, weight: float, n_threads: int | None
) -> Float32Array:
    """Add to `total` each row of `scores`, times `weight` over its best score outside `seen`.

    Return those factors. A row with no positive score there gets 0.
    """
    saved, factors = np.empty(seen.nnz, np.float32), np.empty(len(total), np.float32)
    n_threads = resolve_threads(n_threads, total.size / 2)
    _kernels.scores.add_normalized_rows(scores, seen, weight, saved, total, factors, n_threads)
    return factors
