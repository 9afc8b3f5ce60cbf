"""Subclasses, messages, errors and Surprise's own tools."""

import functools
import gc
import pickle

import numpy as np
import pytest
from surprise_pairs import (
    ALGORITHMS,
    assert_predictions_close,
    build_dataset,
    build_trainset,
    drop_in,
    fit_both,
    get_estimates,
    surprise,
)

import fastrec


@pytest.mark.parametrize("name", ALGORITHMS)
def test_batch_single_and_pickled_predictions_agree(split, name):
    algorithm = getattr(drop_in, name)().fit(split[0])
    predictions = algorithm.test(iter(split[1]))
    assert_predictions_close(predictions, [algorithm.predict(*row) for row in split[1]])
    assert pickle.loads(pickle.dumps(algorithm)).test(split[1]) == predictions
    assert len({id(prediction.details) for prediction in predictions}) == len(predictions)
    assert algorithm.test([]) == []
    assert isinstance(algorithm, getattr(surprise, name))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_prints_what_surprise_prints(split, name, capsys):
    printed = []
    for module in drop_in, surprise:
        options = {} if name == "SlopeOne" else {"verbose": True}
        getattr(module, name)(**options).fit(split[0]).test(split[1][-1:], verbose=True)
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] != ""


def test_a_subclass_keeps_its_estimate(split):
    class ConstantEstimator(drop_in.BaselineOnly):
        def estimate(self, u, i):
            return 2.0

    assert set(get_estimates(ConstantEstimator().fit(split[0]).test(split[1]))) == {2.0}


def compute_custom_baselines(self):
    return np.full(self.trainset.n_users, 0.1), np.linspace(-1, 1, self.trainset.n_items)


def fit_custom_svd(self, trainset):
    surprise.AlgoBase.fit(self, trainset)
    self.sgd(trainset)
    return self


def fit_custom_knn(self, trainset):
    surprise.prediction_algorithms.knns.SymmetricAlgo.fit(self, trainset)
    self.sim = self.compute_similarities() ** 2
    return self


@functools.wraps(surprise.BaselineOnly.estimate)
def estimate_with_offset(self, u, i):
    return surprise.BaselineOnly.estimate(self, u, i) + 0.5


@pytest.mark.parametrize(
    ("name", "methods", "options"),
    [
        ("BaselineOnly", {"compute_baselines": compute_custom_baselines}, {}),
        ("KNNBaseline", {"compute_baselines": compute_custom_baselines}, {}),
        ("BaselineOnly", {"estimate": estimate_with_offset}, {}),
        ("KNNBasic", {"fit": fit_custom_knn}, {}),
        ("SVD", {"fit": fit_custom_svd}, {"biased": False, "random_state": 0}),
    ],
)
def test_overridden_methods_are_called(rows, split, name, methods, options):
    candidate, reference = (
        type("Subclass", (getattr(module, name),), methods)(**options)
        for module in (drop_in, surprise)
    )
    for trainset in build_trainset(rows[:900]), split[0]:
        assert_predictions_close(
            candidate.fit(trainset).test(split[1]), reference.fit(trainset).test(split[1])
        )


