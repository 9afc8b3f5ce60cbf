import pickle
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from fastrec.data import MISSING_TIME, Ratings, as_times, generate_ratings
from fastrec.errors import InputTypeError
from fastrec.io.reading import as_ratings

DAY = 1_706_659_200  # 2024-01-31


def list_rows(ratings):
    return list(zip(ratings.users, ratings.items, ratings.values, strict=True))


@pytest.fixture(scope="module")
def generated():
    return generate_ratings(200, 80, 3000, with_times=True)


def test_rows_keep_their_order_and_the_matrix_is_sorted():
    ratings = Ratings(["b", "a", "b"], [9, 9, 2], [0, 3.5, -1], times=[30, 10, 20])
    assert list_rows(ratings) == [("b", 9, 0), ("a", 9, 3.5), ("b", 2, -1)]
    assert ratings.rating_scale == (-1, 3.5)
    assert ratings.matrix.values.tolist() == [3.5, -1, 0]
    assert ratings.matrix_times.tolist() == [10, 20, 30]
    assert ratings.to_sparse().nnz == 3
    assert repr(ratings) == "Ratings(3 ratings, 2 users, 2 items, scale -1 to 3.5, with times)"
    assert list_rows(pickle.loads(pickle.dumps(ratings))) == list_rows(ratings)


@pytest.mark.filterwarnings("ignore:Dropped")
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1), st.booleans())
def test_a_repeated_pair_keeps_its_latest_rating(entries, has_times):
    users, items, times = zip(*entries, strict=True)
    ratings = Ratings(users, items, range(len(users)), times if has_times else None)
    order = sorted(range(len(users)), key=lambda row: times[row] * has_times)
    latest = {entries[row][:2]: row for row in order}
    assert list_rows(ratings) == [(*entries[row][:2], row) for row in sorted(latest.values())]
    assert sorted(ratings.matrix.values) == sorted(latest.values())


def test_one_warning_each_for_repeats_and_empty_ratings():
    with pytest.warns(UserWarning) as caught:
        ratings = Ratings([1, 1, 1, 2, 3], [1, 1, 1, 2, 3], [4, 5, None, np.nan, 1])
    assert [str(warning.message)[:17] for warning in caught] == [
        "Skipped 2 rows wi",
        "Dropped 1 earlier",
    ]
    assert {warning.filename for warning in caught} == {__file__}
    assert list_rows(ratings) == [(1, 1, 5), (3, 3, 1)]
    assert ratings.user_ids.ids.tolist() == [1, 3]


def test_inputs_are_copied():
    ids, values, times = np.array([1, 2]), np.array([3, 4], np.float32), np.array([5, 6])
    ratings = Ratings(ids, ids, values, times)
    ids[:] = values[:] = times[:] = 0
    ratings.to_sparse().data[:] = 0
    assert list_rows(ratings) == [(1, 1, 3), (2, 2, 4)]
    assert (ratings.times.tolist(), ratings.matrix.values.tolist()) == ([5, 6], [3, 4])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1, 2], [3]), "1 users, 2 items"),
        (([], [], []), "no ratings"),
        (([1], [1], [None]), "no ratings"),
        (([1], [1], [1e60]), "too large"),
        (([1], [1], ["good"]), "row 0 has 'good'"),
        (([1], [1], [6], None, (1, 5)), "outside the rating scale"),
        (([1], [1], [3], None, (5, 1)), "lowest, highest"),
        (([1], [1], [3], ["01/02/2024"]), "ISO date"),
    ],
)
def test_bad_input_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        Ratings(*arguments)


@pytest.mark.parametrize("sparse_format", ["coo", "csr", "csc", "lil"])
def test_a_stored_zero_is_a_rating(sparse_format):
    X = scipy.sparse.coo_array(([0, 2], ([1, 4], [3, 0])), shape=(6, 6)).asformat(sparse_format)
    assert sorted(list_rows(as_ratings(X))) == [(1, 3, 0), (4, 0, 2)]


def test_a_dense_array_raises():
    with pytest.raises(TypeError, match="dense"):
        as_ratings(np.ones((3, 3)))


@pytest.mark.parametrize("selection", [slice(1, 3), [1, -1], [False, True, True], range(1, 3)])
@pytest.mark.parametrize(("declared_scale", "scale"), [(None, (2, 3)), ((0, 9), (0, 9))])
def test_a_subset_has_its_own_ids_and_all_attributes(selection, declared_scale, scale):
    ratings = Ratings([1, 2, 3], list("abb"), [1, 2, 3], [7, 8, 9], declared_scale)
    subset = ratings.with_attributes(users={"id": [1, 2], "age": [30, 40]})[selection]
    assert list_rows(subset) == [(2, "b", 2), (3, "b", 3)]
    assert (subset.matrix.shape, subset.times.tolist()) == ((2, 1), [8, 9])
    assert subset.rating_scale == scale
    assert subset.user_attributes.column("age").tolist() == [30, 40]
    assert ratings.user_attributes is None


def test_a_row_cannot_be_taken_twice(generated):
    with pytest.raises(ValueError, match="twice"):
        generated.take([0, -len(generated)])


@pytest.mark.parametrize("by", ["random", "user", "time"])
def test_a_split_divides_the_rows(generated, by):
    train, test = generated.split(0.2, by=by)
    assert sorted(list_rows(train) + list_rows(test)) == sorted(list_rows(generated))
    assert len(test) == pytest.approx(600, abs=25 * (by == "user"))
    assert list_rows(generated.split(0.2, by=by)[1]) == list_rows(test)
    assert (list_rows(generated.split(0.2, 1, by)[1]) == list_rows(test)) == (by == "time")


