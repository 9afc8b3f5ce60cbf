"""SGDFactorization's schedules, stopping and optional terms."""

import numpy as np
import pytest
from models.catalog import (
    UNKNOWN,
    build_ratings,
    compute_rmse,
    generate_stars,
    get_training_ratings,
    tabulate_pairs,
)

import fastrec as fr
from fastrec.models._core.training import TrainingSet

OVERFITTING = fr.SGDFactorization(
    n_epochs=250, learning_rate=0.03, regularization=0, rate_schedule="constant",
    early_stopping=True, validation_size=0.2,
)  # fmt: skip


@pytest.fixture
def holdouts(monkeypatch):
    """The `Holdout` of each call of `split_holdout`."""
    recorded, split_holdout = [], TrainingSet.split_holdout

    def record_holdout(*args):
        retained, holdout = split_holdout(*args)
        recorded.append(holdout)
        return retained, holdout

    monkeypatch.setattr(TrainingSet, "split_holdout", record_holdout)
    return recorded


@pytest.mark.parametrize("biases", [True, False])
def test_a_prediction_is_the_formula(biases):
    model = fr.SGDFactorization(n_factors=5, biases=biases).fit(get_training_ratings())
    offsets = model.mean_ + model.user_biases_[:, None] + model.item_biases_
    expected = offsets + model.user_factors_ @ model.item_factors_.T
    assert np.allclose(
        tabulate_pairs(model.predict, get_training_ratings()), expected.clip(1, 5), atol=1e-5
    )
    assert offsets.any() == biases


def test_without_biases_an_unknown_id_gets_about_the_mean():
    model = fr.SGDFactorization(n_factors=5, biases=False, prior_ratings=0).fit(
        get_training_ratings()
    )
    for pair in (UNKNOWN, 7), (101, UNKNOWN), (UNKNOWN, UNKNOWN):
        assert model.predict(*pair) == pytest.approx(get_training_ratings().values.mean(), abs=1)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [("constant", [1] * 4), ("inverse-root", np.arange(1, 5) ** -0.5)],
)
def test_learning_rate_schedules(schedule, factors):
    model = fr.SGDFactorization(n_epochs=4, learning_rate=0.01, rate_schedule=schedule)
    assert model.fit(get_training_ratings()).history_["learning_rate"] == pytest.approx(
        0.01 * np.array(factors)
    )


def test_the_default_rate_decays_linearly():
    steps = np.diff(fr.SGDFactorization().fit(get_training_ratings()).history_["learning_rate"])
    assert steps[0] < 0 and np.allclose(steps, steps[0])


def test_the_rate_drops_when_validation_rmse_reaches_step_at():
    model = OVERFITTING.clone(n_epochs=9, learning_rate=0.005, early_stopping=False)
    errors = (
        model.set_params(rate_schedule="step")
        .fit(get_training_ratings())
        .history_["validation_rmse"]
    )
    rates = (
        model.set_params(step_at=errors[3]).fit(get_training_ratings()).history_["learning_rate"]
    )
    assert rates == pytest.approx([0.005] * 4 + [0.001] * 5)


@pytest.mark.parametrize(
    "params",
    [
        *({"rate_schedule": s} for s in ("constant", "inverse-root", "adagrad", "rmsprop", "step")),
        *({"n_epochs": n} for n in (3, 200)),
        {"schedule": "hogwild"},
        {"n_factors": 4000},
    ],
    ids=str,
)
def test_every_setting_gains_most_of_what_the_default_does(params):
    train, test = build_ratings(*generate_stars(200, 40, 4000)).split(0.25)
    default = compute_rmse(fr.SGDFactorization().fit(train), test)
    error, mean_rmse = (
        compute_rmse(fr.SGDFactorization(**params).fit(train), test),
        test.values.std(),
    )
    assert mean_rmse - error > 0.7 * (mean_rmse - default)


def test_early_stopping_restores_the_best_epoch(holdouts):
    model = OVERFITTING.clone().fit(get_training_ratings())
    errors, (holdout,) = model.history_["validation_rmse"], holdouts
    assert len(errors) == model.best_epoch_ + 5 < 250
    assert errors[model.best_epoch_ - 1] == min(errors) < errors[-1]
    validation = fr.Ratings(
        model.user_ids_[holdout.query.users], model.item_ids_[holdout.query.items], holdout.values
    )
    assert compute_rmse(model, validation) == pytest.approx(min(errors))


def test_validation_ratings_are_never_trained_on(holdouts):
    model = OVERFITTING.clone(n_epochs=5, early_stopping=False, rate_schedule="step", step_at=0.01)
    factors, (holdout,) = model.fit(get_training_ratings()).user_factors_, holdouts
    pairs = get_training_ratings().user_codes * 1000 + get_training_ratings().item_codes
    values = np.where(
        np.isin(pairs, holdout.query.users * 1000 + holdout.query.items),
        1,
        get_training_ratings().values,
    )
    assert np.array_equal(
        model.fit(build_ratings(*generate_stars()[:2], values)).user_factors_, factors
    )


