"""A fitted model's ids, histories and predictors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastrec.data import IdMap
from fastrec.errors import InputValueError
from fastrec.kernels.sparse.csr import Csr, build_empty_csr
from fastrec.models._core.predictor import Predictor
from fastrec.models._core.schema import define_record
from fastrec.models._core.user_attributes import AttributeCodes
from fastrec.utils.typing import Id, Ids, Int32Array, Int64Array
from fastrec.utils.validation import check_array, check_number

_MIN_RELIABLE_COUNT = 10


@define_record("user_segment")
class UserSegment:
    """Users that one fit or fold-in added, with their ratings and their predictor."""

    ids: IdMap
    ratings: Csr | None  # None in a model saved with include_history=False
    rating_counts: Int64Array
    attribute_codes: AttributeCodes
    predictor: Predictor
    times: Int64Array | None = None  # of `ratings`, if the model uses them

    def get_ratings(self, purpose: str, users: np.ndarray | slice = slice(None)) -> Csr:
        """Return the ratings. Raise if the file omitted any rating of the codes `users`."""
        if self.ratings is not None:
            return self.ratings
        if self.rating_counts[users].any():
            raise InputValueError(
                "The model was saved with include_history=False (--no-history) or fitted on "
                f"partitioned data, so it lacks the training ratings that are needed {purpose}"
            )
        return build_empty_csr((len(self.rating_counts), 0))


@define_record("model_state")
class ModelState:
    """The first segment holds the training users, and each fold-in appends one.

    A user's latest segment takes precedence, so the cost of a fold-in depends only on its users.
    """

    segments: tuple[UserSegment, ...]
    item_ids: IdMap
    item_counts: Int64Array
    rating_scale: tuple[float, float] | None  # None for interactions, whose weights add up
    has_declared_scale: bool  # if not, `rating_scale` is the range of the training ratings
    n_skipped: int = 0

    def get_item_codes(self, items: Id | Ids) -> Int32Array:
        codes = self.item_ids.get_codes(items, "item")
        return np.where(codes < 0, np.int32(len(self.item_ids)), codes)

    def get_item_code(self, item: Id | Ids) -> int:
        return self.item_ids.get_code(item, "item") % len(self.item_counts)

    @cached_property
    def min_reliable_count(self) -> int:
        """The rating count below which an item ranks last; lower if all items have few."""
        weighted_mean = np.average(self.item_counts, weights=self.item_counts)
        return int(np.clip(weighted_mean / 3, 1, _MIN_RELIABLE_COUNT))

    @property
    def has_history(self) -> bool:
        return any(segment.ratings is not None for segment in self.segments)

    def drop_history(self) -> ModelState:
        segments = (
            replace(segment, ratings=None, times=None, predictor=segment.predictor.drop_history())
            for segment in self.segments
        )
        return replace(self, segments=tuple(segments))

    def find_user(self, user: Id | Ids) -> tuple[UserSegment, int]:
        for segment in reversed(self.segments):
            if (code := segment.ids.get_code(user)) >= 0:
                return segment, code
        return segment, len(segment.ids)

    def find_users(
        self, users: Id | Ids
    ) -> Iterator[tuple[UserSegment, slice | np.ndarray, Int32Array]]:
        """Yield (segment, positions in `users`, codes). Unknown users map to the first segment."""
        first = self.segments[0]
        is_unmatched = None
        for segment in self.segments[:0:-1]:
            codes = segment.ids.get_codes(users)
            is_unmatched = np.ones(len(codes), bool) if is_unmatched is None else is_unmatched
            if len(positions := np.flatnonzero(is_unmatched & (codes >= 0))):
                is_unmatched[positions] = False
                yield segment, positions, codes[positions]
        codes = first.ids.get_codes(users)
        remaining = slice(None) if is_unmatched is None else np.flatnonzero(is_unmatched)
        yield first, remaining, np.where(codes < 0, np.int32(len(first.ids)), codes)[remaining]

    @cached_property
    def user_ids(self) -> IdMap:
        """The training users, and then the folded-in ones."""
        ids = self.segments[0].ids
        for segment in self.segments[1:]:
            ids = ids.extend_ids(segment.ids.ids)
        return ids

    def check_arrays(self) -> None:
        n_items = _check_ids(self.item_ids) + 1
        check_array("item_counts", self.item_counts, np.int64, n_items)
        low, high = (0, 0) if self.rating_scale is None else self.rating_scale
        check_number("rating_scale[1]", high, check_number("rating_scale[0]", low))
        for segment in (self.segments[0], *self.segments[1:]):
            n_users = _check_ids(segment.ids) + 1
            check_array("rating_counts", segment.rating_counts, np.int64, n_users)
            if segment.ratings is not None:
                segment.ratings.check(n_users, n_items)
            if segment.times is not None:
                check_array("times", segment.times, np.int64, segment.get_ratings("for times").nnz)
            segment.predictor.check_arrays(n_users, n_items)
            used_keys = (encoder.key for encoder in segment.predictor.get_user_encoders())
            for key in (*self.segments[0].attribute_codes, *used_keys):
                check_array("attribute_codes", segment.attribute_codes[key], np.int64, n_users)


def _check_ids(ids: IdMap) -> int:
    check_array("ids", ids.ids, object if ids.id_type is str else np.int64, None)
    distinct = set(ids.ids.tolist())
    if len(distinct) < len(ids) or None in distinct:
        raise InputValueError("ids contains a duplicate or a missing value")
    return len(ids)
