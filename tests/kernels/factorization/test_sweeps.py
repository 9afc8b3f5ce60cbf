import numpy as np
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from matrices import build_matrix_strategy, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec.kernels.dense import as_padded
from fastrec.kernels.factorization.sweeps import (
    SweepOptions,
    compute_normal_quantiles,
    pack_regressors,
    sweep_rows,
)
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.parallel.threads import use_threads
from fastrec.reference.gibbs import sweep_coordinates


def run_sweep(matrix, regressors, prior_means, initial, *options, first_row=0):
    size, ones = initial.shape[1], np.ones((len(initial), 1))
    draws, means = (
        as_padded(np.hstack(columns, dtype=np.float32), size + 1)
        for columns in [(initial, ones), (prior_means * ones, 0 * ones)]
    )
    pairs = pack_regressors(as_padded(regressors.astype(np.float32), size + 1), size)
    squares = sweep_rows(matrix, pairs, draws, means, SweepOptions(size, *options), first_row)
    return draws[:, :size], means[:, :size], squares


@given(X=build_matrix_strategy(40, 400), size=st.sampled_from([1, 2, 7, 15, 16, 41]), seed=seeds)
def test_a_sweep_matches_the_reference_for_any_thread_count(iterate_thread_counts, X, size, seed):
    X, rng = scipy.sparse.csr_array(X), np.random.default_rng(seed)
    X = X[np.argsort(-np.diff(X.indptr))]
    if not X.nnz:
        return
    regressors = rng.normal(0, 0.3, (X.shape[1], size + 1))
    prior_means, initial = rng.normal(size=(2, X.shape[0], size))
    options = 1.7, -0.6, seed << 40
    quantiles = compute_normal_quantiles(2048)
    expected = sweep_coordinates(X, regressors, prior_means, initial, *options, quantiles)
    for n_threads in iterate_thread_counts():
        with use_threads(n_threads):
            actual = run_sweep(as_csr(X, 1), regressors, prior_means, initial, *options)
        for values, expected_values in zip(actual, expected, strict=True):
            assert_allclose(values, expected_values, rtol=1e-4, atol=5e-4)
        if n_threads == 1:
            single_threaded = actual[0]
        assert_array_equal(actual[0], single_threaded)
    last = slice(start := X.shape[0] // 2, None)
    shard = as_csr(X[last], 1), regressors, prior_means[last], initial[last]
    assert_array_equal(run_sweep(*shard, *options, first_row=start)[0], single_threaded[last])


def test_sweeps_converge_to_the_joint_conditional():
    n_rows, ratings, rng = 50_000, np.array([4.0, 1, 3, 5, 2]), np.random.default_rng(0)
    matrix = as_csr(scipy.sparse.csr_array(np.tile(ratings, (n_rows, 1))), 1)
    regressors, prior_mean = rng.integers(-8, 8, (5, 5)) / 8, rng.normal(size=4)
    draws = np.zeros((n_rows, 4))
    for key in range(40):
        draws, _, _ = run_sweep(matrix, regressors, prior_mean, draws, 2.0, -0.75, key)

    design = regressors[:, :-1]
    covariance = np.linalg.inv(np.eye(4) + 2 * design.T @ design)
    mean = covariance @ (prior_mean + 2 * design.T @ (ratings - regressors[:, -1]))
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert_allclose(whitened.mean(axis=1), 0, atol=0.02)
    assert_allclose(np.cov(whitened), np.eye(4), atol=0.03)
    assert abs(np.corrcoef(whitened[0, 1:], whitened[0, :-1])[0, 1]) < 0.02
