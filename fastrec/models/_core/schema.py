"""Model state as JSON and arrays. Only registered dataclasses can be built from a file."""

import dataclasses
import typing
from collections.abc import Callable, Mapping
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, TypeAliasType, dataclass_transform, get_args, get_origin

import numpy as np

from fastrec.data.ids import IdMap
from fastrec.errors import InputTypeError, InputValueError
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.parameters import Parameters

type Fields = dict[str, Any]
# Converts one record's tag and decoded fields from an earlier format version to the current one.
type Migration = Callable[[str, Fields], tuple[str, Fields]]


class Schema(NamedTuple):
    tag: str
    record_type: type
    keys: list[str]


_MAX_DERIVED_BYTES, _MAX_DERIVED_BYTES_PER_ROW = 4e6, 80
SCHEMA_BY_TAG: dict[str, Schema] = {}
_SCHEMA_BY_TYPE: dict[type, Schema] = {}


def register_schema[T: type](tag: str, keys: str | None = None) -> Callable[[T], T]:
    """Return a decorator that declares how a dataclass is stored.

    `tag` and the field names are the file format, which `tests/models/saved` records for each
    version. The space-separated `keys`, if given, must equal the field names.
    """

    def register(record_type: T) -> T:
        field_names = [field.name for field in dataclasses.fields(record_type)]
        if tag in SCHEMA_BY_TAG or record_type in _SCHEMA_BY_TYPE:
            raise ValueError(f"tag {tag!r} or type {record_type.__name__} is already registered")
        if keys is not None and sorted(keys.split()) != sorted(field_names):
            raise ValueError(f"The keys of tag {tag!r} must cover the fields {field_names}")
        SCHEMA_BY_TAG[tag] = _SCHEMA_BY_TYPE[record_type] = Schema(tag, record_type, field_names)
        return record_type

    return register


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(dataclasses.field,))
def define_record[T](tag: str) -> Callable[[type[T]], type[T]]:
    """Return a decorator that makes a class an immutable dataclass, stored under `tag`."""
    return lambda cls: register_schema(tag)(dataclasses.dataclass(frozen=True, eq=False)(cls))


@dataclass_transform(eq_default=False, kw_only_default=True)
def define_model[T: Parameters](tag: str) -> Callable[[type[T]], type[T]]:
    """Return a decorator that makes a model's fields keyword parameters, stored under `tag`."""
    make_dataclass = dataclasses.dataclass(kw_only=True, eq=False, repr=False)
    return lambda cls: register_schema(tag)(make_dataclass(cls))


register_schema("csr")(Csr)


class CachingRecord:
    """A record whose private cached properties are not pickled.

    They are large, or have a layout that depends on the instruction set.
    """

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def is_worth_saving(n_bytes: int, n_rows: int) -> bool:
    """Return whether to save an array that `n_rows` training rows could recompute."""
    return n_bytes <= max(_MAX_DERIVED_BYTES, _MAX_DERIVED_BYTES_PER_ROW * n_rows)


class Encoder:
    """An array or a record that is shared is written once, and is shared again when loaded."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._array_indices: dict[int, int] = {}
        self._record_indices: dict[int, int] = {}

    def encode(self, value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self._encode_array(value)
        if isinstance(value, list):
            return [self.encode(element) for element in value]
        if isinstance(value, tuple):
            return {"tuple": [self.encode(element) for element in value]}
        if isinstance(value, Mapping):
            return {"mapping": [[self.encode(key), self.encode(value[key])] for key in value]}
        if isinstance(value, IdMap):
            return {"ids": self._encode_array(value.ids)}
        return self._encode_record(value)

    def _encode_record(self, record: object) -> dict[str, object]:
        if (schema := _SCHEMA_BY_TYPE.get(type(record))) is None:
            raise InputTypeError(f"A model that holds a {type(record).__name__} cannot be saved")
        if id(record) in self._record_indices:
            return {"again": self._record_indices[id(record)]}
        fields = {key: self.encode(getattr(record, key)) for key in schema.keys}
        self._record_indices[id(record)] = len(self._record_indices)
        return {"record": schema.tag, "fields": fields}

    def _encode_array(self, array: np.ndarray) -> dict[str, object]:
        if array.dtype == object:
            return {"texts": array.tolist()}
        if id(array) not in self._array_indices:
            self._array_indices[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._array_indices[id(array)]}


class Decoder:
    """Inverts `Encoder`, and applies `migration` to each record."""

    def __init__(self, arrays: list[np.ndarray], migration: Migration | None = None) -> None:
        self._arrays, self._migration = arrays, migration
        self._records: list[object] = []

    def decode(self, value: object) -> Any:
        match value:
            case list():
                return [self.decode(element) for element in value]
            case {"tuple": elements}:
                return tuple(self.decode(elements))
            case {"mapping": pairs}:
                return dict(self.decode(pairs))
            case {"array": index}:
                return self._arrays[index]
            case {"texts": list(texts)} if all(isinstance(text, str | None) for text in texts):
                return np.array(texts, dtype=object)
            case {"ids": ids}:
                return IdMap(self.decode(ids))
            case {"again": index}:
                return self._records[index]
            case {"record": tag, "fields": fields}:
                decoded = {key: self.decode(field) for key, field in fields.items()}
                if self._migration is not None:
                    tag, decoded = self._migration(tag, decoded)
                self._records.append(_build_record(SCHEMA_BY_TAG[tag], decoded))
                return self._records[-1]
            case dict():
                raise InputValueError(f"unknown entry {list(value)}")
        return value


_get_field_types: Callable[[type], dict[str, object]] = cache(typing.get_type_hints)


def _build_record(schema: Schema, fields: Fields) -> object:
    tag, record_type, keys = schema
    if fields.keys() != set(keys):
        raise InputValueError(f"record {tag!r} has the keys {list(fields)}, expected {keys}")
    # A model's parameters are stored unvalidated; `fit` validates them.
    if not issubclass(record_type, Parameters):
        for key, value in fields.items():
            if not _matches_type(value, _get_field_types(record_type)[key]):
                raise InputTypeError(f"{tag}.{key} has the wrong type {type(value).__name__}")
    return record_type(**fields)


def _matches_type(value: Any, annotation: Any) -> bool:
    """Check a decoded value against an annotation. `check_arrays` checks dtypes and shapes."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if isinstance(origin, TypeAliasType):
        return _matches_type(value, origin.__value__)
    if origin is UnionType:
        return any(_matches_type(value, argument) for argument in arguments)
    if origin is float:
        return isinstance(value, int | float)
    if not isinstance(value, origin):
        return False
    if origin is dict:
        return all(_matches_type(entry, tuple[arguments]) for entry in value.items())  # type: ignore[valid-type]
    if origin is list or ... in arguments:
        return all(_matches_type(element, arguments[0]) for element in value)
    return origin is not tuple or (
        len(value) == len(arguments) and all(map(_matches_type, value, arguments, strict=False))
    )
