"""A logistic regression for every item."""

from dataclasses import replace
from typing import NamedTuple, overload

import numpy as np

from fastrec.data import is_single_id
from fastrec.errors import InputValueError
from fastrec.kernels.logistic import compute_split_means
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.biases import BiasPredictor, fit_biases
from fastrec.models._core.blending import fit_blend_weights
from fastrec.models._core.predictor import Histories, IdFormatter, Query, Terms
from fastrec.models._core.ranking import RankingQuery, TopItems, merge_lists
from fastrec.models._core.schema import define_model, define_record
from fastrec.models._core.training import TrainingSet
from fastrec.models.logistic.classifiers import ClassifierModel, ClassifierPredictor
from fastrec.utils.typing import Float32Array, Float64Array, Id, IdArray, Ids
from fastrec.utils.validation import check_array, check_choice

# The calibrated rule's coefficients before any ratings are held out.
_PRIOR_COEFFICIENTS = np.array([0.0, 0.5, 0.4, 0.2])
_CALIBRATION_RATINGS = 15_000
_STD_PRIOR_RATINGS = 10


class ItemWeights(NamedTuple):
    """The nonzero weights of one item's regression.

    Attributes
    ----------
    items : ndarray of shape (n_weights,)
        The ids of the items that have a weight.
    seen, rating : ndarray of shape (n_weights,), dtype float32
        The weights of having rated the item, and of its centered rating.
    intercept : float
    """

    items: IdArray
    seen: Float32Array
    rating: Float32Array
    intercept: float


def _compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))


@define_record("predictor.logistic_study")
class StudyPredictor(ClassifierPredictor):
    ratings: Csr

    def score(self, query: Query) -> Float32Array:
        logits, is_fitted = self.classifiers.compute_logits(query)
        centers = self.classifiers.centering.compute_centers(query.users, query.items)
        above, below = compute_split_means(self.ratings, query.users, centers, query.n_threads)
        scores = below + _compute_sigmoid(logits) * (above - below)
        return np.where(is_fitted, scores, centers).astype(np.float32)

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        if terms := self.classifiers.compute_logit_terms(query, ids):
            return Terms(terms, "log-odds of a rating above the centring value")
        return Terms({"centring value": self.score(query)[0]})

    def fold_in(self, histories: Histories) -> StudyPredictor:
        return StudyPredictor(self.classifiers.fold_in(histories), histories.matrix)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        self.classifiers.check_arrays(n_users, n_items)
        self.ratings.check(n_users, n_items)


@define_record("predictor.logistic_calibrated")
class CalibratedPredictor(ClassifierPredictor):
    """The baseline, corrected by the logit in units of the std of the user's residuals."""

    baseline: BiasPredictor
    user_stds: Float64Array
    coefficients: Float64Array

    def compute_features(self, query: Query) -> tuple[Float32Array, np.ndarray]:
        """Return the baseline, and the regressors of `coefficients` (0 without a logit)."""
        logits, is_fitted = self.classifiers.compute_logits(query)
        # No regression was trained on users without ratings, so its intercept does not apply.
        is_fitted &= self.classifiers.features.get_row_counts(query.users) > 0
        baseline, stds = self.baseline.score(query), self.user_stds[query.users]
        centers = self.classifiers.centering.compute_centers(query.users, query.items)
        features = np.stack([stds, centers - baseline, stds * logits, stds * np.tanh(logits / 2)])
        return baseline, features.T * is_fitted[:, None]

    def score(self, query: Query) -> Float32Array:
        baseline, features = self.compute_features(query)
        return baseline + np.asarray((features * self.coefficients).sum(axis=1), np.float32)

    def select_top_items(self, query: RankingQuery) -> TopItems:
        """Score only the items that have a regression. The baseline ranks the others."""
        is_fitted = self.classifiers.row_indices >= 0
        others = self.baseline.select_top_items(query._replace(allowed=query.allowed & ~is_fitted))
        items = np.flatnonzero(query.allowed & is_fitted)
        return merge_lists(others, self.select_top_among(query, items))

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        terms = self.baseline.compute_terms(query, ids).values
        contributions = self.compute_features(query)[1][0] * self.coefficients
        if contributions.any():
            logit_terms = self.classifiers.compute_logit_terms(query, ids)
            logit = sum(logit_terms.values())
            slope = contributions[2:].sum() / logit if logit else 0
            terms["centring"] = contributions[:2].sum()
            terms |= {name: slope * value for name, value in logit_terms.items()}
        return Terms(terms)

    def fold_in(self, histories: Histories) -> CalibratedPredictor:
        baseline = self.baseline.fold_in(histories)
        matrix, classifiers = histories.matrix, self.classifiers.fold_in(histories)
        stds = _estimate_user_stds(baseline, matrix, self.user_stds[-1], histories.n_threads)
        return CalibratedPredictor(classifiers, baseline, stds, self.coefficients)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        self.classifiers.check_arrays(n_users, n_items)
        self.baseline.check_arrays(n_users, n_items)
        check_array("user_stds", self.user_stds, np.float64, n_users)
        check_array("coefficients", self.coefficients, np.float64, len(_PRIOR_COEFFICIENTS))


