"""Linear algebra on tall float32 matrices, through their small Gram matrices."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import blas, lapack

from fastrec.kernels.sharded.rows import RowShards
from fastrec.parallel.shards import LocalShards

_BLOCK_ROWS = 8192


def compute_gram(tall: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return tall.T @ diag(weights^2) @ tall, accumulated in float64 by blocks of rows."""
    total = np.zeros((tall.shape[1], tall.shape[1]))
    for start in range(0, len(tall), _BLOCK_ROWS):
        block = tall[start : start + _BLOCK_ROWS].astype(np.float64)
        block *= 1 if weights is None else weights[start : start + _BLOCK_ROWS, None]
        total += block.T @ block
    return total


def decompose_symmetric(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `eigh`'s result, with signs that a rounding error in `matrix` does not flip.

    A flip would pair the chain's random numbers with other directions, so that fits of the same
    rows in other partitions would differ as much as those of two seeds.
    """
    values, vectors = np.linalg.eigh(matrix)
    return values, vectors * np.where((vectors * abs(vectors)).sum(axis=0) < 0, -1, 1)


def compute_principal_axes(gram: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the square roots of up to `rank` significant eigenvalues, and their eigenvectors."""
    values, vectors = decompose_symmetric(gram)
    retained = np.flatnonzero(values > 1e-10 * values.max(initial=0))[::-1][:rank]
    return np.sqrt(values[retained]), vectors[:, retained]


def solve_ridge(gram: np.ndarray, products: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return regression weights, from features.T @ features and features.T @ targets."""
    return np.linalg.solve(add_ridge(gram, penalties), products).astype(np.float32)


def add_ridge(gram: np.ndarray, penalties: np.ndarray | float) -> np.ndarray:
    """Add `penalties` to the diagonal, plus a relative jitter for float32 rounding errors."""
    ridged = np.array(gram, float)
    np.fill_diagonal(ridged, penalties + (1 + 1e-5) * gram.diagonal())
    return ridged


def compute_cholesky(gram: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of a matrix that is positive definite but for rounding.

    A rank-deficient Gram matrix summed in float32 can have negative eigenvalues, and no constant
    ridge bounds them. The diagonal is then raised by twice the measured deficit.
    """
    upper, status = lapack.dpotrf(gram.T)  # a view in LAPACK's order
    if not status:
        return np.asarray(upper.T)
    lowest, highest = np.linalg.eigvalsh(gram)[[0, -1]]
    shift = 2 * abs(lowest) + 1e-12 * highest
    return np.asarray(np.linalg.cholesky(gram + shift * np.eye(len(gram))))


def solve_lower(root: np.ndarray, targets: np.ndarray, is_transposed: bool = False) -> np.ndarray:
    """Return inverse(root) @ targets, or inverse(root).T @ targets, without copying `root`."""
    return np.asarray(blas.dtrsm(1, root.T, targets.T, side=1, trans_a=is_transposed).T)


def compute_whitening(gram: np.ndarray) -> np.ndarray:
    """Return the map that makes columns orthonormal. Those that depend on others become small."""
    root = compute_cholesky(add_ridge(gram, 1e-30))
    return np.asarray(lapack.dtrtri(root.T)[0]) if len(root) else root


class RowSample(NamedTuple):
    """The Gram matrix of these rows, times `scales`, estimates the mean over the ratings."""

    rows: np.ndarray
    scales: np.ndarray

    def split_by_shard(self, matrix: RowShards[Any]) -> LocalShards[RowSample]:
        scales = np.split(self.scales, self.rows.searchsorted(matrix.bounds[1:-1]))
        return LocalShards(map(RowSample, matrix.split_indices(self.rows), scales, strict=True))


def sample_rows(counts: np.ndarray, n_ratings: int) -> RowSample:
    """Return the rows of `n_ratings` evenly spaced ratings, which include all long rows."""
    ends = np.cumsum(counts)
    spacing = max(ends[-1] / n_ratings, 1)
    rows = np.unique(ends.searchsorted(np.arange(0, ends[-1], spacing), "right"))
    return RowSample(rows, np.sqrt(counts[rows].clip(spacing) / ends[-1], dtype=np.float32))
