"""The baseline mean + user bias + item bias, which most models build on."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from fastrec.data.attributes import build_missing_column, is_present
from fastrec.kernels.factorization.biases import BiasSums
from fastrec.kernels.ranking.top_products import select_top_items
from fastrec.kernels.sharded.sparse import Matrix
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.predictor import Histories, IdFormatter, Predictor, Query, Terms
from fastrec.models._core.ranking import RankingQuery, TopItems
from fastrec.models._core.schema import define_record
from fastrec.models._core.training import TrainingSet
from fastrec.models._core.user_attributes import MIN_USERS_PER_LABEL
from fastrec.utils.memory import require_memory
from fastrec.utils.typing import Float32Array, Float64Array, Int32Array, Int64Array
from fastrec.utils.validation import check_array, check_choice, check_codes, check_number

METHODS = ("regularized", "means", "none")
_ALS_ROUNDS = 10
_INITIAL_PENALTY = 5.0
_PENALTY_RANGE = 1.0, 200.0
_GROUP_PENALTY = 50.0


@define_record("group_biases")
class GroupBiases:
    """A row of item bias offsets per user group. The last row is for users with no group.

    `labels` names the first rows. The other groups are too small to have their label stored.
    """

    column: str
    labels: np.ndarray
    biases: Float32Array

    @property
    def key(self) -> str:
        return f"group:{self.column}"

    @property
    def is_numeric(self) -> bool:
        return self.labels.dtype != object

    def encode(self, values: np.ndarray) -> Int64Array:
        codes = {label: code for code, label in enumerate(self.labels.tolist(), 1)}
        return np.array([codes.get(value, 0) for value in values.tolist()], np.int64)

    def decode(self, codes: Int64Array) -> np.ndarray:
        return np.asarray(
            np.concatenate([build_missing_column(1, self.labels), self.labels])[codes]
        )

    def get_rows(self, codes: Int64Array) -> Int32Array:
        """Return the row of `biases` for each code of `encode`."""
        return ((codes - 1) % len(self.biases)).astype(np.int32)


@define_record("predictor.biases")
class BiasPredictor(Predictor):
    mean: float
    user_biases: Float64Array
    item_biases: Float64Array
    method: str  # how a folded-in user's bias is estimated; "none" leaves it 0
    user_regularization: float = 0.0
    groups: GroupBiases | None = None
    user_groups: Int32Array | None = None

    def score(self, query: Query) -> Float32Array:
        scores = self.item_biases[query.items] + (self.mean + self.user_biases[query.users])
        if self.groups is not None and self.user_groups is not None:
            scores += self.groups.biases[self.user_groups[query.users], query.items]
        return scores.astype(np.float32)

    def bound_rows(self, users: Int32Array) -> Float32Array:
        """Return the users' scores of all items, raised by more than their rounding errors."""
        offsets = self.mean + self.user_biases[users, None]
        offsets += 1e-6 * (np.abs(offsets) + np.abs(self.item_biases).max())
        rows: Float32Array = self.item_biases.astype(np.float32) + offsets.astype(np.float32)
        if self.groups is not None and self.user_groups is not None:
            rows += self.groups.biases[self.user_groups[users]]
        return rows

    @property
    def contains_ratings(self) -> bool:
        """The biases of a group of a few users approximate their ratings."""
        return self.groups is not None and len(self.groups.biases) > len(self.groups.labels) + 1

    def get_user_encoders(self) -> list[GroupBiases]:
        return [] if self.groups is None else [self.groups]

    def compute_residuals(self, matrix: Csr, n_threads: int | None) -> Csr:
        user_offsets = self.mean + self.user_biases
        residuals = matrix.subtract_offsets(user_offsets, self.item_biases, None, n_threads)
        if self.groups is not None and self.user_groups is not None:
            rows = np.repeat(self.user_groups, matrix.counts)
            residuals.values[:] -= self.groups.biases[rows, matrix.indices]
        return residuals

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        user, item = query.users[0], query.items[0]
        user_bias, item_bias = self.user_biases[user], self.item_biases[item]
        terms = {"mean": self.mean, "user bias": user_bias, "item bias": item_bias}
        if self.groups is not None and self.user_groups is not None:
            group_bias = self.groups.biases[self.user_groups[user], item]
            terms[f"item bias by {self.groups.column}"] = group_bias
        return Terms(terms)

    def fold_in(self, histories: Histories) -> BiasPredictor:
        matrix, user_groups = histories.matrix, None
        item_biases = self.item_biases if self.method == "regularized" else None
        sums, _ = matrix.compute_moments(np.array(self.mean), item_biases, histories.n_threads)
        biases = _shrink_means(sums, matrix.counts, self.user_regularization)
        if self.groups is not None and self.user_groups is not None:
            codes = histories.attribute_codes[self.groups.key]
            is_unchanged = codes == histories.training_attribute_codes[self.groups.key]
            fitted_groups = self.user_groups[histories.training_codes]  # includes unlabeled groups
            user_groups = np.where(is_unchanged, fitted_groups, self.groups.get_rows(codes))
        return replace(self, user_biases=biases * (self.method != "none"), user_groups=user_groups)

    def select_ids(self, users: Int32Array, items: Int32Array | None) -> BiasPredictor:
        groups = None if self.user_groups is None else self.user_groups[users]
        item_biases = self.item_biases if items is None else self.item_biases[items]
        return replace(
            self, user_biases=self.user_biases[users], item_biases=item_biases, user_groups=groups
        )

    def select_top_items(self, query: RankingQuery) -> TopItems:
        if self.groups is not None:
            return super().select_top_items(query)
        users, n, allowed, excluded, n_threads, denied = query
        user_factors = np.empty((len(self.user_biases), 0), np.float32)
        item_factors = np.empty((len(allowed), 0), np.float32)
        biases = np.where(allowed, self.item_biases, -np.inf).astype(np.float32)
        items, scores = select_top_items(
            user_factors, users, item_factors, biases, excluded, n, n_threads, denied
        )
        exact = self.item_biases[items] + (self.mean + self.user_biases[users, None])
        # Biases that tie in float32 may differ in float64, and the scores must not increase.
        descending = np.minimum.accumulate(exact.astype(np.float32), axis=1)
        return items, np.where(items >= 0, descending, scores)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        check_number("mean", self.mean)
        check_choice("method", self.method, METHODS)
        check_number("user_regularization", self.user_regularization, 0)
        check_array("user_biases", self.user_biases, np.float64, n_users)
        check_array("item_biases", self.item_biases, np.float64, n_items)
        if self.groups is not None:
            n_groups = max(len(self.groups.biases), len(self.groups.labels) + 1)
            check_array("groups.biases", self.groups.biases, np.float32, n_groups, n_items)
            check_codes("user_groups", np.asarray(self.user_groups), n_users, 0, n_groups)


