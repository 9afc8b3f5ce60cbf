"""Synthetic ratings with the skew and the structure of the Netflix Prize data."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator
lazy from scipy.special import ndtri

from fastrec.data.ids import IdMap
from fastrec.data.ratings import Ratings
from fastrec.data.times import SECONDS_PER_DAY
from fastrec.errors import InputValueError
from fastrec.utils.progress import track_progress
from fastrec.utils.typing import RandomStateLike
from fastrec.utils.validation import MAX_INDEX, as_seed, check_integer

# Standard deviations of the log weights. Item degrees vary less than item weights, because a user
# rates an item at most once.
_USER_STD, _ITEM_STD = 1.25, 2.65
# Item weights are truncated at this quantile: in real catalogs the top item is not an outlier.
_TOP_QUANTILE = 0.997
_MEAN, _USER_BIAS_STD, _ITEM_BIAS_STD, _FACTOR_STD, _NOISE_STD = 3.65, 0.45, 0.45, 0.55, 0.75
_FIRST_TIME, _N_DAYS = 946_684_800, 2_192  # the years 2000 to 2005
_CHUNK_SIZE = 1 << 20


def generate_ratings(
    n_users: int,
    n_items: int,
    n_ratings: int,
    *,
    random_state: RandomStateLike = 0,
    with_times: bool = False,
    n_factors: int = 8,
) -> Ratings:
    """Generate synthetic ratings of 1 to 5 stars.

    The rating counts of users and of items are log-normal. A rating is the rounded sum of a mean,
    two biases, a dot product of latent factors and Gaussian noise.

    Parameters
    ----------
    n_users, n_items : int
        Ids count from 0 and are independent of popularity. Every user has a rating if
        ``n_ratings >= n_users``; in sparse data the rarest items may have none.
    n_ratings : int
        The exact number of ratings.
    random_state : int, Generator, RandomState or None
    with_times : bool
        Whether each rating gets a uniformly random day of the years 2000 to 2005.
    n_factors : int
        The number of latent factors.

    Returns
    -------
    Ratings
        In shuffled row order.

    Raises
    ------
    ValueError
        If a size is below 1 or does not fit in int32, or `n_ratings` exceeds ``n_users * n_items``.
    """
    sizes = {"n_users": n_users, "n_items": n_items, "n_ratings": n_ratings, "n_factors": n_factors}
    for name, size in sizes.items():
        check_integer(name, size, 1, MAX_INDEX)
    if n_ratings > (n_pairs := int(n_users) * int(n_items)):
        raise InputValueError(f"n_ratings={n_ratings:,} exceeds n_users * n_items, {n_pairs:,}.")

    generator = np.random.default_rng(as_seed(random_state))
    degrees = _draw_degrees(n_users, n_items, n_ratings, generator)
    popularity = _draw_weights(n_items, _ITEM_STD, generator, _TOP_QUANTILE)
    model = _LatentFactors(n_users, n_items, n_factors, generator)
    # One record per row, so that one shuffle moves all three.
    rows = np.empty(n_ratings, [("user", np.int32), ("item", np.int32), ("value", np.float32)])
    ends = np.cumsum(degrees)
    edges = np.unique([0, *np.searchsorted(ends, np.arange(0, n_ratings, _CHUNK_SIZE)), n_users])
    with track_progress("Generating", n_ratings) as advance:
        for first, last in pairwise(edges):
            users, items = _draw_pairs(degrees[first:last], popularity, generator)
            chunk = rows[ends[last - 1] - len(users) : ends[last - 1]]
            chunk["user"], chunk["item"] = users + first, items
            chunk["value"] = model.draw_ratings(users + first, items)
            advance(len(users))
    generator.shuffle(rows.view("V12"))
    encoded = IdMap.encode(rows["user"]), IdMap.encode(rows["item"])
    values = rows["value"].copy()
    del rows, chunk
    times = None
    if with_times:
        times = _FIRST_TIME + SECONDS_PER_DAY * generator.integers(_N_DAYS, size=n_ratings)
    return Ratings.from_codes(*encoded, values, times, (1, 5))


class _LatentFactors:
    """The latent factor model that the ratings are drawn from."""

    def __init__(self, n_users: int, n_items: int, n_factors: int, generator: Generator) -> None:
        self._generator = generator
        # As in real data, the first factors explain the most variance.
        scales = 1 / np.sqrt(np.arange(1, n_factors + 1, dtype=np.float32))
        scales *= _FACTOR_STD / np.linalg.norm(scales)
        self._user_factors = self._draw_normal(n_users, n_factors) * scales
        self._item_factors = self._draw_normal(n_items, n_factors)
        self._user_biases = self._draw_normal(n_users) * _USER_BIAS_STD + _MEAN
        self._item_biases = self._draw_normal(n_items) * _ITEM_BIAS_STD

    def draw_ratings(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        factors = self._user_factors.take(users, axis=0), self._item_factors.take(items, axis=0)
        scores = np.einsum("ij,ij->i", *factors) + self._draw_normal(len(users)) * _NOISE_STD
        scores = scores + self._user_biases[users] + self._item_biases[items]
        return np.asarray(np.rint(scores).clip(1, 5))

    def _draw_normal(self, *shape: int) -> np.ndarray:
        return self._generator.standard_normal(shape, np.float32)


def _draw_weights(n: int, std: float, generator: Generator, quantile: float = 1.0) -> np.ndarray:
    """Return shuffled, evenly spaced log-normal quantiles that sum to 1, so the skew is fixed."""
    weights = np.exp(std * ndtri((generator.permutation(n) + 0.5) / n * quantile))
    return np.asarray(weights / weights.sum())


def _draw_degrees(n_users: int, n_items: int, n_ratings: int, generator: Generator) -> np.ndarray:
    weights = _draw_weights(n_users, _USER_STD, generator)
    degrees = np.full(n_users, int(n_ratings >= n_users))
    while (remaining := n_ratings - degrees.sum()) > 0:
        weights[degrees == n_items] = 0
        users = np.flatnonzero(weights)
        degrees[users] += generator.multinomial(remaining, weights[users] / weights.sum())
        np.minimum(degrees, n_items, out=degrees)
    return degrees


def _draw_pairs(
    degrees: np.ndarray, popularity: np.ndarray, generator: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw ``degrees[user]`` distinct items for each user, in proportion to their popularity."""
    n_items = len(popularity)
    is_dense = degrees > n_items // 8
    keys = [_draw_by_rejection(np.where(is_dense, 0, degrees), popularity, generator)]
    # Rejection is slow for a user who rates many items, so rank all items by exponential keys.
    for user in np.flatnonzero(is_dense):
        sort_keys = generator.standard_exponential(n_items) / popularity
        keys.append(user * n_items + np.argsort(sort_keys)[: degrees[user]])
    return np.divmod(np.concatenate(keys), n_items)


def _draw_by_rejection(
    degrees: np.ndarray, popularity: np.ndarray, generator: Generator
) -> np.ndarray:
    """Return ``user * n_items + item``, redrawing duplicates until each user has `degrees`."""
    n_items = len(popularity)
    completed, keys = [], np.empty(0, np.int64)
    deficits = degrees
    while deficits.any():
        draws = np.repeat(np.arange(n_items), generator.multinomial(deficits.sum(), popularity))
        generator.shuffle(draws)
        draws += np.repeat(np.arange(len(degrees)) * n_items, deficits)
        keys = np.sort(np.concatenate([keys, np.sort(draws)]), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) > 0]
        counts = np.diff(np.searchsorted(keys, np.arange(len(degrees) + 1) * n_items))
        deficits = np.where(deficits > 0, degrees - counts, 0)
        is_complete = np.repeat(deficits == 0, counts)
        completed.append(keys[is_complete])
        keys = keys[~is_complete]
    return np.concatenate([keys, *completed])
