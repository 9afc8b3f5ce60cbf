"""Tables that could be misread: each gives the right values, or an error that names the cause."""

import pandas as pd
import pytest

from fastrec import InputError, read_attributes, read_pairs, read_ratings
from fastrec.data import MISSING_TIME, read_history

pytestmark = pytest.mark.filterwarnings("error")

DAY = 1_706_659_200  # 2024-01-31


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            "user,item,user_rating,rating\n1,2,4,3.8\n",
            "rating=user_rating or",
            {"columns": "rating=user_rating"},
        ),
        (
            "user,item,product_id,rating\n1,2,3,4\n",
            "'item' and 'product_id'",
            {"columns": "item=item"},
        ),
        (
            "user,offer_id,title,rating\n1,2,Great,4\n",
            "'title' and 'offer_id'",
            {"columns": "item=offer_id"},
        ),
        ("1,2,7,7,4,2011-12-11\n", "it has 6 columns", {"columns": "user,item,_,_,rating,time"}),
        ("0,1,2,4\n1,1,3,2\n", "may be the ratings", {"columns": "_,user,item,rating"}),
        ("1,4,102\n2,3,105\n", "times or ids", {"columns": "user,rating,item"}),
        ("user,item,rating,x\n1,2,1700000000,4\n", "times or ids", {"columns": "rating=x"}),
        ("0,1,2\n1,2,4\n", "pandas' header.*--header", {"header": True}),
        ("u,i,r\n1,2,4\nTotal,2,4\n", "line 3: 'Total'.*totals", {"id_types": str}),
        ("u,i,r\n1,9.78044E+12,4\n", "line 2.*rounded", {"id_types": str}),
    ],
)
def test_the_error_names_the_option_that_settles_it(write_file, content, message, options):
    with pytest.raises(InputError, match=message):
        read_ratings(write_file(content))
    assert read_ratings(write_file(content), **options).values[0] == 4


@pytest.mark.parametrize("header", ["userId,101,102", ",101,102,103", "user,Up,Heat,Big,Jaws"])
def test_a_wide_table_is_refused(write_file, header):
    rows = [header, *(str(user) + ",4" * header.count(",") for user in (11, 12))]
    with pytest.raises(InputError, match="wide table"):
        read_ratings(write_file("\n".join(rows)))


@pytest.mark.parametrize(
    ("header", "item"), [("sku,title", "B1"), ("movieId,movie", "B1"), ("review_id,title", "Up")]
)
def test_an_id_outranks_a_title(write_file, header, item):
    assert read_ratings(write_file(f"user,{header},rating\n1,B1,Up,4\n")).items[0] == item


def test_a_row_of_0_and_1_is_data_if_there_is_no_header(write_file):
    assert read_pairs(write_file("0,1\n5,6\n"), header=False).users.tolist() == [0, 5]


@pytest.fixture(params=["text", "frame"])
def read_times(request, write_file):
    def read_columns(time_columns, **options):
        source = {"user": [1, 2], "item": [1, 1], "rating": [4, 3]} | time_columns
        if request.param == "text":
            rows = [source, *zip(*source.values(), strict=True)]
            source = write_file("".join(",".join(map(str, row)) + "\n" for row in rows))
        times = read_ratings(source, **options).times
        return None if times is None else times.tolist()

    return read_columns


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"date": [2019, 2020]}, {}, [1_546_300_800, 1_577_836_800]),
        ({"date": [20240131, 0]}, {}, [DAY, MISSING_TIME]),
        ({"date": [20240131] * 2}, {"time_format": "%Y%m%d"}, [DAY] * 2),
        ({"timestamp": [DAY * 1000, 0]}, {}, [DAY, MISSING_TIME]),
        ({"timestamp": [DAY * 10**9, DAY]}, {}, [DAY] * 2),
        ({"timestamp": [1, 2]}, {"time_format": "epoch"}, [1, 2]),
        ({"time": ["2024-01-31 00:00:09Z"] * 2}, {"time_format": "%F %T%z"}, [DAY + 9] * 2),
        ({"date": ["2024-01-31"] * 2, "time": ["13:05", ""]}, {}, [DAY + 47_100, DAY]),
        ({"time": [35, 20], "date": ["2024-01-31"] * 2}, {}, [DAY] * 2),
        ({"Time": ["NA", "Weekend"]}, {}, None),
        ({"time": ["2024-01-31", "soon"]}, {"columns": "user,item,rating"}, None),
    ],
)
def test_times(read_times, columns, options, expected):
    assert read_times(columns, **options) == expected


