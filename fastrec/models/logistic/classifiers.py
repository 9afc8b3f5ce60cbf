"""Per-item logistic regressions on centered ratings, shared by both models of study 2."""

from dataclasses import dataclass, replace

import numpy as np

from fastrec.errors import InputValueError
from fastrec.kernels.logistic import compute_logits, fit_items
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.model import Model
from fastrec.models._core.predictor import Histories, IdFormatter, Predictor, Query
from fastrec.models._core.schema import define_record
from fastrec.models._core.training import TrainingSet
from fastrec.utils import validation
from fastrec.utils.typing import Float32Array, Float64Array, IdArray, Int32Array, RandomStateLike

CENTERINGS = ("user", "item", "weighted", "scaled")
_ITEM_MEAN_WEIGHTS = {"user": 0.0, "item": 1.0, "weighted": 0.3}
# By default C is this / sqrt(rater count), the scale of spurious correlations.
_C_AT_ONE_RATER = {"l1": 2.5, "l2": 0.2}
_ENTRIES_PER_BLOCK = 2**22
_MAX_ITERATIONS = 1000


@define_record("centering")
class Centering:
    """The center of each pair. A user or an item without ratings has the average mean."""

    method: str
    user_means: Float64Array
    item_means: Float64Array
    mean_of_users: float

    @classmethod
    def from_training(cls, training: TrainingSet, method: str) -> Centering:
        validation.check_choice("centering", method, CENTERINGS)
        if method == "scaled" and training.scale[0] < 0:
            raise InputValueError(
                'centering="scaled" multiplies means, which has no meaning on a scale with '
                'negative ratings; use "weighted"'
            )
        means = training.matrix.compute_row_means(np.nan, training.n_threads)
        mean_of_users = float(np.nanmean(means))
        item_means = training.by_item.compute_row_means(training.mean, training.n_threads)
        return cls(method, np.nan_to_num(means, nan=mean_of_users), item_means, mean_of_users)

    def compute_centers(self, users: Int32Array, items: Int32Array) -> Float64Array:
        user_means, item_means = self.user_means[users], self.item_means[items]
        if self.method == "scaled":
            centers = item_means * (user_means / (self.mean_of_users or 1))
        else:
            centers = user_means + _ITEM_MEAN_WEIGHTS[self.method] * (item_means - user_means)
        # Rounded as the ratings are, so that a rating equal to its center is never above it.
        return centers.astype(np.float32).astype(np.float64)

    def center_ratings(self, matrix: Csr, feature_scale: float) -> Csr:
        users, values = matrix.expand_row_indices(), np.empty_like(matrix.values)
        for start in range(0, matrix.nnz, _ENTRIES_PER_BLOCK):
            block = slice(start, start + _ENTRIES_PER_BLOCK)
            centers = self.compute_centers(users[block], matrix.indices[block])
            values[block] = (matrix.values[block] - centers) / feature_scale
        return matrix.replace_values(values)


