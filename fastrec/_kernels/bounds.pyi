from fastrec._kernels.arrays import ByteArray, CsrLike
from fastrec.utils.typing import Float32Array

STRIP_WIDTH: int

def bound_neighbor_means(
    residuals: CsrLike,
    similarity: Float32Array,
    n_neighbors: float,
    threshold: float,
    damping: float,
    residual_floor: float,
    out: Float32Array,
    workspace: ByteArray,
) -> None: ...
