"""The search for the members' weights, their half-lives and the power of P(like)."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fastrec.kernels import top_n
from fastrec.kernels.sparse.csr import Csr, take_timed_rows
from fastrec.models.ranking.recommender.holdout import (
    LIST_LENGTH,
    N_STANDARD_ERRORS,
    Holdout,
    compute_ndcg,
    compute_standard_error,
    is_improvement,
)
from fastrec.models.ranking.recommender.liking import LikeProbability, apply_liking
from fastrec.models.ranking.recommender.predictor import Member
from fastrec.utils.progress import iterate_chunks

type Objective = Callable[[Blend], np.ndarray]  # a value for each held-out user

_WEIGHT_RATIOS = 0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.1, 1.5, 2.5, 5  # to the others' sum
_LIKE_EXPONENTS = 0.5, 1, 2
_FREE_LOSS, _LOSS_PENALTY = 0.02, 10
_SHORTLIST_DEPTH, _MAX_SHORTLIST = 50, 250
_MAX_ROUNDS = 3
_RECENCY_RATIO = 0.35  # the default; on validation rows of MovieLens it costs at most 1.5%


class Blend(NamedTuple):
    """For each member, its weight and the index of its variant. Popularity is the last member."""

    weights: tuple[float, ...]
    variants: tuple[int, ...]
    like_exponent: float


class Shortlists:
    """The scores of each held-out user's plausible items, on which a blend is cheap to evaluate."""

    def __init__(
        self, members: Sequence[Sequence[Member]], liking: LikeProbability | None, holdout: Holdout
    ) -> None:
        """`members` has the variants of each member, all of weight 1."""
        self._n_threads = holdout.training.n_threads
        variants = [variant for member in members for variant in member]
        self._first_variants = np.cumsum([0, *map(len, members)])[:-1]
        n_users, n_items = holdout.histories.shape
        width = min(_SHORTLIST_DEPTH * len(variants), _MAX_SHORTLIST, n_items)
        self._scores = np.empty((len(variants), n_users, width), np.float32)
        self._likes = np.ones((n_users, width), np.float32)
        items = np.empty((n_users, width), np.int64)
        for chunk in iterate_chunks("Validating", n_users, 25 * len(variants) * n_items, 1):
            histories, times = take_timed_rows(
                holdout.histories, holdout.times, np.arange(chunk.start, chunk.stop)
            )
            seen = histories.expand_row_indices(), histories.indices
            likes = liking.compute_rows(holdout.users[chunk], self._n_threads) if liking else None
            scores = np.zeros((len(variants), *histories.shape), np.float32)
            priorities = np.zeros(histories.shape, np.float32)  # the sum of reciprocal ranks
            for variant, block in zip(variants, scores, strict=True):
                variant.add_scores(block, histories, times, self._n_threads)
                block[seen] = -1
                top, _ = top_n(
                    block if likes is None else block * likes,
                    2 * _SHORTLIST_DEPTH,
                    n_threads=self._n_threads,
                )
                priorities[np.arange(len(top))[:, None], top] += 1 / np.arange(1, top.shape[1] + 1)
            priorities[seen] = -1
            items[chunk] = shortlist = top_n(priorities, width, n_threads=self._n_threads)[0]
            self._scores[:, chunk] = np.take_along_axis(scores, shortlist[None], 2)
            if likes is not None:
                self._likes[chunk] = np.take_along_axis(likes, shortlist, 1)
        self._items = items

    def build_objective(
        self, relevant: Csr, ignored: Csr | None = None, k: int = LIST_LENGTH
    ) -> Objective:
        """Return the users' NDCG as a function of the blend. `ignored` items are not ranked."""
        rows = np.arange(len(self._items))[:, None]
        hits, base = relevant.flag_stored(rows, self._items), np.zeros_like(self._likes)
        if ignored is not None:
            base[ignored.flag_stored(rows, self._items) & ~hits] = -np.inf

        @cache
        def compute_blend_ndcg(blend: Blend) -> np.ndarray:
            total = base.copy()
            for weight, index in zip(
                blend.weights, self._first_variants + blend.variants, strict=True
            ):
                if weight:
                    total += weight * self._scores[index]
            if blend.like_exponent:
                total = apply_liking(total, self._likes**blend.like_exponent)
            top, _ = top_n(total, k, n_threads=self._n_threads)
            return compute_ndcg(np.take_along_axis(hits, top, 1), relevant.counts)

        return compute_blend_ndcg


def search_blend(
    objective: Objective, start: Blend, weighted: Sequence[int], variant_counts: Sequence[int]
) -> Blend:
    """Change one choice at a time, where the gain stands out from the noise.

    The choices are the weights of the members `weighted`, and the variants or, with no
    `variant_counts`, the like exponent.
    """
    best = start

    def choose_best(blends: Iterable[Blend]) -> Blend:
        better = [
            b for b in blends if any(b.weights) and is_improvement(objective(b), objective(best))
        ]
        return max(better, key=lambda blend: objective(blend).mean(), default=best)

    for _ in range(_MAX_ROUNDS):
        if best.like_exponent and not variant_counts:
            best = choose_best(best._replace(like_exponent=value) for value in _LIKE_EXPONENTS)
        for index in weighted:
            others = sum(best.weights) - best.weights[index] or 1
            weights = (
                _set_element(best.weights, index, ratio * others) for ratio in _WEIGHT_RATIOS
            )
            best = choose_best(best._replace(weights=value) for value in weights)
        for index, count in enumerate(variant_counts):
            variants = (_set_element(best.variants, index, variant) for variant in range(count))
            best = choose_best(best._replace(variants=value) for value in variants)
    return best


def search_recency(
    on_latest: Objective, on_random: Objective, base: Blend, index: int, counts: Sequence[int]
) -> Blend:
    """Choose the half-lives, and the weight of member `index`, which is 0 in `base`.

    They raise `on_latest`, with a steep penalty where `on_random` is well below that of `base`.
    On small data that loss is mostly noise, so only its significant part counts against the
    default, and any other choice must be significantly within the limit.
    """
    default = base._replace(
        weights=_set_element(base.weights, index, _RECENCY_RATIO * sum(base.weights))
    )
    start = default if is_improvement(on_latest(default), on_latest(base), 0) else base
    limits = (1 - _FREE_LOSS) * on_random(base)
    tolerance = N_STANDARD_ERRORS * compute_standard_error(limits - on_random(start))
    floor = np.clip(on_random(start).mean(), limits.mean() - tolerance, limits.mean())
    scale = on_latest(base).mean()

    def compute_penalized(blend: Blend) -> np.ndarray:
        margin = N_STANDARD_ERRORS * compute_standard_error(on_random(blend) - on_random(start))
        loss = max(1 - (on_random(blend).mean() - margin) / floor, 0) if floor > 0 else 0
        return np.asarray(on_latest(blend) - _LOSS_PENALTY * loss * scale)

    return search_blend(compute_penalized, start, [index], counts)


def _set_element[T](values: tuple[T, ...], index: int, value: T) -> tuple[T, ...]:
    return (*values[:index], value, *values[index + 1 :])
