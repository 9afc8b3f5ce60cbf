"""Predictors that combine the scores of member predictors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastrec.errors import InputValueError
from fastrec.models._core.model import Model
from fastrec.models._core.predictor import Histories, IdFormatter, Predictor, Query, Terms
from fastrec.models._core.ranking import TopItems
from fastrec.models._core.schema import define_record
from fastrec.models._core.user_attributes import AttributeEncoder
from fastrec.utils.typing import Float32Array, Float64Array, Int32Array, Int64Array
from fastrec.utils.validation import check_array, check_number, check_positive


@dataclass(frozen=True, eq=False)
class EnsemblePredictor(Predictor):
    members: tuple[Predictor, ...]
    models: tuple[Model, ...]  # unfitted, with the parameters that trained `members`

    @property
    def names(self) -> list[str]:
        return [f"{number}. {model!r}" for number, model in enumerate(self.models, 1)]

    @property
    def contains_ratings(self) -> bool:
        return any(member.contains_ratings for member in self.members)

    def get_user_encoders(self) -> list[AttributeEncoder]:
        return [encoder for member in self.members for encoder in member.get_user_encoders()]

    def score_members(self, query: Query) -> Float64Array:
        return np.stack([member.score(query) for member in self.members], axis=1).astype(float)

    def fold_in(self, histories: Histories) -> Self:
        return replace(self, members=tuple(member.fold_in(histories) for member in self.members))

    def select_ids(self, users: Int32Array, items: Int32Array | None) -> Self:
        return replace(
            self, members=tuple(member.select_ids(users, items) for member in self.members)
        )

    def compute_similarities(self, items: Int32Array, n_threads: int | None) -> Float32Array | None:
        """Average over the members that define a similarity, each scaled to a maximum of 1."""
        results = (member.compute_similarities(items, n_threads) for member in self.members)
        tables = [table for table in results if table is not None]
        for table in tables:
            table[np.arange(len(items)), items] = 0
            table /= table.max(axis=1, keepdims=True).clip(1e-30)
        return np.mean(tables, axis=0) if tables else None

    def check_arrays(self, n_users: int, n_items: int) -> None:
        if not 0 < len(self.members) == len(self.models):
            raise InputValueError(f"{len(self.members)} members have {len(self.models)} models")
        for member in self.members:
            member.check_arrays(n_users, n_items)


@define_record("predictor.blend")
class BlendPredictor(EnsemblePredictor):
    """mean + sum(weight * (member's score - mean)) + intercept.

    `weights` has a column per member and one for the intercept, in units of `std`. Its rows are
    the constant weights, their slopes in `user_support`, and their slopes in `item_support`.
    """

    mean: float
    std: float
    weights: Float64Array
    user_support: Float64Array
    item_support: Float64Array

    def compute_features(self, query: Query) -> np.ndarray:
        """Return the regressors of `weights`, of shape (n_pairs, 3, n_members + 1)."""
        ones = np.ones(len(query.users))
        scores = np.column_stack([(self.score_members(query) - self.mean) / self.std, ones])
        supports = [ones, self.user_support[query.users], self.item_support[query.items]]
        return np.asarray(np.column_stack(supports)[:, :, None] * scores[:, None, :])

    def score(self, query: Query) -> Float32Array:
        user_support, item_support = self.user_support[query.users], self.item_support[query.items]

        def compute_weights(column: int) -> Float64Array:
            constant, user_slope, item_slope = self.weights[:, column]
            return np.asarray(constant + user_slope * user_support + item_slope * item_support)

        total = self.mean + self.std * compute_weights(-1)
        for index, member in enumerate(self.members):
            total += compute_weights(index) * (member.score(query) - self.mean)
        return total.astype(np.float32)

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        contributions = self.std * (self.compute_features(query)[0] * self.weights).sum(axis=0)
        terms = dict(zip((*self.names, "intercept"), contributions, strict=True))
        return Terms({"mean": self.mean} | terms)

    def fold_in(self, histories: Histories) -> Self:
        user_support = compute_support(histories.matrix.counts)
        return replace(super().fold_in(histories), user_support=user_support)

    def select_ids(self, users: Int32Array, items: Int32Array | None) -> Self:
        return replace(super().select_ids(users, items), user_support=self.user_support[users])

    def check_arrays(self, n_users: int, n_items: int) -> None:
        super().check_arrays(n_users, n_items)
        check_number("mean", self.mean)
        check_positive("std", self.std)
        check_array("weights", self.weights, np.float64, 3, len(self.members) + 1)
        check_array("user_support", self.user_support, np.float64, n_users)
        check_array("item_support", self.item_support, np.float64, n_items)


def compute_support(counts: np.ndarray) -> Float64Array:
    """Map rating counts to [-1, 1): -1 for no rating, and 0 for 100 ratings."""
    return np.asarray((counts - 100) / (counts + 100))


@define_record("predictor.vote")
class VotePredictor(EnsemblePredictor):
    levels: Float32Array

    def _compute_votes(self, scores: Float64Array) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of each score's nearest level, and the confidence in it."""
        positions = np.interp(scores, self.levels, np.arange(len(self.levels)))
        votes = np.rint(positions).astype(int)
        # The epsilon makes a vote from midway between two levels outweigh no vote.
        return votes, (0.5 - abs(votes - positions)) ** 2 + 1e-12

    def _select_winners(self, scores: Float64Array) -> np.ndarray:
        votes, confidences = self._compute_votes(scores)
        totals, pairs = np.zeros((len(votes), len(self.levels))), np.arange(len(votes))
        for vote, confidence in zip(votes.T, confidences.T, strict=True):
            totals[pairs, vote] += confidence
        return totals.argmax(axis=1)

    def score(self, query: Query) -> Float32Array:
        return np.asarray(self.levels[self._select_winners(self.score_members(query))])

    def compute_ranking_keys(self, query: Query) -> np.ndarray:
        """Return the winning level's index, plus a fraction that increases with the mean score."""
        scores = self.score_members(query)
        winners = self._select_winners(scores)
        excess = (scores.mean(axis=1) - self.levels[winners]) / (np.ptp(self.levels) or 1)
        return np.asarray(winners + 0.5 + np.arctan(excess) / 4)

    def convert_keys(self, items: Int64Array, keys: Float32Array) -> TopItems:
        keys[items >= 0] = self.levels[keys[items >= 0].astype(int)]
        return items, keys

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        scores = self.score_members(query)[0]
        members = zip(self.names, scores, *self._compute_votes(scores), strict=True)
        terms = {
            f"{name} for {self.levels[vote]:g}, with confidence {weight:.3f}": score / len(scores)
            for name, score, vote, weight in members
        }
        return Terms(terms | {"step to the winning level": self.score(query)[0] - scores.mean()})

    def check_arrays(self, n_users: int, n_items: int) -> None:
        super().check_arrays(n_users, n_items)
        check_array("levels", self.levels, np.float32, None)
