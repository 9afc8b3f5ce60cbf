"""Splits scikit-learn's two-column `X` into user ids and item ids."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastrec.errors import InputTypeError, InputValueError
from fastrec.io.reading.roles import get_role
from fastrec.utils.typing import Ids

type ColumnNames = list[Any] | None


def get_column_names(X: object) -> ColumnNames:
    """Return the column names of a frame, a dict or a structured array, else None."""
    if isinstance(X, np.ndarray):
        return list(X.dtype.names) if X.dtype.names else None
    if isinstance(X, Mapping):
        return list(X)
    names = getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", None)
    return list(names) if isinstance(names, Iterable) else None


def split_pair_columns(X: Any, call: str, fitted_names: ColumnNames = None) -> tuple[Ids, Ids]:
    """Return (users, items). The user column is first, unless the names say otherwise.

    `call` is for error messages. `fitted_names` are the column names of the `X` given to `fit`.
    """
    requirement = f"{call} needs X with two columns, the user ids and the item ids"
    if (names := get_column_names(X)) is None:
        if not (isinstance(X, list | tuple) or hasattr(X, "__array__")):
            raise InputTypeError(f"{requirement}, not a {type(X).__name__}")
        # With a common dtype, integer ids would become text or floats.
        array = np.asanyarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if array.shape[1:] != (2,):
            raise InputValueError(f"{requirement}, but its shape is {array.shape}")
        names, columns = fitted_names, [array[:, 0], array[:, 1]]
    else:
        if len(names) != 2 or names[0] == names[1]:
            raise InputValueError(f"{requirement}, but its columns are {names[:10]}")
        if fitted_names == names[::-1]:
            names = names[::-1]
        columns = [X[name] for name in names]
    roles = [get_role(str(name)) for name in names or ("user", "item")]
    if roles[0] != roles[1] and (roles[0] == "item" or roles[1] == "user"):
        columns.reverse()
    return columns[0], columns[1]
