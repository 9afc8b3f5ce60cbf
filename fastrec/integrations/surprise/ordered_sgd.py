"""SGD that visits the users in Surprise's order, on several threads.

At a constant learning rate, the order affects the accuracy. So the threads form a pipeline: each
stage owns a block of items, and blocks of users pass through the stages, without a gap between
epochs. Every item sees its raters in Surprise's order; only a user's own ratings are reordered.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fastrec.kernels.factorization.sgd import Factorization, SGDTrainer
from fastrec.kernels.factorization.sgd_plan import Grid
from fastrec.kernels.sparse.csr import Csr


class OrderedSGDTrainer(SGDTrainer):
    """Call `run_epoch` for each of `n_epochs`; the last call also drains the pipeline.

    If `is_exact`, no rating is reordered, so it runs on one thread.
    """

    def __init__(
        self, matrix: Csr, *, is_exact: bool, initial: list[np.ndarray], **options: Any
    ) -> None:
        self.is_exact, self.n_epochs = is_exact, options["n_epochs"]
        # Inner ids tend to decrease in popularity; shuffle, or the last stage has only rare items.
        self.item_order = np.random.default_rng(0).permutation(matrix.n_columns).astype(np.int32)
        shuffled = replace(matrix, indices=self.item_order.take(matrix.indices))
        factors = initial[0], initial[1].take(self.item_order.argsort(), axis=0)
        super().__init__(shuffled, initial=factors, **options)
        self.n_threads = 1 if is_exact else self.n_threads
        self.tiles = np.r_[self.tiles, [[0, 0]]]  # tile -1 is empty, for an idle thread

    def get_factorization(self) -> Factorization:
        result, order = super().get_factorization(), self.item_order
        factors, biases = result.item_factors.take(order, 0), result.item_biases[order]
        return replace(result, item_factors=factors, item_biases=biases)

    def _build_grid(self) -> Grid:
        grid = super()._build_grid()
        if self.is_exact:
            grid.item_blocks[:] = 0
        return grid

    def _compute_group_size(self, rate: float) -> int:
        return 1 if self.is_exact else super()._compute_group_size(rate)

    def _plan_schedule(self, max_tiles: float) -> np.ndarray:
        size, n_stages = self.grid.size, self.grid.size
        while n_stages % (2 * self.n_threads) == 0 and (2 * size / n_stages) ** 2 <= max_tiles:
            n_stages //= 2
        return _build_schedule(size, n_stages, self.epoch == 1, self.epoch == self.n_epochs)


@lru_cache
def _build_schedule(size: int, n_stages: int, is_first: bool, is_last: bool) -> np.ndarray:
    """Return an epoch's tiles, shape (steps, stages, tiles). Stage s lags s user blocks behind."""
    depth, stages = size // n_stages, np.arange(n_stages)
    tiles = np.arange(size**2).reshape(n_stages, depth, n_stages, depth).swapaxes(1, 2)
    users = np.arange(n_stages + (n_stages - 1) * is_last)[:, None] - stages
    schedule = tiles[users % n_stages, stages].reshape(-1, n_stages, depth**2)
    schedule[(users < 0) & is_first | (users >= n_stages)] = -1
    return schedule
