"""What only shows in a file of many buffers."""

import csv
import io
from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastrec.io.reading import read_pairs, read_ratings
from fastrec.io.reading.records import TextFile
from fastrec.io.reading.text import TextTable
from fastrec.utils.progress import reporting

N_ROWS = 1500
BODY = "".join(f"{row},{row % 7},{row % 5}.5\n" for row in range(N_ROWS))


@pytest.mark.parametrize(
    "odd",
    [
        *("007", "+7", "-0", "7.0", "7.4", ".5", "1e2", "12E2", "0xFFFFF", "0b11", "1_000"),
        *(
            "9223372036854775808",
            "9" * 25,
            "NULL",
            "nan",
            "#7",
            "'7'",
            "\u0667",
            "a'); DROP TABLE batch; --",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The user ids")
def test_one_late_odd_id_makes_text_of_all(write_file, odd):
    ratings = read_ratings(write_file(f"{BODY}{odd},9,1.0\n3,9,1.0\n"))
    assert ratings.users.tolist() == [*map(str, range(N_ROWS)), odd, "3"]
    assert ratings.item_ids.id_type is int


@pytest.mark.parametrize("late", ["-7", " 7 ", '"7"', str(2**63 - 1), str(-(2**63))])
def test_a_late_unusual_integer_stays_an_integer(write_file, late):
    users = read_ratings(write_file(f"{BODY}{late},9,1.0\n")).users
    assert users.tolist() == [*range(N_ROWS), int(late.strip('"'))]


@pytest.mark.parametrize("line", ["1,9,x", "1,9", "1,9,1,1", "1,,1.0", "1,9,1_0", "1,\udce9,1"])
def test_a_late_bad_row_gives_its_line(write_file, line):
    content = f"user,item,rating\r\n\r\n{BODY}{line}\n{BODY}1,9,y\n"
    with pytest.raises(ValueError, match=f"line {N_ROWS + 3}: "):
        read_ratings(write_file(content.encode(errors="surrogateescape")))


def test_an_empty_cell_does_not_hide_a_leading_zero(write_file):
    with pytest.warns(UserWarning, match="Skipped 1 row"):
        ratings = read_ratings(write_file(BODY.replace(".5", "") + "07,9,1\n1,9,\n"))
    assert ratings.users[-1] == "07"


@pytest.mark.parametrize("before", ["x", '12"', '"x"'])
def test_an_open_quote_swallows_no_rows(write_file, before):
    content = BODY.replace("\n", ",x\n") + f'1,8,1,{before}\n1,9,1,"open\n2,9,1,x\n'
    with pytest.raises(ValueError, match=f"line {N_ROWS + 2}: a quote opens"):
        read_ratings(write_file(content))


def test_late_cells_of_another_form(write_file):
    with pytest.warns(UserWarning, match="Skipped 1 row"):
        ratings = read_ratings(write_file(f'{BODY}1,8,\n,,\n1,9,"2,25"\n'))
    assert ratings.values.tolist() == [row % 5 + 0.5 for row in range(N_ROWS)] + [2.25]


@pytest.mark.parametrize(
    "template",
    ["{0},1,3", "u{0}::i::2::97830{0:04}", '"{0}";x;2,5;2024-01-31', "{0}:\n1,2,2024-01-31"],
)
def test_regular_files_lose_no_row(write_file, template):
    path = write_file("".join(template.format(row) + "\n" for row in range(N_ROWS)))
    assert len(read_ratings(path)) == N_ROWS


@pytest.mark.parametrize("rating", ["{}", "{}.0", "{}.7"])
def test_rows_of_digits(write_file, rating):
    values = [rating.format(row % 11) for row in range(N_ROWS)]
    lines = (f"{value};9;{row};{row % 3}\n" for row, value in enumerate(values))
    ratings = read_ratings(write_file("rating;other;user;item\n" + "".join(lines)))
    assert ratings.values.tolist() == np.array(values, np.float32).tolist()
    assert ratings.users.tolist() == list(range(N_ROWS))
    assert ratings.items.tolist() == [row % 3 for row in range(N_ROWS)]


@pytest.mark.parametrize("late", ["4.05", "4.25", "4.50", "04.5", "4", "4.", ".5", "-4.5"])
def test_a_late_rating_of_another_length(write_file, late):
    assert read_ratings(write_file(f"{BODY}1,9,{late}\n"), rating_scale=(-5, 11)).values[
        -1
    ] == np.float32(late)


def test_a_netflix_block_may_span_buffers(write_file):
    content = "".join(f"{movie}:\n" + "".join(f"{n}\n" for n in range(1500)) for movie in (5, 6))
    pairs = read_pairs(write_file(content))
    assert pairs.items.tolist() == [5] * 1500 + [6] * 1500
    assert pairs.users.tolist() == [*range(1500)] * 2


@given(
    st.lists(st.text("a0 ,;\t\n\"'\\#é", min_size=1).map(str.strip).filter(bool), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_text_that_a_csv_writer_wrote_comes_back(write_file, ids, separator):
    ids = ids * (600 // len(ids))
    content = io.StringIO()
    rows = [("user", "item", "rating"), *((text, row, 1) for row, text in enumerate(ids))]
    csv.writer(content, delimiter=separator).writerows(rows)
    assert read_ratings(write_file(content.getvalue()), id_types=(str, int)).users.tolist() == ids


def test_progress_adds_up_and_can_be_interrupted(write_file):
    path, steps = write_file(BODY), []
    with reporting(lambda label, total: nullcontext(steps.append)):
        read_ratings(path)
    assert sum(steps) == pytest.approx(path.stat().st_size, rel=0.2)

    def interrupt(amount):
        raise KeyboardInterrupt

    with reporting(lambda *_: nullcontext(interrupt)), pytest.raises(KeyboardInterrupt):
        read_ratings(path)


@pytest.mark.parametrize("late", ["3", "3.25", "10.5", "-1.5", "03.5", ".5"])
def test_a_late_rating_that_is_no_half_star(write_file, late):
    values = read_ratings(write_file(f"{BODY}1,9,{late}\n"), rating_scale=(-5, 11)).values
    assert values.tolist() == [*(row % 5 + 0.5 for row in range(N_ROWS)), float(late)]


@pytest.mark.parametrize("movie", ["7:", "7: ", "07:"])
def test_plain_and_untidy_movie_lines_agree(write_file, movie):
    rows = "".join(f"{user},3,2005-01-02\n" for user in range(N_ROWS))
    items = read_ratings(write_file(f"1:\n2:\n{rows}{movie}\n{rows}3:\n")).items.tolist()
    first, second = ("2", "07") if movie == "07:" else (2, 7)
    assert items == [first] * N_ROWS + [second] * N_ROWS


@given(
    st.lists(
        st.tuples(*[st.text("a07 \x01\x04'é", max_size=20).map("u{}x".format)] * 2), min_size=1
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_plain_lines_give_the_same_ids_as_quoted_ones(write_file, pairs, separator, line_end):
    rows = [("user", "other", "item"), *((user, "", item) for user, item in pairs * 70)]
    for template in "{}", '"{}"':
        lines = (separator.join(map(template.format, row)) + line_end for row in rows)
        actual = read_pairs(write_file("".join(lines)))
        assert [*zip(actual.users.tolist(), actual.items.tolist(), strict=True)] == pairs * 70


@pytest.mark.parametrize(
    ("line", "user"), [('0,"a,b",9,1', "a,b"), ('0,"a",9,1', "a"), ("0,a\x01,9,1", "a\x01")]
)
def test_a_late_line_that_needs_the_quoting_rules(write_file, line, user):
    body = "".join(f"{row},u{row},1,2\n" for row in range(N_ROWS))
    assert read_ratings(write_file(f",user,item,rating\n{body}{line}\n")).users[-1] == user


def test_a_late_comment_in_an_unread_column_is_no_row(write_file):
    body = "".join(f"{row},{row},1,2\n" for row in range(N_ROWS))
    with pytest.raises(ValueError, match=f"line {N_ROWS + 2}: this may be a comment"):
        read_ratings(write_file(f",user,item,rating\n{body}# was 7,7,1,2\n"))


def test_a_short_line_does_not_offset_a_long_one(write_file):
    with pytest.raises(ValueError, match=f"line {N_ROWS + 1}: expected 3 columns, but found 4"):
        read_ratings(write_file(f"{BODY}1,9,1,1\n1,9\n"))


def test_rows_may_outnumber_the_estimate_from_the_first_lines(write_file):
    users = [f"{row:x>80}" for row in range(200)] + [f"u{row}" for row in range(150_000)]
    pairs = read_pairs(write_file("user,item\n" + "".join(f"{user},1\n" for user in users)))
    assert pairs.users.tolist() == users


@cache
def build_buffer_of_rows():
    """Rows of 16 bytes, so that the next line is the first to start in DuckDB's second buffer."""
    return "".join(f"{100_000 + row},1000,{row % 5 + 1}.0\n" for row in range(500_001))


def test_a_comment_at_a_buffer_boundary_drops_no_row(write_file):
    ratings = read_ratings(write_file(f"{build_buffer_of_rows()}# note\n1,1,1\n2,1,1\n"))
    assert len(ratings) == 500_003


def test_a_bad_row_at_a_buffer_boundary_is_refused(write_file):
    with pytest.raises(ValueError, match="line 500002: expected 3 columns"):
        read_ratings(write_file(f"{build_buffer_of_rows()}1,1,1,1\n2,1,1\n"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("note", ['"a"', '"a\n\nb"', '12"'])
def test_quoted_files_need_no_splitting_in_python(write_file, monkeypatch, line_end, note):
    monkeypatch.delattr(TextTable, "_split_columns")
    lines = ["user,item,rating,note", *(f"{row},1,2,{note}" for row in range(30_001))]
    assert len(read_ratings(write_file(line_end.join(lines).encode()))) == 30_001


@pytest.mark.parametrize(
    "header", ['time,user,item,"my\nnote"\n', "Title\r\ntime,user,item,note\n"]
)
def test_a_first_column_of_times_hides_no_skipped_row(write_file, header):
    pairs = read_pairs(write_file(f"{header}1600000000,1,2,a\n1600000001,2,2,b\n".encode()))
    assert pairs.users.tolist() == [1, 2]


@pytest.mark.parametrize(
    "content", ["\ufeff1,2,3\n\ufeff1,3,4\n", "n,user,item,rating\n1,1,2,3\n2,1,3,4\n-,-,-,-\n"]
)
def test_a_late_byte_order_mark_or_rule_leaves_integer_ids(write_file, content):
    assert read_ratings(write_file(content.encode())).users.tolist() == [1, 1]


@pytest.mark.parametrize("length", [3_000_000, 17_000_000])
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_file_that_ends_in_many_nul_bytes_is_refused(write_file, length, quote):
    """An interrupted download to a preallocated file ends so."""
    content = f"1,{quote}9{quote},1\n2,{quote}9{quote},1\n{BODY}" + "\0" * length
    with pytest.raises(ValueError, match=f"line {N_ROWS + 3}: there is a NUL byte"):
        read_ratings(write_file(content))


def test_a_last_line_may_span_buffers(write_file):
    user = "x" * 3_000_000
    assert read_ratings(write_file(f"{BODY}{user},9,1\n")).users[-1] == user


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_a_long_line_among_mixed_line_ends_drops_no_row(write_file, line_end):
    first, last = BODY.replace("\n", line_end), f"a,1,1{line_end}b,1,1{line_end}"
    content = f"{first}{'x' * 3_300_000},1,3\nc,1,1{line_end}{last}"
    assert read_ratings(write_file(content)).users[-3:].tolist() == ["c", "a", "b"]


@pytest.mark.parametrize(
    "templates",
    [
        ["\ufeff\n{0}{1}"],
        ["user,item,rating\r\n{1}"],
        ['{0}"0",0,0.5\r\n{2}'],
        ["{0}{1},,\n,,\n  \n"],
        ["First title\n\n{0}0,0,0.5\n", "Second title\n{0}{2}"],
    ],
)
def test_untidy_lines_need_no_splitting_in_python(write_file, monkeypatch, templates):
    monkeypatch.delattr(TextTable, "_split_columns")
    arguments = "user,item,rating\n", BODY, BODY.partition("\n")[2]
    paths = [write_file(text.format(*arguments), f"{n}.csv") for n, text in enumerate(templates)]
    assert read_ratings(paths).users.tolist() == [*range(N_ROWS)]


def test_an_early_bad_row_is_refused_without_a_copy(write_file, monkeypatch):
    monkeypatch.delattr(TextFile, "copy_rows")
    with pytest.raises(ValueError, match=f"line {N_ROWS + 1}: expected 3 columns"):
        read_ratings(write_file(f"{BODY}1,9\n{BODY}"))
