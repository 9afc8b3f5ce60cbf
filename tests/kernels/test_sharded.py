import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from matrices import build_matrix_strategy, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec.kernels.sharded import dense
from fastrec.kernels.sharded.rows import compute_bounds, get_ranges
from fastrec.kernels.sharded.selection import find_order_statistic
from fastrec.kernels.sharded.sparse import ShardedCsr, as_sharded
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import stack_rows
from fastrec.kernels.sparse.encoding import argsort_descending
from fastrec.parallel.shards import LocalShards


def shard_matrix(matrix, n_shards):
    bounds = compute_bounds(matrix.counts, n_shards)
    blocks = LocalShards(map(matrix.slice_rows, get_ranges(bounds)))
    return ShardedCsr(blocks, bounds, matrix.counts, matrix.n_columns)


@given(X=build_matrix_strategy(), n_shards=st.integers(2, 20), is_sorted=st.booleans())
def test_a_transpose_equals_that_of_one_shard(X, n_shards, is_sorted):
    if not (matrix := as_csr(X)).nnz:
        return
    orders = argsort_descending(matrix.counts), argsort_descending(matrix.count_by_column())
    actual, expected = (
        sharded.transpose(orders if is_sorted else None)
        for sharded in (shard_matrix(matrix, n_shards), as_sharded(matrix, None))
    )
    [block], stacked = expected.blocks, stack_rows(actual.blocks.collect(), actual.n_columns)
    for name in "shape", "indptr", "indices", "values":
        assert_array_equal(getattr(stacked, name), getattr(block, name))
    for sharded in actual, expected:
        assert_array_equal(sharded.counts, block.counts)
        assert_array_equal(sharded.count_by_column(), block.count_by_column())


@given(X=build_matrix_strategy(), n_columns=st.sampled_from([1, 33, 70]), seed=seeds)
def test_random_rows_and_their_product_do_not_depend_on_the_shards(monkeypatch, X, n_columns, seed):
    monkeypatch.setattr(dense, "_MAX_PANEL_BYTES", 1)
    if not (matrix := as_csr(X)).nnz:
        return
    sharded, single = (
        dense.ShardedArray.draw_uniform(rows.transpose(), n_columns, 1, np.random.default_rng(seed))
        for rows in (shard_matrix(matrix, 4), as_sharded(matrix, None))
    )
    assert_array_equal(sharded.collect(), single.collect())
    scales, rows = np.arange(matrix.shape[0], dtype=np.float32), shard_matrix(matrix, 4)
    expected = matrix.fill_ones().to_scipy() @ single.collect() * scales[:, None]
    for ratio in 0, 1000:  # summed, and broadcast
        monkeypatch.setattr(dense, "_MIN_SUMMED_RATIO", ratio)
        product = sharded.premultiply_pattern(rows, rows.transpose(), scales)
        assert_allclose(product.collect(), expected, atol=1e-3, rtol=1e-4)


@given(seed=seeds, n_levels=st.sampled_from([1, 5, 10**6]), rank=st.integers(0, 19_999))
def test_order_statistics_are_exact(seed, n_levels, rank):
    values = np.random.default_rng(seed).integers(n_levels, size=20_000)
    shards = LocalShards(np.split(values, [0, 3, 9000]))
    assert find_order_statistic(shards, rank) == np.sort(values)[rank]
