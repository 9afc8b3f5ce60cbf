"""The sparse layout that every kernel takes, and its constructors."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csr_matrix

from fastrec._kernels import sparse as compiled
from fastrec.errors import InputValueError
from fastrec.parallel.partition import partition_evenly
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.typing import BoolArray, CsrMatrix, Float64Array, Int32Array, Int64Array
from fastrec.utils.validation import check_array

type Shape = tuple[int, int]
type _Order = np.ndarray | None  # a permutation; None is the identity
_MIN_VIEW_LENGTH = 10_000  # below it, the check costs more than it saves


@dataclass(frozen=True, eq=False)
class Csr:
    """Compressed sparse rows, with ascending column indices in each row."""

    # Loading a model checks these annotations at run time, so they are not aliases.
    indptr: np.ndarray[tuple[int, ...], np.dtype[np.int64]]
    indices: np.ndarray[tuple[int, ...], np.dtype[np.int32]]
    values: np.ndarray  # float32 for the kernels; sorting accepts any 4-byte dtype
    n_columns: int

    def __sizeof__(self) -> int:
        """Includes the arrays, so that a cluster's memory manager sees them."""
        return self.indptr.nbytes + self.indices.nbytes + self.values.nbytes

    @property
    def shape(self) -> Shape:
        return len(self.indptr) - 1, self.n_columns

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @property
    def counts(self) -> Int64Array:
        return self.indptr[1:] - self.indptr[:-1]

    def get_row_counts(self, rows: np.ndarray) -> Int64Array:
        counts: Int64Array = self.indptr[1:][rows] - self.indptr[:-1][rows]
        return counts

    def count_by_column(self, n_threads: int | None = 1) -> Int64Array:
        n_chunks = min(
            resolve_threads(n_threads, self.nnz), self.nnz // (16 * self.n_columns + 1) + 1
        )
        counts = np.zeros((n_chunks, self.n_columns), np.int64)
        if self.nnz:
            compiled.count_columns(self.indices, counts)
        return np.asarray(counts.sum(axis=0) if n_chunks > 1 else counts[0])

    def get_row_slice(self, row: int) -> slice:
        return slice(self.indptr[row], self.indptr[row + 1])

    def expand_row_indices(self) -> Int32Array:
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.counts)

    def locate_pairs(
        self, rows: np.ndarray, columns: np.ndarray, n_threads: int | None = 1
    ) -> tuple[Int64Array, BoolArray]:
        """Return the offset at which each pair is or would be stored, and whether it is."""
        offsets, is_stored = np.empty(len(rows), np.int64), np.empty(len(rows), np.uint8)
        rows, columns = (np.ascontiguousarray(side, np.int32) for side in (rows, columns))
        compiled.locate_pairs(
            self, rows, columns, offsets, is_stored, resolve_threads(n_threads, 10 * len(rows))
        )
        return offsets, is_stored.view(bool)

    def flag_stored(
        self, rows: np.ndarray, columns: np.ndarray, n_threads: int | None = 1
    ) -> BoolArray:
        """Return whether each pair is stored. `rows` is broadcast, and column -1 never is."""
        rows = np.broadcast_to(rows, columns.shape)
        return self.locate_pairs(rows.ravel(), columns.ravel(), n_threads)[1].reshape(columns.shape)

    def replace_values(self, values: np.ndarray) -> Csr:
        return Csr(self.indptr, self.indices, values, self.n_columns)

    def pad_shape(self, shape: Shape) -> Csr:
        """Append empty rows and columns."""
        indptr = np.pad(self.indptr, (0, shape[0] - self.shape[0]), "edge")
        return Csr(indptr, self.indices, self.values, shape[1])

    def fill_ones(self) -> Csr:
        """Return the same pattern with every value 1."""
        return self.replace_values(np.ones(self.nnz, np.float32))

    def take_rows(self, rows: np.ndarray) -> Csr:
        return take_timed_rows(self, None, rows)[0]

    def slice_rows(self, rows: slice) -> Csr:
        """Return a view of a range of rows."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Csr(indptr - indptr[0], self.indices[entries], self.values[entries], self.n_columns)

    def filter_entries(self, mask: np.ndarray) -> Csr:
        """Return the entries where `mask` is true."""
        indptr = self.indptr - np.searchsorted(np.flatnonzero(~mask), self.indptr)
        return Csr(indptr, self.indices[mask], self.values[mask], self.n_columns)

    def transpose(
        self, n_threads: int | None = None, row_order: _Order = None, column_order: _Order = None
    ) -> Csr:
        """Transpose `self[row_order][:, column_order]`, where both orders are permutations."""
        return _sort_by_column(self, None, self.shape[0], row_order, column_order, n_threads)

    def compute_moments(
        self,
        row_offsets: np.ndarray | None = None,
        column_offsets: np.ndarray | None = None,
        n_threads: int | None = None,
    ) -> tuple[Float64Array, Float64Array]:
        """Return each row's sum and sum of squares, after subtracting the offsets."""
        sums, squares = np.empty((2, self.shape[0]))
        by_row = _as_float64(row_offsets, self.shape[0])
        by_column = _as_float64(column_offsets, self.n_columns)
        n_threads = resolve_threads(n_threads, self.nnz)
        compiled.compute_row_moments(self, by_row, by_column, sums, squares, n_threads)
        return sums, squares

    def sum_by_row(self, by_column: np.ndarray, n_threads: int | None = None) -> Float64Array:
        """Return each row's sum of `by_column` over its stored columns."""
        sums, terms = np.empty(self.shape[0]), _as_float64(by_column, self.n_columns)
        compiled.sum_gathered_columns(self, terms, sums, resolve_threads(n_threads, 2 * self.nnz))
        return sums

    def compute_row_means(self, default: float = 0.0, n_threads: int | None = None) -> Float64Array:
        counts, means = self.counts, np.full(self.shape[0], float(default))
        np.divide(self.compute_moments(n_threads=n_threads)[0], counts, out=means, where=counts > 0)
        return means

    def subtract_offsets(
        self,
        row_offsets: np.ndarray | None = None,
        column_offsets: np.ndarray | None = None,
        row_scales: np.ndarray | None = None,
        n_threads: int | None = None,
    ) -> Csr:
        """Return (value - row offset - column offset) * row scale for each stored value."""
        values = np.empty(self.nnz, np.float32)
        by_row = _as_float64(row_offsets, self.shape[0])
        by_column = _as_float64(column_offsets, self.n_columns)
        scales = _as_float64(row_scales, self.shape[0])
        n_threads = resolve_threads(n_threads, self.nnz)
        compiled.subtract_offsets(self, by_row, by_column, scales, values, n_threads)
        return self.replace_values(values)

    def flag_unsorted_rows(self, n_threads: int | None = None) -> BoolArray:
        flags = np.empty(self.shape[0], np.uint8)
        floats = self.replace_values(self.values.view(np.float32))  # the kernel reads no value
        compiled.flag_unsorted_rows(floats, flags, resolve_threads(n_threads, self.nnz))
        return flags.view(bool)

    def scale_values(self, by_row: np.ndarray | None, by_column: np.ndarray | None) -> Csr:
        """Return each value times its row's factor and its column's factor."""
        scaled = self.subtract_offsets(row_scales=by_row)
        if by_column is not None:
            scaled.values[:] *= by_column.astype(np.float32)[self.indices]
        return scaled

    def sum_by_column(self) -> Float64Array:
        return np.bincount(self.indices, self.values, self.n_columns).astype(np.float64)

    def check(self, n_rows: int, n_columns: int) -> None:
        """Raise unless a kernel can safely read this as a matrix of that shape."""
        check_array("indptr", self.indptr, np.int64, n_rows + 1)
        check_array("indices", self.indices, np.int32, None)
        check_array("values", self.values, np.float32, self.nnz)
        check_offsets(self.indptr, self.nnz)
        if self.n_columns != n_columns or self.flag_unsorted_rows().any():
            raise InputValueError(f"indices are unsorted or out of range for {n_columns} columns")

    def to_scipy(self) -> CsrMatrix:
        return csr_matrix((self.values, self.indices, self.indptr), shape=self.shape)


