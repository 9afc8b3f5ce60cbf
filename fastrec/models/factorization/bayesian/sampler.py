"""The Gibbs chain, on standardized ratings whose rows and columns have descending counts."""

from dataclasses import dataclass

import numpy as np

from fastrec.kernels.dense import (
    as_padded,
    compute_inner_products,
    multiply_padded,
    stack_columns,
)
from fastrec.kernels.factorization.sweeps import SweepOptions, pack_regressors, sweep_rows
from fastrec.kernels.sharded.dense import ShardedArray, gather_rows
from fastrec.kernels.sharded.sparse import ShardedCsr
from fastrec.kernels.sparse.csr import Csr
from fastrec.models.factorization.bayesian.algebra import (
    RowSample,
    add_ridge,
    compute_cholesky,
    decompose_symmetric,
    sample_rows,
    solve_lower,
)

# Of the coordinates: their products with the features, their Gram matrix, and with the constant,
# the mean of that over the ratings.
type Statistics = tuple[np.ndarray, np.ndarray, np.ndarray]

# Adler's over-relaxation: successive draws are negatively correlated. This preserves the
# conditional distribution, and more than doubles the effective sample size.
_OVERRELAXATION = -0.75
# Real noise is not Gaussian, and at the full noise precision the chain slowly overfits.
_NOISE_PRECISION_SCALE = 0.9
_PRIOR_SCATTER = 1.5  # of the Wishart prior; with less, factors collapse to 0 on small data
_SHAPE, _RATE = 1.0, 2.0  # of the Gamma prior on each group's penalty
_INITIAL_PENALTY = 5.0
_REDRAW_INTERVAL = 3  # draws of the prior between those of the penalties
_N_SAMPLED_RATINGS = 2048  # from which the basis is chosen


def draw_initial_rows(matrix: ShardedCsr, n_factors: int, rng: np.random.Generator) -> ShardedArray:
    """Draw factors and biases. Sparse data starts with a larger std, as it mixes slowly."""
    std = min(max((sum(matrix.shape) / matrix.nnz) ** 0.5, 0.2), 0.5)
    return ShardedArray.draw_uniform(matrix, n_factors + 1, std, rng)


