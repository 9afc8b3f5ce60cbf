"""File formats, directories and exports."""

import gzip
import io
import subprocess
import sys
import zipfile
from compression import zstd
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from fastrec import InputError, Ratings, read_attributes, read_pairs, read_ratings
from fastrec.data import read_history

pytestmark = pytest.mark.filterwarnings("error")

FRAME = pd.DataFrame(
    {
        "userId": [11, 11, 12, 13, 13, 14],
        "movieId": [101, 102, 101, 103, 102, 104],
        "rating": [4.5, 3, 2, 5, 1, 3.5],
        "timestamp": 1_700_000_000 + 777_600 * np.arange(6),
    }
)
CSV = FRAME.to_csv(index=False).encode()
JSON_LINES = FRAME.to_json(orient="records", lines=True).encode()


def assert_is_frame(ratings):
    actual = ratings.users, ratings.items, ratings.values, ratings.times
    assert [column.tolist() for column in actual] == [FRAME[name].tolist() for name in FRAME]
    assert ratings.users.dtype == np.int64


def serialize_frame(method, **options):
    getattr(FRAME, method)(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def serialize_arrow_stream():
    table = pa.table(FRAME)
    with pa.ipc.new_stream(buffer := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return buffer.getvalue()


FILES = {
    "Arrow stream": serialize_arrow_stream(),
    "pzstd": b"P*M\x18\4\0\0\0\0\0\0\0" + zstd.compress(CSV),
    "JSON Lines": JSON_LINES,
    "JSON array": FRAME.to_json(orient="records").encode(),
    "compressed JSON Lines": gzip.compress(JSON_LINES),
    "Feather": serialize_frame("to_feather"),
    "workbook": serialize_frame("to_excel", index=False, engine="openpyxl"),
    "workbook with an index": serialize_frame("to_excel", startrow=2, engine="openpyxl"),
    "zstd": zstd.compress(CSV),
    "GroupLens zip": build_zip({"ml/ratings.csv": CSV, "ml/movies.csv": "a,b", "ml/README": "Hi"}),
    "savetxt": "".join(" ".join(f"{n:.18e}" for n in row) + "\n" for row in FRAME.values).encode(),
    "R": '"userId" "movieId" "rating" "timestamp"\n'
    + "".join(f'"{n}" {u} {i} {r} {t}\n' for n, u, i, r, t in FRAME.itertuples()),
    "comments": b"% bip weighted\n% 6 4 4 1\n" + CSV.partition(b"\n")[2].replace(b",", b" "),
    "late comment": CSV.replace(b"13,103", b"# exported on Monday\n13,103"),
    "pandas' numbered header": FRAME.set_axis(range(4), axis=1).to_csv().encode(),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_a_format_is_recognized_by_its_content(write_file, content):
    assert_is_frame(read_ratings(write_file(content, "~ratings")))


def test_csv_parts_as_a_directory_a_glob_or_a_list(tmp_path):
    paths = [tmp_path / f"part-{number}.csv" for number in (2, 9, 10)]
    for path, rows in zip(paths, [FRAME[:4], FRAME[:0], FRAME[4:]], strict=True):
        rows.to_csv(path, index=False)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-2.csv.crc").write_bytes(b"\xff")
    for source in tmp_path, tmp_path / "part-*.csv", paths:
        assert_is_frame(read_ratings(source))
    (tmp_path / "part-11.csv").write_text("userId,movieId,rating,timestamp\n1,2,bad,\n")
    with pytest.raises(InputError, match=r"part-11\.csv, line 2: the rating 'bad'"):
        read_ratings(tmp_path)


@pytest.mark.parametrize("partition", ["half", "userId"])
def test_a_hive_partitioned_directory(tmp_path, partition):
    FRAME.assign(half=[1, 1, 1, 2, 2, 2]).to_parquet(tmp_path, partition_cols=[partition])
    assert_is_frame(read_ratings(tmp_path))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("_delta_log/1.json", b"{}", "Delta table"),
        ("b.parquet", serialize_frame("to_parquet"), "a.csv is text, but .*b.parquet is Parquet"),
        ("deep/b.csv", b"movieId,userId,rating,timestamp\n1,2,3,\n", "different columns"),
    ],
    ids=["Delta", "formats", "columns"],
)
def test_a_directory_is_read_whole_or_refused(tmp_path, name, content, message):
    (tmp_path / "a.csv").write_bytes(CSV)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_ratings(tmp_path)


@pytest.mark.parametrize(
    "content", [gzip.compress(CSV, 0).replace(b"4.5", b"1.5"), zstd.compress(CSV)[:-4]]
)
def test_damaged_compression_is_refused(write_file, content):
    with pytest.raises(InputError, match="cut off or damaged"):
        read_ratings(write_file(content))


def test_standard_input_and_output(tmp_path):
    command = [sys.executable, "-m", "fastrec"]
    trained = subprocess.run(
        [*command, "train", "-", "-m", "baseline", "-o", "-"], input=CSV, capture_output=True
    )
    assert b"(columns user=userId, item=movieId, rating=rating, time=timestamp)" in trained.stderr
    (tmp_path / "model").write_bytes(trained.stdout)
    arguments = ["predict", tmp_path / "model", "-", "-o", "-"]
    assert subprocess.check_output([*command, *arguments], input=CSV).count(b"\n") == 7


@pytest.mark.parametrize(
    ("content", "item", "rating"),
    [
        ("Const,Your Rating,Date Rated,Title,IMDb Rating\ntt1,9,2024-01-31,Up,5.9\n", "tt1", 9),
        (
            "Book Id,Title,ISBN,My Rating,Average Rating,Date Added\n"
            "1,A,1X,0,4.6,2024/01/30\n2,B,2X,3,4.1,2024/01/31\n",
            2,
            3,
        ),
        ("Date,Name,Year,Letterboxd URI,Rating\n2024-01-31,Up,2009,boxd/a,3.5\n", "boxd/a", 3.5),
        ("book_id,rating,date_added\n5,4,Tue Jan 30 16:00:00 -0800 2024\n", 5, 4),
        ('asin,overall,reviewTime\nB01,5,"01 31, 2024"\n', "B01", 5),
        ("review_id,business_id,stars,useful,date\nr,b,2,7,2024-01-31 00:00:00\n", "b", 2),
    ],
    ids=["IMDb", "Goodreads", "Letterboxd", "Goodreads reviews", "Amazon", "Yelp"],
)
def test_a_known_export(write_file, content, item, rating):
    history = read_history(write_file(content), 1)
    actual = [column.tolist() for column in (history.items, history.values, history.times)]
    assert actual == [[item], [rating], [1_706_659_200]]


@pytest.mark.parametrize("method", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("ids", [[101, 102, 103], [101, 105, 107]])
def test_a_stored_pandas_index_is_the_id(tmp_path, method, ids):
    movies = pd.DataFrame({"movieId": ids, "year": [1999, 2000, 2001]})
    for frame in movies.set_index("movieId"), movies.set_axis([7, 3, 5]):
        getattr(frame, method)(tmp_path / "movies")
        table = read_attributes(tmp_path / "movies")
        assert (table.ids.ids.tolist(), [*table.columns]) == (ids, ["year"])


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([Decimal(2**60 + 1), Decimal(2)], pa.decimal128(20, 0)), [2**60 + 1, 2]),
        (pa.array([Decimal(10**19), Decimal(2)], pa.decimal128(20, 0)), [str(10**19), "2"]),
        (pa.array(["é".encode(), b"007"]), ["é", "007"]),
    ],
)
def test_parquet_ids_stay_exact(tmp_path, ids, expected):
    pq.write_table(pa.table({"user": ids, "item": [1, 2]}), tmp_path / "pairs")
    assert read_pairs(tmp_path / "pairs").users.tolist() == expected


