# `make_problem_set` in logistic.pyx lists the attributes of `problems`.

from fastrec._kernels.arrays import ByteArray, CsrLike
from fastrec.utils.typing import Float32Array, Float64Array, Int32Array, Int64Array

def get_workspace_bytes(is_l1: bool, n_raters: int, n_features: int) -> int: ...
def get_max_weight_count(n_raters: int, n_features: int) -> int: ...
def fit_l1(
    problems: object,
    rows: Int64Array,
    starts: Int64Array,
    counts: Int64Array,
    features: Int32Array,
    weights: Float32Array,
    intercepts: Float32Array,
    converged: ByteArray,
    workspace: ByteArray,
    stop_flag: Int32Array,
) -> None: ...
def fit_l2(
    problems: object,
    rows: Int64Array,
    row_squares: Float64Array,
    weights: Float32Array,
    intercepts: Float32Array,
    converged: ByteArray,
    workspace: ByteArray,
    stop_flag: Int32Array,
) -> None: ...
def compute_dense_logits(
    csr: CsrLike,
    weights: Float32Array,
    users: Int32Array,
    rows: Int32Array,
    positions: Int32Array,
    out: Float32Array,
    n_threads: int,
) -> None: ...
def compute_sparse_logits(
    csr: CsrLike,
    weight_csr: CsrLike,
    users: Int32Array,
    rows: Int32Array,
    positions: Int32Array,
    group_bounds: Int64Array,
    out: Float32Array,
    row_buffers: Float32Array,
) -> None: ...
def compute_split_means(
    csr: CsrLike,
    users: Int32Array,
    centers: Float64Array,
    above: Float64Array,
    below: Float64Array,
    n_threads: int,
) -> None: ...