@pytest.mark.parametrize(("times", "expected"), [([35, 20], None), ([DAY, 7], [DAY, MISSING_TIME])])
def test_an_implausible_number_never_becomes_1970(read_times, times, expected):
    with pytest.warns(UserWarning, match="no plausible dates.*time_format"):
        assert read_times({"time": times}) == expected


def test_a_time_column_that_columns_omits_does_not_block_the_read(read_times):
    with pytest.warns(UserWarning, match="times are not read.*ambiguous"):
        assert read_times({"date": ["01/02/2024"] * 2}, columns="rating=rating") is None


def test_row_numbers_are_not_the_ids_of_attributes(write_file):
    table = read_attributes(write_file(",ref,genre\n0,101,Drama\n1,102,Comedy\n"))
    assert (table.ids.ids.tolist(), [*table.columns]) == ([101, 102], ["genre"])
    with pytest.raises(InputError, match="'age' may be"):
        read_attributes(write_file(",age,genre\n1,101,Drama\n2,102,Comedy\n"))


@pytest.mark.parametrize(
    "header",
    [
        "user_id,track_id,artist,rating",
        "user_id,song_id,artist_id,rating",
        "user_id,item_id,client,rating",
        "user_id,item_id,member,rating",
    ],
)
def test_a_specific_name_outranks_a_descriptive_one(write_file, header):
    ratings = read_ratings(write_file(f"{header}\n1,2,3,4\n"))
    assert (ratings.users[0], ratings.items[0]) == (1, 2)


@pytest.mark.parametrize(
    "header",
    [
        "user,title,artist,rating",
        "user,title,album_id,rating",
        "username,item,client,rating",
        "Id,Title,User_id,review/score",
    ],
)
def test_two_descriptive_names_are_ambiguous(write_file, header):
    with pytest.raises(InputError, match=r"ambiguous.*--columns"):
        read_ratings(write_file(f"{header}\n7,a,b,4\n7,a,c,4\n"))


def test_a_row_id_does_not_rival_a_title(write_file):
    path = write_file("id,user,title,rating\n1,7,Up,4\n2,8,Up,3\n")
    assert read_ratings(path).items.tolist() == ["Up", "Up"]


def test_an_unnamed_first_column_may_be_the_id(write_file):
    assert read_attributes(write_file(",f0,f1\n0,0.12,0.5\n1,0.37,0.25\n")).ids.ids.tolist() == [
        0,
        1,
    ]
    path = write_file(",age,sex\n0,25,M\n1,31,F\n")
    with pytest.raises(InputError, match=r"'age' may be.*--columns"):
        read_attributes(path)
    assert read_attributes(path, "id,age,sex").ids.ids.tolist() == [0, 1]


@pytest.mark.parametrize("index", [[101, 205, 307], range(101, 104)])
def test_an_unnamed_pandas_index_may_be_the_id(write_file, index):
    frame = pd.DataFrame({"genre": ["a", "a", "b"], "year": [1999, 2000, 2001]}, index)
    for convert in pd.DataFrame, lambda frame: write_file(frame.to_parquet()):
        assert read_attributes(convert(frame)).ids.ids.tolist() == [*index]
        source = convert(frame[["year", "genre"]])
        with pytest.raises(InputError, match="'year' may be"):
            read_attributes(source)
        assert read_attributes(source, "id,year,genre").ids.ids.tolist() == [*index]
        assert read_attributes(source, "year,genre").ids.ids.tolist() == [1999, 2000, 2001]


@pytest.mark.parametrize(
    "content",
    ['"# 1 Crush",4\nHeat,3\n', '"# 1 Crush" 4\nHeat 3\n', "item,rating\n# 1 Crush,4\nHeat,3\n"],
)
def test_a_title_that_starts_as_a_comment_is_data(write_file, content):
    assert read_history(write_file(content), 1).items.tolist() == ["# 1 Crush", "Heat"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("#exported by tool, v2, 2024\n1,2,3\n", [1]),
        ("user,item,rating\n-,-,-\n1,2,3\n", [1]),
        ("user,item,rating\n# a note\n1,2,3\n", [1]),
        ("reader,101,4\nbob,102,3\n", ["reader", "bob"]),
        ("99999,1,4\n1e+05,1,3\n1.5e+07,1,3\n", [99_999, 100_000, 15_000_000]),
    ],
)
def test_the_users_of_an_irregular_file(write_file, content, expected):
    assert read_ratings(write_file(content)).users.tolist() == expected
    assert read_ratings(write_file(content), id_types=(type(expected[0]), int)).users.size


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_ratings, "1,2,3\n# 5,6,4\n2,2,3\n", "line 2.*comment or a row"),
        (read_ratings, "id,user,item,rating\n1,1,2,3\n# 2,5,6,4\n", "line 3.*comment or a row"),
        (read_ratings, "#exported,v2,2024\n1,2,3\n", "line 1.*comment"),
        (read_ratings, "item,user,rating\nUp,1,3\n# 1 Crush,4\nBig,1,2\n", "line 3: expected 3"),
        (read_ratings, "1:\n10,3\n9:,3\n11,4\n", "line 3: a movie's line"),
        (read_pairs, "1:\n10,3\n9:,3\n11,4\n", "line 3: a movie's line"),
        (read_pairs, "1,2\nuser,item\n3,4\n", "line 2: the header"),
        (read_pairs, "ann,up\nuserId,movieId\nbob,big\n", "line 2: the header"),
    ],
)
def test_a_row_that_may_not_be_data_is_refused(write_file, reader, content, message):
    with pytest.raises(InputError, match=message):
        reader(write_file(content))


