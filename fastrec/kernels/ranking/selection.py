"""Top-n selection from dense scores."""

import numpy as np
from numpy.typing import ArrayLike

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_scratch
from fastrec.utils.progress import iterate_chunks
from fastrec.utils.typing import FloatArray, Int64Array
from fastrec.utils.validation import MAX_INDEX, as_real_array, check_integer


def top_n(
    scores: ArrayLike, n: int, *, n_threads: int | None = None
) -> tuple[Int64Array, FloatArray]:
    """Select the `n` highest scores of a 1-D array, or of each row of a 2-D array.

    Introselect bounds the cost per row by O(length + n log n).

    Parameters
    ----------
    scores : array-like of shape (length,) or (n_rows, length)
        float32 is ranked as float32, and any other real dtype as float64. NaN ranks last.
    n : int
        The number of scores to select. Values above `length` select all.
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    indices : int64 ndarray of shape (min(n, length),) or (n_rows, min(n, length))
        In descending order of score, with ties broken by lower index.
    values : float32 or float64 ndarray of the same shape
        The scores at `indices`.

    Raises
    ------
    InputTypeError
        If `scores` is not real, or `n` is not an integer.
    InputValueError
        If `n` is negative, or `scores` is not 1-D or 2-D or has integers of magnitude >= 2**53.
    """
    n = check_integer("n", n)
    array = as_real_array("scores", scores)
    if array.ndim not in (1, 2):
        raise InputValueError(f"scores must have one or two dimensions, not shape {array.shape}")
    dtype = np.float32 if array.dtype == np.float32 else np.float64
    rows: np.ndarray = np.ascontiguousarray(np.atleast_2d(array), dtype=dtype)
    if array.dtype.kind in "iu" and rows.size and np.abs(rows).max() >= 2**53:
        raise InputValueError("scores contains integers of magnitude >= 2**53, inexact in float64")
    n_rows, length = rows.shape
    check_integer("the row length of scores", length, 0, MAX_INDEX)
    n_threads = min(resolve_threads(n_threads, rows.size / 4), max(n_rows, 1))
    indices = np.empty((n_rows, min(n, length)), np.int64)
    values = np.empty(indices.shape, dtype)
    if indices.size:
        scratch = allocate_scratch(n_threads, 2 * rows.itemsize * length)
        for chunk in iterate_chunks("Selecting", n_rows, length + 50 * indices.shape[1], n_threads):
            _kernels.selection.top_n(rows[chunk], indices[chunk], values[chunk], scratch)
    return (indices, values) if array.ndim == 2 else (indices[0], values[0])