def test_a_long_dictionary_of_string_views():
    users = pa.DictionaryArray.from_arrays([0, 1] * 5000, pa.array(["b", "a"], pa.string_view()))
    pairs = read_pairs(pa.table({"user": users, "item": np.arange(10_000)}))
    assert pairs.users.tolist() == ["b", "a"] * 5000


def test_a_dask_frame_is_refused():
    with pytest.raises(InputError, match="Dask frame"):
        read_ratings(dask.dataframe.from_pandas(FRAME))


def test_sparse_padding_and_nan_are_no_ratings():
    matrix = scipy.sparse.csr_array(np.array([[4, 0], [np.nan, 2]]))
    for converted in matrix, matrix.tocoo():
        with pytest.warns(UserWarning, match="Skipped 1 row"):
            assert Ratings.from_sparse(converted).values.tolist() == [4, 2]
    with pytest.raises(InputError, match="BSR"):
        Ratings.from_sparse(matrix.tobsr((2, 2)))


def test_many_long_ids_that_differ_in_one_byte_stay_distinct(write_file):
    users = [f"{'x' * (n % 19)}{n}{'y' * (n % 5)}é" for n in range(30_000)]
    path = write_file("user,item\n" + "".join(f"{user},1\n" for user in users * 2))
    assert read_pairs(path).users.tolist() == users * 2


@given(
    st.lists(st.datetimes(datetime(1950, 1, 1), datetime(2150, 1, 1)), min_size=1, max_size=40),
    st.sampled_from([("", 0), ("Z", 0), ("+05:30", 330), ("-11:00", -660), (" UTC", 0)]),
)
def test_iso_times_match_the_standard_library(write_file, times, zone):
    path = write_file(
        "user,item,time\n" + "".join(f"1,1,{t.isoformat()}{zone[0]}\n" for t in times)
    )
    shifted = (t.replace(tzinfo=UTC, microsecond=0) - timedelta(minutes=zone[1]) for t in times)
    assert read_pairs(path).times.tolist() == [time.timestamp() for time in shifted]


def test_a_numeric_cell_of_a_workbook_ignores_the_decimal_mark(tmp_path):
    FRAME[:2].assign(rating=[3.125, "4,5"]).to_excel(tmp_path / "r.xlsx", index=False)
    assert read_ratings(tmp_path / "r.xlsx", decimal=",").values.tolist() == [3.125, 4.5]


def test_a_json_key_may_first_occur_late(write_file):
    line = '{"user": 1, "item": 1}\n'
    path = write_file(line * 25_000 + line.replace("}", ', "timestamp": 1700000000}'))
    assert read_pairs(path).times[-1] == 1_700_000_000


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_json_in_another_encoding(write_file, encoding):
    path = write_file('{"user": "é", "item": 1}\n'.encode(encoding))
    assert read_pairs(path, encoding=encoding).users.tolist() == ["é"]


def test_nested_json_is_an_attribute_but_no_id(write_file):
    path = write_file('{"user": 1, "item": ["a", "b"]}\n')
    assert read_attributes(path).column("item").tolist() == ["a|b"]
    with pytest.raises(InputError, match="item is nested"):
        read_pairs(path)
