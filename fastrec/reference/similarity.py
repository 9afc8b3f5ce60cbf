"""Similarities, one pair at a time."""

import math
from collections.abc import Callable
from statistics import mean
from typing import cast

import numpy as np
from scipy.sparse import csr_matrix

from fastrec import kernels
from fastrec.reference import selection
from fastrec.reference.entries import as_coo, list_rows
from fastrec.utils.typing import CsrMatrix, Float32Array, SparseMatrix

type Column = dict[int, float]
type Metric = Callable[[Column, Column], float]


def _compute_cosine(a: Column, b: Column) -> float:
    norms = math.hypot(*a.values()) * math.hypot(*b.values())
    cosine = sum(a[user] * b[user] for user in a if user in b) / norms if norms else 0.0
    return cosine if abs(cosine) > 1e-12 else 0.0


def _compute_pearson(a: Column, b: Column) -> float:
    return _compute_cosine(_center_values(a), _center_values(b))


def _center_values(column: Column) -> Column:
    center = mean(column.values())
    return {user: value - center for user, value in column.items()}


def _compute_msd(a: Column, b: Column) -> float:
    return 1 / (1 + mean((a[user] - b[user]) ** 2 for user in a if user in b))


def _define_similarity[Kernel: Callable[..., object]](kernel: Kernel, metric: Metric) -> Kernel:
    """Return the reference of `kernel`, which applies `metric` to each pair of columns."""

    def compute_pairs(
        X: SparseMatrix,
        *,
        top_n: int | None = None,
        common_raters: bool = False,
        min_support: int = 1,
        shrinkage: float = 0,
        n_threads: int | None = None,
    ) -> Float32Array | CsrMatrix:
        columns = list_rows(as_coo(X).T)
        similarity = np.zeros((len(columns), len(columns)), np.float32)
        for i, a in enumerate(columns):
            for j, b in enumerate(columns[:i]):
                common = [user for user in a if user in b]
                if len(common) < max(min_support, 1):
                    continue
                if common_raters:
                    value = metric({u: a[u] for u in common}, {u: b[u] for u in common})
                else:
                    value = metric(a, b)
                if shrinkage:
                    value *= (len(common) - 1) / (len(common) - 1 + shrinkage)
                similarity[i, j] = similarity[j, i] = value
        if top_n is None:
            return similarity
        top = np.zeros_like(similarity)
        for i, row in enumerate(similarity):
            indices, values = selection.top_n(row, top_n)
            top[i, indices] = np.maximum(values, 0)
        return csr_matrix(top)

    name = compute_pairs.__name__ = compute_pairs.__qualname__ = kernel.__name__
    compute_pairs.__doc__ = f"See `fastrec.kernels.{name}` for the parameters and the result."
    return cast(Kernel, compute_pairs)


pearson_similarity = _define_similarity(kernels.pearson_similarity, _compute_pearson)
cosine_similarity = _define_similarity(kernels.cosine_similarity, _compute_cosine)
msd_similarity = _define_similarity(kernels.msd_similarity, _compute_msd)
