"""The fitted SGD model."""

import numpy as np

from fastrec.kernels.factorization.gibbs import Prior
from fastrec.models._core.predictor import Histories
from fastrec.models._core.schema import define_record
from fastrec.models.factorization.factors import FactorPredictor
from fastrec.utils import validation
from fastrec.utils.typing import Float64Array


@define_record("predictor.sgd")
class SGDPredictor(FactorPredictor):
    """`ridges` has the (factor, bias) penalties: per rating in row 0, and per user in row 1."""

    ridges: Float64Array
    history: dict[str, list[float]]
    n_fitted_ratings: int  # in the last whole fit, or 0 if unknown
    n_pending_ratings: int  # that were added or changed since the last epoch over all ratings

    def fold_in(self, histories: Histories) -> SGDPredictor:
        """Solve each user's ridge regression, which is the optimum of the SGD objective."""
        matrix, basis = histories.matrix, self.items.basis
        size = (self.user_factors if basis is None else basis).shape[1] + 1
        precision = np.zeros((size, size), np.float32)
        ridges = matrix.counts[:, None] * self.ridges[0] + self.ridges[1]
        prior = Prior(precision, np.zeros((matrix.shape[0], size), np.float32), 1.0, ridges)
        folded, solver = self.select_training_users(histories), self.items.reduced_solver
        steps = solver.solve_means(folded.compute_targets(histories), prior, histories.n_threads)
        factors = steps[:, :-1] if basis is None else np.einsum("ur,fr->uf", steps[:, :-1], basis)
        factors[matrix.counts == 0] = self.user_factors[-1]
        return folded.add_steps(factors, steps[:, -1])

    def check_arrays(self, n_users: int, n_items: int) -> None:
        super().check_arrays(n_users, n_items)
        validation.check_array("ridges", self.ridges, np.float64, 2, 2)
