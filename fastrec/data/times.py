"""Conversion of times to epoch seconds."""

import math
from datetime import UTC, date, datetime
from functools import cache
from typing import cast

import numpy as np

from fastrec.data.arrays import NUMBER_TYPES, as_array, is_missing
from fastrec.errors import InputTypeError, InputValueError
from fastrec.utils.typing import Int64Array

SECONDS_PER_DAY = 86_400
MISSING_TIME = int(np.iinfo(np.int64).min)
# As seconds this is the year 5138; as milliseconds, 1973.
_MAX_EPOCH_SECONDS = 10**11


def as_times(values: object) -> Int64Array:
    """Return a new int64 array of epoch seconds, with `MISSING_TIME` for None, NaN and NaT.

    `values` is one time or a sequence: epoch numbers, datetime64, datetime, date or ISO 8601 text.
    A time without a zone is UTC. One time gives an array of length 1.
    """
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        values = [values]
    elif getattr(values, "ndim", None) == 0:
        values = np.asanyarray(values).reshape(1)
    array = as_array(values, "times")
    if array.dtype.kind == "M":
        return array.astype("datetime64[s]").view(np.int64)
    if array.dtype.kind == "i":
        times = array.astype(np.int64)
    elif array.dtype.kind in "uf" and not (np.abs(array) >= 2.0**63).any():
        floored = np.where(np.isnan(array), MISSING_TIME, np.floor(array.astype(np.float64)))
        times = floored.astype(np.int64)
    else:
        times = np.fromiter(map(cache(convert_time), array), np.int64, len(array))
    return _scale_to_seconds(times)


def _scale_to_seconds(times: Int64Array) -> Int64Array:
    """Convert a column of epoch milli-, micro- or nanoseconds to seconds, in place."""
    is_known = (times != MISSING_TIME) & (times != 0)  # 0 fits any unit
    while is_known.any() and not (is_known & (times < _MAX_EPOCH_SECONDS)).any():
        np.floor_divide(times, 1000, out=times, where=is_known)
    return times


def convert_time(value: object) -> int:
    if is_missing(value):
        return MISSING_TIME
    if isinstance(value, str):
        return _parse_time(value.strip())
    if isinstance(value, np.datetime64):
        return int(value.astype("datetime64[s]").astype(np.int64))
    if isinstance(value, datetime):
        return math.floor((value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp())
    if isinstance(value, date):
        return convert_time(datetime(value.year, value.month, value.day))
    if isinstance(value, bool | np.bool_ | np.timedelta64) or not isinstance(value, NUMBER_TYPES):
        raise InputTypeError(f"A time must be epoch seconds or a date, not {type(value).__name__}.")
    if not MISSING_TIME <= (number := cast(float, value)) < 2**63:
        raise InputValueError(f"The time {value} is out of range for int64 epoch seconds.")
    return math.floor(number)


def _parse_time(text: str) -> int:
    if not text:
        return MISSING_TIME
    try:
        if text.removeprefix("-").replace(".", "", 1).isdecimal():
            return convert_time(float(text))
        return convert_time(datetime.fromisoformat(text))
    except ValueError:
        expected = "epoch seconds or an ISO date such as 2024-01-31"
        raise InputValueError(f"A time must be {expected}, not {text!r}.") from None
