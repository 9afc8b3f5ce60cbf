import io
from pathlib import Path

import pandas
import pytest
from typer.testing import CliRunner

import fastrec
from fastrec.cli import app


def parse_stdout(result):
    return pandas.read_csv(io.StringIO(result.stdout))


def assert_lists_equal(frame, lists):
    pandas.testing.assert_frame_equal(frame, lists.to_frame(), check_dtype=False)


@pytest.mark.parametrize("users", ["--user 3 1", "-u 3 -u 1", "-u 3,1", "--users-file users.txt"])
def test_selected_users_with_filters(run_cli, model, users):
    Path("users.txt").write_bytes(b'\xef\xbb\xbfuserId\r\n 3\r\n\r\n"1"\r\n')
    Path("allow.txt").write_text("\n".join(map(str, range(20))))
    options = "-n 4 --allow-file allow.txt --deny 2 --deny 5 --min-ratings 9 --include-rated"
    expected = model.recommend([3, 1], 4, False, range(20), [2, 5], 9)
    assert_lists_equal(parse_stdout(run_cli(f"recommend m {users} {options}")), expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_all_users_in_chunks(run_cli, model, suffix, monkeypatch):
    monkeypatch.setattr("fastrec.cli.lists.ROWS_PER_CHUNK", 70)
    run_cli(f"recommend m --all -o out.{suffix}")
    assert_lists_equal(
        getattr(pandas, f"read_{suffix}")(f"out.{suffix}"), model.recommend(model.user_ids_)
    )


@pytest.mark.parametrize(("option", "user"), [("", -1), ("--user 3", 3)])
def test_a_history_is_folded_in(run_cli, model, option, user):
    Path("me.csv").write_text("item,rating\n1,5\n2,1\n")
    folded = model.fold_in(fastrec.Ratings([user] * 2, [1, 2], [5, 1]))
    actual = parse_stdout(run_cli(f"recommend m --history me.csv {option}"))
    assert_lists_equal(actual, folded.recommend([user]))


def test_unknown_ids_warn(run_cli):
    result = run_cli("recommend m --user 999 --deny 777")
    assert len(parse_stdout(result)) == 10
    assert ["999" in line for line in result.stderr.splitlines()] == [True, False]


def test_an_empty_allow_list_allows_nothing(run_cli):
    Path("none.txt").touch()
    assert run_cli("recommend m --user 1 --allow-file none.txt").stdout == "user,rank,item,score\n"


def test_formula_titles_are_escaped_in_csv_but_not_in_parquet(run_cli):
    Path("titles.csv").write_text("item,genre,title\n0,a,=1+1\n1,b,@home\n2,c,Up\n")
    line = "recommend m --user 1 --include-rated --allow 0,1,2,3 --titles titles.csv"
    titles = parse_stdout(run_cli(line)).sort_values("item")["title"].fillna("")
    assert list(titles) == ["'=1+1", "'@home", "Up", ""]
    run_cli(f"{line} -o out.parquet")
    titles = pandas.read_parquet("out.parquet").sort_values("item")["title"].fillna("")
    assert list(titles) == ["=1+1", "@home", "Up", ""]


@pytest.mark.parametrize(
    "text",
    [
        "Members, May\n\nuser id\n3\n1",
        "user;\n3;\n;\n1;\n",
        "3,\n1,",
        "3.0\n1.0",
        "age,userId\n,3\n20,1",
    ],
)
def test_id_files_exported_from_spreadsheets(run_cli, text):
    Path("users.txt").write_text(text)
    assert list(parse_stdout(run_cli("recommend m --users-file users.txt -n 1"))["user"]) == [3, 1]


def test_a_list_of_text_ids_is_read_exactly(run_cli, get_error):
    users = ["user", "NA", "007", "Smith, J", "a;b", '"Al" B']
    fastrec.Baseline().fit(fastrec.Ratings(users, range(6), [1, 2, 3, 4, 5, 3])).save("text")
    Path("users.txt").write_text('user\nNA\n007\n"Smith, J"\na;b\n"Al" B\n')
    run_cli("recommend text --users-file users.txt -n 1 -o out.parquet")
    assert list(pandas.read_parquet("out.parquet")["user"]) == users
    Path("users.txt").write_text("NA\t5\n007\t4\n")
    assert "line 1: expected one id" in get_error("recommend text --users-file users.txt")


def test_a_list_of_ids_in_another_format_is_refused(get_error):
    Path("users.jsonl").write_text('{"user":"u1"}\n{"user":"u2"}\n')
    assert "users.jsonl is JSON" in get_error("recommend m --users-file users.jsonl")


def test_an_invalid_id_is_reported_with_its_line_number(get_error):
    Path("users.txt").write_text("3\n\nabc\nuser\n")
    assert "users.txt, line 3" in get_error("recommend m --users-file users.txt")


def test_titles_without_a_known_item_are_rejected(get_error):
    Path("titles.csv").write_text("item,title\n9999,Up\n")
    assert "--titles" in get_error("recommend m --user 1 --titles titles.csv")


@pytest.mark.parametrize(
    ("line", "expected"),
    [("recommend m --all", "chunk: File too large\n"), ("predict m test.csv.gz", "TMPDIR")],
)
def test_a_full_temporary_directory_is_reported(get_error, line, expected):
    resource = pytest.importorskip("resource")
    pandas.read_csv("test.csv").to_csv("test.csv.gz", index=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        message = get_error(f"{line} -o out.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert expected in message


@pytest.mark.parametrize(
    "arguments",
    [
        "m --user 1 3 --allow 2 4 5 6 --deny 4 5",
        "--user 1 3 --deny 4 5 --allow 2 4 5 6 m",
        "--user 1 m -u3 --deny=4 5 --allow 2,4 5 6",
    ],
)
def test_each_option_takes_the_ids_that_follow_it(run_cli, model, arguments):
    expected = model.recommend([1, 3], 10, False, [2, 6])
    assert_lists_equal(parse_stdout(run_cli(f"recommend {arguments} --include-rated")), expected)


def test_an_id_after_another_option_is_a_usage_error():
    result = CliRunner().invoke(app, ["recommend", "m", "--user", "1", "-n", "5", "7"])
    assert result.exit_code == 2 and "unexpected extra argument(s) (7)" in result.output
