"""BayesianFactorization's cold start and intervals."""

import numpy as np
import pytest
from models.catalog import UNKNOWN, generate_stars

import fastrec as fr

SMALL = fr.BayesianFactorization(n_factors=4, n_sweeps=50, n_implicit=8)


@pytest.fixture(scope="module")
def parity_ratings():
    """Odd users like odd items, and even ones even. The last two ids have no rating."""
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.permutation(100 * 60)[:3000], 60)
    values = 3 + np.where(users % 2 == items % 2, 1, -1) + rng.normal(0, 0.3, 3000)
    return fr.Ratings(users, items, values).with_attributes(
        users={"id": range(102), "age": [20, 60] * 51},
        items={"id": range(62), "genres": ["Drama|War", "Comedy"] * 31},
    )


def test_attributes_alone_give_a_prediction(parity_ratings):
    model = SMALL.clone().fit(parity_ratings)
    for pairs in ([100, 101], 0), (0, [60, 61]), (100, [60, 61]):
        assert model.predict(*pairs) == pytest.approx([4, 2], abs=0.5)
    assert model.predict(UNKNOWN, 0) == pytest.approx(3, abs=0.4)
    assert 60 not in model.recommend(0, 99).items
    assert model.recommend(0, allow=[60, 61]).items.tolist() == [60, 61]


def test_attributes_can_be_switched_off(parity_ratings):
    model = SMALL.clone(attributes=False).fit(parity_ratings)
    assert model.predict(100, 0) == model.predict(101, 0) == model.predict(UNKNOWN, 0)


@pytest.fixture(scope="module")
def model_and_test():
    users, items, values = generate_stars(400, 80, 12_000)
    noise = np.random.default_rng(0).normal(0, 0.5, len(values))
    train, test = fr.Ratings(users, items, 20 * (values + noise)).split(0.25)
    return SMALL.clone().fit(train), test


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_have_the_requested_coverage(model_and_test, coverage):
    model, test = model_and_test
    low, high = model.predict_interval(test.users, test.items, coverage=coverage)
    assert np.mean((low <= test.values) & (test.values <= high)) == pytest.approx(
        coverage, abs=0.03
    )
    predictions = model.predict(test.users, test.items)
    assert ((low <= predictions) & (predictions <= high)).all()


def test_an_unknown_user_has_a_wider_interval(model_and_test):
    model, test = model_and_test
    known = np.subtract(*model.predict_interval(test.users, 7)[::-1]).mean()
    low, high = model.predict_interval(UNKNOWN, 7)
    assert type(low) is float and high - low > known
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(101, 7, coverage=90)


def test_the_fitted_model_is_a_compact_pair_of_factors(model_and_test):
    model, _ = model_and_test
    assert model.user_factors_.shape[1] == model.item_factors_.shape[1] <= 2 * model.n_factors


@pytest.mark.parametrize("shape", [(3, 400), (5, 400), (400, 3), (20, 20)])
@pytest.mark.parametrize("seed", range(2))
def test_the_chain_is_stable_on_a_side_of_few_rows(shape, seed):
    rng = np.random.default_rng(seed)
    users, items = np.unravel_index(rng.choice(np.prod(shape), 300, replace=False), shape)
    train, test = fr.Ratings(users, items, rng.integers(1, 6, 300)).split(0.3)
    model = fr.BayesianFactorization(random_state=seed).fit(train)
    assert model._predictor.uncertainty.noise_variance < train.values.var()
    assert fr.evaluate(model, test).rmse < 1.25 * test.values.std()
