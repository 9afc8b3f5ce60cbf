"""Encoding of integer ids as consecutive codes, and permutations."""

import numpy as np

from fastrec._kernels import encoding
from fastrec.errors import InputValueError
from fastrec.kernels.ranges import summarize_range
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.typing import Int32Array, Int64Array
from fastrec.utils.validation import MAX_INDEX

_MAX_NUMPY_LENGTH = 256  # up to this length, np.unique is faster than the kernels


def encode_integers(
    values: np.ndarray, n_threads: int | None = None
) -> tuple[Int64Array, Int32Array]:
    """Return the sorted distinct values, and each value's index among them."""
    values = np.ascontiguousarray(values, dtype=np.int64)
    if len(values) <= _MAX_NUMPY_LENGTH:
        distinct = np.unique(values)
        return distinct, distinct.searchsorted(values).astype(np.int32)
    codes = np.empty(len(values), np.int32)
    extremes, n_threads = (
        summarize_range(values, n_threads),
        resolve_threads(n_threads, len(values)),
    )
    minimum = int(extremes.min())
    span = int(extremes.max()) - minimum + 1
    if span <= min(4 * len(values), MAX_INDEX):
        table = np.zeros(span, np.int32)
        encoding.flag_present_values(values, minimum, table, n_threads)
        present = np.flatnonzero(table)
        table[present] = np.arange(len(present))
        encoding.look_up_codes(values, minimum, table, codes, n_threads)
        return present + minimum, codes
    distinct = _factorize_in_order(values, codes)
    order = np.argsort(distinct)
    return distinct[order], invert_permutation(order)[codes]


def _factorize_in_order(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    # A small table stays in cache; on overflow, retry with a larger one.
    for bits in (16, 19, 22, 25, 28, 32):
        distinct = np.empty(min(2 ** (bits - 1), MAX_INDEX), np.int64)
        count = encoding.factorize_in_order(values, np.full(2**bits, -1, np.int32), distinct, codes)
        if count >= 0:
            return distinct[:count]
    raise InputValueError(f"The number of distinct ids exceeds the limit of {MAX_INDEX:,}")


def invert_permutation(order: np.ndarray) -> Int32Array:
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    return rank


def argsort_descending(counts: np.ndarray) -> Int32Array:
    # NumPy sorts 16-bit keys by radix, so only the few larger counts need a comparison sort.
    keys = ~np.minimum(counts, 2**16 - 1).astype(np.uint16)
    order = np.argsort(keys, kind="stable").astype(np.int32)
    largest = order[: np.count_nonzero(keys == 0)]
    largest[:] = largest[np.argsort(-counts[largest], kind="stable")]
    return order
