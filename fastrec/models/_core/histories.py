"""The merging of new rows into the stored ones, and the folding in of users."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastrec.data import MISSING_TIME, Feedback, IdMap, Ratings
from fastrec.kernels.sparse.csr import (
    Csr,
    build_csr,
    join_rows,
    stack_rows,
    take_timed_rows,
)
from fastrec.kernels.sparse.encoding import invert_permutation
from fastrec.models._core.predictor import Histories, Predictor
from fastrec.models._core.state import ModelState, UserSegment
from fastrec.models._core.training import align_attributes
from fastrec.models._core.user_attributes import AttributeCodes, update_attribute_codes
from fastrec.utils.typing import Int32Array, Int64Array
from fastrec.utils.validation import as_finite_floats
from fastrec.utils.warnings import warn_caller

_FOLD_IN_PURPOSE = "to fold in a user that it already knows"


class UserRows(NamedTuple):
    """Some users' stored data, followed by an empty row for unknown users."""

    matrix: Csr
    times: Int64Array | None
    attribute_codes: AttributeCodes


def collect_rows(state: ModelState, ids: IdMap, purpose: str) -> UserRows:
    """Return the current rows of `ids`, from whichever segment has each."""
    first, n_items = state.segments[0], len(state.item_counts)
    attribute_codes = {key: np.zeros(len(ids) + 1, np.int64) for key in first.attribute_codes}
    blocks, time_blocks, rows = [], [], []
    for segment, positions, codes in state.find_users(ids.ids):
        rows.append(np.arange(len(ids))[positions])
        for key, column in attribute_codes.items():
            column[rows[-1]] = segment.attribute_codes[key][codes]
        codes = np.append(codes, np.int32(len(first.ids))) if segment is first else codes
        block, times = take_timed_rows(segment.get_ratings(purpose, codes), segment.times, codes)
        blocks.append(block)
        time_blocks.append(np.full(block.nnz, MISSING_TIME) if times is None else times)
    matrix = replace(stack_rows(blocks, n_items), n_columns=n_items)
    times = None if first.times is None else np.concatenate(time_blocks)
    if len(blocks) > 1:
        order = invert_permutation(np.concatenate([*rows, [len(ids)]]))
        matrix, times = take_timed_rows(matrix, times, order)
    return UserRows(matrix, times, attribute_codes)


def add_rows(
    state: ModelState, rows: UserRows, data: Feedback, ids: IdMap, item_ids: IdMap
) -> UserRows:
    """Merge the rows of `data` whose item is in `item_ids`, and its user attributes."""
    items, values = item_ids.get_codes(data.item_ids.ids, "item")[data.item_codes], data.values
    if isinstance(data, Ratings) and state.rating_scale:
        data.check_against_scale(state.rating_scale)
    elif isinstance(data, Ratings):
        values = np.ones_like(values)
    positions = np.flatnonzero(items >= 0).astype(np.int32)
    users, shape = (
        ids.get_codes(data.user_ids.ids)[data.user_codes[positions]],
        (len(ids) + 1, len(item_ids) + 1),
    )
    new = build_csr(users, items[positions], positions, shape)
    old, predictor = replace(rows.matrix, n_columns=shape[1]), state.segments[0].predictor
    new_times = np.full(new.nnz, MISSING_TIME) if data.times is None else data.times[new.values]
    if rows.times is not None and predictor.uses_recency:
        latest, new_users = np.zeros(shape[0], np.int64), new.expand_row_indices()
        np.maximum.at(
            latest, np.r_[old.expand_row_indices(), new_users], np.r_[rows.times, new_times]
        )
        new_times = np.where(new_times == MISSING_TIME, latest[new_users] + 1, new_times)
    merged = _merge_entries(
        old, rows.times, new.replace_values(values[new.values]), new_times, not state.rating_scale
    )
    columns = align_attributes(data.user_attributes, ids)
    update_attribute_codes(rows.attribute_codes, predictor.get_user_encoders(), columns)
    return UserRows(*merged, rows.attribute_codes)


