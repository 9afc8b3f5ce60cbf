"""One half of a Gibbs sweep: every row's factors and bias, given the other side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_scratch, pad_rows
from fastrec.utils.progress import iterate_chunks
from fastrec.utils.typing import Float32Array, SparseMatrix
from fastrec.utils.validation import as_finite_floats, check_integer, check_positive, check_shape

MAX_FACTORS = 512


def draw_factors(
    X: SparseMatrix,
    others: ArrayLike,
    prior_means: ArrayLike,
    prior_precision: ArrayLike,
    noise_precision: float,
    *,
    key: int = 0,
    n_threads: int | None = None,
) -> tuple[Float32Array, Float32Array]:
    """Draw each row's k factors and bias from their Gaussian conditional.

    A stored value of `X` is modeled as row factors . column factors + both biases + noise.
    The cost is O(ratings * k^2 / 2 + rows * k^3 / 6).

    Parameters
    ----------
    X : sparse matrix or array of shape (n_rows, n_columns)
        The observed values.
    others : array-like of shape (n_columns, k + 1)
        Each column's k factors, then its bias. k is from 1 to 512.
    prior_means : array-like of shape (n_rows, k + 1)
        Each row's prior mean.
    prior_precision : array-like of shape (k + 1, k + 1)
        Symmetric and positive definite.
    noise_precision : float
        The inverse variance of the noise.
    key : int, default 0
        A 64-bit seed. A row's random stream depends only on `key` and the row's index.
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    draws, means : float32 ndarray of shape (n_rows, k + 1)
        One sample from each row's conditional distribution, and that distribution's mean.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If a shape is wrong, a value is not finite, or a precision is not positive (definite).
    """
    matrix = as_csr(X, n_threads)
    others, means = as_finite_floats("others", others), as_finite_floats("prior_means", prior_means)
    precision = as_finite_floats("prior_precision", prior_precision)
    size = check_integer("the size of prior_precision", len(precision), 2, MAX_FACTORS + 1)
    check_shape("others", others.shape, matrix.n_columns, size)
    check_shape("prior_means", means.shape, matrix.shape[0], size)
    check_shape("prior_precision", precision.shape, size, size)
    is_symmetric = np.allclose(precision, precision.T, 1e-4, 1e-5 * abs(precision).max())
    if not is_symmetric or np.linalg.eigvalsh(precision)[0] <= 0:
        raise InputValueError("prior_precision must be symmetric and positive definite")
    noise_precision = check_positive("noise_precision", noise_precision)
    prior = Prior(precision, means @ precision, noise_precision)
    solver = RowSolver(others[:, :-1], others[:, -1])
    return solver.draw(matrix, prior, check_integer("key", key, 0, 2**64 - 1), n_threads)


class Prior(NamedTuple):
    precision: np.ndarray
    weighted_means: np.ndarray  # each row's prior mean times the precision
    noise_precision: float
    ridges: np.ndarray | None = None  # (n_rows, 2): added to the factor and bias precisions


class RowSolver:
    """Conditionals of rows, given the columns' factors and biases. Inputs are not validated."""

    def __init__(self, factors: np.ndarray, biases: np.ndarray) -> None:
        self.kernel = _kernels.gibbs
        self.factors = pad_rows(factors, self.kernel.FACTOR_MULTIPLE)
        self.biases = np.ascontiguousarray(biases, np.float32)

    def draw(
        self, matrix: Csr, prior: Prior, key: int, n_threads: int | None
    ) -> tuple[Float32Array, Float32Array]:
        """Return one sample per row, and the conditional means."""
        draws = np.empty(prior.weighted_means.shape, np.float32)
        return draws, self._solve_rows(matrix, prior, key, draws, n_threads)

    def solve_means(self, matrix: Csr, prior: Prior, n_threads: int | None) -> Float32Array:
        return self._solve_rows(matrix, prior, 0, None, n_threads)

    def _solve_rows(
        self, matrix: Csr, prior: Prior, key: int, draws: np.ndarray | None, n_threads: int | None
    ) -> Float32Array:
        size = len(prior.precision)
        steps = (matrix.counts + size / 2) * (size * size / 30 + 10)
        n_threads = min(resolve_threads(n_threads, steps.sum()), len(steps) // 8 + 1)
        n_bytes = self.kernel.get_workspace_bytes(size - 1, self.factors.shape[1])
        scratch = allocate_scratch(n_threads, n_bytes)
        means = np.empty(prior.weighted_means.shape, np.float32)
        precision = np.ascontiguousarray(prior.precision, np.float32)
        weighted_means = np.ascontiguousarray(prior.weighted_means, np.float32)
        ridges = None if prior.ridges is None else np.ascontiguousarray(prior.ridges, np.float32)
        # A chunk has at least one row for every SIMD lane of every thread.
        for chunk in iterate_chunks("Solving", len(steps), steps * 8, 16 * n_threads):
            self.kernel.draw_rows(
                matrix, self.factors, self.biases, precision, weighted_means, ridges,
                prior.noise_precision, key, chunk.start, chunk.stop, means, draws, scratch,
            )  # fmt: skip
        return means
