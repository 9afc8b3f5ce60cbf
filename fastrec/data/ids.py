"""The map between external ids and the codes 0, 1, 2, ... that kernels use."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import count, repeat
from typing import Any, cast

import numpy as np
lazy import pyarrow
lazy from numpy.typing import NDArray

from fastrec.data.arrays import NUMBER_TYPES, as_array, is_missing
from fastrec.errors import InputTypeError, InputValueError
from fastrec.kernels.sparse.encoding import encode_integers, invert_permutation
from fastrec.utils.typing import BoolArray, Id, IdArray, Ids, Int32Array

_MAX_ID = np.iinfo(np.int64).max
# A table indexed by id is used up to this many slots per id, which bounds its memory.
_MAX_SLOTS_PER_ID = 16
# From this many rows on, it is faster to look up each distinct id only once.
_MIN_ROWS_TO_FACTORIZE = 10_000
_TEXT_TYPE_PREFIXES = ("str", "large_string", "categor", "enum", "dictionary")


class IdMap:
    """Distinct ids, all integers or all strings; an id's position is its code.

    The `role` argument of the methods, such as "user" or "item", names the ids in error messages.

    Parameters
    ----------
    ids : ndarray of shape (n_ids,), int64 or ``str`` objects
        Not validated or copied. To build a map from raw values, use `encode`.
    """

    def __init__(self, ids: np.ndarray) -> None:
        self.ids = ids
        self.id_type: type = str if ids.dtype == object else int

    @classmethod
    def encode(cls, values: object, role: str = "user") -> tuple[IdMap, Int32Array]:
        """Return the map of the distinct values, sorted, and each value's int32 code."""
        if (factorized := _factorize_column(values)) is not None:
            id_map, codes = cls.encode(factorized[0], role)
            return id_map, codes[factorized[1]]
        ids = as_ids(values, role)
        if ids.dtype != object:
            distinct, codes = encode_integers(ids)
            return cls(distinct), codes
        first_codes: dict[str, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(first_codes.__getitem__, ids), np.int32, len(ids))
        names = [*first_codes]
        order = np.array(sorted(range(len(names)), key=names.__getitem__), np.int64)
        return cls(np.array(names, dtype=object)[order]), invert_permutation(order)[codes]

    def get_codes(self, values: object, role: str = "user") -> Int32Array:
        """Return each value's int32 code, or -1 where it is unknown."""
        if values is self.ids:
            return np.arange(len(self), dtype=np.int32)
        if (factorized := _factorize_column(values)) is not None:
            return np.asarray(self.get_codes(factorized[0], role)[factorized[1]])
        ids = as_ids(values, role)
        if not len(ids) or not len(self):
            return np.full(len(ids), -1, np.int32)
        if (str if ids.dtype == object else int) is not self.id_type:
            known, actual = _describe_type(self.ids.item(0)), _describe_type(ids.item(0))
            raise InputTypeError(f"The known {role} ids are {known}, but these are {actual}.")
        if self.id_type is str:
            return np.fromiter(map(self._code_by_id.get, ids, repeat(-1)), np.int32, len(ids))
        if self._lookup_table is not None:
            lowest, table = self._lookup_table
            # Unsigned, an id below the lowest wraps around and is clamped to the last slot's -1.
            slots: NDArray[np.uint64] = (ids - lowest).view(np.uint64)
            np.minimum(slots, np.uint64(len(table) - 1), out=slots)
            return table[slots.view(np.int64)]
        if len(ids) < _MIN_ROWS_TO_FACTORIZE:
            return self._search_codes(ids)
        distinct, indices = encode_integers(ids, n_threads=1)
        return np.asarray(self._search_codes(distinct)[indices])

    def get_code(self, value: object, role: str = "user") -> int:
        """Return one id's code, or -1 if it is unknown."""
        if type(value) is self.id_type or (self.id_type is int and isinstance(value, np.integer)):
            return self._code_by_id.get(value, -1)
        return int(self.get_codes([value], role)[0])

    def extend_ids(self, values: object, role: str = "user") -> IdMap:
        """Return a map with the same codes, and the unknown ids of `values` appended in order."""
        ids = as_ids(values, role)
        new_ids = list(dict.fromkeys(ids[self.get_codes(ids, role) < 0]))
        return IdMap(np.concatenate([self.ids, np.array(new_ids, ids.dtype)])) if new_ids else self

    def flag_others(self, values: object, role: str = "user") -> BoolArray:
        """Return, for each code, whether its id is not among `values`."""
        mask = np.ones(len(self) + 1, bool)
        mask[self.get_codes(values, role)] = False
        return mask[:-1]

    def drop_unused(self, codes: np.ndarray) -> tuple[IdMap, np.ndarray]:
        """Return the map of the ids that occur in `codes`, and `codes` renumbered for it."""
        is_used = np.zeros(len(self), bool)
        is_used[codes] = True
        if is_used.all():
            return self, np.ascontiguousarray(codes)
        return IdMap(self.ids[is_used]), (np.cumsum(is_used, dtype=np.int32) - 1)[codes]

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"IdMap({len(self):,} {self.id_type.__name__} ids)"

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return IdMap, (self.ids,)

    def _search_codes(self, ids: np.ndarray) -> Int32Array:
        ordered, order = self._sorted_index
        indices = np.minimum(ordered.searchsorted(ids), len(ordered) - 1)
        return np.where(ordered[indices] == ids, order[indices], np.int32(-1))

    # Threads that race to build a lookup build equal ones, and only complete ones are published.
    @cached_property
    def _code_by_id(self) -> dict[object, int]:
        return dict(zip(self.ids.tolist(), count()))

    @cached_property
    def _sorted_index(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.ids, kind="stable").astype(np.int32)
        return self.ids[order], order

    @cached_property
    def _lookup_table(self) -> tuple[int, Int32Array] | None:
        lowest, highest = int(self.ids.min()), int(self.ids.max())
        if highest - lowest > _MAX_SLOTS_PER_ID * len(self):
            return None
        table = np.full(highest - lowest + 2, -1, np.int32)
        table[self.ids - lowest] = np.arange(len(self))
        return lowest, table


