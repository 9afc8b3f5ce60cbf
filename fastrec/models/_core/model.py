"""The base class of the models: fitting, folding in, updating and saving."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastrec.data import Feedback
from fastrec.data.ids import as_id_array
from fastrec.data.partitioned import PartitionedFeedback, PartitionedRatings, Rows, TableBuilder
from fastrec.errors import ArgumentValueError, InputTypeError, InputValueError, NoRowsError
from fastrec.io import archive
from fastrec.io.reading import as_ratings, attach_attributes
from fastrec.io.reading.readers import InteractionsError
from fastrec.models._core.checkpoints import checkpoint_fit
from fastrec.models._core.estimator import EstimatorMixin
from fastrec.models._core.histories import fold_in_rows
from fastrec.models._core.parameters import Parameters
from fastrec.models._core.partitioned import (
    attach_history,
    describe_unsupported_model,
    share_training_rows,
    training_rows,
)
from fastrec.models._core.predictor import Predictor
from fastrec.models._core.schema import Encoder
from fastrec.models._core.state import ModelState, UserSegment
from fastrec.models._core.training import TrainingSet
from fastrec.models._core.updates import Retrain, Update, remove_from_state, update_state
from fastrec.models._core.user_attributes import encode_attributes
from fastrec.parallel.threads import use_threads
from fastrec.utils.interrupts import preserve_interrupts
from fastrec.utils.typing import Column, Id, IdArray, Ids, Int64Array, StrPath
from fastrec.utils.validation import as_seed, check_bool


class NotFittedError(InputValueError, AttributeError):
    """The model has not been fitted."""


@dataclass(kw_only=True, eq=False, repr=False)
class Model[P: Predictor = Predictor](Parameters, EstimatorMixin[P]):
    """The base class of the models.

    A subclass declares its parameters as dataclass fields, and implements `train`.

    Parameters
    ----------
    n_threads : int, optional
        The number of threads. It does not change the results.

    Attributes
    ----------
    adjustable : frozenset of str
        The parameters that `adjusted` can change on a fitted model.
    is_ranking_model : bool
        Whether lists rank by how likely a user is to choose an item, not by predicted rating.
    can_predict_ratings : bool
        Whether `predict` returns ratings after a fit on ratings.
    fits_partitioned : bool
        Whether `fit` takes the partitioned data of `fastrec.integrations.dask`.
    """

    n_threads: int | None = None

    adjustable: ClassVar[frozenset[str]] = frozenset()
    is_ranking_model: ClassVar[bool] = False
    fits_partitioned: ClassVar[bool] = False

    @abstractmethod
    def train(self, training: TrainingSet) -> P:
        """Return a predictor fitted to `training`, without modifying this model."""

    def uses_attributes(self) -> bool:
        """Return whether `fit` reads user or item attributes."""
        return False

    def uses_times(self) -> bool:
        """Return whether `fit` reads the times of the ratings."""
        return False

    def convert_input(self, source: object) -> Feedback:
        """Return the data that `fit` takes, from a table, a frame or a matrix."""
        return as_ratings(source)

    def draw_seeds(self) -> dict[str, object]:
        """Return a replacement with integer seeds for each parameter that holds a generator."""
        random_state = getattr(self, "random_state", None)
        seed = as_seed(random_state)
        return {} if seed == random_state else {"random_state": seed}

    def fit(self, ratings: object, y: Column[float | None] | None = None) -> Self:
        """Fit the model, replacing any earlier fit.

        If `random_state` is a NumPy Generator or RandomState, each fit draws one integer seed
        from it, and `save` stores that seed.

        Parameters
        ----------
        ratings : Ratings, data frame, or sparse matrix of shape (n_users, n_items)
            The training data, which is not modified. A ranking model also takes `Interactions`.
            With `y`, it is scikit-learn's `X`: an array or a frame of user and item ids, of
            shape (n_ratings, 2). After a fit of partitioned data, the model holds no history.
        y : array-like of shape (n_ratings,), optional
            The rating of each row of `X`, for a model that predicts ratings.

        Returns
        -------
        Model
            This model.

        Raises
        ------
        InputError
            If a parameter, `ratings` or `y` is invalid.
        MemoryError
            If the fit would exceed the available memory.
        """
        seeds = self.draw_seeds()
        model = self.clone(**seeds)
        with use_threads(self.n_threads), preserve_interrupts(), ExitStack() as stack:
            ratings, column_names = self._convert_fit_input(ratings, y)
            partitioned = ratings if isinstance(ratings, PartitionedFeedback) else None
            if partitioned is not None:
                self._check_partitioned(partitioned)
                stack.enter_context(checkpoint_fit(partitioned, repr(model.clone(n_threads=None))))
            ratings = self.convert_input(ratings) if partitioned is None else partitioned
            training, user_ids, item_ids = TrainingSet.from_ratings(
                ratings, self.uses_attributes(), self.uses_times(), self.n_threads
            )
            is_declared = ratings.has_declared_scale
            del ratings  # frees their memory, unless the caller holds a reference
            matrix, predictor = training.matrix, model.train(training)
            item_counts = training.sharded.count_by_column()
        codes = encode_attributes(predictor.get_user_encoders(), training.user_attributes)
        history = matrix if partitioned is None else None
        segment = UserSegment(user_ids, history, matrix.counts, codes, predictor, training.times)
        self._seeds, self._column_names = seeds, column_names
        scale = training.scale if training.is_explicit else None
        self._state = ModelState((segment,), item_ids, item_counts, scale, is_declared)
        if partitioned is not None:
            training_rows[self._state] = partitioned
        return self

    def _check_partitioned(self, table: PartitionedFeedback) -> None:
        if not self.fits_partitioned:
            raise InputTypeError(describe_unsupported_model(type(self).__name__))
        if not (self.is_ranking_model or isinstance(table, PartitionedRatings)):
            raise InteractionsError(
                f"{type(self).__name__} predicts ratings, so it cannot fit interactions. For "
                "partitioned clicks, plays or purchases, use ImplicitALS (--model als)."
            )

    @property
    def _fitted(self) -> ModelState:
        if "_state" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted; call fit first")
        return self._state

    @property
    def user_ids_(self) -> IdArray:
        """The training users, in the row order of the fitted arrays, then the folded-in users."""
        return self._fitted.user_ids.ids

    @property
    def item_ids_(self) -> IdArray:
        """The known items, in the row order of the fitted arrays."""
        return self._fitted.item_ids.ids

    @property
    def id_types_(self) -> tuple[type, type]:
        """The type, `int` or `str`, of the user ids and of the item ids."""
        return self._fitted.segments[0].ids.id_type, self._fitted.item_ids.id_type

    @property
    def rating_scale_(self) -> tuple[float, float]:
        """The (minimum, maximum) to which predictions are clipped."""
        if self._fitted.rating_scale is None:
            raise AttributeError("A model that is fitted on interactions has no rating_scale_")
        return self._fitted.rating_scale

    @property
    def n_skipped_(self) -> int:
        """The number of ratings of unknown items that the last `fold_in` skipped."""
        return self._fitted.n_skipped

    @property
    def has_history_(self) -> bool:
        """Whether the model holds ratings; False if they were omitted or partitioned."""
        return self._fitted.has_history

    def rating_counts(self, users: Id | Ids, items: Id | Ids) -> tuple[Int64Array, Int64Array]:
        """Count the model's ratings of each user and of each item.

        Parameters
        ----------
        users : id or array-like of shape (n_users,)
        items : id or array-like of shape (n_items,)

        Returns
        -------
        user_counts : ndarray of shape (n_users,), dtype int64
        item_counts : ndarray of shape (n_items,), dtype int64
            An unknown id has the count 0.

        Raises
        ------
        InputError
            If the model is not fitted, or an id has another type than the training ids.
        """
        state, user_ids = self._fitted, as_id_array(users, "user")
        user_counts = np.empty(len(user_ids), np.int64)
        for segment, positions, codes in state.find_users(user_ids):
            user_counts[positions] = segment.rating_counts[codes]
        return user_counts, state.item_counts[state.get_item_codes(as_id_array(items, "item"))]

    def fold_in(self, ratings: object) -> Self:
        """Add ratings of new or known users, without a refit.

        A training user keeps the fitted terms, updated for the changes since the fit.

        Parameters
        ----------
        ratings : Ratings, data frame or sparse matrix
            A new rating replaces the stored one, unless the model has times that show it to be
            older; for a model fitted on `Interactions`, weights add up. Rows of unknown items are
            skipped with a warning, and counted in `n_skipped_`.

        Returns
        -------
        Model
            A new model that shares the item arrays. This model is not modified.

        Raises
        ------
        InputError
            If the model is not fitted, `ratings` is invalid or far outside the rating scale, or
            a known user's ratings were not saved.
        """
        model = copy.copy(self)
        with use_threads(self.n_threads):
            model._state = fold_in_rows(
                self._fitted, self.convert_new_rows(ratings), self.n_threads
            )
        share_training_rows(self._fitted, model._state)
        return model

    def update(self, new_data: object = None, *, item_attributes: object = None) -> Self:
        """Add new rows, users and items, starting from the fitted state and with the same settings.

        Parameters
        ----------
        new_data : Ratings, Interactions, data frame or sparse matrix, optional
            Repeated pairs count as in `fold_in`. It may have no rows. Users that were folded in
            become training users.
        item_attributes : optional
            New items, or new values for known ones, in any form that `with_attributes` takes.

        Returns
        -------
        Model
            A new model. This model is not modified.

        Raises
        ------
        InputError
            If the model is not fitted or was saved without history, or `new_data` is invalid or
            outside the rating scale that was declared, or far outside the one that was not.
        """
        model, retrain = copy.copy(self), self._get_retrain()
        with use_threads(self.n_threads), preserve_interrupts():
            data = None
            with suppress(NoRowsError):
                data = None if new_data is None else self.convert_new_rows(new_data)
            items = None if data is None else data.item_attributes
            items = attach_attributes(
                items, item_attributes, self._fitted.item_ids, "item", None, expects_known_ids=False
            )
            model._state = update_state(
                self._fitted, data, items, self.uses_attributes(), retrain, self.n_threads
            )
        return model

    def remove_users(self, users: Id | Ids) -> Self:
        """Delete users' ids, ratings, attributes and factors.

        Their influence on item factors and biases stays until a refit.

        Parameters
        ----------
        users : id or array-like of ids
            Unknown ids are ignored.

        Returns
        -------
        Model
            A new model. This model is not modified.

        Raises
        ------
        InputError
            If the model is not fitted, an id has another type, or no training user would remain.
        """
        model, ids = copy.copy(self), as_id_array(users, "user")
        with use_threads(self.n_threads), preserve_interrupts():
            model._state = remove_from_state(self._fitted, ids, self._get_retrain(), self.n_threads)
        share_training_rows(self._fitted, model._state)
        return model

    def retrain(self, predictor: Any, update: Update) -> P:
        """Return `predictor`, which this model trained, after `update`. By default, train anew."""
        return self.train(update.training)

    def _get_retrain(self) -> Retrain:
        return self.clone(**getattr(self, "_seeds", {})).retrain

    def convert_new_rows(self, source: object) -> Feedback:
        """Return the data that `fold_in` takes, which may depend on the training data."""
        return as_ratings(source)

    def adjusted(self, **params: object) -> Self:
        """Change `adjustable` parameters without a refit.

        Parameters
        ----------
        **params
            The new values, by name.

        Returns
        -------
        Model
            A fitted copy that shares this model's arrays.

        Raises
        ------
        InputError
            If the model is not fitted, a parameter is not adjustable, or a value is invalid.
        """
        model = self.clone(**params)
        if fixed_names := sorted(params.keys() - self.adjustable):
            raise InputValueError(f"Changing {', '.join(fixed_names)} takes a new fit")
        return model._copy_with_state(self._fitted, model._adjust_predictor)

    def _adjust_predictor(self, predictor: Predictor) -> Predictor:
        return predictor

    def _copy_with_state(
        self, state: ModelState, convert: Callable[[Predictor], Predictor]
    ) -> Self:
        """Return a copy with the ids and ratings of `state`, and its predictors converted."""
        model = copy.copy(self)
        segments = (replace(old, predictor=convert(old.predictor)) for old in state.segments)
        model._state = replace(state, segments=tuple(segments))
        return model

    def _attach_history(self, rows: Rows, builder: TableBuilder) -> Self:
        model = copy.copy(self)
        model._state = attach_history(self._fitted, rows, builder)
        return model

    def save(self, path: StrPath, include_history: bool = True) -> None:
        """Write the fitted model to one file.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced atomically, and keeps its permissions.
        include_history : bool
            If True, the file holds the training ratings, and a new file gets mode 0600. Only
            baselines, factor models and their ensembles support False.

        Raises
        ------
        InputError
            If the model is not fitted, or does not support `include_history=False`.
        OSError
            If the file cannot be written.
        """
        state, encoder = self._fitted, Encoder()
        if not check_bool("include_history", include_history):
            if self._predictor.contains_ratings:
                raise ArgumentValueError(
                    f"{self!r} predicts from the training ratings, so it cannot be saved with "
                    "include_history=False (--no-history). Baselines and factor models can"
                )
            state = state.drop_history()
        model = self.clone(**getattr(self, "_seeds", {}))
        model.set_params(**model.draw_seeds())  # for a generator that was set after the fit
        content = encoder.encode([model, state])
        archive.write_archive(path, content, encoder.arrays, is_private=state.has_history)
