"""Partitioned data on real workers: the same results, also after a failure."""

import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext

import duckdb
import pytest
from numpy.testing import assert_array_equal
from partitions import assert_same_rows, partition_table

import fastrec
from fastrec.integrations import dask as fastrec_dask
from fastrec.parallel.executor import get_active_executor
from fastrec.utils.progress import reporting

distributed = pytest.importorskip("distributed")

RATINGS = fastrec.generate_ratings(400, 150, 12_000, with_times=True)
BAYESIAN = fastrec.BayesianFactorization(n_factors=5, n_sweeps=8)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, frame = tmp_path_factory.mktemp("ratings"), RATINGS.to_frame()
    for index in range(3):
        frame[4000 * index :][:4000].to_parquet(directory / f"part-{index}.parquet", index=False)
    return directory


@pytest.fixture
def partitioned(client, directory):
    with fastrec_dask.using(client):
        return fastrec_dask.read_ratings(directory, n_partitions=3)


def assert_same_predictions(*models):
    assert_array_equal(*(m.predict(RATINGS.users, RATINGS.items, RATINGS.times) for m in models))


def test_a_dask_frame_is_read_with_the_default_client(client):
    frame = pytest.importorskip("dask.dataframe").from_pandas(RATINGS.to_frame(), npartitions=4)
    with client.as_current():
        assert_same_rows(fastrec_dask.read_ratings(frame, n_partitions=2), RATINGS)
        events = fastrec_dask.read_interactions(frame[["user", "item"]])
    assert_same_rows(events, fastrec.Interactions(RATINGS.users, RATINGS.items))


def test_reading_needs_a_cluster_and_a_path(client, directory):
    with pytest.raises(ValueError, match="needs a cluster"):
        fastrec_dask.read_ratings(directory)
    with fastrec_dask.using(client), pytest.raises(TypeError, match="path or a Dask frame"):
        fastrec_dask.read_ratings(RATINGS)


@pytest.mark.parametrize(
    "model", [BAYESIAN, fastrec.ImplicitALS(n_epochs=2), fastrec.Baseline()], ids=repr
)
def test_two_workers_give_the_bits_of_one_process(model, partitioned):
    assert_same_predictions(
        model.clone().fit(partitioned), model.clone().fit(partition_table(RATINGS))
    )


def test_lists_exclude_the_partitioned_training_rows(partitioned, tmp_path):
    train, test = partitioned.split(2, by="last")
    local_train, local_test = RATINGS.split(2, by="last")
    model, local = fastrec.Popularity().fit(train), fastrec.Popularity().fit(local_train)
    assert fastrec.evaluate(model, test).ndcg == pytest.approx(
        fastrec.evaluate(local, local_test).ndcg
    )
    users = [-5, *range(0, 400, 3)]
    fastrec_dask.recommend_to_parquet(model, tmp_path / "lists", users, n=4)
    actual = duckdb.sql(
        f"SELECT item FROM '{tmp_path}/lists/*.parquet' ORDER BY \"user\", rank"
    ).fetchnumpy()
    assert_array_equal(actual["item"], local.recommend(users, 4).columns()["item"])


@pytest.mark.parametrize("has_checkpoints", [False, True])
def test_a_killed_worker_changes_nothing(client, partitioned, tmp_path, has_checkpoints):
    steps, pid = [], next(iter(client.run(os.getpid).values()))

    def kill_worker(amount):
        steps.append(amount)
        if len(steps) == 5:
            os.kill(pid, signal.SIGKILL)

    with (
        reporting(lambda label, _: nullcontext(kill_worker if label == "Gibbs sampling" else int)),
        fastrec_dask.use_checkpoints(tmp_path, 0) if has_checkpoints else nullcontext(),
    ):
        model = BAYESIAN.clone().fit(partitioned)
    assert len(steps) > 5
    assert_same_predictions(model, BAYESIAN.clone().fit(partition_table(RATINGS)))


def test_the_command_resumes_after_it_is_killed(client, directory, tmp_path):
    """The launcher shortens the interval, so that a checkpoint exists within a short fit."""
    launcher = (
        "from fastrec.models._core.checkpoints import use_checkpoints as u;"
        "u.__wrapped__.__defaults__ = (0,); from fastrec.cli import main; main()"
    )
    command = [sys.executable, "-c", launcher, "train", directory, "-o", tmp_path / "model"]
    command += ["-m", "bayesian:n_factors=5,n_sweeps=16", "--checkpoint", tmp_path / "state"]
    command += ["--scheduler", client.scheduler.address]
    with subprocess.Popen(command) as process:
        while not any(tmp_path.glob("state/*/state")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "model").exists()
    subprocess.run(command, check=True, timeout=200)
    model = fastrec.load(tmp_path / "model")
    assert not (model.has_history_ or any((tmp_path / "state").iterdir()))
    local = BAYESIAN.clone(n_sweeps=16).fit(RATINGS)
    assert_same_predictions(model, local)
    command = [sys.executable, "-m", "fastrec", "recommend", tmp_path / "model", "--user", "7"]
    command += ["-o", tmp_path / "top", "--training-data", directory]
    subprocess.run([*command, "--scheduler", client.scheduler.address], check=True, timeout=200)
    items = duckdb.sql(f"SELECT item FROM '{tmp_path}/top/*.parquet'").fetchnumpy()["item"]
    assert_array_equal(items, local.recommend(7).items)


def test_an_adaptive_cluster_grows_from_no_workers(start_cluster, directory):
    def get_pid(shared, task, n_threads):
        time.sleep(0.5)
        return os.getpid()

    with (
        start_cluster(n_workers=0) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="1s", wait_count=50)
        with fastrec_dask.using(client):
            assert len(set(get_active_executor().map(get_pid, None, range(30), "Test"))) == 2
            assert len(fastrec_dask.read_ratings(directory)) == len(RATINGS)