def fit_biases(
    training: TrainingSet[Any],
    method: str = "regularized",
    group_by: str | None = None,
    user_penalty: float | None = None,
    item_penalty: float | None = None,
) -> BiasPredictor:
    """Fit the baseline by one of `METHODS`. A penalty of None is estimated from the data."""
    matrix, mean, n_threads = training.matrix, training.mean, training.n_threads
    if check_choice("baseline", method, METHODS) == "regularized":
        biases = fit_biases_by_als(matrix, mean, user_penalty, item_penalty, _ALS_ROUNDS, n_threads)
    elif method == "means":
        sums = BiasSums(matrix, mean, n_threads)
        by_user, by_item = map(_shrink_means, sums.totals, sums.counts, (0, 0), strict=True)
        biases = BiasPredictor(mean, by_user, by_item, method)
    else:
        biases = BiasPredictor(mean, np.zeros(matrix.shape[0]), np.zeros(matrix.n_columns), method)
    return biases if group_by is None else _fit_group_biases(biases, training, group_by)


def fit_biases_by_als(
    by_user: Matrix,
    mean: float,
    user_penalty: float | None,
    item_penalty: float | None,
    n_rounds: int,
    n_threads: int | None,
) -> BiasPredictor:
    """Run alternating least squares, items first. A penalty of None is estimated between rounds."""
    requested, matrix = (user_penalty, item_penalty), BiasSums(by_user, mean, n_threads)
    penalties = [_INITIAL_PENALTY if penalty is None else penalty for penalty in requested]
    counts, totals = matrix.counts, matrix.totals
    scales = [_shrink_means(1.0, *side) for side in zip(counts, penalties, strict=True)]
    biases, sums = [np.zeros(len(side)) for side in counts], list(totals)
    for index, round_count in enumerate([1] * n_rounds if None in requested else [n_rounds]):
        item_sums, user_biases = sums[1], biases[0]
        biases, sums = matrix.refit_biases(item_sums, scales, round_count)
        for side, side_sums, other_biases in (1, item_sums, user_biases), (0, sums[0], biases[1]):
            if requested[side] is None and 0 < index < n_rounds - 1:
                explained = _sum_explained_squares(other_biases, totals[1 - side], counts[1 - side])
                squares = matrix.squares - explained
                penalties[side] = _update_penalty(squares, side_sums, counts[side], penalties[side])
                scales[side] = _shrink_means(1.0, counts[side], penalties[side])
    return BiasPredictor(mean, biases[0], biases[1], "regularized", penalties[0])


