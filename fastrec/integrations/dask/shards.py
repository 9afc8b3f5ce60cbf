"""`Shards` as futures. Dask schedules, spills, shuffles and recomputes them."""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import Context
from functools import partial, reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
lazy import pandas
lazy import pyarrow

from fastrec.integrations.dask.cluster import (
    Box,
    Cluster,
    Future,
    import_distributed,
    return_argument,
)
from fastrec.parallel.blas import limit_blas_threads
from fastrec.parallel.shards import LocalShards, Shards, broadcast_columns
from fastrec.parallel.threads import use_threads

_FETCH_COUNT = 8  # shards that an iteration holds at a time
_MAX_INLINE_BYTES = 2**18  # larger arguments go to each worker once, not with each task


class _Slot(NamedTuple):
    """An argument that is one of the task's own inputs, or a field of it."""

    position: int
    fields: tuple[int, ...]


class _Call(NamedTuple):
    function: Callable[..., object]
    arguments: list[object]
    n_tasks: int


class DaskShards[T](Shards[T]):
    """Each value is a future's result, indexed by `fields`.

    A shard's position, from 0 to 1, names its preferred worker. Without that hint, a shard that
    an idle worker steals once would stay there, and every later step would be unbalanced.
    """

    def __init__(
        self, cluster: Cluster, futures: list[Future],
        positions: Sequence[float | None] | None = None, fields: tuple[int, ...] = (),
    ) -> None:  # fmt: skip
        self.cluster, self.futures, self.fields = cluster, futures, fields
        self.positions = [None] * len(futures) if positions is None else positions

    def __len__(self) -> int:
        return len(self.futures)

    def __iter__(self) -> Iterator[T]:
        for start in range(0, len(self), _FETCH_COUNT):
            yield from self.select_shards(range(len(self))[start : start + _FETCH_COUNT]).collect()

    def collect(self) -> list[T]:
        futures = self._extract_field().futures
        self.cluster.wait_for_all(futures)
        return list(self.cluster.client.gather(futures))

    def wait(self) -> None:
        self.cluster.wait_for_all(self.futures)

    def _extract_field(self) -> DaskShards[T]:
        """Return futures of the field alone, so that a transfer omits the other fields."""
        return self.map(return_argument) if self.fields else self

    def map[R](self, function: Callable[..., R], *arguments: object) -> DaskShards[R]:
        columns: list[list[object]] = []
        slots: list[object] = []
        for argument in self, *arguments:
            if isinstance(argument, DaskShards):
                slots.append(_Slot(len(columns), argument.fields))
                columns.append(argument.futures)
            elif isinstance(argument, Shards):
                slots.append(_Slot(len(columns), ()))
                columns.append([Box(value) for value in argument])
            else:
                slots.append(argument)
        rows = list(broadcast_columns(columns))
        call = Box(_Call(function, slots, len(rows)))
        shared = self.cluster.share_box(call) if sys.getsizeof(call) > _MAX_INLINE_BYTES else call
        aligned = [
            a for a in (self, *arguments) if isinstance(a, DaskShards) and len(a) == len(rows)
        ]
        positions = aligned[0].positions if aligned else _spread_positions(len(rows))
        return self._submit_tasks(function, _run_call, [(shared, *row) for row in rows], positions)

    def _submit_tasks(
        self, named: object, function: Callable[..., object], rows: Sequence[tuple[object, ...]],
        positions: Sequence[float | None] | None,
    ) -> DaskShards[Any]:  # fmt: skip
        name = getattr(getattr(named, "func", named), "__name__", "call").strip("_")
        futures = self.cluster.map_tasks(function, rows, positions or [None] * len(rows), key=name)
        return DaskShards(self.cluster, futures, positions)

    def map_groups[R](
        self, function: Callable[[list[T]], R], groups: Iterable[Sequence[int]]
    ) -> Shards[R]:
        futures = self._extract_field().futures
        inputs = [[futures[index] for index in group] for group in groups]
        call = Box(_Call(function, [_Slot(0, ())], len(inputs)))
        return self._submit_tasks(function, _run_call, [(call, group) for group in inputs], None)

    def shuffle[P, R](
        self, split: Callable[..., Sequence[P]], join: Callable[..., R], count: int,
        split_arguments: Sequence[object], join_arguments: Sequence[object],
    ) -> Shards[R]:  # fmt: skip
        """The fragments travel as the rows of a Dask frame, whose shuffle buffers them on disk."""
        if count == 1:
            fragments = self.map(split, *split_arguments).select_field(0)
            return fragments.map_groups(list, [range(len(self))]).map(join, *join_arguments)
        sources = LocalShards(range(len(self)))
        frames = self.map(partial(_split_into_frame, split), sources, *split_arguments).futures
        with self.cluster.activate_client() as client:
            frame = import_distributed("dask.dataframe").from_delayed(
                frames, _build_frame(0, []), verify_meta=False
            )
            frame = frame.set_index("target", divisions=[*range(count + 1)], shuffle_method="p2p")
            futures = client.compute(frame.to_delayed())
        futures = [futures[target] for target in _interleave_targets(count)]
        shuffled: Shards[Any] = DaskShards(self.cluster, futures, _spread_positions(count))
        return shuffled.map(partial(_join_from_frame, join), *join_arguments)

    def distribute[V](self, values: Sequence[V]) -> Shards[V]:
        return self._submit_tasks(
            _unbox_value,
            _unbox_value,
            [(Box(value),) for value in values],
            _spread_positions(len(values)),
        )

    def select_field(self, index: int) -> Shards[Any]:
        return DaskShards(self.cluster, self.futures, self.positions, (*self.fields, index))

    def select_shards(self, indices: Iterable[int]) -> DaskShards[T]:
        pairs = [(self.futures[index], self.positions[index]) for index in indices]
        return DaskShards(self.cluster, [p[0] for p in pairs], [p[1] for p in pairs], self.fields)


