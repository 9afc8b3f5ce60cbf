"""Validation and conversion of SciPy sparse matrices."""

import math
from typing import cast

import numpy as np
lazy from scipy.sparse import csc_array, csr_array, issparse

from fastrec.errors import InputTypeError, InputValueError
from fastrec.kernels.ranges import summarize_range
from fastrec.kernels.sparse.csr import Csr, build_latest_csr, check_offsets
from fastrec.kernels.sparse.repeats import sum_repeats
from fastrec.utils import validation
from fastrec.utils.typing import Float32Array, Int32Array, SparseMatrix
from fastrec.utils.validation import MAX_INDEX, as_index_array, check_array
from fastrec.utils.warnings import warn_caller


def _check_sparse(matrix: SparseMatrix, name: str) -> csr_array | csc_array:
    """Return `matrix` in its own format, cast because SciPy's base types lack attributes."""
    X = cast("csr_array | csc_array", matrix)
    if not issparse(matrix):
        raise InputTypeError(
            f"{name} must be a SciPy sparse matrix or array, not {type(X).__name__}: "
            "a dense array cannot distinguish 0 from a missing value"
        )
    if len(X.shape) != 2:
        raise InputValueError(f"{name} must have two dimensions, not shape {X.shape}")
    if max(X.shape) > MAX_INDEX:
        raise InputValueError(
            f"{name} has shape {X.shape}, and the limit is {MAX_INDEX:,} rows or columns; "
            "encode the ids as consecutive integers, as fastrec.Ratings does"
        )
    return X


def _convert_values(
    name: str, values: np.ndarray, allows_nan: bool, n_threads: int | None = 1
) -> Float32Array:
    if allows_nan:
        return validation.as_real_array(name, values).astype(np.float32, copy=False)
    if (extremes := summarize_range(values, n_threads)) is values:
        return validation.as_finite_floats(name, values)
    validation.as_finite_floats(name, extremes)
    return values.astype(np.float32, copy=False)


def _wrap_compressed(
    X: csr_array | csc_array, name: str, allows_nan: bool = False, n_threads: int | None = 1
) -> Csr:
    """Wrap a CSR or CSC matrix's arrays. The indices are bounds-checked, but may be unsorted."""
    n_rows, n_columns = X.shape if X.format == "csr" else X.shape[::-1]
    indptr = np.ascontiguousarray(X.indptr, dtype=np.int64)
    check_array(f"{name}.indptr", indptr, np.int64, n_rows + 1)
    as_index_array(
        f"{name}.indices", summarize_range(X.indices[: indptr[-1]], n_threads), n_columns
    )
    indices = np.ascontiguousarray(X.indices[: indptr[-1]], np.int32)
    values = _convert_values(name, X.data[: indptr[-1]], allows_nan, n_threads)
    check_offsets(indptr, min(len(indices), len(values)))
    return Csr(indptr, indices, values, n_columns)


def extract_entries(
    X: SparseMatrix, name: str = "X", allows_nan: bool = False
) -> tuple[Int32Array, Int32Array, Float32Array]:
    """Return the row index, column index and value of every stored entry."""
    X = _check_sparse(X, name)
    if X.format in ("csr", "csc"):
        csr = _wrap_compressed(X, name, allows_nan)
        major, minor = csr.expand_row_indices(), csr.indices
        return (major, minor, csr.values) if X.format == "csr" else (minor, major, csr.values)
    if math.prod(getattr(X, "blocksize", ())) > 1 and not X.data.all():
        raise InputValueError(
            f"{name} is a BSR matrix, whose blocks are padded with zeros that would count as "
            "ratings. Convert it with tocsr() and call eliminate_zeros()"
        )
    entries = X.tocoo()
    if not len(entries.row) == len(entries.col) == len(entries.data):
        raise InputValueError(f"{name}.row, {name}.col and {name}.data differ in length")
    return (
        as_index_array(f"{name}.row", entries.row, X.shape[0]),
        as_index_array(f"{name}.col", entries.col, X.shape[1]),
        _convert_values(name, entries.data, allows_nan),
    )


def as_csr(
    X: SparseMatrix | Csr, n_threads: int | None = None, name: str = "X", sums_repeats: bool = False
) -> Csr:
    """Convert any SciPy sparse format, without copying arrays that have the right layout."""
    if isinstance(X, Csr):
        return X
    X = _check_sparse(X, name)
    if X.format in ("csr", "csc"):
        csr = _wrap_compressed(X, name, False, n_threads)
        if not csr.flag_unsorted_rows(n_threads).any():
            return csr if X.format == "csr" else csr.transpose(n_threads)
    if sums_repeats:
        return sum_repeats(*extract_entries(X, name), X.shape, None, n_threads).matrix
    matrix, retained_mask = build_latest_csr(*extract_entries(X, name), X.shape, None, n_threads)
    if retained_mask is not None:
        n_duplicates = len(retained_mask) - matrix.nnz
        warn_caller(f"{name} repeats {n_duplicates:,} entries; the last value of each is used")
    return matrix
