"""Output formats, and ids that a spreadsheet would evaluate as formulas."""

import pandas
import pytest

import fastrec

FORMULA_IDS = ["=2+2", "@SUM(1)", "-2+3|cmd", "+A1!B", "-\n(1)"]
EXACT_IDS = ["-5x", "+44", "@u2", "a=b(c)", "007"]


def read_output(path):
    options = {"dtype": {"user": str, "item": str}}
    if ".json" in path:
        return pandas.read_json(path, lines=".jsonl" in path, **options)
    if ".parquet" in path:
        return pandas.read_parquet(path)
    return pandas.read_csv(path, sep="\t" if ".tsv" in path else ",", **options)


@pytest.mark.parametrize("command", ["recommend m --all --include-rated", "predict m pairs.csv"])
@pytest.mark.parametrize(
    "path",
    ["o.csv", "o.tsv", "o.json", "o.jsonl", "o.parquet", "o.tsv.gz", "o.json.xz", "o.csv.bz2"],
)
def test_the_suffix_selects_the_format_and_formulas_are_escaped(
    run_cli, monkeypatch, command, path
):
    for module in "lists", "commands.predict":
        monkeypatch.setattr(f"fastrec.cli.{module}.ROWS_PER_CHUNK", 4)
    ids = FORMULA_IDS + EXACT_IDS
    ratings = fastrec.Ratings(ids, ids, [1, 2, 3, 4, 5] * 2)
    ratings.to_frame().to_csv("pairs.csv", index=False)
    fastrec.Baseline().fit(ratings).save("m")
    run_cli(f"{command} -o {path}")
    prefix = "'" if ".csv" in path or ".tsv" in path else ""
    frame, expected = read_output(path), {prefix + text for text in FORMULA_IDS} | {*EXACT_IDS}
    assert set(frame["user"]) == set(frame["item"]) == expected
    assert frame.iloc[:, -1].between(1, 5).all()


def test_no_rows_are_an_empty_json_array(run_cli):
    run_cli("recommend m --user 1 --allow 1 --deny 1 -o o.json")
    assert read_output("o.json").empty


@pytest.mark.parametrize("path", ["o.xlsx", "o.parquet.gz", "o.csv.zip"])
def test_an_unsupported_format_is_rejected(get_error, path):
    assert "does not write" in get_error(f"recommend m --all -o {path}", 2)
