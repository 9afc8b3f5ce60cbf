"""The subclass of implicit's ALS model."""

import importlib

import numpy as np
import pytest
from scipy.sparse import csr_matrix

import fastrec

als = pytest.importorskip("implicit.cpu.als")
AlternatingLeastSquares = importlib.import_module(
    "fastrec.integrations.implicit"
).AlternatingLeastSquares
pytestmark = pytest.mark.filterwarnings("ignore:OpenBLAS")


@pytest.fixture(scope="module")
def X():
    """Confidences from -2 to 3, with empty last rows and columns."""
    ratings = fastrec.generate_ratings(300, 200, 9000)
    values = np.where(ratings.values > 2, ratings.values - 2, -ratings.values)
    return csr_matrix((values, (ratings.user_codes, ratings.item_codes)), (302, 202), np.float32)


def fit(X, model_type=AlternatingLeastSquares, **options):
    model = model_type(**{"factors": 12, "random_state": 0} | options)
    model.fit(X, show_progress=False)
    return model


def compute_loss(model, X):
    values = model.alpha * X.toarray()
    errors = (values > 0) - model.user_factors @ model.item_factors.T
    norms = np.square(model.user_factors).sum() + np.square(model.item_factors).sum()
    return (np.where(values, np.abs(values), 1) * errors**2).sum() + model.regularization * norms


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 10, "regularization": 5},
        {"regularization": 0},
        {"use_cg": False},
        {"alpha": 0.2},
        {"alpha": 1000},
    ],
)
def test_the_loss_is_as_low_as_implicits(X, options):
    actual, expected = (
        compute_loss(fit(X, model_type, **options), X)
        for model_type in (AlternatingLeastSquares, als.AlternatingLeastSquares)
    )
    assert actual < 1.003 * expected  # the starts differ


def test_the_inherited_methods_work(X, tmp_path):
    model = fit(X, regularization=3, alpha=2, dtype=np.float64, use_gpu=False)
    assert model.user_factors.dtype == np.float64 and not model.user_factors[-1].any()
    items, scores = model.recommend(0, X[0], N=5)
    assert scores == pytest.approx(model.item_factors[items] @ model.user_factors[0], abs=1e-5)
    assert model.explain(0, X, items[0])[0] == pytest.approx(scores[0], abs=0.02)
    assert model.similar_items(3)[0][0] == 3
    model.partial_fit_users([302], X[0])
    assert model.user_factors[302] == pytest.approx(model.user_factors[0], abs=0.05)
    model.save(tmp_path / "model.npz")
    for model_type in AlternatingLeastSquares, als.AlternatingLeastSquares:
        loaded = model_type.load(tmp_path / "model.npz")
        assert loaded.recommend(0, X[0], N=5)[0].tolist() == items.tolist()


def test_a_second_fit_continues_from_the_factors(X):
    model, expected = fit(X, iterations=2), fit(X, iterations=4)
    model.similar_items(3)  # fills the cached norms
    model.fit(X, show_progress=False)
    assert compute_loss(model, X) == pytest.approx(compute_loss(expected, X), rel=1e-4)
    items, cosines = model.similar_items(3)
    directions = (
        model.item_factors[items] / np.linalg.norm(model.item_factors[items], axis=1)[:, None]
    )
    assert cosines == pytest.approx(directions @ directions[0], abs=1e-5)
    with pytest.raises(fastrec.InputError, match="shape"):
        model.fit(X[:10], show_progress=False)


def test_the_callback_sees_each_iterations_factors_and_loss(X):
    model, calls = AlternatingLeastSquares(8, iterations=3, calculate_training_loss=True), []
    model.fit(X, False, lambda *arguments: calls.append((*arguments, compute_loss(model, X))))
    iterations, seconds, losses, own_losses = np.array(calls).T
    assert iterations.tolist() == [0, 1, 2] and (seconds > 0).all()
    assert (np.diff(losses) < 0).all() and (np.diff(own_losses) < 0).all()


def test_invalid_input_raises(X):
    with pytest.raises(fastrec.InputError, match="use_gpu"):
        AlternatingLeastSquares(use_gpu=True)
    with pytest.raises(fastrec.InputError, match="user_items"):
        fit(X * np.nan)
