import numpy as np
import pytest

from fastrec.data import IdMap, Ratings
from fastrec.io.reading import read_attributes


def contents(table):
    columns = {
        name: [None if value != value else value for value in column.tolist()]
        for name, column in table.columns.items()
    }
    return {"id": table.ids.ids.tolist(), **columns}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('movie,year,title\n1,1999,"A, B; C"\n2,,NA\n3,2001,"D" E\n', None),
        ('Films\n\nmovie;year;title\n3;2001;"D" E\n1;1999,0;A, B; C\n2;;NA\n', None),
        ('1,1999,A, B; C\n2,NULL,NA\n3,2001,"D" E\n', "movie,year,title"),
        ('1::1999::A, B; C\n2::?::NA\n3::2001::"D" E\n', ["year", "title"]),
        ('1|x|1999|A, B; C\n2|x||NA\n3|x|2001|"D" E\n', "id,_,year,title"),
        (',id,year,title\n0,1,1999,"A, B; C"\n1,2,,NA\n2,3,2001,"""D"" E"\n', None),
        ('id\tx\tyear\ttitle\n1\t\t1999\tA, B; C\n2\t\t\tNA\n3\t\t2001\t"D" E', "year,title"),
    ],
)
def test_tables_as_people_have_them(write_file, content, columns):
    assert contents(read_attributes(write_file(content), columns)) == {
        "id": [1, 2, 3],
        "year": [1999, None, 2001],
        "title": ["A, B; C", "NA", '"D" E'],
    }


def test_stray_separators_keep_their_quotes(write_file):
    titles = ['"Weird Al" Live, 2', 'Foo, "Bar"', '12" mix, b']
    lines = (f"{row},{title}\n" for row, title in enumerate(titles))
    assert contents(read_attributes(write_file("id,title\n" + "".join(lines))))["title"] == titles


def test_unnamed_columns_are_numbered_and_codes_stay_text(write_file):
    table = read_attributes(write_file("1;F;02460;7\n2;;10001\n3;M;10002;8\n"))
    assert contents(table) == {
        "id": [1, 2, 3],
        "column1": ["F", None, "M"],
        "column2": ["02460", "10001", "10002"],
        "column3": [7, None, 8],
    }
    with pytest.raises(ValueError, match="column1, column2, column3"):
        table.column("age")


def test_a_header_that_cannot_be_seen_can_be_declared(write_file):
    path = write_file("author,country\nann,NL\n")
    assert len(read_attributes(path)) == 2
    assert contents(read_attributes(path, header=True)) == {"id": ["ann"], "country": ["NL"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,title,genre\n1,Up,Comedy\n2,Sting, The,Crime\n", "line 3: expected 3 columns"),
        ("id,age\n1,30\nThe end\n", "line 3: expected 2 columns"),
        ("id,age\n1,30\n,40\n", "line 3: the id is empty"),
        ("id,age\n1,30\n1,40\n", "Id 1 has two values for 'age'"),
        ("id,age\n1,30\nid,age\n2,40\n", "line 3: the header is repeated"),
        ("id,age,age\n1,30,40\n", "Two columns"),
        ("id,title\n1,é\n".encode("latin-1"), "line 2.*--encoding"),
    ],
)
def test_bad_tables(write_file, content, message):
    with pytest.raises(ValueError, match=message):
        read_attributes(write_file(content))


def test_aligned_has_a_row_for_each_code():
    table = read_attributes({"id": [5, 3], "age": [50, 30], "job": ["x", "y"]})
    aligned = table.align_columns(IdMap(np.array([5, 4, 3])))
    np.testing.assert_array_equal(aligned["age"], [50, np.nan, 30])
    assert aligned["job"].tolist() == ["x", None, "y"]


def test_attached_tables_are_joined_and_keep_unrated_ids(write_file):
    ratings = Ratings([1], ["7"], [3]).with_attributes(
        items=[write_file("id,year\n7,1999\n8,2000\n")]
    )
    ratings = ratings.with_attributes(items={"id": ["9", "7"], "year": [2001, None], "a": [1, 2]})
    assert contents(ratings.item_attributes) == {
        "id": ["7", "8", "9"],
        "year": [1999, 2000, 2001],
        "a": [2, None, 1],
    }
    with pytest.raises(ValueError, match="two values for 'year'"):
        ratings.with_attributes(items={"id": ["7"], "year": [1]})


def test_attributes_that_cannot_match_do_not_pass_in_silence():
    ratings = Ratings([1], [2], [3])
    with pytest.raises(TypeError, match=r"int.*str"):
        ratings.with_attributes(users={"id": ["1"], "age": [30]})
    with pytest.warns(UserWarning, match="No id"):
        ratings.with_attributes(users={"id": [2], "age": [30]})


def test_a_failed_formula_among_numbers_is_missing(write_file):
    table = read_attributes(write_file("id,score,note\n1,#DIV/0!,#REF!\n2,7.5,good\n"))
    assert contents(table) == {"id": [1, 2], "score": [None, 7.5], "note": ["#REF!", "good"]}


def test_a_word_that_makes_text_of_numbers_is_named(write_file):
    with pytest.warns(UserWarning, match="'about 7'"):
        table = read_attributes(write_file("id,score\n1,5\n2,about 7\n3,6\n4,8\n"))
    assert contents(table)["score"] == ["5", "about 7", "6", "8"]


@pytest.mark.parametrize("is_file", [True, False])
def test_an_id_that_is_not_first_must_be_named(write_file, is_file):
    frame = {"title": ["Up", "Heat"], "movieId": [2, 1]}
    path = write_file("title,movieId\nUp,2\nHeat,1\n") if is_file else frame
    with pytest.raises(ValueError, match=r"'movieId' may be.*columns"):
        read_attributes(path)
    assert contents(read_attributes(path, "movieId,title")) == {
        "id": [1, 2],
        "title": ["Heat", "Up"],
    }
    assert contents(read_attributes(write_file("sku,account_id\na,2\n")))["id"] == ["a"]


def test_an_infinite_value_is_missing(write_file):
    scores = read_attributes(write_file("id,score\n1,inf\n2,3\n3,-inf\n")).columns["score"]
    np.testing.assert_array_equal(scores, [np.nan, 3, np.nan])
