"""Gaussian conditionals, one row at a time."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from fastrec.reference.entries import list_rows
from fastrec.utils.typing import Float32Array, SparseMatrix


def draw_factors(
    X: SparseMatrix,
    others: ArrayLike,
    prior_means: ArrayLike,
    prior_precision: ArrayLike,
    noise_precision: float,
    *,
    key: int = 0,
    n_threads: int | None = None,
) -> tuple[Float32Array, Float32Array]:
    """See `fastrec.kernels.draw_factors` for the parameters and the result."""
    others, prior_means = np.asarray(others, float), np.asarray(prior_means, float)
    draws, means = np.empty((2, *prior_means.shape), np.float32)
    for row, ratings in enumerate(list_rows(X)):
        precision = np.array(prior_precision, float)
        weighted_mean = precision @ prior_means[row]
        for column, value in ratings.items():
            features = np.r_[others[column, :-1], 1]
            precision += noise_precision * np.outer(features, features)
            weighted_mean += noise_precision * (value - others[column, -1]) * features
        means[row] = np.linalg.solve(precision, weighted_mean)
        noise = list(islice(_generate_normals(key, row), len(weighted_mean)))
        draws[row] = means[row] + np.linalg.solve(np.linalg.cholesky(precision).T, noise)
    return draws, means


def sweep_coordinates(
    X: SparseMatrix,
    regressors: np.ndarray,
    prior_means: np.ndarray,
    coordinates: np.ndarray,
    noise_precision: float,
    correlation: float,
    key: int,
    quantiles: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The twin of `sweep_rows`. Return the draws, the means and the squared residuals.

    The last column of `regressors` is the offset.
    """
    words = np.ascontiguousarray(regressors, np.float32).view(np.uint32)
    rounded = ((words + 0x8000) & 0xFFFF0000).view(np.float32).astype(float)  # to bfloat16
    draws, means, squares = coordinates.astype(float), np.empty(coordinates.shape), 0.0
    for row, ratings in enumerate(list_rows(X)):
        design, offsets = rounded[list(ratings), :-1], rounded[list(ratings), -1]
        targets, draw = np.array(list(ratings.values())) - offsets, draws[row]
        levels = (bits >> shift for bits in _open_stream(key, row) for shift in (0, 16, 32, 48))
        for index, (column, level) in enumerate(zip(design.T, levels, strict=False)):
            variance = 1 / (1 + noise_precision * column @ column)
            product = column @ (targets - design @ draw + column * draw[index])
            mean = variance * (prior_means[row, index] + noise_precision * product)
            noise = math.sqrt(variance * (1 - correlation**2)) * quantiles[level % len(quantiles)]
            means[row, index], draw[index] = mean, mean + correlation * (draw[index] - mean) + noise
        squares += np.square(targets - design @ draw).sum()
    return draws, means, squares


def _open_stream(key: int, row: int) -> Iterator[int]:
    return _generate_bits(next(_generate_bits(key ^ (row * 0xD1342543DE82EF95 % 2**64))))


def _generate_normals(key: int, row: int) -> Iterator[float]:
    """Apply the Box-Muller transform to the row's SplitMix64 stream."""
    for bits in _open_stream(key, row):
        radius = math.sqrt(-2 * math.log(((bits >> 40) + 1) / 2**24))
        angle = 2 * math.pi * (bits % 2**24) / 2**24
        yield from (radius * math.cos(angle), radius * math.sin(angle))


def _generate_bits(state: int) -> Iterator[int]:
    while True:
        state = bits = (state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield bits ^ bits >> 31