def is_single_id(value: object) -> bool:
    """Whether `value` is a scalar rather than a collection of ids."""
    if isinstance(value, (int, str, bytes)):
        return True
    return not hasattr(value, "__iter__") or getattr(value, "ndim", None) == 0


def rank_texts(texts: list[str]) -> tuple[IdMap, Int32Array]:
    """`IdMap.encode` for valid Unicode with few repeats, where sorting is faster than hashing."""
    order = np.array(texts, np.dtypes.StringDType()).argsort(kind="stable")
    ids, is_first = np.array(texts, object)[order], np.ones(len(texts), bool)
    is_first[1:] = ids[1:] != ids[:-1]
    return IdMap(ids[is_first]), (is_first.cumsum(dtype=np.int32) - 1)[invert_permutation(order)]


def as_ids(values: object, role: str = "user") -> np.ndarray:
    """Return ids as int64 or as objects that are all ``str``. The result may share memory."""
    array = as_array(values, f"{role} ids")
    dtype_kind = array.dtype.kind
    if not len(array):
        return np.empty(0, np.int64)
    if dtype_kind == "i" or (dtype_kind == "u" and array.max() <= _MAX_ID):
        return np.ascontiguousarray(array, np.int64)
    if dtype_kind == "f":
        is_exact = (np.abs(array) < _get_exact_limit(array.dtype)) & (array == np.floor(array))
        if not is_exact.all():
            row = int(is_exact.argmin())
            _as_id(array[row], row, role)  # raises
        return array.astype(np.int64)
    if dtype_kind not in "uO":
        raise InputTypeError(f"The {role} ids must be integers or strings, not {array.dtype}.")
    types = set(map(type, array))
    if types == {str}:
        return array
    if types <= {int, np.int64, np.int32}:
        with suppress(OverflowError):  # _as_id reports the value
            return array.astype(np.int64)
    ids = [_as_id(value, row, role) for row, value in enumerate(array)]
    examples = {type(value): value for value in reversed(ids)}
    if len(examples) > 1:
        integers, strings = _describe_type(examples[int]), _describe_type(examples[str])
        raise InputTypeError(f"The {role} ids mix {integers}, with {strings}. Use one type.")
    return np.array(ids, dtype=object if str in examples else np.int64)


def _describe_type(example: object) -> str:
    type_name = "strings (str)" if isinstance(example, str) else "integers (int)"
    return f"{type_name}, such as {example!r}"


def _as_id(value: object, row: int, role: str) -> int | str:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode()
    if is_single_id(value) and is_missing(value):
        raise InputValueError(f"The {role} id in row {row} is missing.")
    if isinstance(value, bool | np.bool_) or not isinstance(value, NUMBER_TYPES):
        raise InputTypeError(f"Each {role} id must be an int or a str, not {type(value).__name__}.")
    number = cast(float, value)
    is_float = isinstance(value, float | np.floating)
    if (is_float and abs(number) >= _get_exact_limit(type(value))) or number != int(number):
        raise InputValueError(
            f"The {role} id in row {row} is the float {value}, which is not exactly an integer. "
            "Pass ids as integers or strings."
        )
    if not ~_MAX_ID <= int(number) <= _MAX_ID:
        raise InputValueError(f"The {role} id {value} does not fit in 64 bits. Use string ids.")
    return int(number)


def _get_exact_limit(float_type: type | np.dtype) -> float:
    """Return the magnitude from which `float_type` no longer tells adjacent integers apart."""
    return 2.0 ** min(np.finfo(float_type).nmant + 1, 53)


def _factorize_column(values: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Return (distinct values, indices into them) for a frame's long text or categorical column.

    The frame's library computes them without creating a Python string for every row.
    """
    if isinstance(values, list | np.ndarray):
        return None
    type_name = str(getattr(values, "dtype", getattr(values, "type", ""))).lower()
    if not type_name.startswith(_TEXT_TYPE_PREFIXES) or len(values) < _MIN_ROWS_TO_FACTORIZE:
        return None
    if hasattr(values, "factorize"):  # pandas
        indices, distinct = values.factorize()
        return (np.asarray(distinct), indices) if indices.min() >= 0 else None
    if hasattr(values, "to_physical") and not values.null_count():  # Polars
        texts = values.cast(str)
        distinct = texts.unique()
        return distinct.to_numpy(), texts.replace_strict(distinct, range(len(distinct))).to_numpy()
    if hasattr(values, "dictionary_encode") and not values.null_count:  # Arrow
        # Arrow cannot decode string_view from a dictionary.
        if "dictionary<values=string_view" in type_name:
            values = values.cast(pyarrow.dictionary(values.type.index_type, pyarrow.large_string()))
        plain = values.cast(values.type.value_type) if "dictionary" in type_name else values
        encoded = plain.dictionary_encode()
        encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
        return np.asarray(encoded.dictionary), np.asarray(encoded.indices)
    return None


def as_id_array(ids: Id | Ids, side: str) -> IdArray:
    """Return one id or many as a new array. `side` is "user" or "item", for error messages."""
    if type(ids) is str:
        return np.array([ids], object)
    return as_ids([ids] if is_single_id(ids) else ids, side).copy()
