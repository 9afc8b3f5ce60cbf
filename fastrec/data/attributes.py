"""Tables of user or item attributes, joined to ratings by id."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from fastrec.data.arrays import NUMBER_TYPES, as_array, as_floats, is_missing
from fastrec.data.ids import IdMap
from fastrec.errors import InputValueError
from fastrec.utils.validation import build_unknown_name_error


@dataclass(frozen=True, eq=False, repr=False)
class Attributes:
    """A table with one row per id, as `read_attributes` returns it.

    Attributes
    ----------
    ids : IdMap
        The id of each row.
    columns : dict of str to ndarray of shape (len(ids),)
        Each column is float64 with NaN for a missing value, or ``str`` objects with None.
    """

    ids: IdMap
    columns: dict[str, np.ndarray]

    @classmethod
    def from_rows(cls, ids: IdMap, codes: np.ndarray, columns: Mapping[str, object]) -> Attributes:
        """Build a table from rows in any order. Rows that repeat an id must agree."""
        table = {}
        for name, values in columns.items():
            column = _as_column(values, name)
            if len(column) != len(codes):
                lengths = f"{len(column):,} values for {len(codes):,} ids"
                raise InputValueError(f"Column {name!r} has {lengths}.")
            table[name] = build_missing_column(len(ids), column)
            table[name][codes] = column
            _check_agreement(name, ids.ids[codes], column, table[name][codes])
        return cls(ids, table)

    def column(self, name: str) -> np.ndarray:
        """Return one column.

        Parameters
        ----------
        name : str
            A key of `columns`.

        Returns
        -------
        ndarray of shape (len(ids),), float64 or object
            In the order of `ids`.

        Raises
        ------
        ValueError
            If there is no such column.
        """
        if name not in self.columns:
            raise build_unknown_name_error("column", name, list(self.columns))
        return self.columns[name]

    def align_columns(self, id_map: IdMap) -> dict[str, np.ndarray]:
        """Return every column with one row per code of ``id_map``; absent ids are missing."""
        rows = self.ids.get_codes(id_map.ids, "attribute")
        # Row -1 is the missing value appended here.
        return {
            name: np.concatenate([column, build_missing_column(1, column)])[rows]
            for name, column in self.columns.items()
        }

    def join_table(self, other: Attributes, must_agree: bool = True) -> Attributes:
        """Return the outer join by id. Where both have a value, this table's counts."""
        ids = self.ids.extend_ids(other.ids.ids, "attribute")
        columns = self.align_columns(ids)
        for name, column in other.align_columns(ids).items():
            if name in columns:
                if column.dtype != columns[name].dtype:
                    raise InputValueError(f"Column {name!r} is numeric in only one of two tables.")
                has_value = is_present(columns[name])
                overlap = has_value & is_present(column) & must_agree
                _check_agreement(name, ids.ids[overlap], columns[name][overlap], column[overlap])
                column = np.where(has_value, columns[name], column)
            columns[name] = column
        return Attributes(ids, columns)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Attributes({len(self):,} ids; {', '.join(self.columns)})"


def merge_attributes(tables: Iterable[Attributes | None]) -> Attributes | None:
    """Join the tables that exist. A later table's value replaces an earlier one's."""
    merged = None
    for table in (table for table in tables if table is not None):
        merged = table if merged is None else table.join_table(merged, must_agree=False)
    return merged


def _as_column(values: object, name: str) -> np.ndarray:
    label = f"values of {name!r}"
    array = as_array(values, label)
    if array.dtype.kind in "biuf":
        return as_floats(array, label)
    cells = [_as_cell(value) for value in array]
    if all(cell is None or isinstance(cell, NUMBER_TYPES) for cell in cells):
        return as_floats(cells, label)
    return np.array([None if cell is None else str(cell) for cell in cells], dtype=object)


def join_labels(labels: Iterable[object]) -> str:
    """Join a list as MovieLens writes its genres, without nulls."""
    return "|".join(str(label) for label in labels if label is not None)


def _as_cell(value: object) -> object:
    if isinstance(value, list | tuple | np.ndarray):
        return join_labels(value)
    return None if is_missing(value) else value


def build_missing_column(length: int, like: np.ndarray) -> np.ndarray:
    """Return `length` missing values with the dtype of the column `like`."""
    return np.full(length, None if like.dtype == object else np.nan, like.dtype)


def is_present(column: np.ndarray) -> np.ndarray:
    """Return the mask of non-missing values. No model can use infinity, so it counts as missing."""
    return np.not_equal(column, np.array(None)) if column.dtype == object else np.isfinite(column)


def _check_agreement(name: str, ids: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    differs = (first != second) & (is_present(first) | is_present(second))
    if differs.any():
        row = int(differs.argmax())
        raise InputValueError(
            f"Id {ids.item(row)!r} has two values for {name!r}: {first.item(row)!r} and "
            f"{second.item(row)!r}. Rows and tables that repeat an id must agree."
        )
