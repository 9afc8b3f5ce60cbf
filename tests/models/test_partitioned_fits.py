"""A fit of partitioned data gives the local model, without its history."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from partitions import partition_table

import fastrec
from fastrec.models._core.checkpoints import use_checkpoints
from fastrec.models.factorization import date_biases
from fastrec.utils.progress import reporting

MODELS = [
    fastrec.Baseline(),
    fastrec.Baseline(method="means"),
    fastrec.Baseline(user_regularization=5, item_regularization=9, group_by="group"),
    fastrec.Popularity(),
    fastrec.ImplicitALS(n_factors=9, n_epochs=4, beta=0.3),
    fastrec.ImplicitALS(n_factors=9, n_epochs=4, weighting="rating"),
    # About one chain in five amplifies the rounding errors of the partitions to 0.05 or more.
    fastrec.BayesianFactorization(n_factors=6, n_sweeps=14, random_state=1),
]
USERS = {"user": np.arange(520), "group": [f"g{user % 3}" for user in range(520)]}


@pytest.fixture(scope="module")
def split():
    """Each user has a few days, and each day a bias."""
    ratings = fastrec.generate_ratings(500, 200, 25_000)
    days = np.random.default_rng(1).integers(4, size=len(ratings))
    values = ratings.values + np.random.default_rng(0).normal(0, 0.5, (500, 4))[ratings.users, days]
    return fastrec.Ratings(ratings.users, ratings.items, values, 10**9 + days * 10**6).split()


def fit_both_ways(model, train, n_partitions):
    tables = train, partition_table(train, n_partitions)
    return [model.clone().fit(table.with_attributes(USERS)) for table in tables]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_one_partition_gives_the_bits_of_the_local_fit(model, split):
    train, test = split
    local, partitioned = fit_both_ways(model, train, 1)
    assert_array_equal(
        *(m.predict(test.users, test.items, test.times) for m in (local, partitioned))
    )


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_partitions", [2, 19])
def test_metrics_match_the_local_fit(model, split, n_partitions, tmp_path):
    train, test = split
    local, partitioned = fit_both_ways(model, train, n_partitions)
    errors = [
        m.predict(test.users, test.items, test.times) - test.values for m in (local, partitioned)
    ]
    assert_allclose(*(np.sqrt(np.mean(error**2)) for error in errors), atol=0.001)
    assert_allclose(*errors, atol=0.05)
    # A rounding error may swap two items, so lists are compared under the same predictor.
    local = local._copy_with_state(local._fitted, lambda _: partitioned._predictor)
    expected = fastrec.evaluate(local, test, k=5).to_dict() | {"predict_seconds": 0}
    partitioned.save(tmp_path / "model")
    loaded = fastrec.load(tmp_path / "model")
    assert not loaded.has_history_
    for result in (
        fastrec.evaluate(partitioned, test, k=5),
        fastrec.evaluate(partitioned, partition_table(test, 4), k=5),
        fastrec.evaluate(loaded, partition_table(test), k=5, history=partition_table(train, 5)),
    ):
        assert result.to_dict() | {"predict_seconds": 0} == pytest.approx(expected)
    assert_array_equal(*(m.recommend_from_history([1, 2]).items for m in (loaded, partitioned)))


def test_bins_and_intervals_match(split):
    train, test = split
    local, partitioned = fit_both_ways(MODELS[-1], train, 3)
    expected = fastrec.evaluate(local, test, by="user").bins
    actual = fastrec.evaluate(local, partition_table(test), by="user").bins
    assert actual.sizes == expected.sizes
    assert_allclose(actual.squared_errors, expected.squared_errors)
    assert_allclose(
        *(m.predict_interval(test.users, test.items) for m in (local, partitioned)), atol=0.05
    )


def test_weights_use_the_median_of_all_partitions(split):
    events = fastrec.Interactions(split[0].users, split[0].items, np.exp(split[0].values))
    local, partitioned = fit_both_ways(MODELS[4], events, 4)
    assert_allclose(
        *(m.predict(events.users, events.items) for m in (local, partitioned)), atol=1e-3
    )


def test_date_biases_as_large_as_the_ratings_are_omitted(split, monkeypatch):
    monkeypatch.setattr(date_biases, "_MAX_PARTITIONED_KEYS", 2100)
    monkeypatch.setattr(date_biases, "_MAX_KEYS_PER_USER", 1)
    with pytest.warns(UserWarning, match="Omitted the 'user bias in those minutes'"):
        model = MODELS[-1].clone().fit(partition_table(split[0]))
    assert list(model.explain(1, 2, 10**9).terms)[-1] == "user bias that day"


def test_other_models_and_calls_name_what_works(split):
    train = partition_table(split[0])
    for model in fastrec.ItemKNN(), fastrec.Recommender(), fastrec.Ensemble():
        with pytest.raises(
            TypeError, match="Baseline, BayesianFactorization, ImplicitALS and Popularity"
        ):
            model.fit(train)
    with pytest.raises(TypeError, match="only for fit, split, evaluate"):
        fastrec.cross_validate(fastrec.Baseline(), train)
    with pytest.raises(TypeError, match="ImplicitALS"):
        fastrec.Baseline().fit(
            partition_table(fastrec.Interactions(split[0].users, split[0].items))
        )
    with pytest.raises(ValueError, match="exclude_rated=False"):
        fastrec.Popularity().fit(train).recommend(1)


class StepCounter:
    """A progress reporter that records the steps of a fit's loop, and can interrupt it."""

    def __init__(self, limit=None):
        self.limit, self.amounts = limit, []

    def __call__(self, label, total):
        return nullcontext(self.record_steps if label in ("Epochs", "Gibbs sampling") else int)

    def record_steps(self, amount):
        self.amounts.append(amount)
        if sum(self.amounts) == self.limit:
            raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("model", "limit"), [(MODELS[4], 2), (MODELS[-1], 1), (MODELS[-1], 9), (MODELS[-1], 14)]
)
def test_a_resumed_fit_gives_the_same_bits(model, limit, split, tmp_path):
    train, test = partition_table(split[0]), split[1]
    expected = model.clone().fit(train)
    with use_checkpoints(tmp_path, interval=0):
        with reporting(StepCounter(limit)), pytest.raises(KeyboardInterrupt):
            model.clone().fit(train)
        for other, rows in (model.clone(random_state=2), train), (model.clone(), train.split()[0]):
            with reporting(counter := StepCounter()):
                other.fit(rows)
            assert counter.amounts[0] == 0
        with reporting(counter := StepCounter()):
            resumed = model.clone().fit(train)
    assert counter.amounts[0] == limit
    assert_array_equal(*(m.predict(test.users, test.items) for m in (resumed, expected)))
    assert_array_equal(*(m.recommend_from_history([1, 2]).scores for m in (resumed, expected)))
    assert not any(tmp_path.iterdir())


def test_derived_models_keep_the_partitioned_history(split, tmp_path):
    (local, model), test = fit_both_ways(fastrec.Popularity(), split[0], 3), split[1]
    derived = (m.remove_users([1]).fold_in(fastrec.Ratings([-1], [3], [4])) for m in (local, model))
    expected, actual = (fastrec.evaluate(m, test).ndcg for m in derived)
    assert actual == pytest.approx(expected)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="history="):
        fastrec.evaluate(fastrec.load(tmp_path / "model"), test)


def test_large_data_keeps_only_the_date_biases_that_a_sample_supports(split, monkeypatch):
    monkeypatch.setattr(date_biases, "_SCREENED_RATINGS", 10_000)
    train = split[0]
    undated = fastrec.generate_ratings(500, 200, 25_000)
    days = np.random.default_rng(0).integers(12_000, 12_003, len(undated))
    unrelated = fastrec.Ratings(undated.users, undated.items, undated.values, 86_400 * days)
    for ratings, has_bias in (train, True), (unrelated, False):
        terms = MODELS[-1].clone().fit(partition_table(ratings, 2)).explain(1, 2, 10**9).terms
        assert ("user bias that day" in terms) == has_bias
