"""Training ratings by code, with an extra row and an extra column for unknown ids."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastrec.data import Feedback, IdMap
from fastrec.data.attributes import Attributes, build_missing_column
from fastrec.data.partitioned import PartitionedFeedback
from fastrec.errors import ArgumentValueError, InputValueError
from fastrec.kernels.sharded.sparse import Matrix, ShardedCsr, as_sharded
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.predictor import Query
from fastrec.parallel.shards import LocalShards, Shards
from fastrec.utils.typing import Float32Array, Int64Array, RandomStateLike
from fastrec.utils.validation import build_unknown_name_error, check_number

type Columns = dict[str, np.ndarray]


class Holdout(NamedTuple):
    query: Query
    values: Float32Array


@dataclass(frozen=True, eq=False)
class TrainingSet[M: Matrix = Csr]:
    """The last row and the last column have no ratings, and any other may have none.

    A model that handles a user without ratings therefore handles an unknown user. A model that
    `fits_partitioned` may get a `ShardedCsr`, and reads `sharded` and `sharded_times`.
    """

    matrix: M
    scale: tuple[float, float]
    times: Int64Array | None = None
    user_attributes: Columns = field(default_factory=dict)
    item_attributes: Columns = field(default_factory=dict)
    n_threads: int | None = None
    is_explicit: bool = True  # if False, the values are weights, and `scale` is meaningless
    partitioned_times: Shards[Int64Array] | None = None

    @staticmethod
    def from_ratings(
        ratings: Feedback | PartitionedFeedback, uses_attributes: bool, uses_times: bool,
        n_threads: int | None,
    ) -> tuple[TrainingSet[Any], IdMap, IdMap]:  # fmt: skip
        """Also return the user and item ids. Ids with attributes but no ratings come last."""
        user_ids, item_ids = ratings.user_ids, ratings.item_ids
        if uses_attributes and ratings.user_attributes is not None:
            user_ids = user_ids.extend_ids(ratings.user_attributes.ids.ids)
        if uses_attributes and ratings.item_attributes is not None:
            item_ids = item_ids.extend_ids(ratings.item_attributes.ids.ids)
        shape = len(user_ids) + 1, len(item_ids) + 1
        matrix: Matrix
        if isinstance(ratings, Feedback):
            matrix, times = (
                ratings.matrix.pad_shape(shape),
                ratings.matrix_times if uses_times else None,
            )
            partitioned_times = None
        else:
            times, (matrix, partitioned_times) = None, ratings.build_matrix(shape, uses_times)
        scale = getattr(ratings, "rating_scale", None)
        training = TrainingSet(
            matrix,
            scale or (0, 0),
            times,
            align_attributes(ratings.user_attributes, user_ids),
            align_attributes(ratings.item_attributes, item_ids),
            n_threads,
            scale is not None,
            partitioned_times,
        )
        return training, user_ids, item_ids

    @cached_property
    def sharded(self) -> ShardedCsr:
        matrix = as_sharded(self.matrix, self.n_threads)
        return replace(matrix, column_counts=matrix.count_by_column())

    @property
    def sharded_times(self) -> Shards[Int64Array] | None:
        if self.times is None:
            return self.partitioned_times
        return LocalShards([self.times], self.n_threads)

    @cached_property
    def by_item(self: TrainingSet) -> Csr:
        return self.matrix.transpose(self.n_threads)

    @cached_property
    def mean(self) -> float:
        return self._compute_moments(0)[0]

    @cached_property
    def std(self) -> float:
        """The standard deviation, or 1 if all ratings are equal."""
        return math.sqrt(self._compute_moments(self.mean)[1]) or 1.0

    def _compute_moments(self, offset: float) -> list[float]:
        blocks = as_sharded(self.matrix, self.n_threads).blocks
        return [total / self.matrix.nnz for total in blocks.map(_sum_moments, offset).compute_sum()]

    def get_attribute(self, side: str, name: str) -> np.ndarray:
        """Return the column `name` of the "user" or the "item" attributes."""
        columns = self.user_attributes if side == "user" else self.item_attributes
        if not columns:
            raise InputValueError(
                f"The model needs the {side} attribute {name!r}, but the ratings have no {side} "
                f"attributes; add them with with_attributes({side}s=...), or --{side}-attributes"
            )
        if name not in columns:
            raise build_unknown_name_error(f"{side} attribute", name, columns)
        return columns[name]

    def split_holdout(
        self: TrainingSet, fraction: float, seed: RandomStateLike, max_size: int = 200_000
    ) -> tuple[TrainingSet, Holdout]:
        """Hold out a random `fraction` of the ratings, rounded down. Codes do not change."""
        if not 0 < check_number("validation_size", fraction) < 1:
            raise ArgumentValueError(f"validation_size must lie between 0 and 1, not {fraction}")
        matrix = self.matrix
        size = min(int(fraction * matrix.nnz), max_size)
        # A child stream, so that it cannot match a split that the caller drew from the same seed.
        rng = np.random.default_rng(seed).spawn(1)[0]
        entries = np.sort(rng.choice(matrix.nnz, size, replace=False))
        is_retained = np.ones(matrix.nnz, bool)
        is_retained[entries] = False
        users = (np.ravel(matrix.indptr).searchsorted(entries, "right") - 1).astype(np.int32)
        times = [None if self.times is None else self.times[key] for key in (is_retained, entries)]
        retained = replace(self, matrix=matrix.filter_entries(is_retained), times=times[0])
        query = Query(users, matrix.indices[entries], times[1], self.n_threads)
        return retained, Holdout(query, matrix.values[entries])


def align_attributes(attributes: Attributes | None, ids: IdMap) -> Columns:
    """Return each attribute by code, followed by a missing value for the unknown id."""
    columns = {} if attributes is None else attributes.align_columns(ids)
    return {
        name: np.concatenate([column, build_missing_column(1, column)])
        for name, column in columns.items()
    }


def _sum_moments(block: Csr, offset: float) -> tuple[float, ...]:
    return tuple(float(sums.sum()) for sums in block.compute_moments(np.array(offset)))
