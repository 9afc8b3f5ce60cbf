"""Work on a cluster gives the local results, and frees the workers' memory."""

import os
import time
import tracemalloc

import numpy as np
import pytest

import fastrec
from fastrec import kernels
from fastrec.integrations import dask as fastrec_dask
from fastrec.parallel.executor import get_active_executor, use_dask_client

distributed = pytest.importorskip("distributed")


def compute_both_ways(client, compute):
    """Return the local and the cluster result, asserting that the workers ran tasks."""
    local = compute()
    with distributed.get_task_stream(client) as stream, fastrec_dask.using(client):
        remote = compute()
    assert stream.data
    return local, remote


@pytest.mark.parametrize("top_n", [None, 10])
@pytest.mark.parametrize("common_raters", [False, True])
@pytest.mark.parametrize("shape", [(300, 120, 6000), (3000, 1500, 9000), (5000, 400, 200_000)])
def test_similarity(client, shape, top_n, common_raters):
    X = fastrec.generate_ratings(*shape).matrix.to_scipy()
    local, remote = compute_both_ways(
        client, lambda: kernels.pearson_similarity(X, top_n=top_n, common_raters=common_raters)
    )
    assert (local != remote).sum() == 0


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_logistic(client, ratings, penalty):
    X = ratings.matrix.subtract_offsets(np.array(3.5)).to_scipy()
    local, remote = compute_both_ways(
        client, lambda: kernels.item_logistic(X, penalty=penalty, C=1)
    )
    assert (local.weights != remote.weights).sum() == 0
    assert np.array_equal(local.intercepts, remote.intercepts)


def test_cross_validation(client, ratings):
    local, remote = compute_both_ways(
        client, lambda: fastrec.cross_validate(fastrec.ItemKNN(), ratings, folds=3)
    )
    assert [fold.rmse for fold in local.folds] == [fold.rmse for fold in remote.folds]


def test_search(client, ratings):
    grid = {"n_factors": [2, 8], "n_epochs": [3]}
    local, remote = compute_both_ways(
        client, lambda: fastrec.grid_search(fastrec.SGDFactorization(), grid, ratings)
    )
    assert local.best_params == remote.best_params
    assert list(local.to_frame()["rmse"]) == list(remote.to_frame()["rmse"])


def test_ensemble(client, ratings):
    def fit_and_predict():
        members = [fastrec.Baseline(), fastrec.ItemKNN(), fastrec.SGDFactorization(n_factors=4)]
        return fastrec.Ensemble(members).fit(ratings).predict(ratings.users, ratings.items)

    assert np.array_equal(*compute_both_ways(client, fit_and_predict))


def test_each_worker_gets_shared_once_and_its_own_threads(client):
    def record_task(completed, task, n_threads):
        completed.append(task)
        return task, os.getpid(), len(completed), n_threads, get_active_executor()

    with use_dask_client(client):
        results = list(get_active_executor().map(record_task, [], [(len, "ab"), *range(9)], "Test"))
    tasks, pids, counts, threads, executors = zip(*results, strict=True)
    assert tasks == ((len, "ab"), *range(9))
    assert len(set(pids)) == counts.count(1) == 2
    assert (set(threads), set(executors)) == ({2}, {None})
    assert get_active_executor() is None


def assert_workers_are_cleared(client):
    for _ in range(500):
        if not any(client.has_what().values()):
            break
        time.sleep(0.02)
    assert not any(client.has_what().values())


def test_results_leave_the_workers_while_their_futures_live(client, ratings, monkeypatch):
    """Dask's reference cycles hold futures until the next collection, as this list does."""
    submit, futures = client.map, []

    def submit_and_retain(*arguments, **options):
        futures.append(submit(*arguments, **options))
        return futures[-1]

    monkeypatch.setattr(client, "map", submit_and_retain)
    fastrec.cross_validate(fastrec.Baseline(), ratings, client=client)
    assert futures
    assert_workers_are_cleared(client)


def test_a_task_error_propagates_and_the_workers_are_cleared(client):
    with fastrec_dask.using(client), pytest.raises(ZeroDivisionError):
        list(get_active_executor().map(lambda shared, task, _: shared / task, 1, [1, 0, 2], "Test"))
    assert_workers_are_cleared(client)


def test_a_worker_holds_shared_data_once(client):
    def measure_memory(shared, task, n_threads):
        time.sleep(0.2)
        return os.getpid(), tracemalloc.get_traced_memory()[0]

    client.run(tracemalloc.start)
    with fastrec_dask.using(client):
        sizes = dict(
            get_active_executor().map(measure_memory, np.ones(5 * 10**6), range(6), "Test")
        )
    client.run(tracemalloc.stop)
    assert len(sizes) == 2
    assert all(40e6 < size < 60e6 for size in sizes.values())
