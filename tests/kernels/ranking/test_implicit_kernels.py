"""ALS, EASE, RP3beta and lists from item weights, against their references."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from matrices import generate_matrix, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec import _kernels, kernels, reference

weight_matrices = st.builds(
    generate_matrix, st.integers(1, 130), st.integers(1, 130), st.sampled_from([0.03, 0.3]), seeds
)
X = generate_matrix(60, 45, 0.2)


def collect_by_variant(iterate_thread_counts, compute):
    """Return one result per instruction set, after checking that thread counts change no bit."""
    results = {}
    for n_threads in iterate_thread_counts():
        result = compute(n_threads)
        assert_array_equal(results.setdefault(_kernels.variant, result), result)
    return results.values()


def multiply_factors(factors):
    return factors.user_factors.astype(float) @ factors.item_factors.T


def compute_loss(X, factors, regularization, alpha):
    weights = X.toarray()
    errors = (
        np.where(weights, alpha * abs(weights), 1)
        * ((weights > 0) - multiply_factors(factors)) ** 2
    )
    return errors.sum() + regularization * sum(np.square(side).sum() for side in factors)


@given(
    X=st.builds(
        generate_matrix,
        st.integers(1, 30),
        st.integers(1, 30),
        st.just(0.3),
        seeds,
        st.sampled_from(["stars", "with zeros"]),
    ),
    n_factors=st.sampled_from([1, 5, 16, 19]),
    n_steps=st.integers(1, 3),
)
def test_als_equals_the_reference(iterate_thread_counts, X, n_factors, n_steps):
    options = {
        "n_factors": n_factors,
        "regularization": 2,
        "alpha": 1.5,
        "n_epochs": 3,
        "n_steps": n_steps,
    }
    expected = multiply_factors(reference.fit_implicit_als(X, **options))
    for scores in collect_by_variant(
        iterate_thread_counts,
        lambda n: multiply_factors(kernels.fit_implicit_als(X, n_threads=n, **options)),
    ):
        assert_allclose(scores, expected, atol=2e-3)


def test_als_converges_to_the_exact_solution_of_each_item():
    users, items = kernels.fit_implicit_als(X, n_factors=6, regularization=3, alpha=2, n_epochs=60)
    for weights, factors in zip(X.toarray().T, items, strict=True):
        confidences = np.where(weights, 2 * weights, 1)
        system = (users.T * confidences) @ users + 3 * np.eye(6)
        assert_allclose(
            factors, np.linalg.solve(system, users.T @ (confidences * (weights > 0))), atol=2e-3
        )


def test_als_lowers_its_loss_and_resumes_from_initial():
    options = {"n_factors": 8, "regularization": 3, "alpha": 2}
    fits = [kernels.fit_implicit_als(X, n_epochs=n, **options) for n in range(5)]
    assert (np.diff([compute_loss(X, fit, 3, 2) for fit in fits]) < 0).all()
    before = [side.copy() for side in fits[2]]
    resumed = kernels.fit_implicit_als(X, n_epochs=2, initial=fits[2], **options)
    assert_allclose(multiply_factors(resumed), multiply_factors(fits[4]), atol=1e-4)
    assert all(map(np.array_equal, before, fits[2], strict=True))


@given(X=weight_matrices, regularization=st.sampled_from([3, 300]))
def test_ease_equals_the_reference(iterate_thread_counts, X, regularization):
    expected = reference.fit_ease(X, regularization=regularization)
    for weights in collect_by_variant(
        iterate_thread_counts,
        lambda n: kernels.fit_ease(X, regularization=regularization, n_threads=n),
    ):
        assert weights.dtype == np.float32 and not weights.diagonal().any()
        assert_allclose(weights, expected, atol=5e-4)


def test_ease_inverts_over_many_blocks(iterate_thread_counts):
    X = generate_matrix(900, 810, 0.03)
    expected = reference.fit_ease(X, regularization=50)
    for weights in collect_by_variant(
        iterate_thread_counts, lambda n: kernels.fit_ease(X, regularization=50, n_threads=n)
    ):
        assert_allclose(weights, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_ease_refuses_a_regularization_that_float32_loses(shape):
    with pytest.raises(ValueError, match="regularization=1e-06 is out of proportion"):
        kernels.fit_ease(scipy.sparse.csr_array(np.ones(shape)), regularization=1e-6)


@given(
    X=weight_matrices,
    alpha=st.sampled_from([0, 0.6, 1.5]),
    beta=st.sampled_from([0, 0.4]),
    top_n=st.sampled_from([1, 7, 500]),
)
def test_rp3beta_equals_the_reference(iterate_thread_counts, X, alpha, beta, top_n):
    options = {"alpha": alpha, "beta": beta}
    full = reference.fit_rp3beta(X, top_n=500, **options).toarray()
    expected = np.sort(reference.fit_rp3beta(X, top_n=top_n, **options).toarray())
    for weights in collect_by_variant(
        iterate_thread_counts,
        lambda n: kernels.fit_rp3beta(X, top_n=top_n, n_threads=n, **options).toarray(),
    ):
        assert_allclose(np.sort(weights), expected, rtol=1e-4)  # ties may select other columns
        assert_allclose(weights[weights > 0], full[weights > 0], rtol=1e-4)


@pytest.mark.parametrize("top_n", [3, 60])
def test_rp3beta_on_sparse_data_has_sorted_rows(iterate_thread_counts, top_n):
    X = generate_matrix(700, 2500, 0.002)
    expected = np.sort(reference.fit_rp3beta(X, top_n=top_n).toarray())[:, -top_n:]
    for n_threads in iterate_thread_counts():
        weights = kernels.fit_rp3beta(X, top_n=top_n, n_threads=n_threads)
        assert weights.has_canonical_format
        assert_allclose(np.sort(weights.toarray())[:, -top_n:], expected, rtol=1e-4)


@pytest.mark.parametrize("is_dense", [False, True])
@given(
    n_items=st.sampled_from([1, 9, 131, 3000]),
    density=st.sampled_from([0.002, 0.3]),
    n=st.sampled_from([0, 1, 5, 200]),
    seed=seeds,
)
def test_rank_items_equals_a_stable_sort(
    iterate_thread_counts, is_dense, n_items, density, n, seed
):
    queries = generate_matrix(9, 20, 0.2, seed, "with zeros")  # integers, so that sums are exact
    weights = generate_matrix(20, n_items, density, seed + 1, "with zeros")
    weights = weights.toarray() if is_dense else weights
    for exclude in None, generate_matrix(9, n_items, 0.3, seed + 2, "with zeros"):
        expected = reference.rank_items(queries, weights, n, exclude=exclude)
        for n_threads in iterate_thread_counts():
            actual = kernels.rank_items(queries, weights, n, exclude=exclude, n_threads=n_threads)
            assert_array_equal(actual[0], expected[0], strict=True)
            assert_array_equal(actual[1], expected[1], strict=True)


FITS = {
    "als": lambda X: kernels.fit_implicit_als(X, n_factors=3).item_factors,
    "ease": kernels.fit_ease,
    "rp3beta": lambda X: kernels.fit_rp3beta(X).toarray(),
    "lists": lambda X: kernels.rank_items(X, np.eye(X.shape[1]), 4)[1],
}


@pytest.mark.parametrize("fit", FITS.values(), ids=list(FITS))
def test_formats_agree_and_repeated_entries_add_up(fit):
    entries = X.tocoo()
    halves = scipy.sparse.coo_array(
        (np.tile(entries.data / 2, 2), np.tile(entries.coords, 2)), X.shape
    )
    for variant in halves, X.tocsc(), X.astype(np.int8), scipy.sparse.csr_array(X, dtype=float):
        assert_array_equal(fit(variant), fit(X))
    with pytest.raises(TypeError, match="sparse"):
        fit(X.toarray())
    with pytest.raises(ValueError, match="NaN"):
        fit(X * np.nan)


@pytest.mark.parametrize("fit", FITS.values(), ids=list(FITS))
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 4)])
def test_a_matrix_without_entries_gives_finite_results(fit, shape):
    assert np.isfinite(fit(scipy.sparse.csr_array(shape))).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.fit_implicit_als(X, regularization=0), "regularization"),
        (lambda: kernels.fit_implicit_als(X, alpha=-1), "alpha"),
        (lambda: kernels.fit_implicit_als(X * 1e30, alpha=1e30), "overflow"),
        (lambda: kernels.fit_implicit_als(X, initial=(np.ones((2, 2)),) * 2), r"initial\[0\]"),
        (lambda: kernels.fit_ease(X, regularization=-1), "regularization"),
        (lambda: kernels.fit_rp3beta(-X), "negative"),
        (lambda: kernels.fit_rp3beta(X, top_n=0), "top_n"),
        (lambda: kernels.rank_items(X, np.ones((3, 3)), 1), "item_weights"),
        (lambda: kernels.rank_items(X, np.ones(45), 1), "item_weights"),
        (lambda: kernels.rank_items(X, np.ones((45, 3)), 1, exclude=X), "exclude"),
        (lambda: kernels.rank_items(X * 1e30, np.full((45, 3), 1e30), 1), "overflow"),
    ],
)
def test_an_invalid_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_excessive_memory_is_refused_before_allocating():
    with pytest.raises(MemoryError, match="RP3Beta or ImplicitALS"):
        kernels.fit_ease(scipy.sparse.csr_array((5, 10**6)))
    with pytest.raises(MemoryError, match="lower n_factors"):
        kernels.fit_implicit_als(X, n_factors=10**9)
