"""Merging of the rows that repeat a (row, column) pair."""

from typing import NamedTuple

import numpy as np

from fastrec._kernels import sparse as compiled
from fastrec.kernels.sparse.csr import Csr, Shape, build_csr, compute_offsets, pack_rows
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_scratch
from fastrec.utils.typing import Int32Array, Int64Array
from fastrec.utils.validation import as_finite_floats


class MergedPairs(NamedTuple):
    """The sums, and for each of their entries the latest time and the last input position."""

    matrix: Csr
    times: Int64Array | None
    positions: Int32Array


def sum_repeats(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    shape: Shape,
    times: np.ndarray | None = None,
    n_threads: int | None = None,
) -> MergedPairs:
    entries = build_csr(rows, columns, np.arange(len(rows), dtype=np.int32), shape, n_threads)
    order = entries.values
    values, times = values[order], None if times is None else times[order]
    if not (matrix := entries.replace_values(values)).flag_unsorted_rows(n_threads).any():
        return MergedPairs(matrix, times, order)
    is_boundary = np.ones(len(order) + 1, bool)
    is_boundary[1:-1] = entries.indices[1:] != entries.indices[:-1]
    is_boundary[entries.indptr] = True
    starts = np.flatnonzero(is_boundary[:-1])
    sums = as_finite_floats(
        "the sum of a pair's weights", np.add.reduceat(values, starts, dtype=float)
    )
    times = None if times is None else np.maximum.reduceat(times, starts)
    last = entries.filter_entries(is_boundary[1:])
    return MergedPairs(last.replace_values(sums), times, last.values)


def build_pattern(
    counts: np.ndarray, columns: Int32Array, n_columns: int, n_threads: int | None
) -> Csr:
    """Return a matrix of ones from rows of `counts` `columns` each, in any order and repeated."""
    indptr, distinct_counts = compute_offsets(counts), np.empty(len(counts), np.int64)
    n_threads = resolve_threads(n_threads, 4 * len(columns))
    bitmaps = allocate_scratch(n_threads, n_columns // 8 + 8).view(np.uint64)
    columns = np.array(columns, np.int32)
    compiled.sort_distinct_rows(indptr, columns, distinct_counts, bitmaps)
    ones = np.ones(len(columns), np.float32)
    return pack_rows(indptr, distinct_counts, columns, ones, n_columns, n_threads)
