"""Biases that depend on the time of a rating."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import TypeGuard

import numpy as np

from fastrec.data.times import MISSING_TIME, SECONDS_PER_DAY
from fastrec.kernels.products import subtract_by_group, sum_by_group
from fastrec.kernels.sharded.sparse import ShardedCsr, as_sharded
from fastrec.kernels.sparse.csr import Csr, compute_offsets, concatenate_ranges
from fastrec.models._core.schema import define_record
from fastrec.parallel.partition import partition_evenly
from fastrec.parallel.shards import LocalShards, Shards
from fastrec.utils.progress import track_progress
from fastrec.utils.typing import Float32Array, Int32Array, Int64Array
from fastrec.utils.validation import check_array, check_choice, check_integer
from fastrec.utils.warnings import warn_caller

_MAX_PERIODS = 2**32
_CHUNK_SIZE = 2**15
_MIN_PENALTY = 2.0
_N_ROUNDS = 4
_SCREENED_RATINGS, _MAX_SCREENED_PENALTY = 2**21, 200.0  # which is 0.5% of the noise variance
# The users' periods can be as many as the ratings, which no single process may hold.
_MAX_PARTITIONED_KEYS, _MAX_KEYS_PER_USER = 2**25, 32
# Name, owner, and length: in seconds, or else as a count of eras, which are equal slices of the
# training span, of which the first and the last extend beyond it.
_PERIODS = (
    ("era bias", "all", 0, 30),
    ("item bias in that era", "item", 0, 8),
    ("user bias that day", "user", SECONDS_PER_DAY, 0),
    ("user bias in those minutes", "user", 180, 0),
    ("user bias that second", "user", 1, 0),
)


@define_record("date_bias")
class DateBias:
    """A bias for each (owner, period) that had a rating; `keys` is sorted, and -1 is no date."""

    name: str
    owner: str
    origin: int
    period_seconds: int
    n_eras: int
    keys: Int64Array
    biases: Float32Array

    def compute_keys(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        periods = (times - self.origin) // self.period_seconds
        if self.n_eras:
            periods.clip(0, self.n_eras - 1, out=periods)
        is_undated = (times == MISSING_TIME) | (periods < 0) | (periods >= _MAX_PERIODS)
        if self.owner != "all":
            periods += (users if self.owner == "user" else items) * np.int64(_MAX_PERIODS)
        periods[is_undated] = -1
        return np.asarray(periods)

    def score(self, users: Int32Array, items: Int32Array, times: Int64Array) -> np.ndarray:
        keys = self.compute_keys(users, items, times)
        indices = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.asarray(self.biases[indices] * ((self.keys[indices] == keys) & (keys >= 0)))

    def select_users(self, users: np.ndarray) -> DateBias:
        """Return the biases of the user codes `users`, renumbered from 0. A code of -1 has none."""
        if self.owner != "user":
            return self
        first_keys = users * np.int64(_MAX_PERIODS)
        starts = self.keys.searchsorted(first_keys)
        counts = (self.keys.searchsorted(first_keys + _MAX_PERIODS) - starts) * (users >= 0)
        entries = concatenate_ranges(starts, compute_offsets(counts))
        shifts = np.repeat(np.arange(len(users)) * _MAX_PERIODS - first_keys, counts)
        keys = np.concatenate([[-1], self.keys[entries] + shifts])
        return replace(self, keys=keys, biases=self.biases[np.concatenate([[0], entries])])

    def check_arrays(self) -> None:
        check_choice("owner", self.owner, ("user", "item", "all"))
        check_integer("period_seconds", self.period_seconds, 1)
        n_keys = check_integer("len(keys)", len(self.keys), 1)
        check_array("keys", self.keys, np.int64, n_keys)
        check_array("biases", self.biases, np.float32, n_keys)


def has_dates(times: Shards[Int64Array] | None) -> TypeGuard[Shards[Int64Array]]:
    find_last = partial(np.max, initial=MISSING_TIME)
    return times is not None and max(times.map(find_last)) != MISSING_TIME


def fit_date_biases(
    residuals: ShardedCsr, times: Shards[Int64Array], penalty: float | None
) -> tuple[DateBias, ...]:
    """Fit `residuals` by coordinate descent. A `penalty` of None is estimated.

    In a joint fit the date biases would absorb signal from the factors, which would degrade
    predictions without a time.
    """
    firsts, lasts, has_time_of_day = zip(*times.map(_describe_times).collect(), strict=True)
    origin, last = min(firsts) // SECONDS_PER_DAY * SECONDS_PER_DAY, max(lasts)
    fitters, no_keys, no_biases = [], np.empty(0, np.int64), np.empty(0, np.float32)
    capacity = max(_MAX_PARTITIONED_KEYS, _MAX_KEYS_PER_USER * residuals.shape[0])
    for name, owner, seconds, n_eras in _PERIODS:
        if n_eras or seconds >= SECONDS_PER_DAY or any(has_time_of_day):
            length = seconds or (last - origin) // n_eras + 1
            template = DateBias(name, owner, origin, length, n_eras, no_keys, no_biases)
            if not n_eras and penalty is None and _is_negligible(template, residuals, times):
                continue
            fitters.append(_DateBiasFitter(template, residuals, times))
            if len(times) > 1 and not n_eras and (capacity := capacity - fitters[-1].n_keys) < 0:
                warn_caller(
                    f"Omitted the {name!r} and any shorter periods: its {fitters.pop().n_keys:,} "
                    "values are too many for a model of partitioned data"
                )
                break
    values = residuals.blocks.map(attrgetter("values"))
    del residuals
    with track_progress("Date biases", _N_ROUNDS * len(fitters)) as advance:
        for fitter in fitters * _N_ROUNDS:
            values = fitter.update_biases(values, penalty)
            advance(1)
    return tuple(f.collect_biases() for f in fitters if any(f.biases.map(np.any)))


def _is_negligible(template: DateBias, residuals: ShardedCsr, times: Shards[Int64Array]) -> bool:
    """Screen a user's bias on the first users of large data, where its keys take gigabytes."""
    if residuals.nnz <= 2 * _SCREENED_RATINGS:
        return False
    [penalty] = residuals.blocks.select_shards([0]).map(
        _estimate_on_sample, times.select_shards([0]), template
    )
    return penalty > _MAX_SCREENED_PENALTY


