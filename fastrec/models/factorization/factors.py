"""The base classes of the factor models: a pair of factor matrices and their biases."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastrec.kernels import products
from fastrec.kernels.dense import PackedRows
from fastrec.kernels.factorization.gibbs import RowSolver
from fastrec.kernels.ranking.top_products import select_top_items
from fastrec.kernels.sharded.sparse import as_sharded
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.model import Model
from fastrec.models._core.predictor import Histories, IdFormatter, Predictor, Query, Terms
from fastrec.models._core.ranking import RankingQuery, TopItems
from fastrec.models._core.schema import define_record
from fastrec.models._core.training import TrainingSet
from fastrec.models.factorization.date_biases import DateBias, fit_date_biases, has_dates
from fastrec.parallel.blas import limit_blas_threads
from fastrec.utils.typing import Float32Array, Int32Array
from fastrec.utils.validation import check_array, check_number

# Folding in solves within this many principal directions of the item factors.
_MAX_FOLD_IN_RANK = 128


@define_record("item_factors")
class ItemFactors:
    """`biases` includes the sum of `attribute_biases`."""

    factors: Float32Array
    biases: Float32Array
    attribute_biases: dict[str, Float32Array] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def select_items(self, items: Int32Array | None) -> ItemFactors:
        if items is None:
            return self
        terms = {name: biases[items] for name, biases in self.attribute_biases.items()}
        return ItemFactors(self.factors.take(items, axis=0), self.biases[items], terms)

    @cached_property
    def basis(self) -> np.ndarray | None:
        if self.factors.shape[1] <= _MAX_FOLD_IN_RANK:
            return None
        with limit_blas_threads():
            return np.linalg.eigh(self.factors.T @ self.factors)[1][:, -_MAX_FOLD_IN_RANK:].copy()

    @cached_property
    def solver(self) -> RowSolver:
        return RowSolver(self.factors, self.biases)

    @cached_property
    def reduced_solver(self) -> RowSolver:
        if self.basis is None:
            return self.solver
        with limit_blas_threads():
            return RowSolver(self.factors @ self.basis, self.biases)

    @cached_property
    def packed_with_biases(self) -> PackedRows:
        """Each item's factors, its bias and 1."""
        return PackedRows(np.c_[self.factors, self.biases, np.ones_like(self.biases)])

    @cached_property
    def directions(self) -> np.ndarray:
        return normalize_factors(self.factors)


def normalize_factors(factors: Float32Array) -> np.ndarray:
    """Return the rows at nearly unit norm. Rows of small norm, with few ratings, stay small."""
    squares = np.square(factors).sum(axis=1, keepdims=True)
    weighted_mean = np.square(squares).sum() / (squares.sum() + 1e-30)
    return np.asarray(factors / np.sqrt(squares + weighted_mean / 4 + 1e-30))


