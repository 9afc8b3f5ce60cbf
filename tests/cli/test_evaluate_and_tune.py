import json
import os
from pathlib import Path

import pytest

import fastrec
from fastrec.cli import specs
from fastrec.cli.commands import tune


@pytest.mark.parametrize(
    ("options", "build_splits"),
    [
        ("", lambda ratings: [ratings.split()]),
        ("--test-size 100 --split user --seed 3", lambda ratings: [ratings.split(100, 3, "user")]),
        ("--split time", lambda ratings: [ratings.split(by="time")]),
        ("--folds 3 --jobs 2", lambda ratings: ratings.folds(3)),
    ],
)
def test_holdout_options_select_the_splits(run_cli, ratings, options, build_splits):
    (record,) = json.loads(run_cli(f"evaluate ratings.csv -m baseline --json {options}").stdout)
    expected = fastrec.cross_validate(fastrec.Baseline(), folds=build_splits(ratings))
    assert record["rmse"] == expected.rmse


def test_unfitted_and_saved_models_share_a_table(run_cli, model):
    line = "evaluate train.csv --test test.csv -m baseline -m sgd -m m --set n_factors=4 --k 5"
    expected = fastrec.evaluate(model, "test.csv", k=5, bins=[20])
    _, unfitted, saved = json.loads(run_cli(f"{line} --bins 20 --json").stdout)
    assert unfitted["ndcg"] == saved["ndcg"] == expected.ndcg
    assert unfitted["bins"] == expected.bins.to_rows()
    result = run_cli(f"{line} --by user")
    assert result.stdout.count(f"{expected.rmse:.4f}   {expected.mae:.4f}") == 2
    assert "Warning" not in result.stderr
    assert f"{expected.rmse:.4f}" in run_cli("evaluate m --test test.csv").stdout


def test_evaluating_a_saved_model_on_its_training_ratings_warns(run_cli):
    assert "Warning: m was trained on" in run_cli("evaluate train.csv -m m").stderr


def test_tune_saves_the_best_model(run_cli, ratings):
    line = "tune ratings.csv -m item-knn -g n_neighbors=1..3,20 -g similarity=pearson,cosine"
    grid = {"n_neighbors": [1, 2, 3, 20], "similarity": ["pearson", "cosine"]}
    search = fastrec.grid_search(fastrec.ItemKNN(), grid, ratings)
    record = json.loads(run_cli(f"{line} --json -o best").stdout)
    assert (record["best_params"], record["best_score"]) == (search.best_params, search.best_score)
    assert fastrec.load("best").predict(1, 1) == search.best_model.predict(1, 1)
    best_settings = run_cli(line).stdout.split("Best: ")[1]
    run_cli(f"train ratings.csv -m item-knn -o retrained {best_settings}")
    assert fastrec.load("retrained").get_params() == search.best_model.get_params()


def test_ranges_are_exact_and_lists_join_with_a_plus():
    texts = ["regularization=0..0.3:0.1", "offsets=a,a+b", "n_factors=10..35:10"]
    assert specs.parse_grid(fastrec.SGDFactorization, texts) == {
        "regularization": [0, 0.1, 0.2, 0.3],
        "offsets": [("a",), ("a", "b")],
        "n_factors": [10, 20, 30],
    }


@pytest.mark.parametrize(
    ("line", "labels"),
    [
        ("evaluate ratings.csv -m sgd:early_stopping=true --by item", ["validation", "popularity"]),
        ("tune ratings.csv -m item-knn -g n_neighbors=1,2,none -g damping=0,1", ["damping=1.0"]),
        ("tune ratings.csv -m item-knn -g shrinkage=1,10,100 --folds 2", ["shrinkage", "best"]),
    ],
)
def test_plots_contain_their_labels(run_cli, line, labels):
    pytest.importorskip("matplotlib")
    run_cli(f"{line} --plot plot.svg")
    assert all(label in Path("plot.svg").read_text() for label in labels)


def test_tune_writes_its_files_before_a_closed_stderr_can_stop_it(run_cli, monkeypatch):
    pytest.importorskip("matplotlib")
    file_names = []
    monkeypatch.setattr(tune, "print_status", lambda _: file_names.extend(os.listdir()))
    run_cli("tune ratings.csv -m item-knn -g n_neighbors=1,2 --output best --plot sweep.png")
    assert {"best", "sweep.png"} <= {*file_names}


@pytest.mark.parametrize("source", ["m", "train.csv -m baseline"])
def test_a_test_file_outside_the_training_scale_is_rejected(get_error, source):
    Path("~typo.csv").write_text("user,item,rating\n1,1,99\n2,2,4\n")
    assert "99 (1 row)" in get_error(f"evaluate {source} --test ~typo.csv")