@define_record("classifiers")
class Classifiers:
    """`row_indices` has each item's row of `weights`, or -1 if it has no regression.

    `features` holds the centered ratings divided by `feature_scale`.
    """

    centering: Centering
    feature_scale: float
    features: Csr
    weights: Csr | Float32Array
    intercepts: Float32Array
    row_indices: Int32Array
    unconverged: Int32Array

    def compute_logits(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's logit, or 0, and whether its item has a classifier."""
        rows = self.row_indices[query.items]
        logits, is_fitted = np.zeros(len(rows), np.float32), rows >= 0
        users, rows = query.users[is_fitted], rows[is_fitted]
        sums = compute_logits(self.features, self.weights, users, rows, query.n_threads)
        logits[is_fitted] = sums + self.intercepts[rows]
        return logits, is_fitted

    def get_item_weights(self, item: int) -> np.ndarray:
        """Return the (is rated, rating) weights in `item`'s regression, of shape (n_items, 2)."""
        row, dense = self.row_indices[item], np.zeros(2 * len(self.row_indices), np.float32)
        if row >= 0 and isinstance(self.weights, Csr):
            span = self.weights.get_row_slice(row)
            dense[self.weights.indices[span]] = self.weights.values[span]
        elif row >= 0 and isinstance(self.weights, np.ndarray):
            dense[:] = self.weights[row]
        return dense.reshape(-1, 2)

    def compute_logit_terms(self, query: Query, ids: IdFormatter) -> dict[str, float]:
        item, span = query.items[0], self.features.get_row_slice(query.users[0])
        if self.row_indices[item] < 0:
            return {}
        rated = self.features.indices[span]
        weights = self.get_item_weights(item)[rated]
        contributions = weights[:, 0] + weights[:, 1] * self.features.values[span]
        terms = {"intercept": self.intercepts[self.row_indices[item]]}
        for index in np.flatnonzero(contributions):
            terms[f"rating of item {ids.format_item(rated[index])}"] = contributions[index]
        return terms

    def fold_in(self, histories: Histories) -> Classifiers:
        matrix = histories.matrix
        means = matrix.compute_row_means(self.centering.mean_of_users, histories.n_threads)
        centering = replace(self.centering, user_means=means)
        features = centering.center_ratings(matrix, self.feature_scale)
        return replace(self, centering=centering, features=features)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        validation.check_choice("centering", self.centering.method, CENTERINGS)
        validation.check_number("mean_of_users", self.centering.mean_of_users)
        validation.check_positive("feature_scale", self.feature_scale)
        validation.check_array("user_means", self.centering.user_means, np.float64, n_users)
        validation.check_array("item_means", self.centering.item_means, np.float64, n_items)
        validation.check_array("intercepts", self.intercepts, np.float32, None)
        validation.check_codes("row_indices", self.row_indices, n_items, -1, len(self.intercepts))
        validation.check_codes("unconverged", self.unconverged, None, 0, n_items - 1)
        self.features.check(n_users, n_items)
        shape = len(self.intercepts), 2 * n_items
        if isinstance(self.weights, Csr):
            self.weights.check(*shape)
        else:
            validation.check_array("weights", self.weights, np.float32, *shape)


@dataclass(frozen=True, eq=False)
class ClassifierPredictor(Predictor):
    classifiers: Classifiers


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierModel[P: ClassifierPredictor](Model[P]):
    """The parameters of the regressions; `ItemLogistic` documents them."""

    C: float | None = None
    centering: str = "weighted"
    min_raters: int = 20
    max_raters: int | None = 5000
    tolerance: float | None = None
    random_state: RandomStateLike = 0

    def _fit_classifiers(
        self, training: TrainingSet, penalty: str, items: np.ndarray | None = None
    ) -> Classifiers:
        centering = Centering.from_training(training, self.centering)
        counts = training.by_item.counts
        validation.check_choice("penalty", penalty, _C_AT_ONE_RATER)
        if self.max_raters is not None:
            counts = counts.clip(max=validation.check_integer("max_raters", self.max_raters, 1))
        # An explicit C applies to unscaled ratings, as in scikit-learn.
        if self.C is None:
            feature_scale, C = training.std, _C_AT_ONE_RATER[penalty] / np.sqrt(counts.clip(1))
        else:
            feature_scale, C = 1.0, np.array([validation.check_positive("C", self.C)])
        features = centering.center_ratings(training.matrix, feature_scale)
        limits = self.min_raters, self.max_raters, self.tolerance, _MAX_ITERATIONS
        seed = validation.as_seed(self.random_state)
        fit = fit_items(features, None, penalty, C, items, *limits, seed, self.n_threads)
        rows = np.full(len(counts), -1, np.int32)
        rows[fit.items] = np.arange(len(fit.items))
        unconverged = fit.items[~fit.converged]
        return Classifiers(
            centering, feature_scale, features, fit.weights, fit.intercepts, rows, unconverged
        )

    @property
    def unconverged_(self) -> IdArray:
        """The ids of the items whose regression did not converge to `tolerance`."""
        return self.item_ids_[self._predictor.classifiers.unconverged]
