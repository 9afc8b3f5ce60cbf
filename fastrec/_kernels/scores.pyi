from fastrec._kernels.arrays import ByteArray, CsrLike
from fastrec.utils.typing import Float32Array, Int64Array

def add_sparse_product(
    queries: CsrLike, weights: CsrLike, out: Float32Array, n_threads: int
) -> None: ...
def rank_dense_rows(
    block: Float32Array,
    biases: Float32Array,
    excluded: CsrLike,
    indices: Int64Array,
    scores: Float32Array,
    workspace: ByteArray,
) -> None: ...
def rank_sparse_products(
    queries: CsrLike,
    weights: CsrLike,
    biases: Float32Array,
    excluded: CsrLike,
    indices: Int64Array,
    scores: Float32Array,
    workspace: ByteArray,
) -> None: ...
def add_normalized_rows(
    scores: Float32Array,
    seen: CsrLike,
    weight: float,
    saved: Float32Array,
    total: Float32Array,
    factors: Float32Array,
    n_threads: int,
) -> None: ...
def rank_entries(
    csr: CsrLike, indices: Int64Array, scores: Float32Array, workspace: ByteArray
) -> None: ...
def gather_sparse_product(
    queries: CsrLike,
    weights: CsrLike,
    pairs: CsrLike,
    values: Float32Array,
    workspace: Float32Array,
) -> None: ...
