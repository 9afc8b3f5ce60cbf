import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastrec.data import IdMap, is_single_id
from fastrec.data.ids import rank_texts

INTEGERS = st.integers(-(2**63), 2**63 - 1) | st.integers(-5, 40)
CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "array": np.array,
    "objects": lambda values: np.array(values, dtype=object),
    "numpy scalars": lambda values: list(np.array(values)),
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas nullable": pd.array,
    "pandas categorical": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
}


@given(st.data(), st.sampled_from([INTEGERS, st.integers(-5, 40), st.text(max_size=3)]))
def test_codes_are_indices_into_the_ids(data, ids):
    known = data.draw(st.lists(ids, min_size=1, unique=True))
    queries = data.draw(st.lists(ids)) + known
    id_map = IdMap(np.array(known, dtype=object if isinstance(known[0], str) else np.int64))
    expected = [known.index(value) if value in known else -1 for value in queries]
    assert id_map.get_codes(queries).tolist() == expected
    assert [id_map.get_code(value) for value in queries] == expected


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("values", [[30, 10**12, 30, -4], ["b", "é", "b", "007"]])
@pytest.mark.parametrize("repeats", [1, 3000])
def test_every_container_gives_the_same_map(container, values, repeats):
    id_map, codes = IdMap.encode(container(values * repeats))
    assert id_map.ids.tolist() == sorted(set(values))
    assert {type(value) for value in id_map.ids.tolist()} == {id_map.id_type}
    assert codes.dtype == np.int32
    assert codes.tolist() == [1, 2, 1, 0] * repeats
    assert np.array_equal(id_map.get_codes(container(values * repeats)), codes)


def test_encode_accepts_polars_categories():
    id_map, codes = IdMap.encode(pl.Series(["b", "a"] * 6000, dtype=pl.Categorical))
    assert (id_map.ids.tolist(), codes[:2].tolist()) == (["a", "b"], [1, 0])


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "u8", "f4", "f8"])
def test_lookups_accept_any_numeric_dtype(dtype):
    id_map = IdMap(np.array([7, 3]))
    assert id_map.get_codes(np.array([3, 5, 7], dtype)).tolist() == [1, -1, 0]
    assert id_map.get_code(np.array([3], dtype)[0]) == 1
    assert id_map.get_codes(range(2, 4)).tolist() == [-1, 1]


@pytest.mark.parametrize(("known", "query"), [([1], "1"), (["1"], 1), (["1"], np.int64(1))])
def test_a_type_mismatch_names_both_types(known, query):
    id_map = IdMap.encode(known)[0]
    for look_up in (
        lambda: id_map.get_code(query, "item"),
        lambda: id_map.get_codes([query], "item"),
    ):
        with pytest.raises(TypeError, match=r"(?=.*item)(?=.*\(int\))(?=.*\(str\))"):
            look_up()
    assert len(id_map.get_codes([])) == 0


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ([1, "a"], TypeError, "mix"),
        ([True], TypeError, "bool"),
        (np.array([True]), TypeError, "bool"),
        ([(1, 2)], TypeError, "tuple"),
        ("abc", TypeError, "sequence"),
        (np.ones((2, 2), int), ValueError, "one-dimensional"),
        ([1, None], ValueError, "row 1 is missing"),
        (np.array([1, np.nan]), ValueError, "row 1 is missing"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "row 1 is missing"),
        (pd.array([1, None]), ValueError, "row 1 is missing"),
        (pd.Series(["a"] * 10_000 + [None]), ValueError, "row 10000 is missing"),
        (pl.Series(["a"] * 10_000 + [None]), ValueError, "row 10000 is missing"),
        (pa.array(["a"] * 10_000 + [None]), ValueError, "row 10000 is missing"),
        (pa.array(["a", None]).dictionary_encode(), ValueError, "row 1 is missing"),
        (pa.chunked_array([["a", None]]).dictionary_encode(), ValueError, "row 1 is missing"),
        ([1.5], ValueError, "not exactly"),
        ([float("inf")], ValueError, "not exactly"),
        (np.array([2.0**53]), ValueError, "not exactly"),
        (np.array([2**24], np.float32), ValueError, "not exactly"),
        ([2**63], ValueError, "64 bits"),
        (np.array([2**63], np.uint64), ValueError, "64 bits"),
    ],
)
def test_bad_ids_raise(values, error, message):
    with pytest.raises(error, match=message):
        IdMap.encode(values)


def test_extend_ids_keeps_old_codes_and_appends_each_new_id_once():
    id_map = IdMap.encode(["m", "c"])[0]
    assert id_map.extend_ids(["z", "c", "a", "z"]).ids.tolist() == ["c", "m", "z", "a"]
    assert id_map.ids.tolist() == ["c", "m"]


def test_lookups_are_not_pickled():
    id_map = IdMap(np.arange(1000))
    before = pickle.dumps(id_map)
    assert id_map.get_code(5) == id_map.get_codes([5])[0] == pickle.loads(before).get_code(5) == 5
    assert pickle.dumps(id_map) == before


def test_is_single_id():
    assert all(map(is_single_id, [1, "ab", np.int32(1), np.str_("a"), 1.0, np.array(1)]))
    assert not any(
        map(is_single_id, [[1], (), range(1), np.ones(1), pd.Series([1]), pa.array([1])])
    )


@given(st.lists(st.text("ab\0é\uffff\U0001f600", max_size=20)))
def test_rank_texts_sorts_and_merges_only_equal_texts(texts):
    id_map, codes = rank_texts(texts * 2)
    assert id_map.ids.tolist() == sorted(set(texts))
    assert id_map.ids[codes].tolist() == texts * 2
