"""The rating scale: validation of a given one, and detection of values that lie off it."""

import numpy as np

from fastrec.data.arrays import as_floats
from fastrec.data.ids import is_single_id
from fastrec.errors import InputValueError
from fastrec.kernels.ranges import summarize_range
from fastrec.utils.text import format_count
from fastrec.utils.typing import BoolArray, Column, FloatArray, Int64Array

type Scale = tuple[float, float]

_SAMPLE_SIZE = 1 << 16
_MIN_RATINGS = 5  # fewer do not show a scale
_MAX_CODES = 3  # distinct values that can be "unrated" codes, however frequent they are
_RARE_FRACTION = 0.05
_FAR_GAP = 4  # in multiples of the scale's extent
_MAX_STARS = 10


def as_scale(rating_scale: Column[float] | None, values: FloatArray) -> Scale | None:
    """Validate that `rating_scale` contains `values`; if it is None, that they share one scale."""
    if rating_scale is None:
        _check_single_scale(values)
        return None
    bounds = as_floats(rating_scale, "bounds of rating_scale")
    if len(bounds) != 2 or not np.isfinite(bounds).all() or bounds[0] > bounds[1]:
        raise InputValueError(f"The rating scale must be (lowest, highest), not {rating_scale!r}.")
    (low, high), values = bounds.tolist(), summarize_range(values)
    if values.min() < np.float32(low) or values.max() > np.float32(high):
        raise InputValueError(
            f"The ratings run from {values.min():g} to {values.max():g}, outside the rating scale "
            f"of {low:g} to {high:g}. To skip values, use `missing_values` (--missing-values)."
        )
    return low, high


def compute_like_threshold(scale: Scale) -> float:
    """Return the lowest rating that counts as liked: 4 on a scale of 1 to 5."""
    return scale[0] + 0.75 * (scale[1] - scale[0])


def match_missing_values(values: FloatArray, missing_values: float | Column[float]) -> BoolArray:
    """Return the mask of the float32 `values` that `missing_values`, a number or a list, names."""
    listed = [missing_values] if is_single_id(missing_values) else missing_values
    return np.isin(values, as_floats(listed, "missing_values", np.float32))


