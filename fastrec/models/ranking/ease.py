"""The linear autoencoder, stored by items or, if there are fewer, by users."""

from functools import cached_property

import numpy as np

from fastrec.kernels.dense import PackedRows
from fastrec.kernels.neighbors import ease
from fastrec.kernels.ranking.linear import multiply_sparse
from fastrec.kernels.sparse.csr import Csr, build_identity_rows
from fastrec.kernels.sparse.encoding import argsort_descending
from fastrec.models._core.schema import define_model, define_record
from fastrec.models._core.training import TrainingSet
from fastrec.models.ranking.base import ScorerModel, compute_density, round_setting
from fastrec.models.ranking.predictors import Scorer, ScorerPredictor
from fastrec.utils.typing import Float32Array, Int32Array
from fastrec.utils.validation import (
    check_array,
    check_bool,
    check_codes,
    check_integer,
    check_positive,
)

_USER_EXPONENT, _ITEM_EXPONENT = 0.25, 0.15


@define_record("scorer.dense")
class DenseScorer(Scorer):
    weights: Float32Array

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes

    def compute_scores(self, queries: Csr, n_threads: int | None) -> Float32Array:
        return multiply_sparse(queries, self.weights, n_threads)

    def compute_contributions(self, query: Csr, item: int) -> np.ndarray:
        return np.asarray(self.weights[query.indices, item] * query.values)

    def check_arrays(self, n_items: int) -> None:
        check_array("weights", self.weights, np.float32, n_items, n_items)


@define_record("scorer.dual")
class DualScorer(Scorer):
    """The item weights as a product that is never formed; see `ease.compute_dual_form`."""

    by_item: Csr
    inverse: Float32Array
    leverages: Float32Array
    scales: Float32Array  # by which the items' columns were multiplied

    @property
    def nbytes(self) -> int:
        return self.inverse.nbytes

    @cached_property
    def _packed_inverse(self) -> PackedRows:
        return PackedRows(self.inverse)

    def _multiply(self, queries: Csr, n_threads: int | None) -> Float32Array:
        """Return queries @ X'KX, transposed."""
        by_user = self._packed_inverse.multiply(
            multiply_sparse(queries, self.by_item, n_threads), n_threads
        )
        return multiply_sparse(self.by_item, np.ascontiguousarray(by_user.T), n_threads)

    def compute_scores(self, queries: Csr, n_threads: int | None) -> Float32Array:
        queries = queries.scale_values(None, self.scales)
        scores = np.ascontiguousarray(self._multiply(queries, n_threads).T)
        scores[queries.expand_row_indices(), queries.indices] -= (
            queries.values * self.leverages[queries.indices]
        )
        scores /= (1 - self.leverages) * self.scales
        return scores

    def compute_contributions(self, query: Csr, item: int) -> np.ndarray:
        column = self._multiply(build_identity_rows(np.array([item]), query.n_columns), 1)[:, 0]
        column *= self.scales / self.scales[item]
        column[item] = 0
        return np.asarray(column[query.indices] * query.values / (1 - self.leverages[item]))

    def check_arrays(self, n_items: int) -> None:
        check_array("inverse", self.inverse, np.float32, *[len(self.inverse)] * 2)
        self.by_item.check(n_items, len(self.inverse))
        check_array("leverages", self.leverages, np.float32, n_items)
        check_array("scales", self.scales, np.float32, n_items)
        check_positive("the scores' divisor", float(((1 - self.leverages) * self.scales).min()))


@define_record("scorer.subset")
class SubsetScorer(Scorer):
    """Applies `scorer` to some items. `columns` holds each item's index among them, or -1."""

    scorer: Scorer
    columns: Int32Array

    @property
    def nbytes(self) -> int:
        return self.scorer.nbytes

    def compute_scores(self, queries: Csr, n_threads: int | None) -> Float32Array:
        scores = np.zeros(queries.shape, np.float32)
        scores[:, self.columns >= 0] = self.scorer.compute_scores(
            _select_columns(queries, self.columns), n_threads
        )
        return scores

    def compute_contributions(self, query: Csr, item: int) -> np.ndarray:
        contributions = np.zeros(query.nnz)
        if self.columns[item] >= 0:
            selected = self.scorer.compute_contributions(
                _select_columns(query, self.columns), self.columns[item]
            )
            contributions[self.columns[query.indices] >= 0] = selected
        return contributions

    def check_arrays(self, n_items: int) -> None:
        n_selected = int(np.count_nonzero(self.columns >= 0))
        check_codes("columns", self.columns, n_items, -1, n_selected)
        self.scorer.check_arrays(n_selected)


