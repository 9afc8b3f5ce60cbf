"""Argument validation. Each error message names the parameter and the value."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import cast, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastrec.errors import ArgumentTypeError, ArgumentValueError, InputTypeError, InputValueError
from fastrec.utils.typing import BoolArray, Float32Array, Int32Array, RandomStateLike

MAX_INDEX = 2**31 - 2


def build_unknown_name_error(
    label: str, value: object, valid: Iterable[object]
) -> ArgumentValueError:
    names = [str(choice) for choice in valid]
    nearest = get_close_matches(str(value), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return ArgumentValueError(
        f"Unknown {label} {value!r}.{hint} Valid: {', '.join(names) or 'none'}."
    )


def check_choice[T](label: str, value: T, choices: Iterable[object]) -> T:
    if value not in list(choices):
        raise build_unknown_name_error(label, value, choices)
    return value


def check_integer(name: str, value: object, minimum: int = 0, maximum: float = math.inf) -> int:
    if type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool)):
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}")
    _check_range(name, int(value), minimum, maximum)
    return int(value)


def check_number(
    name: str, value: object, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise ArgumentTypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ArgumentValueError(f"{name} must be finite, not {value}")
    _check_range(name, cast(float, value), minimum, maximum)
    return float(value)


def check_positive(name: str, value: object) -> float:
    if (number := check_number(name, value)) <= 0:
        raise ArgumentValueError(f"{name} must be positive, not {value}")
    return number


def check_bool(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ArgumentTypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_seed(random_state: RandomStateLike) -> int | None:
    """Return an integer or None unchanged, and draw a seed from a Generator or a RandomState."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(7))
    return None if random_state is None else check_integer("random_state", random_state)


def _check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if value < minimum:
        raise ArgumentValueError(f"{name} must be at least {minimum:,}, not {value:,}")
    if value > maximum:
        raise ArgumentValueError(f"{name} must be at most {maximum:,}, not {value:,}")


def as_index_array(name: str, values: ArrayLike, size: int) -> Int32Array:
    """Return `values` as contiguous int32 indices in [0, `size`)."""
    array = np.atleast_1d(values)
    if array.ndim != 1:
        raise InputValueError(f"{name} must have one dimension, not shape {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise InputTypeError(f"{name} must contain integer indices, not {array.dtype}")
    if array.size and (array.min() < 0 or array.max() >= size):
        index = array[(array < 0) | (array >= size)][0]
        raise IndexRangeError(f"{name} contains the index {index}, outside 0 to {size - 1}")
    return np.ascontiguousarray(array, dtype=np.int32)


class IndexRangeError(IndexError, InputValueError):
    """An index is out of bounds."""


def as_mask(name: str, values: ArrayLike, length: int) -> BoolArray:
    mask = np.asarray(values)
    check_shape(name, mask.shape, length)
    if mask.dtype != bool:
        raise InputValueError(f"{name} must contain booleans, not {mask.dtype}")
    return mask


def as_real_array(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputTypeError(f"{name} must contain real numbers, not {array.dtype}")
    return array


@overload
def as_finite_floats(name: str, values: ArrayLike) -> Float32Array: ...
@overload
def as_finite_floats[T: np.floating](
    name: str, values: ArrayLike, dtype: type[T]
) -> NDArray[T]: ...
def as_finite_floats(name: str, values: ArrayLike, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return `values` as a contiguous array of `dtype`, copying only if necessary."""
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(as_real_array(name, values), dtype=dtype)
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        cause = "NaN" if np.isnan(array).any() else f"a value that is infinite as {array.dtype}"
        raise InputValueError(f"{name} contains {cause}; every value must be finite")
    return array


def check_array(name: str, array: object, dtype: DTypeLike, *shape: int | None) -> None:
    """Require the exact dtype and layout that a kernel assumes. None matches any length."""
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.flags.c_contiguous
        and array.ndim == len(shape)
        and all(size in (None, actual) for size, actual in zip(shape, array.shape, strict=True))
    ):
        raise InputValueError(
            f"{name} is not a contiguous {np.dtype(dtype)} array of shape {shape}"
        )
    if array.dtype.kind == "f":
        as_finite_floats(name, array, array.dtype.type)


def check_shape(name: str, shape: tuple[int, ...], *expected: int) -> None:
    if shape != expected:
        raise InputValueError(f"{name} must have shape {expected}, not {shape}")


def check_codes(name: str, array: np.ndarray, length: int | None, minimum: int, stop: int) -> None:
    check_array(name, array, np.int32, length)
    if len(array) and (array.min() < minimum or array.max() >= stop):
        raise InputValueError(f"{name} contains an index out of range [{minimum}, {stop})")
