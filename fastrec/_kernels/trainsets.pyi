from fastrec.utils.typing import Float32Array, Int32Array, Int64Array

def read_rows(
    rows: list[object],
    n_columns: int,
    indptr: Int64Array,
    indices: Int32Array,
    values: Float32Array,
) -> float: ...
