"""The drop-ins for Surprise's SVDpp and NMF, and the estimates of all its factor models."""

import numpy as np
import surprise
from surprise.utils import get_rng

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.integrations.surprise.base import DropIn, Estimates
from fastrec.kernels.factorization.sgd import MAX_FACTORS, DivergenceError
from fastrec.kernels.products import score_pairs
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_aligned, round_up
from fastrec.utils.validation import check_integer, check_number


class FactorDropIn(DropIn):
    """A model that `sgd` fits, and that estimates from the rows of `pu` and `qi`."""

    def _fit_terms(self) -> None:
        self.sgd(self.trainset)

    def _get_user_factors(self) -> np.ndarray:
        return np.asarray(self.pu)

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        expected = [(n_rows, np.shape(self.pu)[-1]) for n_rows in self._matrix.shape]
        if (shapes := [np.shape(self.pu), np.shape(self.qi)]) != expected:  # callers may set them
            raise InputValueError(f"pu and qi must have shapes {expected}, not {shapes}")
        is_known = (users >= 0) & (items >= 0)
        user_side, item_side = (
            (np.ascontiguousarray(factors, np.float32), np.zeros(len(factors), np.float32))
            for factors in (self._get_user_factors(), self.qi)
        )
        values = np.zeros(len(users))
        values[is_known] = score_pairs(
            user_side, item_side, users[is_known], items[is_known], self.n_threads
        )
        if getattr(self, "biased", True):
            return Estimates(values + self._estimate_baselines(users, items))
        return Estimates(values, impossible={"User and item are unknown.": ~is_known})

    def _get_steps(self, *terms: str) -> list[tuple[float, float]]:
        """Return the learning rate and the penalty of each term."""
        rates = (check_number(f"lr_{term}", getattr(self, f"lr_{term}"), 0) for term in terms)
        return list(zip(rates, map(self._get_penalty, terms), strict=True))

    def _get_penalty(self, term: str) -> float:
        return check_number(f"reg_{term}", getattr(self, f"reg_{term}"), 0)

    def _draw_padded(
        self, n_rows: list[int], distribution: str, *options: float
    ) -> list[np.ndarray]:
        """Draw Surprise's initial factors, with zero columns up to the kernel's width."""
        n_factors = check_integer("n_factors", self.n_factors, 0, MAX_FACTORS)
        width = round_up(max(n_factors, 1), _kernels.ordered.WIDTH_MULTIPLE)
        draw = getattr(get_rng(self.random_state), distribution)
        sides = [allocate_aligned((count, width), np.float64) for count in n_rows]
        for side in sides:
            side[:, :n_factors] = draw(*options, (len(side), n_factors))
        return sides


class SVDpp(FactorDropIn, surprise.SVDpp):
    """Predicts mean + b_u + b_i + q_i . (p_u + the sum of y_j over u's items / sqrt(their count)).

    It computes Surprise's sequence of updates, at a cost that is linear in the ratings.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.SVDpp`. `cache_ratings` has no effect.
    n_threads : int, optional
        The thread count of `test`; by default all usable cores.
    """

    def sgd(self, trainset: surprise.Trainset) -> None:
        """Fit `pu`, `qi`, `yj`, `bu` and `bi` to `self.trainset`."""
        matrix, order, inverse_order = self._conversion.reorder_rows()
        (n_users, n_items), steps = matrix.shape, self._get_steps("bu", "bi", "pu", "qi", "yj")
        initial = (
            check_number("init_mean", self.init_mean),
            check_number("init_std_dev", self.init_std_dev, 0),
        )
        users, items, implicit = self._draw_padded([n_users, n_items, n_items], "normal", *initial)
        users, workspace = users[order], allocate_aligned((3, users.shape[1]), np.float64)
        mean, biases = self._get_global_mean(), (np.zeros(n_users), np.zeros(n_items))
        for epoch in range(check_integer("n_epochs", self.n_epochs)):
            self._log_progress(f" processing epoch {epoch}")
            _kernels.ordered.run_svdpp_epoch(
                matrix, mean, *biases, users, items, implicit, steps, workspace
            )
            if not np.isfinite(items.sum()):
                raise DivergenceError(f"SGD diverged in epoch {epoch + 1}; lower lr_all")
        self.bu, self.bi = biases[0][inverse_order], biases[1]
        sides = users[inverse_order], items, implicit
        self.pu, self.qi, self.yj = (side[:, : self.n_factors].copy() for side in sides)

    def _get_user_factors(self) -> np.ndarray:
        matrix = self._refresh_matrix()
        sums = matrix.fill_ones().to_scipy() @ self.yj
        return np.asarray(self.pu + sums / np.sqrt(matrix.counts.clip(1))[:, None])


class NMF(FactorDropIn, surprise.NMF):
    """Predicts p_u . q_i, plus mean + b_u + b_i if `biased`, by multiplicative updates.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.NMF`.
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def sgd(self, trainset: surprise.Trainset) -> None:
        """Fit `pu`, `qi`, `bu` and `bi` to `self.trainset`."""
        matrix, order, inverse_order = self._conversion.reorder_rows()
        initial = (
            check_number("init_low", self.init_low, 0),
            check_number("init_high", self.init_high),
        )
        users, items = self._draw_padded(list(matrix.shape), "uniform", *initial)
        users, kernel = users[order], _kernels.ordered
        user_biases, item_biases = (np.zeros(count) for count in matrix.shape)
        by_item, penalties = (
            matrix.transpose(self.n_threads),
            [*map(self._get_penalty, ("pu", "qi"))],
        )
        n_threads = resolve_threads(self.n_threads, matrix.nnz * items.shape[1] / 2)
        scratch = allocate_aligned((n_threads, 2 * items.shape[1]), np.float64)
        new_users, new_items = (allocate_aligned(side.shape, np.float64) for side in (users, items))
        offsets = item_offsets = None
        for epoch in range(check_integer("n_epochs", self.n_epochs)):
            self._log_progress(f"Processing epoch {epoch}")
            if self.biased:
                offsets, steps = np.empty(matrix.nnz, np.float32), self._get_steps("bu", "bi")
                kernel.step_nmf_biases(
                    matrix,
                    self._get_global_mean(),
                    user_biases,
                    item_biases,
                    users,
                    items,
                    steps,
                    offsets,
                )
                item_offsets = matrix.replace_values(offsets).transpose(self.n_threads).values
            kernel.update_nmf_side(matrix, users, items, offsets, penalties[0], new_users, scratch)
            kernel.update_nmf_side(
                by_item, items, users, item_offsets, penalties[1], new_items, scratch
            )
            users, items, new_users, new_items = new_users, new_items, users, items
        self.bu, self.bi = user_biases[inverse_order], item_biases
        self.pu, self.qi = (
            side[:, : self.n_factors].copy() for side in (users[inverse_order], items)
        )
