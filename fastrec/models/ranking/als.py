"""The factor model of implicit feedback."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from fastrec.kernels.dense import PackedRows
from fastrec.kernels.factorization import als
from fastrec.kernels.products import score_pairs
from fastrec.kernels.ranking.top_products import select_top_items
from fastrec.kernels.sharded.sparse import Matrix, ShardedCsr, as_sharded
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.predictor import Histories, IdFormatter, Query
from fastrec.models._core.ranking import RankingQuery, TopItems
from fastrec.models._core.schema import define_model, define_record
from fastrec.models._core.training import TrainingSet
from fastrec.models._core.updates import Update
from fastrec.models.factorization.factors import normalize_factors
from fastrec.models.ranking.base import (
    ScorerModel,
    compute_density,
    compute_popularity,
    round_setting,
)
from fastrec.models.ranking.predictors import (
    RankingPredictor,
    Scorer,
    name_contributions,
)
from fastrec.models.ranking.weighting import Weighting
from fastrec.parallel.blas import limit_blas_threads
from fastrec.utils.memory import allocate_aligned, pad_rows
from fastrec.utils.typing import BoolArray, Float32Array, Int32Array, RandomStateLike
from fastrec.utils.validation import check_array, check_integer, check_number, check_positive

_MAX_SOLVER_STEPS = 60  # a row converges in about ten
_UPDATE_STEPS = 3  # from the last solution
_PADDING = 16  # a multiple of every instruction set's vector width


@define_record("scorer.factors")
class FactorScorer(Scorer):
    """Solves for the user's factors. The Gram matrix of `factors` is diag(`eigenvalues`)."""

    factors: Float32Array
    eigenvalues: Float32Array
    regularization: float
    alpha: float
    item_scales: Float32Array  # of the weights

    @cached_property
    def _padded(self) -> tuple[Float32Array, Float32Array]:
        return pad_rows(self.factors, _PADDING), pad_rows(self.eigenvalues[None], _PADDING)[0]

    @cached_property
    def _has_scales(self) -> bool:
        return bool((self.item_scales != 1).any())

    @cached_property
    def _packed(self) -> PackedRows:
        return PackedRows(self.factors)

    @cached_property
    def _directions(self) -> PackedRows:
        return PackedRows(normalize_factors(self.factors))

    def solve_users(
        self,
        queries: Csr,
        n_threads: int | None,
        initial: np.ndarray | None = None,
        n_steps: int = _MAX_SOLVER_STEPS,
    ) -> Float32Array:
        factors, eigenvalues = self._padded
        users = (
            allocate_aligned((queries.shape[0], len(eigenvalues)))
            if initial is None
            else pad_rows(initial, _PADDING)
        )
        if self._has_scales:
            queries = queries.scale_values(None, self.item_scales)
        als.solve_rows(
            queries,
            factors,
            eigenvalues,
            users,
            self.regularization,
            self.alpha,
            n_steps,
            n_threads,
        )
        return np.ascontiguousarray(users[:, : len(self.eigenvalues)])

    def multiply_users(self, users: Float32Array, n_threads: int | None) -> Float32Array:
        return self._packed.multiply(users, n_threads)

    def compute_scores(self, queries: Csr, n_threads: int | None) -> Float32Array:
        return self.multiply_users(self.solve_users(queries, n_threads), n_threads)

    def rank_items(
        self, queries: Csr, biases: Float32Array, excluded: Csr, n: int, n_threads: int | None
    ) -> TopItems:
        users = self.solve_users(queries, n_threads)
        rows = np.arange(len(users), dtype=np.int32)
        return select_top_items(users, rows, self.factors, biases, excluded, n, n_threads)

    def compute_contributions(self, query: Csr, item: int) -> np.ndarray:
        used, confidences = (
            self.factors[query.indices].astype(float),
            self.alpha * query.values * self.item_scales[query.indices],
        )
        with limit_blas_threads():
            system = (used.T * (confidences - 1)) @ used
            system += np.diag(self.eigenvalues + self.regularization)
            return np.asarray(confidences * (used @ np.linalg.solve(system, self.factors[item])))

    def compute_similarities(
        self, items: Int32Array, n_items: int, n_threads: int | None
    ) -> Float32Array:
        return self._directions.multiply(self._directions.take_rows(items), n_threads)

    def check_arrays(self, n_items: int) -> None:
        check_array("eigenvalues", self.eigenvalues, np.float32, None)
        check_array(
            "factors",
            self.factors,
            np.float32,
            n_items,
            check_integer("n_factors", len(self.eigenvalues), 1),
        )
        check_positive("regularization", self.regularization)
        check_positive("alpha", self.alpha)
        check_array("item_scales", self.item_scales, np.float32, n_items)


