"""Reads chunks of a table into partitions by user. Each chunk goes through the local readers."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from fastrec.data.feedback import EncodedIds
from fastrec.data.ids import IdMap
from fastrec.data.interactions import EventWeights, Interactions
from fastrec.data.partitioned import (
    PartitionedFeedback,
    PartitionedInteractions,
    PartitionedRatings,
    Rows,
)
from fastrec.data.ratings import Sentinels, warn_of_repeats
from fastrec.data.scale import Scale, as_scale, check_levels, match_missing_values
from fastrec.data.times import MISSING_TIME
from fastrec.errors import InputValueError, NoRowsError
from fastrec.io.reading.chunks import open_chunk
from fastrec.io.reading.columns import Columns, read_columns
from fastrec.io.reading.events import read_event_columns
from fastrec.io.reading.options import ReadOptions
from fastrec.io.reading.readers import resolve_missing_values
from fastrec.io.reading.table import RowParseError, Table
from fastrec.kernels.sharded.rows import compute_bounds, find_shards, get_ranges
from fastrec.kernels.sparse.csr import build_latest_csr
from fastrec.parallel.shards import Shards
from fastrec.utils.validation import check_integer
from fastrec.utils.warnings import collect_warnings, warn_caller

type Histogram = tuple[np.ndarray, np.ndarray]  # ascending distinct keys, and their counts

_MAX_PARTITION_ROWS = 8_000_000
_MAX_LEVELS = 2**16
_MAX_WARNINGS = 10


class Summary(NamedTuple):
    """Of one chunk. `names` is None if it has no rows."""

    source: str
    names: dict[str, str | int] | None
    has_times: bool
    n_empty: int
    warnings: list[str]


class Chunk(NamedTuple):
    """`rows` has codes into `users` and `items`, which are histograms of ids."""

    rows: Rows
    users: Histogram
    items: Histogram
    levels: Histogram
    summary: Summary


@dataclass(frozen=True)
class ChunkReader:
    """It reads ratings if `options` require that role, and else interactions."""

    options: ReadOptions
    rating_scale: Scale | None = None
    missing_values: Sentinels = None
    event_weights: EventWeights = None

    @property
    def reads_ratings(self) -> bool:
        return "rating" in self.options.required_roles

    def read_chunk(self, source: object) -> Chunk:
        options = replace(self.options, n_threads=None)
        with collect_warnings() as warnings:
            try:
                with open_chunk(source, options) as table:
                    columns, values, is_retained = self._read_values(table, options)
            except NoRowsError as error:
                return _build_empty_chunk(Summary(str(error), None, False, 0, warnings))
        n_empty, mask = int(np.count_nonzero(np.isnan(values))), is_retained & ~np.isnan(values)
        rows = Rows(columns.ids["user"][1], columns.ids["item"][1], values, columns.times)
        rows = rows if mask.all() else rows.take(mask)
        users, user_codes = _count_ids((columns.ids["user"][0], rows.users))
        items, item_codes = _count_ids((columns.ids["item"][0], rows.items))
        summary = Summary(table.name, columns.names, rows.times is not None, n_empty, warnings)
        levels = _count_levels(rows.values if self.reads_ratings else rows.values[:1])
        return Chunk(
            rows._replace(users=user_codes, items=item_codes), users, items, levels, summary
        )

    def _read_values(
        self, table: Table, options: ReadOptions
    ) -> tuple[Columns, np.ndarray, np.ndarray]:
        """Also return the mask of the rows that are neither "unrated" nor of weight 0."""
        if self.reads_ratings:
            columns = read_columns(table, options)
            codes = resolve_missing_values(columns, self.rating_scale, self.missing_values)
            values = columns.values["rating"]
            is_retained = ~match_missing_values(values, [] if codes is None else codes)
        else:
            columns = read_event_columns(table, options, self.event_weights)
            values = columns.values.get("weight", np.ones(len(columns.ids["user"][1]), "f4"))
            is_retained = values != 0
        if len(rows := np.flatnonzero(np.isinf(values) & is_retained)):
            raise RowParseError(int(rows[0]), "the value is infinite or too large.")
        if not len(values):
            raise NoRowsError(f"There are no rows in {table.name}.")
        return columns, values, is_retained


def read_partitions(
    sources: Shards[Any], reader: ChunkReader, n_partitions: int | None
) -> PartitionedFeedback:
    """Read each of `sources`, which `open_chunk` takes, and shuffle the rows by user."""
    if n_partitions is not None:
        check_integer("n_partitions", n_partitions, 1)
    table_type = PartitionedRatings if reader.reads_ratings else PartitionedInteractions
    chunks = sources.map(reader.read_chunk)
    summaries: list[Summary] = chunks.select_field(4).collect()
    names = _check_summaries(summaries)
    if n_empty := sum(summary.n_empty for summary in summaries):
        table_type.warn_of_empty_values(n_empty)
    (users, counts), (items, _), levels = (
        chunks.select_field(index).combine(_merge_histograms).collect()[0] for index in (1, 2, 3)
    )
    if not (n_rows := int(counts.sum())):
        raise NoRowsError(f"There are no {table_type.row_name}s.")
    scale = None if reader.rating_scale is None else as_scale(reader.rating_scale, levels[0])
    if reader.reads_ratings and scale is None:
        check_levels(*levels)
    # A power of two divides evenly among most clusters. It must not depend on this one.
    n_partitions = n_partitions or 1 << ((n_rows - 1) // _MAX_PARTITION_ROWS).bit_length()
    bounds, ids = compute_bounds(counts, n_partitions), (IdMap(users), IdMap(items))
    partitions = chunks.shuffle(
        _route_chunk, _merge_ratings if reader.reads_ratings else _merge_interactions,
        len(bounds) - 1, (*ids, bounds, any(summary.has_times for summary in summaries)),
        (get_ranges(bounds), len(items)),
    )  # fmt: skip
    del chunks
    table = table_type(partitions, bounds, *ids)
    if reader.reads_ratings and len(table) < n_rows:
        warn_of_repeats(n_rows - len(table))
    table.source_columns, table._declared_scale = names, scale
    return table


def _check_summaries(summaries: list[Summary]) -> dict[str, str | int]:
    """Issue the chunks' warnings, and return the column of each role, which they must share."""
    messages = Counter(chain.from_iterable(summary.warnings for summary in summaries))
    for message, count in islice(messages.items(), _MAX_WARNINGS):
        warn_caller(message + f" (In {count} of {len(summaries)} chunks.)" * (len(summaries) > 1))
    named = [(summary.source, summary.names) for summary in summaries if summary.names is not None]
    if not named:
        raise NoRowsError(summaries[-1].source)
    first_source, names = named[0]
    for source, other in named[1:]:
        is_optional = (names.keys() ^ other.keys()) <= {"time", "clock"}
        if not is_optional or any(names[role] != other[role] for role in names.keys() & other):
            raise InputValueError(f"{first_source} and {source} have different columns.")
        names = names | other
    return names