def test_a_split_by_user_holds_out_a_fraction_of_each_user(generated):
    train, _ = generated.split(0.5, by="user")
    assert train.n_users == generated.n_users
    assert np.abs(train.matrix.counts - generated.matrix.counts / 2).max() <= 0.5


def test_a_split_by_time_tests_on_the_latest(generated):
    train, test = generated.split(100, by="time")
    assert len(test) == 100
    assert train.times.max() <= test.times.min()
    with pytest.raises(ValueError, match="times"):
        Ratings([1, 2], [1, 2], [1, 2]).split(by="time")


@pytest.mark.parametrize("options", [{"test_size": 0}, {"test_size": 1.0}, {"by": "users"}])
def test_a_bad_split_raises(generated, options):
    with pytest.raises(ValueError, match=r"test_size|Did you mean 'user'"):
        generated.split(**options)


def test_folds_test_every_row_once(generated):
    folds = generated.folds(7)
    assert len(folds) == 7
    assert sorted(row for _, test in folds for row in list_rows(test)) == sorted(
        list_rows(generated)
    )
    assert {len(test) for _, test in folds} == {428, 429}
    train, test = folds[-1]
    assert set(list_rows(train)) == set(list_rows(generated)) - set(list_rows(test))
    with pytest.raises(ValueError, match="folds"):
        generated.folds(1)


@pytest.mark.parametrize("create_rng", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(
    "sample",
    [
        lambda ratings, rng: ratings.split(0.2, rng)[1],
        lambda ratings, rng: ratings.split(0.2, rng, by="user")[1],
        lambda ratings, rng: ratings.folds(3, rng)[0][1],
        lambda _, rng: generate_ratings(20, 20, 100, random_state=rng),
    ],
    ids=["split", "split by user", "folds", "generate_ratings"],
)
def test_random_state_accepts_and_advances_a_generator(generated, sample, create_rng):
    rng = create_rng(1)
    first, second = list_rows(sample(generated, rng)), list_rows(sample(generated, rng))
    assert first == list_rows(sample(generated, create_rng(1)))
    assert first != second


def test_ratings_passed_as_a_column_raise_input_type_error(generated):
    with pytest.raises(InputTypeError, match="user ids must be a sequence, not Ratings"):
        Ratings(generated, [1], [1])


def test_a_frame_round_trips(generated):
    restored = Ratings.from_frame(generated.to_frame())
    assert list_rows(restored) == list_rows(generated)
    assert np.array_equal(restored.times, generated.times)


@pytest.mark.parametrize(
    "time",
    [
        *(DAY, DAY + 0.5, str(DAY), DAY * 1000, DAY * 10**9, np.datetime64("2024-01-31")),
        *("2024-01-31", "2024-01-31T00:00:00Z", "2024-01-31 02:00:00+02:00"),
        *(date(2024, 1, 31), datetime(2024, 1, 31), pd.Timestamp("2024-01-31")),
        datetime(2024, 1, 31, 1, tzinfo=timezone(timedelta(hours=1))),
    ],
)
def test_as_times_accepts_every_time_type(time):
    assert as_times(time).tolist() == [DAY]
    assert as_times([time, None]).tolist() == [DAY, MISSING_TIME]
    assert as_times(pd.Series([time, None])).tolist() == [DAY, MISSING_TIME]


def test_arrays_load_no_heavy_library_and_files_only_duckdb(write_file):
    loaded = "print({'duckdb', 'pandas', 'pyarrow'} & set(sys.modules))"
    script = (
        f"import sys; from fastrec import Ratings, read_ratings;"
        f"Ratings([1], ['a'], [3]); {loaded};"
        f"read_ratings(sys.argv[1]); {loaded}"
    )
    path = write_file("1,a,3.5,2024-01-31")
    output = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert output == "set()\n{'duckdb'}\n"


def test_concat_keeps_the_latest_rating_and_merges_attributes():
    old = fr.Ratings(["a", "a", "b"], [1, 2, 1], [1, 2, 3], times=[10**9] * 3)
    new = fr.Ratings(["a", "c", "b"], [1, 3, 1], [5, 4, 1], times=[10**9 + 1, 10**9, 10**9 - 1])
    old = old.with_attributes(users={"id": ["a", "b"], "age": [20, 30]})
    new = new.with_attributes(users={"id": ["b", "c"], "age": [31, 40]})
    joined = fr.Ratings.concat([old, new])
    rows = zip(joined.users.tolist(), joined.items.tolist(), joined.values.tolist(), strict=True)
    assert sorted(rows) == [("a", 1, 5), ("a", 2, 2), ("b", 1, 3), ("c", 3, 4)]
    assert joined.user_attributes.align_columns(joined.user_ids)["age"].tolist() == [20, 31, 40]
    for tables in [], [old, fr.Interactions(["a"], [1])], [old, fr.Ratings([1], [1], [1])]:
        with pytest.raises(fr.InputError):
            fr.Ratings.concat(tables)


def test_drop_users_removes_rows_ids_and_attributes():
    ratings = fr.Ratings([1, 1, 2, 3], [1, 2, 1, 3], [1, 2, 3, 4])
    ratings = ratings.with_attributes(users={"id": [1, 2, 3, 4], "age": [20, 30, 40, 50]})
    dropped = ratings.drop_users([1, 4, 99])
    assert (dropped.users.tolist(), dropped.values.tolist()) == ([2, 3], [3, 4])
    assert dropped.user_ids.ids.tolist() == dropped.user_attributes.ids.ids.tolist() == [2, 3]
    assert len(ratings) == 4
    with pytest.raises(fr.InputError):
        ratings.drop_users([1, 2, 3])