@pytest.mark.parametrize(
    "content",
    ["# 1 Crush,4\nHeat,3\n", "Up,4\nBig,3\nTotal,7\nAverage,3.5\n", "Total,7\n1,4\n2,3\n"],
)
def test_a_history_with_totals_or_an_ambiguous_comment_is_refused(write_file, content):
    with pytest.raises(InputError, match="comment"):
        read_history(write_file(content), 1)


def test_a_title_above_space_separated_pairs_is_skipped(write_file):
    assert read_pairs(write_file("Export 2024-01-01\nuser item\n1 2\n")).users.tolist() == [1]


def test_a_comment_among_netflix_pairs_is_skipped(write_file):
    assert read_pairs(write_file("1:\n10\n# c\n11\n")).users.tolist() == [10, 11]


@pytest.mark.parametrize(
    ("header", "early", "late"),
    [
        ("", "0", DAY),
        ("user,item,rating,timestamp,date\n", ",", f"{DAY},"),
        ("user,item,rating,timestamp,date\n", ",", ",2024-01-31"),
        ("user,item,rating,date,time\n", "2024-01-30,1950", "2024-01-31,2015"),
    ],
)
def test_the_last_row_keeps_its_time(write_file, header, early, late):
    body = "".join(f"{user},1,4,{early}\n" for user in range(1, 150))
    assert read_ratings(write_file(f"{header}{body}150,1,4,{late}\n")).times[-1] == DAY


@pytest.mark.parametrize(
    "content",
    [
        "user_id,book_id,rating,date_added\n1,1,0,2024-01-31\n1,2,4,2024-01-31\n",
        "username,anime_id,my_score\na,1,0\na,2,4\n",
    ],
)
def test_0_is_unrated_in_a_known_dump(write_file, content):
    assert read_ratings(write_file(content)).values.tolist() == [4]


@pytest.mark.parametrize("user", ["1,101", "1.101", "1\xa0101", "\uff11\uff12"])
def test_formatted_integer_ids_stay_text_with_a_warning(write_file, user):
    with pytest.warns(UserWarning, match="are kept as text"):
        ratings = read_ratings(write_file(f"user;item;rating\n{user};1;3\n7;1;4\n".encode()))
    assert ratings.users.tolist() == [user, "7"]


def test_a_rating_in_a_frame_is_parsed_whole():
    with pytest.raises(InputError, match=r"'1\.0\.0' is not a number"):
        read_ratings({"user": [1], "item": [2], "rating": ["1.0.0"]})


def test_a_negative_integer_as_r_writes_it(write_file):
    assert read_pairs(write_file("user,item\n-1e+05,1\n2,1\n")).users.tolist() == [-100_000, 2]


def test_a_quote_in_a_comment_hides_no_row(write_file):
    content = '# x;"b\n\n1;3;3;"b"\n2;4;3;a\n3;5;3;a\n'
    assert read_pairs(write_file(content), columns="user,item").users.tolist() == [1, 2, 3]


@pytest.mark.parametrize("option", ["columns", "encoding", "separator", "time_format"])
def test_an_option_of_another_type_is_named(write_file, option):
    with pytest.raises(InputError, match=f"{option} must be a .*, not 5"):
        read_ratings(write_file("1,2,3\n"), **{option: 5})


def test_a_null_in_a_list_is_no_label(write_file):
    for source in write_file('{"id":1,"tags":["a",null]}'), {"id": [1], "tags": [["a", None]]}:
        assert read_attributes(source).column("tags").tolist() == ["a"]