@define_record("predictor.als")
class ALSPredictor(RankingPredictor):
    """`histories` serves only explanations, and is None in a model saved without history."""

    scorer: FactorScorer
    weighting: Weighting
    user_factors: Float32Array
    histories: Csr | None

    def flag_personalized(self, users: Int32Array) -> BoolArray:
        return np.asarray(self._is_personalized[users])

    @cached_property
    def _is_personalized(self) -> BoolArray:
        return np.asarray(self.user_factors.any(axis=1))

    def score_personalized(self, query: Query) -> Float32Array:
        users, items = (
            (side, np.zeros(len(side), np.float32))
            for side in (self.user_factors, self.scorer.factors)
        )
        return score_pairs(users, items, query.users, query.items, query.n_threads)

    def compute_rows(self, users: Int32Array, n_threads: int | None) -> Float32Array:
        return self.scorer.multiply_users(self.user_factors[users], n_threads)

    def rank_query(self, query: RankingQuery, biases: Float32Array) -> TopItems:
        users, n, _, excluded, n_threads, denied = query
        sides = self.user_factors, users, self.scorer.factors
        return select_top_items(*sides, biases, excluded, n, n_threads, denied)

    def compute_personal_terms(
        self, user: Int32Array, item: int, ids: IdFormatter
    ) -> dict[str, float]:
        if self.histories is None:
            return {
                "user factors . item factors": self.user_factors[user[0]]
                @ self.scorer.factors[item]
            }
        query = self.weighting.convert_weights(self.histories.take_rows(user))
        return name_contributions(query, self.scorer.compute_contributions(query, item), ids)

    def compute_similarities(self, items: Int32Array, n_threads: int | None) -> Float32Array:
        return self.scorer.compute_similarities(items, len(self.popularity), n_threads)

    def fold_in(self, histories: Histories) -> Self:
        queries = self.weighting.convert_weights(histories.matrix)
        user_factors = self.scorer.solve_users(queries, histories.n_threads)
        return replace(self, user_factors=user_factors, histories=histories.matrix)

    def select_ids(self, users: Int32Array, items: Int32Array | None) -> Self:
        assert items is None
        histories = None if self.histories is None else self.histories.take_rows(users)
        return replace(self, user_factors=self.user_factors[users], histories=histories)

    def drop_history(self) -> Self:
        return replace(self, histories=None)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        super().check_arrays(n_users, n_items)
        self.scorer.check_arrays(n_items)
        self.weighting.check_fields()
        check_array(
            "user_factors", self.user_factors, np.float32, n_users, len(self.scorer.eigenvalues)
        )
        if self.histories is not None:
            self.histories.check(n_users, n_items)


