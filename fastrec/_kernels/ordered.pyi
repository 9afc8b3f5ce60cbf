from collections.abc import Sequence

import numpy as np

from fastrec._kernels.arrays import CsrLike
from fastrec.utils.typing import Float32Array, Float64Array

WIDTH_MULTIPLE: int

def run_svdpp_epoch(
    csr: CsrLike,
    mean: float,
    user_biases: Float64Array,
    item_biases: Float64Array,
    users: Float64Array,
    items: Float64Array,
    implicit: Float64Array,
    steps: Sequence[tuple[float, float]],
    workspace: Float64Array,
) -> None: ...
def update_nmf_side(
    csr: CsrLike,
    factors: Float64Array,
    other_factors: Float64Array,
    offsets: Float32Array | None,
    penalty: float,
    out: Float64Array,
    workspace: Float64Array,
) -> None: ...
def step_nmf_biases(
    csr: CsrLike,
    mean: float,
    user_biases: Float64Array,
    item_biases: Float64Array,
    users: Float64Array,
    items: Float64Array,
    steps: Sequence[tuple[float, float]],
    offsets: Float32Array,
) -> None: ...
def average_slopes(
    csr: CsrLike,
    deviations: Float64Array,
    supports: np.ndarray,
    batch: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: Float64Array,
    n_threads: int,
) -> None: ...
