"""The candidate members of the blend, and the search for each one's settings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.training import TrainingSet
from fastrec.models.ranking import als, ease
from fastrec.models.ranking.base import ScorerModel, round_setting
from fastrec.models.ranking.predictors import Scorer
from fastrec.models.ranking.recommender.holdout import (
    LIST_LENGTH,
    Holdout,
    compute_ndcg,
    is_improvement,
)
from fastrec.models.ranking.rp3beta import RP3Beta
from fastrec.models.ranking.transitions import ItemTransitions
from fastrec.models.ranking.weighting import Weighting
from fastrec.utils.memory import get_memory_limit

type AnyScorerModel = ScorerModel[Any]
# The factors by which one step of the search multiplies some settings. It also steps backward.
type Step = dict[str, float]

_MAX_STEPS = 3  # in one direction
_MAX_EASE_SIZE = 8_000
_MIN_EASE_COVERAGE = 0.6  # of the rows, by the popular items that it is restricted to
_MAX_WIDE_IDS = 300_000  # with more users and items, ALS gets half the factors


class Candidate(NamedTuple):
    """A model, the steps that its search may take, and its options for `half_life`."""

    model: AnyScorerModel
    steps: Sequence[Step]
    half_lives: Sequence[float | None] = (None,)


class FittedCandidate(NamedTuple):
    model: AnyScorerModel
    scorer: Scorer
    weighting: Weighting
    ndcg: np.ndarray  # of each held-out user


def list_candidates(training: TrainingSet, seed: int) -> list[Candidate]:
    """Return the models whose cost is linear in the data, at their default settings."""
    matrix, has_times = training.matrix, training.times is not None
    half_lives = (None, 30, 10, 3) if has_times else (None,)
    walk = RP3Beta(n_neighbors=_limit_neighbors(matrix))
    walk_steps: list[Step] = [{"beta": 1.6}, {"alpha": 1.5}, {"n_neighbors": 0.25}]
    regularization, alpha = als.estimate_settings(matrix)
    factors = als.ImplicitALS(
        n_factors=_limit_factors(matrix),
        regularization=regularization,
        alpha=alpha,
        beta=0.25,
        n_epochs=7,
        random_state=seed,
    )
    factor_steps: list[Step] = [{"regularization": 1.6}, {"regularization": 2, "alpha": 2}]
    if min(matrix.shape) > _MAX_EASE_SIZE:  # smaller data gains little from more factors
        factor_steps.append({"n_factors": 2})
    candidates = [
        Candidate(walk, walk_steps, half_lives),
        Candidate(factors, factor_steps),
    ]
    if model := _size_ease(matrix):
        candidates.append(Candidate(model, [{"regularization": 0.5}], half_lives))
    if has_times:
        transitions = ItemTransitions(n_neighbors=min(200, walk.n_neighbors))
        candidates.append(Candidate(transitions, [{"span": 0.4}, {"beta": 1.6}], (3, 1, 10)))
    if training.is_explicit:
        return [c._replace(model=c.model.clone(weighting="rating")) for c in candidates]
    return candidates


def _limit_neighbors(matrix: Csr) -> int:
    return int(np.clip(max(50 * matrix.nnz, 1.2e7) / matrix.n_columns, 20, 800))


def _limit_factors(matrix: Csr) -> int:
    return min(128 if sum(matrix.shape) < _MAX_WIDE_IDS else 64, *matrix.shape)


def _size_ease(matrix: Csr) -> ease.EASE | None:
    """The cost of the inversion, the cube of its size, is held proportional to the row count."""
    size = int(min((1e5 * matrix.nnz) ** (1 / 3), _MAX_EASE_SIZE, (get_memory_limit() / 40) ** 0.5))
    model = ease.EASE(
        regularization=ease.estimate_regularization(matrix.fill_ones()), normalize=True
    )
    if min(matrix.shape) <= size:
        return model
    coverage = np.sort(matrix.count_by_column())[-size:].sum() / matrix.nnz
    return model.clone(max_items=size) if coverage >= _MIN_EASE_COVERAGE else None


def fit_candidate(model: AnyScorerModel, holdout: Holdout) -> FittedCandidate:
    scorer, weighting = model.train_scorer(holdout.training)
    queries = weighting.build_queries(holdout.histories, holdout.times)
    biases = np.zeros(queries.n_columns, np.float32)
    items, _ = scorer.rank_items(
        queries, biases, holdout.histories, LIST_LENGTH, holdout.training.n_threads
    )
    return FittedCandidate(
        model, scorer, weighting, compute_ndcg(holdout.flag_hits(items), holdout.targets.counts)
    )


def search_settings(candidate: Candidate, holdout: Holdout) -> FittedCandidate:
    """Take each step in turn, forward or else backward, while NDCG improves."""
    if isinstance(candidate.model, ItemTransitions):
        holdout = replace(holdout, targets=holdout.latest_targets)
    best, matrix = fit_candidate(candidate.model, holdout), holdout.training.matrix

    def try_settings(settings: dict[str, object]) -> bool:
        nonlocal best
        trial = fit_candidate(best.model.clone(**settings), holdout)
        if is_better := is_improvement(trial.ndcg, best.ndcg, 1):
            best = trial
        return is_better

    if not holdout.training.is_explicit and np.ptp(matrix.values) > 0:
        try_settings({"weighting": "binary"})
    for step in candidate.steps:
        for power in 1, -1:
            start = best
            for _ in range(_MAX_STEPS):
                settings = _apply_step(best.model, step, power, matrix)
                if not (settings and try_settings(settings)):
                    break
            if best is not start:
                break
    return best


def _apply_step(model: AnyScorerModel, step: Step, power: int, matrix: Csr) -> dict[str, object]:
    """Return the changed settings, or none if they are out of range."""
    values = {
        name: round_setting(getattr(model, name) * factor**power) for name, factor in step.items()
    }
    limits = {
        "n_neighbors": (10, _limit_neighbors(matrix)),
        "n_factors": (_limit_factors(matrix), 2 * _limit_factors(matrix)),
    }
    for name in limits.keys() & step.keys():
        count = int(getattr(model, name) * step[name] ** power)
        return {name: count} if limits[name][0] <= count <= limits[name][1] else {}
    return {**values}
