"""Run by test_wheel.py, in the wheel's own environment, once caller.pyx is compiled."""

from itertools import combinations

import caller
import numpy as np
import pytest
from scipy import sparse

from fastrec import reference

MEAN, LEARNING_RATE, REGULARIZATION = 3.0, 0.02, 0.05


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ratings(rng):
    levels = rng.integers(1, 6, (30, 12)) * (rng.random((30, 12)) < 0.4)
    levels[:, 0] = 4 * (levels[:, 0] > 0)  # an item whose norm is zero
    return sparse.csc_matrix(levels, dtype=np.float32)


@pytest.mark.parametrize("length", [1, 7, 100, 5000])
@pytest.mark.parametrize("n", [1, 25, 200])
def test_top_n(rng, length, n):
    scores = rng.normal(size=length).round(1).astype(np.float32)
    scores[3::11] = np.nan
    indices, values = np.zeros(n, np.int64), np.zeros(n, np.float32)
    count = caller.call_top_n(scores, indices, values)
    np.testing.assert_equal((indices[:count], values[:count]), reference.top_n(scores, n))


@pytest.mark.parametrize("common_raters", [False, True])
def test_pearson(ratings, common_raters):
    expected = reference.pearson_similarity(ratings, common_raters=common_raters)
    for pair in combinations(range(ratings.shape[1]), 2):
        a, b = (ratings[:, item] for item in pair)
        actual = caller.call_pearson(a.indices, a.data, b.indices, b.data, common_raters)
        assert actual == pytest.approx(expected[pair], abs=1e-6)


def make_initial_state(shape, n_factors, rng):
    shapes = [(size, n_factors) for size in shape] + list(shape)
    return [rng.normal(0, 0.2, shape).astype(np.float32) for shape in shapes]


def run_reference_pass(entries, user_factors, item_factors, user_biases, item_biases):
    loss = 0
    for user, item, value in zip(*entries, strict=True):
        user_row, item_row = user_factors[user].copy(), item_factors[item].copy()
        error = value - MEAN - user_biases[user] - item_biases[item] - user_row @ item_row
        user_biases[user] += LEARNING_RATE * (error - REGULARIZATION * user_biases[user])
        item_biases[item] += LEARNING_RATE * (error - REGULARIZATION * item_biases[item])
        user_factors[user] += LEARNING_RATE * (error * item_row - REGULARIZATION * user_row)
        item_factors[item] += LEARNING_RATE * (error * user_row - REGULARIZATION * item_row)
        loss += error**2
    return loss


@pytest.mark.parametrize("n_factors", [16, 48])
def test_sgd_pass(ratings, rng, n_factors):
    entries, actual = sparse.find(ratings), make_initial_state(ratings.shape, n_factors, rng)
    expected = [array.astype(np.float64) for array in actual]
    loss = caller.call_sgd_pass(*entries, *actual, MEAN, LEARNING_RATE, REGULARIZATION)
    assert loss == pytest.approx(run_reference_pass(entries, *expected), rel=1e-5)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, atol=1e-5)


def test_sgd_pass_rejects_unpadded_rows(ratings, rng):
    state = make_initial_state(ratings.shape, 10, rng)
    before = [array.copy() for array in state]
    assert np.isnan(
        caller.call_sgd_pass(*sparse.find(ratings), *state, MEAN, LEARNING_RATE, REGULARIZATION)
    )
    np.testing.assert_equal(state, before)
