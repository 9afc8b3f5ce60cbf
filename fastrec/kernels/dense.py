"""Products and inverses of float32 matrices whose rows are contiguous. Inputs are not validated."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from fastrec import _kernels
from fastrec.parallel.blas import limit_blas_threads
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_aligned, allocate_uninitialized, pad_rows, round_up
from fastrec.utils.progress import track_progress

_ROWS_PER_CHUNK, _MAX_CHUNKS = 768, 64
_PIVOT_BLOCK = 96
_COPY_WIDTH, _MAX_PADDED_ROWS = 4096, 2**17


def multiply_tall(
    tall: np.ndarray, small: np.ndarray, n_threads: int | None, out: np.ndarray | None = None
) -> np.ndarray:
    """Return `tall @ small`, as a view of a padded array, which is `out` if that is given."""
    padded = pad_rows(small, _kernels.dense.VECTOR_LANES)
    out = np.empty((len(tall), padded.shape[1]), np.float32) if out is None else out
    if not tall.size:
        out[:, : padded.shape[1]] = 0
        return out[:, : small.shape[1]]
    n_threads = resolve_threads(n_threads, tall.size * padded.shape[1] / 16)
    _kernels.dense.multiply_tall(tall, padded, out, n_threads)
    return out[:, : small.shape[1]]


def compute_inner_products(
    left: np.ndarray, right: np.ndarray, n_threads: int | None
) -> np.ndarray:
    """Return `left.T @ right` in float64, from float32 partial sums over chunks of rows."""
    kernel, width, is_gram = _kernels.dense, right.shape[1], left is right
    if not (left.size and right.size):
        return np.zeros((left.shape[1], width))
    if width % kernel.VECTOR_LANES and len(left) > _MAX_PADDED_ROWS:  # bounds the copy below
        halves = [np.array_split(side, 2) for side in (left, right)]
        pairs = zip(halves[0], halves[not is_gram], strict=True)
        return np.asarray(sum(compute_inner_products(a, b, n_threads) for a, b in pairs))
    if width % kernel.VECTOR_LANES:
        right = copy_rows(right, allocate_padded(*right.shape), n_threads)
    n_chunks = min(len(left) // _ROWS_PER_CHUNK + 1, _MAX_CHUNKS)
    partial_sums = np.empty((n_chunks, left.shape[1], right.shape[1]), np.float32)
    total = np.zeros((left.shape[1], width))
    n_threads = resolve_threads(n_threads, left.size * width / 16)
    kernel.compute_inner_products(left, right, is_gram, partial_sums, total, n_threads)
    if is_gram:
        diagonal, total = total.diagonal(), total + total.T
        np.fill_diagonal(total, diagonal)
    return total


def copy_rows(
    source: np.ndarray, out: np.ndarray, n_threads: int | None, rows: np.ndarray | None = None,
    scales: np.ndarray | None = None,
) -> np.ndarray:  # fmt: skip
    """Fill `out`, which may be wider, with `source[rows] * scales[:, None]` and zeros."""
    if source.size and out.size:
        _kernels.dense.copy_rows(source, rows, scales, out, resolve_threads(n_threads, out.size))
    else:
        out[:] = 0
    return out


def copy_vector(values: np.ndarray) -> np.ndarray:
    """Return a copy that all threads make, since its page faults outlast the copying."""
    out, length = np.empty_like(values), len(values) - len(values) % _COPY_WIDTH
    copy_rows(values[:length].reshape(-1, _COPY_WIDTH), out[:length].reshape(-1, _COPY_WIDTH), None)
    out[length:] = values[length:]
    return out


def stack_columns(
    blocks: Sequence[np.ndarray], rows: np.ndarray | None = None, scales: np.ndarray | None = None
) -> np.ndarray:
    """Return `hstack(blocks)[rows] * scales[:, None]`, zero-padded to whole vectors."""
    starts = [0, *accumulate(block.shape[1] for block in blocks)]
    out = allocate_padded(len(blocks[0] if rows is None else rows), starts[-1])
    for block, start, stop in zip(blocks, starts, [*starts[1:-1], None], strict=False):
        copy_rows(block, out[:, start:stop], None, rows, scales)
    return out


class PackedRows:
    """A matrix in the layout that makes `left @ matrix.T` fast for any number of its rows."""

    def __init__(self, matrix: np.ndarray) -> None:
        (self.n_rows, n_terms), width = matrix.shape, _kernels.dense.PANEL_WIDTH
        self.kernel = _kernels.dense  # whose panel width this is
        n_full, n_remaining = divmod(self.n_rows, width)
        self.panels = allocate_aligned((n_full + 1, n_terms, width))
        self.panels[:-1] = matrix[: n_full * width].reshape(n_full, width, n_terms).mT
        self.panels[-1, :, :n_remaining] = matrix[n_full * width :].T

    def take_rows(self, rows: np.ndarray) -> np.ndarray:
        panels, lanes = np.divmod(rows, self.panels.shape[2])
        return np.asarray(self.panels[panels, :, lanes])

    def multiply(self, left: np.ndarray, n_threads: int | None) -> np.ndarray:
        """Return `left @ matrix.T`, as a view of a padded array."""
        out = np.empty((len(left), self.panels.shape[0] * self.panels.shape[2]), np.float32)
        n_threads = resolve_threads(n_threads, len(left) * self.panels.size / 16)
        self.kernel.multiply_packed(np.ascontiguousarray(left), self.panels, out, False, n_threads)
        return out[:, : self.n_rows]


def invert_in_place(matrix: np.ndarray, n_threads: int | None) -> None:
    """Replace a positive definite matrix by its negated inverse, by blocked sweeps.

    The size must be a multiple of `PANEL_WIDTH`. The cost is that of LAPACK's potrf and potri, but
    the rounding does not depend on the thread count. Raises LinAlgError if a pivot is not positive.
    """
    n, kernel = len(matrix), _kernels.dense
    n_threads = resolve_threads(n_threads, n**2 * _PIVOT_BLOCK / 32)
    with limit_blas_threads(), track_progress("Inverting", n) as advance:
        for start in range(0, n, _PIVOT_BLOCK):
            block = slice(start, start + _PIVOT_BLOCK)
            root = np.linalg.inv(np.linalg.cholesky(matrix[block, block].astype(np.float64)))
            columns = np.vstack([matrix[block, :start].T, matrix[start:, block]])
            whitened = multiply_tall(columns, root.T, n_threads)
            kernel.multiply_packed(
                -whitened, PackedRows(whitened).panels[:-1], matrix, True, n_threads
            )
            columns = multiply_tall(whitened, root, n_threads)
            columns[block] = -root.T @ root
            matrix[block, :start], matrix[start:, block] = columns[:start].T, columns[start:]
            advance(len(root))
    kernel.mirror_lower(matrix, n_threads)


def allocate_padded(n_rows: int, n_columns: int) -> np.ndarray:
    """Allocate uninitialized aligned rows, of the width that `multiply_tall` writes."""
    return allocate_uninitialized((n_rows, round_up(n_columns, _kernels.dense.VECTOR_LANES)))


def multiply_padded(tall: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Return `tall[:, :len(small)] @ small`, aligned and zero-padded to whole vectors."""
    out = allocate_padded(len(tall), small.shape[1])
    multiply_tall(tall[:, : len(small)], small, None, out)
    return out


def as_padded(rows: np.ndarray, n_columns: int) -> np.ndarray:
    """Return rows that are zero-padded for this CPU, from those that may be padded for another."""
    lanes = _kernels.dense.VECTOR_LANES
    is_padded = rows.shape[1] == round_up(n_columns, lanes) and rows.flags.c_contiguous
    return rows if is_padded else pad_rows(rows[:, :n_columns], lanes)
