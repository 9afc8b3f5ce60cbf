"""The result types of `recommend`, `similar_items` and `explain`."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
lazy import pandas as pd

from fastrec.utils.tables import Columns, Tabular
from fastrec.utils.typing import Float32Array, IdArray, Int64Array

RANKING_SCALE = "ranking score"
_MAX_PRINTED_TERMS = 12

type SingleList = RankedLists[IdArray, Float32Array]
type MultipleLists = RankedLists[list[IdArray], list[Float32Array]]


@dataclass(eq=False, repr=False)
class RankedLists[Items = IdArray | list[IdArray], Scores = Float32Array | list[Float32Array]](
    Tabular
):
    """One list of items, best first, for each requested id.

    A list is shorter than `n` if there are fewer candidates.

    Attributes
    ----------
    items : ndarray of shape (length,), or list of them
        The item ids, as int64 or str objects: one array for a single id, else one per id.
    scores : ndarray of shape (length,), dtype float32, or list of them
        The score of each of `items`.
    """

    _key_name: str
    _keys: IdArray
    _item_ids: IdArray
    _codes: Int64Array
    _scores: Float32Array
    _is_single: bool
    _item_name: str = "item"

    @cached_property
    def items(self) -> Items:
        return cast(Items, self._split_rows(self._item_ids[self._codes]))

    @property
    def item_codes(self) -> Int64Array:
        """The indices into the model's `item_ids_`, one row per list, padded with -1."""
        return self._codes

    @cached_property
    def scores(self) -> Scores:
        return cast(Scores, self._split_rows(self._scores))

    def _split_rows(self, table: np.ndarray) -> np.ndarray | list[np.ndarray]:
        is_listed = self._codes >= 0
        rows: list[np.ndarray] = list(table)
        for index in np.flatnonzero(~is_listed[:, -1:].all(axis=1)).tolist():
            rows[index] = rows[index][is_listed[index]]
        return rows[0] if self._is_single else rows

    def columns(self) -> dict[str, np.ndarray]:
        """Return the lists as a table with one row per listed item.

        Returns
        -------
        dict of ndarray of shape (n_rows,)
            The requested id ("user", or "query" for `similar_items`), "rank" (int64, from 1),
            "item" ("user" for `similar_users`) and "score" (float32).
        """
        rows, positions = np.nonzero(self._codes >= 0)
        # An empty query has no id type of its own.
        keys = self._item_ids if self._key_name == "query" and not len(self._keys) else self._keys
        return {
            self._key_name: keys[rows],
            "rank": positions + 1,
            self._item_name: self._item_ids[self._codes[rows, positions]],
            "score": self._scores[rows, positions],
        }

    def to_frame(self) -> pd.DataFrame:
        """Return the lists as a data frame. Requires pandas.

        Returns
        -------
        pandas.DataFrame
            The table of `columns`.
        """
        columns = self.columns()
        # pandas infers text from the values, and there may be none.
        text_types = {name: "str" for name, column in columns.items() if column.dtype == object}
        return pd.DataFrame(columns).astype(text_types)

    def _build_columns(self) -> Columns:
        return self.columns()

    def __repr__(self) -> str:
        if not self._is_single:
            return f"RankedLists({len(self._keys):,} lists of up to {self._codes.shape[1]} items)"
        pairs = zip(self.columns()[self._item_name].tolist(), self.columns()["score"], strict=True)
        return f"RankedLists({', '.join(f'{item!r}: {score:.3f}' for item, score in pairs)})"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The named terms of one prediction.

    Attributes
    ----------
    user, item : int or str
        The explained pair.
    terms : dict of str to float
        The additive terms. If `scale` is "rating" or "ranking score", they sum to `score`.
    scale : str
        "rating", or the scale on which the model is additive, such as log-odds.
    score : float
        The score that orders lists: for a rating model, the unclipped prediction.
    prediction : float
        The result of `predict`.
    total : float
        The sum of `terms`.
    """

    user: int | str
    item: int | str
    terms: dict[str, float]
    scale: str
    score: float
    prediction: float

    @property
    def total(self) -> float:
        return sum(self.terms.values())

    def __repr__(self) -> str:
        rows = sorted(self.terms.items(), key=lambda term: -abs(term[1]))
        if omitted := [value for _, value in rows[_MAX_PRINTED_TERMS:]]:
            rows[_MAX_PRINTED_TERMS:] = [(f"{len(omitted)} smaller terms", sum(omitted))]
        heading = f"User {self.user!r}, item {self.item!r}: predicted {self.prediction:.3f}"
        if self.scale == RANKING_SCALE:
            heading = f"User {self.user!r}, item {self.item!r}: {self.scale} {self.score:.3f}"
        elif self.scale != "rating":
            heading += f"\nThe model is not additive in ratings; these terms are {self.scale}."
        lines = [f"{value:+10.3f}  {name}" for name, value in rows]
        return "\n".join([heading, *lines, f"{self.total:10.3f}  total"])
