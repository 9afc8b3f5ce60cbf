"""Selection of the rows that are held out for testing."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import NamedTuple, overload

import numpy as np

from fastrec.data.times import MISSING_TIME, as_times
from fastrec.errors import ArgumentValueError, InputTypeError, InputValueError
from fastrec.utils.typing import BoolArray, Int32Array, Int64Array, RandomStateLike, Time
from fastrec.utils.validation import as_seed, check_choice, check_integer


class SplitRule(NamedTuple):
    """The arguments of `Feedback.split`. `by` is "cutoff" if that is given."""

    by: str
    test_size: float = 0
    seed: int | None = 0
    cutoff: Time | None = None

    def flag_test_rows(self, users: Int32Array, times: Int64Array | None) -> BoolArray:
        if self.cutoff is not None:
            return select_after_cutoff(times, self.cutoff)
        if self.by == "last":
            times = require_times(times, 1)
        n_test = count_test_rows(self.test_size, len(users))
        if self.by == "time":
            require_times(times, n_test)
        is_test = self.flag_quota(users, times, n_test)
        self.check_test_count(int(np.count_nonzero(is_test)))
        return is_test

    def flag_quota(self, users: Int32Array, times: Int64Array | None, n_test: int) -> BoolArray:
        """Flag about `n_test` rows; or for "last", `test_size` of each user's. None may qualify."""
        generator, is_test = np.random.default_rng(self.seed), np.zeros(len(users), bool)
        if self.by == "last":
            return _select_last_per_user(users, require_times(times, 0), self.test_size)
        if self.by == "random":
            is_test[generator.choice(len(users), n_test, replace=False, shuffle=False)] = True
        elif n_test and self.by == "user":
            is_test[_sample_per_user(users, n_test, generator)] = True
        elif n_test:
            is_test[_find_latest_rows(require_times(times, 0), n_test)] = True
        return is_test

    def check_test_count(self, n_test: int) -> None:
        if not n_test and self.by == "user":
            raise InputValueError("A split by user needs a user with at least 2 rows.")
        if not n_test:
            raise InputValueError(
                f"No user has enough rows with times for test_size={self.test_size}."
            )


def select_after_cutoff(times: Int64Array | None, cutoff: Time) -> BoolArray:
    times, (seconds, *others) = require_times(times, 1), as_times(cutoff)
    is_test: BoolArray = times >= seconds
    if others or is_test.all() or not is_test.any():
        first, last = np.array([times[times != MISSING_TIME].min(), times.max()], "datetime64[s]")
        raise InputValueError(f"cutoff must be after {first} and not after {last}, not {cutoff!r}.")
    return is_test


def assign_folds(
    n_rows: int, times: Int64Array | None, n: int, seed: RandomStateLike, by: str
) -> np.ndarray:
    """Return each row's test fold, or -1 for a row that is never tested."""
    is_rolling = check_choice("fold split", by, ("random", "time")) == "time"
    n = check_integer("The number of folds", n, 2, n_rows - is_rolling)
    folds = np.tile(np.arange(n, dtype=np.min_scalar_type(-n)), n_rows // n + 1)[:n_rows]
    if is_rolling:
        order = np.argsort(require_times(times, n_rows - n_rows // (n + 1)), kind="stable")
        folds[order] = np.arange(n_rows) * (n + 1) // n_rows - 1
    else:
        np.random.default_rng(as_seed(seed)).shuffle(folds)
    return folds


class Folds[T](Sequence[tuple[T, T]]):
    """The (train, test) pairs of a k-fold split. Each pair is built on access."""

    def __init__(self, take: Callable[[BoolArray], T], folds: np.ndarray, is_rolling: bool) -> None:
        self._take, self._folds, self._is_rolling = take, folds, is_rolling
        self._n = int(folds.max()) + 1

    def __len__(self) -> int:
        return self._n

    @overload
    def __getitem__(self, index: int) -> tuple[T, T]: ...
    @overload
    def __getitem__(self, index: slice) -> list[tuple[T, T]]: ...
    def __getitem__(self, index: int | slice) -> tuple[T, T] | list[tuple[T, T]]:
        if isinstance(index, slice):
            return [self[fold] for fold in range(self._n)[index]]
        is_test = self._folds == (fold := range(self._n)[index])
        return self._take(self._folds < fold if self._is_rolling else ~is_test), self._take(is_test)


def require_times(times: Int64Array | None, n_required: int) -> Int64Array:
    check_dated_count(-1 if times is None else count_dated_rows(times), n_required)
    assert times is not None
    return times


def count_dated_rows(times: Int64Array) -> int:
    return int(np.count_nonzero(times != MISSING_TIME))


def check_dated_count(n_dated: int, n_required: int) -> None:
    if n_dated < n_required:
        raise InputValueError(f"A split by time needs rows with times, at least {n_required:,}.")


def _select_last_per_user(users: Int32Array, times: Int64Array, test_size: float) -> BoolArray:
    counts = np.bincount(users)
    quotas = test_size if isinstance(test_size, Integral) else np.floor(counts * test_size + 0.5)
    starts = np.cumsum(counts) - np.minimum(quotas, counts - 1)
    is_test = np.empty(len(users), bool)
    is_test[np.lexsort((times, users))] = np.arange(len(users)) >= np.repeat(starts, counts)
    return np.asarray(is_test & (times != MISSING_TIME))


def count_test_rows(test_size: float, n_rows: int) -> int:
    if isinstance(test_size, bool) or not isinstance(test_size, Real):
        raise InputTypeError(f"test_size must be a fraction or a count, not {test_size!r}.")
    if n_rows < 2:
        raise InputValueError(f"A split needs at least 2 rows, not {n_rows}.")
    if isinstance(test_size, Integral) and 0 < test_size < n_rows:
        return int(test_size)
    if not 0 < test_size < 1:
        expected = f"a fraction between 0 and 1, or a count below {n_rows:,}"
        raise ArgumentValueError(f"test_size must be {expected}, not {test_size}.")
    return min(max(round(test_size * n_rows), 1), n_rows - 1)


def _sample_per_user(users: Int32Array, n_test: int, generator: np.random.Generator) -> np.ndarray:
    counts = np.bincount(users)
    # Stochastic rounding keeps the expected fraction, even if all users have few ratings.
    quotas = (counts * (n_test / len(users)) + generator.random(len(counts))).astype(np.int64)
    quotas = np.minimum(quotas, counts - 1)
    if not quotas.any():
        quotas[counts.argmax()] = counts.max() > 1
    # Sorting by (user, random rank) shuffles each user's rows.
    order = generator.permutation(len(users))
    keys = np.sort(users[order].astype(np.int64) << 32 | np.arange(len(users)))
    quota_ends = np.cumsum(counts) - counts + quotas
    return order.take(keys[np.arange(len(users)) < np.repeat(quota_ends, counts)] & 0xFFFFFFFF)


def _find_latest_rows(times: Int64Array, n_test: int) -> np.ndarray:
    cutoff = np.partition(times, -n_test)[-n_test]
    later, tied = np.flatnonzero(times > cutoff), np.flatnonzero(times == cutoff)
    return np.concatenate([later, tied[len(later) - n_test :]])
