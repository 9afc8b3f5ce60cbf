"""The drop-in for Surprise's BaselineOnly."""

import numpy as np
import surprise

from fastrec.integrations.surprise.base import DropIn, Estimates


class BaselineOnly(DropIn, surprise.BaselineOnly):
    """Predicts mean + b_u + b_i. An unknown id has a bias of 0.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.BaselineOnly`.
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def _fit_terms(self) -> None:
        self.bu, self.bi = self.compute_baselines()

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        return Estimates(self._estimate_baselines(users, items))
