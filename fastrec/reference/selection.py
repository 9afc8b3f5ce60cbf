"""Selection by a full stable sort."""

import numpy as np
from numpy.typing import ArrayLike

from fastrec.reference.entries import list_rows
from fastrec.utils.typing import Float32Array, FloatArray, Int64Array, SparseMatrix


def top_n(
    scores: ArrayLike, n: int, *, n_threads: int | None = None
) -> tuple[Int64Array, FloatArray]:
    """See `fastrec.kernels.top_n` for the parameters and the result."""
    array = np.asarray(scores)
    array = array if array.dtype == np.float32 else array.astype(np.float64)
    indices = np.argsort(-array, axis=-1, kind="stable")[..., :n]  # NaN sorts last
    return indices, np.take_along_axis(array, indices, axis=-1)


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
    """See `fastrec.kernels.top_n_products` for the parameters and the result."""
    scores = np.asarray(user_factors, np.float64) @ np.asarray(item_factors, np.float64).T
    if item_biases is not None:
        scores += np.asarray(item_biases)
    if allowed is not None:
        scores[:, ~np.asarray(allowed)] = -np.inf
    return select_unexcluded(scores, n, exclude)


def select_unexcluded(
    scores: np.ndarray, n: int, exclude: SparseMatrix | None
) -> tuple[Int64Array, Float32Array]:
    for user, items in enumerate([] if exclude is None else list_rows(exclude)):
        scores[user, list(items)] = -np.inf
    indices, values = top_n(scores.astype(np.float32), n)
    return np.where(values > -np.inf, indices, -1), values.astype(np.float32)
