"""The similarity kernel's data layout, and computation of similarity rows in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastrec import _kernels
from fastrec.kernels.ranking import selection
from fastrec.kernels.sparse.csr import Csr, build_csr, compute_offsets, pack_rows, stack_rows
from fastrec.kernels.sparse.encoding import argsort_descending, invert_permutation
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import (
    CACHE_LINE_BYTES,
    allocate_aligned,
    allocate_scratch,
    allocate_uninitialized,
    round_up,
)
from fastrec.utils.progress import iterate_chunks, track_progress
from fastrec.utils.validation import check_bool, check_choice, check_integer, check_number

METRICS = ("pearson", "cosine", "msd")
# For each metric over common raters: the kernel's code, and the number of sums per pair.
_COMMON_RATER_TERMS = {"pearson": (1, 6), "cosine": (2, 4), "msd": (3, 4)}
_DOT_PRODUCT_CODE = 4
# One product in a sparse accumulator costs about as much as this many cells of a dense row.
_SPARSE_PRODUCT_COST = 6
_BLOCK_BYTES = 32 * 2**20


def is_sparse_cheaper(n_products: float, n_cells: int) -> bool:
    return n_products * _SPARSE_PRODUCT_COST < n_cells


@dataclass(frozen=True)
class SimilarityMetric:
    name: str
    common_raters: bool = False
    min_support: int = 1
    shrinkage: float = 0

    def __post_init__(self) -> None:
        check_choice("similarity", self.name, METRICS)
        check_bool("common_raters", self.common_raters)
        check_integer("min_support", self.min_support, 0)
        check_number("shrinkage", self.shrinkage, 0)

    @property
    def is_unit_dot(self) -> bool:
        """Whether the metric is the dot product of columns scaled to unit norm."""
        return self.name != "msd" and not self.common_raters


@dataclass(frozen=True)
class QueryRows:
    """Query vectors: `rows` of `matrix`, each with its own column to zero, or -1."""

    matrix: Csr
    rows: np.ndarray
    self_columns: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def get_arrays(self, chunk: slice) -> tuple[Csr, np.ndarray, np.ndarray]:
        return self.matrix, self.rows[chunk], self.self_columns[chunk]


class SimilarityEngine:
    """Similarities between the columns ("items") of a matrix; with no metric, dot products.

    Internally, items and users are indexed by rank in descending count order, which puts the
    densest region first. The compiled kernel reads this object's attributes.
    """

    panel_users = 1024  # users in one panel, so that it stays in cache
    panel_cost = 4.0  # of one rating against a panel, in scattered products

    def __init__(self, matrix: Csr, metric: SimilarityMetric | None, n_threads: int | None) -> None:
        self.metric, self.n_threads = metric, n_threads
        self.min_support = max(metric.min_support, 1) if metric else 1
        self.shrinkage = metric.shrinkage if metric else 0
        if metric is None:
            self.metric_code, self.n_terms = _DOT_PRODUCT_CODE, 1
        elif metric.is_unit_dot:
            self.metric_code = 0
            self.n_terms = 2 if self.min_support > 1 or self.shrinkage else 1
        else:
            self.metric_code, self.n_terms = _COMMON_RATER_TERMS[metric.name]
        # Differences of sums over common raters cancel, so they need float64.
        self.dtype = np.dtype(np.float32 if self.n_terms <= 2 else np.float64)
        self.n_items = matrix.n_columns
        self.user_order = argsort_descending(matrix.counts)
        self.item_order = argsort_descending(matrix.count_by_column(n_threads))
        self.item_rank = invert_permutation(self.item_order)
        self.by_item = matrix.transpose(n_threads, self.user_order, self.item_order)
        self.by_item = self._normalize_rows(self.by_item)
        self.by_user = self.by_item.transpose(n_threads)

    def _normalize_rows(self, items: Csr) -> Csr:
        if not (self.metric and self.metric.is_unit_dot):
            return items
        is_centered = self.metric.name == "pearson"
        means = items.compute_row_means(0, self.n_threads) if is_centered else None
        norms = np.sqrt(items.compute_moments(means, None, self.n_threads)[1])
        scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        return items.subtract_offsets(means, None, scales, self.n_threads)

    def select_rows(self, items: np.ndarray) -> QueryRows:
        ranks = self.item_rank[items]
        return QueryRows(self.by_item, ranks, ranks)

    def build_external_rows(self, vectors: Csr, origins: np.ndarray) -> QueryRows:
        """Return one query per row of `vectors`. Each replaces the item in `origins`, unless -1."""
        by_user = vectors.transpose(self.n_threads, column_order=self.user_order)
        self_columns = np.where(origins < 0, origins, self.item_rank[origins])
        rows = np.arange(len(origins), dtype=np.int32)
        return QueryRows(
            self._normalize_rows(by_user.transpose(self.n_threads)), rows, self_columns
        )

    @cached_property
    def _item_product_counts(self) -> np.ndarray:
        return self._count_row_products(self.by_item)

    def _count_row_products(self, matrix: Csr) -> np.ndarray:
        return matrix.sum_by_row(self.by_user.counts, self.n_threads).astype(np.int64)

    def _count_products(self, rows: QueryRows) -> np.ndarray:
        """Return the number of scattered products that each row requires."""
        is_own = rows.matrix is self.by_item
        counts = self._item_product_counts if is_own else self._count_row_products(rows.matrix)
        return np.asarray(counts.take(rows.rows))

    def is_sparse(self, n_products: float, n_rows: int) -> bool:
        return is_sparse_cheaper(n_products, n_rows * self.n_items)

    def iterate_triangle(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (first rank, block of rows by rank), valid from the diagonal on."""
        ranks = np.arange(self.n_items, dtype=np.int32)
        return self._iterate_panels(QueryRows(self.by_item, ranks, ranks), is_triangle=True)

    def iterate_blocks(self, rows: QueryRows) -> Iterator[tuple[slice, np.ndarray | Csr]]:
        """Yield blocks of float32 rows, with columns in item order, in bounded memory.

        A `Csr` block contains only the positive values, with unsorted indices.
        """
        if self.is_sparse(self._count_products(rows).sum(), len(rows)):
            return self._iterate_sparse_blocks(rows, top_n=0)
        return self._iterate_dense_blocks(rows)

    def compute_top_rows(self, items: np.ndarray, top_n: int) -> Csr:
        """Return the `top_n` positive similarities of each of `items`."""
        rows = self.select_rows(items)
        if self.is_sparse(self._count_products(rows).sum(), len(rows)):
            return self._compute_sparse_rows(rows, top_n)
        blocks = []
        for _, block in self._iterate_dense_blocks(rows):
            columns, values = selection.top_n(block, top_n, n_threads=self.n_threads)
            mask = values > 0
            pairs = np.nonzero(mask)[0].astype(np.int32), columns[mask].astype(np.int32)
            blocks.append(build_csr(*pairs, values[mask], block.shape, self.n_threads))
        return stack_rows(blocks, self.n_items)

    def try_compute_columns(self, items: np.ndarray) -> Csr | None:
        """Return the positive similarities in the ascending columns `items`, using symmetry.

        Return None if they could exceed 8 blocks of memory, or would cost over half of all rows.
        """
        rows = self.select_rows(items)
        products = self._count_products(rows)
        n_bytes = 8 * products.clip(max=self.n_items).sum()
        if n_bytes > 8 * _BLOCK_BYTES or 2 * products.sum() > self._item_product_counts.sum():
            return None
        transposed = self._compute_sparse_rows(rows, top_n=0).transpose(self.n_threads)
        return Csr(transposed.indptr, items[transposed.indices], transposed.values, self.n_items)

    def compute_dense_rows(self, rows: QueryRows) -> np.ndarray:
        out = np.empty((len(rows), self.n_items), np.float32)
        for chunk, block in self._iterate_dense_blocks(rows):
            out[chunk] = block
        return out

    def _compute_sparse_rows(self, rows: QueryRows, top_n: int) -> Csr:
        blocks = [block for _, block in self._iterate_sparse_blocks(rows, top_n)]
        return stack_rows(blocks, self.n_items)

    def _iterate_dense_blocks(self, rows: QueryRows) -> Iterator[tuple[slice, np.ndarray]]:
        for first, block in self._iterate_panels(rows, is_triangle=False):
            float_block = block.astype(np.float32, copy=False)
            out = np.empty_like(float_block)
            n_threads = resolve_threads(self.n_threads, out.size)
            _kernels.similarity.relabel_columns(float_block, self.item_rank, out, n_threads)
            yield slice(first, first + len(block)), out

    def _iterate_panels(
        self, rows: QueryRows, is_triangle: bool
    ) -> Iterator[tuple[int, np.ndarray]]:
        kernel = _kernels.similarity
        width = kernel.PANEL_ROW_BYTES // self.dtype.itemsize
        n_panels = -(-len(rows) // width)
        n_threads = resolve_threads(self.n_threads, n_panels * self.by_item.nnz)
        n_threads = max(1, min(n_threads, n_panels))
        is_small = 2 * n_threads * kernel.PANEL_ROW_BYTES * self.n_items <= _BLOCK_BYTES
        height = max(1, min(len(rows), (2 if is_small else 1) * n_threads * width))
        # Cells below the diagonal are never written, and casting stale float64 could overflow.
        allocate = allocate_uninitialized if self.dtype == np.float32 else allocate_aligned
        block = allocate((height, self.n_items), self.dtype)
        n_bytes = round_up(kernel.get_panel_workspace_bytes(self), CACHE_LINE_BYTES)
        scratch = allocate_uninitialized((n_threads, n_bytes), np.uint8)
        with track_progress("Similarities", len(rows)) as advance:
            for first in range(0, len(rows), height):
                queries = rows.get_arrays(slice(first, first + height))
                out = block[: len(rows) - first]
                tasks = self._plan_tasks(*queries[:2], width, is_triangle, n_threads)
                kernel.compute_dense_rows(self, *queries, tasks, out, scratch)
                yield first, out
                advance(len(out))

    def _plan_tasks(
        self, queries: Csr, rows: np.ndarray, width: int, is_triangle: bool, n_threads: int
    ) -> np.ndarray:
        """Return (first row, first column, stop column) of each task.

        A panel of popular items may outlast all others, so it is split by columns.
        """
        firsts, indptr = np.arange(0, len(rows), width), self.by_item.indptr
        starts = rows[firsts] * is_triangle
        costs = np.add.reduceat(queries.get_row_counts(rows), firsts) * (
            indptr[-1] + 1.0 - indptr[starts]
        )
        counts = (costs * (3 * (n_threads - 1) / max(costs.sum(), 1)) + 0.5).astype(int).clip(1)
        if counts.max() == 1:
            return np.column_stack([firsts, starts, np.full(len(firsts), self.n_items)])
        panels = np.arange(len(firsts)).repeat(counts)
        fractions = (np.arange(len(panels)) - compute_offsets(counts)[panels]) / counts[panels]
        offsets = indptr[starts[panels]]
        columns = np.ravel(indptr).searchsorted(offsets + fractions * (indptr[-1] - offsets))
        columns = np.where(
            fractions > 0, columns.clip(starts[panels], self.n_items), starts[panels]
        )
        stops = np.where(np.roll(fractions, -1) > 0, np.roll(columns, -1), self.n_items)
        return np.column_stack([firsts[panels], columns, stops])

    def _iterate_sparse_blocks(self, rows: QueryRows, top_n: int) -> Iterator[tuple[slice, Csr]]:
        """Yield each row's `top_n` positive values, or all if `top_n` is 0, in sparse blocks."""
        kernel = _kernels.similarity
        products = self._count_products(rows)
        n_threads = resolve_threads(self.n_threads, 10.0 * products.sum())
        capacities = np.minimum(products, top_n or self.n_items)
        n_bytes = kernel.get_sparse_workspace_bytes(self.n_items, self.n_terms, top_n)
        scratch = allocate_scratch(n_threads, round_up(n_bytes, 8)).view(self.dtype)
        indices, values = np.empty(0, np.int32), np.empty(0, np.float32)
        steps = (
            10 * products + 100 * capacities
        )  # the second term limits a block to tens of megabytes
        for chunk in iterate_chunks("Similarities", len(rows), steps, n_threads):
            queries, starts = rows.get_arrays(chunk), compute_offsets(capacities[chunk])
            if starts[-1] >= len(indices):
                indices = np.empty(starts[-1] * 5 // 4 + 1, np.int32)
                values = np.empty(len(indices), np.float32)
            counts = np.empty(len(starts) - 1, np.int64)
            kernel.compute_sparse_rows(
                self, *queries, top_n, starts, counts, indices, values, scratch
            )
            yield chunk, pack_rows(starts, counts, indices, values, self.n_items, n_threads)
