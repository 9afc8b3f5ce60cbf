"""Agreement with Surprise on real ratings."""

import numpy as np
import pytest
from surprise_pairs import SEQUENTIAL, SIMILARITIES, fit_both, get_estimates, surprise


@pytest.fixture(scope="module")
def movielens(data_directory):
    data = surprise.Dataset.load_from_file(
        str(data_directory / "ml-100k/u.data"), surprise.Reader("ml-100k")
    )
    return surprise.model_selection.train_test_split(data, test_size=0.1, random_state=0)


@pytest.mark.parametrize("user_based", [True, False])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_movielens_knn(movielens, similarity, user_based):
    options = {"name": similarity, "user_based": user_based}
    actual, expected = (
        get_estimates(algorithm.test(movielens[1][:2000]))
        for algorithm in fit_both("KNNBaseline", movielens[0], sim_options=options)
    )
    assert np.mean(np.abs(actual - expected) < 1e-4) >= 0.999


def test_movielens_svd(movielens):
    actual, expected = (
        surprise.accuracy.rmse(algorithm.test(movielens[1]), verbose=False)
        for algorithm in fit_both("SVD", movielens[0], random_state=0)
    )
    assert actual < expected + 0.003


@pytest.mark.parametrize("options", [{}, {"lr_all": 0.02, "reg_all": 0.1}])
def test_svd_where_users_rate_many_rare_items(data_directory, options):
    data = surprise.Dataset.load_from_file(
        str(data_directory / "ml-latest-small/ratings.csv"),
        surprise.Reader(line_format="user item rating timestamp", sep=",", skip_lines=1),
    )
    trainset, testset = surprise.model_selection.train_test_split(
        data, test_size=0.2, random_state=0
    )
    actual, expected = (
        surprise.accuracy.rmse(algorithm.test(testset), verbose=False)
        for algorithm in fit_both("SVD", trainset, random_state=0, **options)
    )
    assert actual < expected + 0.003


@pytest.mark.parametrize("name", SEQUENTIAL)
def test_movielens_sequential_algorithms(movielens, name):
    options = {} if name == "SlopeOne" else {"random_state": 0, "n_epochs": 2}
    actual, expected = (
        get_estimates(algorithm.test(movielens[1][:1000]))
        for algorithm in fit_both(name, movielens[0], **options)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
