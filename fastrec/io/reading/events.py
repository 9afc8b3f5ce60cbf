"""The reader of interactions, and of tables that may hold either ratings or interactions."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Unpack

import numpy as np

from fastrec.data.feedback import Feedback
from fastrec.data.ids import IdMap
from fastrec.data.interactions import EventWeights, Interactions
from fastrec.data.ratings import Sentinels
from fastrec.data.scale import Scale
from fastrec.errors import InputTypeError, InputValueError
from fastrec.io.reading.columns import Columns, assign_single_user, read_columns
from fastrec.io.reading.event_roles import choose_event_columns, has_rating_column
from fastrec.io.reading.frames import open_table
from fastrec.io.reading.id_lists import find_separator, read_ids
from fastrec.io.reading.options import ReadOptions, TextOptions, name_option, parse_options
from fastrec.io.reading.readers import build_ratings, is_sparse_input
from fastrec.io.reading.records import TextFile
from fastrec.io.reading.roles import choose_columns
from fastrec.io.reading.sources import TEXT_FORMATS, open_files
from fastrec.io.reading.table import RowParseError, Table, TextColumn, as_text_or_array
from fastrec.io.reading.text import TextTable
from fastrec.io.reading.values import DECIMAL_ADVICE, convert_numbers
from fastrec.utils.text import format_count
from fastrec.utils.typing import ColumnSpec, Id, IdTypes, StrPath
from fastrec.utils.validation import check_number
from fastrec.utils.warnings import warn_caller

_PAIR_ROLES = "user", "item"
_GROUPED_COUNT = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def read_interactions(
    path: object,
    columns: ColumnSpec = None,
    id_types: IdTypes = None,
    *,
    event_weights: EventWeights = None,
    encoding: str | None = None,
    **text_options: Unpack[TextOptions],
) -> Interactions:
    """Read clicks, plays or purchases from files or a frame.

    Parameters
    ----------
    path : as in `read_ratings`
    columns : list, comma-separated str or dict, optional
        As in `read_ratings`, with the roles user, item, weight, event and time. Only the first two
        are required. A weight is found by a name such as `plays`, `quantity` or `weight`, and a
        column that is named as a rating is ignored.
    event_weights : dict, optional
        The weight of every event type, such as ``{"view": 1, "purchase": 5}``. It multiplies the
        row's own weight, and 0 drops the row. By default every type counts 1.
    id_types, encoding, text_options : as in `read_ratings`

    Returns
    -------
    Interactions
        Its `source_columns` names the column that took each role.

    Raises
    ------
    ValueError
        For a bad row or an event type that has no weight, with its line; or for an ambiguous file.
    """
    options = parse_options(_PAIR_ROLES, columns, id_types, encoding, text_options)
    with open_table(path, options) as table:
        return _build_interactions(table, options, event_weights)


def read_feedback(
    path: object,
    columns: ColumnSpec = None,
    id_types: IdTypes = None,
    *,
    encoding: str | None = None,
    rating_scale: Scale | None = None,
    missing_values: Sentinels = None,
    **text_options: Unpack[TextOptions],
) -> Feedback:
    """Run `read_ratings`, or `read_interactions` if the table has no rating column."""
    is_optional = rating_scale is None and missing_values is None
    options = parse_options((*_PAIR_ROLES, "rating"), columns, id_types, encoding, text_options)
    options.allows_few_columns = is_optional
    with open_table(path, options) as table:
        if is_optional and not has_rating_column(table, options):
            options = replace(options, required_roles=_PAIR_ROLES, allows_few_columns=False)
            if isinstance(table, TextTable):
                table.apply_options(options)
            return _build_interactions(table, options, None)
        try:
            choice = choose_columns(table, options)
        except InputValueError as error:
            error.args = (f"{error} For events, use read_interactions (--interactions).",)
            raise
        return build_ratings(read_columns(table, options, choice), rating_scale, missing_values)


def read_event_history(
    path: StrPath,
    user: Id,
    known_items: IdMap,
    columns: ColumnSpec = None,
    encoding: str | None = None,
    **text_options: Unpack[TextOptions],
) -> Interactions:
    """Read one user's items: a list of ids, or ``item[,weight][,event][,time]`` rows."""
    options = parse_options(("item",), columns, (None, known_items.id_type), encoding, text_options)
    with open_files(path, options.decimal or ".") as files:
        marks = "\t;," if known_items.id_type is str else "\t;,|: "
        is_list = files[0].format in TEXT_FORMATS and not options.separator
        if is_list and not find_separator(TextFile(files[0], encoding), marks):
            items = read_ids(files, known_items, "item", encoding)
            return Interactions([user] * len(items), items)
        with open_table(files, options) as table:
            return _build_interactions(table, options, None, user)


