"""The drop-in for Surprise's SVD."""

import math

import numpy as np
import surprise
from surprise.utils import get_rng

from fastrec.errors import InputValueError
from fastrec.integrations.surprise.factors import FactorDropIn
from fastrec.integrations.surprise.ordered_sgd import OrderedSGDTrainer
from fastrec.kernels.factorization.sgd import MAX_FACTORS
from fastrec.kernels.factorization.sgd_plan import Regularization
from fastrec.utils.validation import check_integer, check_number, check_positive

_MAX_REORDERING_RATE = 0.02  # above it, or without biases, reordering ratings changes the RMSE


class SVD(FactorDropIn, surprise.SVD):
    """Predicts mean + b_u + b_i + p_u . q_i, fitted by SGD from Surprise's initial factors.

    Where the order of a user's ratings has little effect, they are reordered to run in parallel.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.SVD`. `lr_bu` and `lr_bi` must be equal.
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def sgd(self, trainset: surprise.Trainset) -> None:
        """Fit `pu`, `qi`, `bu` and `bi` to `self.trainset`; `trainset` is Surprise's parameter."""
        # The kernel has one learning rate. Dividing one side's factors by c multiplies the other
        # side's effective rate by c squared, so rescaling gives each side its own rate.
        rate = self._get_bias_rate()
        user_rate_ratio = check_positive("lr_pu", self.lr_pu) / rate
        item_rate_ratio = check_positive("lr_qi", self.lr_qi) / rate
        user_scale = (user_rate_ratio / item_rate_ratio) ** 0.25
        matrix, order, inverse_order = self._conversion.reorder_rows()
        trainer = OrderedSGDTrainer(
            matrix,
            is_exact=not self.biased or max(rate, self.lr_pu, self.lr_qi) > _MAX_REORDERING_RATE,
            unit=1 / math.sqrt(user_rate_ratio * item_rate_ratio),
            mean=self._get_global_mean(),
            n_factors=self.n_factors,
            n_epochs=self.n_epochs,
            learning_rate=rate,
            regularization=Regularization(
                check_number("reg_pu", self.reg_pu, 0) * user_rate_ratio,
                check_number("reg_qi", self.reg_qi, 0) * item_rate_ratio,
                check_number("reg_bu", self.reg_bu, 0),
                check_number("reg_bi", self.reg_bi, 0),
            ),
            prior_ratings=0,
            biases=bool(self.biased),
            bias_terms=(),
            rate_schedule="constant",
            schedule="tiled",
            initial=self._draw_factors(user_scale, order),
            random_state=0,
            n_threads=self.n_threads,
        )
        for epoch in range(check_integer("n_epochs", self.n_epochs)):
            self._log_progress(f"Processing epoch {epoch}")
            trainer.run_epoch(rate)
        result = trainer.get_factorization()
        self.pu = np.multiply(result.user_factors[inverse_order], user_scale, dtype=np.float64)
        self.qi = np.multiply(result.item_factors, 1 / user_scale, dtype=np.float64)
        self.bu = result.user_biases[inverse_order].astype(np.float64)
        self.bi = result.item_biases.astype(np.float64)

    def _get_bias_rate(self) -> float:
        if not self.biased:
            return check_positive("lr_pu", self.lr_pu)
        if self.lr_bu != self.lr_bi:
            raise InputValueError(f"lr_bu and lr_bi must be equal, not {self.lr_bu}, {self.lr_bi}")
        return check_positive("lr_all, or lr_bu and lr_bi,", self.lr_bu)

    def _draw_factors(self, user_scale: float, order: np.ndarray | slice) -> list[np.ndarray]:
        n_factors = check_integer("n_factors", self.n_factors, 0, MAX_FACTORS)
        mean = check_number("init_mean", self.init_mean)
        std = check_number("init_std_dev", self.init_std_dev, 0)
        rng = get_rng(self.random_state)
        users, items = (
            rng.normal(mean * scale, std * scale, (n_rows, n_factors))
            for n_rows, scale in zip(self._matrix.shape, (1 / user_scale, user_scale), strict=True)
        )
        return [users[order], items]
