"""Partitioned data in the test's own process, which needs no cluster."""

import numpy as np

from fastrec.data.partitioned import Rows
from fastrec.io.reading.chunks import check_files, list_files, plan_chunks
from fastrec.io.reading.options import ReadOptions
from fastrec.io.reading.partitioned import ChunkReader, read_partitions
from fastrec.parallel.shards import LocalShards


def read_partitioned(path, n_partitions=3, roles=("user", "item", "rating"), **options):
    reader = ChunkReader(ReadOptions(roles, None, None), **options)
    check_files(files := list_files(path), reader.options)
    return read_partitions(LocalShards(plan_chunks(files, reader.options)), reader, n_partitions)


def partition_table(table, n_partitions=3):
    roles = ("user", "item", *["rating"] * (table.value_name == "rating"))
    frame, reader = table.to_frame(), ChunkReader(ReadOptions(roles, None, None))
    return read_partitions(LocalShards([frame[:100], frame[100:]]), reader, n_partitions)


def collect_table(partitioned):
    return partitioned.builder.build_table(Rows.concatenate(partitioned.partitions.collect()))


def assert_same_rows(partitioned, expected):
    actual = collect_table(partitioned)
    assert len(partitioned) == len(expected)
    assert partitioned.user_ids.ids.tolist() == expected.user_ids.ids.tolist()
    assert partitioned.item_ids.ids.tolist() == expected.item_ids.ids.tolist()
    for name in "indptr", "indices", "values":
        np.testing.assert_array_equal(getattr(actual.matrix, name), getattr(expected.matrix, name))
    np.testing.assert_array_equal(actual.matrix_times, expected.matrix_times)
