"""Scores and similarities of items that have attributes and little or no history."""

from functools import cached_property

import numpy as np

from fastrec.errors import InputValueError
from fastrec.kernels.dense import PackedRows
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.schema import CachingRecord, define_record
from fastrec.models._core.training import Columns
from fastrec.models.factorization.bayesian.algebra import compute_gram
from fastrec.models.factorization.bayesian.encoding import EncodedAttributes
from fastrec.parallel.blas import limit_blas_threads
from fastrec.utils.typing import Float32Array, Int32Array
from fastrec.utils.validation import check_array

_MIN_ITEMS_PER_LABEL = 2
_PENALTY = 3.0
_FULL_COUNT = 10
_UNUSED_SIMILARITY = 0.1  # of an item with no rows, as the neighbor of an established one


@define_record("item_content")
class ItemContent(CachingRecord):
    """Each user's scores of the used items are regressed on attributes, to score the rare items.

    `weights` has each item's share of that score: 1 with no rows, and 0 from `_FULL_COUNT` on.
    """

    attributes: EncodedAttributes
    weights: Float32Array

    @classmethod
    def fit(cls, columns: Columns, counts: np.ndarray) -> ItemContent | None:
        attributes = EncodedAttributes.fit(columns, np.arange(len(counts)), _MIN_ITEMS_PER_LABEL)
        return cls(attributes, _compute_weights(counts)) if attributes.encodings else None

    def update(self, items: Int32Array, columns: Columns, counts: np.ndarray) -> ItemContent:
        attributes = self.attributes.add_labels(columns, _MIN_ITEMS_PER_LABEL)
        return ItemContent(attributes.take_rows(items, columns), _compute_weights(counts))

    @cached_property
    def _features(self) -> Float32Array:
        return self.attributes.build_features(len(self.weights))

    @cached_property
    def _regression(self) -> tuple[PackedRows, PackedRows]:
        """The map from all scores to the features' coefficients, and from those to added scores."""
        known = self._features * (self.weights < 1)[:, None]
        known[-1], penalties = 0, np.r_[1e-3, np.full(known.shape[1] - 1, _PENALTY)]
        with limit_blas_threads():
            projection = np.linalg.solve(compute_gram(known) + np.diag(penalties), known.T)
        return PackedRows(projection), PackedRows(self._features * self.weights[:, None])

    @cached_property
    def _directions(self) -> PackedRows:
        features = self._features[:, 1:]
        return PackedRows(features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-30))

    def add_scores(self, scores: np.ndarray, n_threads: int | None) -> None:
        to_coefficients, to_scores = self._regression
        scores += to_scores.multiply(to_coefficients.multiply(scores, n_threads), n_threads)

    def compute_terms(self, scores: np.ndarray, item: int) -> dict[str, float]:
        """Decompose by attribute what `add_scores` adds for `item` to one user's `scores`."""
        coefficients = self._regression[0].multiply(scores, 1)[0]
        products, encodings = (
            coefficients * self._features[item] * self.weights[item],
            self.attributes.encodings,
        )
        names = ["any item", *(f"attribute {encoding.column!r}" for encoding in encodings)]
        starts = np.cumsum([0, 1, *(encoding.width for encoding in encodings)])[:-1]
        return dict(zip(names, np.add.reduceat(products, starts).tolist(), strict=True))

    def select_unused(self, histories: Csr) -> Csr:
        """Return the histories that have only items with no rows, which no member can score."""
        is_unused = histories.sum_by_row(self.weights < 1) == 0
        return histories.filter_entries(np.repeat(is_unused, histories.counts))

    def score_by_attributes(self, items: np.ndarray, popularity: np.ndarray) -> np.ndarray:
        """Return a row of scores for each of `items`, which favors popular items like it."""
        return np.asarray(
            self._compute_cosines(items, 1) ** 4 * np.sqrt(popularity / popularity.max())
        )

    def _compute_cosines(self, items: np.ndarray, n_threads: int | None) -> np.ndarray:
        return np.asarray(
            self._directions.multiply(self._directions.take_rows(items), n_threads).clip(0)
        )

    def blend_similarities(
        self,
        similarities: np.ndarray,
        items: Int32Array,
        popularity: Float32Array,
        n_threads: int | None,
    ) -> Float32Array:
        """Mix in the cosine of the attributes. Among nearly equal items, popular ones lead."""
        cosines = self._compute_cosines(items, n_threads) * (
            0.99 + 0.01 * popularity / popularity.max()
        )
        weights = np.maximum(self.weights[items, None], _UNUSED_SIMILARITY * (self.weights == 1))
        return np.asarray(similarities + weights * (cosines - similarities), np.float32)

    def check_arrays(self, n_items: int) -> None:
        if not self.attributes.encodings:
            raise InputValueError("item_content has no encoding")
        check_array("weights", self.weights, np.float32, n_items)
        self.attributes.check_arrays(n_items)


def _compute_weights(counts: np.ndarray) -> Float32Array:
    weights = (1 - counts / _FULL_COUNT).clip(0).astype(np.float32)
    weights[-1] = 0  # unknown items
    return np.asarray(weights)
