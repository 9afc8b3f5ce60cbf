"""scikit-learn's estimator protocol: (X, y) input, `score` and tags. It needs no scikit-learn."""

from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from fastrec.data import Interactions, Ratings
from fastrec.data.arrays import as_floats
from fastrec.errors import InputTypeError, InputValueError
from fastrec.io.reading import as_ratings
from fastrec.models._core.listing import ListingMixin
from fastrec.models._core.pair_columns import ColumnNames, get_column_names, split_pair_columns
from fastrec.models._core.predictor import Predictor
from fastrec.utils.typing import Column, Float64Array
lazy from fastrec import evaluation

if TYPE_CHECKING:
    from sklearn.utils import Tags


class EstimatorMixin[P: Predictor](ListingMixin[P]):
    """Lets scikit-learn's pipelines and model selection use a model."""

    is_ranking_model: ClassVar[bool]
    can_predict_ratings: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor" if self.can_predict_ratings else None,
            target_tags=TargetTags(required=not self.is_ranking_model),
            regressor_tags=RegressorTags() if self.can_predict_ratings else None,
            input_tags=InputTags(categorical=True, string=True),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `X` in `predict(X)`, which is 2."""
        _ = self._fitted  # raises before a fit, as scikit-learn expects
        return 2

    def _convert_fit_input(self, X: object, y: object) -> tuple[object, ColumnNames]:
        """Return the training data in a form that `convert_input` takes, and `X`'s column names."""
        if y is None:
            return self._convert_unlabeled(X), None
        if not self.can_predict_ratings:
            raise InputValueError(
                f"{type(self).__name__} is a ranking model, so y could be ratings or weights. Omit "
                "y, and pass a frame of user and item ids with any 'rating' or 'weight' column"
            )
        users, items = split_pair_columns(X, "fit(X, y)")
        return Ratings(users, items, _flatten_column(y)), get_column_names(X)

    def _convert_unlabeled(self, X: object) -> object:
        if not (isinstance(X, np.ndarray) and X.shape[1:] == (2,)):
            return X
        if not self.is_ranking_model:
            raise InputValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. With a "
                "dense array of (user, item) pairs, y holds their ratings"
            )
        return Interactions(X[:, 0], X[:, 1])

    def score(
        self, X: object, y: Column[float] | None = None, sample_weight: Column[float] | None = None
    ) -> float:
        """Score the model on test rows, for scikit-learn's model selection. Higher is better.

        Parameters
        ----------
        X : array-like or data frame of shape (n_pairs, 2)
            The user and item ids. Without `y`, a table of test rows, as in `fit`.
        y : array-like of shape (n_pairs,), optional
            The ratings.
        sample_weight : array-like of shape (n_pairs,), optional
            The non-negative weight of each pair. It requires `y`.

        Returns
        -------
        float
            R² of the predicted ratings, which is NaN for fewer than 2 pairs. For a ranking model
            without `y`, NDCG at 10, as in `evaluate`.

        Raises
        ------
        InputError
            If the model is not fitted, an argument is invalid, or `y` is given and the model
            predicts no ratings.
        """
        if y is None:
            if sample_weight is not None:
                raise InputValueError("sample_weight requires y")
            return self._score_table(X)
        if not self.predicts_ratings_:
            raise InputValueError(
                f"This {type(self).__name__} predicts no ratings to compare with y. "
                "Omit y to get the NDCG of its lists"
            )
        predicted = self.predict(*split_pair_columns(X, "score(X, y)", self._column_names))
        actual, weights = _as_finite_column("y", y, len(predicted)), np.ones(len(predicted))
        if sample_weight is not None:
            weights = _as_finite_column("sample_weight", sample_weight, len(predicted))
            if (weights < 0).any() or not weights.any():
                raise InputValueError("sample_weight must be non-negative, with a positive sum")
        return _compute_r2(np.asarray(predicted), actual, weights)

    def _score_table(self, X: object) -> float:
        if hasattr(X, "tocoo"):
            raise InputTypeError(
                "X is a sparse matrix, whose row indices scikit-learn's splitters renumber. Pass "
                "a frame with one row per (user, item) pair, or use fastrec.evaluate"
            )
        table = self._convert_unlabeled(X)
        if self.is_ranking_model:
            return evaluation.evaluate(cast(Any, self), table).to_dict()["ndcg"]
        test = as_ratings(table)
        predicted = self.predict(test.users, test.items, test.times)
        return _compute_r2(predicted, test.values.astype(np.float64), np.ones(len(test)))


def _flatten_column(values: Any) -> Any:
    """Convert the shape (n, 1), as of a one-column frame, to (n,)."""
    return np.asanyarray(values)[:, 0] if getattr(values, "shape", ())[1:] == (1,) else values


def _as_finite_column(name: str, values: object, n_pairs: int) -> Float64Array:
    column = as_floats(_flatten_column(values), f"values of {name}")
    if len(column) != n_pairs:
        raise InputValueError(f"X and {name} differ in length: {n_pairs:,} and {len(column):,}")
    if not np.isfinite(column).all():
        raise InputValueError(f"{name} is NaN or infinite in row {np.isfinite(column).argmin()}")
    return column


def _compute_r2(predicted: np.ndarray, actual: Float64Array, weights: Float64Array) -> float:
    """Return R², with the conventions of scikit-learn's `r2_score` where it is undefined."""
    if len(actual) < 2:
        return np.nan
    error = np.average((actual - predicted) ** 2, weights=weights)
    variance = np.average((actual - np.average(actual, weights=weights)) ** 2, weights=weights)
    return float(1 - error / variance if variance else error == 0)
