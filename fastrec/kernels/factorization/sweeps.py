"""One half of a coordinate-wise Gibbs sweep. Inputs are not validated."""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastrec import _kernels
from fastrec.kernels.dense import as_padded
from fastrec.kernels.sparse.csr import Csr
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import CACHE_LINE_BYTES, allocate_uninitialized, pad_rows, round_up
from fastrec.utils.progress import iterate_chunks
from fastrec.utils.typing import Float32Array

MAX_SHORT_COUNT = 128  # the regressors of a vector of such rows fit in the cache


@cache
def compute_normal_quantiles(count: int) -> Float32Array:
    """Return equally likely values of variance 1, from which the kernel draws its noise."""
    quantiles = np.array([NormalDist().inv_cdf((index + 0.5) / count) for index in range(count)])
    return (quantiles / quantiles.std()).astype(np.float32)


class SweepOptions(NamedTuple):
    """A coordinate's new draw has `correlation` with its old one, given all others."""

    size: int
    noise_precision: float
    correlation: float
    key: int


def pack_regressors(regressors: np.ndarray, size: int) -> Float32Array:
    """Round the zero-padded rows of `size` regressors and an offset to pairs of bfloat16."""
    kernel = _kernels.sweeps
    if regressors.shape[1] % 2:
        regressors = pad_rows(regressors, 2)
    pairs = allocate_uninitialized((len(regressors), round_up(size // 2 + 1, kernel.VECTOR_LANES)))
    kernel.pack_pairs(regressors, pairs, resolve_threads(None, regressors.size))
    return pairs


def sweep_rows(
    matrix: Csr, pairs: np.ndarray, coordinates: np.ndarray, means: np.ndarray,
    options: SweepOptions, first_row: int = 0,
) -> float:  # fmt: skip
    """Redraw each row of `matrix`, whose counts must be descending. Return the squared residuals.

    A stored value is modeled as coordinates . its column's regressors + its column's offset +
    noise, and a row's prior has the identity as its covariance. Row r's random stream depends only
    on the key and `first_row` + r.

    Parameters
    ----------
    pairs : ndarray
        The result of `pack_regressors`, with a row for each column.
    coordinates : ndarray
        The current draw, which is replaced: `size` columns, the constant 1, and zero padding.
    means : ndarray
        The prior means, of the same shape. They are replaced by the conditional means.
    """
    kernel, counts, pairs = _kernels.sweeps, matrix.counts, as_padded(pairs, options.size // 2 + 1)
    n_long_rows = int(np.count_nonzero(counts > MAX_SHORT_COUNT))
    steps = (counts + 8.0) * (coordinates.shape[1] / 2)
    n_threads = resolve_threads(None, steps.sum())
    n_bytes = kernel.get_workspace_bytes(pairs.shape[1], counts[0], MAX_SHORT_COUNT)
    scratch = allocate_uninitialized((n_threads, round_up(n_bytes, CACHE_LINE_BYTES)), np.uint8)
    scratch[:, : kernel.get_header_bytes(pairs.shape[1])] = 0
    squares = np.empty(len(steps), np.float32)
    quantiles = compute_normal_quantiles(kernel.N_QUANTILES)
    for chunk in iterate_chunks("Sampling", len(squares), steps, n_threads):
        kernel.sweep_rows(
            matrix, pairs, means, coordinates, squares, options.size, n_long_rows,
            options.noise_precision, options.correlation, quantiles, options.key, first_row,
            chunk.start, chunk.stop, scratch,
        )  # fmt: skip
    return float(squares.sum(dtype=np.float64))