def _select_columns(matrix: Csr, columns: Int32Array) -> Csr:
    selected = matrix.filter_entries(columns[matrix.indices] >= 0)
    n_selected = int(np.count_nonzero(columns >= 0))
    return Csr(selected.indptr, columns[selected.indices], selected.values, n_selected)


@define_model("model.ease")
class EASE(ScorerModel):
    """A ridge regression of each item on all others, in closed form. Best on dense data.

    The score of item j is the sum over the user's items i of B[i, j] = -P[i, j] / P[j, j], where P
    is the inverse of X'X + `regularization` I. With m the smaller of the numbers of users and of
    items, a fit takes O(m^3) time and 8 m^2 bytes.

    Parameters
    ----------
    regularization : float, optional
        By default 5 times the geometric mean of the users' and the items' mean counts.
    normalize : bool
        Whether to fit with each weight times d_u^-0.25 d_i^-0.15, for degrees d relative to their
        mean. It lessens the influence of the most active users and the most popular items.
    max_items : int, optional
        Uses only this many of the most popular items. The others score 0.
    weighting : {"log", "binary", "linear", "rating"}
        An interaction of weight w counts log(1 + w) / log(1 + the median weight), 1, or w. A rating
        counts 1, or with "rating" exp(0.3 * its standardized distance from the user's mean).
    half_life : float, optional
        An item of the history counts half for every this many later events. Needs times.
    n_threads : int, optional
        The number of threads.
    """

    regularization: float | None = None
    normalize: bool = False
    max_items: int | None = None
    half_life: float | None = None

    def uses_times(self) -> bool:
        return self.half_life is not None

    def fit_scorer(self, matrix: Csr, training: TrainingSet) -> Scorer:
        n_items, n_threads = matrix.n_columns, training.n_threads
        if self.max_items is None or check_integer("max_items", self.max_items, 1) >= n_items:
            return self._fit_all_items(matrix, n_threads)
        items = np.sort(argsort_descending(matrix.count_by_column())[: self.max_items])
        columns = np.full(n_items, -1, np.int32)
        columns[items] = np.arange(len(items))
        return SubsetScorer(
            self._fit_all_items(_select_columns(matrix, columns), n_threads), columns
        )

    def _fit_all_items(self, matrix: Csr, n_threads: int | None) -> Scorer:
        regularization = self.regularization
        if regularization is None:
            regularization = estimate_regularization(matrix)
        scales = np.ones(matrix.n_columns, np.float32)
        if check_bool("normalize", self.normalize):
            scales = _compute_degree_scales(matrix.count_by_column(), _ITEM_EXPONENT)
            matrix = matrix.scale_values(
                _compute_degree_scales(matrix.counts, _USER_EXPONENT), scales
            )
        if ease.prefers_dual_form(*matrix.shape):
            by_item = matrix.transpose(n_threads)
            return DualScorer(
                by_item, *ease.compute_dual_form(by_item, regularization, n_threads), scales
            )
        weights = ease.compute_item_weights(matrix, regularization, n_threads)
        if self.normalize:
            weights *= scales[:, None]
            weights /= scales
        return DenseScorer(weights)

    def train(self, training: TrainingSet) -> ScorerPredictor:
        return self.train_predictor(training)


def estimate_regularization(matrix: Csr) -> float:
    mean_square = matrix.compute_moments()[1].sum() / matrix.nnz
    return round_setting(5 * (matrix.nnz * compute_density(matrix)) ** 0.5 * mean_square)


def _compute_degree_scales(counts: np.ndarray, exponent: float) -> Float32Array:
    return np.asarray((counts.clip(1) / counts[counts > 0].mean()) ** -exponent, np.float32)