@define_model("model.implicit_als")
class ImplicitALS(ScorerModel[ALSPredictor]):
    """Matrix factorization of who used what, by alternating least squares.

    It minimizes the sum over all pairs of c (p - u.v)^2, plus `regularization` (|U|^2 + |V|^2). A
    pair that occurred has p = 1 and c = `alpha` * weight, and any other p = 0 and c = 1.

    Parameters
    ----------
    n_factors : int
        The rank.
    regularization : float, optional
        By default the cube root of the number of pairs.
    alpha : float, optional
        By default 1 over the square root of the fraction of pairs that occurred, and at least 2.
    beta : float
        Multiplies a weight by d^-beta, where d is its item's count relative to a typical pair's.
        From 0 to 1; it lets rare items claim more of the factors.
    n_epochs : int
        The number of passes over the users and the items.
    weighting : {"log", "binary", "linear", "rating"}
        An interaction of weight w counts log(1 + w) / log(1 + the median weight), 1, or w. A rating
        counts 1, or with "rating" exp(0.3 * its standardized distance from the user's mean).
    random_state : int, Generator, RandomState or None
        Seeds the initial factors.
    n_threads : int, optional
        The number of threads.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_ids, n_factors), dtype float32
        Rows follow `user_ids_` (the training users) and `item_ids_`.
    """

    n_factors: int = 64
    regularization: float | None = None
    alpha: float | None = None
    beta: float = 0
    n_epochs: int = 15
    random_state: RandomStateLike = 0

    fits_partitioned = True

    def fit_scorer(self, matrix: Matrix, training: TrainingSet[Any]) -> FactorScorer:
        n_epochs = check_integer("n_epochs", self.n_epochs, 1)
        return self._fit_factors(as_sharded(matrix, training.n_threads), n_epochs)[0]

    def refit_scorer(self, scorer: Scorer, matrix: Csr, update: Update) -> FactorScorer:
        assert isinstance(scorer, FactorScorer)
        users = np.zeros((matrix.shape[0], len(scorer.eigenvalues)), np.float32)
        sharded = as_sharded(matrix, update.training.n_threads)
        return self._fit_factors(sharded, 2, (users, scorer.factors[update.items]), 3)[0]

    def _fit_factors(
        self,
        matrix: ShardedCsr,
        n_epochs: int,
        initial: tuple[np.ndarray, np.ndarray] | None = None,
        n_steps: int = 2,
    ) -> tuple[FactorScorer, Callable[[], Float32Array]]:
        """Return the scorer, and a function for the users' factors before the items' last step."""
        matrix = replace(matrix, column_counts=(counts := matrix.count_by_column()))
        regularization, alpha = estimate_settings(matrix)
        regularization = regularization if self.regularization is None else self.regularization
        alpha = alpha if self.alpha is None else self.alpha
        logarithms = np.log(counts.clip(1))
        logarithms -= np.average(logarithms, weights=counts)
        scales = np.exp(-check_number("beta", self.beta, 0, 1) * logarithms).astype(np.float32)
        trainer = als.ALSTrainer(
            matrix.map_values(Csr.scale_values, None, scales) if self.beta else matrix,
            self.n_factors if initial is None else initial[1].shape[1],
            regularization, alpha, n_steps, initial, self.random_state, None,
        )  # fmt: skip
        trainer.run_epochs(n_epochs)
        eigenvalues, axes = trainer.compute_axes(1)
        items = trainer.collect_side(1, axes)
        scorer = FactorScorer(items, eigenvalues, float(regularization), float(alpha), scales)
        return scorer, partial(trainer.collect_side, 0, axes)

    def train(self, training: TrainingSet[Any]) -> ALSPredictor:
        weighting, matrix = Weighting.fit(training, self.weighting), training.sharded
        scorer = self.fit_scorer(queries := matrix.map_values(weighting.convert_weights), training)
        users = queries.collect_rows(scorer.solve_users, None)
        histories = training.matrix if isinstance(training.matrix, Csr) else None
        return ALSPredictor(compute_popularity(matrix), scorer, weighting, users, histories)

    def retrain(self, predictor: ALSPredictor, update: Update) -> ALSPredictor:
        """Run one epoch from the fitted factors."""
        matrix, n_threads = update.training.matrix, update.training.n_threads
        initial = predictor.user_factors[update.users], predictor.scorer.factors[update.items]
        queries = predictor.weighting.convert_weights(matrix)
        scorer, get_users = self._fit_factors(as_sharded(queries, n_threads), 1, initial)
        users = scorer.solve_users(queries, n_threads, get_users(), _UPDATE_STEPS)
        return ALSPredictor(compute_popularity(matrix), scorer, predictor.weighting, users, matrix)

    @property
    def user_factors_(self) -> Float32Array:
        return self._predictor.user_factors[:-1]

    @property
    def item_factors_(self) -> Float32Array:
        return self._predictor.scorer.factors[:-1]


def estimate_settings(matrix: Matrix) -> tuple[float, float]:
    """Return the default regularization and alpha."""
    alpha = max(1 / compute_density(matrix) ** 0.5, 2)
    return round_setting(matrix.nnz ** (1 / 3)), round_setting(alpha)
