"""One logistic regression for every item."""

from dataclasses import dataclass, replace
from typing import Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.kernels.sparse import csr
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.kernels.sparse.encoding import invert_permutation
from fastrec.kernels.sparse.pairs import PairBatch
from fastrec.parallel.executor import get_active_executor, split_into_shards
from fastrec.parallel.threads import resolve_threads
from fastrec.utils import validation
from fastrec.utils.memory import allocate_aligned, allocate_scratch, require_memory
from fastrec.utils.progress import iterate_chunks, run_interruptibly
from fastrec.utils.typing import CsrMatrix, Float32Array, RandomStateLike, SparseMatrix
from fastrec.utils.validation import as_seed, check_choice, check_integer, check_positive
from fastrec.utils.warnings import warn_caller

_DEFAULT_TOLERANCES = {"l1": 0.01, "l2": 5e-5}
_PASSES_PER_ITEM = 30  # approximate number of passes over each rater's row
_PROGRESS_LABEL = "Logistic regressions"

type _Labels = ArrayLike | None
type _L1 = Literal["l1"]
type _L2 = Literal["l2"]


@dataclass(frozen=True, eq=False)
class LogisticFit[Weights]:
    """The result of `item_logistic`. Row r of each field belongs to `items[r]`.

    Attributes
    ----------
    items : int32 ndarray of shape (n_fitted,)
    weights : float32 csr_matrix (L1) or ndarray (L2) of shape (n_fitted, 2 * n_items)
        Column 2 j is the weight of item j's "is rated" indicator, and 2 j + 1 that of its value.
    intercepts : float32 ndarray of shape (n_fitted,)
    converged : bool ndarray of shape (n_fitted,)
    """

    items: np.ndarray
    weights: Weights
    intercepts: Float32Array
    converged: np.ndarray


class _Options(TypedDict, total=False):
    C: float | ArrayLike
    items: ArrayLike | None
    min_raters: int
    max_raters: int | None
    tolerance: float | None
    max_iterations: int
    random_state: RandomStateLike
    n_threads: int | None


@overload
def item_logistic(
    X: SparseMatrix, labels: _Labels = ..., *, penalty: _L1 = ..., **kwargs: Unpack[_Options]
) -> LogisticFit[CsrMatrix]: ...
@overload
def item_logistic(
    X: SparseMatrix, labels: _Labels = ..., *, penalty: _L2, **kwargs: Unpack[_Options]
) -> LogisticFit[Float32Array]: ...
@overload
def item_logistic(
    X: SparseMatrix, labels: _Labels = ..., *, penalty: str, **kwargs: Unpack[_Options]
) -> LogisticFit[CsrMatrix | Float32Array]: ...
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
    """Fit one logistic regression per item, which classifies its raters from their other ratings.

    A rater has two features for every other item: 1 if it is rated, and the stored value. As in
    scikit-learn, the objective is `C` times the logistic loss plus |w|_1 or |w|^2 / 2, with an
    unpenalized intercept. No feature matrix is built. An item whose labels are all equal gets zero
    weights and a finite intercept.

    Parameters
    ----------
    X : sparse matrix or array of shape (n_users, n_items)
        Centered ratings.
    labels : boolean array-like of shape (nnz,), optional
        One label per stored value, in sorted CSR order. The default is `value > 0`.
    penalty : {"l1", "l2"}, default "l1"
    C : float or array-like of shape (n_items,), default 0.1
        The inverse of the regularization strength.
    items : integer array-like, optional
        The columns to fit. The default is all.
    min_raters : int, default 1
        Items with fewer raters are skipped.
    max_raters : int, optional
        Items with more raters are fitted on a random sample of this size.
    tolerance : float, optional
        For L1, the largest violation of the optimality conditions (default 0.01; the penalty's
        slope is 1). For L2, the relative duality gap (default 5e-5).
    max_iterations : int, default 1000
        Items that do not reach `tolerance` are flagged in `converged`, with a warning.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the samples of raters.
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    LogisticFit
        `weights` is a `csr_matrix` for L1 and a dense array for L2.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If a shape is wrong, or a value is not finite or out of range.
    MemoryError
        If the weights or the solver's workspace would exceed the memory limit.
    """
    fit = fit_items(
        as_csr(X, n_threads), labels, penalty, C, items, min_raters, max_raters, tolerance,
        max_iterations, random_state, n_threads,
    )  # fmt: skip
    weights = fit.weights.to_scipy() if isinstance(fit.weights, Csr) else fit.weights
    return LogisticFit(fit.items, weights, fit.intercepts, fit.converged)


