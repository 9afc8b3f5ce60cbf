"""The fitted ranking models. All but popularity score items from the user's history."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastrec.kernels.ranking.linear import gather_blocks, rank_blocks, rank_sparse_products
from fastrec.kernels.ranking.top_products import allocate_lists
from fastrec.kernels.sparse.csr import (
    Csr,
    build_empty_csr,
    build_identity_rows,
    join_rows,
    take_timed_rows,
)
from fastrec.models._core.predictor import Histories, IdFormatter, Predictor, Query, Terms
from fastrec.models._core.ranking import RankingQuery, TopItems
from fastrec.models._core.results import RANKING_SCALE
from fastrec.models._core.schema import CachingRecord, define_record
from fastrec.models.ranking.weighting import Weighting
from fastrec.utils.typing import BoolArray, Float32Array, Int32Array, Int64Array
from fastrec.utils.validation import check_array

# Times an item's popularity, this orders the items whose score is 0, and changes no other score.
_TIE_BREAK_WEIGHT = np.float32(1e-25)
_USERS_PER_CHUNK = 8192  # bounds the copies of their histories


class Scorer(CachingRecord, ABC):
    """A map from weighted histories, called queries, to scores of all items."""

    @property
    def nbytes(self) -> int:
        """The size of the item weights that a refit would reproduce."""
        return 0

    @abstractmethod
    def compute_scores(self, queries: Csr, n_threads: int | None) -> Float32Array:
        """Return a new array with contiguous rows, of shape (n_queries, n_items)."""

    @abstractmethod
    def compute_contributions(self, query: Csr, item: int) -> np.ndarray:
        """Return the part of `item`'s score that is due to each entry of a single query."""

    @abstractmethod
    def check_arrays(self, n_items: int) -> None: ...

    def compute_similarities(
        self, items: Int32Array, n_items: int, n_threads: int | None
    ) -> Float32Array:
        return self.compute_scores(build_identity_rows(items, n_items), n_threads)

    def compute_entries(self, queries: Csr, pairs: Csr, n_threads: int | None) -> Float32Array:
        """Return the scores of the items in each query's row of `pairs`."""
        return gather_blocks(
            lambda rows: self.compute_scores(queries.slice_rows(rows), n_threads), pairs
        )

    def rank_items(
        self, queries: Csr, biases: Float32Array, excluded: Csr, n: int, n_threads: int | None
    ) -> TopItems:
        def compute_scores(block: slice) -> Float32Array:
            return self.compute_scores(queries.slice_rows(block), n_threads)

        return rank_blocks(compute_scores, biases, excluded, n, n_threads)


@define_record("predictor.popularity")
class RankingPredictor(Predictor):
    """Scores by `popularity`, each item's fraction of the users, where nothing is personalized."""

    popularity: Float32Array

    def flag_personalized(self, users: Int32Array) -> BoolArray:
        return np.zeros(len(users), bool)

    def compute_rows(self, users: Int32Array, n_threads: int | None) -> Float32Array:
        """Return personalized users' scores of all items."""
        raise NotImplementedError

    def compute_personal_terms(
        self, user: Int32Array, item: int, ids: IdFormatter
    ) -> dict[str, float]:
        raise NotImplementedError

    def rank_users(
        self, users: Int32Array, biases: Float32Array, excluded: Csr, n: int, n_threads: int | None
    ) -> TopItems:
        """Rank for personalized users. `excluded` has a row for each."""
        return rank_blocks(
            lambda block: self.compute_rows(users[block], n_threads), biases, excluded, n, n_threads
        )

    def score(self, query: Query) -> Float32Array:
        return self.compute_ranking_keys(query)

    def compute_ranking_keys(self, query: Query) -> Float32Array:
        scores, is_personalized = self.popularity[query.items], self.flag_personalized(query.users)
        pairs = query._replace(
            users=query.users[is_personalized], items=query.items[is_personalized]
        )
        scores[is_personalized] = (
            self.score_personalized(pairs) + scores[is_personalized] * _TIE_BREAK_WEIGHT
        )
        return scores

    def score_personalized(self, query: Query) -> Float32Array:
        order = np.argsort(query.users, kind="stable")
        users, scores = query.users[order], np.empty(len(order), np.float32)
        starts = np.flatnonzero(np.diff(users, prepend=np.int32(-1)))
        pairs = Csr(np.append(starts, len(order)), query.items[order], scores, len(self.popularity))
        scores[order] = self.compute_entries(users[starts], pairs, query.n_threads)
        return scores

    def compute_entries(self, users: Int32Array, pairs: Csr, n_threads: int | None) -> Float32Array:
        """Return personalized users' scores of the items in their rows of `pairs`."""
        return gather_blocks(lambda block: self.compute_rows(users[block], n_threads), pairs)

    def compute_explained_score(self, query: Query) -> float:
        return self.compute_ranking_keys(query).item()

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        if self.flag_personalized(query.users)[0]:
            return Terms(
                self.compute_personal_terms(query.users, query.items[0], ids), RANKING_SCALE
            )
        return Terms({"popularity": self.popularity[query.items[0]]}, RANKING_SCALE)

    def select_top_items(self, query: RankingQuery) -> TopItems:
        users, n, allowed = query.users, query.n, query.allowed
        items, scores = allocate_lists(len(users), n)
        is_personalized, n_items = self.flag_personalized(users), len(allowed)
        biases = np.where(allowed, self.popularity, np.float32(-np.inf))
        groups = np.flatnonzero(is_personalized), np.flatnonzero(~is_personalized)
        for rows in (
            g[i : i + _USERS_PER_CHUNK] for g in groups for i in range(0, len(g), _USERS_PER_CHUNK)
        ):
            subset = query.take_rows(rows)
            if is_personalized[rows[0]]:
                items[rows], scores[rows] = self.rank_query(subset, biases * _TIE_BREAK_WEIGHT)
            else:
                empty, omitted = build_empty_csr((len(rows), n_items)), _list_omitted(subset)
                items[rows], scores[rows] = rank_sparse_products(
                    empty, empty, biases, omitted, n, query.n_threads
                )
        return items, scores

    def rank_query(self, query: RankingQuery, biases: Float32Array) -> TopItems:
        """Rank for personalized users. `biases` is -inf for the items that are not allowed."""
        return self.rank_users(query.users, biases, _list_omitted(query), query.n, query.n_threads)

    def fold_in(self, histories: Histories) -> Self:
        return self

    def select_ids(self, users: Int32Array, items: Int32Array | None) -> Self:
        return self if items is None else replace(self, popularity=self.popularity[items])

    @property
    def contains_ratings(self) -> bool:
        return False

    def check_arrays(self, n_users: int, n_items: int) -> None:
        check_array("popularity", self.popularity, np.float32, n_items)


