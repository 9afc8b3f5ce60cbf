"""The ranked lists that every fitted model gives: recommendations, similar items and users."""

from collections.abc import Mapping
from typing import overload
from weakref import WeakKeyDictionary

import numpy as np

from fastrec.data import is_single_id
from fastrec.data.arrays import as_floats
from fastrec.data.ids import as_id_array
from fastrec.data.scale import check_near_scale
from fastrec.errors import InputTypeError, InputValueError
from fastrec.kernels.ranking.top_products import allocate_lists
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.default_similarity import compute_default_similarities
from fastrec.models._core.filters import Filters, ItemFilter, rank_in_tiers
from fastrec.models._core.histories import collect_rows, fold_in_visitor, warn_of_skipped_rows
from fastrec.models._core.predictor import Predictor
from fastrec.models._core.ranking import BlockScorer, RankingQuery, TopItems, select_top_in_blocks
from fastrec.models._core.results import MultipleLists, RankedLists, SingleList
from fastrec.models._core.serving import ServingMixin
from fastrec.models._core.state import ModelState
from fastrec.utils.typing import BoolArray, Column, Float32Array, Id, Ids, Int32Array
from fastrec.utils.validation import as_finite_floats, check_bool, check_integer, check_shape

_EXCLUSION_PURPOSE = "to exclude rated items; pass exclude_rated=False (--include-rated)"
_by_item: WeakKeyDictionary[ModelState, Csr] = WeakKeyDictionary()


