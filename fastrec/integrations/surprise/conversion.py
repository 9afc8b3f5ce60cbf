"""Converts a trainset's lists of (inner id, rating) tuples to a CSR matrix."""

import math
from array import array
from collections.abc import Sequence
from itertools import chain, repeat
from typing import NamedTuple, cast

import numpy as np
from surprise import Trainset

from fastrec._kernels.trainsets import read_rows
from fastrec.errors import InputTypeError, InputValueError
from fastrec.kernels.sparse.csr import Csr, compute_offsets
from fastrec.utils.validation import as_finite_floats, as_index_array

type _Rows = list[Sequence[Sequence[float]]]


class ConvertedTrainset(NamedTuple):
    trainset: Trainset
    matrix: Csr
    mean: float  # `trainset.global_mean` is a Python loop
    order: np.ndarray | None = None  # the dict's key order, which Surprise's SGD follows

    def reorder_rows(self) -> tuple[Csr, np.ndarray | slice, np.ndarray | slice]:
        """Return the matrix with its rows in `order`, that permutation, and its inverse."""
        if self.order is None:
            return self.matrix, slice(None), slice(None)
        return self.matrix.take_rows(self.order), self.order, self.order.argsort()


def convert_trainset(trainset: Trainset, by_user: bool) -> ConvertedTrainset:
    """Convert `trainset.ur` if `by_user`, else `trainset.ir`. Each row keeps its input order."""
    lists, shape = trainset.ur if by_user else trainset.ir, (trainset.n_users, trainset.n_items)
    n_rows, n_columns = shape if by_user else shape[::-1]
    rows = list(map(lists.get, range(n_rows), repeat([])))
    matrix, mean = _convert_rows(rows, n_columns)
    if (keys := list(lists)) == list(range(n_rows)):
        return ConvertedTrainset(trainset, matrix, mean)
    positions = {key: position for position, key in enumerate(keys)}
    order = np.argsort([positions.get(row, -1) for row in range(n_rows)])
    return ConvertedTrainset(trainset, matrix, mean, order)


def _convert_rows(rows: _Rows, n_columns: int) -> tuple[Csr, float]:
    indptr = _compute_indptr(rows)
    indices, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    total = read_rows(cast(list[object], rows), n_columns, indptr, indices, values)
    if math.isnan(total):
        return _convert_sequences([tuple(row) for row in rows], n_columns)
    return Csr(indptr, indices, values, n_columns), total / len(values)


def _convert_sequences(rows: _Rows, n_columns: int) -> tuple[Csr, float]:
    """The slow path, for a hand-built trainset whose entries are not plain (int, float) tuples."""
    indptr = _compute_indptr(rows)
    columns, ratings = zip(*chain.from_iterable(rows), strict=True)
    try:
        values = np.frombuffer(array("d", ratings))
    except TypeError as error:
        raise InputTypeError(f"The trainset's ratings must be numbers: {error}") from None
    indices = as_index_array("The trainset", columns, n_columns)
    return Csr(indptr, indices, as_finite_floats("The trainset", values), n_columns), values.mean()


def _compute_indptr(rows: _Rows) -> np.ndarray:
    indptr = compute_offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
    if not indptr[-1]:
        raise InputValueError("The trainset has no ratings, so there is nothing to fit")
    return indptr
