"""The training rows of a model that holds no history, where they are partitioned."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from fastrec.data.partitioned import PartitionedFeedback, Rows, TableBuilder
from fastrec.errors import InputTypeError, InputValueError
from fastrec.kernels.sharded.rows import find_shards
from fastrec.kernels.sparse.csr import build_csr
from fastrec.models._core.schema import SCHEMA_BY_TAG
from fastrec.models._core.state import ModelState
from fastrec.utils.typing import IdArray, Int32Array

_EXCLUSION_PURPOSE = "to exclude rated items; pass them as partitioned data, in history="

# Not part of the state, which is saved and sent to workers.
training_rows: WeakKeyDictionary[ModelState, PartitionedFeedback] = WeakKeyDictionary()


def describe_unsupported_model(model_name: str) -> str:
    types = (schema.record_type for schema in SCHEMA_BY_TAG.values())
    *names, last = sorted(t.__name__ for t in types if getattr(t, "fits_partitioned", False))
    return f"{model_name} cannot fit partitioned data; only {', '.join(names)} and {last} can"


def share_training_rows(source: ModelState, derived: ModelState) -> None:
    if source in training_rows:
        training_rows[derived] = training_rows[source]


def resolve_history(
    state: ModelState, history: object, users: IdArray
) -> PartitionedFeedback | None:
    """Return the `history` argument, or by default the partitioned rows of the fit, if any."""
    if history is None:
        if state not in training_rows:
            for segment, _, codes in state.find_users(users):
                segment.get_ratings(_EXCLUSION_PURPOSE, codes)
        return training_rows.get(state)
    if not isinstance(history, PartitionedFeedback):
        raise InputTypeError(f"history must be partitioned data, not {type(history).__name__}")
    if state.segments[0].ratings is not None:
        raise InputValueError("The model holds its own history; omit history")
    return history


def assign_partitions(history: PartitionedFeedback, users: IdArray) -> Int32Array:
    """Return the partition that has each user's rows. Unknown users are spread evenly."""
    codes, spread = history.user_ids.get_codes(users), np.arange(len(users)) % history.n_partitions
    return np.where(codes < 0, spread, find_shards(codes, history.bounds)).astype(np.int32)


def attach_history(state: ModelState, rows: Rows, builder: TableBuilder) -> ModelState:
    """Return a state in which the users of one partition have their rows, for lists to exclude."""
    first, table = state.segments[0], builder.build_table(rows)
    users = first.ids.get_codes(table.user_ids.ids)[table.user_codes]
    items = state.item_ids.get_codes(table.item_ids.ids, "item")[table.item_codes]
    mask, shape = (users >= 0) & (items >= 0), (len(first.rating_counts), len(state.item_counts))
    ratings = build_csr(users[mask], items[mask], table.values[mask], shape)
    return replace(state, segments=(replace(first, ratings=ratings), *state.segments[1:]))
