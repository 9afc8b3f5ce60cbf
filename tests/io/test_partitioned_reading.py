"""Reading in chunks gives the rows, the warnings and the errors of the local readers."""

import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
from partitions import assert_same_rows, read_partitioned

import fastrec
from fastrec.io.reading import chunks

EVENTS = "user", "item"


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4000)


@pytest.fixture
def frame():
    """With repeated pairs, tied times and empty ratings."""
    rng = np.random.default_rng(0)
    limits = {"user": 60, "item": 40, "rating": 5, "time": 9}
    frame = pd.DataFrame({name: rng.integers(1, limit + 1, 1500) for name, limit in limits.items()})
    return frame.assign(time=frame.time + 10**9, rating=frame.rating.mask(frame.user == 7))


def write_parts(frame, directory, suffix="csv", **options):
    for index, start in enumerate(range(0, len(frame), 150)):
        writer = getattr(frame[start : start + 150], f"to_{suffix.partition('.')[0]}")
        writer(directory / f"part-{index}.{suffix}", index=False, **options)
    (directory / "_SUCCESS").touch()
    return directory


def assert_reads_as_locally(path, **options):
    with warnings.catch_warnings(record=True, action="always") as expected_warnings:
        expected = fastrec.read_ratings(path, **options)
    with warnings.catch_warnings(record=True, action="always") as actual_warnings:
        actual = read_partitioned(path, **options)
    assert_same_rows(actual, expected)
    assert (actual.rating_scale, actual.source_columns) == (
        expected.rating_scale,
        expected.source_columns,
    )
    assert [str(w.message) for w in actual_warnings] == [str(w.message) for w in expected_warnings]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("csv", {}), ("csv", {"header": False}), ("csv.gz", {}), ("parquet", {})],
)
def test_directories(frame, tmp_path, suffix, options):
    assert_reads_as_locally(write_parts(frame, tmp_path, suffix, **options))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_large_text_file_is_split_between_records(frame, write_file, line_end):
    text = frame.assign(review=f"first{line_end}second").to_csv(
        index=False, lineterminator=line_end
    )
    path = write_file(f"\ufeff# An export{line_end}{text}")
    options = chunks.ReadOptions(EVENTS, None, None)
    assert (len(chunks.plan_chunks(chunks.list_files(path), options)) > 5) == ("\n" in line_end)
    assert_reads_as_locally(path)


def test_row_groups_keep_their_partition_keys(frame, tmp_path):
    frame.dropna().astype(int).to_parquet(
        tmp_path, partition_cols=["rating"], row_group_size=50, index=False
    )
    assert_reads_as_locally(tmp_path)


def test_a_text_id_in_one_chunk_makes_all_ids_text(frame, tmp_path):
    frame = frame.astype({"user": str})
    frame.loc[1400, "user"] = "007"
    assert_reads_as_locally(write_parts(frame, tmp_path))


def test_parts_without_rows_or_times(frame, tmp_path):
    write_parts(frame, tmp_path, "parquet")
    frame[:0].to_parquet(tmp_path / "part-0.parquet", index=False)
    frame[:400].drop(columns="time").to_parquet(tmp_path / "part-1.parquet", index=False)
    assert_reads_as_locally(tmp_path)


def test_the_scale_is_checked_over_all_chunks(frame, tmp_path):
    frame.loc[1200:1349, "rating"] = 99
    write_parts(frame.dropna(), tmp_path)
    with pytest.raises(ValueError, match=r"missing_values=\[99\]"):
        read_partitioned(tmp_path)
    with pytest.raises(ValueError, match="outside the rating scale"):
        read_partitioned(tmp_path, rating_scale=(1, 5))
    assert_reads_as_locally(tmp_path, missing_values=[99], rating_scale=(0, 5))


def test_a_bad_row_is_named_by_its_line_in_the_whole_file(frame, write_file):
    lines = frame.to_csv(index=False).splitlines()
    lines[1234] = "1,2,good,1000000001"
    with pytest.raises(ValueError, match=r"table\.csv, line 1235: the rating 'good'"):
        read_partitioned(write_file("\n".join(lines)))


def test_parts_with_other_columns_are_refused(frame, tmp_path):
    write_parts(frame, tmp_path)
    frame.rename(columns={"item": "movie"}).to_csv(tmp_path / "part-99.csv", index=False)
    with pytest.raises(ValueError, match="have different columns"):
        read_partitioned(tmp_path)


@pytest.mark.parametrize(("content", "message"), [("user,item,rating\n", "no rows"), ("", "empty")])
def test_no_rows(write_file, content, message):
    with pytest.raises(ValueError, match=message):
        read_partitioned(write_file(content))


def test_interactions_add_up_across_chunks(frame, tmp_path):
    events = frame.assign(event=np.where(frame.pop("rating") > 2, "buy", "view"))
    write_parts(events.drop(columns="rating", errors="ignore"), tmp_path)
    for weights in None, {"buy": 5, "view": 0}:
        expected = fastrec.read_interactions(tmp_path, event_weights=weights)
        assert_same_rows(read_partitioned(tmp_path, 4, EVENTS, event_weights=weights), expected)


def test_empty_compressed_parts_are_skipped(frame, tmp_path):
    frame = frame.dropna().drop_duplicates(["user", "item"])
    for number, text in enumerate(["", frame.to_csv(index=False), ""]):
        (tmp_path / f"part-{number}.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert_same_rows(read_partitioned(tmp_path), fastrec.read_ratings(tmp_path))
