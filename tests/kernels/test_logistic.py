import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from matrices import generate_matrix, seeds
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from fastrec import kernels, read_ratings, reference

PENALTIES = ["l1", "l2"]


def to_dense(weights):
    return weights.toarray() if scipy.sparse.issparse(weights) else weights


def build_training_set(X, item):
    """Return the item's explicit feature matrix and its labels."""
    column = X[:, [item]].tocoo()
    rows = X[column.row].tocoo()
    others = rows.col != item
    coordinates = (
        np.tile(rows.row[others], 2),
        np.r_[2 * rows.col[others], 2 * rows.col[others] + 1],
    )
    values = np.r_[np.ones(others.sum()), rows.data[others]]
    return scipy.sparse.csr_matrix(
        (values, coordinates), (column.nnz, 2 * X.shape[1])
    ), column.data > 0


def compute_objective(features, labels, weights, intercept, penalty, C):
    logits = features @ weights.astype(float) + intercept
    norm = abs(weights).sum() if penalty == "l1" else weights @ weights / 2
    return C * np.sum(np.logaddexp(0, logits) - labels * logits) + norm


def compute_objectives(X, fit, penalty, C):
    rows = zip(fit.items, to_dense(fit.weights), fit.intercepts, strict=True)
    return [
        compute_objective(*build_training_set(X, item), w, b, penalty, C) for item, w, b in rows
    ]


@pytest.mark.parametrize("penalty", PENALTIES)
@given(
    n_users=st.integers(1, 90),
    n_items=st.integers(1, 9),
    C=st.sampled_from([0.02, 0.3, 3]),
    seed=seeds,
)
def test_the_objective_matches_the_reference(
    iterate_thread_counts, penalty, n_users, n_items, C, seed
):
    X = generate_matrix(n_users, n_items, 0.5, seed, "with zeros")
    expected = reference.item_logistic(X, penalty=penalty, C=C, min_raters=2)
    expected_objectives = compute_objectives(X, expected, penalty, C)
    for n_threads in iterate_thread_counts():
        fit = kernels.item_logistic(X, penalty=penalty, C=C, min_raters=2, n_threads=n_threads)
        assert fit.converged.all()
        assert_array_equal(fit.items, expected.items)
        if n_threads == 1:
            single_threaded = fit
            assert_allclose(compute_objectives(X, fit, penalty, C), expected_objectives, rtol=1e-4)
        assert_array_equal(to_dense(fit.weights), to_dense(single_threaded.weights))


@pytest.mark.parametrize("penalty", PENALTIES)
def test_sampling_labels_and_per_item_c_match_the_reference(penalty):
    X = generate_matrix(200, 6, 0.6, values="continuous")
    options = {"penalty": penalty, "C": np.linspace(0.1, 1, 6), "items": [4, 1], "max_raters": 50}
    tolerance = 1e-4 if penalty == "l1" else 1e-9
    fit = kernels.item_logistic(X, X.data > 3, tolerance=tolerance, **options)
    expected = reference.item_logistic(X, X.data > 3, **options)
    assert_allclose(to_dense(fit.weights), to_dense(expected.weights), atol=2e-3)
    assert_allclose(fit.intercepts, expected.intercepts, atol=2e-3)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_an_items_own_rating_is_excluded_from_its_features(penalty):
    X = generate_matrix(400, 12, 0.5, values="with zeros")
    fit = kernels.item_logistic(X, penalty=penalty, C=1)
    for item, weights in zip(fit.items, to_dense(fit.weights), strict=True):
        assert not weights[2 * item : 2 * item + 2].any()
    # With fixed labels, an item's weights are independent of its own values.
    changed = X.copy()
    changed.data[X.indices == 3] *= -1
    refitted = kernels.item_logistic(changed, X.data > 0, penalty=penalty, C=1, items=[3])
    assert_array_equal(to_dense(refitted.weights)[0], to_dense(fit.weights)[3])


@pytest.mark.parametrize("penalty", PENALTIES)
def test_items_that_do_not_converge_are_reported(penalty):
    X = generate_matrix(300, 80, 0.5, values="with zeros")
    with pytest.warns(UserWarning, match="of 80 items did not converge"):
        fit = kernels.item_logistic(X, penalty=penalty, C=5, max_iterations=1)
    assert not fit.converged.all()


@pytest.mark.parametrize(("penalty", "C"), [("l1", 0.1), ("l2", 0.02)])
def test_the_objective_agrees_with_scikit_learn_on_real_items(data_directory, penalty, C):
    X = read_ratings(data_directory / "contest/ratings.csv").to_sparse()
    X.data -= np.repeat(X.sum(axis=1).A1 / np.diff(X.indptr), np.diff(X.indptr)).astype(np.float32)
    counts = np.bincount(X.indices)
    items = [abs(counts - size).argmin() for size in (100, 500, 2000)]
    fit = kernels.item_logistic(X, penalty=penalty, C=C, items=items)
    for item, weights, intercept in zip(items, to_dense(fit.weights), fit.intercepts, strict=True):
        features, labels = build_training_set(X, item)
        if penalty == "l1":
            # A large intercept_scaling removes liblinear's intercept penalty; saga is far slower.
            peer = LogisticRegression(
                C=C, l1_ratio=1, solver="liblinear", intercept_scaling=1e4, tol=1e-7, max_iter=1000
            )
        else:
            peer = LogisticRegression(C=C, tol=1e-8, max_iter=5000)
        peer.fit(features, labels)
        expected = compute_objective(
            features, labels, peer.coef_[0], peer.intercept_[0], penalty, C
        )
        actual = compute_objective(features, labels, weights, intercept, penalty, C)
        assert actual == pytest.approx(expected, rel=1e-4)
