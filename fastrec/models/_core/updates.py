"""Updating a fitted model with new rows, and removing users from it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastrec.data import Feedback, IdMap, Ratings
from fastrec.data.attributes import Attributes, is_present
from fastrec.data.scale import as_scale
from fastrec.errors import InputValueError
from fastrec.kernels.ranges import summarize_range
from fastrec.kernels.sparse.csr import Csr, select_changes, take_timed_rows
from fastrec.models._core.biases import GroupBiases
from fastrec.models._core.histories import UserRows, add_rows, collect_rows
from fastrec.models._core.predictor import Histories, Predictor
from fastrec.models._core.state import ModelState, UserSegment
from fastrec.models._core.training import Columns, TrainingSet, align_attributes
from fastrec.utils.typing import IdArray, Int32Array

# Of the rows, past which an update starts anew. A fit of half the rows is a poor start for all.
MAX_GROWTH = 1.5
_PURPOSE = "to update it"


class Update(NamedTuple):
    """All rows after an update, and their relation to the fitted predictor's.

    `histories` has every user. `items` has each item's fitted code, or -1 for a new one.
    `training` has only the attributes that came with the update, and the users' stored groups.
    """

    training: TrainingSet
    histories: Histories
    items: Int32Array

    @property
    def users(self) -> Int32Array:
        return self.histories.training_codes

    def select_changes(self) -> Csr:
        """Return the entries that are new or have a new value."""
        return select_changes(
            self.histories.matrix, self.histories.training_matrix, self.training.n_threads
        )


type Retrain = Callable[[Predictor, Update], Predictor]


def update_state(
    state: ModelState,
    data: Feedback | None,
    item_attributes: Attributes | None,
    uses_attributes: bool,
    retrain: Retrain,
    n_threads: int | None,
) -> ModelState:
    user_ids, item_ids, user_attributes = state.user_ids, state.item_ids, None
    if data is not None:
        user_ids = user_ids.extend_ids(data.user_ids.ids, "user")
        item_ids, user_attributes = (
            item_ids.extend_ids(data.item_ids.ids, "item"),
            data.user_attributes,
        )
    if uses_attributes and user_attributes is not None:
        user_ids = user_ids.extend_ids(user_attributes.ids.ids, "user")
    if uses_attributes and item_attributes is not None:
        item_ids = item_ids.extend_ids(item_attributes.ids.ids, "item")
    if state.rating_scale and isinstance(data, Ratings) and data.has_declared_scale:
        lows, highs = zip(state.rating_scale, data.rating_scale, strict=True)
        state = replace(state, rating_scale=(min(lows), max(highs)), has_declared_scale=True)
    elif state.has_declared_scale and data is not None:
        as_scale(state.rating_scale, data.values)
    rows = collect_rows(state, user_ids, _PURPOSE)
    if data is None:
        rows = rows._replace(matrix=replace(rows.matrix, n_columns=len(item_ids) + 1))
    else:
        rows = add_rows(state, rows, data, user_ids, item_ids)
    columns = (
        align_attributes(user_attributes, user_ids),
        align_attributes(item_attributes, item_ids),
    )
    return _retrain_state(state, rows, user_ids, item_ids, columns, retrain, n_threads)


def remove_from_state(
    state: ModelState, users: IdArray, retrain: Retrain, n_threads: int | None
) -> ModelState:
    """A predictor that holds ratings is retrained. Any other only loses those users' rows."""
    is_retained = state.user_ids.flag_others(users)
    if is_retained.all():
        return state
    first = state.segments[0]
    if not first.rating_counts[:-1][first.ids.flag_others(users)].any():
        raise InputValueError("users must leave the model at least one of its training users")
    if first.predictor.contains_ratings:
        user_ids = IdMap(state.user_ids.ids[is_retained])
        rows = collect_rows(state, user_ids, _PURPOSE)
        return _retrain_state(state, rows, user_ids, state.item_ids, ({}, {}), retrain, n_threads)
    segments = tuple(_remove_from_segment(segment, users) for segment in state.segments)
    ratings = segments[0].ratings
    item_counts = state.item_counts if ratings is None else ratings.count_by_column()
    return replace(state, segments=segments, item_counts=item_counts)


def _remove_from_segment(segment: UserSegment, users: IdArray) -> UserSegment:
    codes = np.flatnonzero(np.append(segment.ids.flag_others(users), True)).astype(np.int32)
    ratings, times = None, None
    if segment.ratings is not None:
        ratings, times = take_timed_rows(segment.ratings, segment.times, codes)
    attribute_codes = {key: column[codes] for key, column in segment.attribute_codes.items()}
    ids, predictor = IdMap(segment.ids.ids[codes[:-1]]), segment.predictor.select_ids(codes, None)
    return UserSegment(
        ids, ratings, segment.rating_counts[codes], attribute_codes, predictor, times
    )


def _retrain_state(
    state: ModelState,
    rows: UserRows,
    user_ids: IdMap,
    item_ids: IdMap,
    columns: tuple[Columns, Columns],
    retrain: Retrain,
    n_threads: int | None,
) -> ModelState:
    first, (matrix, times, attribute_codes) = state.segments[0], rows
    old_encoders, user_columns = first.predictor.get_user_encoders(), dict(columns[0])
    for groups in (encoder for encoder in old_encoders if isinstance(encoder, GroupBiases)):
        stored = groups.decode(attribute_codes[groups.key])
        new = user_columns.get(groups.column, stored)
        user_columns[groups.column] = (
            np.where(is_present(new), new, stored) if is_present(new).any() else stored
        )
    scale = state.rating_scale
    if scale and not state.has_declared_scale:
        extremes = summarize_range(matrix.values, n_threads)
        scale = float(extremes.min()), float(extremes.max())
    training = TrainingSet(
        matrix, scale or (0, 0), times, user_columns, columns[1], n_threads, bool(scale)
    )
    users = np.append(first.ids.get_codes(user_ids.ids), np.int32(-1))
    items = np.arange(len(item_ids) + 1, dtype=np.int32)  # new items follow the fitted ones
    items[len(state.item_ids) :] = -1
    previous = replace(first.get_ratings(_PURPOSE).take_rows(users), n_columns=matrix.n_columns)
    previous_codes = {key: column[users] for key, column in first.attribute_codes.items()}
    histories = Histories(
        matrix, attribute_codes, users, previous, previous_codes, times, n_threads
    )
    predictor = retrain(first.predictor, Update(training, histories, items))
    codes = {
        encoder.key: attribute_codes[encoder.key]
        if encoder in old_encoders
        else encoder.encode(user_columns[encoder.column])
        for encoder in predictor.get_user_encoders()
    }
    segment = UserSegment(user_ids, matrix, matrix.counts, codes, predictor, times)
    return ModelState(
        (segment,), item_ids, matrix.count_by_column(n_threads), scale, state.has_declared_scale
    )
