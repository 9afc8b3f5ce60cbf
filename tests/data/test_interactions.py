"""Interactions, and the splits by time that they share with ratings."""

import numpy as np
import pytest
import scipy.sparse

from fastrec import Interactions, Ratings

pytestmark = pytest.mark.filterwarnings("error")
USERS, ITEMS, TIMES = [1, 1, 1, 1, 2, 2, 3], [1, 2, 3, 4, 1, 2, 1], [40, 10, 30, 30, 20, 50, 60]


@pytest.fixture(params=[Interactions, Ratings])
def rows(request):
    return request.param(USERS, ITEMS, [1] * 7, TIMES)


def test_repeats_add_up_and_keep_their_latest_time():
    events = Interactions(["a", "b", "a", "a"], [1, 1, 2, 1], [2, 1, 1, 0.5], [9, 5, 1, 3])
    assert events.to_frame().astype({"time": int}).to_numpy().tolist() == [
        ["b", 1, 1, 5],
        ["a", 2, 1, 1],
        ["a", 1, 2.5, 9],
    ]
    assert events.to_sparse().toarray().tolist() == [[2.5, 1], [1, 0]]
    assert events.matrix_times.tolist() == [9, 1, 5]
    assert (
        repr(events)
        == "Interactions(3 interactions, 2 users, 2 items, weights 1 to 2.5, with times)"
    )


def test_weights_of_zero_are_dropped_and_negative_ones_refused():
    assert Interactions([1, 2], [7, 8], [0, 3]).item_ids.ids.tolist() == [8]
    with pytest.raises(ValueError, match="row 1 has -1"):
        Interactions([1, 2], [7, 8], [1, -1])
    with pytest.raises(ValueError, match="no interactions"):
        Interactions([1], [7], [0])
    with pytest.warns(UserWarning, match="1 row with an empty weight"):
        assert len(Interactions([1, 2], [7, 8], [None, 3])) == 1


def test_a_sparse_matrix_and_a_frame_give_the_same_rows():
    events = Interactions.from_sparse(scipy.sparse.coo_array(([1, 2, 4], ([0, 0, 3], [5, 5, 1]))))
    assert events.weights.tolist() == [3, 4]
    assert Interactions.from_frame(events.to_frame()).to_frame().equals(events.to_frame())


def test_a_subset_keeps_its_type_and_attributes(rows):
    subset = rows.with_attributes(items={"id": [1, 2], "year": [1990, 2000]})[:2]
    assert type(subset) is type(rows) and subset.item_attributes.column("year").tolist() == [
        1990,
        2000,
    ]


@pytest.mark.parametrize(
    ("size", "expected"), [(1, [0, 5]), (2, [0, 3, 5]), (5, [0, 2, 3, 5]), (0.5, [0, 3, 5])]
)
def test_a_split_by_last_takes_each_users_latest(rows, size, expected):
    train, test = rows.split(size, by="last")
    assert test.to_frame().equals(rows[expected].to_frame())
    assert train.n_users == 3 and len(train) + len(test) == 7


def test_a_cutoff_starts_the_test_rows(rows):
    train, test = rows.split(cutoff="1970-01-01T00:00:40")
    assert (train.times.max(), test.times.min()) == (30, 40)
    with pytest.raises(ValueError, match="cutoff must be after 1970-01-01T00:00:10"):
        rows.split(cutoff="2024-01-31")
    with pytest.raises(ValueError, match="omit test_size"):
        rows.split(0.2, cutoff=40)


def test_rolling_folds_train_on_all_earlier_rows():
    times = np.random.default_rng(0).permutation(40)
    folds = Interactions(range(40), range(40), times=times).folds(3, by="time")
    assert [(sorted(train.times), sorted(test.times)) for train, test in folds] == [
        ([*range(stop)], [*range(stop, stop + 10)]) for stop in (10, 20, 30)
    ]


def test_splits_by_time_need_times():
    events = Interactions(USERS, ITEMS)
    for split in (
        lambda: events.split(1, by="last"),
        lambda: events.split(cutoff=5),
        lambda: events.folds(2, by="time"),
    ):
        with pytest.raises(ValueError, match="needs rows with times"):
            split()
