from collections.abc import Sequence

from fastrec._kernels.arrays import CsrLike
from fastrec.utils.typing import Float64Array, Int64Array

def compute_totals(
    csr: CsrLike,
    bounds: Int64Array,
    mean: float,
    row_stats: Float64Array,
    column_stats: Float64Array,
    n_threads: int,
) -> None: ...
def refit_biases(
    csr: CsrLike,
    bounds: Int64Array,
    totals: Sequence[Float64Array],
    scales: Sequence[Float64Array],
    row_sums: Float64Array,
    column_sums: Float64Array,
    column_biases: Float64Array,
    partial_sums: Float64Array,
    n_iterations: int,
    n_threads: int,
) -> None: ...
def run_sequential_epoch(
    csr: CsrLike,
    mean: float,
    rate: float,
    regularization: float,
    row_biases: Float64Array,
    column_biases: Float64Array,
) -> float: ...
