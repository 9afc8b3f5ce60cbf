"""The small products that the models use, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from matrices import build_matrix_strategy, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec.kernels import dense, products
from fastrec.kernels.sparse.conversion import as_csr

widths = st.sampled_from([0, 1, 7, 16, 41, 200])


@given(n_rows=st.sampled_from([0, 1, 70, 2001]), width=widths, output_width=widths, seed=seeds)
def test_dense_products_match_numpy(iterate_thread_counts, n_rows, width, output_width, seed):
    rng = np.random.default_rng(seed)
    tall = rng.standard_normal((n_rows, width + 3), np.float32)[:, :width]
    small = rng.standard_normal((width, output_width), np.float32)
    for n_threads in iterate_thread_counts():
        product = dense.multiply_tall(tall, small, n_threads)
        assert_allclose(product, tall @ small, atol=1e-3)
        assert_allclose(
            dense.compute_inner_products(tall, product, n_threads), tall.T @ product, atol=0.05
        )
        assert_allclose(
            dense.compute_inner_products(tall, tall, n_threads), tall.T @ tall, atol=0.01
        )
        assert_array_equal(
            dense.compute_inner_products(tall, tall, n_threads),
            dense.compute_inner_products(tall, tall, 1),
        )


@given(X=build_matrix_strategy(), width=widths, seed=seeds)
def test_sparse_products_match_numpy(iterate_thread_counts, X, width, seed):
    rng, matrix = np.random.default_rng(seed), as_csr(X)
    users, items = (
        (rng.standard_normal((n, width), np.float32), rng.standard_normal(n, np.float32))
        for n in X.shape
    )
    coordinates = matrix.expand_row_indices(), matrix.indices
    scores = (users[0] @ items[0].T + users[1][:, None] + items[1])[coordinates]
    pattern = matrix.replace_values(np.ones_like(matrix.values)).to_scipy()
    for n_threads in iterate_thread_counts():
        assert_allclose(
            products.score_pairs(users, items, *coordinates, n_threads), scores, atol=1e-4
        )
        residuals = np.empty_like(scores)
        squares = products.sum_squared_residuals(matrix, users, items, n_threads, residuals)
        assert_allclose(residuals, matrix.values - scores, atol=1e-4)
        assert_allclose(squares, np.bincount(coordinates[0], residuals**2, X.shape[0]), rtol=1e-5)
        actual = products.multiply_pattern(matrix, items[0], n_threads)
        assert_allclose(actual, pattern @ items[0], atol=1e-4)


def test_inner_products_of_long_unpadded_rows():
    left, right = (np.random.default_rng(seed).random((300_001, 3), np.float32) for seed in (0, 1))
    for other in left, right:
        expected = left.T.astype(float) @ other
        assert_allclose(dense.compute_inner_products(left, other, None), expected, rtol=1e-5)
