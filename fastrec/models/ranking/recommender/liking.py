"""The probability that a user likes an item, from the predicted rating."""

from dataclasses import replace

import numpy as np

from fastrec.data.scale import compute_like_threshold
from fastrec.models._core.predictor import Histories
from fastrec.models._core.schema import define_record
from fastrec.models._core.training import TrainingSet
from fastrec.models.factorization.bayesian.posterior import PosteriorPredictor
from fastrec.utils.typing import Float32Array, Int32Array
from fastrec.utils.validation import check_number

_PROBIT_SLOPE = 0.851  # (1 + tanh(this * z)) / 2 is within 0.01 of the normal distribution function


@define_record("like_probability")
class LikeProbability:
    """P(rating > `boundary`), raised to `exponent`."""

    posterior: PosteriorPredictor
    boundary: float
    exponent: float

    def fold_in(self, histories: Histories) -> LikeProbability:
        return replace(self, posterior=self.posterior.fold_in(histories))

    def compute_rows(self, users: Int32Array, n_threads: int | None) -> Float32Array:
        posterior = self.posterior
        offsets = posterior.user_biases[users] + np.float32(posterior.mean - self.boundary)
        rows = np.c_[posterior.user_factors[users], np.ones_like(offsets), offsets]
        rows *= _PROBIT_SLOPE / posterior.uncertainty.noise_variance**0.5
        block = posterior.items.packed_with_biases.multiply(rows, n_threads)
        np.tanh(block, out=block)
        block *= 0.499999  # short of 1/2, so that an unlikely item's score stays positive
        block += 0.5
        block **= self.exponent
        return block

    def check_arrays(self, n_users: int, n_items: int) -> None:
        self.posterior.check_arrays(n_users, n_items)
        check_number("boundary", self.boundary)
        check_number("exponent", self.exponent, 0, 4)


def find_like_boundary(training: TrainingSet) -> float:
    """Return the midpoint between the lowest liked rating and the highest other one."""
    values, threshold = training.matrix.values, np.float32(compute_like_threshold(training.scale))
    if values.max() < threshold:  # a declared scale may be wider than the ratings
        threshold = values.max()
    is_liked = values >= threshold
    lowest = float(values.min(where=is_liked, initial=np.inf))
    return (
        lowest
        if is_liked.all()
        else (lowest + float(values.max(where=~is_liked, initial=-np.inf))) / 2
    )


def apply_liking(scores: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Multiply the positive scores. A negative one would rise as its probability fell."""
    return np.asarray(np.minimum(scores, scores * probabilities))
