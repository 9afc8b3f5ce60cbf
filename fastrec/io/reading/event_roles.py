"""Tells ratings from interactions, and chooses the columns of weights and of event types."""

from dataclasses import replace

from fastrec.errors import InputValueError
from fastrec.io.reading.options import COLUMNS_OPTION, KNOWN_FORMATS, ReadOptions
from fastrec.io.reading.roles import (
    Choice,
    Indices,
    build_ambiguity_error,
    choose_columns,
    find_column,
    get_role,
    has_id_suffix,
    list_unknown_columns,
    normalize_name,
)
from fastrec.io.reading.table import Table
from fastrec.io.reading.times import looks_like_time
from fastrec.io.reading.values import drop_missing, is_number, parse_number
from fastrec.utils.warnings import warn_caller

_ROLE_BY_NAME = {
    name: role
    for role, names in KNOWN_FORMATS["event_column_names"].items()
    for name in names.split()
}
_MAX_LEVELS = 21


def get_event_role(name: object) -> str | None:
    return _ROLE_BY_NAME.get(normalize_name(str(name)))


def has_rating_column(table: Table, options: ReadOptions) -> bool:
    """Whether a column is named as a rating, or has no telling name and may be one."""
    if table.has_blocks:
        return True
    requested = [name for name in options.columns or () if name != "_"]
    for names in requested, table.header:
        if "rating" in map(get_role, names) or any(map(get_event_role, names)):
            return "rating" in map(get_role, names)
        if isinstance(options.columns, list):
            return sum(get_role(name) != "time" for name in names) > 2
    if not _has_names(table):
        return _classify_column(table, 2 + ("" in table.header)) == "weight"
    if requested:  # a mapping that names no rating
        return False
    n_ids = len({*map(get_role, table.header)} & {"user", "item"})
    unknown = list_unknown_columns(table)[2 - n_ids :]
    return any(_looks_like_ratings(table, index, len(unknown) == 1) for index in unknown)


def choose_event_columns(table: Table, options: ReadOptions, needs_events: bool) -> Choice:
    """Extend `choose_columns` by the roles "weight" and "event", where a column has them."""
    columns, header = options.columns, table.header
    is_specified = columns is not None
    if table.has_blocks:
        return choose_columns(table, options)
    if columns is None and not _has_names(table):
        columns = _name_by_position(table, options)
    indices: Indices = {}
    if isinstance(columns, list):
        is_selection = {*columns} <= {*header}
        positions = [header.index(n) if is_selection else i for i, n in enumerate(columns)]
        indices = _find_event_columns(dict(zip(positions, columns, strict=True)))
        others = ["_" if get_event_role(name) else name for name in columns]
        options = replace(
            options, column_spec=[n for n in others if n != "_"] if is_selection else others
        )
    else:
        requested = {
            role: name for key, name in (columns or {}).items() if (role := get_event_role(key))
        }
        used = {*(columns or {}).values()}
        named = {
            i: n
            for i, n in enumerate(header)
            if get_event_role(n) not in requested and n not in used
        }
        indices = _find_event_columns(named)
        indices |= {
            role: find_column(name, header or [*map(str, range(table.width))])
            for role, name in requested.items()
            if name not in (None, "")
        }
        spec = {key: name for key, name in (columns or {}).items() if not get_event_role(key)}
        options = replace(options, column_spec=spec or None)
    id_indices, is_time_requested = choose_columns(table, options)
    indices = id_indices | {role: i for role, i in indices.items() if i not in id_indices.values()}
    if needs_events and "event" not in indices:
        unused = [i for i in list_unknown_columns(table) if i not in indices.values()]
        if len(unused := [i for i in unused if _classify_column(table, i) == "event"]) != 1:
            problem = (
                f"{table.name}: `event_weights` (--event-weights) needs a column of event types"
            )
            raise InputValueError(f"{problem}. Name it with {COLUMNS_OPTION}, as in event=NAME.")
        indices["event"] = unused[0]
    for index in (
        list_unknown_columns(table) if "weight" not in indices and not is_specified else ()
    ):
        if index not in indices.values() and {*table.get_sample(index)} == {"0", "1"}:
            advice = f"If 0 means no event, pass {COLUMNS_OPTION} weight={header[index]}."
            warn_caller(f"{table.name}: ignored the column {header[index]!r} of 0 and 1. {advice}")
    if max(indices.values()) >= table.width:
        raise InputValueError(f"{COLUMNS_OPTION} names more than the {table.width} columns.")
    return indices, is_time_requested


def _has_names(table: Table) -> bool:
    names = [name for name in table.header if name]
    return names != [*map(str, range(len(names)))]


def _find_event_columns(names: dict[int, str]) -> Indices:
    indices: Indices = {}
    for index, name in names.items():
        if (role := get_event_role(name)) and indices.setdefault(role, index) != index:
            raise build_ambiguity_error(role, names[indices[role]], name)
    return indices


def _classify_column(table: Table, index: int) -> str:
    """Return the role that the first cells suggest. A count may equal a year or a day's number."""
    cells = drop_missing(table.get_sample(index)) if index < table.width else []
    times = [c for c in cells if looks_like_time(c) and not parse_number(c, ".,") < 10**7]
    if 2 * len(times) > len(cells) or not cells:
        return "time" if cells else "_"
    return "weight" if 2 * sum(map(is_number, cells)) >= len(cells) else "event"


def _looks_like_ratings(table: Table, index: int, is_only_candidate: bool) -> bool:
    """Among other unknown columns, such as prices and positions, it takes a scale of stars."""
    numbers = {abs(parse_number(cell, ".,")) for cell in drop_missing(table.get_sample(index))}
    limit = 100 if is_only_candidate and len(numbers) <= _MAX_LEVELS else 10
    is_stars = len(numbers) > 2 and all(2 * number % 1 == 0 for number in numbers)
    is_bounded = bool(numbers) and all(number <= limit for number in numbers)
    return is_bounded and (is_only_candidate or is_stars) and not has_id_suffix(table.header[index])


def _name_by_position(table: Table, options: ReadOptions) -> list[str]:
    names = ["_"] * ("" in table.header) + [
        *options.required_roles
    ]  # after the index that pandas writes
    names += [_classify_column(table, index) for index in range(len(names), table.width)]
    roles = [name for name in names if name != "_"]
    if len(set(roles)) < len(roles) or {"weight", "event"} <= {*roles}:  # that number may be an id
        raise InputValueError(
            f"{table.name} has no header, and the roles of its columns are ambiguous. "
            f"List them in order with {COLUMNS_OPTION}, from user, item, weight, event, time and _."
        )
    return names
