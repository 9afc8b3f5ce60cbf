"""The small set of values, such as stars, that ratings take."""

import numpy as np

from fastrec.errors import InputValueError
from fastrec.kernels.sparse.csr import Csr

MAX_LEVELS = 21
_BLOCK_SIZE = 2**16


def find_rating_levels(ratings: Csr, model_name: str) -> np.ndarray:
    """Return the sorted distinct ratings. Raise if there are more than `MAX_LEVELS`."""
    levels = np.empty(0, np.float32)
    for start in range(0, ratings.nnz, _BLOCK_SIZE):
        levels = np.union1d(levels, ratings.values[start : start + _BLOCK_SIZE])
        if len(levels) > MAX_LEVELS:
            raise InputValueError(
                f"{model_name} needs ratings on at most {MAX_LEVELS} levels, such as stars, and "
                f"these take {len(levels):,} values or more; round them, or choose another model"
            )
    return levels
