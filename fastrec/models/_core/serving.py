"""The queries about pairs that every fitted model answers: predictions and explanations."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast, overload

import numpy as np

from fastrec.data import as_ids, as_times, is_single_id
from fastrec.data.ids import as_id_array
from fastrec.errors import InputTypeError, InputValueError
from fastrec.models._core.pair_columns import ColumnNames, split_pair_columns
from fastrec.models._core.predictor import IdFormatter, Predictor, Query
from fastrec.models._core.results import Explanation
from fastrec.models._core.state import ModelState
from fastrec.utils.typing import Float32Array, Id, Ids, Time, Times

type QueryTimes = Time | Times | None
type PairFunction[P] = Callable[[P, Query], Float32Array]


class ServingMixin[P: Predictor](ABC):
    """Maps ids to codes, dispatches to each user's predictor, and maps the results back."""

    n_threads: int | None
    _column_names: ColumnNames = None  # of `X` in `fit(X, y)`

    @property
    @abstractmethod
    def _fitted(self) -> ModelState: ...

    @property
    def _predictor(self) -> P:
        """The predictor of the training users."""
        return cast(P, self._fitted.segments[0].predictor)

    @property
    def predicts_ratings_(self) -> bool:
        """Whether `predict` returns ratings. If not, it returns the scores that order lists."""
        return True

    @overload
    def predict(self, users: Id, items: Id, times: Time | None = None) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def predict(
        self, users: Id | Ids, items: Id | Ids, times: QueryTimes = None
    ) -> Float32Array: ...
    @overload
    def predict(self, users: object, *, times: QueryTimes = None) -> Float32Array: ...
    def predict(
        self, users: object, items: Id | Ids | None = None, times: QueryTimes = None
    ) -> object:
        """Predict ratings, clipped to the rating scale.

        A single user, item or time is broadcast against the other arguments. A pair with an
        unknown id gets the baseline of its known id. A model that does not predict ratings (see
        `predicts_ratings_`) returns its ranking scores.

        Parameters
        ----------
        users, items : id or array-like of shape (n_pairs,)
            The user and the item of each pair. Without `items`, `users` is scikit-learn's `X`: an
            array or a frame of user and item ids, of shape (n_pairs, 2).
        times : time or array-like of shape (n_pairs,), optional
            Used only by a model that was fitted with date biases.

        Returns
        -------
        float or ndarray of shape (n_pairs,), dtype float32
            A float for a single pair, else the predictions in input order.

        Raises
        ------
        InputError
            If the model is not fitted, the lengths differ, or an id is missing or has another
            type than the training ids.
        """
        low, high = (self.predicts_ratings_ and self._fitted.rating_scale) or (-np.inf, np.inf)
        if items is not None and is_single_id(users) and is_single_id(items):
            predictor, query = self._build_pair_query(users, items, times)
            return min(max(predictor.score(query).item(), low), high)
        scores = self._map_pairs(users, items, times, type(self._predictor).score)
        return scores.clip(low, high, out=scores)

    def _build_pair_query(
        self, user: Any, item: Id | Ids, time: QueryTimes
    ) -> tuple[Predictor, Query]:
        state = self._fitted
        segment, code = state.find_user(user)
        pair = np.array((code, state.get_item_code(item)), np.int32)
        times = None if time is None else _broadcast_column("times", as_times(time), 1, False)
        return segment.predictor, Query(pair[:1], pair[1:], times, self.n_threads)

    def _map_pairs(
        self, users: Any, items: Id | Ids | None, times: QueryTimes, compute: PairFunction[P]
    ) -> Float32Array:
        """Call `compute` on the pairs of each user segment, and restore the input order."""
        if items is None:
            users, items = split_pair_columns(
                users, "Without items, a prediction", self._column_names
            )
        state, is_single_item = self._fitted, is_single_id(items)
        item_codes = state.get_item_codes(as_id_array(items, "item") if is_single_item else items)
        if is_single_id(users):
            users = np.repeat(as_id_array(users, "user"), len(item_codes))
        elif not hasattr(users, "dtype"):  # a frame's column is left for its library to factorize
            users = as_ids(users)
        n_pairs, seconds = len(cast(np.ndarray, users)), None
        item_codes = _broadcast_column("items", item_codes, n_pairs, is_single_item)
        if times is not None:
            seconds = _broadcast_column("times", as_times(times), n_pairs, is_single_id(times))
        results = []
        for segment, positions, codes in state.find_users(users):
            segment_times = None if seconds is None else seconds[positions]
            query = Query(codes, item_codes[positions], segment_times, self.n_threads)
            results.append((positions, compute(cast(P, segment.predictor), query)))
        if len(results) == 1:
            return results[0][1]
        merged = np.empty((n_pairs, *results[0][1].shape[1:]), results[0][1].dtype)
        for positions, values in results:
            merged[positions] = values
        return merged

    def explain(self, user: Id, item: Id, time: Time | None = None) -> Explanation:
        """Decompose one prediction into named terms.

        Parameters
        ----------
        user, item : id
            The pair to explain.
        time : time, optional
            As in `predict`.

        Returns
        -------
        Explanation
            The terms, the unclipped score and the prediction.

        Raises
        ------
        InputError
            If the model is not fitted, or `user` or `item` is not a single id.
        """
        for name, value in ("user", user), ("item", item):
            if not is_single_id(value):
                raise InputTypeError(f"{name} must be a single id, not a {type(value).__name__}")
        predictor, query = self._build_pair_query(user, item, time)
        users, items = self._fitted.segments[0].ids.ids, self._fitted.item_ids.ids
        ids = IdFormatter(lambda code: repr(users.item(code)), lambda code: repr(items.item(code)))
        terms, scale = predictor.compute_terms(query, ids)
        pair = as_id_array(user, "user").item(), as_id_array(item, "item").item()
        terms = {name: float(value) for name, value in terms.items()}
        score = predictor.compute_explained_score(query)
        return Explanation(*pair, terms, scale, score, self.predict(user, item, time))


def _broadcast_column(name: str, values: np.ndarray, n_pairs: int, is_single: bool) -> np.ndarray:
    if is_single:
        return np.repeat(values, n_pairs)
    if len(values) != n_pairs:
        raise InputValueError(f"users and {name} differ in length: {n_pairs:,} and {len(values):,}")
    return values
