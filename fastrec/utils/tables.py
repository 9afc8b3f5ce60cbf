"""Conversion of tabular results to pandas, Polars and Arrow, none of which is required."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from numbers import Real

import numpy as np
lazy import duckdb
lazy import pandas
lazy import polars
lazy import pyarrow

from fastrec.errors import MissingDependencyError

type Columns = dict[str, np.ndarray]  # an object array holds text, and a masked element is null


class Tabular(ABC):
    """A result that converts to a table."""

    @abstractmethod
    def _build_columns(self) -> Columns: ...

    @abstractmethod
    def to_frame(self) -> pandas.DataFrame: ...

    def to_polars(self) -> polars.DataFrame:
        """Return the table of `to_frame` as a Polars frame. Requires Polars only.

        Returns
        -------
        polars.DataFrame
        """
        _check_installed("polars", "to_polars")
        return polars.DataFrame(self)

    def to_arrow(self) -> pyarrow.Table:
        """Return the table of `to_frame` as an Arrow table. Requires pyarrow only.

        Returns
        -------
        pyarrow.Table
        """
        _check_installed("pyarrow", "to_arrow")
        return pyarrow.table(self)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the table through the Arrow PyCapsule interface."""
        connection = _open_database(os.getpid()).cursor()
        columns, expressions = {}, []
        for index, (name, column) in enumerate(self._build_columns().items()):
            columns[f"value_{index}"] = np.ascontiguousarray(column)
            # DuckDB infers the type of an object array from its values, and there may be none.
            expression = f"value_{index}" + "::VARCHAR" * (column.dtype == object)
            if np.ma.is_masked(column):
                columns[f"is_null_{index}"] = np.ma.getmaskarray(column)
                expression = f"if(is_null_{index}, NULL, {expression})"
            expressions.append(duckdb.SQLExpression(expression).alias(name))
        relation = connection.register("result", columns).table("result").select(*expressions)
        return relation.__arrow_c_stream__(requested_schema)


@cache
def _open_database(process_id: int) -> duckdb.DuckDBPyConnection:
    """Opening takes longer than a small export. A forked process needs its own database."""
    # A worker thread would need the GIL to read strings, and the consumer may hold it.
    return duckdb.connect(config={"threads": 1, "temp_directory": ""})


def transpose_rows(rows: Sequence[Mapping[str, object]]) -> Columns:
    """Return a column for each key. A missing key or None is null."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _build_column([row.get(name) for row in rows]) for name in names}


def _build_column(values: list[object]) -> np.ndarray:
    """Return numbers or booleans if all `values` have that type, else their text."""
    present = [value for value in values if value is not None]
    is_boolean = {isinstance(value, bool | np.bool) for value in present}
    is_numeric = is_boolean == {False} and all(isinstance(value, Real) for value in present)
    if is_numeric or is_boolean == {True}:
        column = np.array([present[0] if value is None else value for value in values])
    else:
        column = np.array([str(value) for value in values], object)
    return np.ma.array(column, mask=[value is None for value in values])


def _check_installed(package: str, method: str) -> None:
    if find_spec(package) is None:
        raise MissingDependencyError(f"{method} needs {package}: pip install {package}")
