from fastrec._kernels.arrays import ByteArray, UInt64Array
from fastrec.utils.typing import FloatArray, Int64Array

CAPI_ADDRESS: int

def top_n(
    scores: FloatArray, indices: Int64Array, values: FloatArray, workspace: ByteArray
) -> None: ...
def select_by_median_of_medians(keys: UInt64Array, n: int) -> None: ...