def _estimate_on_sample(block: Csr, times: Int64Array, template: DateBias) -> float:
    n_rows = min(np.ravel(block.indptr).searchsorted(_SCREENED_RATINGS), block.shape[0])
    sample = as_sharded(block.slice_rows(slice(0, n_rows)), None)
    fitter = _DateBiasFitter(template, sample, LocalShards([times[: sample.nnz]]))
    values: Shards[np.ndarray] = sample.blocks.map(attrgetter("values"))
    return fitter.estimate_penalty(values, fitter.sum_groups(values))


def _describe_times(times: Int64Array) -> tuple[int, int, bool]:
    """Return the first time, the last, and whether any has a time of day."""
    is_dated = times != MISSING_TIME
    spans = [slice(start, start + _CHUNK_SIZE) for start in range(0, len(times), _CHUNK_SIZE)]
    has_time_of_day = any((times[span][is_dated[span]] % SECONDS_PER_DAY).any() for span in spans)
    first, last = times.min(where=is_dated, initial=2**62), times.max(initial=MISSING_TIME)
    return int(first), int(last), has_time_of_day


def _group_ratings(
    matrix: Csr, times: np.ndarray, rows: slice, date: DateBias
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted keys, starting with -1 for no date, and each rating's index into them."""
    groups, keys, n_groups = np.empty(matrix.nnz, np.int32), [np.array([-1])], 1
    if date.n_eras:
        owners = np.arange(matrix.n_columns if date.owner == "item" else 1) * _MAX_PERIODS
        keys.append((owners[:, None] + np.arange(date.n_eras)).ravel())
    # Chunks of users fit the cache, and a user's keys cannot recur in another chunk.
    for first, stop in pairwise(partition_evenly(matrix.indptr, matrix.nnz // _CHUNK_SIZE + 1)):
        bounds = matrix.indptr[first : stop + 1]
        span, users = slice(bounds[0], bounds[-1]), np.arange(first, stop).repeat(np.diff(bounds))
        entry_keys = date.compute_keys(users + rows.start, matrix.indices[span], times[span])
        if date.n_eras:
            indices = 1 + entry_keys // _MAX_PERIODS * date.n_eras + entry_keys % _MAX_PERIODS
        else:
            distinct, indices = np.unique(entry_keys, return_inverse=True)
            keys.append(distinct[distinct >= 0])
            n_groups += len(keys[-1])
            indices += n_groups - len(distinct)
        groups[span] = np.where(entry_keys < 0, 0, indices)
    return np.concatenate(keys), groups


class _DateBiasFitter:
    """One `DateBias` during the fit. Users' groups stay in their shards; eras span all shards."""

    def __init__(self, template: DateBias, matrix: ShardedCsr, times: Shards[Int64Array]) -> None:
        grouping = matrix.blocks.map(_group_ratings, times, matrix.row_ranges, template)
        self.template, self.keys = template, grouping.select_field(0)
        self.groups, self.sizes = grouping.select_field(1), LocalShards(self.keys.map(len))
        self.counts = self._combine_shards(self.groups.map(_count_groups, self.sizes))
        self.biases = self.counts.map(np.zeros_like)
        self.n_keys = self.sizes.compute_sum()

    def _combine_shards[T](self, sums: Shards[T]) -> Shards[T]:
        return sums.combine_sums() if self.template.n_eras else sums

    def sum_groups(
        self, residuals: Shards[np.ndarray], is_squared: bool = False
    ) -> Shards[np.ndarray]:
        return self._combine_shards(residuals.map(_sum_groups, self.groups, self.sizes, is_squared))

    def estimate_penalty(self, residuals: Shards[np.ndarray], sums: Shards[np.ndarray]) -> float:
        terms = sums.map(_sum_variances, self.sum_groups(residuals, True), self.counts, self.biases)
        return _estimate_penalty(*terms.compute_sum())

    def update_biases(
        self, residuals: Shards[np.ndarray], penalty: float | None
    ) -> Shards[np.ndarray]:
        """Refit the biases, and return the new residuals."""
        sums = self.sum_groups(residuals)
        penalty = self.estimate_penalty(residuals, sums) if penalty is None else penalty
        results = sums.map(_refit_biases, self.counts, self.biases, penalty)
        self.biases = results.select_field(0)
        return residuals.map(subtract_by_group, self.groups, results.select_field(1))

    def collect_biases(self) -> DateBias:
        arrays = []
        for shards in self.keys.select_shards(range(len(self.biases))), self.biases:
            first, *others = shards  # each starts with the group of no date
            arrays.append(np.concatenate([first, *(a[1:] for a in others)]) if others else first)
        return replace(self.template, keys=arrays[0], biases=arrays[1])


def _count_groups(groups: np.ndarray, size: int) -> np.ndarray:
    return _sum_groups(np.ones(len(groups), np.float32), groups, size)


def _sum_groups(
    values: np.ndarray, groups: np.ndarray, size: int, is_squared: bool = False
) -> np.ndarray:
    sums = sum_by_group(groups, np.square(values) if is_squared else values, size).astype("f4")
    sums[0] = 0
    return sums


def _refit_biases(
    sums: np.ndarray, counts: np.ndarray, biases: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the new biases and their changes. `sums` are of residuals after the old `biases`."""
    refitted = (sums + counts * biases) / (counts.clip(1) + np.float32(penalty))
    return refitted, refitted - biases


def _sum_variances(
    sums: np.ndarray, squares: np.ndarray, counts: np.ndarray, biases: np.ndarray
) -> np.ndarray:
    """Return the arguments of `_estimate_penalty`, for the residuals before these `biases`."""
    totals = np.zeros(4)
    for start in range(0, len(sums), _CHUNK_SIZE):
        span = slice(start, start + _CHUNK_SIZE)
        count, bias = counts[span].astype(float), biases[span]
        total = sums[span] + count * bias
        square, size = squares[span] + bias * (sums[span] + total), count.clip(1)
        # Pairs are weighted by 1 / group size, so that a few large groups do not dominate.
        products = (np.square(total) - square) / size * (count > 1)
        totals += [terms.sum() for terms in (products, size - 1, square, count)]
    return totals


def _estimate_penalty(products: float, n_pairs: float, squares: float, count: float) -> float:
    """Estimate noise variance / bias variance from the covariance within groups."""
    if products <= 0 or not n_pairs:
        return np.inf
    return float(np.clip(squares / count * n_pairs / products - 1, _MIN_PENALTY, 1e30))
