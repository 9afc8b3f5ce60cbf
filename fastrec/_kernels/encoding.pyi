from fastrec.utils.typing import Int32Array, Int64Array

def flag_present_values(
    values: Int64Array, minimum: int, table: Int32Array, n_threads: int
) -> None: ...
def look_up_codes(
    values: Int32Array | Int64Array,
    minimum: int,
    table: Int32Array,
    out: Int32Array,
    n_threads: int,
) -> None: ...
def factorize_in_order(
    values: Int64Array, table: Int32Array, uniques: Int64Array, out: Int32Array
) -> int: ...
