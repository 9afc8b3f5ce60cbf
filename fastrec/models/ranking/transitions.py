"""The model of which items come next."""

import numpy as np

from fastrec.kernels.neighbors.transitions import count_transitions
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.schema import define_model
from fastrec.models._core.training import TrainingSet
from fastrec.models.ranking.base import ScorerModel
from fastrec.models.ranking.predictors import Scorer, ScorerPredictor
from fastrec.models.ranking.rp3beta import SparseScorer
from fastrec.models.ranking.weighting import require_times, sort_entries
from fastrec.utils.validation import check_integer, check_number

_BACKWARD_WEIGHT = 0.3
_SOURCE_EXPONENT = 0.6


@define_model("model.transitions")
class ItemTransitions(ScorerModel):
    """The items that other users chose soon after a user's latest ones. It needs times.

    W[i, j] is d_i^-0.6 d_j^-beta times the sum over users of 2^(-g / `span`), where j is g events
    after i, up to 4 * `span`. An item before i counts 0.3 as much, and d is an item's user count.

    Parameters
    ----------
    span : float
        The distance in events at which a transition counts half, from 0.25 to 250.
    beta : float
        The exponent of the penalty on popular items, from 0 to 3.
    n_neighbors : int
        The number of weights that each item retains.
    weighting : {"log", "binary", "linear", "rating"}
        How the weights of the user's own history count; see `RP3Beta`.
    half_life : float, optional
        An item of the history counts half for every this many later events.
    n_threads : int, optional
        The number of threads.
    """

    span: float = 6
    beta: float = 0.4
    n_neighbors: int = 200
    half_life: float | None = 3

    def uses_times(self) -> bool:
        return True

    def fit_scorer(self, matrix: Csr, training: TrainingSet) -> Scorer:
        span, beta = (
            check_number("span", self.span, 0.25, 250),
            check_number("beta", self.beta, 0, 3),
        )
        n_neighbors = check_integer("n_neighbors", self.n_neighbors, 1)
        decays = np.exp2(-np.arange(1, int(4 * span) + 1) / span)
        window = np.r_[_BACKWARD_WEIGHT * decays[::-1], 0, decays].astype(np.float32)
        degrees = matrix.count_by_column().clip(1).astype(np.float32)
        order = sort_entries(matrix, require_times(training, "ItemTransitions"))
        counts = count_transitions(
            matrix, order, window, degrees**-beta, n_neighbors, training.n_threads
        )
        return SparseScorer(counts.scale_values(degrees**-_SOURCE_EXPONENT, None))

    def train(self, training: TrainingSet) -> ScorerPredictor:
        return self.train_predictor(training)
