"""Bad usage exits with status 2, names its cause and writes no file."""

import os

import pytest
from typer.testing import CliRunner

from fastrec.cli import app, specs

TRAIN = "train ratings.csv -o out"
EVALUATE = "evaluate ratings.csv -m baseline"
TUNE = "tune ratings.csv -m sgd"
FORMAT_ERRORS = [
    ("--encoding klingon", "Unknown encoding"),
    ("--decimal ;", "decimal mark"),
    ('--separator "', "cannot be a separator"),
    ("--time-format iso", "--time-format"),
    ("--columns genre=user", "column role"),
    ("--columns user=who", "Unknown column"),
    ("--threads 0", "--threads"),
]
RATING_ERRORS = [
    ("--id-types float", "id type"),
    ("--id-types int,int,int", "one type or two"),
    ("--rating-scale 1-5", "--rating-scale"),
    ("--rating-scale 5,1", "--rating-scale"),
    ("--rating-scale 5", "--rating-scale"),
    ("--missing-values none", "--missing-values"),
    ("--event-weights view", "TYPE=NUMBER"),
    ("--event-weights view=-1", "at least 0"),
    ("--interactions --rating-scale 1,5", "do not apply"),
    ("--item-attributes test.csv:header=maybe", "header"),
    ("--item-attributes test.csv:encoding=klingon", "Unknown encoding"),
]
HOLDOUT_ERRORS = [
    ("--folds 3 --test test.csv", "Choose one"),
    ("--folds 1", "--folds"),
    ("--split sideways", "Unknown split"),
    ("--test-size 1.5", "test_size"),
    ("--test-size 0", "test_size"),
    ("--cutoff yesterday", "--cutoff"),
    ("--seed -1", "--seed"),
    ("--jobs 0", "--jobs"),
    ("--k 0", "at least 1"),
    ("--relevant 4", "requires k"),
    ("--plot plot.txt", ".png"),
    ("--scheduler nowhere", "tcp://HOST"),
]
ROW_ERRORS = [
    ("--format xml", "jsonl"),
    ("--format jsonl -o out.csv", "conflicts"),
    ("--format csv -o out.parquet", "conflicts"),
    ("-o out.xlsx", "does not write"),
]
LIST_ERRORS = [
    ("-n 0", "at least 1"),
    ("-n few", "integer"),
    ("--min-ratings -1", "--min-ratings"),
    ("--title-column name", "requires --titles"),
]
READING_COMMANDS = [f"{TRAIN} -m baseline", "update m test.csv -o out", EVALUATE]
LIST_COMMANDS = ["recommend m --all", "similar m --item 1"]
SHARED_ERRORS = [
    ([*READING_COMMANDS, "predict m test.csv"], FORMAT_ERRORS),
    ([*READING_COMMANDS, f"{TUNE} -g n_epochs=1"], RATING_ERRORS),
    ([EVALUATE, f"{TUNE} -g n_epochs=1"], HOLDOUT_ERRORS),
    ([*LIST_COMMANDS, "predict m test.csv", "explain m -u 1 -i 1"], ROW_ERRORS),
    (LIST_COMMANDS, LIST_ERRORS),
]
ERRORS = [
    ("retrain", "No such command"),
    ("demo --threads 0", "--threads"),
    ("info --verbose", "No such option"),
    ("models sdg", "Did you mean 'sgd'"),
    ("train ratings.csv", "--output"),
    (f"{TRAIN} -m sdg", "item-knn"),
    (f"{TRAIN} -m sgd:n_factor=3", "Did you mean 'n_factors'"),
    (f"{TRAIN} --set n_factor=3", "Did you mean 'n_factors'"),
    (f"{TRAIN} -m sgd:n_factors=many", "n_factors must be an integer"),
    (f"{TRAIN} -m sgd:n_factors=1,n_factors=2", "set twice"),
    (f"{TRAIN} -m sgd:step_at=3", "rate_schedule"),
    (f"{TRAIN} -m sgd:early_stopping=true,validation_size=2", "validation_size"),
    (f"{TRAIN} -m sgd:3", "NAME=VALUE"),
    (f"{TRAIN} -m sgd --study", "no study preset"),
    (f"{TRAIN} -m sgd -m baseline", "one --model"),
    (f"{TRAIN} -m sgd --member baseline", "--model ensemble"),
    (f"{TRAIN} -m recommender --no-history", "--no-history"),
    (f"{TRAIN} -m item-knn --no-history", "--no-history"),
    ("update m test.csv", "--output"),
    ("update m -o out --remove-users 1 test.csv", "as an id"),
    ("update m -o out", "Specify NEW_DATA"),
    ("update m -o out --remove-users 1 --user-attributes test.csv", "requires NEW_DATA"),
    ("update m test.csv -o out --interactions", "fitted on ratings"),
    ("update m test.csv -o out --id-types str", "int,int"),
    ("predict m test.csv --format xml", "kaggle"),
    ("predict m test.csv --interval 90", "between 0 and 1"),
    ("predict m test.csv --interval 0.9 --format kaggle", "--interval"),
    ("predict m test.csv --format netflix -o out.json", "plain text"),
    ("recommend m", "Specify the users"),
    ("recommend m --all --user 1", "Specify the users"),
    ("recommend m --user 1 2 --history test.csv", "one user"),
    ("recommend m --all --scheduler nowhere", "--output directory"),
    ("recommend m --all --scheduler nowhere -o out --format csv", "no --format"),
    ("similar m", "Specify either"),
    ("similar m --item 1 --user 1", "Specify either"),
    ("similar m --user 1 --deny 2", "require --item"),
    ("similar m --user 1 --titles test.csv", "require --item"),
    ("explain m --user 1", "--item"),
    ("explain m --user 1 --item 1 --time noon", "--time"),
    ("evaluate ratings.csv -m m --folds 3", "--test"),
    (f"{EVALUATE} -m sgd --set n_neighbors=3", "n_neighbors"),
    (f"{EVALUATE} --by genre", "genre"),
    (f"{EVALUATE} --bins 10,5", "increasing"),
    (f"{EVALUATE} --bins few", "--bins"),
    (f"{EVALUATE} --plot plot.png", "requires --by"),
    (f"{EVALUATE} -m sgd:n_factors=-1 --folds 2 --jobs 2", "n_factors"),
    (TUNE, "--grid"),
    (f"{TUNE} -g depth=1,2", "depth"),
    (f"{TUNE} -g n_factors=5..1", "must be ascending"),
    (f"{TUNE} -g regularization=0.1..0.5", "specify its step"),
    (f"{TUNE} -g n_epochs=1 --metric auc", "Unknown metric"),
    (f"{TUNE} -g n_epochs=1 --metric ndcg", "requires k"),
    (f"{TUNE} -g n_epochs=1 -o -", "--output -"),
    *(
        (f"{command} {options}", message)
        for commands, errors in SHARED_ERRORS
        for command in commands
        for options, message in errors
    ),
]


@pytest.mark.parametrize(("line", "message"), ERRORS)
def test_bad_usage_exits_with_status_2(get_error, line, message):
    before = sorted(os.listdir())
    assert message in get_error(line, 2)
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize("name", [name for name in specs.MODELS if name != "best"])
def test_a_rejected_parameter_value_exits_with_status_2(name):
    """-1 is out of range for a number, and is no valid choice. Some parameters are unused."""
    for parameter in specs.get_parameter_types(specs.get_model_class(name)):
        line = f"{TRAIN} -m {name}:{parameter}=-1"
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        lacks_data = "--item-attributes" in result.stderr or "--user-attributes" in result.stderr
        assert result.exit_code in (0, 2) or lacks_data, (line, result.stderr)
