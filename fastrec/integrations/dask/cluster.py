"""Submits tasks to a `distributed.Client`, and waits for them while it has workers."""

import math
import pickle
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from time import monotonic
from types import ModuleType
from typing import Any, cast

import numpy as np
lazy import cloudpickle

from fastrec.errors import InputTypeError, InputValueError, MissingDependencyError
from fastrec.utils.interrupts import raise_pending_interrupt
from fastrec.utils.validation import check_positive

type Future = Any  # Dask leaves `distributed.Future` untyped

WORKER_TIMEOUT = 60.0
_POLL_SECONDS = 0.5


def import_distributed(name: str = "distributed") -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        command = "pip install 'dask[dataframe,distributed]'"
        raise MissingDependencyError(f"Dask is missing: {command}") from error


class Box[T]:
    """A pickled argument. Dask cannot mistake it for a call, and the scheduler never loads it.

    Its arrays are out-of-band buffers, which `value` views, so a worker holds them once. Another
    worker gets the value as it was packed, without the caches that tasks have added.
    """

    def __init__(self, value: T) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._header = cloudpickle.dumps(value, 5, buffers.append)
        self._buffers = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]

    @cached_property
    def value(self) -> T:
        return cast(T, pickle.loads(self._header, buffers=self._buffers))

    def __getstate__(self) -> dict[str, object]:
        return {"_header": self._header, "_buffers": self._buffers}

    def __sizeof__(self) -> int:
        return len(self._header) + sum(map(len, self._buffers))


class Cluster:
    def __init__(self, client: Any, worker_timeout: float = WORKER_TIMEOUT) -> None:
        if not isinstance(client, import_distributed().Client):
            actual = type(client).__name__
            raise InputTypeError(f"client must be a distributed.Client, not {actual}")
        if client.asynchronous:
            raise InputValueError("client must not be asynchronous")
        self.client, self._workers, self._listing_time = client, list[str](), -math.inf
        self.worker_timeout = check_positive("worker_timeout", worker_timeout)

    @contextmanager
    def activate_client(self) -> Iterator[Any]:
        if self.client.status != "running":
            raise ConnectionError(f"The Dask client is {self.client.status}")
        with self.client.as_current(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield self.client

    def list_workers(self) -> list[str]:
        """Return the sorted addresses, as of at most `_POLL_SECONDS` ago."""
        with self.activate_client() as client:
            if monotonic() - self._listing_time >= _POLL_SECONDS:
                self._workers, self._listing_time = sorted(client.nthreads()), monotonic()
        return self._workers

    def map_tasks(
        self, function: Callable[..., object], rows: Sequence[tuple[object, ...]],
        positions: Sequence[float | None], **options: Any,
    ) -> list[Future]:  # fmt: skip
        """Submit a call for each row. A position from 0 to 1 selects a worker to prefer."""
        workers, groups = self.list_workers(), defaultdict[str | None, list[int]](list)
        for index, position in enumerate(positions):
            has_hint = workers and position is not None
            groups[workers[int((position or 0) * len(workers))] if has_hint else None].append(index)
        futures: dict[int, Future] = {}
        with self.activate_client() as client:
            for worker, indices in groups.items():
                hint = {"workers": [worker], "allow_other_workers": True} if worker else {}
                columns = zip(*(rows[index] for index in indices), strict=True)
                submitted = client.map(function, *columns, pure=False, **hint, **options)
                futures.update(zip(indices, submitted, strict=True))
        return [futures[index] for index in range(len(rows))]

    def share_box(self, box: Box[Any]) -> Future:
        """Return a future of `box`, which goes to a worker once, however many tasks use it.

        It is a task's result, not scattered data, so it is recomputed if its workers die. The
        result is the task's own argument, and so takes no more memory.
        """
        return self.map_tasks(return_argument, [(box,)], [None])[0]

    def iterate_completed(
        self, futures: Sequence[Future], mode: str = "FIRST_COMPLETED"
    ) -> Iterator[int]:
        """Yield the indices of `futures` as they complete. `mode` is that of Dask's `wait`."""
        pending, last_seen = dict(enumerate(futures)), monotonic()
        while pending:
            with self.activate_client(), suppress(TimeoutError):
                import_distributed().wait([*pending.values()], _POLL_SECONDS, mode)
            raise_pending_interrupt()
            completed = [index for index, future in pending.items() if future.done()]
            for index in completed:
                yield index
                del pending[index]
            if completed or self.list_workers():
                last_seen = monotonic()
            elif monotonic() - last_seen > self.worker_timeout:
                address = self.client.scheduler.address
                raise TimeoutError(
                    f"The scheduler at {address} has had no worker for {self.worker_timeout:g} s; "
                    f"start one with `dask worker {address}`"
                )

    def wait_for_all(self, futures: Sequence[Future]) -> None:
        """Raise the error of the first task that fails."""
        for index in self.iterate_completed(futures, "ALL_COMPLETED"):
            if futures[index].status != "finished":
                futures[index].result()

    def fetch_result(self, future: Future) -> Any:
        self.wait_for_all([future])
        return future.result()


def return_argument[T](value: T) -> T:
    return value
