"""The executor protocol for distributed work, and the active executor."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from itertools import pairwise
from typing import Protocol

import numpy as np
lazy from distributed import Client

from fastrec.parallel.partition import partition_evenly
lazy from fastrec.integrations.dask.executor import DaskExecutor

type TaskFunction[Shared, Task, Result] = Callable[[Shared, Task, int | None], Result]

# Several shards for each worker balance the load, and make a retry cheap.
_SHARDS_PER_WORKER = 4


class Executor(Protocol):
    @property
    def n_workers(self) -> int: ...

    def map[S, T, R](
        self, function: TaskFunction[S, T, R], shared: S, tasks: Sequence[T], label: str
    ) -> Iterator[R]:
        """Yield `function(shared, task, n_threads)` for each task, in order.

        `shared` is sent to each worker once.
        """


_active_executor: ContextVar[Executor | None] = ContextVar("executor", default=None)


def get_active_executor() -> Executor | None:
    return _active_executor.get()


@contextmanager
def use_executor(executor: Executor | None) -> Iterator[None]:
    with _active_executor.set(executor):
        yield


def use_dask_client(client: Client | None) -> AbstractContextManager[None]:
    """Run distributable work in the block on a Dask cluster.

    Parameters
    ----------
    client : distributed.Client or None
        A synchronous client. None leaves the active executor unchanged.

    Returns
    -------
    context manager
        Restores the previous executor on exit.

    Raises
    ------
    InputTypeError
        If `client` is not a `distributed.Client`.
    InputValueError
        If `client` is asynchronous.
    """
    return nullcontext() if client is None else use_executor(DaskExecutor(client))


def split_into_shards(costs: np.ndarray, executor: Executor) -> list[slice]:
    """Split tasks with these `costs` into contiguous ranges of about equal total cost."""
    bounds = partition_evenly(np.r_[0, np.cumsum(costs)], _SHARDS_PER_WORKER * executor.n_workers)
    return [slice(start, stop) for start, stop in pairwise(np.unique(bounds).tolist())]
