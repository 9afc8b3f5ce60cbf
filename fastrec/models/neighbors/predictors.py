"""The predictors of the item-based and the user-based neighborhood models."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fastrec.kernels import top_n
from fastrec.kernels.neighbors.search import NeighborSearch, NeighborSums
from fastrec.kernels.neighbors.similarity import compute_dense_similarity
from fastrec.kernels.neighbors.similarity_engine import (
    QueryRows,
    SimilarityEngine,
    SimilarityMetric,
    is_sparse_cheaper,
)
from fastrec.kernels.ranking.top_products import allocate_lists
from fastrec.kernels.sparse.csr import Csr, join_rows
from fastrec.models._core.biases import BiasPredictor
from fastrec.models._core.predictor import Histories, IdFormatter, Predictor, Query, Terms
from fastrec.models._core.ranking import RankingQuery, TopItems, iterate_dense_blocks, merge_lists
from fastrec.models._core.schema import (
    CachingRecord,
    define_record,
    is_worth_saving,
    register_schema,
)
from fastrec.models._core.user_attributes import AttributeEncoder
from fastrec.models.neighbors.shortlists import RaterGraph, rank_within_bounds
from fastrec.utils.progress import iterate_chunks
from fastrec.utils.typing import Float32Array, Int32Array
from fastrec.utils.validation import check_array, check_codes, check_number

register_schema("similarity_metric")(SimilarityMetric)

# Past both sizes, a dense matrix costs more than computing the rows that are asked for.
_SMALL_MATRIX_BYTES, _MAX_BYTES_PER_RATING = 2**26, 5000
_MIN_BOUNDED_ITEMS, _MAX_BOUNDED_FRACTION = 256, 1 / 8  # of the allowed items, in a list
_PATH_COST = 4  # of following one path to an item, relative to scoring an item


@define_record("similarities")
class Similarities(CachingRecord):
    """Similarities of the columns of `source`: in a dense matrix, or else computed on demand.

    A dense matrix that is much larger than `source` is not `saved`, but computed when loading.
    """

    source: Csr
    metric: SimilarityMetric
    on_residuals: bool
    is_dense: bool
    saved: Float32Array | None

    @classmethod
    def fit(
        cls,
        source: Csr,
        metric: SimilarityMetric,
        on_residuals: bool,
        budget: float,
        n_threads: int | None,
    ) -> Similarities:
        n_bytes, n_products = 4 * source.n_columns**2, np.square(source.counts, dtype=float).sum()
        is_justified = n_bytes <= _MAX_BYTES_PER_RATING * source.nnz and not is_sparse_cheaper(
            n_products, source.n_columns**2
        )
        if n_bytes > budget or not (n_bytes <= _SMALL_MATRIX_BYTES or is_justified):
            return cls(source, metric, on_residuals, False, None)
        dense = compute_dense_similarity(source, metric, n_threads)
        saved = dense if is_worth_saving(n_bytes, source.nnz) else None
        similarities = cls(source, metric, on_residuals, True, saved)
        vars(similarities)["dense"] = dense
        return similarities

    @cached_property
    def dense(self) -> Float32Array | None:
        if self.is_dense and self.saved is None:
            return compute_dense_similarity(self.source, self.metric, None)
        return self.saved

    @cached_property
    def _engines(self) -> dict[int | None, SimilarityEngine]:
        return {}

    @cached_property
    def _graph_by_user(self) -> RaterGraph:
        return RaterGraph(self.source, self.source.transpose())

    @cached_property
    def _graph_by_item(self) -> RaterGraph:
        return RaterGraph(self.source.transpose(), self.source)

    def get_graph(self, is_by_user: bool) -> RaterGraph:
        """`is_by_user` tells whether the rows of `source` are users."""
        return self._graph_by_user if is_by_user else self._graph_by_item

    def get_engine(self, n_threads: int | None) -> SimilarityEngine:
        if n_threads not in self._engines:
            self._engines[n_threads] = SimilarityEngine(self.source, self.metric, n_threads)
        return self._engines[n_threads]

    def compute_rows(self, columns: np.ndarray, n_threads: int | None) -> np.ndarray:
        if self.dense is not None:
            return np.asarray(self.dense[columns])
        engine = self.get_engine(n_threads)
        return engine.compute_dense_rows(engine.select_rows(columns))

    def compute_sums(
        self, search: NeighborSearch, rows: np.ndarray, columns: np.ndarray
    ) -> NeighborSums:
        if self.dense is not None:
            return search.sum_from_matrix(self.dense, rows, columns, columns)
        engine = self.get_engine(search.n_threads)
        if len(columns) >= engine.n_items // 2:  # a ranking scores all columns for few rows
            neighbors = np.unique(search.matrix.take_rows(np.unique(rows)).indices)
            if (block := engine.try_compute_columns(neighbors)) is not None:
                return search.sum_from_matrix(block, rows, columns, columns)
        return search.sum_on_demand(engine, engine.select_rows, rows, columns)

    def check_arrays(self, n_rows: int, n_columns: int) -> None:
        self.source.check(n_rows, n_columns)
        if self.dense is not None:  # computes it now, so that forked workers share it
            check_array("similarities", self.dense, np.float32, n_columns, n_columns)


@register_schema("neighborhood_options")
@dataclass(frozen=True)
class NeighborhoodOptions:
    """The selection of neighbors, and the shrinkage of their weighted mean."""

    n_neighbors: int | None
    threshold: float
    damping: float

    def __post_init__(self) -> None:
        check_number("damping", self.damping, 0)
        NeighborSearch.check_options(self.n_neighbors, self.threshold)


@dataclass(frozen=True, eq=False)
class KNNPredictor(Predictor):
    """`residuals` has the neighbors as columns: users x items, or items x training users."""

    baseline: BiasPredictor
    residuals: Csr
    similarities: Similarities
    options: NeighborhoodOptions

    def get_user_encoders(self) -> Sequence[AttributeEncoder]:
        return self.baseline.get_user_encoders()

    @abstractmethod
    def _get_graph(self) -> tuple[RaterGraph, Csr]:
        """Return the training users' graph, and the history of each of this predictor's users."""

    def select_top_items(self, query: RankingQuery) -> TopItems:
        """Score only the items that can have a neighbor, for the users for whom they are few."""
        if self.similarities.dense is not None:
            return super().select_top_items(query)
        (graph, histories), n_allowed = self._get_graph(), np.count_nonzero(query.allowed)
        users, indices = np.unique(query.users, return_inverse=True)
        costs = _PATH_COST * graph.count_paths(histories.take_rows(users))[indices]
        items, scores = allocate_lists(len(query.users), query.n)
        if len(rows := np.flatnonzero(costs >= n_allowed)):
            items[rows], scores[rows] = super().select_top_items(query.take_rows(rows))
        rows = np.flatnonzero(costs < n_allowed)
        for chunk in iterate_chunks("Ranking", len(rows), 50 * costs[rows], 1):
            block = query.take_rows(rows[chunk])
            reachable = graph.find_reachable(histories.take_rows(block.users))
            denied = reachable if block.denied is None else join_rows(reachable, block.denied, 1)
            others = self.baseline.select_top_items(block._replace(denied=denied))
            lists = merge_lists(others, self.select_top_candidates(block, reachable))
            items[rows[chunk]], scores[rows[chunk]] = lists
        return items, scores

    def _build_search(self, n_threads: int | None) -> NeighborSearch:
        options = self.options
        return NeighborSearch(self.residuals, options.n_neighbors, options.threshold, n_threads)

    def _add_baseline(self, query: Query, sums: NeighborSums) -> Float32Array:
        means = sums.compute_means(self.options.damping).astype(np.float32)
        return self.baseline.score(query) + means

    def _compute_contributions(self, row: int, similarities: np.ndarray) -> dict[int, float]:
        """Return each neighbor's term, for the candidates in `row` of `residuals`."""
        span, options = self.residuals.get_row_slice(row), self.options
        candidates, residuals = self.residuals.indices[span], self.residuals.values[span]
        top, weights = top_n(similarities[candidates], options.n_neighbors or len(candidates))
        is_neighbor = weights > np.float32(options.threshold)
        top, weights = top[is_neighbor], weights[is_neighbor]
        contributions = weights * residuals[top] / (weights.sum(dtype=float) + options.damping)
        return dict(zip(candidates[top].tolist(), contributions, strict=True))


