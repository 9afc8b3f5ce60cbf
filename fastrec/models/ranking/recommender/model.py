"""The public default model."""

from dataclasses import replace

from fastrec.errors import InputValueError
from fastrec.models._core.model import Model
from fastrec.models._core.schema import define_model
from fastrec.models._core.training import TrainingSet
from fastrec.models._core.updates import MAX_GROWTH, Update
from fastrec.models.factorization.bayesian.intervals import IntervalModel
from fastrec.models.factorization.bayesian.model import BayesianFactorization
from fastrec.models.factorization.bayesian.posterior import PosteriorPredictor
from fastrec.models.ranking.als import ImplicitALS
from fastrec.models.ranking.base import RankingModel, compute_popularity
from fastrec.models.ranking.recommender.content import ItemContent
from fastrec.models.ranking.recommender.liking import LikeProbability, find_like_boundary
from fastrec.models.ranking.recommender.predictor import (
    Member,
    RecommenderPredictor,
    Selection,
)
from fastrec.models.ranking.recommender.selection import select_members, train_member
from fastrec.utils.progress import track_progress
from fastrec.utils.typing import RandomStateLike
from fastrec.utils.validation import check_choice

_HOLDOUTS = "mixed", "latest", "random"


@define_model("model.recommender")
class Recommender(RankingModel[RecommenderPredictor], IntervalModel[RecommenderPredictor]):
    """The best lists, with no tuning, from interactions or ratings.

    It blends `EASE`, `RP3Beta`, `ImplicitALS` and `Popularity`, each divided by the user's best
    score, and with times also `ItemTransitions`. It chooses their settings, weights and recency
    on held-out training rows, and then refits on all rows. Its cost is linear in the data.

    On `Ratings` it multiplies by a power of the probability of liking the item, and `predict` and
    `predict_interval` are those of `BayesianFactorization()`. A sparse matrix holds weights, so
    pass `Ratings.from_sparse(X)` for ratings.

    `update` keeps the chosen settings until the rows have grown by half, and then chooses anew.

    Parameters
    ----------
    holdout : {"mixed", "latest", "random"}
        Which rows choose the settings, if rows have times. "mixed" chooses the recency on each
        user's latest rows, as far as it costs little on random rows. "latest" has no such limit,
        for the best guess of the very next items. "random" ignores the times.
    random_state : int, Generator, RandomState or None
        Seeds the holdout and the factor models.
    n_threads : int, optional
        The number of threads.

    Attributes
    ----------
    selection_ : Selection
        The chosen members, settings and weights. Print it.
    """

    holdout: str = "mixed"
    random_state: RandomStateLike = 0

    can_predict_ratings = True

    def uses_attributes(self) -> bool:
        return True

    def uses_times(self) -> bool:
        return True

    @property
    def predicts_ratings_(self) -> bool:
        return self._predictor.liking is not None

    @property
    def selection_(self) -> Selection:
        return self._predictor.selection

    def _get_posterior(self, predictor: RecommenderPredictor) -> PosteriorPredictor:
        if predictor.liking is None:
            raise InputValueError("predict_interval needs a Recommender that is fitted on Ratings")
        return predictor.liking.posterior

    def train(self, training: TrainingSet) -> RecommenderPredictor:
        rating_model, liking = BayesianFactorization(random_state=self.random_state), None
        with track_progress("Recommender", 3) as advance:
            selection = self._select_members(training)
            advance(1)
            if training.is_explicit:
                boundary = find_like_boundary(training)
                liking = LikeProbability(
                    rating_model.train(training), boundary, selection.like_exponent
                )
            advance(1)
            members = _train_members(selection, training)
            advance(1)
        content = ItemContent.fit(training.item_attributes, training.matrix.count_by_column())
        return _build_predictor(training, members, liking, selection, content)

    def _select_members(self, training: TrainingSet) -> Selection:
        if check_choice("holdout", self.holdout, _HOLDOUTS) == "random" or not _has_order(training):
            training = replace(training, times=None)
        return select_members(training, self.holdout != "latest", self.random_state)

    def retrain(self, predictor: RecommenderPredictor, update: Update) -> RecommenderPredictor:
        training, liking, selection = update.training, predictor.liking, predictor.selection
        if training.matrix.nnz > MAX_GROWTH * selection.n_rows:  # the best settings follow density
            selection = self._select_members(training)
            members = _train_members(selection, training)
        else:
            pairs = zip(selection.members, predictor.members, strict=True)
            members = tuple(_update_member(old, model, update) for (_, model), old in pairs)
        if liking is not None:
            posterior = BayesianFactorization(random_state=self.random_state).retrain(
                liking.posterior, update
            )
            liking = replace(liking, posterior=posterior, exponent=selection.like_exponent)
        content, counts = predictor.content, training.matrix.count_by_column()
        if content is None:
            content = ItemContent.fit(training.item_attributes, counts)
        else:
            content = content.update(update.items, training.item_attributes, counts)
        return _build_predictor(training, members, liking, selection, content)

    def lists_new_items(self) -> bool:
        return self._predictor.content is not None


def _train_members(selection: Selection, training: TrainingSet) -> tuple[Member, ...]:
    return tuple(train_member(model, weight, training) for weight, model in selection.members)


def _update_member(member: Member, model: Model, update: Update) -> Member:
    if not isinstance(model, ImplicitALS):
        return train_member(model, member.weight, update.training)
    matrix = member.weighting.convert_weights(update.training.matrix)
    return replace(member, scorer=model.refit_scorer(member.scorer, matrix, update))


def _build_predictor(
    training: TrainingSet,
    members: tuple[Member, ...],
    liking: LikeProbability | None,
    selection: Selection,
    content: ItemContent | None,
) -> RecommenderPredictor:
    times = training.times if any(member.weighting.half_life for member in members) else None
    popularity = compute_popularity(training.matrix)
    return RecommenderPredictor(
        popularity, training.matrix, times, members, liking, selection, content
    )


def _has_order(training: TrainingSet) -> bool:
    return training.times is not None and bool(training.times.min() < training.times.max())
