"""Error and ranking metrics on plain arrays. Sums are in float64."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas

from fastrec.errors import ArgumentValueError, InputTypeError, InputValueError
from fastrec.utils.tables import Columns, Tabular, transpose_rows
from fastrec.utils.validation import as_finite_floats, as_real_array, check_integer

__all__ = ["ErrorBins", "RankingQuality", "error_by_bins", "mae", "ranking_quality", "rmse"]

# 1, 3, 10, 30, ... Independent of the data, so that bins are comparable across folds and models.
_DEFAULT_EDGES = [step * 10**power for power in range(10) for step in (1, 3)]


def compute_errors(predicted: ArrayLike, actual: ArrayLike) -> np.ndarray:
    predicted, actual = as_real_array("predicted", predicted), as_real_array("actual", actual)
    if predicted.shape != actual.shape:
        raise InputValueError(f"predicted has shape {predicted.shape}, but actual {actual.shape}")
    if not actual.size:
        raise InputValueError("predicted and actual are empty: there are no ratings to compare")
    errors = np.subtract(predicted, actual, dtype=np.float64)
    return as_finite_floats("predicted or actual", errors, np.float64).ravel()


def rmse(predicted: ArrayLike, actual: ArrayLike) -> float:
    """Compute the root mean squared error.

    Parameters
    ----------
    predicted, actual : array_like of real numbers
        Arrays of the same shape.

    Returns
    -------
    float

    Raises
    ------
    InputError
        If the arrays differ in shape, are empty, or hold a value that is not a finite number.
    """
    errors = compute_errors(predicted, actual)
    return float(np.sqrt(np.square(errors, out=errors).mean()))


def mae(predicted: ArrayLike, actual: ArrayLike) -> float:
    """Compute the mean absolute error.

    Parameters
    ----------
    predicted, actual : array_like of real numbers
        Arrays of the same shape.

    Returns
    -------
    float

    Raises
    ------
    InputError
        If the arrays differ in shape, are empty, or hold a value that is not a finite number.
    """
    errors = compute_errors(predicted, actual)
    return float(np.abs(errors, out=errors).mean())


class BinRow(TypedDict):
    """One bin: its label, such as "10-29", its lower edge, its size and its errors."""

    bin: str
    min_count: int
    n_ratings: int
    rmse: float
    mae: float


@dataclass(frozen=True)
class ErrorBins(Tabular):
    """Sums of errors, binned by a count. Each attribute has one element per bin.

    Attributes
    ----------
    edges : tuple of int
        Bin i holds the counts in ``[edges[i], edges[i + 1])``. The last bin is unbounded.
    sizes : tuple of int
        The number of ratings.
    squared_errors, absolute_errors : tuple of float
        The sums of the errors.
    """

    edges: tuple[int, ...]
    sizes: tuple[int, ...]
    squared_errors: tuple[float, ...]
    absolute_errors: tuple[float, ...]

    def __add__(self, other: ErrorBins) -> ErrorBins:
        """Pool two sets of errors that have the same `edges`."""
        if self.edges != other.edges:
            raise InputValueError(f"Cannot pool bins with edges {self.edges} and {other.edges}")
        sums = map(np.add, astuple(self)[1:], astuple(other)[1:], strict=True)
        return ErrorBins(self.edges, *(tuple(column.tolist()) for column in sums))

    def to_rows(self) -> list[BinRow]:
        """Return a dict of bin, min_count, n_ratings, rmse and mae for each nonempty bin."""
        return [
            {
                "bin": self._format_label(index),
                "min_count": self.edges[index],
                "n_ratings": size,
                "rmse": (self.squared_errors[index] / size) ** 0.5,
                "mae": self.absolute_errors[index] / size,
            }
            for index, size in enumerate(self.sizes)
            if size
        ]

    def to_frame(self) -> pandas.DataFrame:
        """Return `to_rows` as a pandas frame."""
        return pandas.DataFrame(self.to_rows())

    def _build_columns(self) -> Columns:
        return transpose_rows(self.to_rows())

    def _format_label(self, index: int) -> str:
        if index + 1 == len(self.edges):
            return f"{self.edges[index]}+"
        low, high = self.edges[index], self.edges[index + 1] - 1
        return str(low) if low == high else f"{low}-{high}"

    def __repr__(self) -> str:
        bins = (f"{row['bin']}: {row['rmse']:.4f}" for row in self.to_rows())
        return f"ErrorBins({', '.join(bins)})"


def as_bin_edges(edges: Sequence[int] | None = None) -> tuple[int, ...]:
    """Validate `edges` and add an edge at 0, so that every count has a bin."""
    edges = _DEFAULT_EDGES if edges is None else edges
    if np.ndim(edges) != 1:
        raise InputTypeError(f"Bin edges must be a list, such as [10, 100, 1000], not {edges!r}")
    edges = [check_integer("A bin edge", edge, 0, 2**62) for edge in edges]
    if edges != sorted(set(edges)):
        raise ArgumentValueError(f"Bin edges must be strictly increasing, not {edges}")
    return tuple(sorted({0, *edges}))


def error_by_bins(
    predicted: ArrayLike, actual: ArrayLike, counts: ArrayLike, edges: Sequence[int] | None = None
) -> ErrorBins:
    """Group the errors into bins by a count, such as the item's number of training ratings.

    Parameters
    ----------
    predicted, actual : array_like of real numbers, shape (n_ratings,)
        The predictions and the ratings.
    counts : array_like of nonnegative numbers, shape (n_ratings,)
        The count that assigns each rating to a bin.
    edges : sequence of int, optional
        The lowest count of each bin; by default 1, 3, 10, 30, 100, ... An edge at 0 is added.

    Returns
    -------
    ErrorBins

    Raises
    ------
    InputError
        If the shapes differ, a count is negative, or `edges` is not strictly increasing.
    """
    errors, edges = compute_errors(predicted, actual), as_bin_edges(edges)
    counts = as_real_array("counts", counts)
    if counts.shape != errors.shape or not counts.min() >= 0:
        raise InputValueError(f"counts must be {len(errors):,} nonnegative numbers, not {counts}")
    bins = np.searchsorted(edges, counts, "right") - 1
    sums = [np.bincount(bins, weights, len(edges)) for weights in (errors**2, np.abs(errors))]
    sizes = tuple(np.bincount(bins, minlength=len(edges)).tolist())
    return ErrorBins(edges, sizes, *(tuple(column.tolist()) for column in sums))


class RankingQuality(NamedTuple):
    """Precision, recall and NDCG at k, each a mean over users."""

    precision: float
    recall: float
    ndcg: float


def ranking_quality(hits: ArrayLike, n_relevant: ArrayLike, k: int | None = None) -> RankingQuality:
    """Compute precision, recall and NDCG at `k`, as means over the users with a relevant item.

    Precision divides by `k` even if the lists are shorter. A hit at rank r, counted from 0, has a
    gain of 1 / log2(r + 2).

    Parameters
    ----------
    hits : array_like of bool, shape (n_users, list_length)
        Whether each user's item at each rank is relevant.
    n_relevant : array_like of int, shape (n_users,)
        Each user's total number of relevant items.
    k : int, optional
        The cutoff; by default `list_length`.

    Returns
    -------
    RankingQuality

    Raises
    ------
    InputError
        If a shape or dtype is wrong, a user has more hits than `n_relevant`, or no user has a
        relevant item.
    """
    hits, n_relevant = np.asarray(hits), np.asarray(n_relevant)
    if hits.dtype != bool or hits.ndim != 2 or n_relevant.shape != hits.shape[:1]:
        actual = f"{hits.dtype} {hits.shape} and {n_relevant.shape}"
        raise InputValueError(f"hits must be bool (n, k) and n_relevant (n,), not {actual}")
    k = check_integer("k", hits.shape[1] if k is None else k, 1)
    if n_relevant.dtype.kind not in "iu" or (hits.sum(axis=1) > n_relevant).any():
        raise InputValueError(f"n_relevant must be integers >= each user's hits, not {n_relevant}")
    if not n_relevant.any():
        raise InputValueError("No user has a relevant item: n_relevant is all 0")
    by_user = compute_user_metrics(hits[n_relevant > 0], n_relevant[n_relevant > 0], k)
    return RankingQuality(*(float(by_user[name].mean()) for name in RankingQuality._fields))


def compute_user_metrics(hits: np.ndarray, n_relevant: np.ndarray, k: int) -> dict[str, np.ndarray]:
    """Return each user's ranking metrics at `k`. Every user must have a relevant item."""
    hits, depth = hits[:, :k], min(k, max(hits.shape[1], int(n_relevant.max())))
    gains, n_possible = 1 / np.log2(np.arange(depth) + 2), np.minimum(n_relevant, depth)
    users, ranks = np.nonzero(hits)
    ordinals = np.arange(len(users)) - users.searchsorted(users) + 1  # among the user's hits
    n_hits, dcg, precisions, reciprocal_ranks = (
        np.bincount(users, weights, len(hits))
        for weights in (None, gains[ranks], ordinals / (ranks + 1), (ordinals == 1) / (ranks + 1))
    )
    return {
        "precision": n_hits / k,
        "recall": n_hits / n_relevant,
        "ndcg": dcg / np.cumsum(gains)[n_possible - 1],
        "hit_rate": n_hits > 0,
        "map": precisions / n_possible,
        "mrr": reciprocal_ranks,
    }