@define_record("predictor.item_knn")
class ItemKNNPredictor(KNNPredictor):
    def _get_graph(self) -> tuple[RaterGraph, Csr]:
        return self.similarities.get_graph(is_by_user=True), self.residuals

    def select_top_items(self, query: RankingQuery) -> TopItems:
        dense, n_allowed = self.similarities.dense, np.count_nonzero(query.allowed)
        is_selective = 0 < query.n < _MAX_BOUNDED_FRACTION * n_allowed
        if dense is None or n_allowed < max(_MIN_BOUNDED_ITEMS, len(dense) / 4) or not is_selective:
            return super().select_top_items(query)
        search, rows = self._build_search(query.n_threads), np.arange(len(query.users))
        items, scores = allocate_lists(len(rows), query.n)
        steps = len(dense) * (self.residuals.get_row_counts(query.users) / 4 + 50)
        for chunk in iterate_dense_blocks(steps, len(dense)):
            block = query.take_rows(rows[chunk])
            bounds = search.bound_means(dense, block.users, self.options.damping)
            bounds += self.baseline.bound_rows(block.users)
            items[chunk], scores[chunk] = rank_within_bounds(self, block, bounds)
        return items, scores

    def score(self, query: Query) -> Float32Array:
        search = self._build_search(query.n_threads)
        sums = self.similarities.compute_sums(search, query.users, query.items)
        return self._add_baseline(query, sums)

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        row = self.similarities.compute_rows(query.items, query.n_threads)[0]
        terms = self._compute_contributions(query.users[0], row).items()
        neighbors = {f"rating of item {ids.format_item(item)}": term for item, term in terms}
        return Terms(self.baseline.compute_terms(query, ids).values | neighbors)

    def fold_in(self, histories: Histories) -> ItemKNNPredictor:
        baseline = self.baseline.fold_in(histories)
        residuals = baseline.compute_residuals(histories.matrix, histories.n_threads)
        return replace(self, baseline=baseline, residuals=residuals)

    def compute_similarities(self, items: Int32Array, n_threads: int | None) -> Float32Array:
        return self.similarities.compute_rows(items, n_threads)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        self.baseline.check_arrays(n_users, n_items)
        self.residuals.check(n_users, n_items)
        self.similarities.check_arrays(self.similarities.source.shape[0], n_items)


