"""Updates the posterior means by a least-squares step for each side, and by short Gibbs chains.

A row moves by the step that its new ratings call for, given all of its ratings. Solving from zero
would discard the average over the Gibbs samples. Steps alone drift from the posterior, so whenever
the ratings have grown by a few percent, a short chain is averaged in.
"""

import math
from dataclasses import replace

import numpy as np

from fastrec.kernels.factorization.gibbs import Prior, RowSolver
from fastrec.kernels.products import multiply_pattern
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.predictor import Histories
from fastrec.models._core.updates import Update
from fastrec.models.factorization.bayesian.algebra import compute_gram, solve_ridge
from fastrec.models.factorization.bayesian.encoding import EncodedAttributes
from fastrec.models.factorization.bayesian.fitting import ChainOptions, EarlierFit, fit_posterior
from fastrec.models.factorization.bayesian.posterior import PosteriorPredictor
from fastrec.models.factorization.factors import ItemFactors

_FEATURE_PENALTY = 10.0
_MIN_GROWTH = 0.07  # of the ratings, between chains
# Per unit of growth: the fraction of a fit's sweeps, and their weight relative to the earlier fit.
_SWEEPS_PER_GROWTH, _WEIGHT_PER_GROWTH = 3.5, 15


def update_posterior(
    posterior: PosteriorPredictor, update: Update, options: ChainOptions
) -> PosteriorPredictor:
    histories, training = update.histories, update.training
    items = posterior.item_attributes.take_rows(update.items, training.item_attributes)
    stepped = replace(_step_rows(posterior, update), item_attributes=items)
    n_sampled = posterior.n_sampled_ratings or histories.training_matrix.nnz
    if (growth := training.matrix.nnz / n_sampled - 1) < _MIN_GROWTH:
        return replace(stepped, n_sampled_ratings=n_sampled)
    n_sweeps = math.ceil(options.n_sweeps * min(_SWEEPS_PER_GROWTH * growth, 1))
    rng = np.random.default_rng([training.matrix.nnz, int(options.rng.integers(2**63))])
    users = EncodedAttributes(posterior.prior.encodings, histories.attribute_codes)
    earlier = EarlierFit(stepped, 1 / (1 + _WEIGHT_PER_GROWTH * growth))
    options = options._replace(n_sweeps=n_sweeps, rng=rng)
    return fit_posterior(training, (users, items), options, earlier)


def _step_rows(posterior: PosteriorPredictor, update: Update) -> PosteriorPredictor:
    histories = update.histories
    matrix, previous = histories.matrix, histories.training_matrix
    codes = np.arange(matrix.shape[0], dtype=np.int32)
    start = posterior.select_ids(update.users, update.items)
    changed_items = np.unique(update.select_changes().indices)
    has_new_codes = any(
        (histories.attribute_codes[key] != old).any()
        for key, old in histories.training_attribute_codes.items()
    )
    if not (len(changed_items) or has_new_codes or (update.users[:-1] < 0).any()):
        return start
    histories = histories._replace(training_codes=codes)
    moved = start.fold_in(histories)
    items = _step_items(moved, histories, changed_items)
    # A new item's variance falls as a user's does. The others' change little.
    counts, is_new = matrix.count_by_column(), previous.count_by_column() == 0
    variances = np.minimum(
        start.item_variances, posterior.uncertainty.compute_row_variances(counts)
    )
    return replace(
        moved,
        items=items,
        item_variances=np.where(is_new & (counts > 0), variances, start.item_variances),
    )


def _step_items(
    posterior: PosteriorPredictor, histories: Histories, items: np.ndarray
) -> ItemFactors:
    matrix, n_threads = histories.matrix, histories.n_threads
    rows = np.c_[posterior.items.factors, posterior.items.biases]
    old_counts = histories.training_matrix.count_by_column()
    # The solver subtracts the other side's biases, which are 0 here, from these residuals.
    residuals = posterior.compute_targets(histories).values - posterior.items.biases[matrix.indices]
    by_item = matrix.replace_values(residuals).transpose(n_threads)
    means, precision = _estimate_item_prior(posterior, by_item, rows, old_counts, n_threads)
    shifts = (means[items] - rows[items]) * (old_counts[items] == 0)[:, None]
    prior = Prior(precision, shifts @ precision, 1 / posterior.uncertainty.noise_variance)
    solver = RowSolver(posterior.user_factors, np.zeros(matrix.shape[0]))
    rows[items] += solver.solve_means(by_item.take_rows(items), prior, n_threads)
    return ItemFactors(rows[:, :-1].copy(), rows[:, -1].copy())


def _estimate_item_prior(
    posterior: PosteriorPredictor,
    by_item: Csr,
    rows: np.ndarray,
    counts: np.ndarray,
    n_threads: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Regress the fitted items on their raters' factors. Return the means and the precision."""
    raters = multiply_pattern(
        by_item, np.c_[posterior.user_factors, posterior.user_biases], n_threads
    )
    sizes = by_item.counts.clip(1).astype(np.float32)[:, None]
    features = np.c_[raters / sizes, np.log(sizes), np.ones_like(sizes)]
    features /= np.sqrt(np.square(features[counts > 0]).mean(axis=0)) + 1e-30
    known, targets = features[counts > 0], rows[counts > 0]
    penalties = np.r_[np.full(features.shape[1] - 1, _FEATURE_PENALTY), 1e-3]
    means = features @ solve_ridge(compute_gram(known), known.T @ targets, penalties)
    # Only well-rated items show the full spread, since the others are shrunk to their means.
    covariance = compute_gram(rows - means, np.sqrt(counts / counts.sum()))
    covariance += np.diag(1e-2 * covariance.diagonal() + 1e-6 * covariance.diagonal().max() + 1e-20)
    return means, np.linalg.inv(covariance).astype(np.float32)
