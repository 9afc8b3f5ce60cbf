"""Item weights from the order of each user's events."""

import numpy as np

from fastrec._kernels.transitions import select_transitions
from fastrec.kernels.sparse.csr import Csr, pack_rows, stack_rows
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_scratch
from fastrec.utils.progress import iterate_chunks


def count_transitions(
    matrix: Csr,
    order: np.ndarray,
    window: np.ndarray,
    item_scales: np.ndarray,
    top_n: int,
    n_threads: int | None,
) -> Csr:
    """Return each item's `top_n` sums of `window` at the distance to another item, times its scale.

    `order` sorts each row's entries by time. The center of `window` is distance 0, and must be 0.
    """
    n_items, top_n = matrix.n_columns, min(top_n, matrix.n_columns)
    sequences = Csr(matrix.indptr, matrix.indices[order], matrix.values, n_items)
    offsets = (np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], matrix.counts)).astype(
        np.int32
    )
    by_item = sequences.replace_values(offsets.view(np.float32)).transpose(n_threads)
    steps = 4 * len(window) * by_item.counts + 100 * top_n
    n_threads = resolve_threads(n_threads, steps.sum())
    scratch, blocks = allocate_scratch(n_threads, 16 * top_n + 4 * n_items), []
    inputs = sequences, by_item, by_item.values.view(np.int32), window, item_scales
    for chunk in iterate_chunks("Transitions", n_items, steps, n_threads):
        counts = np.empty(chunk.stop - chunk.start, np.int64)
        indices = np.empty((len(counts), top_n), np.int32)
        values = np.empty((len(counts), top_n), np.float32)
        select_transitions(*inputs, chunk.start, indices, values, counts, scratch)
        starts = np.arange(len(counts), dtype=np.int64) * top_n
        blocks.append(
            pack_rows(starts, counts, indices.ravel(), values.ravel(), n_items, n_threads)
        )
    return stack_rows(blocks, n_items).transpose(n_threads).transpose(n_threads)  # sorts each row