def test_a_custom_similarity_matrix_is_used(split):
    candidate, reference = fit_both("KNNBasic", split[0], k=5)
    candidate.sim = reference.sim = np.random.default_rng(0).normal(size=candidate.sim.shape)
    assert_predictions_close(candidate.test(split[1]), reference.test(split[1]))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("KNNBasic", {"mink": 3}, "Did you mean 'min_k'"),
        ("KNNBasic", {"k": 0}, "k must be at least 1"),
        ("KNNBasic", {"sim_options": {"userbased": False}}, "Did you mean 'user_based'"),
        ("KNNBasic", {"sim_options": {"name": "cosin"}}, "Did you mean 'cosine'"),
        ("BaselineOnly", {"bsl_options": {"method": "gd"}}, "Did you mean 'sgd'"),
        ("BaselineOnly", {"bsl_options": {"epochs": 3}}, "Did you mean 'n_epochs'"),
        ("BaselineOnly", {"bsl_options": {"method": "sgd", "learning_rate": 9}}, "in epoch 1"),
        ("SVD", {"lr_bu": 0.1}, "lr_bu and lr_bi must be equal"),
        ("SVD", {"lr_all": 10}, "diverged in epoch 1"),
        ("SVD", {"n_threads": 0}, "n_threads"),
    ],
)
def test_unsupported_options_raise(split, name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(drop_in, name)(**options).fit(split[0])


def test_invalid_input_raises(split):
    algorithm = drop_in.BaselineOnly()
    with pytest.raises(ValueError, match="not fitted"):
        algorithm.test(split[1])
    with pytest.raises(TypeError, match="build_full_trainset"):
        algorithm.fit(build_dataset([]))
    with pytest.raises(ValueError, match="no ratings"):
        algorithm.fit(build_trainset([]))
    with pytest.raises(ValueError, match="NaN"):
        algorithm.fit(build_trainset([(1, 1, np.nan)]))
    with pytest.raises(TypeError, match="must be numbers"):
        algorithm.fit(build_trainset([(1, 1, "good")]))
    algorithm.fit(build_trainset([("7", 8, 1.0)]))
    with pytest.raises(ValueError, match=r"\(user, item, rating\)"):
        algorithm.test([("7", 8)])
    with pytest.raises(TypeError, match=r"user '7' \(str\), not 7 \(int\)"):
        algorithm.predict(7, 8)
    with pytest.raises(TypeError, match=r"item 8 \(int\), not '8' \(str\)"):
        algorithm.test([("7", "8", 1.0)])
    assert gc.isenabled()


def test_surprise_model_selection_accepts_the_drop_in(rows, tmp_path):
    path = tmp_path / "ratings.txt"
    path.write_text("".join(f"{user} {item} {value}\n" for user, item, value in rows))
    data = drop_in.Dataset.load_from_file(str(path), drop_in.Reader())
    folds = surprise.model_selection.KFold(2, random_state=0)
    grid = {"k": [2, 20], "sim_options": {"name": ["msd", "cosine"]}, "verbose": [False]}
    errors = []
    for module in drop_in, surprise:
        search = surprise.model_selection.GridSearchCV(module.KNNBaseline, grid, cv=folds)
        search.fit(data)
        scores = surprise.model_selection.cross_validate(
            module.KNNWithMeans(), data, ["fcp"], cv=folds
        )
        errors.append([*search.cv_results["mean_test_rmse"], *scores["test_fcp"]])
    np.testing.assert_allclose(*errors, atol=1e-4)

    grid = {"model": [fastrec.ItemKNN()], "n_neighbors": [1, 20]}
    search = surprise.model_selection.GridSearchCV(drop_in.FastrecAlgorithm, grid, cv=folds)
    search.fit(data)
    assert search.best_params["rmse"]["n_neighbors"] == 20
    assert drop_in.accuracy is surprise.accuracy


def test_fastrec_algorithm_wraps_a_model(rows, split):
    model = fastrec.ItemKNN()
    algorithm = drop_in.FastrecAlgorithm(model, n_neighbors=5).fit(split[0])
    direct = fastrec.ItemKNN(n_neighbors=5).fit(fastrec.Ratings(*zip(*rows[300:], strict=True)))
    users, items, _ = zip(*split[1], strict=True)
    predictions = algorithm.test(split[1])
    assert np.array_equal(get_estimates(predictions), direct.predict(users, items))
    assert algorithm.predict(*split[1][0]) == predictions[0]
    unclipped = algorithm.predict(users[0], items[0], clip=False)
    assert unclipped.est == direct.explain(users[0], items[0]).score
    assert model.get_params() == fastrec.ItemKNN().get_params()


def test_every_other_public_name_is_forwarded():
    names = {name for name in dir(surprise) if not name.startswith("_")} - {*ALGORITHMS}
    assert all(getattr(drop_in, name) is getattr(surprise, name) for name in names)
