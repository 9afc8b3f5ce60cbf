"""Similarities between the columns of a sparse matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TypedDict, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike

from fastrec import _kernels
from fastrec.kernels.neighbors.similarity_engine import SimilarityEngine, SimilarityMetric
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr, pack_rows, stack_rows
from fastrec.kernels.sparse.encoding import argsort_descending, invert_permutation
from fastrec.parallel.executor import Executor, get_active_executor, split_into_shards
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import require_memory
from fastrec.utils.signatures import copy_overloads
from fastrec.utils.typing import CsrMatrix, Float32Array, SparseMatrix
from fastrec.utils.validation import check_integer


class _Options(TypedDict, total=False):
    common_raters: bool
    min_support: int
    shrinkage: float
    n_threads: int | None


@overload
def pearson_similarity(
    X: SparseMatrix, *, top_n: None = None, **kwargs: Unpack[_Options]
) -> Float32Array: ...
@overload
def pearson_similarity(X: SparseMatrix, *, top_n: int, **kwargs: Unpack[_Options]) -> CsrMatrix: ...
def pearson_similarity(
    X: SparseMatrix,
    *,
    top_n: int | None = None,
    common_raters: bool = False,
    min_support: int = 1,
    shrinkage: float = 0,
    n_threads: int | None = None,
) -> Float32Array | CsrMatrix:
    """Compute the Pearson similarity between the columns of `X`.

    The default differs from the Pearson of pandas and Surprise; `common_raters=True` matches it.
    The cost is at most the sum of the users' squared rating counts, and much less for dense data.

    Parameters
    ----------
    X : sparse matrix or array of shape (n_users, n_items)
        The ratings. A stored 0 is a rating.
    top_n : int, optional
        Retain only each row's `top_n` positive values, with ties broken by lower index. No dense
        (n_items, n_items) array is then allocated.
    common_raters : bool, default False
        If False, a column's mean and norm use all its stored values, and only the products are
        restricted to the users who rated both items. If True, all three use only those users.
    min_support : int, default 1
        A pair with fewer common raters gets 0, as does a pair with a zero norm.
    shrinkage : float, default 0
        With n common raters, the similarity is multiplied by (n - 1) / (n - 1 + `shrinkage`).
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    float32 ndarray or csr_matrix of shape (n_items, n_items)
        Dense with a zero diagonal, or sparse if `top_n` is set.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If `X` has a value that is not finite, or an argument is out of range.
    MemoryError
        If the result would exceed the memory limit.
    """
    metric = SimilarityMetric("pearson", common_raters, min_support, shrinkage)
    return _compute_similarity(as_csr(X, n_threads), metric, top_n, n_threads)


@copy_overloads(pearson_similarity)
def cosine_similarity(
    X: SparseMatrix,
    *,
    top_n: int | None = None,
    common_raters: bool = False,
    min_support: int = 1,
    shrinkage: float = 0,
    n_threads: int | None = None,
) -> Float32Array | CsrMatrix:
    """Compute the cosine similarity between the columns of `X`: Pearson without centering.

    Parameters
    ----------
    X, top_n, min_support, shrinkage, n_threads
        See `pearson_similarity`.
    common_raters : bool, default False
        Whether the norms use only the users who rated both items, as Surprise's cosine does.

    Returns
    -------
    float32 ndarray or csr_matrix of shape (n_items, n_items)
        Dense with a zero diagonal, or sparse if `top_n` is set.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If `X` has a value that is not finite, or an argument is out of range.
    MemoryError
        If the result would exceed the memory limit.
    """
    metric = SimilarityMetric("cosine", common_raters, min_support, shrinkage)
    return _compute_similarity(as_csr(X, n_threads), metric, top_n, n_threads)


@copy_overloads(pearson_similarity)
def msd_similarity(
    X: SparseMatrix,
    *,
    top_n: int | None = None,
    common_raters: bool = False,
    min_support: int = 1,
    shrinkage: float = 0,
    n_threads: int | None = None,
) -> Float32Array | CsrMatrix:
    """Compute 1 / (1 + mean squared difference) between the columns of `X`.

    Parameters
    ----------
    X, top_n, min_support, shrinkage, n_threads
        See `pearson_similarity`.
    common_raters : bool, default False
        Has no effect, since only common raters have a difference.

    Returns
    -------
    float32 ndarray or csr_matrix of shape (n_items, n_items)
        Dense with a zero diagonal, or sparse if `top_n` is set.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If `X` has a value that is not finite, or an argument is out of range.
    MemoryError
        If the result would exceed the memory limit.
    """
    metric = SimilarityMetric("msd", common_raters, min_support, shrinkage)
    return _compute_similarity(as_csr(X, n_threads), metric, top_n, n_threads)


def _compute_similarity(
    matrix: Csr, metric: SimilarityMetric, top_n: int | None, n_threads: int | None
) -> Float32Array | CsrMatrix:
    if top_n is None:
        return compute_dense_similarity(matrix, metric, n_threads)
    top_n = min(check_integer("top_n", top_n, 1), max(matrix.n_columns - 1, 1))
    return compute_top_similarity(matrix, metric, top_n, n_threads).to_scipy()


def compute_dense_similarity(
    matrix: Csr,
    metric: SimilarityMetric | None,
    n_threads: int | None,
    dtype: DTypeLike = np.float32,
) -> np.ndarray:
    """Compute all pairs. A float64 `dtype` retains the precision of common-rater metrics."""
    n = matrix.n_columns
    description = f"A dense similarity of {n:,} columns"
    require_memory(n * n * np.dtype(dtype).itemsize, description, "pass top_n for a sparse result")
    out = np.empty((n, n), dtype)
    if (executor := get_active_executor()) and dtype == np.float32:
        for items, rows in _ShardedJob(matrix, metric, _compute_dense_rows).map_shards(executor):
            out[items] = rows
        return out
    engine = SimilarityEngine(matrix, metric, n_threads)
    order, rank, n_threads = engine.item_order, engine.item_rank, resolve_threads(n_threads, n * n)
    for first, block in engine.iterate_triangle():
        block = block.astype(dtype, copy=False)
        _kernels.similarity.scatter_block(block, first, order, rank, out, n_threads)
    return out


def compute_top_similarity(
    matrix: Csr, metric: SimilarityMetric | None, top_n: int, n_threads: int | None
) -> Csr:
    n = matrix.n_columns
    if (executor := get_active_executor()) and n:
        job = _ShardedJob(matrix, metric, partial(SimilarityEngine.compute_top_rows, top_n=top_n))
        items, blocks = zip(*job.map_shards(executor), strict=True)
        return stack_rows(list(blocks), n).take_rows(invert_permutation(np.concatenate(items)))
    n_products = np.square(matrix.counts, dtype=np.float64).sum()
    description = f"top_n={top_n:,} for {n:,} columns"
    require_memory(32 * min(n * top_n, n_products), description, "lower top_n")
    engine = SimilarityEngine(matrix, metric, n_threads)
    # The triangle halves the cell count but not the selection cost: each cell updates two lists.
    if n == 0 or engine.is_sparse(n_products, n):
        return engine.compute_top_rows(np.arange(n), top_n)
    return _select_from_triangle(engine, top_n)


def _select_from_triangle(engine: SimilarityEngine, top_n: int) -> Csr:
    kernel, n = _kernels.similarity, engine.n_items
    keys, lengths = np.empty((n, 2 * top_n), np.uint64), np.zeros(n, np.int64)
    thresholds = np.full(n, kernel.MIN_POSITIVE_FLOAT32, np.float32)
    indices, values = np.empty((n, top_n), np.int32), np.empty((n, top_n), np.float32)
    counts, n_threads = np.empty(n, np.int64), resolve_threads(engine.n_threads, n * n)
    lists = keys, lengths, thresholds, indices, values, counts
    for first, block in engine.iterate_triangle():
        block = block.astype(np.float32, copy=False)
        kernel.update_top_lists(block, first, engine.item_order, *lists, n_threads)
    starts = np.arange(n, dtype=np.int64) * top_n
    return pack_rows(starts, counts, indices.ravel(), values.ravel(), n, n_threads)


@dataclass(frozen=True)
class _ShardedJob[Block]:
    """The data that each worker receives once, and the engines that it builds from them."""

    matrix: Csr
    metric: SimilarityMetric | None
    compute_rows: Callable[[SimilarityEngine, np.ndarray], Block]
    engines: dict[int | None, SimilarityEngine] = field(default_factory=dict)

    def map_shards(self, executor: Executor) -> Iterator[tuple[np.ndarray, Block]]:
        """Yield (items, rows). Items with similar counts share a shard, to fill its panels."""
        order = argsort_descending(self.matrix.count_by_column())
        shards = [order[shard] for shard in split_into_shards(np.ones(len(order)), executor)]
        blocks = executor.map(type(self).compute_shard, self, shards, "Similarities")
        return zip(shards, blocks, strict=True)

    def compute_shard(self, items: np.ndarray, n_threads: int | None) -> Block:
        if n_threads not in self.engines:
            self.engines[n_threads] = SimilarityEngine(self.matrix, self.metric, n_threads)
        return self.compute_rows(self.engines[n_threads], items)


def _compute_dense_rows(engine: SimilarityEngine, items: np.ndarray) -> np.ndarray:
    return engine.compute_dense_rows(engine.select_rows(items))
