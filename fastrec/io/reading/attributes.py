"""The reader of attribute tables."""

import re

import numpy as np

from fastrec.data.attributes import Attributes
from fastrec.data.ids import IdMap
from fastrec.errors import InputValueError
from fastrec.io.reading.frames import FrameTable, open_table
from fastrec.io.reading.options import COLUMNS_OPTION, ReadOptions
from fastrec.io.reading.roles import has_id_suffix, is_descriptive_name, is_id_name, normalize_name
from fastrec.io.reading.sources import is_path
from fastrec.io.reading.table import Table
from fastrec.io.reading.values import convert_attribute, convert_ids
from fastrec.utils.typing import ColumnSpec, IdType
from fastrec.utils.warnings import warn_caller

_KEY_NAME = re.compile(r"(?i:(\b|_)(id|key|ref))$|I[Dd]$")
_NON_ID = re.compile(r"^$| |^-?\d+\.\d*[1-9]")  # empty, several words or a fraction


def read_attributes(
    source: object,
    columns: ColumnSpec = None,
    id_type: IdType = None,
    encoding: str | None = None,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> Attributes:
    """Read a table about users or items, whose first column is the id.

    Parameters
    ----------
    source : Attributes, or as `path` in `read_ratings`
    columns : list or comma-separated str, optional
        Names for the columns in order, the id's first, with ``_`` for one to skip. With no header
        and no names, the attributes are ``column1``, ``column2``, ... Names that are all in the
        header select those columns instead.
    id_type, encoding, header, separator, decimal : as in `read_ratings`

    Returns
    -------
    Attributes

    Raises
    ------
    ValueError
        For a bad row, two values for one id and column, or an ambiguous id column.
    """
    options = ReadOptions((), columns, (None, id_type), encoding, header, separator, decimal)
    names, requested_type = options.columns, options.id_types.get("item")
    if isinstance(names, dict):
        raise InputValueError(f"For attributes, {COLUMNS_OPTION} lists names, the id's first.")
    if isinstance(source, Attributes):
        if columns is None and requested_type in (None, source.ids.id_type):
            return source
        source = {"id": source.ids.ids} | source.columns
    with open_table(source, options) as table:
        id_index, indices = _choose_columns(table, names or [])
        values = table.read_columns({id_index: "id"} | dict.fromkeys(indices.values(), "attribute"))
        ids, codes = convert_ids(values[id_index], requested_type, "id")
        converted = {name: convert_attribute(values[i], decimal) for name, i in indices.items()}
        last = converted.get(last_name := f"column{table.width - 1}")
        if isinstance(last, np.ndarray) and last.dtype == float and np.isnan(last).all():
            del converted[last_name]  # every row ends in a separator
    try:
        return Attributes.from_rows(ids, codes, converted)
    except InputValueError as error:
        raise InputValueError(f"{table.name}: {error}") from None


def attach_attributes(
    attached: Attributes | None,
    sources: object,
    ids: IdMap,
    role: str,
    encoding: str | None,
    expects_known_ids: bool = True,
) -> Attributes | None:
    """Join a table, or a list of them, to those already attached to `ids`."""
    if sources is None:
        return attached
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        # Only a file's ids have no type of their own.
        table = read_attributes(source, None, ids.id_type if is_path(source) else None, encoding)
        if (ids.get_codes(table.ids.ids, role) < 0).all() and expects_known_ids:
            warn_caller(f"No id in the first column of the {role} attributes has a rating.")
        attached = table if attached is None else attached.join_table(table)
    return attached


def _choose_columns(table: Table, requested: list[str]) -> tuple[int, dict[str, int]]:
    """Return the index of the id column, and of each attribute by its name."""
    header, width, names = table.header, table.width, [*requested]
    if names and header and set(names) <= set(header):
        selected = [header.index(name) for name in names]
        id_index = selected[0] if is_id_name(names[0]) or not is_id_name(header[0]) else 0
        return id_index, {header[index]: index for index in selected if index != id_index}
    if names and len(names) < width and not is_id_name(names[0]):
        if len(names) < width - 1:
            raise InputValueError(f"{COLUMNS_OPTION} must start with the id column, as `id`.")
        names.insert(0, "id")
    if len(names) > width:
        raise InputValueError(f"{COLUMNS_OPTION} has {len(names)} names for {width} columns.")
    names += (header or [""] * width)[len(names) :]
    id_index = _find_id_column(table, names) if header and not requested else 0
    indices: dict[str, int] = {}
    for index in range(id_index + 1, width):
        if (name := names[index] or f"column{index}") in indices:
            raise InputValueError(f"Two columns are named {name!r}. Use {COLUMNS_OPTION}.")
        if name != "_":
            indices[name] = index
    return id_index, indices


def _find_id_column(table: Table, header: list[str]) -> int:
    """Skip the row numbers that pandas and R write. Raise if another column may be the id."""
    first, rival = header[0], None
    if not normalize_name(first) and table.width > 2:
        numbers, second = table.get_sample(0), table.get_sample(1)
        # In a frame, any unnamed index may be the row numbers that a filter left.
        starts = (0, 1) if "".join(second).isdecimal() else (0,)
        is_numbered = any(numbers == [str(s + i) for i in range(len(numbers))] for s in starts)
        is_key = len(set(second)) == len(second) and not any(map(_NON_ID.search, second))
        is_named = is_id_name(header[1]) and not is_descriptive_name(header[1])
        if is_named or (is_key and is_numbered and _KEY_NAME.search(header[1])):
            return 1
        if is_id_name(header[1]) or (is_key and (is_numbered or isinstance(table, FrameTable))):
            rival = header[1]
    elif not (has_id_suffix(first) or (is_id_name(first) and "title" not in first.lower())):
        rival = next((n for n in header[1:] if is_id_name(n) and n.lower().endswith("id")), None)
    if rival:
        raise InputValueError(
            f"{table.name}: the first column, {first!r}, would be the id, but {rival!r} may be. "
            f"List the columns, the id first, with {COLUMNS_OPTION}: {rival},... or id,..."
        )
    return 0
