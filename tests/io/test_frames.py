from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastrec.data import MISSING_TIME, Ratings
from fastrec.io.reading import as_ratings, read_attributes, read_pairs, read_ratings

COLUMNS = {
    "movieId": [2**60 + 1, 5],
    "note": ["a", "b"],
    "Rating": [4.5, 0.0],
    "userId": ["12", "007"],
    "timestamp": [datetime(2024, 1, 31, tzinfo=UTC), None],
}


@pytest.fixture(params=["dict", "pandas", "polars", "lazy polars", "arrow", "parquet"])
def make_frame(request, tmp_path):
    def parquet(columns):
        pq.write_table(pa.table(columns), tmp_path / "it's [a] table*")
        return tmp_path / "it's [a] table*"

    makers = {"dict": dict, "pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
    return {**makers, "lazy polars": pl.LazyFrame, "parquet": parquet}[request.param]


def test_ratings_and_pairs(make_frame):
    ratings = as_ratings(make_frame(COLUMNS))
    assert ratings.values.tolist() == [4.5, 0]
    for table in (ratings, read_pairs(make_frame(COLUMNS))):
        assert (table.users.tolist(), table.items.tolist()) == (["12", "007"], [2**60 + 1, 5])
        assert table.times.tolist() == [1_706_659_200, MISSING_TIME]


def test_id_types_convert(make_frame):
    pairs = read_pairs(make_frame(COLUMNS), (int, str))
    assert (pairs.users.tolist(), pairs.items.tolist()) == ([12, 7], [str(2**60 + 1), "5"])
    with pytest.raises(ValueError, match="row 2: the user ids must be integers"):
        read_pairs(make_frame({"user": ["1", "1", "x"], "item": [1, 2, 3]}), int)


@pytest.mark.parametrize("values", [[4.5, None], ["4,5", None], [Decimal("4.5"), None]])
def test_an_empty_rating_is_skipped(make_frame, values):
    with pytest.warns(UserWarning, match="Skipped 1 row"):
        assert as_ratings(make_frame(COLUMNS | {"Rating": values})).values.tolist() == [4.5]


@pytest.mark.parametrize("users", [[1, None], ["a", None]])
def test_a_missing_id_is_refused(make_frame, users):
    with pytest.raises(ValueError, match="user id in row 1 is missing"):
        as_ratings(make_frame(COLUMNS | {"userId": users}))


def test_attributes(make_frame):
    table = read_attributes(make_frame({"id": ["b", "a"], "age": [None, 3], "job": ["x", None]}))
    assert table.ids.ids.tolist() == ["a", "b"]
    np.testing.assert_array_equal(table.column("age"), [3, np.nan])
    assert table.column("job").tolist() == [None, "x"]


def test_pandas_indexes_and_unnamed_columns():
    indexed = pd.DataFrame(COLUMNS).set_index(["userId", "movieId"])
    assert Ratings.from_frame(indexed).users.tolist() == ["12", "007"]
    unnamed = pd.DataFrame([(1, 2, 3)])
    assert Ratings.from_frame(unnamed).users.tolist() == [1]
    assert Ratings.from_frame(unnamed, "item,user,rating").users.tolist() == [2]


def test_what_is_no_table_is_refused():
    with pytest.raises(TypeError, match="not int"):
        as_ratings(3)


def test_a_directory_of_parquet_parts_is_read_in_order(tmp_path):
    for part in (2, 10, 1):
        columns = {"user": [f"u{part}"], "item": [part], "rating": [part / 2]}
        pd.DataFrame(columns).to_parquet(tmp_path / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    ratings = read_ratings(tmp_path)
    assert (ratings.users.tolist(), ratings.values.tolist()) == (["u1", "u2", "u10"], [0.5, 1, 5])
