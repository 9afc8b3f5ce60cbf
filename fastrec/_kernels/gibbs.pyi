from fastrec._kernels.arrays import ByteArray, CsrLike
from fastrec.utils.typing import Float32Array

FACTOR_MULTIPLE: int

def get_workspace_bytes(n_factors: int, width: int) -> int: ...
def draw_rows(
    csr: CsrLike,
    other_factors: Float32Array,
    other_biases: Float32Array,
    precision: Float32Array,
    prior_shifts: Float32Array,
    ridges: Float32Array | None,
    noise_precision: float,
    key: int,
    start: int,
    stop: int,
    means: Float32Array,
    draws: Float32Array | None,
    workspace: ByteArray,
) -> None: ...
