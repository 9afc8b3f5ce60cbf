import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st
from matrices import build_matrix_strategy, generate_matrix, seeds
from numpy.testing import assert_allclose, assert_array_equal

from fastrec import generate_ratings, kernels, reference
from fastrec.kernels.factorization import sgd_plan

FIELDS = ["user_factors", "item_factors", "user_biases", "item_biases", "mean"]


def assert_factorizations_close(actual, expected):
    for field in FIELDS:
        assert_allclose(getattr(actual, field), getattr(expected, field), atol=2e-4, rtol=1e-3)
    for term, expected_term in zip(actual.term_biases, expected.term_biases, strict=True):
        assert_allclose(term, expected_term, atol=2e-4)


def compute_rmse(fit, X):
    entries = X.tocoo()
    products = (fit.user_factors[entries.row] * fit.item_factors[entries.col]).sum(axis=1)
    biases = fit.mean + fit.user_biases[entries.row] + fit.item_biases[entries.col]
    return np.sqrt(np.mean((entries.data - biases - products) ** 2))


@pytest.mark.parametrize("schedule", sgd_plan.SCHEDULES)
@given(
    X=build_matrix_strategy(),
    n_factors=st.sampled_from([0, 1, 8, 19, 64]),
    rate_schedule=st.sampled_from(sgd_plan.RATE_SCHEDULES),
    biases=st.booleans(),
    has_terms=st.booleans(),
    seed=seeds,
)
def test_sgd_matches_the_reference(
    iterate_thread_counts, schedule, X, n_factors, rate_schedule, biases, has_terms, seed
):
    assume(X.nnz)
    terms = [
        kernels.BiasTerm(X.indices % 3, 0.1, shared=True),
        kernels.BiasTerm(2 * X.tocoo().row + X.indices % 2, 0.02),
    ]
    options = {
        "n_factors": n_factors,
        "n_epochs": 3,
        "regularization": kernels.Regularization(0.01, 0.02, 0.03, 0.04),
        "rate_schedule": rate_schedule,
        "biases": biases,
        "bias_terms": terms if has_terms else (),
        "schedule": schedule,
        "random_state": seed,
    }
    expected = reference.sgd_factorize(X, **options)
    for n_threads in iterate_thread_counts():
        if schedule == "tiled" or n_threads == 1:
            assert_factorizations_close(
                kernels.sgd_factorize(X, n_threads=n_threads, **options), expected
            )


def test_a_multi_band_grid_visits_each_tile_once_in_conflict_free_rounds():
    grid = sgd_plan.Grid(np.full(100, 400), np.full(20_000, 2), n_factors=128)
    rounds = grid.draw_rounds("tiled", np.random.default_rng(0))
    assert grid.size > grid.band_size
    assert sorted(rounds.ravel()) == list(range(grid.size**2))
    for tiles in rounds:
        assert len(set(tiles // grid.size)) == len(set(tiles % grid.size)) == grid.band_size


@pytest.mark.parametrize("max_tiles", [0, 5, 10_000])
@pytest.mark.parametrize("n_threads", [1, 2, 3, 4, 16])
@pytest.mark.parametrize("n_factors", [8, 512])
def test_lanes_are_disjoint_and_preserve_the_tile_order_of_each_block(
    n_factors, n_threads, max_tiles
):
    grid = sgd_plan.Grid(np.full(1000, 400), np.full(20_000, 20), n_factors)
    rounds = grid.draw_rounds("tiled", np.random.default_rng(0))
    turns = sgd_plan.merge_into_lanes(rounds, n_threads, max_tiles)
    assert turns.shape[1] >= min(n_threads, grid.band_size)
    assert turns.shape[2] <= max(max_tiles, 1)
    for get_block in np.floor_divide, np.remainder:
        for turn in get_block(turns, grid.size):
            assert sum(len(set(lane)) for lane in turn) == len(set(turn.ravel()))
        for block in range(grid.size):
            visits = [tiles[get_block(tiles, grid.size) == block] for tiles in (turns, rounds)]
            assert_array_equal(*visits)


@pytest.mark.parametrize("n_epochs", [2, 3, 20])
@pytest.mark.parametrize("biases", [True, False])
def test_a_user_whose_values_are_all_extreme_does_not_overshoot(n_epochs, biases):
    dense = np.random.default_rng(0).uniform(1, 2, (400, 300))
    dense[:2] *= 1000
    X = scipy.sparse.csr_array(dense)
    fit = kernels.sgd_factorize(X, n_factors=8, n_epochs=n_epochs, biases=biases)
    assert compute_rmse(fit, X) < 0.5 * dense.std()


def test_a_high_learning_rate_uses_a_group_size_of_one():
    X = generate_matrix(40, 60, 0.9)
    options = {"n_factors": 0, "n_epochs": 2, "learning_rate": 0.8}
    assert_factorizations_close(
        kernels.sgd_factorize(X, **options), reference.sgd_factorize(X, **options)
    )
    assert compute_rmse(kernels.sgd_factorize(X, **options), X) < 1.3 * X.data.std()


def test_one_step_follows_the_textbook_rule():
    X = scipy.sparse.coo_array(([1.0, -1.0], ([0, 1], [0, 1])))
    initial = np.array([[0.5], [0.0]]), np.array([[0.2], [0.0]])
    fit = kernels.sgd_factorize(
        X, n_factors=1, n_epochs=1, learning_rate=0.1, regularization=0.3, prior_ratings=0,
        rate_schedule="constant", initial=initial,
    )  # fmt: skip
    error = 1 - 0.5 * 0.2
    assert fit.user_factors[0, 0] == pytest.approx(0.5 + 0.1 * (error * 0.2 - 0.3 * 0.5))
    assert fit.item_factors[0, 0] == pytest.approx(0.2 + 0.1 * (error * 0.5 - 0.3 * 0.2))
    assert fit.user_biases[0] == fit.item_biases[0] == pytest.approx(0.1 * error)


def test_training_resumes_from_an_initial_factorization():
    X = generate_matrix(30, 20, 0.3)
    first = kernels.sgd_factorize(X, n_factors=5, n_epochs=2)
    assert_factorizations_close(
        kernels.sgd_factorize(X, n_factors=5, n_epochs=0, initial=first), first
    )
    options = {"n_factors": 5, "n_epochs": 2, "initial": first}
    assert_factorizations_close(
        kernels.sgd_factorize(X, **options), reference.sgd_factorize(X, **options)
    )


def test_tiled_is_bit_identical_and_hogwild_as_accurate_for_any_thread_count(iterate_thread_counts):
    X = generate_ratings(1500, 400, 90_000).to_sparse()
    for n_threads in iterate_thread_counts():
        tiled = kernels.sgd_factorize(X, n_factors=16, n_epochs=8, n_threads=n_threads)
        if n_threads == 1:
            single_threaded = tiled
        for field in FIELDS:
            assert_array_equal(getattr(tiled, field), getattr(single_threaded, field))
        hogwild = kernels.sgd_factorize(
            X, n_factors=16, n_epochs=8, schedule="hogwild", n_threads=n_threads
        )
        assert compute_rmse(hogwild, X) == pytest.approx(compute_rmse(tiled, X), rel=0.01)
        assert compute_rmse(hogwild, X) < 0.9 * X.data.std()


@pytest.mark.parametrize("size", [(50, 40), (3, 3)])
def test_a_divergence_error_names_the_epoch_and_learning_rate(size):
    with pytest.raises(ValueError, match=r"diverged in epoch \d+; lower learning_rate"):
        kernels.sgd_factorize(generate_matrix(*size, 0.9), learning_rate=10)
