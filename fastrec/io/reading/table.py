"""What the readers need of a source, and columns of dictionary-encoded strings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from duckdb import DuckDBPyRelation

from fastrec._kernels.arrow import ColumnEncoder, read_batch
from fastrec._kernels.encoding import look_up_codes
from fastrec.data.arrays import as_array, is_missing
from fastrec.data.times import MISSING_TIME
from fastrec.errors import InputValueError
from fastrec.parallel.threads import resolve_threads


class RowParseError(InputValueError):
    """Its arguments are a data row's index and the reason. The row's table knows its line."""


@dataclass
class TextColumn:
    """Row r holds `texts[codes[r]]`. A null is "", and a text may be listed twice.

    The strings of an `is_typed` column are never taken for integer ids. In a column of times, the
    rows that the kernel has already parsed hold "", and have their value in `numbers`.
    """

    texts: list[str]
    codes: np.ndarray
    is_typed: bool = False
    numbers: np.ndarray | int = MISSING_TIME

    @classmethod
    def from_values(cls, values: object) -> TextColumn:
        if isinstance(values, TextColumn):
            return values
        codes: dict[str, int] = {}
        cells = as_array(values, "values of a column")
        texts = (cell if isinstance(cell, str) else _format_value(cell) for cell in cells)
        row_codes = np.fromiter((codes.setdefault(text, len(codes)) for text in texts), np.int32)
        return cls([*codes], row_codes)

    def check_texts(self, is_invalid: Sequence[bool] | np.ndarray, reason: str) -> None:
        """Raise for the first row whose text is invalid. In `reason`, `<text>` stands for it."""
        if np.any(is_invalid):
            row = int(self.decode_rows(np.asarray(is_invalid)).argmax())
            reason = reason.replace("<row>", str(row))
            raise RowParseError(row, reason.replace("<text>", repr(self.texts[self.codes[row]])))

    def decode_rows(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values[self.codes])

    def decode_in_place(self, values: np.ndarray) -> np.ndarray:
        """Overwrite `codes` with the rows' `values`, which are int32 or float32."""
        n_threads = resolve_threads(None, len(self.codes))
        look_up_codes(self.codes, 0, values.view(np.int32), self.codes, n_threads)
        return self.codes.view(values.dtype)


class Table(ABC):
    name: str
    header: list[str]  # empty if the columns have no names
    width: int
    has_blocks = False  # the Netflix Prize's layout, whose column `width` is each row's movie

    @abstractmethod
    def get_sample(self, index: int) -> list[str]:
        """Return the first cells of a column as text."""

    @abstractmethod
    def read_columns(self, roles: Mapping[int, str]) -> dict[int, Any]:
        """Return each column as a `TextColumn`, or as any library's typed column."""

    def build_error(self, row: int, reason: str) -> InputValueError:
        return InputValueError(f"{self.name}, row {row}: {reason}")


def _format_value(value: object) -> str:
    return "" if is_missing(value) else str(value).removesuffix(".0")


def as_text_or_array(values: object, name: str) -> TextColumn | np.ndarray:
    """Strings in a frame or in Parquet are read as the cells of a text file are."""
    if not isinstance(values, TextColumn):
        values = array = as_array(values, name)
        if array.dtype != object or not any(isinstance(value, str) for value in array):
            return array
    return replace(column := TextColumn.from_values(values), texts=[*map(str.strip, column.texts)])


def fetch_text_columns(
    relation: DuckDBPyRelation,
    roles: Sequence[str | None],
    row_capacity: int = 0,
    separator: str | None = None,
    report_rows: Callable[[int], object] = int,
) -> list[TextColumn]:
    """Run a query of VARCHAR columns, without creating a Python string for each row.

    In a column whose role is "time", the kernel parses plain integers and ISO times. With a
    `separator`, the query gives whole lines, and a field whose role is None is skipped.
    """
    encoders = [ColumnEncoder(role == "time", row_capacity) if role else None for role in roles]
    stream, n_rows = relation.__arrow_c_stream__(), 0
    while (count := read_batch(stream, encoders, n_rows, ord(separator or "\0"))) is not None:
        report_rows(count)
        n_rows += count
    columns = []
    for encoder in filter(None, encoders):
        encoder.codes.resize(n_rows, refcheck=False)
        columns.append(column := TextColumn(encoder.list_strings(), encoder.codes))
        if (numbers := column.codes).dtype == np.int64:
            column.numbers, column.codes = numbers, np.zeros(len(numbers), np.int32)
            rows = np.flatnonzero(numbers < 0) if column.texts else np.arange(0)
            column.texts.insert(0, "")
            column.codes[rows], numbers[rows] = -numbers[rows], MISSING_TIME
    return columns
