# `make_problem` in include/similarity_rows.pxi lists the attributes of `engine`.

from fastrec._kernels.arrays import ByteArray, CsrLike, UInt64Array
from fastrec.utils.typing import Float32Array, FloatArray, Int32Array, Int64Array

CAPI_ADDRESS: int
PANEL_ROW_BYTES: int
MIN_POSITIVE_FLOAT32: float

def get_panel_workspace_bytes(engine: object) -> int: ...
def compute_dense_rows(
    engine: object,
    queries: CsrLike,
    rows: Int32Array,
    self_columns: Int32Array,
    tasks: Int64Array,
    out: FloatArray,
    workspace: ByteArray,
) -> None: ...
def get_sparse_workspace_bytes(n_items: int, n_terms: int, top_n: int) -> int: ...
def compute_sparse_rows(
    engine: object,
    queries: CsrLike,
    rows: Int32Array,
    self_columns: Int32Array,
    top_n: int,
    starts: Int64Array,
    counts: Int64Array,
    indices: Int32Array,
    values: Float32Array,
    workspace: FloatArray,
) -> None: ...
def update_top_lists(
    block: Float32Array,
    first: int,
    labels: Int32Array,
    keys: UInt64Array,
    lengths: Int64Array,
    thresholds: Float32Array,
    indices: Int32Array,
    values: Float32Array,
    counts: Int64Array,
    n_threads: int,
) -> None: ...
def scatter_block(
    block: FloatArray,
    first: int,
    labels: Int32Array,
    ranks: Int32Array,
    out: FloatArray,
    n_threads: int,
) -> None: ...
def relabel_columns(
    block: FloatArray, ranks: Int32Array, out: FloatArray, n_threads: int
) -> None: ...
