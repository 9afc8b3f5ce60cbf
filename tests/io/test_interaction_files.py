"""Files of events, and telling them from files of ratings."""

import pandas as pd
import pytest

from fastrec import Interactions, Ratings, read_interactions, read_ratings
from fastrec.io.reading import read_feedback

pytestmark = pytest.mark.filterwarnings("error")
LOG = """timestamp,visitorid,event,itemid,quantity
1700000001,1,view,7,
1700000009,1,Purchase,7,2
1700000003,2,view,8,0
1700000004,2,remove,9,
"""


def list_rows(events):
    return [
        *zip(events.users.tolist(), events.items.tolist(), events.weights.tolist(), strict=True)
    ]


@pytest.mark.parametrize(
    ("text", "weights", "has_times"),
    [
        ("1,7\n1,7\n2,8\n", [2, 1], False),
        ("1 7\n1 7\n2 8\n", [2, 1], False),
        ("item_id;user_id\n7;1\n8;2\n", [1, 1], False),
        ("user,item,plays\n1,7,1950\n2,8,35000\n", [1950, 35000], False),
        ("1,7,1700000000\n2,8,1700000001\n", [1, 1], True),
        ("1\t7\t2024-01-31 10:00:00\n2\t8\t2024-02-01 11:00:00\n", [1, 1], True),
        ("1,7,view,1700000000\n2,8,buy,1700000001\n", [1, 1], True),
        ("user,item,price,time\n1,7,129.99,1700000000\n2,8,5.5,1700000001\n", [1, 1], True),
        (
            "t_dat,customer_id,article_id,price,channel\n2020-01-01,1,7,0.05,2\n2020-01-02,2,8,0.03,1\n",
            [1, 1],
            True,
        ),
        (",user,item,session_id\n0,1,7,1\n1,2,8,2\n", [1, 1], False),
    ],
)
def test_a_file_without_ratings_is_interactions(write_file, text, weights, has_times):
    for read in read_interactions, read_feedback:
        events = read(write_file(text))
        assert list_rows(events) == [(1, 7, weights[0]), (2, 8, weights[1])]
        assert (events.times is not None) == has_times


@pytest.mark.parametrize(
    "text", ["1,7,4\n2,8,5\n", "user,item,plays,stars\n1,7,9,4\n2,8,9,5\n", "7:\n1,4\n8:\n2,5\n"]
)
def test_a_file_with_ratings_is_ratings(write_file, text):
    rows = read_feedback(write_file(text))
    assert type(rows) is Ratings and rows.values.tolist() == [4, 5]


def test_an_unnamed_third_column_is_a_weight_and_a_named_rating_is_not(write_file):
    assert read_interactions(write_file("1,7,1950\n2,8,3\n")).weights.tolist() == [1950, 3]
    assert read_interactions(write_file("user,item,rating\n1,7,-4\n")).weights.tolist() == [1]
    with pytest.raises(ValueError, match="looks like times"):
        read_ratings(write_file("1,7,1700000001\n2,8,1700000002\n"))


def test_event_weights_multiply_quantities(write_file):
    weights = {"view": 1, "purchase": 5, "remove": 0}
    for source in write_file(LOG), pd.read_csv(write_file(LOG)):
        events = read_interactions(source, event_weights=weights)
        assert list_rows(events) == [(1, 7, 11), (2, 8, 1)]
        assert events.times.tolist() == [1700000009, 1700000003]
    assert list_rows(read_interactions(write_file(LOG))) == [(1, 7, 3), (2, 8, 1), (2, 9, 1)]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("7,x,3,1\n", "item,_,weight,user"),
        ("who,what,secs\n1,7,3\n", {"user": "who", "item": "what", "weight": "secs"}),
        ("user,item,clicks,views\n1,7,3,9\n", "weight=clicks"),
        ("user,item,clicks,views\n1,7,3,9\n", ["user", "item", "clicks"]),
    ],
)
def test_columns_names_the_weight(write_file, text, columns):
    assert list_rows(read_interactions(write_file(text), columns)) == [(1, 7, 3)]
    assert type(read_feedback(write_file(text), columns)) is Interactions


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LOG, {"event_weights": {"view": 1}}, "line 3: .*no weight for 'Purchase', 'remove'"),
        (LOG, {"event_weights": {"view": -1}}, r"event_weights\['view'\] must be at least 0"),
        ("user,item\n1,7\n", {"event_weights": {"view": 1}}, "needs a column of event types"),
        ("user,item,quantity\n1,7,2\n1,7,-1\n", {}, "line 3: the weight -1 is negative"),
        ("user,item,plays\n1,7,2\n1,8,many\n", {}, "line 3: the weight 'many' is not a number"),
        ("user,item,clicks,views\n1,7,3,9\n", {}, "both 'clicks' and 'views' could be the weight"),
        ("1,7,3,9\n", {}, "roles of its columns are ambiguous"),
        ("1,7,4000,pv,1500000000\n", {}, "roles of its columns are ambiguous"),
        ("user;item;quantity\n1;7;900\n1;8;1.089\n", {}, "line 3: .*could be 1.089 or 1089"),
    ],
)
def test_an_error_names_its_cause(write_file, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_interactions(write_file(text), **options)


def test_rows_of_weight_zero_are_skipped_with_a_warning(write_file):
    with pytest.warns(UserWarning, match="1 row of weight 0"):
        assert list_rows(read_interactions(write_file("user,item,clicked\n1,7,1\n1,8,0\n"))) == [
            (1, 7, 1)
        ]


def test_a_guess_or_an_ignored_flag_warns(write_file):
    with pytest.warns(UserWarning, match="ignored the column 'label' of 0 and 1"):
        read_interactions(write_file("user,item,label\n1,7,1\n1,8,0\n"))
    with pytest.warns(UserWarning, match="took the column 'cookie' as the user"):
        assert (
            len(
                read_interactions(
                    write_file("cookie,url\n" + "".join(f"c{i},/p{i}\n" for i in range(6)))
                )
            )
            == 6
        )


@pytest.mark.parametrize("other", ["2.0", "2.5", "0.500"])
def test_another_decimal_point_settles_a_weight(write_file, other):
    events = read_interactions(write_file(f"user,item,weight\n1,7,1.125\n1,8,{other}\n"))
    assert events.weights.tolist() == [1.125, float(other)]
