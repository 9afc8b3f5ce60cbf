import numpy as np
import pytest

import fastrec

MODELS = [
    "Baseline",
    "ItemMean",
    "ItemKNN",
    "UserKNN",
    "SGDFactorization",
    "BayesianFactorization",
    "ItemLogistic",
    "MarkovNetwork",
    "Ensemble",
]


@pytest.fixture(scope="module", params=MODELS)
def create_model(request):
    """A factory of the model, with default parameters."""
    if request.param == "Ensemble":  # cheap members, so that the ensemble's own cost is visible
        return lambda: fastrec.Ensemble([fastrec.ItemKNN(), fastrec.SGDFactorization()])
    return getattr(fastrec, request.param)


@pytest.fixture(scope="module")
def model(create_model, split):
    return create_model().fit(fastrec.Ratings(*split.train))


def test_fit(measure_call, record_rmse, create_model, split):
    model = measure_call(lambda: create_model().fit(fastrec.Ratings(*split.train)))
    record_rmse(model.predict(split.test.users, split.test.items))


def test_predict_many(measure_call, record_rmse, model, split):
    record_rmse(measure_call(model.predict, split.test.users, split.test.items))


def test_predict_one(measure_call, model, split):
    assert (
        1 <= measure_call(model.predict, int(split.train.users[0]), int(split.train.items[0])) <= 5
    )


def test_recommend_one(measure_call, model, split):
    counts = np.bincount(split.train.users)
    median_user = int(np.argsort(counts)[len(counts) // 2])
    assert len(measure_call(model.recommend, median_user, n=10).items) > 0


def test_fold_in_one(measure_call, model, split):
    history = split.train.take(split.train.users == split.train.users[0])
    new_users = np.full(len(history.users), split.shape[0])
    ratings = fastrec.Ratings(new_users, history.items, history.values)
    assert measure_call(model.fold_in, ratings) is not model
