"""What ratings and interactions share: ids, attributes, row selection and splits."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
lazy import pandas
lazy from scipy.sparse import csr_matrix

from fastrec.data.arrays import as_row_selection
from fastrec.data.attributes import Attributes, merge_attributes
from fastrec.data.base import FeedbackBase
from fastrec.data.ids import IdMap, as_id_array
from fastrec.data.splits import Folds, SplitRule, assign_folds
from fastrec.data.times import MISSING_TIME
from fastrec.errors import InputTypeError, InputValueError, NoRowsError
from fastrec.kernels.ranges import summarize_range
from fastrec.kernels.sparse.csr import Csr, build_csr
from fastrec.utils.tables import Columns, Tabular
from fastrec.utils.typing import Column, Id, Ids, RandomStateLike

type EncodedIds = tuple[IdMap, np.ndarray]


class Feedback(FeedbackBase, Tabular):
    """An immutable table with one row for each distinct (user, item) pair."""

    @property
    def users(self) -> np.ndarray:
        """The user id of each row."""
        return np.asarray(self.user_ids.ids[self.user_codes])

    @property
    def items(self) -> np.ndarray:
        """The item id of each row."""
        return np.asarray(self.item_ids.ids[self.item_codes])

    @property
    def has_times(self) -> bool:
        return self.times is not None

    @cached_property
    def matrix(self) -> Csr:
        """The values by user code and item code."""
        return build_csr(self.user_codes, self.item_codes, self.values, self._shape)

    @cached_property
    def matrix_times(self) -> np.ndarray | None:
        """The times in the order of `matrix`'s entries."""
        if self.times is None:
            return None
        rows = np.arange(len(self), dtype=np.int32)
        order = build_csr(self.user_codes, self.item_codes, rows, self._shape).values
        return np.asarray(self.times[order])

    @classmethod
    def concat(cls, tables: Iterable[Self]) -> Self:
        """Join tables, the oldest first. Repeated pairs follow the constructor's rule.

        Parameters
        ----------
        tables : iterable of Ratings, or of Interactions
            If only some have times, the rows of the others have missing times, and a pair with
            such a rating keeps that of its last table.

        Returns
        -------
        Ratings or Interactions
            With the attributes of all tables. For an id in several, the later table's value counts.

        Raises
        ------
        InputError
            If `tables` is empty, or mixes types of table or of id.
        """
        tables = [] if isinstance(tables, Feedback) else list(tables)
        if not tables or not all(isinstance(table, cls) for table in tables):
            raise InputTypeError(f"tables must be a list of one or more {cls.__name__}")
        users = _join_ids([(table.user_ids, table.user_codes) for table in tables], "user")
        items = _join_ids([(table.item_ids, table.item_codes) for table in tables], "item")
        times = None
        if any(table.times is not None for table in tables):
            times = np.concatenate(
                [np.full(len(t), MISSING_TIME) if t.times is None else t.times for t in tables]
            )
        joined = cls._join_rows(
            tables, users, items, np.concatenate([t.values for t in tables]), times
        )
        joined.user_attributes = merge_attributes(table.user_attributes for table in tables)
        joined.item_attributes = merge_attributes(table.item_attributes for table in tables)
        return joined

    @classmethod
    @abstractmethod
    def _join_rows(
        cls,
        tables: Sequence[Self],
        users: EncodedIds,
        items: EncodedIds,
        values: np.ndarray,
        times: np.ndarray | None,
    ) -> Self: ...

    def drop_users(self, users: Id | Ids) -> Self:
        """Remove users' rows and attributes.

        Parameters
        ----------
        users : id or array-like of ids
            Unknown ids are ignored.

        Returns
        -------
        Ratings or Interactions

        Raises
        ------
        InputError
            If no row would remain, or an id has another type than `user_ids`.
        """
        ids = as_id_array(users, "user")
        subset = self.take(self.user_ids.flag_others(ids)[self.user_codes])
        if (table := self.user_attributes) is not None:
            mask = table.ids.flag_others(ids)
            columns = {name: column[mask] for name, column in table.columns.items()}
            subset.user_attributes = Attributes(IdMap(table.ids.ids[mask]), columns)
        return subset

    def take(self, rows: slice | Column[int]) -> Self:
        """Select rows; ``data[rows]`` is equivalent.

        Parameters
        ----------
        rows : slice, boolean mask of shape (n_rows,), or distinct row indices

        Returns
        -------
        Ratings or Interactions
            With only the ids that these rows use, and all attributes.

        Raises
        ------
        ValueError
            If `rows` selects no row, or one row twice.
        """
        subset = type(self).__new__(type(self))
        subset._declared_scale = self._declared_scale
        subset.user_attributes, subset.item_attributes = self.user_attributes, self.item_attributes
        subset._select_rows(self, as_row_selection(rows, len(self)))
        return subset

    def _split_rows(self, rule: SplitRule) -> tuple[Self, Self]:
        is_test = rule.flag_test_rows(self.user_codes, self.times)
        return self.take(~is_test), self.take(is_test)

    def folds(self, n: int, random_state: RandomStateLike = 0, by: str = "random") -> Folds[Self]:
        """Split the rows for cross-validation.

        Parameters
        ----------
        n : int
            The number of folds, from 2 to ``len(self)``; otherwise ValueError is raised.
        random_state : int, Generator, RandomState or None
        by : {"random", "time"}
            With "random", every row is in exactly one test set. "time" cuts the rows into `n` + 1
            periods of equal size, and tests on each but the first, after training on all before it.

        Returns
        -------
        sequence of `n` (train, test) pairs
            A pair is built on access.
        """
        return Folds(
            self.take, assign_folds(len(self), self.times, n, random_state, by), by == "time"
        )

    def to_sparse(self) -> csr_matrix[np.float32]:
        """Return a float32 CSR copy of shape (n_users, n_items).

        Row ``r`` is the user ``user_ids.ids[r]``, and column ``c`` the item ``item_ids.ids[c]``.
        """
        return csr_matrix(self.matrix.to_scipy(), copy=True)

    def to_frame(self) -> pandas.DataFrame:
        """Return a pandas frame with the columns user, item, rating or weight, and any time."""
        return pandas.DataFrame(self._build_columns())

    def _build_columns(self) -> Columns:
        columns = {"user": self.users, "item": self.items, self.value_name: self.values}
        if self.times is not None:
            columns["time"] = self.times.view("datetime64[s]")
        return columns

    def __len__(self) -> int:
        return len(self.values)

    __getitem__ = take
    __iter__ = None  # otherwise Python iterates through __getitem__, one table per row

    @property
    def _shape(self) -> tuple[int, int]:
        return self.n_users, self.n_items

    def _skip_empty_values(self) -> None:
        if np.isfinite(summarize_range(self.values)).all():
            return
        name, is_empty = self.value_name, np.isnan(self.values)
        if len(rows := np.flatnonzero(np.isinf(self.values))):
            raise InputValueError(f"The {name} in row {rows[0]} is infinite or too large.")
        if is_empty.all():
            raise InputValueError(f"There are no {self.row_name}s: every {name} is empty.")
        self.warn_of_empty_values(int(is_empty.sum()))
        self._select_rows(self, ~is_empty)

    def _select_rows(self, source: Feedback, rows: slice | np.ndarray) -> None:
        self._set_columns(
            source.user_ids.drop_unused(source.user_codes[rows]),
            source.item_ids.drop_unused(source.item_codes[rows]),
            np.ascontiguousarray(source.values[rows]),
            None if source.times is None else np.ascontiguousarray(source.times[rows]),
        )

    def _set_columns(
        self, users: EncodedIds, items: EncodedIds, values: np.ndarray, times: np.ndarray | None
    ) -> None:
        columns = {
            "users": users[1],
            "items": items[1],
            f"{self.value_name}s": values,
            "times": times,
        }
        lengths = {name: len(column) for name, column in columns.items() if column is not None}
        if len(set(lengths.values())) > 1:
            summary = ", ".join(f"{length:,} {name}" for name, length in lengths.items())
            raise InputValueError(f"The columns differ in length: {summary}.")
        if not len(values):
            raise NoRowsError(f"There are no {self.row_name}s.")
        (self.user_ids, self.user_codes), (self.item_ids, self.item_codes) = users, items
        self.values, self.times = values, times
        for array in (users[0].ids, users[1], items[0].ids, items[1], values, times):
            if array is not None:
                array.flags.writeable = False


def _join_ids(columns: list[EncodedIds], role: str) -> EncodedIds:
    joined = columns[0][0]
    for id_map, _ in columns[1:]:
        joined = joined.extend_ids(id_map.ids, role)
    joined, _ = IdMap.encode(joined.ids, role)
    return joined, np.concatenate([joined.get_codes(ids.ids)[codes] for ids, codes in columns])
