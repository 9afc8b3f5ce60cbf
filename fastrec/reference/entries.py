"""Conversion of a sparse matrix to Python dictionaries."""

from typing import cast

import numpy as np
from scipy.sparse import coo_array

from fastrec.utils.typing import SparseMatrix


def as_coo(X: SparseMatrix) -> coo_array:
    return cast(coo_array, X).tocoo()  # SciPy's base types declare no methods


def list_rows(X: SparseMatrix) -> list[dict[int, float]]:
    """Return each row's {column: value}, sorted. A stored 0 counts; the last duplicate is used."""
    entries = as_coo(X)
    rows: list[dict[int, float]] = [{} for _ in range(entries.shape[0])]
    for row, column, value in zip(entries.row, entries.col, entries.data, strict=True):
        rows[row][int(column)] = float(np.float32(value))
    return [dict(sorted(row.items())) for row in rows]
