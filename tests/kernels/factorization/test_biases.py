import numpy as np
from hypothesis import given
from matrices import build_matrix_strategy, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec import generate_ratings
from fastrec.kernels.factorization.biases import BiasSums
from fastrec.kernels.sparse.conversion import as_csr


def compute_sums(X, seed, n_threads):
    rng = np.random.default_rng(seed)
    start, bias_weights = rng.normal(size=X.shape[1]), [rng.random(n) / 1000 for n in X.shape]
    sums = BiasSums(as_csr(X), 3.0, n_threads)
    biases, last_sums = sums.refit_biases(start, bias_weights, 3)
    return start, bias_weights, [*sums.counts, *sums.totals, sums.squares, *biases, *last_sums]


def assert_sums_match_numpy(X, seed):
    column_sums, bias_weights, actual = compute_sums(X, seed, None)
    entries = X.tocoo()
    values = entries.data.astype(np.float64) - 3

    def sum_by_axis(weights):
        sides = zip((entries.row, entries.col), X.shape, strict=True)
        return [np.bincount(side, weights, length) for side, length in sides]

    for _ in range(3):
        column_biases = column_sums * bias_weights[1]
        row_sums = sum_by_axis(values - column_biases[entries.col])[0]
        row_biases = row_sums * bias_weights[0]
        column_sums = sum_by_axis(values - row_biases[entries.row])[1]
    expected = [*sum_by_axis(None), *sum_by_axis(values), values @ values]
    expected += [row_biases, column_biases, row_sums, column_sums]
    for sums, expected_array in zip(actual, expected, strict=True):
        assert_allclose(sums, expected_array, atol=1e-8)


@given(X=build_matrix_strategy(), seed=seeds)
def test_sums_match_numpy(X, seed):
    assert_sums_match_numpy(X, seed)


def test_chunked_sums_are_bit_identical_for_any_thread_count(iterate_thread_counts):
    X = generate_ratings(2000, 300, 150_000).to_sparse()
    assert_sums_match_numpy(X, 0)
    single_threaded = compute_sums(X, 0, 1)[2]
    for n_threads in iterate_thread_counts():
        for sums, expected_array in zip(
            compute_sums(X, 0, n_threads)[2], single_threaded, strict=True
        ):
            assert_array_equal(sums, expected_array)