@dataclass(frozen=True, eq=False)
class HistoryPredictor(RankingPredictor):
    """`histories` holds the users' stored values, and `times` the times of its entries."""

    histories: Csr
    times: Int64Array | None

    def flag_personalized(self, users: Int32Array) -> BoolArray:
        return self.histories.get_row_counts(users) > 0

    def take_histories(self, users: Int32Array) -> tuple[Csr, Int64Array | None]:
        return take_timed_rows(self.histories, self.times, users)

    @property
    def uses_recency(self) -> bool:
        return self.times is not None

    def fold_in(self, histories: Histories) -> Self:
        times = None if self.times is None else histories.times
        return replace(self, histories=histories.matrix, times=times)

    @property
    def contains_ratings(self) -> bool:
        return True

    def check_arrays(self, n_users: int, n_items: int) -> None:
        super().check_arrays(n_users, n_items)
        self.histories.check(n_users, n_items)
        if self.times is not None:
            check_array("times", self.times, np.int64, self.histories.nnz)


@define_record("predictor.scorer")
class ScorerPredictor(HistoryPredictor):
    scorer: Scorer
    weighting: Weighting

    def build_queries(self, users: Int32Array) -> Csr:
        return self.weighting.build_queries(*self.take_histories(users))

    def compute_rows(self, users: Int32Array, n_threads: int | None) -> Float32Array:
        return self.scorer.compute_scores(self.build_queries(users), n_threads)

    def compute_entries(self, users: Int32Array, pairs: Csr, n_threads: int | None) -> Float32Array:
        return self.scorer.compute_entries(self.build_queries(users), pairs, n_threads)

    def rank_users(
        self, users: Int32Array, biases: Float32Array, excluded: Csr, n: int, n_threads: int | None
    ) -> TopItems:
        return self.scorer.rank_items(self.build_queries(users), biases, excluded, n, n_threads)

    def compute_personal_terms(
        self, user: Int32Array, item: int, ids: IdFormatter
    ) -> dict[str, float]:
        query = self.build_queries(user)
        return name_contributions(query, self.scorer.compute_contributions(query, item), ids)

    def compute_similarities(self, items: Int32Array, n_threads: int | None) -> Float32Array:
        return self.scorer.compute_similarities(items, len(self.popularity), n_threads)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        super().check_arrays(n_users, n_items)
        self.scorer.check_arrays(n_items)
        self.weighting.check_fields()


def _list_omitted(query: RankingQuery) -> Csr:
    """Return a row of the excluded and the denied items for each of the query's users."""
    users, _, allowed, excluded, n_threads, denied = query
    rows = (
        build_empty_csr((len(users), len(allowed)))
        if excluded is None
        else excluded.take_rows(users)
    )
    return rows if denied is None else join_rows(rows, denied, n_threads)


def name_contributions(
    history: Csr, contributions: np.ndarray, ids: IdFormatter
) -> dict[str, float]:
    """Return the nonzero contributions of a history's items, the largest first."""
    order = np.argsort(-contributions, kind="stable")
    pairs = zip(history.indices[order].tolist(), contributions[order].tolist(), strict=True)
    return {f"item {ids.format_item(item)}": value for item, value in pairs if value}
