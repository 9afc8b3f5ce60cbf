"""Products of factor rows, for validated arrays."""

import numpy as np

from fastrec import _kernels
from fastrec.kernels.dense import copy_rows
from fastrec.kernels.sparse.csr import Csr
from fastrec.parallel.partition import partition_evenly
from fastrec.parallel.threads import resolve_threads
from fastrec.utils import progress
from fastrec.utils.memory import allocate_uninitialized

type FactorsAndBiases = tuple[np.ndarray, np.ndarray]  # float32 factors and biases

_TASKS_PER_THREAD = 16


def score_pairs(
    users: FactorsAndBiases,
    items: FactorsAndBiases,
    user_rows: np.ndarray,
    item_rows: np.ndarray,
    n_threads: int | None,
) -> np.ndarray:
    """Return the factors' dot product plus both biases, for each pair of int32 rows."""
    out = np.empty(len(user_rows), np.float32)
    steps = users[0].shape[1] // 4 + 10
    n_threads = resolve_threads(n_threads, len(out) * steps)
    if len(out) * steps < progress.CHUNK_STEPS:  # fast path for single predictions
        _kernels.products.score_pairs(*users, *items, user_rows, item_rows, out, n_threads)
        return out
    for chunk in progress.iterate_chunks("Predicting", len(out), steps, n_threads):
        rows = user_rows[chunk], item_rows[chunk]
        _kernels.products.score_pairs(*users, *items, *rows, out[chunk], n_threads)
    return out


def sum_squared_residuals(
    matrix: Csr,
    users: FactorsAndBiases,
    items: FactorsAndBiases,
    n_threads: int | None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's sum of squared residuals, and write the residuals to `out`."""
    squares = np.empty(matrix.shape[0])
    n_threads = resolve_threads(n_threads, 10 * matrix.nnz)
    _kernels.products.compute_residuals(matrix, *users, *items, out, squares, n_threads)
    return squares


def multiply_pattern(
    matrix: Csr, dense: np.ndarray, n_threads: int | None, row_scales: np.ndarray | None = None
) -> np.ndarray:
    """Return `matrix @ dense`, treating each stored value as its row's scale, or as 1."""
    kernel, n_threads = _kernels.products, resolve_threads(n_threads, 10 * matrix.nnz)
    out = np.empty((matrix.shape[0], dense.shape[1]), np.float32)
    panel = allocate_uninitialized((len(dense), kernel.PANEL_WIDTH))
    bounds = partition_evenly(matrix.indptr, _TASKS_PER_THREAD * n_threads)
    for start in range(0, dense.shape[1], kernel.PANEL_WIDTH):
        columns = slice(start, start + kernel.PANEL_WIDTH)
        copy_rows(dense[:, columns], panel, n_threads)
        kernel.multiply_pattern(matrix, bounds, panel, row_scales, out[:, columns], n_threads)
    return out


def sum_by_group(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    sums = np.zeros(n_groups)
    _kernels.products.add_by_group(groups, values, sums)
    return sums


def subtract_by_group(values: np.ndarray, groups: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    out, n_threads = np.empty_like(values), resolve_threads(None, len(values))
    _kernels.products.subtract_by_group(groups, amounts, values, out, n_threads)
    return out
