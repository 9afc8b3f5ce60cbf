"""A real cluster of worker processes on loopback."""

from functools import partial

import pytest

import fastrec


@pytest.fixture(scope="module")
def start_cluster():
    return partial(
        pytest.importorskip("distributed").LocalCluster,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def running_client(start_cluster):
    client_class = pytest.importorskip("distributed").Client
    with (
        start_cluster(n_workers=2) as cluster,
        client_class(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running_client):
    running_client.wait_for_workers(2, timeout=60)  # a crashed worker is restarted
    return running_client


@pytest.fixture(scope="module")
def ratings():
    return fastrec.generate_ratings(300, 120, 6000)


@pytest.fixture(scope="module")
def model(ratings):
    return fastrec.ItemKNN().fit(ratings)