def build_empty_csr(shape: Shape) -> Csr:
    indptr = np.zeros(shape[0] + 1, np.int64)
    return Csr(indptr, np.empty(0, np.int32), np.empty(0, np.float32), shape[1])


def build_identity_rows(columns: np.ndarray, n_columns: int) -> Csr:
    """Return the rows `columns` of the identity matrix."""
    indptr, ones = np.arange(len(columns) + 1, dtype=np.int64), np.ones(len(columns), np.float32)
    return Csr(indptr, columns.astype(np.int32), ones, n_columns)


def take_timed_rows(
    matrix: Csr, times: Int64Array | None, rows: np.ndarray
) -> tuple[Csr, Int64Array | None]:
    """Return some rows, and the times of their entries. A leading range of rows is not copied."""
    indptr = compute_offsets(matrix.get_row_counts(rows))
    starts = matrix.indptr[:-1][rows]
    is_prefix = len(rows) > 8 and ((starts == indptr[:-1]) | (indptr[1:] == indptr[:-1])).all()
    entries = slice(indptr[-1]) if is_prefix else concatenate_ranges(starts, indptr)
    taken = Csr(indptr, matrix.indices[entries], matrix.values[entries], matrix.n_columns)
    return taken, None if times is None else times[entries]


def compute_offsets(counts: np.ndarray) -> Int64Array:
    indptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=indptr[1:])
    return indptr


