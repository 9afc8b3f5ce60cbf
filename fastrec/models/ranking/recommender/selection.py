"""The choice of the members, their settings, their weights and their recency."""

from dataclasses import replace

import numpy as np

from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.model import Model
from fastrec.models._core.training import TrainingSet
from fastrec.models.factorization.bayesian.model import BayesianFactorization
from fastrec.models.ranking.base import Popularity, ScorerModel, compute_popularity
from fastrec.models.ranking.recommender.blending import (
    Blend,
    Shortlists,
    search_blend,
    search_recency,
)
from fastrec.models.ranking.recommender.holdout import Holdout, hold_out_rows, is_improvement
from fastrec.models.ranking.recommender.liking import LikeProbability, find_like_boundary
from fastrec.models.ranking.recommender.members import Candidate, list_candidates, search_settings
from fastrec.models.ranking.recommender.predictor import Member, PopularityScorer, Selection
from fastrec.models.ranking.weighting import Weighting
from fastrec.utils.progress import track_progress
from fastrec.utils.typing import RandomStateLike

_MIN_HOLDOUT_USERS = 40  # with fewer, only the weight of popularity is chosen
_DEFAULT_LIKE_EXPONENT = 0.5
_POPULARITY_SHARES = 0.95, 0.8, 0.5, 0.05  # the first wins a tie
_N_SMALL_HOLDOUTS = 12
_QUALITY_EXPONENT = 8  # a member's first weight is its NDCG, relative to the best, to this power


def select_members(training: TrainingSet, holds_random: bool, seed: RandomStateLike) -> Selection:
    """With times, the latest rows are held out, and with `holds_random` also random rows."""
    rng, n_rows = np.random.default_rng(seed).spawn(1)[0], training.matrix.nnz
    candidates = list_candidates(training, int(rng.integers(1000)))
    holdout = hold_out_rows(training, holds_random or training.times is None, rng)
    has_likes = training.is_explicit and np.ptp(training.matrix.values) > 0
    boundary = find_like_boundary(training) if has_likes else -np.inf
    n_users = np.count_nonzero(_filter_liked(holdout.targets, boundary).counts)
    blend = Blend((), (0,) * (len(candidates) + 1), _DEFAULT_LIKE_EXPONENT if has_likes else 0)
    if n_users < _MIN_HOLDOUT_USERS:
        training = replace(training, times=None)  # too few rows to choose a recency
        candidates = list_candidates(training, int(rng.integers(1000)))
        blend = blend._replace(weights=_weigh_popularity(training, candidates, rng))
        return Selection(_list_members(candidates, blend), blend.like_exponent, n_rows, 0, 0, 0)

    variants, qualities, liking = [], [], None
    with track_progress("Choosing", len(candidates)) as advance:
        for index, candidate in enumerate(candidates):
            model, scorer, weighting, by_user = search_settings(candidate, holdout)
            candidates[index] = candidate._replace(model=model)
            decays = (replace(weighting, half_life=h) for h in candidate.half_lives)
            variants.append([Member(scorer, decay, 1) for decay in decays])
            qualities.append(0 if weighting.half_life else by_user.mean() + 1e-9)
            advance(1)
    if has_likes:  # a small model is enough to choose the exponent
        rating_model = BayesianFactorization(
            n_factors=16, n_sweeps=25, n_implicit=64, dates=False, random_state=seed
        )
        liking = LikeProbability(rating_model.train(holdout.training), boundary, 1)
    variants.append([train_member(Popularity(), 1, holdout.training)])
    shortlists = Shortlists(variants, liking, holdout)
    ratios = (np.array(qualities) / max(qualities)) ** _QUALITY_EXPONENT
    blend = blend._replace(weights=(*np.where(ratios > 0.05, ratios, 0).tolist(), 0))
    blend = _choose_blend(shortlists, blend, holdout, boundary, [*map(len, variants)])
    objective = shortlists.build_objective(_filter_liked(holdout.targets, boundary), k=10)
    popular = Blend((*[0] * len(candidates), 1), blend.variants, 0)
    ndcg, baseline = (float(objective(b).sum() / n_users) for b in (blend, popular))
    return Selection(
        _list_members(candidates, blend), blend.like_exponent, n_rows, int(n_users), ndcg, baseline
    )


def train_member(model: Model, weight: float, training: TrainingSet) -> Member:
    if isinstance(model, ScorerModel):
        scorer, weighting = model.train_scorer(training)
        return Member(model.compact_scorer(scorer, training), weighting, weight)
    scorer = PopularityScorer(compute_popularity(training.matrix))
    return Member(scorer, Weighting.fit(training, "binary"), weight)


def _weigh_popularity(
    training: TrainingSet, candidates: list[Candidate], rng: np.random.Generator
) -> tuple[float, ...]:
    """Return equal weights and that of popularity, which many holdouts of tiny data choose."""
    n = len(candidates)
    blends = [
        Blend((*[(1 - share) / n] * n, share), (0,) * (n + 1), 0) for share in _POPULARITY_SHARES
    ]
    totals, models = (
        np.zeros(len(blends)),
        [*(candidate.model for candidate in candidates), Popularity()],
    )
    for _ in range(_N_SMALL_HOLDOUTS):
        if (holdout := hold_out_rows(training, True, rng)).targets.nnz:
            members = [[train_member(model, 1, holdout.training)] for model in models]
            objective = Shortlists(members, None, holdout).build_objective(holdout.targets)
            totals += [objective(blend).sum() for blend in blends]
    # The holdouts overlap, so a small lead over popularity may be noise.
    return blends[np.argmax(totals * (1 + 0.2 * np.array(_POPULARITY_SHARES)))].weights


def _choose_blend(
    shortlists: Shortlists,
    start: Blend,
    holdout: Holdout,
    boundary: float,
    variant_counts: list[int],
) -> Blend:
    """With times, the last member before popularity is that of transitions."""
    targets, latest, n_members = holdout.targets, holdout.latest_targets, len(start.weights)
    recent = [n_members - 2] if latest.nnz else []
    overall = shortlists.build_objective(_filter_liked(targets, boundary))
    blend = search_blend(overall, start, [i for i in range(n_members) if i not in recent], [])
    if recent:
        is_random = ~latest.flag_stored(targets.expand_row_indices(), targets.indices)
        on_latest, on_random = (
            shortlists.build_objective(_filter_liked(rows, boundary), ignored=targets)
            for rows in (latest, targets.filter_entries(is_random))
        )
        blend = search_recency(on_latest, on_random, blend, recent[0], variant_counts)
    # If the holdout cannot tell the blend from popularity, it only breaks popularity's near ties.
    others = (0.1 * weight / (sum(start.weights)) for weight in start.weights[:-1])
    cautious = start._replace(weights=(*others, 1), like_exponent=blend.like_exponent)
    return blend if is_improvement(overall(blend), overall(cautious), 0.5) else cautious


def _filter_liked(rows: Csr, boundary: float) -> Csr:
    return rows.filter_entries(rows.values > boundary)


def _list_members(candidates: list[Candidate], blend: Blend) -> tuple[tuple[float, Model], ...]:
    models: list[Model] = []
    for (model, _, half_lives), variant in zip(candidates, blend.variants, strict=False):
        models.append(model.clone(half_life=half_lives[variant]) if variant else model)
    pairs = zip(blend.weights, [*models, Popularity()], strict=True)
    members = [(weight / sum(blend.weights), model) for weight, model in pairs if weight]
    return tuple(sorted(members, key=lambda member: -member[0]))