type _Fit = LogisticFit[Csr | Float32Array]


@dataclass(frozen=True, eq=False)
class _Problems:
    """One regression per row of `labels`. The compiled solvers read these attributes."""

    features: Csr
    labels: Csr
    items: np.ndarray
    C: np.ndarray
    is_l1: bool
    tolerance: float
    max_iterations: int

    def estimate_costs(self) -> np.ndarray:
        return self.labels.sum_by_row(self.features.counts, 1) + self.features.n_columns


def fit_items(
    features: Csr,
    labels: ArrayLike | None,
    penalty: str,
    C: float | ArrayLike,
    items: ArrayLike | None,
    min_raters: int,
    max_raters: int | None,
    tolerance: float | None,
    max_iterations: int,
    random_state: RandomStateLike,
    n_threads: int | None,
) -> _Fit:
    """Run `item_logistic`, but return L1 weights as a `Csr`."""
    n_items = check_integer("the number of items", features.n_columns, 0, 2**30 - 1)
    is_l1 = check_choice("penalty", penalty, _DEFAULT_TOLERANCES) == "l1"
    C = validation.as_finite_floats("C", C, np.float64)
    if C.shape not in ((1,), (n_items,)) or (C <= 0).any():
        raise InputValueError(f"C must be one positive number, or {n_items} of them, not {C}")
    labels = features.values > 0 if labels is None else labels
    is_positive = validation.as_mask("labels", labels, features.nnz)
    by_item = features.replace_values(is_positive.astype(np.float32)).transpose(n_threads)
    items = np.arange(n_items) if items is None else items
    items = validation.as_index_array("items", items, n_items)
    items = items[by_item.get_row_counts(items) >= check_integer("min_raters", min_raters, 1)]
    if not is_l1:
        description = f"Storing L2 weights for {len(items):,} of {n_items:,} items"
        require_memory(8 * len(items) * n_items, description, "use L1, or raise min_raters")
    tolerance = _DEFAULT_TOLERANCES[penalty] if tolerance is None else tolerance
    problems = _Problems(
        features,
        _sample_labels(by_item, items, max_raters, as_seed(random_state)),
        items,
        np.broadcast_to(C, n_items)[items],
        is_l1,
        check_positive("tolerance", tolerance),
        check_integer("max_iterations", max_iterations, 1, 10**9),
    )
    del by_item
    if (executor := get_active_executor()) and len(items):
        shards = split_into_shards(problems.estimate_costs(), executor)
        fit = _concatenate_fits(list(executor.map(_solve_shard, problems, shards, _PROGRESS_LABEL)))
    else:
        fit = _solve_shard(problems, slice(0, len(items)), n_threads)
    if n_unconverged := np.count_nonzero(~fit.converged):
        remedy = "lower C, or raise tolerance or max_iterations"
        warn_caller(f"{n_unconverged:,} of {len(items):,} items did not converge; {remedy}")
    return fit


def _concatenate_fits(fits: list[_Fit]) -> _Fit:
    sparse = [fit.weights for fit in fits if isinstance(fit.weights, Csr)]
    dense = [fit.weights for fit in fits if not isinstance(fit.weights, Csr)]
    return LogisticFit(
        np.concatenate([fit.items for fit in fits]),
        csr.stack_rows(sparse, sparse[0].n_columns) if sparse else np.concatenate(dense),
        np.concatenate([fit.intercepts for fit in fits]),
        np.concatenate([fit.converged for fit in fits]),
    )


def _sample_labels(by_item: Csr, items: np.ndarray, limit: int | None, seed: int | None) -> Csr:
    """Return the rows `items` of `by_item`, each sampled down to at most `limit` entries."""
    if limit is None:
        return by_item.take_rows(items)
    counts, limit = by_item.get_row_counts(items), check_integer("max_raters", limit, 1)
    indptr = csr.compute_offsets(counts.clip(max=limit))
    entries = csr.concatenate_ranges(by_item.indptr[items], indptr)
    for row in np.flatnonzero(counts > limit):
        sample = sample_raters(counts[row], limit, items[row], seed)
        entries[indptr[row] : indptr[row + 1]] = by_item.indptr[items[row]] + sample
    return Csr(indptr, by_item.indices[entries], by_item.values[entries], by_item.n_columns)


