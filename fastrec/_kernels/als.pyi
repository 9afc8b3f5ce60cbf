from fastrec._kernels.arrays import CsrLike
from fastrec.utils.typing import Float32Array

def solve_rows(
    csr: CsrLike,
    fixed: Float32Array,
    eigenvalues: Float32Array,
    alpha: float,
    penalties: Float32Array,
    n_steps: int,
    start: int,
    stop: int,
    factors: Float32Array,
    workspace: Float32Array,
) -> None: ...