@dataclass(frozen=True, eq=False)
class FactorPredictor(Predictor):
    mean: float
    user_factors: Float32Array
    user_biases: Float32Array
    items: ItemFactors
    date_biases: tuple[DateBias, ...]

    @cached_property
    def _user_offsets(self) -> np.ndarray:
        return self.user_biases + np.float32(self.mean)

    @cached_property
    def _sides(self) -> tuple[products.FactorsAndBiases, products.FactorsAndBiases]:
        return (self.user_factors, self._user_offsets), (self.items.factors, self.items.biases)

    def score(self, query: Query) -> Float32Array:
        users, items, times, n_threads = query
        scores = products.score_pairs(*self._sides, users, items, n_threads)
        if times is not None:
            for date_bias in self.date_biases:
                scores += date_bias.score(users, items, times)
        return scores

    def select_top_items(self, query: RankingQuery) -> TopItems:
        users, n, allowed, excluded, n_threads, denied = query
        biases = np.where(allowed, self.items.biases, np.float32(-np.inf))
        items, scores = select_top_items(
            self.user_factors, users, self.items.factors, biases, excluded, n, n_threads, denied
        )
        scores += self._user_offsets[users, None]
        return items, scores

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        user, item = query.users[0], query.items[0]
        extra_terms = {name: biases[item] for name, biases in self.items.attribute_biases.items()}
        terms = {
            "mean": self.mean,
            "user bias": self.user_biases[user],
            "item bias": self.items.biases[item] - sum(extra_terms.values()),
            "user factors . item factors": self.user_factors[user] @ self.items.factors[item],
        }
        if query.times is not None:
            for bias in self.date_biases:
                extra_terms[bias.name] = bias.score(query.users, query.items, query.times)[0]
        return Terms(terms | extra_terms)

    def compute_similarities(self, items: Int32Array, n_threads: int | None) -> Float32Array:
        with limit_blas_threads():
            return np.asarray(self.items.directions[items] @ self.items.directions.T)

    def add_date_biases(self, training: TrainingSet[Any], penalty: float | None) -> Self:
        """Return a copy with date biases fitted to the residuals, if the ratings have times."""
        if not has_dates(times := training.sharded_times):
            return self
        matrix, (users, items) = as_sharded(training.matrix, training.n_threads), self._sides
        residuals = matrix.map_values(_compute_residuals, *map(matrix.split_rows, users), items)
        return replace(self, date_biases=fit_date_biases(residuals, times, penalty))

    @property
    def contains_ratings(self) -> bool:
        return False

    def select_ids(self, users: Int32Array, items: Int32Array | None) -> Self:
        return replace(
            self,
            user_factors=self.user_factors.take(users, axis=0),
            user_biases=self.user_biases[users],
            items=self.items.select_items(items),
            date_biases=tuple(date_bias.select_users(users) for date_bias in self.date_biases),
        )

    def select_training_users(self, histories: Histories) -> Self:
        """Return the fitted terms of the users to fold in; zeros without training ratings.

        Folding in adds to these the least-squares step for what changed since the fit. Solving
        from zero would discard what the fit learned, such as the average over Gibbs samples.
        """
        codes, is_trained = histories.training_codes, histories.training_matrix.counts > 0
        return replace(
            self,
            user_factors=self.user_factors[codes] * is_trained[:, None],
            user_biases=self.user_biases[codes] * is_trained,
            date_biases=tuple(date_bias.select_users(codes) for date_bias in self.date_biases),
        )

    def compute_targets(self, histories: Histories) -> Csr:
        """Return what the step must fit, plus the item bias, which the row solver subtracts.

        That is the residual of a new pair, and the change in rating of a training pair.
        """
        matrix, training_matrix = histories.matrix, histories.training_matrix
        if not training_matrix.nnz:
            return matrix.replace_values(matrix.values - np.float32(self.mean))
        residuals = np.empty_like(matrix.values)
        products.sum_squared_residuals(matrix, *self._sides, histories.n_threads, residuals)
        entries, _ = matrix.locate_pairs(
            training_matrix.expand_row_indices(), training_matrix.indices
        )
        residuals[entries] = matrix.values[entries] - training_matrix.values
        return matrix.replace_values(residuals + self.items.biases[matrix.indices])

    def add_steps(self, factor_steps: np.ndarray, bias_steps: np.ndarray) -> Self:
        factors, biases = self.user_factors + factor_steps, self.user_biases + bias_steps
        return replace(self, user_factors=factors, user_biases=biases)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        check_number("mean", self.mean)
        check_array("user_factors", self.user_factors, np.float32, n_users, None)
        n_factors = self.user_factors.shape[1]
        check_array("items.factors", self.items.factors, np.float32, n_items, n_factors)
        check_array("user_biases", self.user_biases, np.float32, n_users)
        for biases in self.items.biases, *self.items.attribute_biases.values():
            check_array("items.biases", biases, np.float32, n_items)
        for date_bias in self.date_biases:
            date_bias.check_arrays()


def _compute_residuals(
    ratings: Csr, factors: np.ndarray, offsets: np.ndarray, items: products.FactorsAndBiases
) -> Csr:
    residuals = np.empty_like(ratings.values)
    products.sum_squared_residuals(ratings, (factors, offsets), items, None, residuals)
    return ratings.replace_values(residuals)


class FactorModel[P: FactorPredictor](Model[P]):
    """A model whose predictor is a pair of factor matrices.

    Attributes
    ----------
    mean_ : float
    user_factors_, item_factors_ : ndarray of shape (n_ids, rank), dtype float32
    user_biases_, item_biases_ : ndarray of shape (n_ids,), dtype float32
        Rows follow `user_ids_` (the training users) and `item_ids_`, in rating units.
    """

    @property
    def mean_(self) -> float:
        return self._predictor.mean

    @property
    def user_factors_(self) -> Float32Array:
        return self._predictor.user_factors[:-1]

    @property
    def item_factors_(self) -> Float32Array:
        return self._predictor.items.factors[:-1]

    @property
    def user_biases_(self) -> Float32Array:
        return self._predictor.user_biases[:-1]

    @property
    def item_biases_(self) -> Float32Array:
        return self._predictor.items.biases[:-1]
