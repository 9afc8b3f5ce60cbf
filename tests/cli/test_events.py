"""The commands on a log of events, and with ranking models."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import fastrec
from fastrec.cli import app


@pytest.fixture(autouse=True)
def write_events(ratings, model):
    frame = ratings.to_frame()
    frame["event"] = frame.pop("rating").ge(4).map({True: "buy", False: "view"})
    frame.to_csv("events.csv", index=False)


def test_a_log_gives_lists_for_every_user_in_two_commands(run_cli, ratings):
    status = run_cli("train events.csv -o events.fastrec").stderr
    assert "no rating column, so read as 1,500 interactions" in status and "chosen on" in status
    run_cli("recommend events.fastrec --all -n 1 --include-rated -o lists.csv")
    assert pd.read_csv("lists.csv")["user"].tolist() == ratings.user_ids.ids.tolist()
    assert json.loads(run_cli("info events.fastrec --json").stdout)["model"] == "Recommender"


def test_event_weights_and_interactions_force_events(run_cli, get_error, ratings):
    status = run_cli("train events.csv -m ease -o e --event-weights view=0,buy=2").stderr
    assert f"{(ratings.values >= 4).sum()} interactions" in status
    assert "1,500 interactions" in run_cli("train ratings.csv -m ease -o e --interactions").stderr
    assert "TYPE=NUMBER" in get_error("train events.csv -o e --event-weights view", 2)
    assert "Recommender" in get_error("train events.csv -m sgd -o e")


@pytest.mark.parametrize("text", ["1\n2\n", "item\n1\n2\n", "1,1\n2,1\n", "plays,item\n1,1\n1,2\n"])
def test_a_history_needs_no_ratings(run_cli, text):
    run_cli("train events.csv -m rp3beta -o e")
    Path("history.csv").write_text(text)
    run_cli("recommend e --history history.csv -o lists.csv")
    expected = fastrec.load("e").fold_in(fastrec.Interactions([-1, -1], [1, 2])).recommend(-1)
    assert pd.read_csv("lists.csv")["item"].tolist() == expected.items.tolist()


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("# my plays\nitem,plays\n1,500\n2,3\n", ""),
        ('My plays\n"item";"plays"\n1;500\n2;3\n', ""),
        ("1::500\n2::3\n", ""),
        ("1 500\n2 3\n", ""),
        ("1/500\n2/3\n", "--separator /"),
    ],
)
def test_a_history_keeps_its_weights(run_cli, text, option):
    run_cli("train events.csv -m rp3beta -o e")
    Path("history.csv").write_text(text)
    assert "weight=" in run_cli(f"recommend e --history history.csv {option}").stderr


@pytest.mark.parametrize("text", ["1\n2\n", "plays,item\n1,1\n1,2\n"])
def test_a_history_can_be_a_pipe(run_cli, text):
    run_cli("train events.csv -m rp3beta -o e")
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as stream:
        stream.write(text)
        stream.close()
        assert "2 interactions" in run_cli(f"recommend e --history /dev/fd/{reader}").stderr


@pytest.mark.parametrize("text", ["1\nx\n", "item,plays\n1,x\n"])
def test_an_error_in_a_history_names_standard_input(run_cli, text):
    run_cli("train events.csv -m rp3beta -o e")
    result = CliRunner().invoke(app, "recommend e --history -", input=text)
    assert "standard input, line 2: " in result.stderr


@pytest.mark.parametrize(
    "holdout", ["", "--split last --test-size 1", "--folds 2 --split time", "--cutoff 2021-01-01"]
)
def test_ranking_metrics_come_beside_popularity(run_cli, ratings, holdout):
    holdout = holdout.replace("2021-01-01", str(int(pd.Series(ratings.times).median())))
    records = json.loads(run_cli(f"evaluate events.csv -m ease --json {holdout}").stdout)
    assert [record["model"] for record in records] == ["ease", "popularity"]
    assert all(
        {"ndcg", "map", "coverage"} <= record.keys() and "rmse" not in record for record in records
    )


def test_a_saved_model_is_compared_with_its_own_popularity(run_cli):
    run_cli("train train.csv -o r")
    saved, fitted = (
        json.loads(run_cli(f"evaluate {path} --test test.csv --json").stdout)
        for path in ("r", "train.csv")
    )
    for key in "ndcg", "rmse":
        assert [record.get(key) for record in saved] == [record.get(key) for record in fitted]
    assert "hit rate@10" in run_cli("evaluate r --test test.csv --by item").stdout


def test_options_that_the_default_lacks_select_a_factor_model(run_cli):
    assert "Fitted ImplicitALS()" in run_cli("train events.csv -o e --no-history").stderr
    assert (
        "BayesianFactorization(n_factors=2)"
        in run_cli("train ratings.csv -o e --set n_factors=2").stderr
    )
    search = json.loads(run_cli("tune events.csv --grid n_factors=2,4 --folds 2 --json").stdout)
    assert search["metric"] == "ndcg" and len(search["candidates"]) == 2


COUNTS = [1, 1, 2, 1, 3, 1, 5, 2, 9, 14, 1, 27, 4, 60, 2, 130]


@pytest.mark.parametrize(
    ("values", "header", "options", "n_hints"),
    [
        ([1], "", "", 1),
        (COUNTS, "", "", 1),
        (COUNTS, "", "--interactions", 0),
        (COUNTS, "", "--rating-scale 0,200", 0),
        (COUNTS, "user,item,rating\n", "", 0),
        ([1, 1, 1, 1, 2, 3, 4, 5], "", "", 0),
        ([1, 1, 1, 1, 1, 4, 7, 10], "", "", 0),
        (range(0, 101, 5), "", "", 0),
    ],
)
def test_train_suggests_interactions(run_cli, values, header, options, n_hints):
    rows = (f"{row // 8},{row % 13},{values[row % len(values)]}\n" for row in range(160))
    Path("rows.csv").write_text(header + "".join(rows))
    stderr = run_cli(f"train rows.csv -m popularity -o out {options}").stderr
    assert stderr.count("--interactions") == n_hints
