from typing import Protocol

import numpy as np
from numpy.typing import NDArray

type ByteArray = NDArray[np.uint8]
type Int16Array = NDArray[np.int16]
type UInt64Array = NDArray[np.uint64]

class CsrLike(Protocol):
    """The attributes that `as_csr` in include/arrays.pxd reads."""

    @property
    def indptr(self) -> np.ndarray: ...
    @property
    def indices(self) -> np.ndarray: ...
    @property
    def values(self) -> np.ndarray: ...
    @property
    def n_columns(self) -> int: ...
