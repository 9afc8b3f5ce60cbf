"""Ratings and interactions whose rows are in shards. Only the ids are in the calling process."""

import copy
from typing import Any, ClassVar, NamedTuple, Self
from zlib import crc32

import numpy as np

from fastrec.data.base import FeedbackBase
from fastrec.data.feedback import Feedback
from fastrec.data.ids import IdMap
from fastrec.data.interactions import Interactions
from fastrec.data.partitioned_splits import flag_partitioned_test_rows
from fastrec.data.ratings import Ratings
from fastrec.data.scale import Scale
from fastrec.data.splits import SplitRule
from fastrec.kernels.sharded.rows import get_ranges, route_entries, stack_blocks
from fastrec.kernels.sharded.sparse import ShardedCsr
from fastrec.kernels.sparse.csr import Csr, Shape, build_csr
from fastrec.parallel.shards import Shards
from fastrec.utils.typing import Float32Array, Int32Array, Int64Array


class Rows(NamedTuple):
    """One partition, in input order. The codes are those of the whole table."""

    users: Int32Array
    items: Int32Array
    values: Float32Array
    times: Int64Array | None

    @classmethod
    def concatenate(cls, fragments: list[Rows]) -> Rows:
        columns: list[Any] = [
            None if c[0] is None else np.concatenate(c) for c in zip(*fragments, strict=True)
        ]
        return cls(*columns)

    def take(self, mask: np.ndarray) -> Rows:
        times = None if self.times is None else self.times[mask]
        return Rows(self.users[mask], self.items[mask], self.values[mask], times)

    def renumber(self, user_codes: np.ndarray, item_codes: np.ndarray) -> Rows:
        return self._replace(users=user_codes.take(self.users), items=item_codes.take(self.items))

    def route_by_user(self, targets: Int32Array, n_partitions: int) -> list[Rows]:
        """Split the rows by `targets`, which has a partition for each user code."""
        return [
            Rows(*fragment)
            for fragment in route_entries(targets.take(self.users), n_partitions, self)
        ]


class TableBuilder(NamedTuple):
    """What a worker needs to turn a partition into a local table."""

    table_type: type[Feedback]
    user_ids: IdMap
    item_ids: IdMap

    def build_table(self, rows: Rows) -> Feedback:
        table = self.table_type.__new__(self.table_type)
        ids = self.user_ids.drop_unused(rows.users), self.item_ids.drop_unused(rows.items)
        table._set_columns(*ids, rows.values, rows.times)
        return table


class PartitionedFeedback(FeedbackBase):
    """Partition `i` has all rows of the user codes from `bounds[i]` to `bounds[i + 1]`."""

    table_type: ClassVar[type[Feedback]]

    def __init__(
        self, partitions: Shards[Rows], bounds: np.ndarray, user_ids: IdMap, item_ids: IdMap
    ) -> None:
        self._set_partitions(partitions, bounds, user_ids, item_ids)

    def _set_partitions(
        self, partitions: Shards[Rows], bounds: np.ndarray, user_ids: IdMap, item_ids: IdMap
    ) -> None:
        """Count the rows of each id, and drop the ids and the partitions that have none."""
        summaries = partitions.map(_summarize_rows, get_ranges(bounds), len(item_ids))
        user_counts = stack_blocks(summaries.select_field(0), len(user_ids))
        item_counts = summaries.select_field(1).compute_sum()
        lows, highs, has_times = zip(*summaries.select_field(2).collect(), strict=True)
        self._value_range, self._has_times = (min(lows), max(highs)), any(has_times)
        if not (user_counts.all() and item_counts.all()):
            codes = [
                np.cumsum(np.r_[0, counts > 0], dtype="i4") for counts in (user_counts, item_counts)
            ]
            bounds = codes[0][bounds].astype(np.int64)
            partitions = partitions.select_shards(np.flatnonzero(np.diff(bounds)).tolist())
            partitions, bounds = partitions.map(Rows.renumber, *codes), np.unique(bounds)
        self.partitions, self.bounds = partitions, bounds
        self.user_ids, self.user_counts = (
            IdMap(user_ids.ids[user_counts > 0]),
            user_counts[user_counts > 0],
        )
        self.item_ids, self.item_counts = (
            IdMap(item_ids.ids[item_counts > 0]),
            item_counts[item_counts > 0],
        )

    @property
    def n_partitions(self) -> int:
        return len(self.partitions)

    @property
    def has_times(self) -> bool:
        return self._has_times

    @property
    def builder(self) -> TableBuilder:
        return TableBuilder(self.table_type, self.user_ids, self.item_ids)

    def __len__(self) -> int:
        return int(self.user_counts.sum())

    def _describe_values(self) -> str:
        return f"{self.n_partitions:,} partition{'s' * (self.n_partitions > 1)}"

    def _split_rows(self, rule: SplitRule) -> tuple[Self, Self]:
        users, times = self.partitions.select_field(0), self.partitions.select_field(3)
        sizes = np.add.reduceat(self.user_counts, self.bounds[:-1])
        is_test = flag_partitioned_test_rows(rule, users, times if self.has_times else None, sizes)
        train, test = copy.copy(self), copy.copy(self)
        for subset, mask in (train, is_test.map(np.logical_not)), (test, is_test):
            rows = self.partitions.map(Rows.take, mask)
            subset._set_partitions(rows, self.bounds, self.user_ids, self.item_ids)
        return train, test

    def build_matrix(
        self, shape: Shape, needs_times: bool
    ) -> tuple[ShardedCsr, Shards[Int64Array] | None]:
        """Return the values by code, padded to `shape`, and the times of its entries."""
        bounds, needs_times = np.r_[self.bounds[:-1], shape[0]], needs_times and self.has_times
        results = self.partitions.map(_build_block, get_ranges(bounds), shape[1], needs_times)
        rows, columns = (
            np.pad(counts, (0, length - len(counts)))
            for counts, length in zip((self.user_counts, self.item_counts), shape, strict=True)
        )
        matrix = ShardedCsr(results.select_field(0), bounds, rows, shape[1], columns)
        return matrix, results.select_field(1) if needs_times else None

    def compute_checksums(self) -> list[int]:
        return self.partitions.map(_compute_checksum).collect()


