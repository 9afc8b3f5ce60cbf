"""Files as people save them."""

import bz2
import gzip
import lzma
import os
import threading

import pytest

from fastrec.data import MISSING_TIME, read_history
from fastrec.io.reading import read_pairs, read_ratings

pytestmark = pytest.mark.filterwarnings("error")

DAY = 1_706_659_200  # 2024-01-31
ROWS = [(1, 10, 4.5, DAY), (2, 10, 3, DAY + 86_400), (1, 20, 0, DAY)]
BODY = "".join(f"{user},{item},{rating},{time}\n" for user, item, rating, time in ROWS)
CLEAN = "user,item,rating,timestamp\n" + BODY


def rows(ratings):
    columns = ratings.users, ratings.items, ratings.values, ratings.times
    return list(zip(*(column.tolist() for column in columns if column is not None), strict=True))


def each_row(template):
    return "".join(template.format(*row) + "\n" for row in ROWS)


def dated(first, second):
    return CLEAN.replace(str(DAY), first).replace(str(DAY + 86_400), second)


VARIANTS = {
    "clean": CLEAN,
    "no header": BODY,
    **{f"{mark!r}": CLEAN.replace(",", mark) for mark in (";", "\t", "|", " ", "::")},
    **{f"{mark!r}, no header": BODY.replace(",", mark) for mark in (";", "\t", "|", " ", "::")},
    "tabs around quotes": each_row('\t"{}"\t,{},{},{}'),
    "blank row of wide spaces": CLEAN + "\xa0,,\n",
    "many trailing separators": CLEAN.rstrip() + "," * 40,
    "month names, no header": BODY.replace(str(DAY), "31 January 2024").replace(
        str(DAY + 86_400), "1 February 2024"
    ),
    "compact times": dated("20240131000000", "20240201000000"),
    "reviews of several lines": "user,item,rating,time,review\n"
    + each_row('{},{},{},{},"Good.\nFun, sad, long, odd, loud"'),
    "aligned": each_row("  {:<4} {:>5} {:>6}  {}"),
    "usual names": "User-ID,movieId,SCORE,Rated At\n" + BODY,
    "typed names": "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
    "other order": "date,stars,product,customer\n" + each_row("{3},{2},{1},{0}"),
    "extra columns": ",title,userId,movieId,rating,time\n"
    + each_row('7,"A, ""B""\nC",{},{},{},{}'),
    "title": 'Ratings, 2024\n"Exported" today,,,\n\n' + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + BODY,
    "quoted": each_row('"{}","{}","{}","{}"'),
    "quoted and spaced": each_row('"{}" ,  "{}" , "{}" , "{}" '),
    "spaced": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "decimal commas": BODY.replace(",", ";").replace(".", ","),
    "quoted decimal commas": BODY.replace("4.5", '"4,5"'),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "ISO dates": dated("2024-01-31", "2024-02-01"),
    "ISO times": dated("2024-01-31T00:00:00Z", "2024-02-01 00:00:00.75"),
    "time zones": dated("2024-01-31T02:00:00+02:00", "2024-01-31T19:00:00-05:00"),
    "day first": dated("31/01/2024", "01/02/2024"),
    "month first": dated("1/31/2024 0:00", "2/1/2024 0:00"),
    "compact dates": dated("20240131", "20240201"),
    "milliseconds": each_row("{},{},{},{}000"),
    "fractions of seconds": each_row("{},{},{},{}.75"),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_each_variant_reads_as_the_clean_file(write_file, content):
    path = write_file(content, "it's [a] table*.csv")
    assert rows(read_ratings(path)) == ROWS
    pairs = read_pairs(path)
    assert list(zip(pairs.users, pairs.items, pairs.times, strict=True)) == [
        (user, item, time) for user, item, _, time in ROWS
    ]


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8.*--encoding", {"encoding": "utf-16"}),
        (
            ("u,i,r,t,€\n" + each_row("{},{},{},{},€")).encode("cp1252"),
            "line 1.*encoding",
            {"encoding": "cp1252"},
        ),
        (dated("45322", "45323"), "line 2.*--time-format", {"time_format": "spreadsheet"}),
        (each_row("9,{},{},{},{}"), "--columns", {"columns": "_,u,i,r,t"}),
        ("a,b,c,d\n" + BODY, "cannot tell.*--columns", {"columns": list("abcd")}),
        (CLEAN.replace(",", "~"), "--separator", {"separator": "~"}),
        (CLEAN.replace(",", "<SEP>"), "--separator", {"separator": "<SEP>"}),
    ],
)
def test_the_message_names_the_option_that_settles_it(write_file, content, message, options):
    with pytest.raises(ValueError, match=message):
        read_ratings(write_file(content))
    assert rows(read_ratings(write_file(content), **options)) == ROWS


