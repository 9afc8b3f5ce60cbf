"""The base classes of the ranking models, and the simplest one."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastrec.data import Feedback
from fastrec.io.reading import as_feedback, as_ratings
from fastrec.kernels.sharded.sparse import Matrix
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.model import Model
from fastrec.models._core.ranking import TopItems
from fastrec.models._core.schema import define_model, define_record, is_worth_saving
from fastrec.models._core.training import TrainingSet
from fastrec.models.ranking.predictors import RankingPredictor, Scorer, ScorerPredictor
from fastrec.models.ranking.weighting import Weighting
from fastrec.utils.typing import Float32Array, Int64Array
from fastrec.utils.validation import check_array


class RankingModel[P: RankingPredictor = RankingPredictor](Model[P]):
    """A model of which items a user chooses. Given `Ratings`, it uses who rated what.

    The values of a sparse matrix are weights; pass `Ratings.from_sparse(X)` for ratings.

    A user without a history gets the most popular items, which also follow a user's scored items.
    """

    is_ranking_model = True
    can_predict_ratings = False

    def convert_input(self, source: object) -> Feedback:
        return as_feedback(source)

    def convert_new_rows(self, source: object) -> Feedback:
        return as_ratings(source) if self.predicts_ratings_ else as_feedback(source)

    @property
    def predicts_ratings_(self) -> bool:
        return False


@define_model("model.popularity")
class Popularity(RankingModel):
    """The same list for everyone. An item's score is the fraction of the users who used it.

    Parameters
    ----------
    n_threads : int, optional
        The number of threads.
    """

    fits_partitioned = True

    def train(self, training: TrainingSet[Any]) -> RankingPredictor:
        return RankingPredictor(compute_popularity(training.sharded))

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return the `Popularity` of another fitted model's training data."""
        state = model._fitted
        n_users = np.count_nonzero(state.segments[0].rating_counts)
        predictor = RankingPredictor((state.item_counts / n_users).astype(np.float32))
        segments = (replace(old, predictor=predictor, attribute_codes={}) for old in state.segments)
        popularity = cls(n_threads=model.n_threads)
        popularity._state = replace(state, segments=tuple(segments))
        return popularity


@dataclass(kw_only=True, eq=False, repr=False)
class ScorerModel[P: RankingPredictor = ScorerPredictor](RankingModel[P]):
    """A model that is one `Scorer`, which lets `Recommender` blend it."""

    weighting: str = "log"

    @abstractmethod
    def fit_scorer(self, matrix: Csr, training: TrainingSet) -> Scorer:
        """Fit `matrix`, which holds the converted weights of `training`."""

    def convert_new_rows(self, source: object) -> Feedback:
        return as_ratings(source) if self.weighting == "rating" else as_feedback(source)

    def train_scorer(self, training: TrainingSet) -> tuple[Scorer, Weighting]:
        weighting = Weighting.fit(training, self.weighting, getattr(self, "half_life", None))
        return self.fit_scorer(weighting.convert_weights(training.matrix), training), weighting

    def train_predictor(self, training: TrainingSet) -> ScorerPredictor:
        scorer, weighting = self.train_scorer(training)
        times = None if weighting.half_life is None else training.times
        scorer = self.compact_scorer(scorer, training)
        return ScorerPredictor(
            compute_popularity(training.matrix), training.matrix, times, scorer, weighting
        )

    def compact_scorer(self, scorer: Scorer, training: TrainingSet) -> Scorer:
        """Return a scorer that is saved as its training data, if it is much larger than that."""
        if is_worth_saving(scorer.nbytes, training.matrix.nnz):
            return scorer
        times = training.times if self.uses_times() else None
        compact = RecomputedScorer(
            self.clone(n_threads=None), training.matrix, times, training.is_explicit
        )
        vars(compact)["_scorer"] = scorer
        return compact


@define_record("scorer.recomputed")
class RecomputedScorer(Scorer):
    """The scorer that `model` fits to these rows. Loading recomputes it."""

    model: ScorerModel[Any]
    matrix: Csr
    times: Int64Array | None
    is_explicit: bool

    @cached_property
    def _scorer(self) -> Scorer:
        return self.model.train_scorer(
            TrainingSet(self.matrix, (0, 0), self.times, is_explicit=self.is_explicit)
        )[0]

    def compute_scores(self, queries: Csr, n_threads: int | None) -> Float32Array:
        return self._scorer.compute_scores(queries, n_threads)

    def compute_entries(self, queries: Csr, pairs: Csr, n_threads: int | None) -> Float32Array:
        return self._scorer.compute_entries(queries, pairs, n_threads)

    def rank_items(
        self, queries: Csr, biases: Float32Array, excluded: Csr, n: int, n_threads: int | None
    ) -> TopItems:
        return self._scorer.rank_items(queries, biases, excluded, n, n_threads)

    def compute_contributions(self, query: Csr, item: int) -> np.ndarray:
        return self._scorer.compute_contributions(query, item)

    def check_arrays(self, n_items: int) -> None:
        self.matrix.check(self.matrix.shape[0], n_items)
        if self.times is not None:
            check_array("times", self.times, np.int64, self.matrix.nnz)
        self._scorer.check_arrays(n_items)  # computes it now, so that forked workers share it


def compute_popularity(matrix: Matrix) -> Float32Array:
    return (matrix.count_by_column() / np.count_nonzero(matrix.counts)).astype(np.float32)


def compute_density(matrix: Matrix) -> float:
    """Return the fraction of stored cells, among the rows and columns that have any."""
    n_users, n_items = (np.count_nonzero(c) for c in (matrix.counts, matrix.count_by_column()))
    return matrix.nnz / int(n_users) / int(n_items)


def round_setting(value: float) -> float:
    return float(f"{value:.2g}")
