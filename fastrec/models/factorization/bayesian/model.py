"""The public Bayesian factorization model."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastrec.kernels.sharded.sparse import ShardedCsr
from fastrec.models._core.schema import define_model
from fastrec.models._core.training import TrainingSet
from fastrec.models._core.updates import Update
from fastrec.models.factorization.bayesian.fitting import ChainOptions, encode_sides, fit_posterior
from fastrec.models.factorization.bayesian.intervals import IntervalModel
from fastrec.models.factorization.bayesian.posterior import PosteriorPredictor
from fastrec.models.factorization.bayesian.updating import update_posterior
from fastrec.models.factorization.factors import FactorModel
from fastrec.parallel.blas import limit_blas_threads
from fastrec.utils.memory import require_memory
from fastrec.utils.typing import RandomStateLike
from fastrec.utils.validation import check_bool, check_integer

_MAX_FACTORS = 256
_RANKS = 14, 22, 30, 40
_FACTORS_PER_RATING, _MIN_TOTAL_FACTORS = 6, 1e6  # over all users and items


@define_model("model.bayesian")
class BayesianFactorization(FactorModel[PosteriorPredictor], IntervalModel[PosteriorPredictor]):
    """The most accurate single model: factors averaged over Gibbs samples, with no tuning.

    Each sample predicts mean + b_u + b_i + p_u . q_i.

    Each side's prior mean is a linear function of features: which items a user rated, who rated
    an item, the count of ratings, and any attributes. An id that has attributes and no ratings is
    predicted from them, and an unknown id as a typical one. The fitted model is one pair of
    factor matrices, of at most 1.5 times `n_factors` columns.

    Parameters
    ----------
    n_factors : int, optional
        The rank of each sample, up to 256. By default 40, and down to 14 if tens of thousands of
        users and items have a few ratings each, which cannot determine more.
    n_sweeps : int, optional
        The number of samples. The first tenth is burn-in, and is not averaged. By default 100,
        and down to 70 from 700,000 ratings on.
    n_implicit : int
        The maximum number of singular vectors of the sparsity pattern to use as features.
    attributes : bool
        Whether to use the user and item attributes of the ratings, if there are any.
    dates : bool
        Whether to fit date biases, if the ratings have times. `predict` then uses `times`.
    random_state : int, Generator, RandomState or None
        Seeds the chain.
    n_threads : int, optional
        The number of threads.

    Attributes
    ----------
    mean_, user_factors_, item_factors_, user_biases_, item_biases_
        The averaged terms. The arrays are float32, with a row per training id.
    """

    n_factors: int | None = None
    n_sweeps: int | None = None
    n_implicit: int = 300
    attributes: bool = True
    dates: bool = True
    random_state: RandomStateLike = 0

    fits_partitioned = True

    def uses_attributes(self) -> bool:
        return check_bool("attributes", self.attributes)

    def uses_times(self) -> bool:
        return check_bool("dates", self.dates)

    def overrates_rare_items(self) -> bool:
        return True  # an item with one rater inherits that rater's factors

    def _get_chain_options(self, training: TrainingSet[Any]) -> ChainOptions:
        n_factors, n_sweeps = choose_defaults(training.sharded)
        n_factors = check_integer(
            "n_factors", n_factors if self.n_factors is None else self.n_factors, 1
        )
        n_sweeps = check_integer(
            "n_sweeps", n_sweeps if self.n_sweeps is None else self.n_sweeps, 1
        )
        n_implicit = min(check_integer("n_implicit", self.n_implicit), *training.matrix.shape)
        sharded_bytes = (39.0 * n_factors + 12 * n_implicit) / len(training.sharded.blocks)
        require_memory(
            sum(training.matrix.shape) * (6 * n_factors + sharded_bytes),
            f"Sampling {n_factors:,} factors with {n_implicit:,} implicit features",
            "lower n_factors or n_implicit",
        )
        check_integer("n_factors", n_factors, 1, _MAX_FACTORS)
        return ChainOptions(
            n_factors, n_sweeps, n_implicit, np.random.default_rng(self.random_state)
        )

    def train(self, training: TrainingSet[Any]) -> PosteriorPredictor:
        options = self._get_chain_options(training)
        if not self.attributes:
            training = replace(training, user_attributes={}, item_attributes={})
        with limit_blas_threads():
            posterior = fit_posterior(training, encode_sides(training), options)
        return posterior.add_date_biases(training, None) if self.dates else posterior

    def retrain(self, predictor: PosteriorPredictor, update: Update) -> PosteriorPredictor:
        with limit_blas_threads():
            posterior = update_posterior(
                predictor, update, self._get_chain_options(update.training)
            )
        return posterior.add_date_biases(update.training, None) if self.dates else posterior

    def _get_posterior(self, predictor: PosteriorPredictor) -> PosteriorPredictor:
        return predictor


def choose_defaults(matrix: ShardedCsr) -> tuple[int, int]:
    """Return the numbers of factors and of sweeps."""
    n_rows = np.count_nonzero(matrix.counts) + np.count_nonzero(matrix.count_by_column())
    affordable = max(_FACTORS_PER_RATING * matrix.nnz, _MIN_TOTAL_FACTORS) / n_rows
    n_factors = max(rank for rank in _RANKS if rank <= max(affordable, _RANKS[0]))
    return n_factors, int(np.interp(matrix.nnz, (2e5, 7e5), (100, 70)))