def test_fold_in_works_above_the_maximum_solver_rank():
    train, test = build_ratings(*generate_stars(300, 160, 9000)).split(0.3)
    test, is_new = test[test.users % 5 == 0], train.users % 5 == 0
    model = fr.SGDFactorization(n_factors=300)
    refitted = compute_rmse(model.fit(train), test)
    new_ratings = train[is_new & np.isin(train.items, train[~is_new].items)]
    assert compute_rmse(model.fit(train[~is_new]).fold_in(new_ratings), test) < refitted + 0.02


def test_divergence_names_the_epoch_and_the_parameter():
    with pytest.raises(ValueError, match="epoch 1; lower learning_rate"):
        fr.SGDFactorization(learning_rate=10).fit(get_training_ratings())


@pytest.mark.parametrize("term", ["user_factor", "item_factor", "user_bias", "item_bias"])
def test_each_term_has_its_own_penalty(term):
    fitted = f"{term}es_" if term.endswith("bias") else f"{term}s_"
    plain, heavy = (
        getattr(fr.SGDFactorization(**params).fit(get_training_ratings()), fitted)
        for params in ({}, {f"{term}_regularization": 5})
    )
    assert heavy.std() < plain.std() / 3


def test_buckets_serve_items_without_ratings():
    users, items = np.arange(3000) % 301, np.arange(3000) // 3
    years = [*(1950 + np.arange(1000) % 50), 1951, 1952, 1998, None]
    ratings = fr.Ratings(users, items, np.where(items % 50 < 25, 4, 2))
    ratings = ratings.with_attributes(items={"id": range(1004), "year": years})
    model = fr.SGDFactorization(bucket_by="year", n_buckets=2).fit(ratings)
    old, as_old, new, undated = model.predict(UNKNOWN, range(1000, 1004))
    assert old == as_old > 3.5 and new < 2.5 and undated == pytest.approx(3)


def test_offsets_are_added_with_weight_one():
    ratings = fr.Ratings([1, 2, 3], [1, 2, 3], [1, 3, 5])
    ratings = ratings.with_attributes(items={"id": [1, 2, 3, 4], "imdb": [2.5, 5, None, 7.5]})
    model = fr.SGDFactorization(offsets=["imdb"], score_scale=(0, 10)).fit(ratings)
    assert [model.explain(1, item).terms["imdb offset"] for item in (1, 2, 3, 4)] == [-1, 0, 0, 1]
    assert model.predict(UNKNOWN, 4) == pytest.approx(model.mean_ + 1)


with_and_without_dates = pytest.mark.parametrize(
    ("model", "parameter"),
    [
        (fr.SGDFactorization(n_factors=4), "date_biases"),
        (fr.BayesianFactorization(n_factors=2, n_sweeps=30, n_implicit=4), "dates"),
    ],
)


@with_and_without_dates
def test_a_dated_model_is_still_good_without_times(model, parameter):
    users, items, values = generate_stars(200, 40, 4000)
    train, test = fr.Ratings(users, items, values, 10**9 + 86_400 * users).split(0.25)
    test = fr.Ratings(test.users, test.items, test.values)
    undated, dated = (model.clone(**{parameter: on}).fit(train) for on in (False, True))
    assert compute_rmse(dated, test) < 1.015 * compute_rmse(undated, test)


@with_and_without_dates
def test_date_biases_follow_drifting_ratings(model, parameter):
    users, items, values = generate_stars(200, 40, 4000)
    rng = np.random.default_rng(0)
    visits = rng.integers(3, size=len(users))
    days, daily_offsets = rng.integers(900, size=(501, 3)), rng.normal(0, 0.7, (501, 3))
    drift = days[users, visits] / 600 + daily_offsets[users, visits]
    times = 10**9 + 86_400 * days[users, visits]
    train, test = fr.Ratings(users, items, values + drift, times).split(0.2)
    undated, dated = (model.clone(**{parameter: on}).fit(train) for on in (False, True))
    assert compute_rmse(dated, test) < 0.92 * compute_rmse(undated, test)
    assert dated.predict(101, [7], [None]) == dated.predict(101, [7])


def test_date_biases_need_times():
    with pytest.raises(ValueError, match="needs ratings with times"):
        fr.SGDFactorization(date_biases=True).fit(fr.Ratings(*generate_stars()))


def test_early_stopping_waits_while_every_score_is_below_the_scale():
    train, test = fr.generate_ratings(200, 80, 6000).split(0.1)
    slow = {"learning_rate": 0.005, "rate_schedule": "step", "n_epochs": 250}
    model = fr.SGDFactorization(biases=False, early_stopping=True, **slow).fit(train)
    assert len(set(model.history_["validation_rmse"][:6])) == 1
    assert fr.evaluate(model, test).rmse < test.values.std()
