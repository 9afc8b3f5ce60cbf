"""Events without a rating: clicks, plays, purchases."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from fastrec.data.arrays import as_floats
from fastrec.data.feedback import EncodedIds, Feedback
from fastrec.data.ids import IdMap
from fastrec.data.times import as_times
from fastrec.errors import InputValueError
from fastrec.kernels.sparse.conversion import extract_entries
from fastrec.kernels.sparse.repeats import sum_repeats
from fastrec.utils.typing import Column, ColumnSpec, Float32Array, Ids, IdTypes, SparseMatrix, Times
lazy from fastrec.io.reading import read_interactions

type EventWeights = Mapping[str, float] | Mapping[int, float] | None


class Interactions(Feedback):
    """An immutable table of (user, item) pairs that occurred, each with a positive weight.

    The rows of a repeated pair become one, at the last one's position, with the sum of their
    weights and the latest of their times. A row of weight 0 is no event, and is dropped. A row with
    an empty weight (NaN or None) is skipped with a warning.

    Parameters
    ----------
    users, items : array-like of shape (n_events,)
        Ids: all integers or all strings.
    weights : array-like of shape (n_events,), optional
        Counts or strengths; by default 1.
    times : array-like of shape (n_events,), optional
        Epoch numbers, datetime64, datetime, date or ISO 8601 text.

    Attributes
    ----------
    weights : float32 ndarray of shape (n_pairs,)
    user_ids, item_ids, user_codes, item_codes, times, user_attributes, item_attributes
        As in `Ratings`.

    Raises
    ------
    ValueError
        If the columns differ in length, no row remains, or a weight is negative or infinite.
    TypeError
        If a column has an unsupported type, or mixes integer and string ids.
    """

    row_name, value_name = "interaction", "weight"

    def __init__(
        self,
        users: Ids,
        items: Ids,
        weights: Column[float | None] | None = None,
        times: Times | None = None,
    ) -> None:
        encoded = IdMap.encode(users, "user"), IdMap.encode(items, "item")
        floats = None if weights is None else as_floats(weights, "weights", np.float32)
        self._set_events(*encoded, floats, None if times is None else as_times(times))

    @classmethod
    def from_codes(
        cls,
        users: EncodedIds,
        items: EncodedIds,
        weights: np.ndarray | None,
        times: np.ndarray | None,
    ) -> Self:
        """Wrap two results of `IdMap.encode`, float32 weights and int64 times, without copying."""
        events = cls.__new__(cls)
        events._set_events(users, items, weights, times)
        return events

    @staticmethod
    def from_frame(
        frame: object,
        columns: ColumnSpec = None,
        id_types: IdTypes = None,
        *,
        event_weights: EventWeights = None,
    ) -> Interactions:
        """Build interactions from a data frame.

        Parameters
        ----------
        frame : pandas, Polars or Arrow frame, or dict of columns
        columns, id_types, event_weights
            As in `read_interactions`, which also lists the errors.

        Returns
        -------
        Interactions
        """
        return read_interactions(frame, columns, id_types, event_weights=event_weights)

    @classmethod
    def from_sparse(cls, X: SparseMatrix) -> Interactions:
        """Build interactions from a SciPy sparse matrix.

        Parameters
        ----------
        X : sparse matrix or array of shape (n_users, n_items)
            Row and column indices become the ids, and the values the weights.

        Returns
        -------
        Interactions
        """
        return cls(*extract_entries(X, allows_nan=True))

    @property
    def weights(self) -> Float32Array:
        return self.values

    @classmethod
    def _join_rows(
        cls,
        tables: Sequence[Self],
        users: EncodedIds,
        items: EncodedIds,
        values: np.ndarray,
        times: np.ndarray | None,
    ) -> Self:
        return cls.from_codes(users, items, values, times)

    def _describe_values(self) -> str:
        low, high = self.values.min(), self.values.max()
        return "" if low == high == 1 else f"weights {low:g} to {high:g}"

    def _set_events(
        self,
        users: EncodedIds,
        items: EncodedIds,
        weights: np.ndarray | None,
        times: np.ndarray | None,
    ) -> None:
        weights = np.ones(len(users[1]), np.float32) if weights is None else weights
        self._set_columns(users, items, weights, times)
        if len(rows := np.flatnonzero(weights < 0)):
            raise InputValueError(
                f"A weight cannot be negative, but row {rows[0]} has {weights[rows[0]]:g}. Remove "
                "such rows, as of returns or dislikes, or give them the weight 0."
            )
        self._skip_empty_values()
        if not self.values.all():
            self._select_rows(self, self.values > 0)
        codes = self.user_codes, self.item_codes
        self.matrix, times, positions = sum_repeats(*codes, self.values, self._shape, self.times)
        self.matrix_times = times
        if len(positions) < len(self):
            entries = np.full(len(self), -1, np.int32)
            entries[positions] = np.arange(len(positions), dtype=np.int32)
            is_last = entries >= 0
            entries = entries[is_last]
            self._set_columns(
                (self.user_ids, self.user_codes[is_last]),
                (self.item_ids, self.item_codes[is_last]),
                self.matrix.values[entries],
                None if times is None else times[entries],
            )