class ListingMixin[P: Predictor](ServingMixin[P]):
    def overrates_rare_items(self) -> bool:
        """Return whether an item with one or two high ratings can score above all others."""
        return False

    def lists_new_items(self) -> bool:
        """Return whether an item with attributes and no history is ranked like any other."""
        return False

    @overload
    def recommend(  # type: ignore[overload-overlap]
        self, users: Id, n: int = 10, exclude_rated: bool = True,
        allow: ItemFilter = None, deny: ItemFilter = None, min_ratings: int | None = None,
    ) -> SingleList: ...  # fmt: skip
    @overload
    def recommend(
        self, users: Ids, n: int = 10, exclude_rated: bool = True,
        allow: ItemFilter = None, deny: ItemFilter = None, min_ratings: int | None = None,
    ) -> MultipleLists: ...  # fmt: skip
    def recommend(
        self, users: Id | Ids, n: int = 10, exclude_rated: bool = True,
        allow: ItemFilter = None, deny: ItemFilter = None, min_ratings: int | None = None,
    ) -> RankedLists:  # fmt: skip
        """Rank items for each user by unclipped score. Ties follow the order of `item_ids_`.

        Parameters
        ----------
        users : id or array-like of shape (n_users,)
            An unknown user gets a non-personalized list.
        n : int
            The maximum length of a list.
        exclude_rated : bool
            Whether to omit the items that the user has rated.
        allow, deny : id, collection of ids, or mapping from user to those, optional
            The only items to consider, and the items to omit. Unknown ids are ignored, and a user
            who is not in a mapping is not filtered by it.
        min_ratings : int, optional
            Items with fewer training ratings are omitted. By default an item needs one rating,
            unless it is in `allow` or the model `lists_new_items`, and a model that
            `overrates_rare_items` ranks items with fewer than ten ratings last.

        Returns
        -------
        RankedLists
            The item ids and their float32 scores.

        Raises
        ------
        InputError
            If the model is not fitted, an argument is invalid, or `exclude_rated` needs ratings
            that were not saved.
        """
        state, keys, is_single = self._fitted, as_id_array(users, "user"), is_single_id(users)
        filters = Filters.from_ids(state, keys, "user", allow, deny, self.n_threads)
        n = min(check_integer("n", n), len(state.item_counts))
        check_bool("exclude_rated", exclude_rated)
        items, scores = allocate_lists(len(keys), n)
        for is_restricted in (False, True) if filters.candidates else (False,):
            if not len(rows := np.flatnonzero(filters.is_restricted == is_restricted)):
                continue
            is_chosen = is_restricted or not (allow is None or filters.candidates)
            preferred, fallback = self._split_tiers(filters.admitted, is_chosen, min_ratings)
            for segment, positions, codes in state.find_users(keys[rows]):
                selected = rows[positions]
                excluded = segment.get_ratings(_EXCLUSION_PURPOSE, codes) if exclude_rated else None
                denied = filters.denied and filters.denied.take_rows(selected)
                query = RankingQuery(codes, n, preferred, excluded, self.n_threads, denied)
                candidates = (
                    filters.candidates.take_rows(selected)
                    if filters.candidates and is_restricted
                    else None
                )
                items[selected], scores[selected] = rank_in_tiers(
                    segment.predictor, query, fallback, candidates
                )
        keys = keys if len(keys) else state.segments[0].ids.ids[:0]  # keeps the id type
        return RankedLists("user", keys, state.item_ids.ids, items, scores, is_single)

    def _split_tiers(
        self, admitted: BoolArray, is_chosen: bool, min_ratings: int | None
    ) -> tuple[BoolArray, BoolArray]:
        """Return masks of the items to rank first, and of those to rank after them."""
        state = self._fitted
        if min_ratings is not None:
            is_frequent = state.item_counts >= check_integer("min_ratings", min_ratings)
            return admitted & is_frequent, np.zeros_like(admitted)
        threshold = int(not self.lists_new_items())
        threshold = state.min_reliable_count if self.overrates_rare_items() else threshold
        is_frequent = state.item_counts >= threshold
        fallback = admitted & ~is_frequent
        return admitted & is_frequent, fallback if is_chosen else fallback & (state.item_counts > 0)

    def recommend_from_history(
        self, items: Id | Ids, values: Column[float] | None = None, n: int = 10,
        allow: Id | Ids | None = None, deny: Id | Ids | None = None, min_ratings: int | None = None,
    ) -> SingleList:  # fmt: skip
        """Rank items for a visitor or a basket, as `fold_in` and `recommend` would for a new user.

        Parameters
        ----------
        items : id or array-like of shape (n_rows,)
            The history, the latest last. Its items are not listed. Unknown ones are skipped with a
            warning.
        values : array-like of shape (n_rows,), optional
            The ratings or the weights. By default the top of the rating scale, or 1.
        n, allow, deny, min_ratings
            As in `recommend`, but with no mapping.

        Returns
        -------
        RankedLists

        Raises
        ------
        InputError
            If the model is not fitted, or an argument is invalid.
        """
        state, keys = self._fitted, np.array([-1])
        if isinstance(allow, Mapping) or isinstance(deny, Mapping):
            raise InputTypeError("allow and deny must be item ids here, not a mapping")
        codes, scale = state.get_item_codes(as_id_array(items, "item")), state.rating_scale
        floats = np.full(len(codes), scale[1] if scale else 1, np.float32)
        if values is not None:
            floats = as_finite_floats("values", as_floats(values, "values"))
            check_shape("values", floats.shape, len(codes))
            if scale and len(floats):
                check_near_scale(floats, scale)
            elif (floats <= 0).any():
                raise InputValueError(f"values must be positive weights, but has {floats.min():g}")
        is_known = codes < len(state.item_ids)
        warn_of_skipped_rows(
            len(codes) - int(np.count_nonzero(is_known)), len(codes), "history event"
        )
        predictor, history = fold_in_visitor(
            state, codes[is_known], floats[is_known], self.n_threads
        )
        admitted = Filters.from_ids(state, keys, "user", allow, deny).admitted
        preferred, fallback = self._split_tiers(admitted, allow is not None, min_ratings)
        n = min(check_integer("n", n), len(admitted))
        query = RankingQuery(np.zeros(1, np.int32), n, preferred, history, self.n_threads)
        lists = rank_in_tiers(predictor, query, fallback, None)
        return RankedLists("user", keys, state.item_ids.ids, *lists, True)

    @overload
    def similar_items(  # type: ignore[overload-overlap]
        self,
        items: Id,
        n: int = 10,
        min_ratings: int | None = None,
        allow: ItemFilter = None,
        deny: ItemFilter = None,
    ) -> SingleList: ...
    @overload
    def similar_items(
        self,
        items: Ids,
        n: int = 10,
        min_ratings: int | None = None,
        allow: ItemFilter = None,
        deny: ItemFilter = None,
    ) -> MultipleLists: ...
    def similar_items(
        self,
        items: Id | Ids,
        n: int = 10,
        min_ratings: int | None = None,
        allow: ItemFilter = None,
        deny: ItemFilter = None,
    ) -> RankedLists:
        """Rank the other items by similarity to each item. Only positive similarities are listed.

        A model that defines no similarity uses the shrunk Pearson correlation of the baseline's
        residuals, or if it predicts no ratings, the cosine of who used each item.

        Parameters
        ----------
        items : id or array-like of shape (n_items,)
            An unknown item gets an empty list.
        n : int
            The maximum length of a list.
        min_ratings : int, optional
            Items with fewer training ratings are omitted. By default 1, or 0 if `allow` is given.
        allow, deny : optional
            As in `recommend`. A mapping's keys are among `items`.

        Returns
        -------
        RankedLists
            The item ids and their float32 similarities.

        Raises
        ------
        InputError
            If the model is not fitted, an argument is invalid, or the similarity needs ratings
            that were not saved.
        """
        state, keys, n_threads = self._fitted, as_id_array(items, "item"), self.n_threads
        filters, codes = (
            Filters.from_ids(state, keys, "item", allow, deny),
            state.get_item_codes(keys),
        )
        threshold = (
            int(allow is None) if min_ratings is None else check_integer("min_ratings", min_ratings)
        )
        is_frequent = state.item_counts >= threshold

        def compute_scores(rows: Int32Array) -> Float32Array:
            block = self._predictor.compute_similarities(codes[rows], n_threads)
            if block is None:
                ratings = state.segments[0].get_ratings("for this model's similar_items")
                block = compute_default_similarities(
                    ratings, self.predicts_ratings_, codes[rows], n_threads
                )
            return _mask_similarities(block, codes[rows], filters.flag_admitted(rows) & is_frequent)

        lists = _select_similar(codes, n, len(is_frequent), compute_scores, n_threads)
        return RankedLists("query", keys, state.item_ids.ids, *lists, is_single_id(items))

    @overload
    def similar_users(self, users: Id, n: int = 10) -> SingleList: ...  # type: ignore[overload-overlap]
    @overload
    def similar_users(self, users: Ids, n: int = 10) -> MultipleLists: ...
    def similar_users(self, users: Id | Ids, n: int = 10) -> RankedLists:
        """Rank the other users, folded-in ones too, by the similarity of their histories.

        It is the shrunk Pearson correlation of the baseline's residuals, or for a model that
        predicts no ratings, the cosine of what they used. Only positive similarities are listed.

        Parameters
        ----------
        users : id or array-like of shape (n_users,)
            An unknown user gets an empty list.
        n : int
            The maximum length of a list.

        Returns
        -------
        RankedLists
            Its `items` are user ids.

        Raises
        ------
        InputError
            If the model is not fitted or was saved without history, or an argument is invalid.
        """
        state, keys, n_threads = self._fitted, as_id_array(users, "user"), self.n_threads
        if state not in _by_item:
            _by_item[state] = collect_rows(
                state, state.user_ids, "for similar_users"
            ).matrix.transpose(n_threads)
        matrix = _by_item[state]
        codes = state.user_ids.get_codes(keys, "user") % np.int32(matrix.n_columns)

        def compute_scores(rows: Int32Array) -> Float32Array:
            block = compute_default_similarities(
                matrix, self.predicts_ratings_, codes[rows], n_threads
            )
            return _mask_similarities(block, codes[rows], True)

        lists = _select_similar(codes, n, matrix.n_columns, compute_scores, n_threads)
        return RankedLists("query", keys, state.user_ids.ids, *lists, is_single_id(users), "user")


def _mask_similarities(
    block: np.ndarray, codes: Int32Array, is_admitted: BoolArray | bool
) -> Float32Array:
    """Exclude each id itself and nonpositive values. The last code, of unknown ids, has none."""
    block[np.arange(len(codes)), codes] = 0
    is_known = codes < block.shape[1] - 1
    return np.where((block > 0) & is_admitted & is_known[:, None], block, np.float32(-np.inf))


def _select_similar(
    codes: Int32Array, n: int, width: int, compute_scores: BlockScorer, n_threads: int | None
) -> TopItems:
    rows = np.arange(len(codes), dtype=np.int32)
    return select_top_in_blocks(rows, check_integer("n", n), width, compute_scores, n_threads)
