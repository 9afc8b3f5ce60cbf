"""Attributes as features of the prior."""

from collections import Counter
from dataclasses import replace

import numpy as np

from fastrec.errors import InputValueError
from fastrec.models._core.schema import define_record
from fastrec.models._core.training import Columns
from fastrec.models._core.user_attributes import (
    AttributeCodes,
    encode_attributes,
    update_attribute_codes,
)
from fastrec.utils.typing import Float64Array, Int32Array
from fastrec.utils.validation import check_array

_MAX_LABELS = 64  # the bits of a code
_MAX_DISTINCT_NUMBERS = 32
_N_QUANTILES = 12


@define_record("attribute_encoding")
class AttributeEncoding:
    """One attribute as features. A missing value gives zeros.

    Text gives a 0/1 feature for each frequent label, with "|" between several; its code is their
    bit mask. A number gives one for each bucket between `thresholds`, and the bucket's rank for
    the trend; its code is that rank, from 1.
    """

    column: str
    labels: list[str]
    thresholds: Float64Array

    @property
    def key(self) -> str:
        return f"prior:{self.column}"

    @property
    def is_numeric(self) -> bool:
        return len(self.thresholds) > 0

    @property
    def width(self) -> int:
        return len(self.thresholds) + 2 if self.is_numeric else len(self.labels)

    def encode(self, values: np.ndarray) -> np.ndarray:
        if self.is_numeric:
            ranks = self.thresholds.searchsorted(values, "right") + 1
            return np.asarray(ranks * np.isfinite(values))
        bits = {label: 1 << index for index, label in enumerate(self.labels)}
        masks = (sum(bits.get(label, 0) for label in _split_labels(text)) for text in values)
        return np.fromiter(masks, np.uint64, len(values)).view(np.int64)

    def expand_codes(self, codes: np.ndarray) -> np.ndarray:
        """Return the float32 features, one row per code."""
        if not self.is_numeric:
            return np.asarray(codes[:, None] >> np.arange(self.width) & 1, np.float32)
        features = (codes[:, None] == np.arange(1, self.width + 1)).astype(np.float32)
        features[:, -1] = (4 * (codes - 1) / len(self.thresholds) - 2) * (codes > 0)
        return np.asarray(features)


@define_record("encoded_attributes")
class EncodedAttributes:
    """The attributes of the users or of the items, with a code for each row."""

    encodings: list[AttributeEncoding]
    codes: AttributeCodes

    @classmethod
    def fit(cls, attributes: Columns, rows: np.ndarray, min_count: int) -> EncodedAttributes:
        """Encode each attribute by the labels or buckets that `min_count` of `rows` share."""
        encodings = [
            AttributeEncoding(name, _select_labels(values[rows], min_count), np.empty(0))
            if values.dtype == object
            else AttributeEncoding(name, [], _select_thresholds(values[rows], min_count))
            for name, values in attributes.items()
        ]
        encodings = [encoding for encoding in encodings if encoding.width]
        return cls(encodings, encode_attributes(encodings, attributes))

    def add_labels(self, attributes: Columns, min_count: int) -> EncodedAttributes:
        """Append the frequent labels of `attributes`. The existing codes stay valid."""
        encodings = [*self.encodings]
        for index, encoding in enumerate(encodings):
            values = attributes.get(encoding.column)
            if values is not None and values.dtype == object and not encoding.is_numeric:
                labels = dict.fromkeys([*encoding.labels, *_select_labels(values, min_count)])
                encodings[index] = replace(encoding, labels=[*labels][:_MAX_LABELS])
        return replace(self, encodings=encodings)

    def take_rows(self, rows: Int32Array, attributes: Columns) -> EncodedAttributes:
        """Return the codes of `rows`, overwritten wherever `attributes` has a value."""
        used = [encoding.column for encoding in self.encodings]
        if used and attributes and attributes.keys().isdisjoint(used):
            raise InputValueError(
                f"The attributes {[*attributes]} include none of the model's, {used}"
            )
        codes = {key: column[rows] for key, column in self.codes.items()}
        update_attribute_codes(codes, self.encodings, attributes)
        return EncodedAttributes(self.encodings, codes)

    def build_features(self, n_rows: int) -> np.ndarray:
        """Return a constant column, and then each attribute's features."""
        blocks = [encoding.expand_codes(self.codes[encoding.key]) for encoding in self.encodings]
        return np.hstack([np.ones((n_rows, 1), np.float32), *blocks])

    def check_arrays(self, n_rows: int) -> None:
        for encoding in self.encodings:
            check_array("thresholds", encoding.thresholds, np.float64, None)
            check_array("codes", self.codes[encoding.key], np.int64, n_rows)


def _split_labels(text: str | None) -> set[str]:
    return set(text.split("|")) if text else set()


def _select_labels(values: np.ndarray, min_count: int) -> list[str]:
    counts = Counter(label for text in values for label in _split_labels(text))
    frequent = sorted(counts, key=lambda label: (-counts[label], label))[:_MAX_LABELS]
    return [label for label in frequent if counts[label] >= min_count]


def _select_thresholds(values: np.ndarray, min_count: int) -> np.ndarray:
    """Thresholds lie between two values, so that none is a row's own value."""
    ordered = np.sort(values[np.isfinite(values)])
    edges = np.unique(ordered)
    if len(edges) > _MAX_DISTINCT_NUMBERS:
        edges = np.quantile(ordered, np.arange(_N_QUANTILES) / _N_QUANTILES)
    starts = [0]
    for start in ordered.searchsorted(edges).tolist():
        if starts[-1] + min_count <= start <= len(ordered) - min_count:
            starts.append(start)
    return np.array([ordered[start - 1] / 2 + ordered[start] / 2 for start in starts[1:]], float)
