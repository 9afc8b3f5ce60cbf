import numpy as np
import pytest

from fastrec.data import generate_ratings


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sizes", [(1, 1, 1), (20, 30, 600), (50, 9, 440), (900, 500, 100)])
def test_generates_exactly_n_ratings_distinct_pairs(sizes):
    ratings = generate_ratings(*sizes)
    assert len(set(zip(ratings.users, ratings.items, strict=True))) == sizes[2]
    assert ratings.users.max() < sizes[0]
    assert ratings.items.max() < sizes[1]
    assert set(ratings.values) <= {1, 2, 3, 4, 5}


def test_the_seed_determines_the_ratings():
    first, same, other = (
        generate_ratings(50, 40, 500, random_state=seed, with_times=True).to_frame()
        for seed in (1, 1, 2)
    )
    assert first.equals(same)
    assert not first.equals(other)


def test_counts_are_skewed():
    ratings = generate_ratings(4000, 4000, 200_000)
    users, items = np.bincount(ratings.users), np.bincount(ratings.items)
    assert ratings.n_users == 4000
    assert 0.4 < np.median(users) / users.mean() < 0.55
    assert 0.05 < np.median(items) / items.mean() < 0.2
    assert 0.3 < items.max() / 4000 < 0.6


def test_id_and_row_order_are_uncorrelated_with_the_data():
    correlations = []
    for seed in range(4):
        ratings = generate_ratings(4000, 4000, 50_000, random_state=seed)
        series = np.bincount(ratings.users), np.bincount(ratings.items), ratings.users
        correlations.append(
            [np.corrcoef(values, np.arange(len(values)))[0, 1] for values in series]
        )
    assert np.abs(correlations).mean(axis=0).max() < 0.05


def test_ratings_have_low_rank_structure_beyond_the_biases():
    values = generate_ratings(200, 200, 40_000).to_sparse().toarray()
    residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
    singular_values = np.linalg.svd(residuals, compute_uv=False)
    assert singular_values[0] > 2 * singular_values[20]


@pytest.mark.parametrize("sizes", [(2, 2, 5), (0, 2, 1), (2**31, 2, 1)])
def test_impossible_sizes_raise(sizes):
    with pytest.raises(ValueError, match="users"):
        generate_ratings(*sizes)
