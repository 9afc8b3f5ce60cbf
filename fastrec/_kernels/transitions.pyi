from fastrec._kernels.arrays import ByteArray, CsrLike
from fastrec.utils.typing import Float32Array, Int32Array, Int64Array

def select_transitions(
    sequences: CsrLike,
    by_item: CsrLike,
    offsets: Int32Array,
    window: Float32Array,
    item_scales: Float32Array,
    first: int,
    indices: Int32Array,
    values: Float32Array,
    counts: Int64Array,
    workspace: ByteArray,
) -> None: ...
