from fastrec._kernels.arrays import ByteArray, CsrLike
from fastrec.utils.typing import Float32Array

N_QUANTILES: int
VECTOR_LANES: int

def pack_pairs(regressors: Float32Array, pairs: Float32Array, n_threads: int) -> None: ...
def get_header_bytes(n_pairs: int) -> int: ...
def get_workspace_bytes(n_pairs: int, max_long_count: int, max_short_count: int) -> int: ...
def sweep_rows(
    csr: CsrLike,
    pairs: Float32Array,
    means: Float32Array,
    rows: Float32Array,
    squares: Float32Array,
    size: int,
    n_long_rows: int,
    noise_precision: float,
    correlation: float,
    quantiles: Float32Array,
    key: int,
    first_stream: int,
    start: int,
    stop: int,
    workspace: ByteArray,
) -> None: ...