@define_record("predictor.user_knn")
class UserKNNPredictor(KNNPredictor):
    """Folded-in users have `profiles`. Only training users can be neighbors."""

    profiles: Csr | None = None
    training_codes: Int32Array | None = None

    def _get_graph(self) -> tuple[RaterGraph, Csr]:
        graph = self.similarities.get_graph(is_by_user=False)
        return graph, graph.by_user if self.profiles is None else self.profiles

    def _build_profile_rows(self, users: np.ndarray, n_threads: int | None) -> QueryRows:
        assert self.profiles is not None and self.training_codes is not None
        profiles, codes = self.profiles.take_rows(users), self.training_codes[users]
        return self.similarities.get_engine(n_threads).build_external_rows(profiles, codes)

    def score(self, query: Query) -> Float32Array:
        users, items, _, n_threads = query
        search = self._build_search(n_threads)
        if self.profiles is None:
            return self._add_baseline(query, self.similarities.compute_sums(search, items, users))
        engine = self.similarities.get_engine(n_threads)
        build_rows = partial(self._build_profile_rows, n_threads=n_threads)
        return self._add_baseline(query, search.sum_on_demand(engine, build_rows, items, users))

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        if self.profiles is None:
            row = self.similarities.compute_rows(query.users, query.n_threads)
        else:
            engine = self.similarities.get_engine(query.n_threads)
            row = engine.compute_dense_rows(self._build_profile_rows(query.users, query.n_threads))
        terms = self._compute_contributions(query.items[0], row[0]).items()
        neighbors = {f"rating by user {ids.format_user(user)}": term for user, term in terms}
        return Terms(self.baseline.compute_terms(query, ids).values | neighbors)

    def fold_in(self, histories: Histories) -> UserKNNPredictor:
        baseline, profiles = self.baseline.fold_in(histories), histories.matrix
        if self.similarities.on_residuals:
            profiles = baseline.compute_residuals(profiles, histories.n_threads)
        codes = histories.training_codes
        return replace(self, baseline=baseline, profiles=profiles, training_codes=codes)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        n_training_users = n_users if self.profiles is None else self.residuals.n_columns
        self.baseline.check_arrays(n_users, n_items)
        self.residuals.check(n_items, n_training_users)
        self.similarities.check_arrays(n_items, n_training_users)
        if self.profiles is not None:
            self.profiles.check(n_users, n_items)
            codes = np.asarray(self.training_codes)
            check_codes("training_codes", codes, n_users, -1, n_training_users)