def test_ambiguous_numbers_and_dates_are_not_guessed(write_file):
    path = write_file("1;2;1,234;01/02/2024\n")
    with pytest.raises(ValueError, match=r"1234 or 1\.234.*--decimal"):
        read_ratings(path)
    with pytest.raises(ValueError, match=r"ambiguous.*--time-format"):
        read_ratings(path, decimal=".")
    ratings = read_ratings(path, decimal=".", time_format="%d/%m/%Y")
    assert rows(ratings) == [(1, 2, 1234, DAY + 86_400)]
    assert read_ratings(write_file("1;2;1,125\n1;3;2,5\n")).values.tolist() == [1.125, 2.5]
    with pytest.raises(ValueError, match="decimal commas"):
        read_ratings(write_file("1,1,4,5\n1,2,3,0\n1,3,2,5\n"))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", "item,user,rating"),
        ("", ["movie", "user", "score"]),
        ("", {"user": 1, "item": 0, "rating": 2}),
        ("movie,user,rating\n", None),
        ("movie,user,rating\n", "movie,user,rating"),
        ("item,user,rating\n", "user,item,rating"),
        ("what,who,note\n", "item,user,rating"),
        ("what,who,note\n", "who,what,note"),
        ("what,who,rating\n", "user=who,item=what"),
        ("user,item,rating\n", {"user": "item", "item": "user"}),
    ],
)
def test_columns(write_file, header, columns):
    assert rows(read_ratings(write_file(header + "10,1,4\n"), columns)) == [(1, 10, 4)]


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("", "usr,item,rating", "Did you mean 'user'"),
        ("", "user,item", "no rating"),
        ("", "user,item,rating,time", "names 4 columns"),
        ("a,b,c\n", "a,b,d", "Unknown column 'd'.*a, b, c"),
        ("user,item,rating\n", "item,user,rating", "disagree"),
        ("user,item,timestamp\n", None, "which column is the rating"),
        ("user,movie,book\n", None, "both 'movie' and 'book'"),
    ],
)
def test_bad_columns(write_file, header, columns, message):
    with pytest.raises(ValueError, match=message):
        read_ratings(write_file(header + "10,1,4\n"), columns)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("who,what,note\n1,2,3\n", "'who' as the user"),
        ("My ratings\n1,2,3\n", "above line 2"),
        ("1,2,3\n1,3,\n1,4,NA\n", "Skipped 2 rows"),
        ("1,2,5\n1,2,3\n", "Dropped 1 earlier"),
    ],
)
def test_nothing_is_passed_over_in_silence(write_file, content, message):
    with pytest.warns(UserWarning, match=message):
        assert rows(read_ratings(write_file(content))) == [(1, 2, 3)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3,30,good,5", "'good' is not a number"),
        ("3,30,inf,5", "'inf' is not a number"),
        ("3,30,1e99,5", "too large"),
        ("3,30,4,never", "the time 'never'"),
        ("3,30,4,epoch", "the time 'epoch'"),
        ("3,30,4,5,,6", "expected 4 columns, but found 6"),
        ("3,30,4", "expected 4 columns, but found 3"),
        ("3,30,4,5,6", "expected 4 columns, but found 5"),
        (",30,4,5", "user id is empty"),
        ('3,"30,4,5', "does not close"),
        ("user,item,rating,timestamp", "header is repeated"),
    ],
)
def test_a_bad_row_gives_its_line_and_text(write_file, line, message):
    with pytest.raises(ValueError, match=f"table.csv, line 7: .*{message}") as caught:
        read_ratings(write_file(f"Title\n{CLEAN}\n{line}\n{BODY}"))
    assert repr(line) in str(caught.value)


