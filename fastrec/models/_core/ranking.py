"""Top-n requests on codes, and their evaluation from dense blocks of scores."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastrec.kernels import top_n
from fastrec.kernels.ranking.top_products import allocate_lists
from fastrec.kernels.sparse.csr import Csr
from fastrec.utils import progress
from fastrec.utils.typing import BoolArray, Float32Array, Int32Array, Int64Array

_PAIRS_PER_BLOCK = 2**19

# Item codes and scores, each of shape (n_lists, n). Short lists are padded with -1 and -inf.
type TopItems = tuple[Int64Array, Float32Array]
type BlockScorer = Callable[[Int32Array], Float32Array]  # from row codes to their score rows


class RankingQuery(NamedTuple):
    """A request for each user's top `n` among the `allowed` items, less the `excluded` pairs.

    `excluded` has a row for each user code, and `denied` one for each of `users`.
    """

    users: Int32Array
    n: int
    allowed: BoolArray
    excluded: Csr | None
    n_threads: int | None
    denied: Csr | None = None

    def flag_admitted(self, items: np.ndarray) -> BoolArray:
        """Return which pairs of `users` and `items` are neither excluded nor denied."""
        columns = np.full(len(self.allowed), len(items), np.int32)
        columns[items] = np.arange(len(items))
        mask = np.ones((len(self.users), len(items) + 1), bool)
        for omitted in self.excluded and self.excluded.take_rows(self.users), self.denied:
            if omitted is not None:
                mask[omitted.expand_row_indices(), columns[omitted.indices]] = False
        return mask[:, :-1]

    def take_rows(self, rows: np.ndarray) -> RankingQuery:
        return self._replace(
            users=self.users[rows], denied=self.denied and self.denied.take_rows(rows)
        )


def iterate_dense_blocks(steps: np.ndarray, n_items: int) -> Iterator[slice]:
    """Split rows that cost `steps` each into blocks of bounded time and of bounded scores."""
    min_steps = progress.CHUNK_STEPS * n_items / (2 * _PAIRS_PER_BLOCK)
    return progress.iterate_chunks("Ranking", len(steps), np.maximum(steps, min_steps), 1)


def merge_lists(first: TopItems, second: TopItems) -> TopItems:
    """Return the top of two lists of distinct items. Ties are broken by the lower code."""
    items, scores = np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]])
    order = np.lexsort((items, -scores))[:, : first[0].shape[1]]
    return np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)


def select_top_in_blocks(
    rows: Int32Array, n: int, n_items: int, compute_scores: BlockScorer, n_threads: int | None
) -> TopItems:
    """Select each row's top `n` in bounded memory. A score of -inf excludes an item."""
    indices, scores = allocate_lists(len(rows), min(n, n_items))
    block_size = max(_PAIRS_PER_BLOCK // n_items, 1)
    with progress.track_progress("Ranking", len(rows)) as advance:
        for start in range(0, len(rows), block_size):
            span = slice(start, start + block_size)
            indices[span], scores[span] = top_n(compute_scores(rows[span]), n, n_threads=n_threads)
            advance(len(rows[span]))
    indices[scores == -np.inf] = -1
    return indices, scores
