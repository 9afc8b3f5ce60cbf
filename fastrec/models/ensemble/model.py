"""The ensemble model: its default members, and the fitting of members and weights."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import cast

import numpy as np

from fastrec.errors import InputTypeError, InputValueError
from fastrec.models._core.blending import evolve_weights, fit_blend_weights
from fastrec.models._core.jobs import run_tasks
from fastrec.models._core.levels import find_rating_levels
from fastrec.models._core.model import Model
from fastrec.models._core.predictor import Predictor
from fastrec.models._core.schema import register_schema
from fastrec.models._core.training import TrainingSet
from fastrec.models._core.updates import Update
from fastrec.models.baseline import Baseline
from fastrec.models.ensemble.predictors import BlendPredictor, VotePredictor, compute_support
from fastrec.models.factorization.bayesian.model import BayesianFactorization
from fastrec.models.logistic.item_logistic import ItemLogistic
from fastrec.models.logistic.markov import MarkovNetwork
from fastrec.models.neighbors.knn import ItemKNN
from fastrec.utils.typing import Float64Array, RandomStateLike
from fastrec.utils.validation import check_bool, check_choice

COMBINERS = ("least-squares", "evolution", "vote")


@register_schema("model.ensemble")
@dataclass(eq=False, repr=False)
class Ensemble(Model[BlendPredictor | VotePredictor]):
    """A weighted sum of models, or their vote. `Ensemble()` is the most accurate configuration.

    The members are fitted on a subset of the ratings, the weights on the remainder, and then the
    members again on all ratings.

    Parameters
    ----------
    members : sequence of Model, optional
        Any models; they are not modified. By default `BayesianFactorization`, `ItemKNN`,
        `ItemLogistic`, `MarkovNetwork` (for ratings on at most 21 levels) and `Baseline`.
    combiner : {"least-squares", "evolution", "vote"}
        "evolution" is the study's random search for the weights. Unlike least squares, it does
        not shrink toward equal weights, so it needs thousands of held-out ratings. In a "vote",
        each member selects its nearest rating level with confidence (0.5 - distance)^2, and
        items of the same level rank by the members' mean score.
    by_counts : bool
        Whether least-squares weights vary with the user's and the item's rating counts.
    validation_size : float
        The fraction of ratings, up to 200,000, on which the weights are fitted.
    random_state : int, Generator, RandomState or None
        Seeds the holdout, the evolution and the default members.
    n_threads : int, optional
        The number of threads.
    """

    members: Sequence[Model] | None = None
    _: KW_ONLY
    combiner: str = "least-squares"
    by_counts: bool = True
    validation_size: float = 0.1
    random_state: RandomStateLike = 0

    def _resolve_members(self) -> list[Model]:
        if (members := self.members) is None:
            # Factors capture global structure; the others add relations between similar items.
            return [
                BayesianFactorization(n_sweeps=120, random_state=self.random_state),
                ItemKNN(n_neighbors=4),
                ItemLogistic(random_state=self.random_state),
                MarkovNetwork(random_state=self.random_state),
                Baseline(),
            ]
        if not isinstance(members, Sequence) or not all(isinstance(m, Model) for m in members):
            raise InputTypeError(f"members must list models, such as [ItemKNN()], not {members!r}")
        if ranking := [member for member in members if member.is_ranking_model]:
            raise InputTypeError(f"members must predict ratings, but {ranking[0]!r} ranks items")
        if not members:
            raise InputValueError("members is empty; omit it to use the default members")
        return list(members)

    def draw_seeds(self) -> dict[str, object]:
        seeds = super().draw_seeds()
        members = [] if self.members is None else self._resolve_members()
        if any(member_seeds := [member.draw_seeds() for member in members]):
            pairs = zip(members, member_seeds, strict=True)
            seeds["members"] = [member.clone(**params) for member, params in pairs]
        return seeds

    def uses_attributes(self) -> bool:
        return any(member.uses_attributes() for member in self._resolve_members())

    def overrates_rare_items(self) -> bool:
        # The default members get weights of opposite signs, which amplifies noise.
        return self.members is None or any(member.overrates_rare_items() for member in self.members)

    def uses_times(self) -> bool:
        return any(member.uses_times() for member in self._resolve_members())

    def train(self, training: TrainingSet) -> BlendPredictor | VotePredictor:
        models = tuple(member.clone() for member in self._resolve_members())
        if self.members is None:
            try:
                find_rating_levels(training.matrix, "MarkovNetwork")
            except InputValueError:
                models = tuple(model for model in models if not isinstance(model, MarkovNetwork))
        if check_choice("combiner", self.combiner, COMBINERS) == "vote":
            levels = find_rating_levels(training.matrix, 'combiner="vote"')
            return VotePredictor(self._train_members([training], models), models, levels)
        return self._train_blend(training, models)

    def retrain(
        self, predictor: BlendPredictor | VotePredictor, update: Update
    ) -> BlendPredictor | VotePredictor:
        pairs = zip(predictor.models, predictor.members, strict=True)
        matrix = update.training.matrix
        members = tuple(
            model.clone(n_threads=self.n_threads).retrain(member, update) for model, member in pairs
        )
        if isinstance(predictor, VotePredictor):
            levels = find_rating_levels(matrix, 'combiner="vote"')
            return VotePredictor(members, predictor.models, levels)
        users, items = map(compute_support, (matrix.counts, matrix.count_by_column()))
        return replace(predictor, members=members, user_support=users, item_support=items)

    def _train_blend(self, training: TrainingSet, models: tuple[Model, ...]) -> BlendPredictor:
        by_counts = check_bool("by_counts", self.by_counts) and self.combiner == "least-squares"
        retained, holdout = training.split_holdout(self.validation_size, self.random_state)
        trained, n_members = self._train_members([retained, training], models), len(models)
        weights = np.zeros((3, n_members + 1))
        weights[0, :-1] = 1 / n_members

        def build_blend(members: tuple[Predictor, ...], source: TrainingSet) -> BlendPredictor:
            supports = map(compute_support, (source.matrix.counts, source.matrix.count_by_column()))
            return BlendPredictor(members, models, training.mean, training.std, weights, *supports)

        features = build_blend(trained[:n_members], retained).compute_features(holdout.query)
        features = features.reshape(len(holdout.values), weights.size)
        targets = (holdout.values - training.mean) / training.std
        free = weights.reshape(-1)[: weights.size if by_counts else n_members + 1]  # a view
        if self.combiner == "evolution":
            rng = np.random.default_rng(self.random_state)
            free[:-1] = evolve_weights(features[:, :n_members], targets, free[:-1], rng)
        else:
            free[:] = fit_blend_weights(features[:, : len(free)], targets, free)
        return build_blend(trained[n_members:], training)

    def _train_members(
        self, training_sets: list[TrainingSet], models: tuple[Model, ...]
    ) -> tuple[Predictor, ...]:
        """Train every model on every training set, on the active executor if there is one."""
        jobs = [(index, model) for index in range(len(training_sets)) for model in models]
        return tuple(run_tasks(_train_member, training_sets, jobs, "Ensemble", 1, self.n_threads))

    @property
    def members_(self) -> list[Model]:
        """The fitted members, each usable as a model."""
        return [self._extract_member(index) for index in range(len(self._predictor.models))]

    def _extract_member(self, index: int) -> Model:
        def select_member(ensemble: Predictor) -> Predictor:
            return cast(BlendPredictor | VotePredictor, ensemble).members[index]

        return self._predictor.models[index]._copy_with_state(self._fitted, select_member)

    @property
    def weights_(self) -> Float64Array:
        """The weights for a user and an item with 100 ratings, of shape (n_members,).

        They are equal in a vote.
        """
        if isinstance(predictor := self._predictor, VotePredictor):
            return np.full(len(predictor.members), 1 / len(predictor.members))
        return predictor.weights[0, :-1]

    @property
    def weight_slopes_(self) -> Float64Array:
        """The slopes of the weights in (n - 100) / (n + 100), of shape (2, n_members).

        n is the user's rating count in the first row, and the item's in the second.
        """
        if isinstance(predictor := self._predictor, VotePredictor):
            return np.zeros((2, len(predictor.members)))
        return predictor.weights[1:, :-1]


def _train_member(
    training_sets: list[TrainingSet], job: tuple[int, Model], n_threads: int | None
) -> Predictor:
    training, model = training_sets[job[0]], job[1]
    if training.n_threads != n_threads:
        training = replace(training, n_threads=n_threads)
    return model.clone(n_threads=n_threads or model.n_threads).train(training)