def concatenate_ranges(starts: np.ndarray, indptr: np.ndarray) -> Int64Array:
    """Return the ranges that begin at `starts`, joined so that `indptr` delimits them."""
    shifts: Int64Array = np.repeat(starts - indptr[:-1], indptr[1:] - indptr[:-1])
    return shifts + np.arange(int(indptr[-1]), dtype=np.int64)


def stack_rows(blocks: list[Csr], n_columns: int) -> Csr:
    if len(blocks) == 1:
        return blocks[0]
    counts = np.concatenate([np.empty(0, np.int64), *(block.counts for block in blocks)])
    indices = np.concatenate([np.empty(0, np.int32), *(block.indices for block in blocks)])
    values = np.concatenate([np.empty(0, np.float32), *(block.values for block in blocks)])
    return Csr(compute_offsets(counts), indices, values, n_columns)


def pack_rows(
    starts: np.ndarray,
    counts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    n_columns: int,
    n_threads: int | None,
) -> Csr:
    """Build a CSR matrix from rows that begin at `starts` and have gaps between them."""
    indptr = compute_offsets(counts)
    out = Csr(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32), n_columns)
    n_threads = resolve_threads(n_threads, out.nnz)
    compiled.pack_rows(starts, indptr, indices, values, out.indices, out.values, n_threads)
    return out


def _as_float64(values: np.ndarray | None, length: int) -> np.ndarray | None:
    if values is None:
        return None
    if values.shape == (length,):
        return np.ascontiguousarray(values, np.float64)
    return np.full(length, values, np.float64)


def check_offsets(indptr: np.ndarray, nnz: int) -> None:
    if indptr[0] != 0 or indptr[-1] != nnz or (indptr[1:] < indptr[:-1]).any():
        raise InputValueError(f"indptr must be nondecreasing from 0 to the number of values, {nnz}")


