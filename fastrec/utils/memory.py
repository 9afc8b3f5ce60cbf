"""Memory limits, and aligned allocation for the kernels."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from fastrec.utils.typing import Float32Array

CACHE_LINE_BYTES = 64


@cache
def get_memory_limit() -> int:
    """Return the physical memory in bytes, or the cgroup limit if that is lower."""
    limits = [2**40]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    return min([*limits, *read_cgroup_limits(Path("/"))])


def read_cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits in bytes of this process's cgroup and its ancestors, v1 and v2."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            mount, file_name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, file_name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        # A container mounts its own cgroup as the root, so only some of these exist.
        cgroup = Path(name.lstrip("/"))
        for directory in cgroup, *cgroup.parents:
            with contextlib.suppress(ValueError, OSError):  # "max" means no limit
                yield int((mount / directory / file_name).read_text())


def require_memory(n_bytes: float, description: str, remedy: str) -> None:
    """Raise MemoryError if `n_bytes` exceeds the memory limit."""
    if n_bytes > get_memory_limit():
        raise MemoryError(
            f"{description} needs {n_bytes / 1e9:,.1f} GB, but the memory limit is "
            f"{get_memory_limit() / 1e9:,.1f} GB; {remedy}"
        )


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Allocate zeros aligned to a cache line, so that no SIMD vector spans two lines."""
    return _allocate_array(np.zeros, shape, dtype)


def allocate_uninitialized(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """As `allocate_aligned`, for an array that is about to be overwritten."""
    return _allocate_array(np.empty, shape, dtype)


def _allocate_array(
    allocate: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = allocate(n_bytes + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


def pad_rows(matrix: np.ndarray, multiple: int) -> Float32Array:
    """Return an aligned float32 copy, zero-padded to a width that `multiple` divides."""
    result = allocate_aligned((len(matrix), round_up(max(matrix.shape[1], 1), multiple)))
    result[:, : matrix.shape[1]] = matrix
    return result


def allocate_scratch(n_threads: int, n_bytes: int) -> np.ndarray:
    """Allocate one zeroed uint8 row per thread. Kernels read the thread count from its shape."""
    return allocate_aligned((n_threads, round_up(int(n_bytes) + 1, CACHE_LINE_BYTES)), np.uint8)
