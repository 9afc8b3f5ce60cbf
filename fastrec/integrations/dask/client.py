"""Context managers that make a Dask client the active executor."""

import asyncio
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

lazy from distributed import Client

from fastrec.errors import ArgumentValueError
from fastrec.integrations.dask.cluster import WORKER_TIMEOUT, import_distributed
from fastrec.integrations.dask.executor import DaskExecutor
from fastrec.parallel.executor import use_executor
from fastrec.utils.validation import check_positive


@contextmanager
def using(client: Client, *, worker_timeout: float = WORKER_TIMEOUT) -> Iterator[Client]:
    """Within the block, run distributable work on the workers of `client`.

    That work is similarities, logistic regressions, ensemble members, folds, searches,
    `recommend_to_parquet`, and the readers of partitioned data.

    Parameters
    ----------
    client : distributed.Client
        A synchronous client. It stays open after the block.
    worker_timeout : float, default 60
        The work raises TimeoutError if the cluster has no worker for this many seconds.

    Yields
    ------
    distributed.Client
        `client`.

    Raises
    ------
    InputError
        If Dask is not installed, or `client` is not a synchronous client.
    """
    with use_executor(DaskExecutor(client, worker_timeout)):
        yield client


@contextmanager
def connect(
    address: str, *, timeout: float = 5, worker_timeout: float = WORKER_TIMEOUT
) -> Iterator[Client]:
    """Connect to a scheduler, and apply `using` to the new client within the block.

    Parameters
    ----------
    address : str
        The scheduler's address with its port, such as "tcp://10.0.0.5:8786".
    timeout : float, default 5
        The seconds to wait for the scheduler's handshake.
    worker_timeout : float, default 60
        As in `using`.

    Yields
    ------
    distributed.Client
        The client, which is closed after the block.

    Raises
    ------
    InputError
        If Dask is not installed, or `address` has no port.
    ConnectionError
        If no scheduler answers within `timeout`.
    """
    # Without an address, Dask would silently start a local cluster.
    if not isinstance(address, str) or not re.search(r":\d+$", address):
        raise ArgumentValueError(f"address must have the form tcp://HOST:8786, not {address!r}")
    distributed, timeout = import_distributed(), check_positive("timeout", timeout)
    try:
        with ThreadPoolExecutor(1) as pool:  # in a notebook, this thread already runs an event loop
            pool.submit(asyncio.run, _check_handshake(address, timeout)).result()
        client = distributed.Client(address, set_as_default=False)
    # Dask parses another protocol's first bytes as a message size, which causes the MemoryError.
    except (TimeoutError, OSError, MemoryError) as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {timeout:g} s. "
            "Check the address, or start one with `dask scheduler`."
        ) from error
    with client, using(client, worker_timeout=worker_timeout):
        yield client


async def _check_handshake(address: str, timeout: float) -> None:
    """`distributed.Client` would block forever on a port that is open but never responds."""
    distributed = import_distributed()
    async with asyncio.timeout(timeout):
        security = distributed.Security().get_connection_args("client")
        await (await distributed.comm.connect(address, timeout, **security)).close()
