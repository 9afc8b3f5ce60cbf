from fastrec._kernels.arrays import CsrLike
from fastrec.utils.typing import Float32Array, Float64Array, Int32Array, Int64Array

PANEL_WIDTH: int

def score_pairs(
    user_factors: Float32Array,
    user_biases: Float32Array,
    item_factors: Float32Array,
    item_biases: Float32Array,
    users: Int32Array,
    items: Int32Array,
    out: Float32Array,
    n_threads: int,
) -> None: ...
def compute_residuals(
    csr: CsrLike,
    user_factors: Float32Array,
    user_biases: Float32Array,
    item_factors: Float32Array,
    item_biases: Float32Array,
    out: Float32Array | None,
    squares: Float64Array,
    n_threads: int,
) -> None: ...
def add_dense_product(
    csr: CsrLike, dense: Float32Array, out: Float32Array, n_threads: int
) -> None: ...
def add_by_group(groups: Int32Array, values: Float32Array, sums: Float64Array) -> None: ...
def subtract_by_group(
    groups: Int32Array,
    offsets: Float32Array,
    values: Float32Array,
    out: Float32Array,
    n_threads: int,
) -> None: ...
def multiply_pattern(
    csr: CsrLike,
    bounds: Int64Array,
    panel: Float32Array,
    row_scales: Float32Array | None,
    out: Float32Array,
    n_threads: int,
) -> None: ...
