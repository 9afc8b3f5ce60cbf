"""Each algorithm computes what Surprise's does."""

import numpy as np
import pytest
from surprise_pairs import (
    KNNS,
    SIMILARITIES,
    assert_predictions_close,
    build_trainset,
    drop_in,
    fit_both,
    get_estimates,
    surprise,
)

import fastrec


@pytest.mark.parametrize("user_based", [True, False])
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("name", KNNS)
def test_knn_algorithms(split, name, similarity, user_based):
    options = {"name": similarity, "user_based": user_based, "min_support": 3, "shrinkage": 20}
    candidate, reference = fit_both(name, split[0], k=7, min_k=3, sim_options=options)
    assert_predictions_close(candidate.test(split[1]), reference.test(split[1]))
    assert candidate.get_neighbors(0, 5) == reference.get_neighbors(0, 5)
    for attribute, value in vars(reference).items():
        if isinstance(value, np.ndarray | float):
            np.testing.assert_allclose(getattr(candidate, attribute), value, atol=1e-5)
        else:
            assert getattr(candidate, attribute) == value


@pytest.mark.parametrize("name", ["BaselineOnly", "KNNBaseline"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_epochs": 0},
        {"n_epochs": 3, "reg_u": 0, "reg_i": 2.5},
        {"method": "sgd"},
        {"method": "sgd", "learning_rate": 0.3, "reg": 5},
        {"method": "sgd", "n_epochs": 5, "learning_rate": 0.03, "reg": 0.2},
    ],
)
def test_baselines(split, name, options):
    candidate, reference = fit_both(name, split[0], bsl_options=options)
    assert_predictions_close(candidate.test(split[1]), reference.test(split[1]), 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"biased": False, "init_mean": 0.5, "lr_qi": 0.002},
        {"lr_pu": 0.02, "lr_qi": 0.003, "reg_pu": 0.3, "reg_qi": 0.1, "reg_bu": 0.5, "reg_bi": 0},
    ],
)
def test_svd_takes_the_same_steps(options):
    """Where no two ratings share a user or an item, their order cannot matter."""
    rows = [(n, -n, float(n % 11)) for n in range(50)]
    trainset, testset = build_trainset(rows, (0, 10)), [*rows, (1, -2, 0), (99, -1, 0)]
    candidate, reference = fit_both(
        "SVD", trainset, n_factors=9, n_epochs=40, random_state=3, **options
    )
    for attribute in "pu", "qi", "bu", "bi":
        np.testing.assert_allclose(
            getattr(candidate, attribute), getattr(reference, attribute), atol=1e-4
        )
    assert_predictions_close(candidate.test(testset), reference.test(testset))


@pytest.mark.parametrize("options", [{"biased": False}, {"lr_all": 0.05}, {"lr_qi": 0.03}])
def test_svd_keeps_surprises_order_where_it_matters(split, options):
    candidate, reference = fit_both("SVD", split[0], n_epochs=5, random_state=0, **options)
    assert_predictions_close(candidate.test(split[1]), reference.test(split[1]))


@pytest.mark.parametrize("n_epochs", [0, 1, 3])
def test_each_item_is_updated_in_surprises_user_order(iterate_thread_counts, n_epochs):
    """Where each user has one rating, the order within a user cannot matter."""
    rng = np.random.default_rng(0)
    columns = range(50_000), rng.integers(0, 40, 50_000).tolist(), rng.uniform(1, 5, 50_000)
    trainset = build_trainset(zip(*columns, strict=True))
    options = {"n_factors": 3, "n_epochs": n_epochs, "lr_all": 0.02, "random_state": 0}
    reference = surprise.SVD(**options).fit(trainset)
    for n_threads in iterate_thread_counts():
        candidate = drop_in.SVD(n_threads=n_threads, **options).fit(trainset)
        np.testing.assert_allclose(candidate.bi, reference.bi, atol=1e-4)
        np.testing.assert_allclose(candidate.pu, reference.pu, atol=1e-4)


def test_an_unseeded_svd_draws_from_numpys_global_stream(split):
    actual = []
    for module in drop_in, surprise:
        np.random.seed(5)
        actual.append([*module.SVD(n_epochs=0).fit(split[0]).qi.ravel(), np.random.random()])
    np.testing.assert_allclose(*actual, atol=1e-5)


@pytest.mark.parametrize("name", ["BaselineOnly", "SVD"])
def test_threads_do_not_change_the_estimates(name):
    ratings = fastrec.generate_ratings(900, 300, 120_000)
    columns = ratings.users, ratings.items, ratings.values
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    trainset, options = build_trainset(rows), {"random_state": 0} if name == "SVD" else {}
    serial, *parallel = (
        getattr(drop_in, name)(n_threads=n_threads, **options).fit(trainset).test(rows[:500])
        for n_threads in (1, 2, 4, 7)
    )
    assert parallel == [serial] * 3


@pytest.mark.filterwarnings("ignore:The trainset repeats")
@pytest.mark.parametrize("name", ["BaselineOnly", *KNNS])
@pytest.mark.parametrize("case", ["repeats", "constant", "one rating", "zeros"])
def test_degenerate_trainsets(rows, name, case):
    case_rows = {
        "repeats": rows + [(user, item, 1.0) for user, item, _ in rows[:200]],
        "constant": [(user, item, 3.0) for user, item, _ in rows],
        "one rating": rows[:1],
        "zeros": [(user, item, value - 3) for user, item, value in rows],
    }[case]
    candidate, reference = fit_both(name, build_trainset(case_rows, (-2, 5)))
    actual = candidate.test(rows[:50])
    if name == "KNNWithZScore" and case in ("constant", "one rating"):  # Surprise divides 0 by 0
        assert set(get_estimates(actual)) == {case_rows[0][2]}
    else:
        assert_predictions_close(actual, reference.test(rows[:50]))
