"""SGD's tile order, learning rates and initialization, shared with `fastrec.reference`."""

import math
from typing import NamedTuple

import numpy as np

from fastrec.utils.validation import check_choice

SCHEDULES = ("tiled", "hogwild")
RATE_SCHEDULES = ("decay", "constant", "inverse-root", "adagrad", "rmsprop")
# The per-step decay factor of each adaptive rule's sum of squared gradients.
GRADIENT_DECAY = {"adagrad": 1.0, "rmsprop": 0.999}

_ITEM_BLOCK_BYTES = 2**20  # a tile's item rows stay in cache; smaller tiles refetch users more
_RATINGS_PER_TILE = 4000
_MAX_GROUP_SIZE = 4
_INITIAL_STD = 0.1
_TOTAL_RATE = 0.48
_MAX_DEFAULT_RATE = 0.16


class Regularization(NamedTuple):
    """Separate L2 penalties for `sgd_factorize`.

    Parameters
    ----------
    user_factors, item_factors, user_biases, item_biases : float
        The nonnegative penalty of each parameter group.
    """

    user_factors: float
    item_factors: float
    user_biases: float
    item_biases: float


class BiasTerm(NamedTuple):
    """Additional biases for `sgd_factorize`, one per group of ratings.

    Parameters
    ----------
    groups : integer ndarray of shape (nnz,)
        The group index of each stored rating, in sorted CSR order.
    regularization : float
        The L2 penalty of these biases.
    shared : bool, default False
        If False, each group must lie within one user or one item. If True, each item block trains
        its own copy, to avoid data races, and the copies are averaged after each epoch.
    """

    groups: np.ndarray
    regularization: float
    shared: bool = False


class Grid:
    """User and item blocks with about equal rating counts. A tile is one block of each.

    The grid depends only on the data, never on the thread count.
    """

    def __init__(self, user_counts: np.ndarray, item_counts: np.ndarray, n_factors: int) -> None:
        n_ratings = int(user_counts.sum())
        for_threads = min(max(math.sqrt(n_ratings / _RATINGS_PER_TILE), 2), 8)
        for_threads = max(for_threads, min(math.sqrt(n_ratings / 80_000), 32))
        for_cache = 4 * n_factors * len(item_counts) / _ITEM_BLOCK_BYTES
        # A user's row is loaded once per tile, so a tile should have several ratings per user.
        for_reuse = n_ratings / max(len(user_counts), 1) / 4
        self.band_size = 2 ** round(math.log2(for_threads))
        self.size = max(
            self.band_size, 2 ** round(math.log2(max(min(for_cache, for_reuse, 128), 1)))
        )
        # XOR pairing maps each aligned range of 2, 4, ... user blocks to one such range of item
        # blocks for as many rounds, which lets `merge_into_lanes` merge those rounds.
        self._user_indices = np.arange(self.size).reshape(-1, 1, self.band_size)
        self._item_indices = self._user_indices ^ np.arange(self.size)[:, None]
        self.user_blocks = self._assign_blocks(user_counts)
        self.item_blocks = self._assign_blocks(item_counts)

    def _assign_blocks(self, counts: np.ndarray) -> np.ndarray:
        midpoints = np.cumsum(counts) - counts / 2
        return np.asarray(midpoints * (self.size / (counts.sum() + 1)), np.int32)

    def draw_rounds(self, schedule: str, rng: np.random.Generator) -> np.ndarray:
        """Return one epoch's tile numbers (user block * size + item block), one round per row.

        The tiles of a tiled round share no user and no item. Each band of user blocks completes
        before the next starts, so its rows stay in cache. Hogwild has all tiles in one round.
        """
        users, items = rng.permutation(self.size), rng.permutation(self.size)
        tiles: np.ndarray = users[self._user_indices] * self.size + items[self._item_indices]
        is_tiled = check_choice("schedule", schedule, SCHEDULES) == "tiled"
        return tiles.reshape(-1, self.band_size) if is_tiled else tiles.reshape(1, -1)


def merge_into_lanes(rounds: np.ndarray, n_threads: int, max_tiles: float) -> np.ndarray:
    """Merge rounds into an equivalent schedule of shape (n_turns, n_lanes, n_tiles).

    A turn's lanes share no user and no item. Few, long lanes move fewer rows between the cores'
    caches, but they must divide evenly among the threads, and have at most `max_tiles` tiles.
    """
    n_rounds, n_lanes = rounds.shape
    depth = 1
    while n_rounds % (2 * depth) == n_lanes % (2 * n_threads) == 0 and 4 * depth**2 <= max_tiles:
        depth, n_lanes = 2 * depth, n_lanes // 2
    return rounds.reshape(-1, depth, n_lanes, depth).swapaxes(1, 2).reshape(-1, n_lanes, depth**2)


def draw_initial_factors(n_rows: int, n_factors: int, rng: np.random.Generator) -> np.ndarray:
    """Draw small uniform factors, whose row norms are about the same for any `n_factors`."""
    size = n_rows * n_factors
    draws = rng.bit_generator.random_raw(size // 8 + 1).view(np.int8)[:size]
    factors: np.ndarray = draws.reshape(n_rows, n_factors) + np.float32(0.5)
    factors *= np.float32(_INITIAL_STD / 74 / math.sqrt(max(n_factors, 1)))
    return factors


def compute_default_rate(rate_schedule: str, n_epochs: int, max_value: float) -> float:
    """Return the initial rate at which the rates of `n_epochs` epochs sum to `_TOTAL_RATE`.

    A lower total underfits and a higher one overfits. Updates are stable only while the rate
    times `max_value`, the largest standardized magnitude, is below 1.
    """
    equivalent = "inverse-root" if rate_schedule in GRADIENT_DECAY else rate_schedule
    total = sum(compute_epoch_rate(equivalent, 1, epoch, n_epochs) for epoch in range(n_epochs))
    return min(_TOTAL_RATE / max(total, 1), _MAX_DEFAULT_RATE, 0.6 / max(max_value, 1))


def compute_group_size(rate: float, max_value: float, n_terms: int) -> int:
    """Return the mini-batch size: the number of one user's ratings per update.

    Their updates accumulate in the user's factors and in each bias, so their sum must be stable.
    """
    return int(min(max(1 / (rate * (max_value + 1 + n_terms)), 1), _MAX_GROUP_SIZE))


def compute_epoch_rate(
    rate_schedule: str, learning_rate: float, epoch: int, n_epochs: int
) -> float:
    """Return the learning rate of the zero-based `epoch`."""
    if check_choice("rate_schedule", rate_schedule, RATE_SCHEDULES) == "decay":
        return learning_rate * (1 - (epoch + 0.5) / n_epochs)
    return learning_rate / (math.sqrt(epoch + 1) if rate_schedule == "inverse-root" else 1)