class SideSampler:
    """The users or the items: each row is Gaussian about a linear function of its features.

    A row holds its factors and then its bias. Each group of features has its own penalty.

    Rows are stored as coordinates in a `basis` in which the prior covariance is the identity and
    a typical row's likelihood is diagonal, so that drawing one coordinate at a time mixes almost
    as fast as a joint draw. The rows stay in their shards; only small sums come to this object.
    """

    STATE = "coordinates statistics basis weights penalties root precision_root n_draws variances"

    def __init__(
        self, matrix: ShardedCsr, features: ShardedArray, groups: np.ndarray, rows: ShardedArray,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.matrix, self.features, self.groups, self.rng = matrix, features, groups, rng
        self.feature_gram = features.compute_inner_products(features)
        self.penalties = np.full(groups.max() + 1, _INITIAL_PENALTY)
        self.basis, self.n_draws = np.eye(rows.n_columns), 0
        self.weights = np.zeros((features.n_columns, rows.n_columns))
        self.precision_root = np.zeros_like(self.basis)
        self._samples = sample_rows(matrix.counts, _N_SAMPLED_RATINGS).split_by_shard(matrix)
        self.coordinates = rows.blocks.map(_append_constant)
        self.statistics = self.coordinates.map(
            _compute_statistics, features.blocks, self._samples, rows.n_columns
        ).compute_sum()

    def _build_design_map(self) -> np.ndarray:
        """Return the map from (coordinates, 1) to (factors, 1), the other side's regressors."""
        design_map = np.zeros((len(self.basis) + 1, len(self.basis)))
        design_map[:-1, :-1], design_map[-1, -1] = self.basis[:, :-1], 1
        return design_map

    def _draw_hyperparameters(self, correlation: float) -> tuple[np.ndarray, np.ndarray]:
        """Return R with R @ R.T the precision, and the features' weights times R."""
        (products, gram, _), basis, size = self.statistics, self.basis, len(self.basis)
        if self.n_draws % _REDRAW_INTERVAL == 0:
            self.root = compute_cholesky(add_ridge(self.feature_gram, self.penalties[self.groups]))
        root, self.n_draws = self.root, self.n_draws + 1
        explained = solve_lower(root, products @ basis)
        # The weights are integrated out of the precision's draw, which mixes faster.
        scatter = add_ridge(basis.T @ gram @ basis, _PRIOR_SCATTER) - explained.T @ explained
        precision_root = _draw_wishart_root(scatter, len(self.features) + size, self.rng)
        noise = (1 - correlation**2) ** 0.5 * self.rng.standard_normal(explained.shape)
        # The old weights' deviation is standard normal only under the precision of their own draw.
        previous, self.precision_root = correlation * self.precision_root, precision_root
        whitened = solve_lower(root, explained @ (precision_root - previous) + noise, True)
        whitened += self.weights @ previous
        if self.n_draws % _REDRAW_INTERVAL == 0:
            squares = np.bincount(self.groups, np.square(whitened).sum(axis=1))
            shapes = _SHAPE + np.bincount(self.groups) * size / 2
            self.penalties = self.rng.gamma(shapes, 1 / (_RATE + squares / 2))
        return precision_root, whitened

    def _draw_prior(self, other: SideSampler, correlation: float) -> list[np.ndarray]:
        """Draw the hyperparameters, and change to the basis that suits them.

        Return the maps into that basis from the old (coordinates, 1), and from the features.
        """
        root, whitened = self._draw_hyperparameters(correlation)
        inverse = np.linalg.inv(root)
        self.weights = whitened @ inverse
        # Each direction's prior variance, in the metric of the predicted ratings.
        design_map = other._build_design_map() @ inverse.T
        self.variances, axes = decompose_symmetric(design_map.T @ other.statistics[2] @ design_map)
        transform = np.eye(len(axes) + 1, dtype=np.float32)
        transform[:-1, :-1] = self.basis @ root @ axes
        self.basis = axes.T @ inverse
        return [transform, np.c_[whitened @ axes, np.zeros(len(whitened))].astype(np.float32)]

    def draw_rows(self, other: SideSampler, noise_precision: float, correlation: float) -> float:
        """Draw the prior and then the rows. Return the sum of the squared residuals."""
        maps, offsets = self._draw_prior(other, correlation), np.append(other.basis[:, -1], 0)
        transform = np.c_[other._build_design_map() @ self.basis.T, offsets]
        pairs = gather_rows(other.coordinates.map(_build_regressors, transform))
        precision, key = _NOISE_PRECISION_SCALE * noise_precision, int(self.rng.integers(2**63))
        options = SweepOptions(len(self.basis), precision, correlation, key)
        results = self.matrix.blocks.map(
            _draw_block, self.features.blocks, self.coordinates, pairs, self._samples,
            self.matrix.row_ranges, *maps, options,
        )  # fmt: skip
        self.coordinates, self.means = results.select_field(0), results.select_field(1)
        squares, self.statistics = results.select_field(2).compute_sum()
        return float(squares)


def _append_constant(rows: np.ndarray) -> np.ndarray:
    return as_padded(np.c_[rows, np.ones(len(rows), np.float32)], rows.shape[1] + 1)


def _build_regressors(coordinates: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return pack_regressors(multiply_padded(coordinates, transform), len(transform) - 1)


def _draw_block(
    matrix: Csr, features: np.ndarray, coordinates: np.ndarray, pairs: np.ndarray,
    sample: RowSample, rows: slice, transform: np.ndarray, weights: np.ndarray,
    options: SweepOptions,
) -> tuple[np.ndarray, np.ndarray, tuple[float, Statistics]]:  # fmt: skip
    """Return the new coordinates, their conditional means, and the shard's terms of the sums."""
    coordinates, means = multiply_padded(coordinates, transform), multiply_padded(features, weights)
    squares = sweep_rows(matrix, pairs, coordinates, means, options, rows.start)
    statistics = _compute_statistics(coordinates, features, sample, options.size)
    return coordinates, means, (squares, statistics)


def _compute_statistics(
    coordinates: np.ndarray, features: np.ndarray, sample: RowSample, size: int
) -> Statistics:
    sampled = stack_columns([coordinates], sample.rows, sample.scales)
    return (
        compute_inner_products(features, coordinates, None)[:, :size],
        compute_inner_products(coordinates, coordinates, None)[:size, :size],
        compute_inner_products(sampled, sampled, None)[: size + 1, : size + 1],
    )


def _draw_wishart_root(scatter: np.ndarray, dof: int, rng: np.random.Generator) -> np.ndarray:
    """Draw R such that R @ R.T is Wishart(inverse(scatter)), by Bartlett's decomposition."""
    size = len(scatter)
    bartlett = np.tril(rng.standard_normal((size, size)), -1)
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(dof - np.arange(size))))
    return solve_lower(compute_cholesky(scatter), bartlett, True)


@dataclass(eq=False)
class GibbsChain:
    users: SideSampler
    items: SideSampler
    noise_precision: float = 1.5

    def run_sweep(self, is_burn_in: bool) -> None:
        """The burn-in is not over-relaxed, which would preserve the distance from equilibrium."""
        correlation = 0 if is_burn_in else _OVERRELAXATION
        for side, other in (self.items, self.users), (self.users, self.items):
            squares = side.draw_rows(other, self.noise_precision, correlation)
            shape, scale = 1 + side.matrix.nnz / 2, 2 / (1 + squares)
            self.noise_precision = float(side.rng.gamma(shape, scale))
