"""Directories, globs and archives are read whole or refused."""

import io
import sys
import zipfile

import pandas as pd
import pytest

from fastrec import InputError, read_attributes, read_ratings

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "user,item,rating\n"
FIRST, SECOND = HEADER + "1,2,3\n", HEADER + "2,2,4\n"


@pytest.fixture(params=["directory", "glob", "zip"])
def write_members(request, tmp_path):
    def write_source(members):
        if request.param == "zip":
            with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, content)
            return tmp_path / "data.zip"
        for name, content in members.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        return tmp_path if request.param == "directory" else tmp_path / "**" / "*.*"

    return write_source


def serialize_parquet(**columns):
    return pd.DataFrame(columns).to_parquet()


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"books.csv": FIRST, "movies.csv": SECOND}, [1, 2]),
        ({"1.csv": FIRST, "_2.csv": SECOND}, [1, 2]),
        ({"part-0.csv": "1,2,3\n", "part-1.csv": "2,2,4\n"}, [1, 2]),
        ({"r.csv": FIRST, "r.csv~": SECOND}, [1]),
        ({"r.csv": FIRST, "_temporary/0/r.csv": SECOND}, [1]),
        ({"ratings.csv": "1,2,3\n", "users.csv": "2,30,4\n"}, [1]),
        ({"ratings.csv": FIRST, "watched.csv": "a,b\n1,2", "likes/films.csv": "a,b\n1,2"}, [1]),
        ({"batch=1/p.csv": FIRST, "batch=2/p.csv": SECOND}, [1, 2]),
        ({f"user={n}/p.parquet": serialize_parquet(item=[1], rating=[3]) for n in (7, 8)}, [7, 8]),
        ({f"user={n}/p.json": '{"item": 1, "rating": 3}' for n in ("a%2Fb", "c")}, ["a/b", "c"]),
        ({"user=9/p.parquet": serialize_parquet(user=[1], item=[1], rating=[3])}, [1]),
    ],
)
def test_exactly_the_parts_are_read(write_members, members, expected):
    assert read_ratings(write_members(members)).users.tolist() == expected


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"scores.csv": "1,2,3\n", "people.csv": "2,30,4\n"}, "another table"),
        ({"date=2024-01-01/p.csv": FIRST}, "partition key 'date'"),
        ({"user=1/p.csv": "item,rating,x\n1,2,3\n"}, "partition key 'user'"),
        ({}, "holds no file|No such file"),
    ],
)
def test_ambiguous_parts_are_refused(write_members, members, message):
    with pytest.raises((InputError, FileNotFoundError), match=message):
        read_ratings(write_members(members))


def test_a_release_is_no_attribute_table(write_members):
    with pytest.raises(InputError, match="not attributes"):
        read_attributes(write_members({"ratings.csv": FIRST, "movies.csv": "id,year\n2,1999\n"}))


def test_keys_above_the_named_path_are_ignored(tmp_path):
    (directory := tmp_path / "date=2024-01-01").mkdir()
    (directory / "p.parquet").write_bytes(serialize_parquet(user=[1], item=[1], rating=[3]))
    for source in directory, directory / "p.parquet", directory / "*.parquet":
        assert read_ratings(source).times is None
    assert read_ratings(tmp_path).times.tolist() == [1_704_067_200]


def test_a_glob_in_a_delta_table_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "p.parquet").write_bytes(serialize_parquet(user=[1], item=[1], rating=[3]))
    with pytest.raises(InputError, match="Delta table"):
        read_ratings(tmp_path / "*.parquet")


def test_an_empty_path_is_refused():
    with pytest.raises(InputError, match="path is empty"):
        read_ratings("")


def test_standard_input_is_read_once(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FIRST.encode())))
    assert len(read_ratings("-")) == 1
    for stream in sys.stdin, None:
        monkeypatch.setattr(sys, "stdin", stream)
        with pytest.raises(InputError, match="closed or already read"):
            read_ratings("-")
