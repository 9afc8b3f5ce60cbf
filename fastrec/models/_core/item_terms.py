"""Prediction terms that come from numeric item attributes."""

import numpy as np

from fastrec.errors import ArgumentValueError, InputValueError
from fastrec.models._core.training import TrainingSet
from fastrec.utils.typing import Float64Array, Int32Array
from fastrec.utils.validation import check_integer, check_number

type Bounds = tuple[float, float] | None


def _normalize_attribute(training: TrainingSet, name: str, bounds: Bounds) -> Float64Array:
    """Map `bounds` (by default the attribute's range) to [0, 1]. A missing value is NaN."""
    values = training.get_attribute("item", name)
    if values.dtype == object:
        raise InputValueError(f"The item attribute {name!r} holds text, but must be numeric")
    values = np.where(np.isfinite(values), values, np.nan)
    if np.isnan(values).all():
        raise InputValueError(f"The item attribute {name!r} is missing for every item")
    if bounds is not None and np.shape(bounds) != (2,):
        raise ArgumentValueError(f"score_scale must be (lowest, highest), not {bounds!r}")
    low, high = (np.nanmin(values), np.nanmax(values)) if bounds is None else bounds
    span = check_number("score_scale[1]", high, check_number("score_scale[0]", low)) - low
    return np.asarray((values - low) / span if span else values * 0 + 0.5)


def rescale_attribute(training: TrainingSet, name: str, bounds: Bounds) -> Float64Array:
    """Map an item attribute linearly from `bounds` to the rating scale."""
    low, high = training.scale
    return low + (high - low) * _normalize_attribute(training, name, bounds)


def assign_buckets(training: TrainingSet, name: str, n_buckets: int) -> Int32Array:
    """Return each item's equal-width bucket of an attribute, or `n_buckets` if it is missing."""
    n_buckets = check_integer("n_buckets", n_buckets, 1, 100_000)
    positions = _normalize_attribute(training, name, None) * n_buckets
    return np.asarray(np.nan_to_num(positions.clip(max=n_buckets - 1), nan=n_buckets), np.int32)
