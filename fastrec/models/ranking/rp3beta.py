"""The random-walk model."""

import numpy as np

from fastrec.kernels.neighbors.rp3beta import compute_walk_weights
from fastrec.kernels.ranking.linear import (
    gather_sparse_product,
    multiply_sparse,
    rank_sparse_products,
)
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.ranking import TopItems
from fastrec.models._core.schema import define_model, define_record
from fastrec.models._core.training import TrainingSet
from fastrec.models.ranking.base import ScorerModel
from fastrec.models.ranking.predictors import Scorer, ScorerPredictor
from fastrec.utils.typing import Float32Array
from fastrec.utils.validation import check_integer


@define_record("scorer.sparse")
class SparseScorer(Scorer):
    weights: Csr

    @property
    def nbytes(self) -> int:
        return 8 * self.weights.nnz

    def compute_scores(self, queries: Csr, n_threads: int | None) -> Float32Array:
        return multiply_sparse(queries, self.weights, n_threads)

    def compute_entries(self, queries: Csr, pairs: Csr, n_threads: int | None) -> Float32Array:
        return gather_sparse_product(queries, self.weights, pairs, n_threads)

    def rank_items(
        self, queries: Csr, biases: Float32Array, excluded: Csr, n: int, n_threads: int | None
    ) -> TopItems:
        return rank_sparse_products(queries, self.weights, biases, excluded, n, n_threads)

    def compute_contributions(self, query: Csr, item: int) -> np.ndarray:
        rows = self.weights.take_rows(query.indices)
        column, _ = rows.filter_entries(rows.indices == item).compute_moments()
        return np.asarray(column * query.values)

    def check_arrays(self, n_items: int) -> None:
        self.weights.check(n_items, n_items)


@define_model("model.rp3beta")
class RP3Beta(ScorerModel):
    """Random walks from a user's items, through other users, to items. Best on sparse data.

    The score of item j is the sum over the user's items i of W[i, j], where W[i, j] is
    d_i^-alpha d_j^-beta times the sum over their common users of d_u^-alpha, and d is a degree.

    Parameters
    ----------
    alpha : float
        The exponent of the transition probabilities, from 0 to 3.
    beta : float
        The exponent of the penalty on popular items, from 0 to 3.
    n_neighbors : int
        The number of weights that each item retains.
    weighting : {"log", "binary", "linear", "rating"}
        An interaction of weight w counts log(1 + w) / log(1 + the median weight), 1, or w. A rating
        counts 1, or with "rating" exp(0.3 * its standardized distance from the user's mean).
    half_life : float, optional
        An item of the history counts half for every this many later events. Needs times.
    n_threads : int, optional
        The number of threads.
    """

    alpha: float = 0.6
    beta: float = 0.3
    n_neighbors: int = 200
    half_life: float | None = None

    def uses_times(self) -> bool:
        return self.half_life is not None

    def fit_scorer(self, matrix: Csr, training: TrainingSet) -> Scorer:
        n_neighbors, n_threads = (
            check_integer("n_neighbors", self.n_neighbors, 1),
            training.n_threads,
        )
        return SparseScorer(
            compute_walk_weights(matrix, self.alpha, self.beta, n_neighbors, n_threads)
        )

    def train(self, training: TrainingSet) -> ScorerPredictor:
        return self.train_predictor(training)
