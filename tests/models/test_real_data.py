"""Accuracy and lists on published ratings."""

import numpy as np
import pytest
from models.catalog import compute_rmse

import fastrec as fr

LIBLINEAR = {"centering": "scaled", "min_raters": 50, "rating_rule": "study"}


@pytest.fixture(scope="module")
def contest(data_directory):
    ratings = fr.read_ratings(data_directory / "contest/ratings.csv")
    return ratings[:819_171], ratings[819_171:]


@pytest.fixture(scope="module")
def latest_small(data_directory):
    return fr.read_ratings(data_directory / "ml-latest-small/ratings.csv")


@pytest.fixture
def record_metric(request):
    """Print a metric to the test's report, where `pytest -rP` shows it."""

    def record(value):
        print(f"{request.node.name}: {value:.4f}")
        return value

    return record


@pytest.mark.parametrize(
    ("model", "lowest", "highest"),
    [
        (fr.ItemKNN.study(25), 0.8541, 0.8561),
        (fr.ItemKNN(), 0.8, 0.8510),
        (fr.SGDFactorization(), 0.8, 0.8465),
        (
            fr.Ensemble(
                [fr.ItemKNN(), *(fr.SGDFactorization(n_factors=n) for n in (50, 250, 750))]
            ),
            0.8,
            0.8405,
        ),
        (fr.ItemLogistic(C=0.1, **LIBLINEAR), 0.9135, 0.9195),
        (fr.ItemLogistic(penalty="l2", C=0.02, **LIBLINEAR), 0.9114, 0.9174),
        (fr.ItemLogistic(**LIBLINEAR | {"min_raters": 10**6}), 0.9440, 0.9450),
        (fr.ItemLogistic(), 0.8, 0.908),
        (fr.BayesianFactorization(), 0.8, 0.8225),
    ],
    ids=["study", "item-knn", "sgd", "ensemble", "l1", "l2", "centering", "logistic", "bayesian"],
)
def test_rmse_on_the_contest(contest, record_metric, model, lowest, highest):
    assert (
        lowest <= record_metric(compute_rmse(model.clone().fit(contest[0]), contest[1])) <= highest
    )


def test_the_network_beats_the_histograms(contest, record_metric):
    train, test = contest

    def build_histograms(ids, query_ids):
        counts = np.ones((max(ids.max(), query_ids.max()) + 1, 5))
        np.add.at(counts, (ids, train.values.astype(int) - 1), 1)
        return counts[query_ids]

    def compute_log_loss(weights):
        chosen = weights[np.arange(len(test)), test.values.astype(int) - 1]
        return record_metric(-np.log(chosen / weights.sum(axis=1)).mean())

    items, users = (
        build_histograms(train.items, test.items),
        build_histograms(train.users, test.users),
    )
    both = items * users / np.bincount(train.values.astype(int) - 1)
    network = fr.MarkovNetwork().fit(train).predict_proba(test.users, test.items)
    assert compute_log_loss(network) < compute_log_loss(both) < compute_log_loss(items)


@pytest.mark.parametrize("model_class", [fr.SGDFactorization, fr.ItemKNN])
def test_folding_in_a_tenth_of_the_users_is_as_good_as_a_refit(contest, record_metric, model_class):
    train, test = contest
    test, is_new = test[test.users % 10 == 0], train.users % 10 == 0
    folded = model_class().fit(train[~is_new])
    known = train[is_new & np.isin(train.items, folded.item_ids_)]
    assert (
        record_metric(
            compute_rmse(folded.fold_in(known), test) - compute_rmse(model_class().fit(train), test)
        )
        < 0.01
    )


def test_a_dated_model_beats_the_baseline_without_times(latest_small, record_metric):
    train, test = latest_small.split(0.2)
    test = fr.Ratings(test.users, test.items, test.values)
    model = fr.BayesianFactorization(n_sweeps=30).fit(train)
    assert (
        record_metric(compute_rmse(model, test))
        < record_metric(compute_rmse(fr.Baseline().fit(train), test)) - 0.02
    )


def test_date_biases_help(latest_small, record_metric):
    train, test = latest_small.split(0.2)
    undated, dated = (fr.SGDFactorization(date_biases=on).fit(train) for on in (False, True))
    assert record_metric(compute_rmse(dated, test)) < record_metric(compute_rmse(undated, test))


@pytest.mark.parametrize(
    "model",
    [
        *(fr.Baseline(), fr.Baseline(method="means"), fr.ItemMean(), fr.ItemKNN(), fr.UserKNN()),
        *(fr.ItemKNN.study(), fr.SGDFactorization(), fr.BayesianFactorization(n_sweeps=20)),
        *(fr.ItemLogistic(), fr.ItemLogistic(rating_rule="study"), fr.MarkovNetwork()),
    ],
    ids=repr,
)
def test_rare_items_are_not_overrepresented(latest_small, record_metric, model):
    model = model.clone().fit(latest_small)
    users = [-1, 184, 329, *model.user_ids_[::20]]
    lists = model.recommend(users), model.similar_items([1, 260, 296, 2571])
    for ranked in lists:
        assert (
            record_metric(np.mean(model.rating_counts([], ranked.columns()["item"])[1] <= 2)) < 0.15
        )
    counts = model.rating_counts([], lists[0].columns()["item"])[1].reshape(-1, 10)
    assert (counts <= 2).sum(axis=1).max() <= 2  # in any one user's list
    assert 1196 in lists[1].items[1]  # Star Wars finds its sequel


@pytest.mark.parametrize(
    "model_class",
    [fr.Baseline, fr.ItemKNN, fr.UserKNN, fr.SGDFactorization, fr.BayesianFactorization],
)
def test_folding_in_known_users_does_not_raise_the_error(latest_small, model_class):
    train, test = latest_small.split(0.2)
    is_first = np.isin(np.arange(len(test)), np.unique(test.users, return_index=True)[1])
    model = model_class().fit(train)
    additions, test = test[is_first & np.isin(test.items, model.item_ids_)], test[~is_first]
    assert compute_rmse(model.fold_in(train), test) == pytest.approx(
        compute_rmse(model, test), abs=1e-5
    )
    assert compute_rmse(model.fold_in(additions), test) < compute_rmse(model, test)
