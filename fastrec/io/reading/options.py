"""The readers' options, and the table of known formats."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from fastrec.errors import InputTypeError, InputValueError
from fastrec.utils.typing import ColumnSpec, IdTypes
from fastrec.utils.validation import build_unknown_name_error, check_bool, check_choice

type ColumnMapping = dict[str, str | int | None]
KNOWN_FORMATS = tomllib.loads(Path(__file__).with_name("known_formats.toml").read_text("utf-8"))
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class TextOptions(TypedDict, total=False):
    header: bool | None
    separator: str | None
    decimal: str | None
    time_format: str | None
    n_threads: int | None


@dataclass
class ReadOptions:
    """The roles that a reader requires, in default order, and the caller's options."""

    required_roles: tuple[str, ...]
    column_spec: ColumnSpec
    id_type_spec: IdTypes
    encoding: str | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    time_format: str | None = None
    n_threads: int | None = None
    allows_few_columns: bool = False  # for a caller that tries other roles next

    def __post_init__(self) -> None:
        for name in "encoding", "separator", "time_format":
            if not isinstance(value := getattr(self, name), str | None):
                raise InputTypeError(f"{name} must be a string, not {value!r}.")
        self.columns = _parse_columns(self.column_spec)
        self.id_types = _parse_id_types(self.id_type_spec)
        self.is_pairs = self.required_roles == ("user", "item")
        self.roles = tuple(dict.fromkeys((*self.required_roles, "user")))  # optional in a history
        if self.header is not None:
            check_bool("header", self.header)
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, (".", ","))
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not re.fullmatch('[^"\r\n\ud800-\udfff]+', self.separator):
                raise InputValueError(f"{self.separator!r} cannot be a separator.")
        if self.time_format not in (None, "epoch", "spreadsheet") and "%" not in self.time_format:
            expected = f"epoch, spreadsheet or a format such as %d/%m/%Y, not {self.time_format!r}"
            raise InputValueError(f"{name_option('time_format')} must be {expected}.")


def parse_options(
    roles: tuple[str, ...],
    columns: ColumnSpec,
    id_types: IdTypes,
    encoding: str | None,
    text_options: TextOptions,
) -> ReadOptions:
    for name in text_options.keys() - (names := TextOptions.__optional_keys__):
        raise InputTypeError(str(build_unknown_name_error("text option", name, sorted(names))))
    return ReadOptions(roles, columns, id_types, encoding, **text_options)


def name_option(name: str) -> str:
    """Return an option's name for a message, which may be read in Python or on the command line."""
    return f"`{name}` (--{name.replace('_', '-')})"


COLUMNS_OPTION = name_option("columns")


def _parse_id_types(id_types: IdTypes) -> dict[str, type]:
    """Convert one type, a (user, item) pair or a mapping to the type of each role that has one."""
    if isinstance(id_types, str):
        id_types = [name.strip() for name in id_types.split(",")]
    if not isinstance(id_types, Mapping):
        types = id_types if isinstance(id_types, Sequence) else [id_types]
        if len(types) not in (1, 2):
            raise InputValueError(f"{name_option('id_types')} takes one type or two, not {types}.")
        id_types = {"user": types[0], "item": types[-1]}
    parsed: dict[str, type] = {}
    for role, id_type in id_types.items():
        check_choice("id column", role, ("user", "item"))
        if id_type is not None:
            name = check_choice("id type", getattr(id_type, "__name__", id_type), ("int", "str"))
            parsed[role] = int if name == "int" else str
    return parsed


def _parse_columns(columns: ColumnSpec) -> list[str] | ColumnMapping | None:
    if columns is None or isinstance(columns, Mapping):
        return None if columns is None else dict(columns)
    if not isinstance(columns, Iterable):
        raise InputTypeError(f"columns must be a list, a string or a dict, not {columns!r}.")
    listed = columns.split(",") if isinstance(columns, str) else columns
    names = ["_" if name is None else str(name).strip() for name in listed]
    if names and all("=" in name for name in names):
        return {role.strip(): name.strip() for role, name in (n.split("=", 1) for n in names)}
    return names
