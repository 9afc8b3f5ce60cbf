"""Top-n selection from the product of two factor matrices."""

import numpy as np
from numpy.typing import ArrayLike

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_aligned, allocate_scratch, require_memory
from fastrec.utils.progress import iterate_chunks
from fastrec.utils.typing import Float32Array, Int64Array, SparseMatrix
from fastrec.utils.validation import (
    MAX_INDEX,
    as_finite_floats,
    as_mask,
    check_integer,
    check_shape,
)

# Quantizing the items for the int16 prefilter costs about as much as scoring this many users.
_MIN_PREFILTER_USERS = 20


def top_n_products(
    user_factors: ArrayLike,
    item_factors: ArrayLike,
    n: int,
    *,
    item_biases: ArrayLike | None = None,
    exclude: SparseMatrix | None = None,
    allowed: ArrayLike | None = None,
    n_threads: int | None = None,
) -> tuple[Int64Array, Float32Array]:
    """Select each user's top `n` items by `user_factors @ item_factors.T + item_biases`.

    Scores are computed in float32, and only the selected ones are stored. The cost is
    O(n_users * n_items * n_factors).

    Parameters
    ----------
    user_factors : array-like of shape (n_users, n_factors)
    item_factors : array-like of shape (n_items, n_factors)
    n : int
        The number of items per user.
    item_biases : array-like of shape (n_items,), optional
    exclude : sparse matrix or array of shape (n_users, n_items), optional
        Its stored entries are never selected.
    allowed : boolean array-like of shape (n_items,), optional
        A mask of the items that may be selected.
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    indices : int64 ndarray of shape (n_users, min(n, n_items))
        In descending order of score, with ties broken by lower index. Padded with -1.
    scores : float32 ndarray of the same shape
        Padded with -inf.

    Raises
    ------
    InputTypeError
        If `exclude` is not sparse, or another argument has the wrong type.
    InputValueError
        If a shape is wrong, a value is not finite, or a score could overflow float32.
    MemoryError
        If the result would exceed the memory limit.
    """
    users = as_finite_floats("user_factors", user_factors)
    items = as_finite_floats("item_factors", item_factors)
    if users.ndim != 2 or items.ndim != 2 or users.shape[1] != items.shape[1]:
        raise InputValueError(
            "user_factors and item_factors must be matrices with equally many columns, "
            f"not of shapes {users.shape} and {items.shape}"
        )
    check_integer("the number of users or items", max(len(users), len(items)), 0, MAX_INDEX)
    item_biases = np.zeros(len(items)) if item_biases is None else item_biases
    biases = as_finite_floats("item_biases", item_biases)
    check_shape("item_biases", biases.shape, len(items))
    mask = np.ones(len(items), bool) if allowed is None else as_mask("allowed", allowed, len(items))
    maxima = [float(max(a.max(initial=0), -a.min(initial=0))) for a in (users, items, biases)]
    if maxima[0] * maxima[1] * users.shape[1] + maxima[2] > 1e37 or max(maxima) > 1e30:
        names = "user_factors, item_factors and item_biases"
        raise InputValueError(f"{names} have magnitudes {maxima}, which could overflow float32")
    excluded = None if exclude is None else as_csr(exclude, n_threads, "exclude")
    if excluded is not None:
        check_shape("exclude", excluded.shape, len(users), len(items))
    rows = np.arange(len(users), dtype=np.int32)
    biases = np.where(mask, biases, np.float32(-np.inf))
    return select_top_items(users, rows, items, biases, excluded, check_integer("n", n), n_threads)


def allocate_lists(n_users: int, n: int) -> tuple[Int64Array, Float32Array]:
    if n_users * n > 2**24:
        description = f"Listing {n:,} items for each of {n_users:,} users"
        require_memory(12 * n_users * n, description, "lower n, or pass fewer users per call")
    return np.empty((n_users, n), np.int64), np.empty((n_users, n), np.float32)


def select_top_items(
    user_factors: np.ndarray,
    users: np.ndarray,
    item_factors: np.ndarray,
    item_biases: np.ndarray,
    excluded: Csr | None,
    n: int,
    n_threads: int | None,
    denied: Csr | None = None,
) -> tuple[Int64Array, Float32Array]:
    """Run `top_n_products` on the rows `users`, unvalidated. A bias of -inf excludes an item.

    So does an entry of `denied`, which has a row for each of `users`.
    """
    kernel, (n_items, n_factors) = _kernels.ranking, item_factors.shape
    n = min(n, n_items)
    indices, scores = allocate_lists(len(users), n)
    if not indices.size:
        return indices, scores
    steps = n_items * (n_factors + 16) / 16 + 200 * n
    n_threads = min(resolve_threads(n_threads, len(users) * steps), len(users))
    quantized = scales = None
    n_bytes = 16 * n
    if len(users) >= _MIN_PREFILTER_USERS and n_factors and 8 * n <= n_items:
        n_tiles, n_pairs = -(-n_items // kernel.ITEMS_PER_TILE), -(-n_factors // 2)
        tiles = allocate_aligned((n_tiles, n_pairs, kernel.ITEMS_PER_TILE, 2), np.int16)
        scales = allocate_aligned((n_tiles * kernel.ITEMS_PER_TILE,))
        kernel.quantize_items(item_factors, tiles, scales, n_threads)
        quantized = tiles.reshape(-1).view(np.int32)
        item_biases = np.pad(item_biases, (0, len(scales) - n_items), constant_values=-np.inf)
        n_bytes = kernel.USERS_PER_BLOCK * (16 * n + 4 * n_pairs)
    scratch = allocate_scratch(n_threads, n_bytes)
    for chunk in iterate_chunks("Ranking", len(users), steps / 2, n_threads):
        kernel.select_top_items(
            user_factors,
            users[chunk],
            item_factors,
            item_biases,
            excluded,
            denied and denied.slice_rows(chunk),
            quantized,
            scales,
            indices[chunk],
            scores[chunk],
            scratch,
        )
    return indices, scores