def _merge_entries(
    old: Csr, times: Int64Array | None, new: Csr, new_times: Int64Array, is_additive: bool
) -> tuple[Csr, Int64Array | None]:
    """Insert `new` into `old`. A repeat gets the later time, and the sum or the later value.

    If either time is missing, the new value is the later one.
    """
    offsets, is_stored = old.locate_pairs(new.expand_row_indices(), new.indices, None)
    slots = offsets[~is_stored]
    merged = join_rows(old, new.filter_entries(~is_stored))
    repeated = (offsets + np.cumsum(~is_stored))[is_stored]
    sums = np.add(new.values[is_stored], merged.values[repeated] * is_additive, dtype=np.float64)
    if times is not None and not is_additive:
        is_stale = (new_times[is_stored] < times[offsets[is_stored]]) & (
            new_times[is_stored] != MISSING_TIME
        )
        sums[is_stale] = merged.values[repeated[is_stale]]
    merged.values[repeated] = as_finite_floats("the sum of a pair's weights", sums)
    if times is not None:
        times = np.insert(times, slots, new_times[~is_stored])
        times[repeated] = np.maximum(times[repeated], new_times[is_stored])
    return merged, times


def warn_of_skipped_rows(n_skipped: int, n_rows: int, noun: str) -> None:
    if n_skipped:
        warn_caller(f"Skipped {n_skipped:,} of {n_rows:,} {noun}s: their items are unknown")


def fold_in_rows(state: ModelState, data: Feedback, n_threads: int | None) -> ModelState:
    """Return the state with a segment for the users of `data`."""
    first = state.segments[0]
    is_known = (state.item_ids.get_codes(data.item_ids.ids, "item") >= 0)[data.item_codes]
    warn_of_skipped_rows(
        n_skipped := len(data) - int(np.count_nonzero(is_known)), len(data), data.row_name
    )
    # A training user with no new rating or attribute stays in the same segment.
    has_updates = (first.ids.get_codes(data.user_ids.ids) < 0) | (data.user_attributes is not None)
    has_updates[data.user_codes[is_known]] = True
    if not has_updates.any():
        return replace(state, n_skipped=n_skipped)
    ids = IdMap(data.user_ids.ids[has_updates])
    # Merging segments of similar size keeps their count logarithmic in the fold-ins.
    segments = list(state.segments)
    while (
        len(segments) > 1 and segments[-1].ratings is not None and len(segments[-1].ids) <= len(ids)
    ):
        ids = ids.extend_ids(segments.pop().ids.ids)
    matrix, times, attribute_codes = add_rows(
        state, collect_rows(state, ids, _FOLD_IN_PURPOSE), data, ids, state.item_ids
    )
    # As an index, -1 is the row of unknown users.
    codes = np.append(first.ids.get_codes(ids.ids), np.int32(-1))
    training_matrix = first.get_ratings(_FOLD_IN_PURPOSE, codes).take_rows(codes)
    training_attributes = {key: column[codes] for key, column in first.attribute_codes.items()}
    predictor = first.predictor.fold_in(
        Histories(
            matrix, attribute_codes, codes, training_matrix, training_attributes, times, n_threads
        )
    )
    segment = UserSegment(ids, matrix, matrix.counts, attribute_codes, predictor, times)
    return replace(state, segments=(*segments, segment), n_skipped=n_skipped)


def fold_in_visitor(
    state: ModelState, items: Int32Array, values: np.ndarray, n_threads: int | None
) -> tuple[Predictor, Csr]:
    """Return a predictor whose user 0 is new and has these known items, the latest last."""
    first, n_items = state.segments[0], len(state.item_counts)
    distinct, reversed_positions, indices = np.unique(
        items[::-1], return_index=True, return_inverse=True
    )
    if state.rating_scale:
        values = values[::-1][reversed_positions]
    else:
        values = np.bincount(indices, values[::-1]).astype(np.float32)
    matrix = Csr(np.array([0, len(distinct), len(distinct)]), distinct, values, n_items)
    histories = Histories.of_new_users(matrix, n_threads, first.attribute_codes)
    return first.predictor.fold_in(
        histories._replace(times=-reversed_positions, is_for_lists=True)
    ), matrix
