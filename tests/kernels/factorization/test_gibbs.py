import numpy as np
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from matrices import build_matrix_strategy, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec import kernels, reference


def generate_problem(shape, n_factors, seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(n_factors + 1, 2 * n_factors + 2))
    others = rng.normal(0, 0.5, (shape[1], n_factors + 1))
    return others, rng.normal(size=(shape[0], n_factors + 1)), root @ root.T + np.eye(len(root))


@given(
    X=build_matrix_strategy(40, 250), n_factors=st.sampled_from([1, 3, 8, 21, 32, 70]), seed=seeds
)
def test_draws_match_the_reference_for_any_thread_count(iterate_thread_counts, X, n_factors, seed):
    arguments = X, *generate_problem(X.shape, n_factors, seed), 1.7
    expected = reference.draw_factors(*arguments, key=seed << 40)
    for n_threads in iterate_thread_counts():
        actual = kernels.draw_factors(*arguments, key=seed << 40, n_threads=n_threads)
        assert_allclose(actual, expected, atol=5e-4)
        if n_threads == 1:
            single_threaded = actual
        assert_array_equal(actual, single_threaded)


def test_draws_have_the_conditional_mean_and_covariance():
    n_rows, ratings = 100_000, np.array([4.0, 1, 3, 5, 2])
    X = scipy.sparse.csr_array(np.tile(ratings, (n_rows, 1)))
    others, means, precision = generate_problem((1, 5), 4, seed=0)
    draws, _ = kernels.draw_factors(X, others, np.tile(means, (n_rows, 1)), precision, 2.0)

    features = np.c_[others[:, :-1], np.ones(5)]
    covariance = np.linalg.inv(precision + 2 * features.T @ features)
    mean = covariance @ (precision @ means[0] + 2 * features.T @ (ratings - others[:, -1]))
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert_allclose(whitened.mean(axis=1), 0, atol=0.015)
    assert_allclose(np.cov(whitened), np.eye(5), atol=0.02)
    assert_allclose((whitened**4).mean(axis=1), 3, atol=0.15)
    assert abs(np.corrcoef(whitened[0, 1:], whitened[0, :-1])[0, 1]) < 0.015
