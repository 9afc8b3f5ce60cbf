"""The fitted blend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from fastrec.kernels.ranking.linear import add_normalized_rows
from fastrec.kernels.sparse.csr import Csr, build_identity_rows
from fastrec.models._core.model import Model
from fastrec.models._core.predictor import Histories, IdFormatter, Query
from fastrec.models._core.schema import define_record
from fastrec.models._core.user_attributes import AttributeEncoder
from fastrec.models.ranking.predictors import HistoryPredictor, Scorer, name_contributions
from fastrec.models.ranking.recommender.content import ItemContent
from fastrec.models.ranking.recommender.liking import LikeProbability, apply_liking
from fastrec.models.ranking.weighting import Weighting
from fastrec.utils.typing import Float32Array, Int32Array, Int64Array
from fastrec.utils.validation import check_array, check_number


@define_record("recommender_selection")
class Selection:
    """What `Recommender` chose, and how well it did on the held-out training rows.

    Attributes
    ----------
    members : tuple of (float, Model)
        Each member's weight, and an unfitted model with its settings. The weights sum to 1.
    like_exponent : float
        The power of the probability of liking; 0 without ratings.
    n_rows : int
        The number of training rows at the time of the choice.
    n_users : int
        The number of users whose rows were held out, or 0 if they were too few to tune on.
    ndcg, popularity_ndcg : float
        NDCG@10 on those rows. They chose the settings, so this is no estimate of test quality.
    """

    members: tuple[tuple[float, Model], ...]
    like_exponent: float
    n_rows: int
    n_users: int
    ndcg: float
    popularity_ndcg: float

    def __repr__(self) -> str:
        lines = [f"{weight:.2f} x {model!r}" for weight, model in self.members]
        if self.like_exponent:
            lines.append(f"times P(like) ** {self.like_exponent:g}")
        quality = f"NDCG@10 {self.ndcg:.4f}; Popularity {self.popularity_ndcg:.4f}"
        basis = (
            f"held-out rows of {self.n_users:,} users: {quality}"
            if self.n_users
            else "repeated holdouts; the rows are too few to tune the members"
        )
        return "\n".join([*lines, f"chosen on {basis}"])


@define_record("blend_member")
class Member:
    scorer: Scorer
    weighting: Weighting
    weight: float

    def add_scores(
        self, total: np.ndarray, histories: Csr, times: Int64Array | None, n_threads: int | None
    ) -> Float32Array:
        """Add the scores, scaled so that each user's best unseen one is `weight`.

        Return each user's scale.
        """
        scores = self.scorer.compute_scores(
            self.weighting.build_queries(histories, times), n_threads
        )
        return add_normalized_rows(total, scores, histories, self.weight, n_threads)


@define_record("scorer.popularity")
class PopularityScorer(Scorer):
    popularity: Float32Array

    def compute_scores(self, queries: Csr, n_threads: int | None) -> Float32Array:
        return np.tile(self.popularity, (queries.shape[0], 1))

    def compute_contributions(self, query: Csr, item: int) -> np.ndarray:
        return np.zeros(query.nnz)

    def check_arrays(self, n_items: int) -> None:
        check_array("popularity", self.popularity, np.float32, n_items)


@define_record("predictor.recommender")
class RecommenderPredictor(HistoryPredictor):
    members: tuple[Member, ...]
    liking: LikeProbability | None
    selection: Selection
    content: ItemContent | None

    def score(self, query: Query) -> Float32Array:
        return super().score(query) if self.liking is None else self.liking.posterior.score(query)

    def compute_rows(self, users: Int32Array, n_threads: int | None) -> Float32Array:
        histories, times = self.take_histories(users)
        total = np.zeros(histories.shape, np.float32)
        for member in self.members:
            member.add_scores(total, histories, times, n_threads)
        if self.content is not None:
            self.content.add_scores(total, n_threads)
            unused = self.content.select_unused(histories)
            for row in np.flatnonzero(unused.counts).tolist():
                items = unused.indices[unused.get_row_slice(row)]
                total[row] += self.content.score_by_attributes(items, self.popularity).sum(axis=0)
        if self.liking is None:
            return total
        return apply_liking(total, self.liking.compute_rows(users, n_threads))

    def compute_personal_terms(
        self, user: Int32Array, item: int, ids: IdFormatter
    ) -> dict[str, float]:
        history, times = self.take_histories(user)
        total, contributions, terms = np.zeros(history.shape, np.float32), np.zeros(history.nnz), {}
        for member in self.members:
            scale = member.add_scores(total, history, times, 1)[0]
            query = member.weighting.build_queries(history, times)
            contributions += scale * member.scorer.compute_contributions(query, item)
            if isinstance(member.scorer, PopularityScorer):
                terms["popularity"] = scale * self.popularity[item]
        if self.content is not None:
            terms |= self.content.compute_terms(total, item) if self.content.weights[item] else {}
            if self.content.select_unused(history).nnz:
                contributions += self.content.score_by_attributes(history.indices, self.popularity)[
                    :, item
                ]
        terms = name_contributions(history, contributions, ids) | terms
        is_discounted = self.liking is not None and sum(terms.values()) > 0
        factor = self.liking.compute_rows(user, 1)[0, item] if self.liking and is_discounted else 1
        return {name: value * factor for name, value in terms.items()}

    def compute_similarities(self, items: Int32Array, n_threads: int | None) -> Float32Array | None:
        members = [m for m in self.members if not isinstance(m.scorer, PopularityScorer)]
        rows = build_identity_rows(items, len(self.popularity))
        total = np.zeros(rows.shape, np.float32)
        for member in members:
            scores = member.scorer.compute_similarities(items, rows.n_columns, n_threads)
            add_normalized_rows(total, scores, rows, member.weight, n_threads)
        if self.content is not None:
            return self.content.blend_similarities(total, items, self.popularity, n_threads)
        return total if members else None

    def get_user_encoders(self) -> Sequence[AttributeEncoder]:
        return () if self.liking is None else self.liking.posterior.get_user_encoders()

    def fold_in(self, histories: Histories) -> Self:
        liking = self.liking and self.liking.fold_in(histories)
        return replace(super().fold_in(histories), liking=liking)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        super().check_arrays(n_users, n_items)
        for member in self.members:
            member.scorer.check_arrays(n_items)
            member.weighting.check_fields()
            check_number("weight", member.weight, 0, 1)
        if self.content is not None:
            self.content.check_arrays(n_items)
        if self.liking is not None:
            self.liking.check_arrays(n_users, n_items)
