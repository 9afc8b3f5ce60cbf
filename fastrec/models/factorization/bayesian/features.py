"""Features of the prior that come from the sparsity pattern of the ratings."""

import numpy as np

from fastrec.kernels.dense import multiply_tall
from fastrec.kernels.sharded.dense import ShardedArray
from fastrec.kernels.sharded.sparse import ShardedCsr
from fastrec.models.factorization.bayesian.algebra import compute_principal_axes, compute_whitening

_N_POWER_ITERATIONS = 2
_N_LANDMARKS, _LANDMARK_AXES = 128, 24


def compute_implicit_features(
    matrix: ShardedCsr, transpose: ShardedCsr, rank: int, rng: np.random.Generator
) -> tuple[ShardedArray, ShardedArray]:
    """Return the rows' leading singular coordinates in the 0/1 matrix scaled by 1 / sqrt(count).

    Returns (features, axes): the features are that matrix times the axes. Uses subspace iteration.
    """
    weights = (matrix.counts.clip(1) ** -0.5).astype(np.float32)
    # On sparse data, more features would overfit and dominate the running time.
    rank = min(rank, *matrix.shape, int(matrix.nnz**0.5 / 2), 4 * matrix.nnz // max(matrix.shape))
    axes = ShardedArray.draw_uniform(transpose, rank, 0.3, rng)
    for iteration in range(_N_POWER_ITERATIONS):
        axes = axes.premultiply_pattern(matrix, transpose, weights**2)
        axes = axes.premultiply_pattern(transpose, matrix)
        # At first the columns are nearly parallel, which one pass in float32 does not resolve.
        for _ in range(1 if iteration else 2):
            axes = axes.multiply(compute_whitening(axes.compute_inner_products(axes)))
    rows = axes.premultiply_pattern(matrix, transpose, weights)
    _, rotation = compute_principal_axes(rows.compute_inner_products(rows), rows.n_columns)
    rows = rows.multiply(rotation)
    return rows, axes.multiply(rotation)


def compute_landmark_features(implicit: ShardedArray, rng: np.random.Generator) -> ShardedArray:
    """Return RBF similarities to sampled rows, which make the prior mean nonlinear."""
    n_axes = min(_LANDMARK_AXES, implicit.n_columns)
    points = implicit.take_columns(slice(0, n_axes)).center_columns()
    variance = float(points.compute_inner_products(points).trace() / len(points))
    n_landmarks = min(_N_LANDMARKS, len(points) // 4, implicit.n_columns) if variance else 0
    landmarks = points.take_rows(np.sort(rng.choice(len(points), n_landmarks, replace=False)))
    return points.map_rows(n_landmarks, _compute_similarities, landmarks, variance).center_columns()


def _compute_similarities(points: np.ndarray, landmarks: np.ndarray, variance: float) -> np.ndarray:
    similarities = multiply_tall(points, 2 * landmarks.T, None)
    similarities -= np.square(landmarks).sum(axis=1)
    similarities -= np.einsum("ij,ij->i", points, points)[:, None]
    similarities /= variance
    return np.asarray(np.exp(similarities, out=similarities))