class PartitionedRatings(PartitionedFeedback):
    """Ratings on the workers of a cluster, from `fastrec.integrations.dask.read_ratings`.

    Attributes
    ----------
    user_ids, item_ids, rating_scale, user_attributes, item_attributes, source_columns
        As in `Ratings`.
    n_partitions : int
        The number of partitions, each of which has all ratings of a range of users.
    """

    table_type, row_name, value_name = Ratings, "rating", "rating"

    @property
    def rating_scale(self) -> Scale:
        """(lowest, highest): the `rating_scale` argument, else the range of the ratings."""
        return self._declared_scale or self._value_range


class PartitionedInteractions(PartitionedFeedback):
    """Interactions on the workers of a cluster, from `fastrec.integrations.dask.read_interactions`.

    Attributes
    ----------
    user_ids, item_ids, user_attributes, item_attributes, source_columns
        As in `Interactions`.
    n_partitions : int
        The number of partitions, each of which has all interactions of a range of users.
    """

    table_type, row_name, value_name = Interactions, "interaction", "weight"


def as_partitioned[T](
    table: Feedback | PartitionedFeedback, like: Shards[T]
) -> PartitionedFeedback:
    """Return a local table as one partition, on the same machines as `like`."""
    if isinstance(table, PartitionedFeedback):
        return table
    rows = like.distribute([Rows(table.user_codes, table.item_codes, table.values, table.times)])
    table_type = PartitionedRatings if isinstance(table, Ratings) else PartitionedInteractions
    partitioned = table_type(rows, np.array([0, table.n_users]), table.user_ids, table.item_ids)
    partitioned._declared_scale = table._declared_scale
    return partitioned


def _summarize_rows(
    rows: Rows, users: slice, n_items: int
) -> tuple[np.ndarray, np.ndarray, tuple[float, float, bool]]:
    low, high = rows.values.min(initial=np.inf), rows.values.max(initial=-np.inf)
    return (
        np.bincount(rows.users - users.start, minlength=users.stop - users.start),
        np.bincount(rows.items, minlength=n_items),
        (float(low), float(high), rows.times is not None),
    )


def _build_block(
    rows: Rows, users: slice, n_columns: int, needs_times: bool
) -> tuple[Csr, Int64Array | None]:
    shape, codes = (users.stop - users.start, n_columns), (rows.users - users.start, rows.items)
    if rows.times is None or not needs_times:
        return build_csr(*codes, rows.values, shape), None
    order = build_csr(*codes, np.arange(len(rows.users), dtype=np.int32), shape)
    return order.replace_values(rows.values.take(order.values)), rows.times.take(order.values)


def _compute_checksum(rows: Rows) -> int:
    return crc32(np.array([crc32(column) for column in rows if column is not None]))
