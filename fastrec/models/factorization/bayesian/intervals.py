"""Predictive intervals, for the models that hold a posterior."""

from abc import abstractmethod
from statistics import NormalDist
from typing import overload

import numpy as np

from fastrec.data import is_single_id
from fastrec.errors import InputValueError
from fastrec.models._core.model import Model
from fastrec.models._core.predictor import Predictor, Query
from fastrec.models._core.serving import QueryTimes
from fastrec.models.factorization.bayesian.posterior import PosteriorPredictor
from fastrec.utils.typing import Float32Array, Id, Ids, Time
from fastrec.utils.validation import check_number


class IntervalModel[P: Predictor](Model[P]):
    @abstractmethod
    def _get_posterior(self, predictor: P) -> PosteriorPredictor: ...

    @overload
    def predict_interval(  # type: ignore[overload-overlap]
        self, users: Id, items: Id, coverage: float = 0.9, times: Time | None = None
    ) -> tuple[float, float]: ...
    @overload
    def predict_interval(
        self, users: Id | Ids, items: Id | Ids, coverage: float = 0.9, times: QueryTimes = None
    ) -> tuple[Float32Array, Float32Array]: ...
    def predict_interval(
        self, users: Id | Ids, items: Id | Ids, coverage: float = 0.9, times: QueryTimes = None
    ) -> tuple[object, object]:
        """Predict a Gaussian interval for each rating, clipped to the rating scale.

        Its variance is the user's noise variance plus the posterior variances of the user and
        of the item.

        Parameters
        ----------
        users, items : id or array-like of shape (n_pairs,)
            As in `predict`.
        coverage : float
            The probability that a rating lies in its interval.
        times : time or array-like of shape (n_pairs,), optional
            As in `predict`.

        Returns
        -------
        low, high : float or ndarray of shape (n_pairs,), dtype float32
            The bounds; floats for a single pair.

        Raises
        ------
        InputError
            If `coverage` is not between 0 and 1, or as in `predict`.
        """
        if not 0 < check_number("coverage", coverage) < 1:
            raise InputValueError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage}")
        z_scores = np.array([-1, 1], np.float32) * NormalDist().inv_cdf(0.5 + coverage / 2)

        def compute_bounds(predictor: P, query: Query) -> Float32Array:
            posterior = self._get_posterior(predictor)
            margins = posterior.compute_stds(query)[:, None] * z_scores
            return posterior.score(query)[:, None] + margins

        bounds = self._map_pairs(users, items, times, compute_bounds)
        low, high = bounds.clip(*self.rating_scale_).T.copy()
        is_single = is_single_id(users) and is_single_id(items)
        return (low.item(), high.item()) if is_single else (low, high)
