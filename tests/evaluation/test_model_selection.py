import _thread
import pickle
import threading
import time

import joblib
import numpy as np
import pytest

from fastrec import Baseline, ItemKNN, SGDFactorization, cross_validate, evaluate, grid_search
from fastrec.parallel.executor import use_executor
from fastrec.utils.progress import track_progress


@pytest.fixture
def fit_threads(monkeypatch):
    """The `n_threads` of each ItemKNN fit."""
    thread_counts, train = [], ItemKNN.train
    monkeypatch.setattr(
        ItemKNN,
        "train",
        lambda model, data: thread_counts.append(model.n_threads) or train(model, data),
    )
    return thread_counts


def test_cross_validation_is_the_mean_of_its_folds(ratings):
    model = Baseline()
    result = cross_validate(model, ratings, folds=3, by="item", k=5)
    expected = [evaluate(Baseline().fit(train), test, k=5) for train, test in ratings.folds(3)]
    assert [fold.rmse for fold in result.folds] == [fold.rmse for fold in expected]
    assert result.ndcg == pytest.approx(np.mean([fold.ndcg for fold in expected]))
    assert result.rmse == pytest.approx(result.to_frame()["rmse"].mean())
    assert sum(result.bins.sizes) == len(ratings)
    assert vars(model) == vars(Baseline())
    assert cross_validate(model, folds=list(ratings.folds(3)), by="item", k=5) == result


@pytest.mark.parametrize("make_generator", [np.random.default_rng, np.random.RandomState])
def test_random_state_takes_a_numpy_generator(ratings, make_generator):
    expected = cross_validate(Baseline(), ratings, random_state=make_generator(1))
    search = grid_search(Baseline(), {}, ratings, random_state=make_generator(1))
    assert search.results == [expected]
    assert cross_validate(Baseline(), ratings, random_state=make_generator(2)) != expected


@pytest.mark.parametrize("n_jobs", [2, -1, 50])
def test_results_do_not_depend_on_n_jobs(ratings, n_jobs):
    model = SGDFactorization(n_factors=4, n_epochs=3, n_threads=4)
    assert cross_validate(model, ratings, n_jobs=n_jobs) == cross_validate(model, ratings)


@pytest.mark.parametrize("n_threads", [None, 6])
def test_jobs_divide_the_threads(ratings, fit_threads, n_threads, monkeypatch):
    monkeypatch.setattr("fastrec._kernels.openmp.THREAD_SETTING", "")
    cross_validate(ItemKNN(n_threads=n_threads), ratings, n_jobs=2)
    assert max(threads or 1 for threads in fit_threads) <= max(
        1, (n_threads or joblib.cpu_count()) // 2
    )


def test_a_sweep_shares_fits_and_equals_separate_ones(ratings, fit_threads):
    grid = {"n_neighbors": np.arange(1, 5), "shrinkage": [0, 50], "threshold": [0.0, 0.1]}
    search = grid_search(ItemKNN(), grid, ratings, folds=2, k=3)
    assert len(fit_threads) == 2 * 2 + 1
    separate = [cross_validate(ItemKNN(**params), ratings, 2).rmse for params in search.candidates]
    frame = search.to_frame()
    assert list(frame["rmse"]) == separate
    assert list(frame["threshold"]) == [0, 0.1] * 8
    assert search.best_params == search.candidates[np.argmin(separate)]
    refitted = ItemKNN(**search.best_params).fit(ratings)
    assert evaluate(search.best_model, ratings) == evaluate(refitted, ratings)


def test_a_ranking_metric_is_maximized(ratings):
    grid = [{"method": ["means"]}, {"item_regularization": [1, 1000]}]
    search = grid_search(Baseline(), grid, ratings, 2, metric="ndcg", k=5, refit=False)
    assert search.best_score == search.to_frame()["ndcg"].max() > search.to_frame()["ndcg"].min()


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"n_neighbours": [1]}, {}, "Did you mean 'n_neighbors'"),
        ({"similarity": "cosine"}, {}, "list of values"),
        ({"n_neighbors": []}, {}, "no values"),
        ({}, {"metric": "ndcg"}, "requires k"),
        ({}, {"folds": 1}, "at least 2"),
        ({}, {"folds": []}, "one or more"),
        ({}, {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_an_invalid_search_is_rejected_before_any_fit(ratings, fit_threads, grid, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        grid_search(ItemKNN(), grid, ratings, **options)
    assert not fit_threads


def test_a_cluster_gets_the_ratings_once_and_small_tasks(ratings):
    sizes = []

    class PicklingExecutor:
        n_workers = 2

        def map(self, function, shared, tasks, label):
            function, shared = pickle.loads(pickle.dumps((function, shared)))
            sizes.extend(len(pickle.dumps(task)) for task in tasks)
            with use_executor(None):
                return [function(shared, task, 1) for task in tasks]

    model = ItemKNN().fit(ratings)
    with use_executor(PicklingExecutor()):
        remote = cross_validate(model, ratings, 3)
    assert remote == cross_validate(model, ratings, 3)
    assert len(sizes) == 3
    assert max(sizes) < 1000


def test_ctrl_c_stops_every_job(ratings, monkeypatch):
    barrier, outcomes = threading.Barrier(2, _thread.interrupt_main), []

    def train_until_canceled(model, training):
        with track_progress("Endless", 1) as advance:
            barrier.wait(10)
            try:
                for _ in range(2000):
                    time.sleep(0.005)
                    advance(0)
            except Exception:
                outcomes.append("stopped")
                raise

    monkeypatch.setattr(Baseline, "train", train_until_canceled)
    with pytest.raises(KeyboardInterrupt):
        cross_validate(Baseline(n_threads=2), ratings, n_jobs=2)
    assert outcomes == ["stopped"] * 2