def _build_empty_chunk(summary: Summary) -> Chunk:
    codes, values, counts = np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.int64)
    ids = counts, counts
    return Chunk(Rows(codes, codes, values, None), ids, ids, (values, counts), summary)


def _count_ids(column: EncodedIds) -> tuple[Histogram, np.ndarray]:
    id_map, codes = column[0].drop_unused(column[1])
    return (id_map.ids, np.bincount(codes, minlength=len(id_map))), codes


def _count_levels(values: np.ndarray) -> Histogram:
    """Continuous ratings are merged into quantiles, whose extremes are exact."""
    levels, counts = np.unique(values, return_counts=True)
    starts = np.unique(np.linspace(0, len(levels) - 1, min(len(levels), _MAX_LEVELS), dtype=int))
    return levels[starts], np.add.reduceat(counts, starts)


def _as_texts(ids: np.ndarray) -> np.ndarray:
    return ids if ids.dtype == object else np.array([*map(str, ids.tolist())], object)


def _merge_histograms(histograms: list[Histogram]) -> Histogram:
    """If any chunk has text ids, all ids are text, as in a single file."""
    keys, counts = zip(*histograms, strict=True)
    codes: np.ndarray
    if keys[0].dtype.kind == "f":
        distinct, codes = np.unique(np.concatenate(keys), return_inverse=True)
    else:
        has_texts = any(ids.dtype == object for ids in keys)
        id_map, codes = IdMap.encode(np.concatenate([*map(_as_texts, keys)] if has_texts else keys))
        distinct = id_map.ids
    return distinct, np.bincount(codes, np.concatenate(counts)).astype(np.int64)


def _route_chunk(
    chunk: Chunk, user_ids: IdMap, item_ids: IdMap, bounds: np.ndarray, has_times: bool
) -> list[Rows]:
    rows, (users, items) = (
        chunk.rows,
        (
            id_map.get_codes(_as_texts(ids) if id_map.id_type is str else ids)
            for id_map, (ids, _) in [(user_ids, chunk.users), (item_ids, chunk.items)]
        ),
    )
    if has_times and rows.times is None:
        rows = rows._replace(times=np.full(len(rows.users), MISSING_TIME))
    fragments = rows.route_by_user(find_shards(users, bounds), len(bounds) - 1)
    return [fragment.renumber(users, items) for fragment in fragments]


def _merge_ratings(fragments: list[Rows], users: slice, n_items: int) -> Rows:
    rows, shape = Rows.concatenate(fragments), (users.stop - users.start, n_items)
    _, is_latest = build_latest_csr(rows.users - users.start, *rows[1:3], shape, rows.times)
    return rows if is_latest is None else rows.take(is_latest)


def _merge_interactions(fragments: list[Rows], users: slice, n_items: int) -> Rows:
    rows = Rows.concatenate(fragments)
    merged = Interactions.from_codes(
        (IdMap(np.arange(users.start, users.stop)), rows.users - users.start),
        (IdMap(np.arange(n_items)), rows.items), rows.values, rows.times,
    )  # fmt: skip
    return Rows(merged.user_codes + users.start, merged.item_codes, merged.values, merged.times)
