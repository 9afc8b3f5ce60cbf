"""The two ways in which a neighborhood model avoids scoring every item for a list."""

import numpy as np

from fastrec.kernels import top_n
from fastrec.kernels.sparse.csr import Csr, compute_offsets
from fastrec.kernels.sparse.repeats import build_pattern
from fastrec.models._core.predictor import Predictor
from fastrec.models._core.ranking import RankingQuery, TopItems
from fastrec.utils.typing import Float32Array

_EXTRA_CANDIDATES, _GROWTH = 20, 6


class RaterGraph:
    """Who rated what. Only an item that shares a rater with a history has neighbors in it."""

    def __init__(self, by_user: Csr, by_item: Csr) -> None:
        self.by_user, self.by_item = by_user, by_item
        self.path_counts = by_item.sum_by_row(by_user.counts)

    def count_paths(self, histories: Csr) -> np.ndarray:
        """Return the cost of `find_reachable` for each row."""
        return histories.sum_by_row(self.path_counts)

    def find_reachable(self, histories: Csr) -> Csr:
        """Return, for each row, the items of the users who rated any of its items."""
        raters = self.by_item.take_rows(histories.indices)
        items = self.by_user.take_rows(raters.indices)
        counts = np.diff(items.indptr[raters.indptr[histories.indptr]])
        return build_pattern(counts, items.indices, histories.n_columns, 1)


def rank_within_bounds(predictor: Predictor, query: RankingQuery, bounds: Float32Array) -> TopItems:
    """Score the items of the highest upper `bounds`, until no other item could be listed."""

    def rank_rows(query: RankingQuery, bounds: Float32Array, width: int) -> TopItems:
        shortlists, limits = top_n(bounds, width, n_threads=query.n_threads)
        indptr = compute_offsets(np.full(len(bounds), shortlists.shape[1]))
        indices = np.sort(shortlists).astype(np.int32).ravel()
        candidates = Csr(indptr, indices, limits.ravel(), bounds.shape[1])
        items, scores = predictor.select_top_candidates(query, candidates)
        is_open = (limits[:, -1] >= scores[:, -1]) & (limits[:, -1] > -np.inf)
        if width < bounds.shape[1] and len(rows := np.flatnonzero(is_open)):
            items[rows], scores[rows] = rank_rows(
                query.take_rows(rows), bounds[rows], _GROWTH * width
            )
        return items, scores

    bounds[~(query.flag_admitted(np.arange(bounds.shape[1])) & query.allowed)] = -np.inf
    return rank_rows(query, bounds, 2 * query.n + _EXTRA_CANDIDATES)