def as_feedback(source: object) -> Feedback:
    """Return a table unchanged, or build one. The values of a sparse matrix are weights."""
    if isinstance(source, Feedback):
        return source
    return Interactions.from_sparse(source) if is_sparse_input(source) else read_feedback(source)


def _build_interactions(
    table: Table, options: ReadOptions, event_weights: EventWeights, user: Id | None = None
) -> Interactions:
    columns = read_event_columns(table, options, event_weights)
    if user is not None:
        assign_single_user(columns, user)
    events = Interactions.from_codes(
        columns.ids["user"], columns.ids["item"], columns.values.get("weight"), columns.times
    )
    events.source_columns = columns.names
    return events


def read_event_columns(table: Table, options: ReadOptions, event_weights: EventWeights) -> Columns:
    """Return the columns, with any "weight" multiplied by that of each row's event type."""
    if not isinstance(event_weights, Mapping | None):
        raise InputTypeError(
            f"event_weights must be a dict such as {{'view': 1}}, not {event_weights!r}"
        )
    choice = choose_event_columns(table, options, event_weights is not None)
    columns = read_columns(table, options, choice)
    weights, events = columns.values.get("weight"), columns.values.get("event")
    if weights is not None:
        weights = _convert_weights(weights, options.decimal)
        if events is not None:  # a view has no quantity, and still occurred
            weights = np.where(weights > 0, weights, np.float32(1))
        elif n_zeros := np.count_nonzero(weights == 0):
            warn_caller(f"Skipped {format_count(n_zeros, 'row')} of weight 0.")
    if event_weights is not None and events is not None:
        by_type = _weigh_events(TextColumn.from_values(events), event_weights)
        weights = by_type if weights is None else by_type * weights
    return columns._replace(values={} if weights is None else {"weight": weights})


def _convert_weights(values: object, decimal: str | None) -> np.ndarray:
    if isinstance(column := as_text_or_array(values, "weights"), TextColumn) and not decimal:
        _check_thousands_marks(column)
    weights = convert_numbers(column, decimal, "weight")
    if len(rows := np.flatnonzero(weights < 0)):
        reason = f"the weight {weights[rows[0]]:g} is negative. Remove such rows, as of returns,"
        advice = f"or omit the column with {name_option('columns')} weight=."
        raise RowParseError(int(rows[0]), f"{reason} {advice}")
    return weights


def _check_thousands_marks(column: TextColumn) -> None:
    """Raise for a weight such as 1.089 among integers, which may stand for 1089."""
    is_grouped = np.array([bool(_GROUPED_COUNT.fullmatch(text)) for text in column.texts])
    others = "".join(compress(column.texts, ~is_grouped))
    if is_grouped.any() and not (is_grouped.all() or "." in others or "," in others):
        number = float(column.texts[column.codes[column.decode_rows(is_grouped).argmax()]])
        reason = f"the weight <text> could be {number:g} or {1000 * number:.0f}."
        column.check_texts(is_grouped, f"{reason} {DECIMAL_ADVICE}")


def _weigh_events(
    column: TextColumn, event_weights: Mapping[str, float] | Mapping[int, float]
) -> np.ndarray:
    """Types match as text, and in any case if no key matches exactly."""
    exact = {
        str(name).strip(): check_number(f"event_weights[{name!r}]", weight, 0, 1e30)
        for name, weight in event_weights.items()
    }
    by_name = {name.casefold(): weight for name, weight in exact.items()} | exact
    texts = [text.strip() for text in column.texts]
    weights = np.array(
        [by_name.get(t, by_name.get(t.casefold(), np.nan)) for t in texts], np.float32
    )
    missing = ", ".join(
        map(repr, sorted({texts[i] for i in np.flatnonzero(np.isnan(weights))})[:20])
    )
    reason = f"{name_option('event_weights')} has no weight for {missing}. Give 0 to drop a type."
    column.check_texts(np.isnan(weights), reason)
    return column.decode_rows(weights)
