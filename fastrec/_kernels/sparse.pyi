from fastrec._kernels.arrays import ByteArray, CsrLike, UInt64Array
from fastrec.utils.typing import Float32Array, Float64Array, Int32Array, Int64Array

def sort_by_column(
    source: CsrLike,
    labels: Int32Array | None,
    row_order: Int32Array,
    key_order: Int32Array | None,
    bounds: Int64Array,
    cursors: Int64Array,
    out: CsrLike,
    n_threads: int,
) -> None: ...
def flag_unsorted_rows(csr: CsrLike, flags: ByteArray, n_threads: int) -> None: ...
def compute_row_moments(
    csr: CsrLike,
    row_offsets: Float64Array | None,
    column_offsets: Float64Array | None,
    sums: Float64Array,
    squares: Float64Array,
    n_threads: int,
) -> None: ...
def sum_gathered_columns(
    csr: CsrLike, column_values: Float64Array | None, sums: Float64Array, n_threads: int
) -> None: ...
def subtract_offsets(
    csr: CsrLike,
    row_offsets: Float64Array | None,
    column_offsets: Float64Array | None,
    row_scales: Float64Array | None,
    values: Float32Array,
    n_threads: int,
) -> None: ...
def count_columns(indices: Int32Array, counts: Int64Array) -> None: ...
def pack_rows(
    starts: Int64Array,
    indptr: Int64Array,
    indices: Int32Array,
    values: Float32Array,
    packed_indices: Int32Array,
    packed_values: Float32Array,
    n_threads: int,
) -> None: ...
def join_rows(
    left_csr: CsrLike, right_csr: CsrLike, indices: Int32Array, values: Float32Array, n_threads: int
) -> None: ...
def locate_pairs(
    csr: CsrLike,
    rows: Int32Array,
    columns: Int32Array,
    offsets: Int64Array,
    is_stored: ByteArray,
    n_threads: int,
) -> None: ...
def flag_changed_entries(
    csr: CsrLike, previous_csr: CsrLike, flags: ByteArray, n_threads: int
) -> None: ...
def sort_distinct_rows(
    indptr: Int64Array, indices: Int32Array, counts: Int64Array, bitmaps: UInt64Array
) -> None: ...