def _shrink_means(sums: np.ndarray | float, counts: np.ndarray, penalty: float) -> np.ndarray:
    return np.asarray(sums / (np.maximum(counts, 1) + penalty))


def _sum_explained_squares(biases: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.float64:
    """Return the decrease in the sum of squares when `biases` are subtracted from the rows."""
    return cast(np.float64, (biases * (2 * sums - counts * biases)).sum())


def _update_penalty(squares: float, sums: np.ndarray, counts: np.ndarray, penalty: float) -> float:
    """Take one step of MacKay's fixed-point iteration toward noise variance / bias variance."""
    biases = _shrink_means(sums, counts, penalty)
    dof = (counts / (counts + penalty)).sum()
    noise = (squares - _sum_explained_squares(biases, sums, counts)) / (counts.sum() - dof)
    variance = np.square(biases).sum() / dof
    return float(np.clip(noise / variance, *_PENALTY_RANGE)) if variance > 0 else penalty


def _fit_group_biases(
    base: BiasPredictor, training: TrainingSet[Any], column: str
) -> BiasPredictor:
    values, matrix = training.get_attribute("user", column), training.sharded
    labels, sizes = np.unique(values[is_present(values) & (matrix.counts > 0)], return_counts=True)
    is_small = sizes < MIN_USERS_PER_LABEL
    labels = labels[np.argsort(is_small, kind="stable")]
    shape = len(labels) + 1, matrix.n_columns
    purpose = f"Item biases for the {len(labels):,} values of {column!r}"
    require_memory(32 * shape[0] * shape[1], purpose, "group by an attribute with fewer values")
    groups = GroupBiases(column, labels, np.zeros(shape, np.float32))
    user_groups = groups.get_rows(groups.encode(values))
    is_regularized = base.method == "regularized"
    offsets = base.mean + base.user_biases * is_regularized
    by_user = matrix.split_rows(user_groups), matrix.split_rows(offsets)
    sums, counts = matrix.blocks.map(_sum_cells, *by_user, base.item_biases, shape).compute_sum()
    groups.biases[:-1] = _shrink_means(sums, counts, _GROUP_PENALTY * is_regularized)[:-1]
    groups = replace(groups, labels=labels[: np.count_nonzero(~is_small)].copy())
    return replace(base, groups=groups, user_groups=user_groups)


def _sum_cells(
    ratings: Csr, groups: np.ndarray, user_offsets: np.ndarray, item_biases: np.ndarray,
    shape: tuple[int, int],
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """Return the sum and the count of the residuals of each (user group, item)."""
    cells = np.repeat(groups.astype(np.int64), ratings.counts) * shape[1] + ratings.indices
    residuals = ratings.subtract_offsets(user_offsets, item_biases).values
    return tuple(
        np.bincount(cells, w, shape[0] * shape[1]).reshape(shape) for w in (residuals, None)
    )
