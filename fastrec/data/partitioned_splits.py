"""Selection of test rows in partitions, each of which has all rows of its users."""

import numpy as np

from fastrec.data.splits import (
    SplitRule,
    check_dated_count,
    count_dated_rows,
    count_test_rows,
    select_after_cutoff,
)
from fastrec.data.times import MISSING_TIME, as_times
from fastrec.kernels.sharded.selection import find_order_statistic
from fastrec.parallel.shards import LocalShards, Shards
from fastrec.utils.typing import BoolArray, Int32Array, Int64Array


def flag_partitioned_test_rows(
    rule: SplitRule, users: Shards[Int32Array], times: Shards[Int64Array] | None, sizes: np.ndarray
) -> Shards[BoolArray]:
    """Return each partition's mask. With one partition, it is that of the local split."""
    n_dated = 0 if times is None else times.map(count_dated_rows).compute_sum()
    check_dated_count(n_dated, int(rule.by not in ("random", "user")))
    if rule.cutoff is not None and times is not None:
        extremes = np.concatenate(times.map(_find_extreme_times).collect())
        select_after_cutoff(extremes, rule.cutoff)  # raises if a set would be empty
        return times.map(np.greater_equal, as_times(rule.cutoff)[0])
    n_test = count_test_rows(rule.test_size, int(sizes.sum()))
    if rule.by == "time" and times is not None:
        check_dated_count(n_dated, n_test)
        quotas = _divide_latest_rows(times, int(sizes.sum()), n_test)
    else:
        quotas = np.diff(np.rint(np.cumsum(sizes) * (n_test / sizes.sum())), prepend=0)
    seeds = np.random.default_rng(rule.seed).integers(2**63, size=len(sizes)).tolist()
    rules = LocalShards(rule._replace(seed=seed) for seed in [rule.seed, *seeds[1:]])
    is_test = users.map(_flag_quota, times, rules, LocalShards(map(int, quotas)))
    rule.check_test_count(int(is_test.map(np.count_nonzero).compute_sum()))
    return is_test


def _flag_quota(
    users: Int32Array, times: Int64Array | None, rule: SplitRule, quota: int
) -> BoolArray:
    return rule.flag_quota(users - users.min(), times, quota)


def _find_extreme_times(times: Int64Array) -> Int64Array:
    last = times.max()
    return np.array([times.min(), times.min(where=times != MISSING_TIME, initial=last), last])


def _divide_latest_rows(times: Shards[Int64Array], n_rows: int, n_test: int) -> np.ndarray:
    """Return each partition's count of the `n_test` latest rows. Later partitions win ties."""
    cutoff = find_order_statistic(times, n_rows - n_test)
    n_later, n_tied = np.array(times.map(_count_from_cutoff, cutoff).collect()).T
    n_tied_after = np.cumsum(n_tied[::-1])[::-1] - n_tied
    return np.asarray(n_later + np.clip(n_test - n_later.sum() - n_tied_after, 0, n_tied))


def _count_from_cutoff(times: Int64Array, cutoff: int) -> tuple[int, int]:
    return int(np.count_nonzero(times > cutoff)), int(np.count_nonzero(times == cutoff))
