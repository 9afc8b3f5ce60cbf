"""The ratings that models are fitted on and tested against."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from fastrec.data.arrays import as_floats
from fastrec.data.feedback import EncodedIds, Feedback
from fastrec.data.ids import IdMap
from fastrec.data.scale import Scale, as_scale, check_near_scale, match_missing_values
from fastrec.data.times import MISSING_TIME, as_times
from fastrec.kernels.ranges import summarize_range
from fastrec.kernels.sparse.conversion import extract_entries
from fastrec.kernels.sparse.csr import build_latest_csr
from fastrec.utils.text import format_count
from fastrec.utils.typing import (
    Column,
    ColumnSpec,
    Ids,
    IdTypes,
    SparseMatrix,
    Times,
)
from fastrec.utils.warnings import warn_caller
lazy from fastrec.io.reading import read_ratings

type Sentinels = float | Column[float] | None  # rating values that mean "unrated"


class Ratings(Feedback):
    """An immutable table of ratings, each of a distinct (user, item) pair, in input order.

    A repeated pair keeps its latest rating (by time, else by row), and an empty rating (NaN or
    None) is skipped. Each case gives one warning with the count.

    Parameters
    ----------
    users, items : array-like of shape (n_ratings,)
        Ids: all integers or all strings.
    values : array-like of shape (n_ratings,)
    times : array-like of shape (n_ratings,), optional
        Epoch numbers, datetime64, datetime, date or ISO 8601 text.
    rating_scale : (float, float), optional
        The lowest and the highest rating. Without it, values that are clearly off the scale of
        the rest, such as 99 or an "unrated" code, are an error.
    missing_values : float or list of float, optional
        Rows with one of these ratings are skipped.

    Attributes
    ----------
    user_ids, item_ids : IdMap
        The ids that have a rating.
    user_codes, item_codes : int32 ndarray of shape (n_ratings,)
    values : float32 ndarray of shape (n_ratings,)
    times : int64 ndarray of shape (n_ratings,), or None
        Epoch seconds, with `MISSING_TIME` where unknown.
    user_attributes, item_attributes : Attributes or None

    Raises
    ------
    ValueError
        If the columns differ in length, no rating remains, or a value is invalid or off the scale.
    TypeError
        If a column has an unsupported type, or mixes integer and string ids.
    """

    value_name = row_name = "rating"

    def __init__(
        self,
        users: Ids,
        items: Ids,
        values: Column[float | None],
        times: Times | None = None,
        rating_scale: Scale | None = None,
        missing_values: Sentinels = None,
    ) -> None:
        encoded = IdMap.encode(users, "user"), IdMap.encode(items, "item")
        floats = as_floats(values, "ratings", np.float32)
        self._set_columns(*encoded, floats, None if times is None else as_times(times))
        self._clean_rows(rating_scale, missing_values)

    @classmethod
    def from_codes(
        cls,
        users: EncodedIds,
        items: EncodedIds,
        values: np.ndarray,
        times: np.ndarray | None = None,
        rating_scale: Scale | None = None,
        missing_values: Sentinels = None,
    ) -> Self:
        """Wrap two results of `IdMap.encode`, float32 values and int64 times, without copying."""
        ratings = cls.__new__(cls)
        ratings._set_columns(users, items, values, times)
        ratings._clean_rows(rating_scale, missing_values)
        return ratings

    @staticmethod
    def from_frame(
        frame: object,
        columns: ColumnSpec = None,
        id_types: IdTypes = None,
        *,
        rating_scale: Scale | None = None,
        missing_values: Sentinels = None,
    ) -> Ratings:
        """Build ratings from a data frame.

        Parameters
        ----------
        frame : pandas, Polars or Arrow frame, or dict of columns
        columns, id_types, rating_scale, missing_values
            As in `read_ratings`, which also lists the errors.

        Returns
        -------
        Ratings
        """
        return read_ratings(
            frame, columns, id_types, rating_scale=rating_scale, missing_values=missing_values
        )

    @classmethod
    def from_sparse(
        cls, X: SparseMatrix, rating_scale: Scale | None = None, missing_values: Sentinels = None
    ) -> Ratings:
        """Build ratings from a SciPy sparse matrix.

        Parameters
        ----------
        X : sparse matrix or array of shape (n_users, n_items)
            Row and column indices become the ids. A stored 0 is a rating, and NaN is skipped.
        rating_scale, missing_values
            As in `Ratings`, which also lists the errors.

        Returns
        -------
        Ratings
        """
        entries = extract_entries(X, allows_nan=True)
        return cls(*entries, rating_scale=rating_scale, missing_values=missing_values)

    @cached_property
    def rating_scale(self) -> Scale:
        """(lowest, highest): the `rating_scale` argument, else the range of `values`."""
        extremes = summarize_range(self.values)
        return self._declared_scale or (float(extremes.min()), float(extremes.max()))

    def check_against_scale(self, scale: Scale) -> None:
        """Warn if values lie outside a model's `scale`; raise if they are clearly off it."""
        low, high = np.array(scale, np.float32)
        lowest, highest = self.values.min(), self.values.max()
        if lowest < low or highest > high:
            if self._declared_scale is None:
                check_near_scale(self.values, scale)
            warn_caller(
                f"The new ratings run from {lowest:g} to {highest:g}, but the model's "
                f"run from {low:g} to {high:g}"
            )

    @classmethod
    def _join_rows(
        cls,
        tables: Sequence[Self],
        users: EncodedIds,
        items: EncodedIds,
        values: np.ndarray,
        times: np.ndarray | None,
    ) -> Self:
        scale = None
        if any(table._declared_scale for table in tables):
            lows, highs = zip(*(table.rating_scale for table in tables), strict=True)
            scale = min(lows), max(highs)
        if times is None or not (times == MISSING_TIME).any():
            return cls.from_codes(users, items, values, times, scale)
        # Where a pair has a row without a time, only the order of the tables can decide.
        pairs = users[1] * np.int64(len(items[0])) + items[1]
        is_retained = ~np.isin(pairs, pairs[times == MISSING_TIME])
        is_retained[len(pairs) - 1 - np.unique(pairs[::-1], return_index=True)[1]] = True
        users, items = ((ids, codes[is_retained]) for ids, codes in (users, items))
        return cls.from_codes(users, items, values[is_retained], times[is_retained], scale)

    def _describe_values(self) -> str:
        return "scale {:g} to {:g}".format(*self.rating_scale)

    def _clean_rows(self, rating_scale: Scale | None, missing_values: Sentinels) -> None:
        if missing_values is not None:
            self._select_rows(self, ~match_missing_values(self.values, missing_values))
        self._skip_empty_values()
        self._declared_scale = as_scale(rating_scale, self.values)
        self.matrix, is_latest = build_latest_csr(
            self.user_codes, self.item_codes, self.values, self._shape, self.times
        )
        if is_latest is not None:
            warn_of_repeats(len(self) - int(np.count_nonzero(is_latest)))
            self._select_rows(self, is_latest)


def warn_of_repeats(n_dropped: int) -> None:
    dropped = format_count(n_dropped, "earlier rating")
    warn_caller(f"Dropped {dropped} of repeated (user, item) pairs; each keeps its latest.")
