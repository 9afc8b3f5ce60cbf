"""`connect` and `using`."""

import socket

import pytest

import fastrec
from fastrec import kernels
from fastrec.integrations import dask as fastrec_dask
from fastrec.parallel.executor import get_active_executor

pytest.importorskip("distributed")


def test_connect(client):
    with fastrec_dask.connect(client.scheduler.address) as connected:
        assert get_active_executor().n_workers == 2
    assert connected.status == "closed"
    with pytest.raises(ConnectionError, match="closed"), fastrec_dask.using(connected):
        kernels.pearson_similarity(fastrec.generate_ratings(5, 5, 10).matrix.to_scipy())


@pytest.mark.parametrize("is_listening", [False, True])
def test_no_scheduler(is_listening):
    with socket.socket() as server_socket:
        server_socket.bind(("127.0.0.1", 0))
        if is_listening:
            server_socket.listen()
        address = f"tcp://127.0.0.1:{server_socket.getsockname()[1]}"
        with (
            pytest.raises(ConnectionError, match=f"No Dask scheduler answered at {address}"),
            fastrec_dask.connect(address, timeout=0.2),
        ):
            pass


def test_the_http_port_is_not_a_scheduler(client):
    address = f"127.0.0.1:{client.cluster.scheduler.http_server.port}"
    with (
        pytest.raises(ConnectionError, match="No Dask"),
        fastrec_dask.connect(address, timeout=0.2),
    ):
        pass


def test_no_worker(start_cluster, model, tmp_path):
    with (
        start_cluster(n_workers=0) as cluster,
        fastrec_dask.connect(cluster.scheduler_address, worker_timeout=0.2),
        pytest.raises(TimeoutError, match="dask worker"),
    ):
        fastrec_dask.recommend_to_parquet(model, tmp_path)


def test_invalid_arguments_are_rejected():
    with (
        pytest.raises(TypeError, match=r"distributed\.Client, not str"),
        fastrec_dask.using("client"),
    ):
        pass
    with pytest.raises(ValueError, match="HOST:8786"), fastrec_dask.connect(""):
        pass