@pytest.mark.parametrize("line", ["1,2,abc", "1,2", "1", "ann,up,five,5"])
def test_a_bad_first_row_is_no_header(write_file, line):
    with pytest.raises(ValueError, match="line 1"):
        read_ratings(write_file(f"{line}\n{BODY}"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("user,item,rating\n", "no rows"),
        (gzip.compress(CLEAN.encode())[:-9], "cut off"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1\x15", "Parquet"),
    ],
)
def test_a_file_with_nothing_to_read(write_file, content, message):
    with pytest.raises(ValueError, match=message):
        read_ratings(write_file(content))


@pytest.mark.parametrize(
    ("content", "message", "users"),
    [
        ("1,2,3\nNA,2,3\n", "user ids, such as 'NA'", ["1", "NA"]),
        ("1,2,3\n2,#REF!,3\n", "item ids, such as '#REF!'", [1, 2]),
        ("1,2,3\n1.0,3,3\n", "user ids, such as '1.0'", ["1", "1.0"]),
    ],
)
def test_a_possibly_invalid_id_is_read_as_written_with_a_warning(
    write_file, content, message, users
):
    with pytest.warns(UserWarning, match=message):
        assert read_ratings(write_file(content)).users.tolist() == users


@pytest.mark.parametrize(
    "content",
    [
        '1\t2\t3\tok\n2\t3\t4\t"Wow\n3\t4\t5\tA 12"\n',
        'user|item|review|rating\na|b|"Wow|3\nc|d|A 12"|5\n',
    ],
)
def test_two_stray_quotes_swallow_no_rows(write_file, content):
    with pytest.raises(ValueError, match="line 2: a quote opens"):
        read_ratings(write_file(content))


def test_id_types(write_file):
    path = write_file("007,1,4\n8,2,\t5\n")
    assert rows(read_ratings(path))[1] == ("8", 2, 5)
    assert rows(read_ratings(path, id_types=int))[0] == (7, 1, 4)
    assert rows(read_ratings(path, id_types="int,str"))[0] == (7, "1", 4)
    assert read_pairs(path, (str, str)).items.tolist() == ["1", "2"]
    with pytest.raises(ValueError, match=r"line 2: the item ids must be integers.*'2\.000'"):
        read_pairs(write_file("1;1\n1;2.000\n"), int)
    with pytest.warns(UserWarning, match="--id-types"):
        assert rows(read_ratings(write_file("1.0,2,3\n"))) == [("1.0", 2, 3)]


def test_a_time_may_be_missing(write_file):
    assert read_ratings(write_file(BODY + "5,5,5,\n")).times[-2:].tolist() == [DAY, MISSING_TIME]


@pytest.mark.parametrize(
    ("content", "times"),
    [
        ("b;2\na;1\nb;2\n", None),
        ("Id,movie,user\n1,2,b\n2,1,a\n3,2,b\n", None),
        ("b,2,4\na,1,\nb,2,5\n", None),
        ("b,2,2024-01-31\na,1,2024-01-31\nb,2,2024-01-31\n", [DAY] * 3),
        (f"b 2 {DAY}\na 1 {DAY}\nb 2 {DAY}\n", [DAY] * 3),
    ],
)
def test_pairs_keep_their_order_and_repeats(write_file, content, times):
    pairs = read_pairs(write_file(content))
    assert (pairs.users.tolist(), pairs.items.tolist()) == (["b", "a", "b"], [2, 1, 2])
    assert (pairs.times if times is None else pairs.times.tolist()) == times


@pytest.mark.parametrize("content", ["10,4\n20,2\n", "score;movie;user\n4;10;x\n2;20;x\n"])
def test_a_history(write_file, content):
    assert rows(read_history(write_file(content), 7, str)) == [(7, "10", 4), (7, "20", 2)]


@pytest.mark.parametrize(("content", "message"), [(CLEAN, "2 users"), ("1,50,4", "--columns")])
def test_a_ratings_file_is_no_history(write_file, content, message):
    with pytest.raises(ValueError, match=message):
        read_history(write_file(content), 7, int)


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_text, args=(CLEAN,))
    writer.start()
    assert rows(read_ratings(tmp_path / "pipe")) == ROWS
    writer.join()


def test_netflix_layouts(write_file, tmp_path):
    blocks = "10:\n1,4,2024-01-31\n\n2,3,2024-02-01", "20:\r\n1,5,2024-01-31\r\n"
    expected = [(1, 10, 4, DAY), (2, 10, 3, DAY + 86_400), (1, 20, 5, DAY)]
    assert rows(read_ratings(write_file("\n15:\n".join(blocks), "combined_data_1.txt"))) == expected
    paths = [write_file(block, f"mv_000{number}.txt") for number, block in enumerate(blocks)]
    assert rows(read_ratings(tmp_path)) == rows(read_ratings(paths)) == expected
    write_file("30:\n1,x,2024-01-31\n", "mv_0009.txt")
    with pytest.raises(ValueError, match=r"mv_0009.txt, line 2.*'1,x,2024-01-31'$"):
        read_ratings(tmp_path)
    write_file("1,3,2024-01-31\n", "mv_0009.txt")
    with pytest.raises(ValueError, match=r"mv_0009.txt, line 1: expected a line such as"):
        read_ratings(tmp_path)


@pytest.mark.parametrize("mark", [",", ";", "\t"])
def test_a_netflix_file_saved_by_a_spreadsheet(write_file, mark):
    text = "10:,,\n1,4,2024-01-31\n20:,,\n1,5,2024-01-31\n".replace(",", mark)
    assert rows(read_ratings(write_file(text))) == [(1, 10, 4, DAY), (1, 20, 5, DAY)]


@pytest.mark.parametrize("date", ["", ",2024-01-31", ",2024-01-31,", ";2024-01-31", ",31 Jan 2024"])
def test_netflix_probe_and_qualifying_lists(write_file, date):
    path = write_file(f"9:\n5{date}\n6{date}\n1:\n5{date}\n")
    pairs = read_pairs(path, (int, str))
    assert (pairs.users.tolist(), pairs.items.tolist()) == ([5, 6, 5], ["9", "9", "1"])
    assert pairs.times.tolist() == [DAY] * 3 if date else pairs.times is None
    with pytest.raises(ValueError, match="no ratings"):
        read_ratings(path)


def test_an_unknown_keyword_names_the_valid_ones(write_file):
    with pytest.raises(TypeError, match=r"Unknown text option 'sep'.*separator"):
        read_ratings(write_file("1,2,3\n"), sep=",")