def _unbox_value(value: Any) -> Any:
    return value.value if isinstance(value, Box) else value


def _run_call(box: Box[_Call], *inputs: object) -> object:
    function, slots, n_tasks = box.value
    arguments = [
        reduce(getitem, slot.fields, _unbox_value(inputs[slot.position]))
        if isinstance(slot, _Slot)
        else slot
        for slot in slots
    ]
    # A worker runs a task on each of its threads, so only fewer tasks leave threads to share.
    n_threads = max(import_distributed().get_worker().state.nthreads // n_tasks, 1)

    def call_function() -> object:
        with use_threads(n_threads), limit_blas_threads():
            return function(*arguments)

    return Context().run(call_function)


def _interleave_targets(count: int) -> np.ndarray:
    """Return each shard's partition of the frame: the rank of its reversed Gray code.

    Dask gives each worker consecutive partitions, and consecutive shards have similar costs.
    """
    codes = [f"{index ^ index >> 1:032b}"[::-1] for index in range(count)]
    return np.argsort(np.argsort(codes))


def _spread_positions(count: int) -> list[float]:
    return [target / count for target in _interleave_targets(count).tolist()]


def _build_frame(source: int, fragments: Sequence[object]) -> pandas.DataFrame:
    payloads = pyarrow.array(
        [pickle.dumps(fragment) for fragment in fragments], pyarrow.large_binary()
    )
    frame = pandas.DataFrame({"fragment": pandas.arrays.ArrowExtensionArray(payloads)})
    return frame.assign(source=source, target=_interleave_targets(len(fragments))).astype(
        {"source": int, "target": int}
    )


def _split_into_frame(
    split: Callable[..., Sequence[object]], value: object, source: int, *arguments: object
) -> pandas.DataFrame:
    return _build_frame(source, split(value, *arguments))


def _join_from_frame[R](join: Callable[..., R], frame: pandas.DataFrame, *arguments: object) -> R:
    payloads = [payload.as_buffer() for payload in pyarrow.array(frame["fragment"])]
    return join([pickle.loads(payloads[row]) for row in frame["source"].argsort()], *arguments)
