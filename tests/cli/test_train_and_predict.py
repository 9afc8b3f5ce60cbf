import io
import json
from collections.abc import Sequence
from dataclasses import make_dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas
import pytest

import fastrec
from fastrec.cli import specs
from fastrec.utils.typing import RandomStateLike


@pytest.mark.parametrize("name", [name for name in specs.MODELS if name != "outside-score"])
def test_every_model_trains_and_predicts_as_in_python(run_cli, ratings, name):
    stderr = run_cli(f"train ratings.csv --model {name} --output trained").stderr
    assert f"{ratings.n_users} users, {ratings.n_items} items" in stderr
    actual = pandas.read_csv(io.StringIO(run_cli("predict trained test.csv").stdout))
    test = fastrec.read_ratings("test.csv")
    expected = (
        specs.get_model_class(name)().fit(ratings).predict(test.users, test.items, test.times)
    )
    assert list(actual) == ["user", "item", "prediction"]
    np.testing.assert_array_equal(actual["prediction"].astype(np.float32), expected)


@pytest.mark.parametrize("name", specs.MODELS)
def test_every_parameter_is_listed_and_its_default_round_trips(run_cli, name):
    cls, listing = specs.get_model_class(name), run_cli(f"models {name}").stdout
    assert name in run_cli("models").stdout
    for parameter in specs.get_parameter_types(cls):
        default = cls().get_params()[parameter]
        assert f"\n{parameter} " in listing
        assert specs.parse_value(cls, parameter, specs.format_value(default)) == default


@pytest.mark.parametrize(
    ("annotation", "description", "text", "expected"),
    [
        (RandomStateLike, "an integer, or none", "7", 7),
        (RandomStateLike, "an integer, or none", "none", None),
        (Literal["none", "means"], "text", "none", "none"),
        (Sequence[str], "a list, each text", "1+b", ("1", "b")),
        (tuple[float, float] | None, "a list, each a number, or none", "0,1e+1", (0.0, 10.0)),
    ],
)
def test_the_annotation_selects_the_parser(annotation, description, text, expected):
    cls = make_dataclass("Example", [("value", annotation)])
    assert specs.describe_types(specs.get_parameter_types(cls)["value"]) == description
    assert specs.parse_value(cls, "value", text) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-m item-knn --study", fastrec.ItemKNN.study()),
        ("-m item-knn:study,n-neighbors=none", fastrec.ItemKNN.study(None)),
        ("-m item-knn:baseline=none --set baseline=means", fastrec.ItemKNN(baseline="none")),
        (
            "-m sgd:score_scale=0,10,biases=no --set n_epochs=2",
            fastrec.SGDFactorization(score_scale=(0.0, 10.0), biases=False, n_epochs=2),
        ),
    ],
)
def test_settings_reach_the_model(run_cli, options, expected):
    run_cli(f"train ratings.csv -o out {options}")
    assert fastrec.load("out").get_params() == expected.get_params()


def test_members_have_their_own_settings(run_cli):
    run_cli("train ratings.csv -o out --member item-knn:n_neighbors=5 --member sgd:n_factors=3")
    first, second = fastrec.load("out").members
    assert (first.n_neighbors, second.n_factors) == (5, 3)


def test_attribute_files_have_their_own_columns_and_encodings(run_cli, get_error):
    Path("a.dat").write_text("0::Amélie::10\n1::B::0\n", "latin-1")
    Path("b.csv").write_text("item,year\n0,1999\n")
    line = "train ratings.csv -o out -m outside-score:column=imdb --item-attributes b.csv "
    assert "a.dat:encoding=" in get_error(line + "--item-attributes a.dat")
    run_cli(line + "--item-attributes a.dat:columns=item,title,imdb:encoding=latin-1")
    assert fastrec.load("out").predict(0, [0, 1]).tolist() == [5, 1]


def test_reader_options_and_info(run_cli):
    Path("custom.txt").write_text("7;1;4\n7;2;3\n7;2;2\n")
    options = "--columns item,user,rating --id-types int,str --rating-scale 0,10"
    stderr = run_cli(f"train custom.txt -m baseline -o out {options}").stderr.splitlines()
    assert stderr[0].startswith("Warning: Dropped 1 earlier rating")
    assert (
        stderr[1]
        == "custom.txt: 2 ratings from 0 to 10, 2 users, 1 item (columns user=2, item=1, rating=3)"
    )
    properties = json.loads(run_cli("info out --json").stdout)
    assert (properties["n_ratings"], properties["item_ids"], properties["rating_scale"]) == (
        2,
        "str",
        [0, 10],
    )
    assert "Baseline" in run_cli("info out").stdout


def test_submission_formats_across_chunks(run_cli, model, monkeypatch):
    monkeypatch.setattr("fastrec.cli.commands.predict.ROWS_PER_CHUNK", 2)
    Path("probe.txt").write_text("3:\n1\n2\n4\n5:\n1\n")
    a, b, c, d = map(str, model.predict([1, 2, 4, 1], [3, 3, 3, 5]))
    assert run_cli("predict m probe.txt --format netflix").stdout == f"3:\n{a}\n{b}\n{c}\n5:\n{d}\n"
    kaggle = run_cli("predict m probe.txt --format kaggle").stdout
    assert kaggle == f"Id,Rating\n1,{a}\n2,{b}\n3,{c}\n4,{d}\n"


@pytest.mark.parametrize("output", ["it's [a]*.csv", "out.csv.gz", "it's [a]*.parquet"])
def test_ids_round_trip(run_cli, output, monkeypatch):
    monkeypatch.setattr("fastrec.cli.commands.predict.ROWS_PER_CHUNK", 2)
    ids = ["007", "+1+1", 'a,"b"', "'); DROP TABLE chunk; --", "[red]é"]
    pandas.DataFrame({"user": ids, "item": ids, "rating": 3}).to_csv("custom.csv", index=False)
    run_cli("train custom.csv -m baseline -o out")
    run_cli("predict out custom.csv -o", output)
    with open(output, "rb") as file:
        is_parquet = output.endswith("parquet")
        actual = pandas.read_parquet(file) if is_parquet else pandas.read_csv(output, dtype=str)
    assert list(actual["user"]) == list(actual["item"]) == ids


def test_intervals(run_cli):
    run_cli("train train.csv -o out")
    actual = pandas.read_csv(io.StringIO(run_cli("predict out test.csv --interval 0.8").stdout))
    test = fastrec.read_ratings("test.csv")
    expected = fastrec.load("out").predict_interval(test.users, test.items, 0.8, test.times)
    np.testing.assert_allclose(actual[["low", "high"]].T, expected, rtol=1e-6)


def test_the_knn_models_have_summaries(run_cli):
    listing = run_cli("models").stdout
    assert "ratings of the most similar items." in listing and "most similar users" in listing


def test_train_reports_whether_the_file_contains_ratings(run_cli, get_error):
    assert (
        "out, which holds the training ratings" in run_cli("train train.csv -m sgd -o out").stderr
    )
    assert (
        "out, which holds no ratings"
        in run_cli("train train.csv -m sgd -o out --no-history").stderr
    )
    assert "--include-rated" in get_error("recommend out --user 1")
    assert "RMSE" in run_cli("evaluate out --test test.csv").stdout


def test_missing_values_are_skipped(run_cli, get_error):
    with open("train.csv", "a") as file:
        file.write("999,1,-1,\n")
    assert "--missing-values" in get_error("train train.csv -m baseline -o out")
    assert "from 1 to 5" in run_cli("train train.csv -m baseline -o out --missing-values -1").stderr
