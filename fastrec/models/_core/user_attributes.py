"""User attributes as a fitted model stores them: integer codes, never the raw values."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from fastrec.data.attributes import is_present
from fastrec.errors import InputValueError

# A label or a numeric range that fewer users share could identify them, so it is not stored.
MIN_USERS_PER_LABEL = 5

# One int64 per user, by `AttributeEncoder.key`. 0 is a missing value or one that is not used.
type AttributeCodes = dict[str, np.ndarray]


class AttributeEncoder(Protocol):
    """Maps the values of one attribute column to int64 codes."""

    @property
    def column(self) -> str: ...

    @property
    def key(self) -> str:
        """Equal for encoders that give the same codes, such as those of two ensemble members."""

    @property
    def is_numeric(self) -> bool: ...

    def encode(self, values: np.ndarray) -> np.ndarray: ...


def encode_attributes(
    encoders: Iterable[AttributeEncoder], columns: dict[str, np.ndarray]
) -> AttributeCodes:
    return {encoder.key: encoder.encode(columns[encoder.column]) for encoder in encoders}


def update_attribute_codes(
    codes: AttributeCodes, encoders: Iterable[AttributeEncoder], columns: dict[str, np.ndarray]
) -> None:
    """Overwrite `codes` wherever `columns` has a value."""
    for encoder in encoders:
        values = columns.get(encoder.column)
        if values is None or not (has_value := is_present(values)).any():
            continue
        if encoder.is_numeric == (values.dtype == object):
            expected, actual = ("numbers", "text") if encoder.is_numeric else ("text", "numbers")
            raise InputValueError(
                f"The attribute {encoder.column!r} held {expected}, and is now {actual}"
            )
        codes[encoder.key][has_value] = encoder.encode(values[has_value])
