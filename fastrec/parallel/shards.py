"""A sequence of values that may live in other processes. One machine is the case of one shard."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import reduce
from itertools import batched
from operator import add
from typing import Any

from fastrec.parallel.threads import use_threads

_FAN_IN = 16


class Shards[T](ABC):
    """A function on shards must not modify its arguments, since a cluster may run it again.

    It calls the kernels without a thread count. No result depends on where a shard is.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """Fetch the values to this process, a few at a time."""

    @abstractmethod
    def map[R](self, function: Callable[..., R], *arguments: object) -> Shards[R]:
        """Call `function(value, *arguments)` for each shard.

        An argument that is `Shards` passes its value of the same index, or its only value.
        """

    @abstractmethod
    def map_groups[R](
        self, function: Callable[[list[T]], R], groups: Iterable[Sequence[int]]
    ) -> Shards[R]:
        """Call `function` on the values of each group of indices."""

    @abstractmethod
    def shuffle[P, R](
        self, split: Callable[..., Sequence[P]], join: Callable[..., R], count: int,
        split_arguments: Sequence[object], join_arguments: Sequence[object],
    ) -> Shards[R]:  # fmt: skip
        """`split` each value into `count` fragments, and `join` the fragments of each index."""

    @abstractmethod
    def distribute[V](self, values: Sequence[V]) -> Shards[V]:
        """Return `values` as shards on the same machines."""

    @abstractmethod
    def select_field(self, index: int) -> Shards[Any]:
        """Return one element of each shard's tuple."""

    @abstractmethod
    def select_shards(self, indices: Iterable[int]) -> Shards[T]: ...

    def wait(self) -> None:  # noqa: B027 (local values are always computed)
        """Block until the values are computed, so that later work does not run alongside."""

    def collect(self) -> list[T]:
        return list(self)

    def combine(self, function: Callable[[list[T]], T], fan_in: int | None = _FAN_IN) -> Shards[T]:
        """Reduce to one shard, in order. `function` joins `fan_in` values at a time, or all."""
        shards = self
        while len(shards) > 1:
            groups = batched(range(len(shards)), fan_in or len(shards), strict=False)
            shards = shards.map_groups(function, groups)
        return shards

    def combine_sums(self) -> Shards[T]:
        return self.combine(_add_values)

    def compute_sum(self) -> T:
        """Return the sum of arrays, of numbers, or elementwise of tuples of them."""
        total: T = _add_values((self.combine_sums() if len(self) > _FAN_IN else self).collect())
        return total


def _add_values(values: Sequence[Any]) -> Any:
    if isinstance(values[0], tuple):
        return tuple(map(_add_values, zip(*values, strict=True)))
    return reduce(add, values)


class LocalShards[T](Shards[T]):
    """Values in this process. As an argument of any `map`, they give each shard its own value."""

    def __init__(self, values: Iterable[T], n_threads: int | None = None) -> None:
        self.values, self.n_threads = list(values), n_threads

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[T]:
        return iter(self.values)

    def map[R](self, function: Callable[..., R], *arguments: object) -> Shards[R]:
        columns = [a.values if type(a) is LocalShards else [a] for a in (self, *arguments)]
        with use_threads(self.n_threads) if self.n_threads else nullcontext():
            return self.distribute([function(*row) for row in broadcast_columns(columns)])

    def map_groups[R](
        self, function: Callable[[list[T]], R], groups: Iterable[Sequence[int]]
    ) -> Shards[R]:
        return self.distribute([[self.values[i] for i in group] for group in groups]).map(function)

    def shuffle[P, R](
        self, split: Callable[..., Sequence[P]], join: Callable[..., R], count: int,
        split_arguments: Sequence[object], join_arguments: Sequence[object],
    ) -> Shards[R]:  # fmt: skip
        fragments = self.map(split, *split_arguments)
        by_index = [[row[index] for row in fragments] for index in range(count)]
        return self.distribute(by_index).map(join, *join_arguments)

    def distribute[V](self, values: Sequence[V]) -> Shards[V]:
        return LocalShards(values, self.n_threads)

    def select_field(self, index: int) -> Shards[Any]:
        values: list[Any] = self.values
        return self.distribute([value[index] for value in values])

    def select_shards(self, indices: Iterable[int]) -> Shards[T]:
        return self.distribute([self.values[index] for index in indices])


def broadcast_columns(columns: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
    """Zip the columns, repeating those of one value."""
    if (count := max(map(len, columns))) > 1:
        columns = [column * count if len(column) == 1 else column for column in columns]
    return zip(*columns, strict=True)
