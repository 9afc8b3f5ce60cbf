"""Type aliases that all packages share. They are evaluated only by type checkers."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Protocol

lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from scipy.sparse import csr_matrix, sparray, spmatrix

type BoolArray = NDArray[np.bool]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type FloatArray = NDArray[np.floating]
type IdArray = NDArray[np.int64 | np.object_]  # the objects are str

type SparseMatrix = sparray | spmatrix
type CsrMatrix = csr_matrix[np.float32]
type StrPath = str | os.PathLike[str]
type RandomStateLike = int | np.random.Generator | np.random.RandomState | None


class SupportsArray(Protocol):
    def __array__(self) -> np.ndarray: ...


# A list, an array, or a pandas, Polars or Arrow column.
type Column[T] = Iterable[T] | SupportsArray
type Id = int | str | np.integer
type Ids = Column[Id]
type Time = float | str | date | np.datetime64
type Times = Column[Time | None]

# The readers' `columns` and `id_types`.
type ColumnSpec = str | Sequence[str | int | None] | Mapping[str, str | int | None] | None
type IdType = type | str | None
type IdTypes = IdType | Sequence[IdType] | Mapping[str, IdType]
