"""Models that predict from biases or means."""

from dataclasses import replace

import numpy as np

from fastrec.data.attributes import is_present
from fastrec.models._core.biases import METHODS, BiasPredictor, fit_biases
from fastrec.models._core.item_terms import rescale_attribute
from fastrec.models._core.model import Model
from fastrec.models._core.schema import define_model
from fastrec.models._core.training import TrainingSet
from fastrec.models._core.updates import Update
from fastrec.utils.typing import Float64Array
from fastrec.utils.validation import check_choice, check_number


@define_model("model.baseline")
class Baseline(Model[BiasPredictor]):
    """The mean rating, plus a bias for the user and one for the item; 0 for an unknown id.

    Parameters
    ----------
    method : {"regularized", "means", "none"}
        "regularized" fits both biases jointly, shrunk toward 0. "means" takes the user's mean and
        the item's mean, each minus the global mean. "none" sets both to 0.
    user_regularization, item_regularization : float, optional
        The shrinkage toward 0, as a number of ratings. By default estimated from the data.
    group_by : str, optional
        A user attribute. Item biases are then fitted within each group of users. A value that
        fewer than five users share is not stored, so no new user joins its group.
    n_threads : int, optional
        The number of threads.

    Attributes
    ----------
    mean_ : float
    user_biases_ : ndarray of shape (n_users,), dtype float64
        In the order of `user_ids_`, for the training users.
    item_biases_ : ndarray of shape (n_items,), dtype float64
        In the order of `item_ids_`.
    """

    method: str = "regularized"
    user_regularization: float | None = None
    item_regularization: float | None = None
    group_by: str | None = None

    fits_partitioned = True

    def uses_attributes(self) -> bool:
        return self.group_by is not None

    def overrates_rare_items(self) -> bool:
        return self.method == "means" or self.item_regularization == 0

    def train(self, training: TrainingSet) -> BiasPredictor:
        penalties = [
            None if getattr(self, name) is None else check_number(name, getattr(self, name), 0)
            for name in ("user_regularization", "item_regularization")
        ]
        method = check_choice("method", self.method, METHODS)
        return fit_biases(training, method, self.group_by, *penalties)

    @property
    def mean_(self) -> float:
        return self._predictor.mean

    @property
    def user_biases_(self) -> Float64Array:
        return self._predictor.user_biases[:-1]

    @property
    def item_biases_(self) -> Float64Array:
        return self._predictor.item_biases[:-1]


@define_model("model.item_mean")
class ItemMean(Model[BiasPredictor]):
    """The item's mean rating, or the mean of all ratings for an unknown item.

    Parameters
    ----------
    n_threads : int, optional
        The number of threads.
    """

    def overrates_rare_items(self) -> bool:
        return True

    def train(self, training: TrainingSet) -> BiasPredictor:
        means = training.by_item.compute_row_means(training.mean, self.n_threads)
        return _build_item_predictor(training, means)


@define_model("model.outside_score")
class OutsideScore(Model[BiasPredictor]):
    """An item attribute, such as a review site's score, mapped to the rating scale.

    Parameters
    ----------
    column : str
        The item attribute. An item without a value gets the mean of all ratings.
    score_scale : (float, float), optional
        The attribute's (lowest, highest). By default the range of the column.
    n_threads : int, optional
        The number of threads.
    """

    column: str = "score"
    score_scale: tuple[float, float] | None = None

    def uses_attributes(self) -> bool:
        return True

    def train(self, training: TrainingSet) -> BiasPredictor:
        scores = rescale_attribute(training, self.column, self.score_scale)
        return _build_item_predictor(training, np.nan_to_num(scores, nan=training.mean))

    def retrain(self, predictor: BiasPredictor, update: Update) -> BiasPredictor:
        """Without `score_scale`, the fitted range is unknown, so no new score can be mapped."""
        updated = predictor.select_ids(update.users, update.items)
        values = update.training.item_attributes.get(self.column)
        if self.score_scale is None or values is None or not is_present(values).any():
            return updated
        biases = rescale_attribute(update.training, self.column, self.score_scale) - predictor.mean
        return replace(updated, item_biases=np.where(np.isnan(biases), updated.item_biases, biases))


def _build_item_predictor(training: TrainingSet, scores: np.ndarray) -> BiasPredictor:
    user_biases = np.zeros(training.matrix.shape[0])
    return BiasPredictor(training.mean, user_biases, scores - training.mean, "none")
