import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matrices import generate_matrix, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec import _kernels, kernels, reference

SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0]
SCORE_GENERATORS = {
    "random": lambda rng, shape: rng.normal(size=shape),
    "ascending": lambda rng, shape: np.sort(rng.normal(size=shape)),
    "descending": lambda rng, shape: -np.sort(rng.normal(size=shape)),
    "few values": lambda rng, shape: rng.integers(0, 3, shape),
    "rare peaks": lambda rng, shape: rng.random(shape) > 0.99,
    "equal": lambda rng, shape: np.ones(shape),
    "special": lambda rng, shape: rng.choice(SPECIAL_VALUES, shape),
    "mostly NaN": lambda rng, shape: np.where(rng.random(shape) < 0.995, np.nan, -np.inf),
}


@pytest.mark.parametrize("pattern", SCORE_GENERATORS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(length=st.sampled_from([0, 1, 7, 33, 500, 9001]), n=st.integers(0, 40), seed=seeds)
def test_top_n_equals_a_stable_sort(iterate_thread_counts, pattern, dtype, length, n, seed):
    scores = SCORE_GENERATORS[pattern](np.random.default_rng(seed), (3, length)).astype(dtype)
    expected_indices, expected_values = reference.top_n(scores, n)
    for n_threads in iterate_thread_counts():
        indices, values = kernels.top_n(scores, n, n_threads=n_threads)
        assert_array_equal(indices, expected_indices)
        assert_array_equal(values, expected_values, strict=True)


def test_float64_is_not_narrowed():
    indices, values = kernels.top_n([1.0, 1.0 + 1e-12, 0.5], 5)
    assert indices.tolist() == [1, 0, 2]
    assert values[0] > values[1]


def test_an_ascending_then_descending_row_is_fully_sorted():
    scores = np.r_[np.arange(20_000), np.arange(20_000)[::-1]].astype(np.float32)
    assert_array_equal(
        kernels.top_n(scores, len(scores))[0], reference.top_n(scores, len(scores))[0]
    )


@given(length=st.integers(1, 3000), fraction=st.floats(0, 1), seed=seeds)
def test_median_of_medians_selects_the_largest_keys(length, fraction, seed):
    keys = np.random.default_rng(seed).permutation(length).astype(np.uint64)
    n = max(1, int(fraction * length))
    _kernels.selection.select_by_median_of_medians(keys, n)
    assert keys[n - 1] == length - n
    assert sorted(keys[:n]) == list(range(length - n, length))


@settings(max_examples=60)
@given(
    n_users=st.sampled_from([1, 3, 23, 130]),
    n_items=st.sampled_from([1, 5, 97, 400]),
    n_factors=st.sampled_from([0, 1, 7, 32, 65]),
    n=st.integers(0, 12),
    seed=seeds,
)
def test_top_n_products_equals_a_stable_sort_with_filters_and_ties(
    iterate_thread_counts, n_users, n_items, n_factors, n, seed
):
    rng = np.random.default_rng(seed)
    users, items = (rng.integers(-2, 3, (rows, n_factors)) for rows in (n_users, n_items))
    options = {
        "item_biases": rng.integers(0, 3, n_items) / 2,
        "exclude": generate_matrix(n_users, n_items, 0.3, seed, "with zeros"),
        "allowed": rng.random(n_items) < rng.choice([0.05, 0.7, 1]),
    }
    expected = reference.top_n_products(users, items, n, **options)
    for n_threads in iterate_thread_counts():
        actual = kernels.top_n_products(users, items, n, n_threads=n_threads, **options)
        assert_array_equal(actual[0], expected[0])
        assert_array_equal(actual[1], expected[1])


@pytest.mark.parametrize("item_std", [1, 1e-3, 1e-6])
def test_the_int16_prefilter_does_not_change_the_result(iterate_thread_counts, item_std):
    rng = np.random.default_rng(0)
    users = rng.normal(size=(40, 50)) * rng.lognormal(0, 3, (40, 1))
    items = rng.normal(size=50) + item_std * rng.normal(size=(600, 50))
    for n_threads in iterate_thread_counts():
        indices, scores = kernels.top_n_products(users, items, 10, n_threads=n_threads)
        per_user = [kernels.top_n_products(user[None], items, 10) for user in users]
        assert_array_equal(indices, np.concatenate([actual[0] for actual in per_user]))
        assert_array_equal(scores, np.concatenate([actual[1] for actual in per_user]))
        assert_allclose(scores, reference.top_n_products(users, items, 10)[1], rtol=1e-3)
