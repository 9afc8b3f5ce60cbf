import io
from pathlib import Path

import pandas as pd
import pytest

import fastrec as fr


def read_csv_output(result):
    return pd.read_csv(io.StringIO(result.stdout))


def assert_lists_equal(result, expected):
    frame = read_csv_output(result)
    assert len(frame) > 0
    pd.testing.assert_frame_equal(frame, expected.to_frame(), check_dtype=False)


def test_similar_items_with_filters(run_cli, model):
    Path("denied.txt").write_text("4\n")
    assert_lists_equal(run_cli("similar m --item 1 --item 2 -n 3"), model.similar_items([1, 2], 3))
    allowed = " ".join(map(str, range(20)))
    result = run_cli(f"similar m -i 1 2 --allow {allowed} --deny 3 --deny-file denied.txt")
    assert_lists_equal(result, model.similar_items([1, 2], allow=range(20), deny=[3, 4]))


def test_similar_users_are_not_limited_by_the_item_count(run_cli):
    model = fr.Popularity().fit(fr.Interactions(range(6), [0] * 6))
    model.save("events")
    result = run_cli("similar events --user 1")
    assert_lists_equal(result, model.similar_users([1]))
    assert len(read_csv_output(result)) == 5


def test_titles_and_unknown_items(run_cli):
    Path("titles.csv").write_text("item,title\n" + "".join(f"{i},T{i}\n" for i in range(40)))
    result = run_cli("similar m --item 1 999 --titles titles.csv")
    frame = read_csv_output(result)
    assert set(frame["query"]) == {1} and frame.title.tolist() == [f"T{i}" for i in frame.item]
    assert "does not know 1 item (first: 999)" in result.stderr


def test_a_query_id_that_is_a_formula_is_escaped(run_cli):
    fr.Popularity().fit(fr.Interactions([1, 1], ["=a", "b"])).save("events")
    assert read_csv_output(run_cli("similar events --item =a"))["query"].tolist() == ["'=a"]


def test_explain_writes_one_row_per_term(run_cli, ratings):
    model = fr.SGDFactorization(n_factors=2, date_biases=True).fit(ratings)
    model.save("dated")
    frame = read_csv_output(run_cli("explain dated --user 1 --item 2 --time 2003-01-01"))
    expected = model.explain(1, 2, "2003-01-01")
    assert dict(zip(frame.term, frame.value, strict=True)) == pytest.approx(expected.terms)
    assert frame.prediction.tolist() == pytest.approx([expected.prediction] * len(frame))


def test_explain_warns_of_an_unknown_id(run_cli):
    assert "does not know 1 user (first: 999)" in run_cli("explain m -u 999 -i 2").stderr


@pytest.mark.parametrize(
    "line",
    [
        "predict m test.csv",
        "recommend m --all",
        "similar m -i 1",
        "similar m -u 1",
        "explain m -u 1 -i 2",
    ],
)
def test_json_lines_by_suffix_and_on_stdout(run_cli, line):
    run_cli(f"{line} -o rows.jsonl")
    text = run_cli(f"{line} --format jsonl").stdout
    assert text == Path("rows.jsonl").read_text()
    frame = pd.read_json(io.StringIO(text), lines=True)
    pd.testing.assert_frame_equal(frame, read_csv_output(run_cli(line)), check_dtype=False)
