"""From stored weights and times to the values that the models use."""

from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastrec.errors import InputValueError
from fastrec.kernels.sharded.selection import find_order_statistic
from fastrec.kernels.sharded.sparse import ShardedCsr
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.schema import define_record
from fastrec.models._core.training import TrainingSet
from fastrec.utils.typing import Int64Array
from fastrec.utils.validation import check_choice, check_positive

WEIGHTINGS = ("log", "binary", "linear", "rating")
_RATING_SLOPE = 0.3
_converted: WeakKeyDictionary[Csr, dict[tuple[str, float], np.ndarray]] = WeakKeyDictionary()


@define_record("history_weighting")
class Weighting:
    """Converts stored values by `method`. An event's value halves every `half_life` later ones.

    `unit` is the median weight for "log", and the ratings' standard deviation for "rating".
    """

    method: str
    unit: float
    half_life: float | None

    @classmethod
    def fit(
        cls, training: TrainingSet[Any], method: str, half_life: float | None = None
    ) -> Weighting:
        if half_life is not None:
            half_life = check_positive("half_life", half_life)
            require_times(training, "half_life")
        if check_choice("weighting", method, WEIGHTINGS) == "rating":
            if not training.is_explicit:
                raise InputValueError('weighting="rating" needs Ratings, not Interactions')
            return cls(method, training.std, half_life)
        if training.is_explicit or method == "binary":
            return cls("binary", 1, half_life)
        return cls(method, _compute_median(training.sharded), half_life)

    def convert_weights(self, matrix: Csr) -> Csr:
        if self.method == "binary":
            return matrix.fill_ones()
        if self.method == "linear":
            return matrix
        if self.method == "rating":
            slope = np.array(_RATING_SLOPE / self.unit)
            deviations = matrix.subtract_offsets(matrix.compute_row_means(), None, slope).values
            return matrix.replace_values(np.exp(deviations.clip(-1, 1)))
        scale = min(self.unit, 1)
        logarithms = np.log1p(np.divide(matrix.values, scale, dtype=np.float64))
        return matrix.replace_values((logarithms / np.log1p(self.unit / scale)).astype(np.float32))

    def build_queries(self, histories: Csr, times: Int64Array | None) -> Csr:
        converted = _converted.setdefault(histories, {})  # a blend's members mostly convert alike
        if (key := (self.method, self.unit)) not in converted:
            converted[key] = self.convert_weights(histories).values
        queries = histories.replace_values(converted[key])
        if self.half_life is None or times is None:
            return queries
        # The floor keeps products with item weights out of the slow subnormal range.
        decays = np.exp2(-np.minimum(count_later_events(histories, times) / self.half_life, 30))
        return queries.replace_values(queries.values * decays.astype(np.float32))

    def check_fields(self) -> None:
        check_choice("weighting", self.method, WEIGHTINGS)
        check_positive("unit", self.unit)
        check_positive("half_life", 1 if self.half_life is None else self.half_life)


def _compute_median(weights: ShardedCsr) -> float:
    values, ranks = (
        weights.blocks.map(attrgetter("values")),
        {(weights.nnz - 1) // 2, weights.nnz // 2},
    )
    return float(np.mean([find_order_statistic(values, rank) for rank in ranks]))


def require_times(training: TrainingSet, parameter: str) -> Int64Array:
    if training.times is None:
        raise InputValueError(f"{parameter} needs rows with times, but these have none")
    return training.times


def sort_entries(matrix: Csr, keys: np.ndarray) -> np.ndarray:
    """Return the order that sorts the entries of each row by `keys`."""
    return np.lexsort((keys, matrix.expand_row_indices()))


def count_later_events(matrix: Csr, times: Int64Array) -> Int64Array:
    """Return, for each entry, the number of entries in its row that have a later time."""
    order = sort_entries(matrix, times)
    is_boundary = np.ones(matrix.nnz + 1, bool)  # between runs of equal times
    is_boundary[1:-1] = times[order[1:]] != times[order[:-1]]
    is_boundary[matrix.indptr] = True
    bounds, ages = np.flatnonzero(is_boundary), np.empty(matrix.nnz, np.int64)
    ages[order] = np.repeat(matrix.indptr[1:], matrix.counts) - np.repeat(
        bounds[1:], np.diff(bounds)
    )
    return ages
