"""Similar items for the models that have no similarity of their own."""

from weakref import WeakKeyDictionary

import numpy as np

from fastrec.kernels.neighbors.similarity_engine import SimilarityEngine, SimilarityMetric
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.biases import fit_biases
from fastrec.models._core.training import TrainingSet

_RESIDUAL_METRIC = SimilarityMetric("pearson", shrinkage=100)
_engines: WeakKeyDictionary[Csr, dict[bool, SimilarityEngine]] = WeakKeyDictionary()


def compute_default_similarities(
    ratings: Csr, uses_values: bool, items: np.ndarray, n_threads: int | None
) -> np.ndarray:
    """Return rows of the residuals' correlation, or without `uses_values` the pattern's cosine."""
    engines = _engines.setdefault(ratings, {})
    if uses_values not in engines:
        matrix, metric = ratings.fill_ones(), SimilarityMetric("cosine")
        if uses_values:
            biases = fit_biases(TrainingSet(ratings, (0, 0), n_threads=n_threads))
            matrix, metric = biases.compute_residuals(ratings, n_threads), _RESIDUAL_METRIC
        engines[uses_values] = SimilarityEngine(matrix, metric, n_threads)
    engine = engines[uses_values]
    return engine.compute_dense_rows(engine.select_rows(items))