def _check_single_scale(values: FloatArray) -> None:
    """Raise if some of the finite `values` are clearly off the scale of the rest."""
    if len(values) > 2 * _SAMPLE_SIZE:  # only suspicious data pays for a full sort
        extremes = summarize_range(values)
        sample = np.r_[values[:: len(values) // _SAMPLE_SIZE], extremes.min(), extremes.max()]
        if not _flag_off_scale(*np.unique(sample, return_counts=True)).any():
            return
    check_levels(*np.unique(values, return_counts=True))


def check_levels(levels: FloatArray, counts: Int64Array) -> None:
    """Raise if some of the ascending distinct ratings are clearly off the scale of the rest."""
    if counts.sum() > _MIN_RATINGS and (is_off := _flag_off_scale(levels, counts)).any():
        low, high = levels[~is_off][[0, -1]]
        scale = f"the scale of the other {counts[~is_off].sum():,}, {low:g} to {high:g}"
        raise _build_error(levels[is_off], counts[is_off], scale)


def check_near_scale(values: FloatArray, scale: Scale) -> None:
    """Raise if some of `values` are clearly off a model's `scale`."""
    low, high = scale
    margin = max(max(high, 0) - min(low, 0), 5)  # a few ratings may show only a part of 1 to 5
    is_off = (values >= high + margin) | (values < (0 if low >= 0 else low - margin))
    if low > 0 and np.count_nonzero(values == 0) >= 3:
        is_off |= values == 0
    if is_off.any():
        levels, counts = np.unique(values[is_off], return_counts=True)
        raise _build_error(levels, counts, f"the model's scale, {low:g} to {high:g}")


def _build_error(levels: FloatArray, counts: Int64Array, scale: str) -> InputValueError:
    shown = np.sort(np.argsort(-counts, kind="stable")[:5])
    texts = [str(level).removesuffix(".0") for level in levels[shown]]
    pairs = zip(texts, counts[shown], strict=True)
    listed = [f"{text} ({format_count(count, 'row')})" for text, count in pairs]
    return InputValueError(
        f"Found {format_count(counts.sum(), 'rating')} off {scale}: {', '.join(listed)}"
        f"{', ...' * (len(levels) > len(shown))}. To skip those rows, pass "
        f"missing_values=[{', '.join(texts)}] (--missing-values). If they are real ratings, pass "
        "rating_scale=(LOW, HIGH) (--rating-scale)."
    )


def _flag_off_scale(levels: FloatArray, counts: Int64Array) -> BoolArray:
    """Return a mask over the ascending distinct `levels`, which occur `counts` times."""
    levels = levels.astype(np.float64)
    stop = len(levels) - _count_high_outliers(levels, counts)
    start = _count_high_outliers(-levels[:stop][::-1], counts[:stop][::-1])
    start += _count_low_codes(levels[start:stop], counts[start:stop])
    is_off = np.ones(len(levels), bool)
    is_off[start:stop] = False
    return is_off


def _count_high_outliers(levels: FloatArray, counts: Int64Array) -> int:
    """Count the levels above the lowest gap that is at least as wide as the scale below it.

    Extents include 0, since ratings that crowd at one end of a scale leave gaps within it.
    """
    n_below, n_levels = np.cumsum(counts)[:-1], np.arange(1, len(levels))
    extents, gaps = np.maximum(levels[:-1], 0) - min(levels[0], 0), np.diff(levels)
    is_rare = n_below >= (1 - _RARE_FRACTION) * counts.sum()
    is_near = (gaps >= extents) & is_rare & (n_levels >= 3) & (levels[1:] > 5)
    is_minority = (2 * n_below >= counts.sum()) | (len(levels) - n_levels <= _MAX_CODES)
    is_wide = gaps >= _FAR_GAP * extents
    is_far = is_wide & is_minority & (n_levels >= 2) & (levels[1:] > _MAX_STARS)
    # Counts, such as plays, have a tail with gaps of any width. A scale has an upper bound.
    means = np.cumsum(levels * counts)[:-1] / n_below
    is_bounded = (extents <= _MAX_STARS) | (levels[:-1] - means <= 0.7 * extents)
    is_cut = (is_near | is_far) & is_bounded & (n_below >= _MIN_RATINGS)
    return len(levels) - 1 - int(is_cut.argmax()) if is_cut.any() else 0


def _count_low_codes(levels: FloatArray, counts: Int64Array) -> int:
    """Count the lowest levels that are codes: a spike of 0, and negatives apart from the scale."""
    n_negative = int(np.count_nonzero(levels < 0))
    codes, scale, scale_counts = levels[:n_negative], levels[n_negative:], counts[n_negative:]
    if n_negative > _MAX_CODES or (codes % 1).any() or len(scale) < 4:
        return 0
    if _has_spike_at_zero(scale, scale_counts):
        return n_negative + 1
    if not n_negative or scale_counts.sum() < 2 * _MIN_RATINGS:
        return 0
    is_detached = scale[0] - codes[-1] > 1.5 * np.diff(scale).min() or scale[-1] >= -10 * codes[0]
    # A small sample of a scale such as -10 to 10 may have only a few negative ratings.
    is_certain = codes[0] == -1 or counts[:n_negative].min() >= 3 or scale_counts.sum() >= 100
    is_code = (is_detached and is_certain) or _has_spike_at_zero(levels - codes[0], counts)
    return n_negative if is_code else 0


def _has_spike_at_zero(levels: FloatArray, counts: Int64Array) -> bool:
    """Whether 0 is far more frequent than the ratings in the scale's lowest fifth."""
    is_low = levels[1:] <= 1.001 * max(levels[-1] / 5, np.diff(levels[1:]).min())
    n_low, n_zeros = counts[1:][is_low].sum(), counts[0] * (levels[0] == 0)
    if levels[-1] > _MAX_STARS + 1:  # on a slider, such as 0 to 100, the end is a common answer
        return bool(n_zeros >= 20 and not n_low)
    spike_ratio = 4 if n_zeros == counts.max() else 10
    return bool(n_zeros >= max(spike_ratio * (n_low + 1), 10) and 4 * n_low < counts[1:].sum())