def sample_raters(n_raters: int, limit: int, item: int, seed: int | None) -> np.ndarray:
    """Return the ascending positions, among an item's raters, of its training sample."""
    rng = np.random.default_rng(None if seed is None else [seed, item])
    return np.sort(rng.choice(n_raters, min(limit, n_raters), replace=False))


def _solve_shard(problems: _Problems, shard: slice, n_threads: int | None) -> _Fit:
    kernel, features = _kernels.logistic, problems.features
    n_features = 2 * features.n_columns
    if shard.stop - shard.start < len(problems.items):
        labels = problems.labels.take_rows(np.arange(shard.start, shard.stop))
        items = problems.items[shard]
        problems = replace(problems, labels=labels, items=items, C=problems.C[shard])
    counts, steps = problems.labels.counts, _PASSES_PER_ITEM * problems.estimate_costs()
    order = np.argsort(-steps, kind="stable")  # similar costs in a chunk balance the threads
    n_threads = max(1, min(resolve_threads(n_threads, steps.sum()), len(order)))
    n_bytes = kernel.get_workspace_bytes(problems.is_l1, int(counts.max(initial=0)), n_features)
    require_memory(n_threads * n_bytes, "The solver's workspace", "lower max_raters")
    intercepts, converged = np.empty(len(order), np.float32), np.empty(len(order), np.uint8)
    chunks = iterate_chunks(_PROGRESS_LABEL, len(order), steps[order] / 8, n_threads)
    stop_flag, blocks = np.zeros(1, np.int32), []
    buffers = intercepts, converged, allocate_scratch(n_threads, n_bytes), stop_flag
    weights: Csr | Float32Array
    with run_interruptibly(stop_flag) as run_kernel:
        if problems.is_l1:
            for rows in (order[chunk] for chunk in chunks):
                limits = [kernel.get_max_weight_count(n, n_features) for n in counts[rows]]
                starts, sizes = csr.compute_offsets(np.array(limits)), np.empty(len(rows), np.int64)
                out = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
                run_kernel(kernel.fit_l1, problems, rows, starts, sizes, *out, *buffers)
                blocks.append(csr.pack_rows(starts, sizes, *out, n_features, 1))
            weights = csr.stack_rows(blocks, n_features).take_rows(invert_permutation(order))
        else:
            weights = np.zeros((len(order), n_features), np.float32)
            squares = features.compute_moments(n_threads=n_threads)[1] + features.counts
            for chunk in chunks:
                run_kernel(kernel.fit_l2, problems, order[chunk], squares, weights, *buffers)
    return LogisticFit(problems.items, weights, intercepts, converged.view(bool))


def compute_logits(
    features: Csr,
    weights: Csr | np.ndarray,
    users: np.ndarray,
    rows: np.ndarray,
    n_threads: int | None,
) -> Float32Array:
    """Return features[users[k]] . weights[rows[k]] for each k, for valid int32 indices."""
    kernel, out = _kernels.logistic, np.empty(len(users), np.float32)
    batch = PairBatch.from_pairs(users, rows, weights.shape[0], n_threads)
    steps = features.get_row_counts(batch.users) + 50
    n_threads = resolve_threads(n_threads, steps.sum())
    for chunk in iterate_chunks("Logits", len(users), steps, n_threads):
        pairs = batch.take_slice(chunk)
        if isinstance(weights, Csr):
            zeros = allocate_aligned((n_threads, weights.n_columns))
            bounds = pairs.find_row_bounds()
            kernel.compute_sparse_logits(features, weights, *pairs, bounds, out, zeros)
        else:
            kernel.compute_dense_logits(features, weights, *pairs, out, n_threads)
    return out


def compute_split_means(
    ratings: Csr, users: np.ndarray, centers: np.ndarray, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's mean rating above, and at or below, its center; the center if none."""
    above, below = np.empty((2, len(users)))
    steps = ratings.get_row_counts(users) + 20
    n_threads = resolve_threads(n_threads, steps.sum())
    for chunk in iterate_chunks("Rating rule", len(users), steps, n_threads):
        _kernels.logistic.compute_split_means(
            ratings, users[chunk], centers[chunk], above[chunk], below[chunk], n_threads
        )
    return above, below
