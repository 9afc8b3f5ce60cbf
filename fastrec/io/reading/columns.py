"""Reads a table's chosen columns as ids, numbers and times."""

from typing import Any, NamedTuple

import numpy as np

from fastrec.data.feedback import EncodedIds
from fastrec.data.ids import IdMap
from fastrec.data.ratings import Sentinels
from fastrec.errors import InputValueError
from fastrec.io.reading.options import ReadOptions
from fastrec.io.reading.roles import Choice, choose_columns, find_export
from fastrec.io.reading.table import RowParseError, Table
from fastrec.io.reading.times import add_clock_times, convert_times, lacks_clock_times
from fastrec.io.reading.values import convert_ids, convert_numbers
from fastrec.utils.typing import Id, Int64Array
from fastrec.utils.warnings import warn_caller


class Columns(NamedTuple):
    ids: dict[str, EncodedIds]
    values: dict[str, Any]  # by role: float32 ratings, or another role's column as it was read
    times: Int64Array | None
    names: dict[str, str | int]
    missing_values: Sentinels  # that the export's site uses


def read_columns(table: Table, options: ReadOptions, choice: Choice | None = None) -> Columns:
    indices, is_time_requested = choice or choose_columns(table, options)
    columns = table.read_columns({index: role for role, index in indices.items()})
    values = {role: columns.pop(index) for role, index in indices.items()}  # to free each
    id_roles: list[str] = [role for role in ("user", "item") if role in indices]
    ids = {r: convert_ids(values.pop(r), options.id_types.get(r), r) for r in id_roles}
    if "rating" in values:
        values["rating"] = convert_numbers(values["rating"], options.decimal, "rating")
    times = None
    try:
        if "time" in values:
            times = convert_times(values.pop("time"), options, is_time_requested)
        if "clock" in values and times is not None and lacks_clock_times(times):
            times = add_clock_times(times, values.pop("clock"))
    except RowParseError as error:
        if options.columns is None or is_time_requested or options.time_format:
            raise
        warn_caller(f"The times are not read. {table.build_error(*error.args)}")
    unused = {"time": times is None, "clock": "clock" in values}
    names = {
        role: table.header[index] if table.header else index + 1
        for role, index in indices.items()
        if not (table.has_blocks or unused.get(role))
    }
    return Columns(ids, values, times, names, find_export(table.header)[1])


def assign_single_user(columns: Columns, user: Id) -> None:
    if "user" in columns.ids and (n_users := len(columns.ids["user"][0])) > 1:
        raise InputValueError(f"A history is one user's, but this has {n_users:,} users.")
    columns.ids["user"] = IdMap.encode([user])[0], np.zeros(len(columns.ids["item"][1]), np.int32)
