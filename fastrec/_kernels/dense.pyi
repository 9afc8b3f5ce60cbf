from fastrec.utils.typing import Float32Array, Float64Array, Int64Array

VECTOR_LANES: int
PANEL_WIDTH: int

def multiply_tall(
    tall: Float32Array, small: Float32Array, out: Float32Array, n_threads: int
) -> None: ...
def compute_inner_products(
    left: Float32Array,
    right: Float32Array,
    is_lower: bool,
    partials: Float32Array,
    out: Float64Array,
    n_threads: int,
) -> None: ...
def copy_rows(
    source: Float32Array,
    rows: Int64Array | None,
    scales: Float32Array | None,
    out: Float32Array,
    n_threads: int,
) -> None: ...
def multiply_packed(
    left: Float32Array, panels: Float32Array, out: Float32Array, updates_lower: bool, n_threads: int
) -> None: ...
def mirror_lower(matrix: Float32Array, n_threads: int) -> None: ...