def _sort_by_column(
    source: Csr,
    labels: np.ndarray | None,
    n_labels: int,
    row_order: _Order,
    key_order: _Order,
    n_threads: int | None,
) -> Csr:
    # Each chunk has a counter per column, so very wide matrices get fewer chunks.
    n_chunks = min(resolve_threads(n_threads, source.nnz), source.nnz // (source.n_columns + 1) + 1)
    indptr = source.indptr if row_order is None else compute_offsets(source.counts[row_order])
    row_order = np.arange(source.shape[0], dtype=np.int32) if row_order is None else row_order
    row_order = row_order.astype(np.int32, copy=False)
    if key_order is not None:
        key_order = key_order.astype(np.int32, copy=False)
    indices, values = np.empty(source.nnz, np.int32), np.empty(source.nnz, np.float32)
    out = Csr(np.empty(source.n_columns + 1, np.int64), indices, values, n_labels)
    bounds = partition_evenly(indptr, n_chunks)
    cursors = np.zeros((n_chunks, source.n_columns + 1), np.int64)
    floats = source.replace_values(source.values.view(np.float32))
    compiled.sort_by_column(floats, labels, row_order, key_order, bounds, cursors, out, n_chunks)
    return out.replace_values(values.view(source.values.dtype))


def group_by_key(
    keys: np.ndarray, labels: np.ndarray, values: np.ndarray, shape: Shape, n_threads: int | None
) -> Csr:
    """Return one row per key, with its `labels` as column indices, in input order."""
    n_chunks = resolve_threads(n_threads, len(keys))
    bounds = np.arange(n_chunks + 1, dtype=np.int64) * len(keys) // n_chunks
    entries = Csr(bounds, np.ascontiguousarray(keys), np.ascontiguousarray(values), shape[0])
    return _sort_by_column(entries, np.ascontiguousarray(labels), shape[1], None, None, n_chunks)


def build_csr(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    shape: Shape,
    n_threads: int | None = None,
) -> Csr:
    """Build from valid int32 indices and 4-byte values. Duplicates remain, in input order."""
    matrix = _view_sorted(rows, columns, values, shape)
    if matrix is not None and not matrix.flag_unsorted_rows(n_threads).any():
        return Csr(matrix.indptr, matrix.indices.copy(), matrix.values.copy(), shape[1])
    if (by_column := _view_sorted(columns, rows, values, shape[::-1])) is None:
        by_column = group_by_key(columns, rows, values, shape[::-1], n_threads)
    return by_column.transpose(n_threads)


def _view_sorted(
    keys: np.ndarray, labels: np.ndarray, values: np.ndarray, shape: Shape
) -> Csr | None:
    """Return `group_by_key` without a copy if `keys` are many and sorted, as in most exports."""
    if len(keys) < _MIN_VIEW_LENGTH or any((k[1:] < k[:-1]).any() for k in (keys[::1024], keys)):
        return None
    indptr = keys.searchsorted(np.arange(shape[0] + 1, dtype=keys.dtype))
    return Csr(indptr, np.ascontiguousarray(labels), np.ascontiguousarray(values), shape[1])


def build_latest_csr(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    shape: Shape,
    times: np.ndarray | None = None,
    n_threads: int | None = None,
) -> tuple[Csr, BoolArray | None]:
    """Build from each pair's latest value. Also return the retained mask, or None for all."""
    matrix = build_csr(rows, columns, values, shape, n_threads)
    has_duplicates = matrix.flag_unsorted_rows(n_threads)
    if not has_duplicates.any():
        return matrix, None
    del matrix
    candidates = np.flatnonzero(has_duplicates[rows])
    pairs = rows[candidates].astype(np.int64) * shape[1] + columns[candidates]
    order = np.lexsort((pairs,) if times is None else (times[candidates], pairs))
    mask = np.ones(len(rows), bool)
    mask[candidates[order[:-1][np.diff(pairs[order]) == 0]]] = False
    return build_csr(rows[mask], columns[mask], values[mask], shape, n_threads), mask


def join_rows(left: Csr, right: Csr, n_threads: int | None = None) -> Csr:
    """Return the entries of both, with sorted rows. A pair that both have is repeated."""
    indices, values = (
        np.empty(left.nnz + right.nnz, np.int32),
        np.empty(left.nnz + right.nnz, np.float32),
    )
    compiled.join_rows(left, right, indices, values, resolve_threads(n_threads, len(values)))
    return Csr(left.indptr + right.indptr, indices, values, right.n_columns)


def select_changes(matrix: Csr, previous: Csr, n_threads: int | None) -> Csr:
    """Return the entries that `previous`, whose pairs are a subset, lacks or differs in."""
    flags = np.empty(matrix.nnz, np.uint8)
    if matrix.nnz:
        compiled.flag_changed_entries(
            matrix, previous, flags, resolve_threads(n_threads, matrix.nnz)
        )
    entries = np.flatnonzero(flags.view(bool))
    indptr = entries.searchsorted(matrix.indptr)
    return Csr(indptr, matrix.indices[entries], matrix.values[entries], matrix.n_columns)
