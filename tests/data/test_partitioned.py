"""Splits of partitioned data."""

import numpy as np
import pytest
from partitions import assert_same_rows, collect_table, partition_table

import fastrec

RATINGS = fastrec.generate_ratings(200, 300, 3000, with_times=True)


@pytest.mark.parametrize(
    "options",
    [{"test_size": 2, "by": "last"}, {"test_size": 0.3, "by": "last"}, {"cutoff": "2005-12-25"}],
)
def test_deterministic_splits_equal_the_local_ones(options):
    for actual, expected in zip(
        partition_table(RATINGS, 7).split(**options), RATINGS.split(**options), strict=True
    ):
        assert_same_rows(actual, expected)


@pytest.mark.parametrize("by", ["random", "user"])
def test_one_partition_samples_as_the_local_split_does(by):
    assert_same_rows(partition_table(RATINGS, 1).split(0.2, 5, by)[1], RATINGS.split(0.2, 5, by)[1])


@pytest.mark.parametrize("by", ["random", "user", "time"])
@pytest.mark.parametrize("size", [1, 700])
def test_a_split_divides_the_rows(by, size):
    train, test = map(collect_table, partition_table(RATINGS, 5).split(size, by=by))
    assert_same_rows(partition_table(fastrec.Ratings.concat([train, test])), RATINGS)
    assert len(test) == pytest.approx(size, abs=30 * (by == "user"))
    assert by != "time" or train.times.max() <= test.times.min()
    assert by != "user" or train.n_users == RATINGS.n_users


def test_a_split_by_time_is_exact_among_ties():
    tied = fastrec.Ratings(RATINGS.users, RATINGS.items, RATINGS.values, np.full(3000, 10**9))
    assert len(partition_table(tied, 5).split(1234, by="time")[1]) == 1234


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_size": 3000}, "count below"),
        ({"by": "last"}, "times"),
        ({"cutoff": "2001-01-01"}, "times"),
    ],
)
def test_invalid_splits(options, message):
    with pytest.raises(ValueError, match=message):
        partition_table(fastrec.generate_ratings(200, 300, 3000)).split(**options)


def test_a_cutoff_must_leave_rows_on_both_sides():
    with pytest.raises(ValueError, match="cutoff must be after 2000"):
        partition_table(RATINGS).split(cutoff="2020-01-01")
