"""The `allow` and `deny` arguments as item codes, and the ranking of what they admit."""

from collections.abc import Mapping
from itertools import chain, compress
from typing import Any, NamedTuple, Self

import numpy as np

from fastrec.data import IdMap, is_single_id
from fastrec.data.ids import as_id_array
from fastrec.kernels.sparse.csr import Csr
from fastrec.kernels.sparse.repeats import build_pattern
from fastrec.models._core.predictor import Predictor
from fastrec.models._core.ranking import RankingQuery, TopItems
from fastrec.models._core.state import ModelState
from fastrec.utils.typing import BoolArray, Id, IdArray, Ids

# The same items for all requested ids, or items by requested id.
type ItemFilter = Id | Ids | Mapping[int, Id | Ids] | Mapping[str, Id | Ids] | None


_SIZED_TYPES = {list, tuple, set, np.ndarray}


class Filters(NamedTuple):
    """`admitted` applies to all rows. A row that `is_restricted` admits only its `candidates`."""

    admitted: BoolArray
    candidates: Csr | None
    is_restricted: BoolArray
    denied: Csr | None

    @classmethod
    def from_ids(
        cls,
        state: ModelState,
        keys: IdArray,
        role: str,
        allow: ItemFilter,
        deny: ItemFilter,
        n_threads: int | None = 1,
    ) -> Self:
        admitted = np.full(len(state.item_counts), allow is None or isinstance(allow, Mapping))
        candidates, denied, is_restricted = None, None, np.zeros(len(keys), bool)
        if isinstance(allow, Mapping):
            candidates, is_restricted = _encode_mapping(state, keys, role, allow, n_threads)
        elif allow is not None:
            admitted[state.get_item_codes(as_id_array(allow, "item"))] = True
        if isinstance(deny, Mapping):
            denied, _ = _encode_mapping(state, keys, role, deny, n_threads)
        elif deny is not None:
            admitted[state.get_item_codes(as_id_array(deny, "item"))] = False
        admitted[-1] = False
        return cls(admitted, candidates, is_restricted, denied)

    def flag_admitted(self, rows: np.ndarray) -> BoolArray:
        """Return a mask of shape (len(rows), n_items)."""
        mask = np.repeat(~self.is_restricted[rows, None], len(self.admitted), axis=1)
        for matrix, value in (self.candidates, True), (self.denied, False):
            if matrix is not None:
                mask[(taken := matrix.take_rows(rows)).expand_row_indices(), taken.indices] = value
        return np.asarray(mask & self.admitted)


def _encode_mapping(
    state: ModelState,
    keys: IdArray,
    role: str,
    mapping: Mapping[int, Id | Ids] | Mapping[str, Id | Ids],
    n_threads: int | None,
) -> tuple[Csr, BoolArray]:
    """Return a row of item codes for each of `keys`, and whether the mapping has that key."""
    lookup: Mapping[Any, Any] = mapping
    if mapping:  # raises for keys of the wrong type, which would silently match nothing
        IdMap(keys[:1]).get_codes([next(iter(mapping))], role)
    found = list(map(lookup.get, keys.tolist()))
    lists: list[Any] = [
        items if type(items) in _SIZED_TYPES else _as_sized(items) for items in found
    ]
    counts = np.fromiter(map(len, lists), np.int64, len(lists))
    arrays = list(compress(lists, counts.tolist()))
    is_array = set(map(type, arrays)) == {np.ndarray} and len({a.dtype for a in arrays}) == 1
    ids = np.concatenate(arrays) if is_array else list(chain.from_iterable(arrays))
    matrix = build_pattern(counts, state.get_item_codes(ids), len(state.item_counts), n_threads)
    return matrix, np.array([items is not None for items in found], bool)


def _as_sized(items: Any) -> Any:
    return () if items is None else (items,) if is_single_id(items) else list(items)


def rank_in_tiers(
    predictor: Predictor, query: RankingQuery, fallback: BoolArray, candidates: Csr | None
) -> TopItems:
    """Rank the allowed items, and fill short lists from the items in the mask `fallback`."""

    def rank_rows(query: RankingQuery, candidates: Csr | None) -> TopItems:
        if candidates is None:
            return predictor.select_top_items(query)
        return predictor.select_top_candidates(query, candidates)

    items, scores = rank_rows(query, candidates)
    if query.n and len(short := np.flatnonzero(items[:, -1] < 0)) and fallback.any():
        query = query.take_rows(short)._replace(allowed=fallback)
        extra_items, extra_scores = rank_rows(query, candidates and candidates.take_rows(short))
        merged_items = np.hstack([items[short], extra_items])
        order = np.argsort(merged_items < 0, kind="stable")[:, : query.n]
        items[short] = np.take_along_axis(merged_items, order, 1)
        scores[short] = np.take_along_axis(np.hstack([scores[short], extra_scores]), order, 1)
    return items, scores
