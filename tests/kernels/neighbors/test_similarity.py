from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from matrices import build_matrix_strategy, generate_matrix, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec import kernels, reference
from fastrec.kernels.neighbors import similarity_engine
from fastrec.kernels.neighbors.similarity_engine import SimilarityEngine, SimilarityMetric
from fastrec.kernels.sparse.conversion import as_csr

KERNEL_NAMES = ["pearson_similarity", "cosine_similarity", "msd_similarity"]
options = st.fixed_dictionaries(
    {
        "common_raters": st.booleans(),
        "min_support": st.sampled_from([1, 3]),
        "shrinkage": st.sampled_from([0, 7.5]),
    }
)


def select_top_values(dense, n):
    indices, values = reference.top_n(dense, n)
    top = np.zeros_like(dense)
    np.put_along_axis(top, indices, values.clip(0), axis=1)
    return top


@pytest.mark.parametrize("name", KERNEL_NAMES)
@given(X=build_matrix_strategy(), options=options, top_n=st.integers(1, 35))
def test_similarity_matches_the_reference(iterate_thread_counts, name, X, options, top_n):
    expected = getattr(reference, name)(X, **options)
    expected_top = getattr(reference, name)(X, top_n=top_n, **options).toarray()
    for n_threads in iterate_thread_counts():
        dense = getattr(kernels, name)(X, n_threads=n_threads, **options)
        assert_allclose(dense, expected, atol=3e-6)
        top = getattr(kernels, name)(X, top_n=top_n, n_threads=n_threads, **options)
        assert as_csr(top).indices.tolist() == top.indices.tolist()
        assert (top.data > 0).all()
        assert_array_equal(top.toarray(), select_top_values(dense, top_n))
        assert_allclose(np.sort(top.toarray()), np.sort(expected_top), atol=3e-6)


@pytest.mark.parametrize("name", KERNEL_NAMES)
@pytest.mark.parametrize("options", [{}, {"shrinkage": 5}, {"common_raters": True}])
def test_panel_scatter_and_on_demand_paths_are_bit_identical(
    iterate_thread_counts, monkeypatch, name, options
):
    X = generate_matrix(300, 290, 0.1, values="continuous")
    similarity = getattr(kernels, name)
    sample = getattr(reference, name)(X[:, :25], **options)
    monkeypatch.setattr(SimilarityEngine, "panel_users", 100)
    for n_threads in iterate_thread_counts():
        monkeypatch.setattr(SimilarityEngine, "panel_cost", 1e9)
        scattered = similarity(X, n_threads=n_threads, **options)
        assert_allclose(scattered[:25, :25], sample, atol=3e-6)
        assert_array_equal(scattered, scattered.T)
        for panel_cost, sparse_cost in (0.0, 1e9), (4.0, 0):
            monkeypatch.setattr(SimilarityEngine, "panel_cost", panel_cost)
            monkeypatch.setattr(similarity_engine, "_SPARSE_PRODUCT_COST", sparse_cost)
            assert_array_equal(similarity(X, n_threads=n_threads, **options), scattered)
            top = similarity(X, top_n=9, n_threads=n_threads, **options)
            assert_array_equal(top.toarray(), select_top_values(scattered, 9))
            metric = SimilarityMetric(name.removesuffix("_similarity"), **options)
            engine = SimilarityEngine(as_csr(X), metric, n_threads)
            items = np.arange(289, 100, -2)
            rows = engine.compute_top_rows(items, 9)
            assert_array_equal(rows.to_scipy().toarray(), top.toarray()[items])


def test_default_pearson_uses_norms_over_all_raters():
    X = scipy.sparse.coo_array(([5, 3, 1, 4, 2], ([0, 1, 2, 0, 1], [0, 0, 0, 1, 1])))
    assert kernels.pearson_similarity(X)[0, 1] == pytest.approx(2 / (8**0.5 * 2**0.5))
    assert kernels.pearson_similarity(X, common_raters=True)[0, 1] == 1


def test_common_raters_pearson_matches_pandas():
    X = generate_matrix(60, 20, 0.3, values="continuous")
    expected = pd.DataFrame(X.toarray()).replace(0, np.nan).corr().fillna(0).to_numpy(copy=True)
    np.fill_diagonal(expected, 0)
    assert_allclose(kernels.pearson_similarity(X, common_raters=True), expected, atol=1e-6)


@pytest.mark.parametrize("common_raters", [False, True])
@given(value=st.sampled_from([3.3, 0.1, 1e6 + 0.7, 0]), n=st.integers(1, 3000), seed=seeds)
def test_a_constant_column_has_similarity_exactly_0(common_raters, value, n, seed):
    values = np.c_[np.full(n, value), np.random.default_rng(seed).normal(size=(n, 2))]
    X = scipy.sparse.coo_array((values.ravel(), np.indices(values.shape).reshape(2, -1)))
    similarity = kernels.pearson_similarity(X, common_raters=common_raters)
    assert not similarity[0].any()
    assert abs(similarity).max() <= 1


def test_pair_indices_do_not_overflow_32_bits():
    n = 70_000
    users = np.repeat(np.arange(n), 2)
    items = np.c_[np.arange(n) // 2, n - 1 - np.arange(n) // 2].ravel()
    X = scipy.sparse.coo_array((1.0 + users % 2, (users, items)), shape=(n, n))
    top = kernels.pearson_similarity(X, top_n=3)
    assert_array_equal(top.indices, np.arange(n)[::-1])
    assert_allclose(top.data, 1, atol=1e-6)


@given(
    X=build_matrix_strategy(),
    n_neighbors=st.sampled_from([1, 3, 25, None]),
    threshold=st.sampled_from([0, 0.25]),
    convert=st.sampled_from(
        [partial(np.array, dtype=np.float32), np.array, scipy.sparse.csc_array]
    ),
    seed=seeds,
)
def test_knn_predict_matches_the_reference(
    iterate_thread_counts, X, n_neighbors, threshold, convert, seed
):
    rng = np.random.default_rng(seed)
    n_users, n_items = X.shape
    similarity = convert(rng.integers(-3, 5, (n_items, n_items)) / 4)
    pairs = rng.integers(0, n_users, 400), rng.integers(0, n_items, 400)
    options = {"n_neighbors": n_neighbors, "threshold": threshold}
    expected_means, expected_sizes = reference.knn_predict(X, similarity, *pairs, **options)
    for n_threads in iterate_thread_counts():
        means, sizes = kernels.knn_predict(X, similarity, *pairs, n_threads=n_threads, **options)
        assert_array_equal(sizes, expected_sizes)
        assert_allclose(means, expected_means, atol=1e-5)
