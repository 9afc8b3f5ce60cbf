import numpy as np
import pytest

from benchmarks.comparison.measures import predict_from_factors
from benchmarks.support import datasets
from fastrec import kernels


@pytest.mark.parametrize("top_n", [None, 20], ids=["dense", "top20"])
@pytest.mark.parametrize("kernel", ["pearson_similarity", "cosine_similarity", "msd_similarity"])
def test_similarity(measure_call, X, kernel, top_n):
    similarity = measure_call(getattr(kernels, kernel), X, top_n=top_n)
    assert similarity.shape == (X.shape[1], X.shape[1])


def test_pearson_over_common_raters(measure_call, X):
    assert measure_call(kernels.pearson_similarity, X, common_raters=True).max() > 0


@pytest.mark.parametrize("order", ["random", "ascending", "descending", "tied"])
def test_top_n(measure_call, X, order):
    scores = datasets.generate_scores(order, X.shape)
    _, values = measure_call(kernels.top_n, scores, 25)
    assert np.array_equal(values[:, 0], scores.max(axis=1))


def test_knn_predict(measure_call, record_rmse, split, X):
    similarity = kernels.pearson_similarity(X)
    means, sizes = measure_call(
        kernels.knn_predict, X, similarity, split.test.users, split.test.items
    )
    record_rmse(np.where(sizes > 0, means, X.data.mean()))


@pytest.mark.parametrize("schedule", ["tiled", "hogwild"])
def test_sgd_factorize(measure_call, record_rmse, split, X, schedule):
    factors = measure_call(kernels.sgd_factorize, X, n_factors=64, n_epochs=20, schedule=schedule)
    record_rmse(predict_from_factors(factors, split.test))


def test_top_n_products(measure_call, X):
    indices, _ = measure_call(kernels.top_n_products, *datasets.generate_factors(*X.shape), 10)
    assert indices.shape == (X.shape[0], 10)


@pytest.mark.parametrize(("penalty", "C"), [("l1", 0.1), ("l2", 0.02)])
def test_item_logistic(measure_call, X, penalty, C):
    centered = X.copy()
    centered.data -= X.data.mean()
    assert measure_call(kernels.item_logistic, centered, penalty=penalty, C=C).converged.all()


def test_draw_factors(measure_call, X):
    prior_means, others = datasets.generate_factors(*X.shape, n_factors=41)
    draws, _ = measure_call(kernels.draw_factors, X, others, prior_means, np.eye(41), 1.0)
    assert np.isfinite(draws).all()


def test_fit_implicit_als(measure_call, X):
    assert measure_call(kernels.fit_implicit_als, X.sign()).item_factors.any()


def test_fit_ease(measure_call, X):
    assert measure_call(kernels.fit_ease, X.sign()).max() > 0


def test_fit_rp3beta(measure_call, X):
    assert measure_call(kernels.fit_rp3beta, X.sign()).max() > 0


@pytest.mark.parametrize("fit", [kernels.fit_ease, kernels.fit_rp3beta], ids=["dense", "sparse"])
def test_rank_items(measure_call, X, fit):
    indices, _ = measure_call(kernels.rank_items, X, fit(X.sign()), 10, exclude=X)
    assert indices.shape == (X.shape[0], 10)
