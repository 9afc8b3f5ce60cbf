"""The interface of a fitted model on integer codes. `Model` maps ids to codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastrec.kernels.ranking.linear import rank_entries
from fastrec.kernels.sparse.csr import Csr, build_empty_csr
from fastrec.models._core.ranking import RankingQuery, TopItems, select_top_in_blocks
from fastrec.models._core.user_attributes import AttributeCodes, AttributeEncoder
from fastrec.utils.typing import Float32Array, Int32Array, Int64Array


class Query(NamedTuple):
    """(user, item) pairs, as valid codes."""

    users: Int32Array
    items: Int32Array
    times: Int64Array | None = None
    n_threads: int | None = None


class Histories(NamedTuple):
    """Users to fold in, followed by an empty row. `training_codes` is -1 for a new user.

    `training_matrix` holds the same users' training ratings, a subset of the pairs of `matrix`.
    """

    matrix: Csr
    attribute_codes: AttributeCodes
    training_codes: Int32Array
    training_matrix: Csr
    training_attribute_codes: AttributeCodes
    times: Int64Array | None  # of the entries of `matrix`, if the predictor stores times
    n_threads: int | None
    is_for_lists: bool = False  # if so, the result need not support anything else

    @classmethod
    def of_new_users(
        cls, matrix: Csr, n_threads: int | None, keys: Iterable[str] = ()
    ) -> Histories:
        """Return users with no training rating, no time, and no value of the attributes `keys`."""
        codes = {key: np.zeros(matrix.shape[0], np.int64) for key in keys}
        unknown, empty = np.full(matrix.shape[0], -1, np.int32), build_empty_csr(matrix.shape)
        return cls(matrix, codes, unknown, empty, codes, None, n_threads)


class IdFormatter(NamedTuple):
    """Functions from a training code to the `repr` of its id."""

    format_user: Callable[[int], str]
    format_item: Callable[[int], str]


class Terms(NamedTuple):
    """The additive terms of one score, by name, and the scale on which they add."""

    values: dict[str, float]
    scale: str = "rating"


class Predictor(ABC):
    """An immutable dataclass. Its last user code and last item code represent all unknown ids."""

    @abstractmethod
    def score(self, query: Query) -> Float32Array:
        """Return the unclipped rating of each pair."""

    @abstractmethod
    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        """Decompose the score of a single pair."""

    @abstractmethod
    def fold_in(self, histories: Histories) -> Predictor:
        """Return a predictor for only these users, which shares this one's item arrays."""

    @abstractmethod
    def check_arrays(self, n_users: int, n_items: int) -> None:
        """Raise unless every array has the dtype, shape and index range that kernels assume."""

    @property
    def contains_ratings(self) -> bool:
        """Whether the training ratings can be recovered from the fields."""
        return True

    def drop_history(self) -> Predictor:
        """Return a predictor without the users' histories. Requires `not contains_ratings`."""
        return self

    def select_ids(self, users: Int32Array, items: Int32Array | None) -> Predictor:
        """Return a predictor whose codes stand for these codes of this one; None keeps the items.

        An item code keeps its index, or is -1 for a new item. Requires `not contains_ratings`.
        """
        raise NotImplementedError

    @property
    def uses_recency(self) -> bool:
        """Whether a new row without a time should count as its user's latest."""
        return False

    def get_user_encoders(self) -> Sequence[AttributeEncoder]:
        """Return the encoders of the user attributes that `fold_in` reads."""
        return ()

    def compute_similarities(self, items: Int32Array, n_threads: int | None) -> Float32Array | None:
        """Return a new row of item similarities per item, or None if the model defines none."""
        return None

    def compute_explained_score(self, query: Query) -> float:
        """Return the score of a single pair that `compute_terms` decomposes."""
        return self.score(query).item()

    def compute_ranking_keys(self, query: Query) -> np.ndarray:
        """Return the values by which `select_top_items` sorts."""
        return self.score(query)

    def convert_keys(self, items: Int64Array, keys: Float32Array) -> TopItems:
        """Replace the ranking keys of lists by their scores."""
        return items, keys

    def select_top_items(self, query: RankingQuery) -> TopItems:
        """Rank by scoring every allowed pair. Subclasses override this with faster kernels."""
        return self.select_top_among(query, np.flatnonzero(query.allowed))

    def select_top_among(self, query: RankingQuery, items: np.ndarray) -> TopItems:
        """Rank by scoring the pairs with the ascending codes `items`, unless they are omitted."""
        codes, n_threads = np.append(items, -1).astype(np.int32), query.n_threads

        def compute_scores(rows: Int32Array) -> Float32Array:
            block = query.take_rows(rows)
            # By item, so that consecutive pairs share its parameters.
            pairs = np.nonzero(block.flag_admitted(items).T)[::-1]
            scores = np.full((len(rows), width), -np.inf, np.float32)
            pair_query = Query(block.users[pairs[0]], codes[pairs[1]], None, n_threads)
            scores[pairs] = self.compute_ranking_keys(pair_query)
            return scores

        rows, width = np.arange(len(query.users), dtype=np.int32), max(len(items), query.n, 1)
        columns, keys = select_top_in_blocks(rows, query.n, width, compute_scores, n_threads)
        return self.convert_keys(codes[columns].astype(np.int64), keys)

    def select_top_candidates(self, query: RankingQuery, candidates: Csr) -> TopItems:
        """Rank only the pairs of `candidates`, which has a row for each of the query's users."""
        rows, items = candidates.expand_row_indices(), candidates.indices
        users, mask = query.users[rows], query.allowed[items]
        for matrix, keys in (query.excluded, users), (query.denied, rows):
            if matrix is not None:
                mask &= ~matrix.flag_stored(keys, items, query.n_threads)
        scores = self.compute_ranking_keys(Query(users, items, None, query.n_threads))
        scores = np.where(mask, scores, -np.inf).astype(np.float32)
        return self.convert_keys(
            *rank_entries(candidates.replace_values(scores), query.n, query.n_threads)
        )
