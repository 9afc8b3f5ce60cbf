"""Fitting: build the features, run the Gibbs chain, and compress the average of its sweeps."""

from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from fastrec.kernels.dense import compute_inner_products
from fastrec.kernels.products import sum_squared_residuals
from fastrec.kernels.sharded.dense import ShardedArray, gather_rows, join_columns
from fastrec.kernels.sharded.sparse import ShardedCsr
from fastrec.kernels.sparse.csr import Csr
from fastrec.kernels.sparse.encoding import argsort_descending
from fastrec.models._core.training import TrainingSet
from fastrec.models._core.user_attributes import MIN_USERS_PER_LABEL
from fastrec.models.factorization.bayesian import algebra, features
from fastrec.models.factorization.bayesian.averaging import SweepAverage
from fastrec.models.factorization.bayesian.encoding import EncodedAttributes
from fastrec.models.factorization.bayesian.posterior import (
    PosteriorPredictor,
    Uncertainty,
    UserPrior,
)
from fastrec.models.factorization.bayesian.sampler import GibbsChain, SideSampler, draw_initial_rows
from fastrec.models.factorization.factors import ItemFactors
from fastrec.parallel.steps import iterate_steps

_BAND_EDGES = np.array([4, 16, 64, 160])  # singular vectors between these share a penalty
_MIN_ITEMS_PER_LABEL = 3
_BURN_IN_FRACTION, _MIN_WARM_BURN_IN = 0.1, 3
_WARM_START_NOISE = 0.9  # of a cold start's; with less, the weaker factors collapse to 0
_COLD_START_PENALTY = 10.0


class ChainOptions(NamedTuple):
    n_factors: int
    n_sweeps: int
    n_implicit: int
    rng: np.random.Generator


class EarlierFit(NamedTuple):
    """A posterior on the same codes. The chain starts near it, and is averaged with it."""

    posterior: PosteriorPredictor
    weight: float