def _estimate_user_stds(
    baseline: BiasPredictor, ratings: Csr, prior_std: float | None, n_threads: int | None
) -> np.ndarray:
    residuals = baseline.compute_residuals(ratings, n_threads)
    _, squares = residuals.compute_moments(n_threads=n_threads)
    variance = squares.sum() / ratings.nnz if prior_std is None else prior_std**2
    counts = ratings.counts + _STD_PRIOR_RATINGS
    return np.sqrt((squares + _STD_PRIOR_RATINGS * variance) / counts)


@define_model("model.item_logistic")
class ItemLogistic(ClassifierModel[StudyPredictor | CalibratedPredictor]):
    """For each item, the probability h that a user rates it above a centering value c.

    The features are, for every other item, whether the user rated it and the centered rating.

    Parameters
    ----------
    penalty : {"l1", "l2"}
        L1 weights are sparse. L2 weights take 8 bytes x items x items.
    C : float, optional
        The inverse regularization, as in scikit-learn. By default it is proportional to
        1 / sqrt(the item's rater count), on standardized ratings.
    centering : {"user", "item", "weighted", "scaled"}
        c is the user's mean, the item's mean, 0.7 and 0.3 of those, or their product divided by
        the mean of the users' means. "scaled" does not support negative ratings.
    min_raters : int
        An item with fewer raters, like an unknown item, gets no regression.
    max_raters : int or None
        An item with more raters is trained on a sample of this size; None uses all.
    rating_rule : {"calibrated", "study"}
        "calibrated" adds to the regularized baseline a multiple of the logit, fitted on held-out
        ratings, and falls back to that baseline. "study" predicts h times the mean of the user's
        ratings above c, plus 1 - h times the mean of the others, and falls back to c.
    tolerance : float, optional
        The convergence tolerance; see `kernels.item_logistic`.
    random_state : int, Generator, RandomState or None
        Seeds the sampling of raters and the holdout.
    n_threads : int, optional
        The number of threads.
    """

    penalty: str = "l1"
    rating_rule: str = "calibrated"

    def overrates_rare_items(self) -> bool:
        return self.rating_rule == "study"

    def train(self, training: TrainingSet) -> StudyPredictor | CalibratedPredictor:
        if check_choice("rating_rule", self.rating_rule, ("calibrated", "study")) == "study":
            return StudyPredictor(self._fit_classifiers(training, self.penalty), training.matrix)
        coefficients = self._fit_coefficients(training)
        return replace(self._fit_predictor(training), coefficients=coefficients)

    def _fit_predictor(
        self, training: TrainingSet, items: np.ndarray | None = None
    ) -> CalibratedPredictor:
        """Fit everything but the coefficients, which are set to their prior mean."""
        classifiers = self._fit_classifiers(training, self.penalty, items)
        baseline = fit_biases(training)
        stds = _estimate_user_stds(baseline, training.matrix, None, training.n_threads)
        return CalibratedPredictor(classifiers, baseline, stds, _PRIOR_COEFFICIENTS)

    def _fit_coefficients(self, training: TrainingSet) -> np.ndarray:
        """Fit the rule on ratings held out from a sample of the items' regressions."""
        retained, holdout = training.split_holdout(0.1, self.random_state)
        probability = _CALIBRATION_RATINGS / max(len(holdout.values), 1)
        draws = np.random.default_rng(self.random_state).random(retained.matrix.n_columns)
        predictor = self._fit_predictor(retained, np.flatnonzero(draws < probability))
        baseline, features = predictor.compute_features(holdout.query)
        targets = (holdout.values - baseline) / retained.std
        return fit_blend_weights(features / retained.std, targets, _PRIOR_COEFFICIENTS)

    @overload
    def predict_proba(self, users: Id, items: Id) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def predict_proba(self, users: object, items: Id | Ids | None = None) -> Float32Array: ...
    def predict_proba(self, users: object, items: Id | Ids | None = None) -> object:
        """Predict the probability of a rating above the centering value.

        Parameters
        ----------
        users, items : id or array-like of shape (n_pairs,)
            As in `predict`.

        Returns
        -------
        float or ndarray of shape (n_pairs,), dtype float32
            A float for a single pair. An item with no regression gets 0.5.

        Raises
        ------
        InputError
            As in `predict`.
        """
        logits = self._map_pairs(
            users, items, None, lambda rule, query: rule.classifiers.compute_logits(query)[0]
        )
        result = _compute_sigmoid(logits)
        return result.item() if is_single_id(users) and is_single_id(items) else result

    def item_weights(self, item: Id) -> ItemWeights:
        """Return the nonzero weights of one item's regression, per unit of rating.

        Parameters
        ----------
        item : id
            The item whose ratings the regression predicts.

        Returns
        -------
        ItemWeights
            The weights, by item id, and the intercept.

        Raises
        ------
        InputError
            If the model is not fitted, or `item` is unknown or has fewer than `min_raters` raters.
        """
        classifiers, code = self._predictor.classifiers, self._fitted.get_item_code(item)
        if (row := classifiers.row_indices[code]) < 0:
            raise InputValueError(f"Item {item!r} has no regression: unknown or below min_raters")
        weights = classifiers.get_item_weights(code)
        nonzero = np.flatnonzero(weights.any(axis=1))
        seen, rating = weights[nonzero, 0], weights[nonzero, 1] / classifiers.feature_scale
        intercept = float(classifiers.intercepts[row])
        return ItemWeights(self.item_ids_[nonzero], seen, rating, intercept)
