from fastrec._kernels.arrays import ByteArray, CsrLike, Int16Array
from fastrec.utils.typing import Float32Array, Int32Array, Int64Array

ITEMS_PER_TILE: int
USERS_PER_BLOCK: int

def quantize_items(
    factors: Float32Array, tiles: Int16Array, scales: Float32Array, n_threads: int
) -> None: ...
def select_top_items(
    user_factors: Float32Array,
    users: Int32Array,
    item_factors: Float32Array,
    item_biases: Float32Array,
    excluded: CsrLike | None,
    denied: CsrLike | None,
    quantized_items: Int32Array | None,
    item_scales: Float32Array | None,
    indices: Int64Array,
    scores: Float32Array,
    workspace: ByteArray,
) -> None: ...