class _SideFeatures:
    """Features of the rated users or items: implicit, log count, attributes and landmarks."""

    def __init__(
        self, matrix: ShardedCsr, implicit: ShardedArray, order: np.ndarray,
        attributes: EncodedAttributes, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.rated, self.unrated = np.split(order, [matrix.shape[0]])
        self.encodings = attributes.encodings
        self.attribute_features = attributes.build_features(len(order))
        known = np.c_[np.log(matrix.counts, dtype=np.float32), self.attribute_features[self.rated]]
        landmarks = features.compute_landmark_features(implicit, rng)
        self.n_linear = implicit.n_columns + known.shape[1]
        self.features = implicit.map_rows(
            self.n_linear + landmarks.n_columns,
            join_columns,
            matrix.split_rows(known),
            landmarks.blocks,
        )
        widths = [1, 1, *(encoding.width for encoding in self.encodings), landmarks.n_columns]
        bands = _BAND_EDGES.searchsorted(np.arange(implicit.n_columns), "right")
        others = len(_BAND_EDGES) + 1 + np.repeat(np.arange(len(widths)), widths)
        self.groups = np.unique(np.r_[bands, others], return_inverse=True)[1]

    def collect_rows(self, rows: ShardedArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the factors and biases by code, and the regression that imputes unrated ones."""
        known, n_rows = self.attribute_features[self.rated], len(self.attribute_features)
        factors, biases = np.empty((n_rows, rows.n_columns - 1), "f4"), np.empty(n_rows, "f4")
        products = np.zeros((known.shape[1], rows.n_columns))
        for span, block in zip(rows.row_ranges, rows.blocks, strict=True):
            factors[self.rated[span]], biases[self.rated[span]] = block[:, :-1], block[:, -1]
            products += compute_inner_products(known[span], block, 1)
        penalties = np.r_[1e-3, np.full(known.shape[1] - 1, _COLD_START_PENALTY)]
        weights = algebra.solve_ridge(algebra.compute_gram(known), products, penalties)
        imputed = self.attribute_features[self.unrated] @ weights
        factors[self.unrated], biases[self.unrated] = imputed[:, :-1], imputed[:, -1]
        return factors, biases, weights


def encode_sides(training: TrainingSet[Any]) -> tuple[EncodedAttributes, EncodedAttributes]:
    """Return the attributes of the users and of the items."""
    users, items = map(
        np.flatnonzero, (training.sharded.counts, training.sharded.count_by_column())
    )
    return (
        EncodedAttributes.fit(training.user_attributes, users, MIN_USERS_PER_LABEL),
        EncodedAttributes.fit(training.item_attributes, items, _MIN_ITEMS_PER_LABEL),
    )


def fit_posterior(
    training: TrainingSet[Any],
    attributes: tuple[EncodedAttributes, EncodedAttributes],
    chain_options: ChainOptions,
    earlier: EarlierFit | None = None,
) -> PosteriorPredictor:
    """Run the Gibbs sweeps, and return their average after the burn-in."""
    n_factors, n_sweeps, n_implicit, rng = chain_options
    by_user, by_item, (user_order, item_order) = _sort_by_count(training)
    implicit = features.compute_implicit_features(by_item, by_user, n_implicit, rng)[0]
    items = _SideFeatures(by_item, implicit, item_order, attributes[1], rng)
    implicit, user_axes = features.compute_implicit_features(by_user, by_item, n_implicit, rng)
    users = _SideFeatures(by_user, implicit, user_order, attributes[0], rng)
    del implicit
    earlier_rows, samplers = [], []
    for index, (matrix, side) in enumerate([(by_user, users), (by_item, items)]):
        rows = draw_initial_rows(matrix, n_factors, rng)
        if earlier:
            means = _standardize_rows(earlier.posterior, index, side.rated, training)
            blocks = matrix.blocks.distribute(matrix.split_rows(means).collect())
            earlier_rows.append(ShardedArray(blocks, matrix.bounds, means.shape[1]))
            rows = rows.map_rows(rows.n_columns, _shift_rows, blocks)
        samplers.append(SideSampler(matrix, side.features, side.groups, rows, rng))
        del rows
    chain = GibbsChain(samplers[0], samplers[1])
    n_burn_in = int(_BURN_IN_FRACTION * n_sweeps)
    n_burn_in = max(n_burn_in, min(_MIN_WARM_BURN_IN, n_sweeps - 1) if earlier else 0)
    average = SweepAverage(chain, n_sweeps - n_burn_in)
    state = [(chain, "noise_precision"), (rng.bit_generator, "state"), (average, average.STATE)]
    state += [(sampler, sampler.STATE) for sampler in samplers]
    key = rng.bit_generator.state, [crc32(side.attribute_features) for side in (users, items)]
    for sweep in iterate_steps("Gibbs sampling", n_sweeps, state, key):
        chain.run_sweep(sweep < n_burn_in)
        if sweep >= n_burn_in:
            average.add_sweep()
    if earlier:
        average.add_rows(earlier_rows, earlier.weight)
    return _build_posterior(training, chain, average, (users, items), user_axes, attributes[1])


def _build_posterior(
    training: TrainingSet[Any], chain: GibbsChain, average: SweepAverage,
    sides: tuple[_SideFeatures, _SideFeatures], user_axes: ShardedArray,
    item_attributes: EncodedAttributes,
) -> PosteriorPredictor:  # fmt: skip
    (users, items), matrix, std = sides, training.sharded, training.std
    user_rows, item_rows = average.compute_rows(std)
    user_factors, user_biases, cold_weights = users.collect_rows(user_rows)
    item_factors, item_biases, _ = items.collect_rows(item_rows)

    # Folding in cannot compute landmark features, so the prior mean is refitted without them.
    linear, n_axes = slice(users.n_linear), user_axes.n_columns
    products = users.features.compute_inner_products(user_rows)[linear]
    penalties = chain.users.penalties[users.groups[linear]]
    weights = algebra.solve_ridge(chain.users.feature_gram[linear, linear], products, penalties)
    item_weights = np.zeros((len(item_biases), item_rows.n_columns), np.float32)
    item_weights[items.rated] = user_axes.multiply(weights[:n_axes]).collect()
    precision = average.compute_user_precision(item_rows, std)
    feature_weights = weights[n_axes:].copy()
    prior = UserPrior(precision, users.encodings, item_weights, feature_weights, cold_weights)

    user_uncertainty, item_uncertainty = (
        Uncertainty(std**2 / chain.noise_precision, std**2 * side.variances.clip(0))
        for side in (chain.users, chain.items)
    )
    squares = np.zeros(len(user_biases))
    squares[users.rated] = chain.users.matrix.collect_rows(
        _sum_squares, user_rows.blocks, gather_rows(item_rows.blocks), std
    )
    return PosteriorPredictor(
        mean=training.mean,
        user_factors=user_factors,
        user_biases=user_biases,
        items=ItemFactors(item_factors, item_biases),
        date_biases=(),
        prior=prior,
        uncertainty=user_uncertainty,
        user_variances=user_uncertainty.compute_row_variances(matrix.counts),
        item_variances=item_uncertainty.compute_row_variances(matrix.count_by_column()),
        user_noise_ratios=user_uncertainty.estimate_noise_ratios(squares, matrix.counts),
        item_attributes=item_attributes,
        n_sampled_ratings=matrix.nnz,
    )


def _sum_squares(ratings: Csr, users: np.ndarray, items: np.ndarray, std: float) -> np.ndarray:
    """Return each user's squared residuals. `ratings` are standardized, and the rows are not."""
    sides = ((rows[:, :-1] / std**0.5, rows[:, -1] / std) for rows in (users, items))
    return np.asarray(sum_squared_residuals(ratings, next(sides), next(sides), None) * std**2)


def _shift_rows(noise: np.ndarray, means: np.ndarray) -> np.ndarray:
    rows, width = noise * _WARM_START_NOISE, min(noise.shape[1], means.shape[1]) - 1
    rows[:, :width] += means[:, :width]
    rows[:, -1] += means[:, -1]
    return np.asarray(rows)


def _standardize_rows(
    posterior: PosteriorPredictor, side: int, codes: np.ndarray, training: TrainingSet[Any]
) -> np.ndarray:
    """Return the factors and bias of the users (side 0) or the items, in the units of the chain."""
    user_biases = posterior.user_biases + np.float32(posterior.mean - training.mean)
    factors = (posterior.user_factors, posterior.items.factors)[side]
    biases = (user_biases, posterior.items.biases)[side]
    return np.asarray(np.c_[factors[codes] / training.std**0.5, biases[codes] / training.std])


def _sort_by_count(
    training: TrainingSet[Any],
) -> tuple[ShardedCsr, ShardedCsr, tuple[np.ndarray, np.ndarray]]:
    """Return the standardized ratings by user and by item, without empty rows, and both orders."""
    matrix = training.sharded
    orders = argsort_descending(matrix.counts), argsort_descending(matrix.count_by_column())
    offset, scale = np.array(training.mean), np.array(1 / training.std)
    by_item = matrix.transpose(orders).map_values(Csr.subtract_offsets, offset, None, scale)
    return by_item.transpose(), by_item, orders
