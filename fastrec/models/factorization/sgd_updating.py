"""The steps by which a fitted SGD model takes in new ratings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastrec.kernels.factorization.sgd import SGDTrainer
from fastrec.kernels.sparse.csr import Csr
from fastrec.kernels.sparse.encoding import encode_integers
from fastrec.models._core.predictor import Histories
from fastrec.models._core.updates import Update
from fastrec.models.factorization.factors import ItemFactors
from fastrec.models.factorization.sgd_predictor import SGDPredictor

# Its arguments are the ratings, the initial rows and the `total_counts` of `SGDTrainer`.
type BuildTrainer = Callable[[Csr, SGDPredictor, Sequence[np.ndarray] | None], SGDTrainer]

# An update visits the new ratings. Once enough are pending, it also runs rounds over all ratings.
_MIN_PENDING_FRACTION = 0.05
_NEW_RATING_RATE = 0.08
_FACTOR_CURVATURE = 0.1  # of one rating's loss in the factors, relative to that in a bias
_UPDATE_RATE_RANGE, _UPDATE_RATE_PER_ROW = (0.003, 0.012), 0.42  # a row's sum over its ratings
_FRACTION_PER_ROUND, _MAX_ROUNDS = 0.02, 10
_SHRINKAGE_PER_RATE = 4  # of the weak factors; without it, the added epochs would overfit


def fold_in_new_users(start: SGDPredictor, update: Update) -> None:
    matrix, n_threads = update.training.matrix, update.training.n_threads
    users = np.flatnonzero((update.histories.training_matrix.counts == 0) & (matrix.counts > 0))
    if len(users):
        folded = start.fold_in(Histories.of_new_users(matrix.take_rows(users), n_threads))
        start.user_factors[users] = folded.user_factors
        start.user_biases[users] = folded.user_biases


def continue_descent(
    start: SGDPredictor, matrix: Csr, changes: Csr, build_trainer: BuildTrainer
) -> SGDPredictor:
    """Return `start`, whose arrays it overwrites, after the `changes` that gave `matrix`."""
    max_rate, n_pending = max(start.history["learning_rate"]), start.n_pending_ratings + changes.nnz
    if changes.nnz:
        _absorb_changes(start, matrix, changes, min(_NEW_RATING_RATE, 2 * max_rate), build_trainer)
    if n_pending < _MIN_PENDING_FRACTION * matrix.nnz:
        return replace(start, n_pending_ratings=n_pending)
    trainer = build_trainer(matrix, start, None)
    _run_rounds(trainer, matrix, n_pending / matrix.nnz, max_rate)
    fit = trainer.get_factorization()
    return replace(
        start,
        user_factors=fit.user_factors,
        user_biases=fit.user_biases,
        items=ItemFactors(fit.item_factors, fit.item_biases),
        n_pending_ratings=0,
    )


def _absorb_changes(
    start: SGDPredictor, matrix: Csr, changes: Csr, rate: float, build_trainer: BuildTrainer
) -> None:
    """Run an epoch on `changes`, and limit each row's step to their share of its ratings.

    At a high rate, a row's fit to a few new ratings would displace that to its many others.
    """
    users = np.flatnonzero(changes.counts).astype(np.int32)
    distinct, indices = encode_integers(changes.indices)
    items = distinct.astype(np.int32)
    compact = Csr(np.r_[0, changes.indptr[users + 1]], indices, changes.values, len(items))
    totals = matrix.get_row_counts(users), matrix.count_by_column()[items]
    trainer = build_trainer(compact, start.select_ids(users, items), totals)
    trainer.run_epoch(rate)
    fit = trainer.get_factorization()
    for side, rows, values, targets, curvature in (
        (0, users, start.user_biases[:, None], fit.user_biases[:, None], 1),
        (1, items, start.items.biases[:, None], fit.item_biases[:, None], 1),
        (0, users, start.user_factors, fit.user_factors, _FACTOR_CURVATURE),
        (1, items, start.items.factors, fit.item_factors, _FACTOR_CURVATURE),
    ):
        # n steps cover 1 - exp(-rate * curvature * n) of the distance to their own optimum.
        counts, old = trainer.counts[side], values.take(rows, axis=0)
        covered = -np.expm1(-rate * curvature * counts)
        targets -= old
        targets *= np.minimum(counts / totals[side] / covered, 1, dtype=np.float32)[:, None]
        targets += old
        values[rows] = targets


def _run_rounds(trainer: SGDTrainer, matrix: Csr, new_fraction: float, max_rate: float) -> None:
    """Visit all ratings at a low rate, twice for each `_FRACTION_PER_ROUND` that is new."""
    rate = _UPDATE_RATE_PER_ROW * sum(matrix.shape) / matrix.nnz
    rates = min(np.clip(rate, *_UPDATE_RATE_RANGE), max_rate) * np.array([1, 0.5])
    for _ in range(min(math.ceil(new_fraction / _FRACTION_PER_ROUND), _MAX_ROUNDS)):
        trainer.shrink_weak_directions(_SHRINKAGE_PER_RATE * rates.sum())
        for rate in rates.tolist():
            trainer.run_epoch(rate)
