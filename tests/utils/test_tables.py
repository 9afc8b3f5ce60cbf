"""Results as Polars frames and Arrow tables."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import fastrec as fr

INTEGER_IDS = [-(2**63), 2**53 + 1, 2**63 - 1]
TEXT_IDS = ["007", "", "é\0☃"]
RATINGS = fr.generate_ratings(60, 30, 600, with_times=True)
RESULTS = {
    "lists": lambda: fr.Baseline().fit(RATINGS).recommend([1, 2, 10**6], 4),
    "single list": lambda: fr.Baseline().fit(RATINGS).similar_users(1),
    "evaluation": lambda: fr.evaluate(fr.Baseline().fit(RATINGS), RATINGS),
    "binned": lambda: fr.evaluate(fr.Baseline().fit(RATINGS), RATINGS, by="item"),
    "bins": lambda: fr.evaluate(fr.Baseline().fit(RATINGS), RATINGS, by="item").bins,
    "folds": lambda: fr.cross_validate(fr.Baseline(), RATINGS, 2, k=3),
    "search": lambda: fr.grid_search(fr.ItemKNN(), {"n_neighbors": [1, 2]}, RATINGS, 2),
    "interactions": lambda: fr.Interactions(TEXT_IDS, INTEGER_IDS),
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_conversion_has_the_same_table(name):
    result = RESULTS[name]()
    expected = result.to_frame()
    expected = expected.reset_index() if expected.index.name else expected
    pd.testing.assert_frame_equal(result.to_arrow().to_pandas(), expected, check_exact=True)
    assert_frame_equal(result.to_polars(), pl.from_pandas(expected), check_exact=True)
    assert_frame_equal(pl.DataFrame(result), pl.from_arrow(pa.table(result)))


def test_a_missing_time_is_null():
    ratings = fr.Ratings([1, 2], [1, 1], [3, 4], ["2024-01-31", None])
    for times in ratings.to_arrow()["time"].to_pylist(), ratings.to_polars()["time"].to_list():
        assert [time and time.isoformat() for time in times] == ["2024-01-31T00:00:00", None]


@pytest.mark.parametrize(("users", "items"), [(INTEGER_IDS, TEXT_IDS), (TEXT_IDS, INTEGER_IDS)])
def test_ids_are_exact_and_empty_lists_keep_their_types(users, items):
    model = fr.Baseline().fit(fr.Ratings(users, items, [5, 3, 1]))
    lists = model.recommend(users, exclude_rated=False)
    for columns in lists.to_arrow().to_pydict(), lists.to_polars().to_dict(as_series=False):
        assert columns["user"] == [user for user in users for _ in items]
        assert columns["item"] == items * 3
    for full, empty in [
        (lists, model.recommend([])),
        (lists, model.recommend(users, deny=items)),
        (model.similar_items(items), model.similar_items([])),
        (model.similar_users(users), model.similar_users([])),
    ]:
        assert empty.to_arrow().equals(full.to_arrow().slice(0, 0))
        assert_frame_equal(empty.to_polars(), full.to_polars().clear())
        assert empty.to_frame().dtypes.equals(full.to_frame().dtypes)


def test_a_stream_of_many_batches_keeps_its_order():
    users = [f"u{index}" for index in range(120_000)]
    lists = fr.Baseline().fit(fr.Ratings(users[:12], range(12), [3] * 12)).recommend(users)
    for table in lists.to_polars(), lists.to_arrow():
        for name, column in lists.columns().items():
            assert np.array_equal(table[name].to_numpy(), column)


def test_streams_are_independent():
    readers = [pa.RecordBatchReader.from_stream(fr.Interactions([user], [1])) for user in "ab"]
    assert [reader.read_all()["user"].to_pylist() for reader in readers] == [["a"], ["b"]]


def test_a_consumer_can_request_a_schema():
    schema = pa.schema({"user": pa.string(), "item": pa.int32(), "weight": pa.float64()})
    assert pa.table(fr.Interactions(["a"], [1]), schema=schema).schema == schema


def test_search_parameters_of_any_type():
    members = [fr.Baseline()], [fr.ItemKNN()]
    grids = [{"members": members, "by_counts": [True]}, {"random_state": [None, 2**62 + 1]}]
    search = fr.grid_search(fr.Ensemble(members[0]), grids, RATINGS, 2)
    assert search.to_polars()[:, :2].rows() == [
        ("[Baseline()]", True), ("[ItemKNN()]", True), (None, None), (None, None),
    ]  # fmt: skip
    assert search.to_arrow()["random_state"].to_pylist() == [None, None, None, 2**62 + 1]


@pytest.mark.parametrize(("method", "package"), [("to_polars", "polars"), ("to_arrow", "pyarrow")])
def test_a_conversion_needs_only_its_own_package(method, package, monkeypatch):
    code = f"""
import sys
class BlockingFinder:
    def find_spec(name, *_):
        if name in {{"pandas", "polars", "pyarrow"}} - {{"{package}"}}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, BlockingFinder)
import fastrec
assert len(fastrec.Baseline().fit([("a", "x"), ("b", "y")], [1, 2]).recommend("a").{method}()) == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        getattr(RATINGS, method)()
