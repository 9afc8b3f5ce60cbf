# `make_queries` in neighbors.pyx lists the attributes of `batch` and `out`.

from fastrec._kernels.arrays import ByteArray, CsrLike
from fastrec.utils.typing import Float32Array, FloatArray, Int32Array, Int64Array

def get_workspace_bytes(max_ratings: int) -> int: ...
def sum_dense_neighbors(
    ratings: CsrLike,
    similarity: FloatArray,
    batch: object,
    self_columns: Int32Array,
    n_neighbors: int,
    threshold: float,
    out: object,
    workspace: ByteArray,
) -> None: ...
def sum_sparse_neighbors(
    ratings: CsrLike,
    similarity: CsrLike,
    batch: object,
    self_columns: Int32Array,
    group_bounds: Int64Array,
    n_neighbors: int,
    threshold: float,
    out: object,
    workspace: ByteArray,
    row_buffers: Float32Array,
) -> None: ...
