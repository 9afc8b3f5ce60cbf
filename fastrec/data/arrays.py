"""Conversion of any library's columns to NumPy arrays, without importing that library."""

import numbers
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from fastrec.errors import InputTypeError, InputValueError
from fastrec.kernels.dense import copy_vector

NUMBER_TYPES = (numbers.Real, Decimal, np.bool_)


def as_array(values: object, name: str) -> np.ndarray:
    """Return a list, range, array or frame column as a 1-D array, which may share its memory.

    Python sequences become object arrays: NumPy would convert ``[1, "a"]`` to two strings.
    """
    if isinstance(values, np.ma.MaskedArray):
        array = np.asarray(values.data)
        if np.ma.is_masked(values):
            array = array.astype(object)
            array[values.mask] = None
    elif hasattr(values, "to_pylist") and getattr(values, "null_count", False):
        # Arrow's own conversion fills the nulls of a dictionary column with a real value.
        array = np.fromiter(values.to_pylist(), dtype=object)
    elif isinstance(values, range):
        array = np.arange(values.start, values.stop, values.step)
    elif hasattr(values, "__array__"):
        # A pandas column with a time zone would otherwise become one object per row.
        has_time_zone = getattr(getattr(values, "dtype", None), "tz", None) is not None
        array = np.asarray(values, dtype="datetime64[s]" if has_time_zone else None)
    elif isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputTypeError(f"The {name} must be a sequence, not {type(values).__name__}.")
    else:
        array = np.fromiter(values, dtype=object)
    if array.ndim != 1:
        raise InputValueError(f"The {name} must be one-dimensional, not of shape {array.shape}.")
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8")
    return array.astype(object) if array.dtype.kind in "UT" else array


def as_row_selection(rows: object, n_rows: int) -> slice | np.ndarray:
    """Validate `rows` as a slice, a boolean mask or distinct indices."""
    if isinstance(rows, slice):
        return rows
    selection = as_array(rows, "rows")
    if selection.dtype == object:
        selection = np.array(selection.tolist())
    if not len(selection):
        return slice(0)
    if selection.dtype.kind not in "biu":
        raise InputTypeError(f"rows must be a slice, a mask or indices, not {selection.dtype}.")
    if selection.dtype != bool:
        is_selected = np.zeros(n_rows, bool)
        is_selected[selection] = True
        if np.count_nonzero(is_selected) < len(selection):
            raise InputValueError("rows selects a row twice, but a pair can have only one rating.")
    return selection


def is_missing(value: object) -> bool:
    """Whether `value` is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def as_floats(values: object, name: str, dtype: type = np.float64) -> np.ndarray:
    """Return a new float array, with NaN for missing values."""
    array = as_array(values, name)
    if array.dtype.kind not in "biufO":
        raise InputTypeError(f"The {name} must be numbers, not {array.dtype}.")
    if array.dtype == dtype == np.float32 and array.flags.c_contiguous:
        return copy_vector(array)
    with np.errstate(over="ignore"):
        try:
            return array.astype(dtype)
        except TypeError, ValueError:
            return np.array([_as_float(value, row, name) for row, value in enumerate(array)], dtype)


def _as_float(value: float | str, row: int, name: str) -> float:
    if is_missing(value) or (isinstance(value, str) and not value.strip()):
        return np.nan
    try:
        return float(value)
    except TypeError, ValueError:
        raise InputValueError(f"The {name} must be numbers, but row {row} has {value!r}.") from None
