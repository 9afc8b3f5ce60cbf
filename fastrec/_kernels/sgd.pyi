# `train_tiles` in sgd.pyx lists the attributes of `state`.

from fastrec._kernels.arrays import CsrLike
from fastrec.utils.typing import Float64Array, Int32Array, Int64Array

CAPI_ADDRESS: int
VECTOR_LANES: int

def build_tiles(
    csr: CsrLike,
    user_bounds: Int64Array,
    item_blocks: Int32Array,
    mean: float,
    scale: float,
    ends: Int64Array,
    ratings: Int32Array,
    sources: Int64Array | None,
    n_threads: int,
) -> None: ...
def train_tiles(
    state: object,
    rate: float,
    group_size: int,
    tiles: Int64Array,
    losses: Float64Array,
    n_threads: int,
) -> None: ...
