"""The readers of ratings, pairs and histories."""

from dataclasses import dataclass, field
from typing import TypeIs, Unpack

import numpy as np

from fastrec.data.feedback import Feedback
from fastrec.data.ids import is_single_id
from fastrec.data.ratings import Ratings, Sentinels
from fastrec.data.scale import Scale
from fastrec.errors import InputTypeError, InputValueError
from fastrec.io.reading.columns import Columns, assign_single_user, read_columns
from fastrec.io.reading.frames import open_table
from fastrec.io.reading.options import TextOptions, name_option, parse_options
from fastrec.utils.typing import ColumnSpec, Id, IdArray, IdType, IdTypes, Int64Array, SparseMatrix

_MAX_RATING = 10**8  # larger values are epoch times or ids


class InteractionsError(InputTypeError, InputValueError):
    """Ratings are required, and interactions were given."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """The rows of `read_pairs`, repeats included.

    Attributes
    ----------
    users, items : ndarray of shape (n_rows,), int64 or str objects
    times : ndarray of shape (n_rows,), int64 epoch seconds, or None
    source_columns : dict
        The name of the column that took each role, or its number from 1.
    """

    users: IdArray
    items: IdArray
    times: Int64Array | None = None
    source_columns: dict[str, str | int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.users)


def read_ratings(
    path: object,
    columns: ColumnSpec = None,
    id_types: IdTypes = None,
    *,
    encoding: str | None = None,
    rating_scale: Scale | None = None,
    missing_values: Sentinels = None,
    **text_options: Unpack[TextOptions],
) -> Ratings:
    """Read ratings from files or a frame.

    Parameters
    ----------
    path : path, list of paths or frame
        Delimited text, the Netflix Prize's layouts, JSON Lines, Parquet, Feather or a workbook,
        optionally compressed; a glob, a directory or a zip of those; "-" for standard input; or a
        pandas, Polars or Arrow frame, or a dict of columns.
    columns : list, comma-separated str or dict, optional
        With no header, the columns in file order, such as ``"item,user,rating"``, with ``_`` for
        one to skip; the default is user, item, rating, time. With a header, needed only for
        unusual or ambiguous names: ``{"user": "who"}`` or ``"user=who"``.
    id_types : int, str, or a (user, item) pair of them, optional
        By default, ids in text are integers only if every one would be written back the same.
    encoding : str, default UTF-8
    rating_scale : (lowest, highest), optional
        Without it, ratings that are clearly off the scale of the rest are refused.
    missing_values : list of float, optional
        Ratings that mean "unrated", such as ``[-1]``. Their rows are skipped.
    header : bool, optional
    separator, decimal : str, optional
    time_format : str, optional
        "epoch", "spreadsheet", or a format of DuckDB's `strptime`, with ``%F`` and ``%T``.
    n_threads : int, optional

    Returns
    -------
    Ratings
        Its `source_columns` names the column that took each role.

    Raises
    ------
    ValueError
        For a bad row, with its line; or for an ambiguous file, with the option that settles it.
    """
    options = parse_options(("user", "item", "rating"), columns, id_types, encoding, text_options)
    with open_table(path, options) as table:
        return build_ratings(read_columns(table, options), rating_scale, missing_values)


def read_pairs(
    source: object,
    id_types: IdTypes = None,
    columns: ColumnSpec = None,
    encoding: str | None = None,
    **text_options: Unpack[TextOptions],
) -> Pairs:
    """Read (user, item) pairs to predict, in their order. Any ratings beside them are ignored.

    Parameters
    ----------
    source : Ratings, Interactions, or as `path` in `read_ratings`
    id_types : the model's `id_types_`
    columns, encoding, text_options : as in `read_ratings`

    Returns
    -------
    Pairs
    """
    if isinstance(source, Feedback):
        return Pairs(source.users, source.items, source.times)
    options = parse_options(("user", "item"), columns, id_types, encoding, text_options)
    with open_table(source, options) as table:
        pairs = read_columns(table, options)
    users, items = (id_map.ids[codes] for id_map, codes in pairs.ids.values())
    for name, column in ("users", users), ("times", pairs.times):
        if column is not None and len(column) != len(items):
            raise InputValueError(f"There are {len(column):,} {name} for {len(items):,} items.")
    return Pairs(users, items, pairs.times, pairs.names)


def read_history(
    source: object,
    user: Id,
    item_type: IdType = None,
    columns: ColumnSpec = None,
    encoding: str | None = None,
    *,
    rating_scale: Scale | None = None,
    missing_values: Sentinels = None,
    **text_options: Unpack[TextOptions],
) -> Ratings:
    """Read one person's ``item,rating[,time]`` rows, or their export from a known site.

    Parameters
    ----------
    source : as `path` in `read_ratings`
    user : int or str
        The user id that the ratings get.
    item_type : the type of the model's item ids
    columns, encoding, rating_scale, missing_values, text_options : as in `read_ratings`

    Returns
    -------
    Ratings

    Raises
    ------
    ValueError
        If `source` has a user column with several users.
    """
    if not is_single_id(user):
        raise InputTypeError(f"A history belongs to one user id, not to {user!r}.")
    options = parse_options(("item", "rating"), columns, (None, item_type), encoding, text_options)
    with open_table(source, options) as table:
        assign_single_user(history := read_columns(table, options), user)
        return build_ratings(history, rating_scale, missing_values)


def as_ratings(source: object) -> Ratings:
    """Return `Ratings` unchanged, or build them from a frame, a SciPy sparse matrix or a path."""
    if isinstance(source, Ratings):
        return source
    if isinstance(source, Feedback):
        raise InteractionsError(
            "This model predicts ratings, so it takes Ratings, not Interactions. For clicks, plays "
            "or purchases, fit a new Recommender (--model recommender) on them."
        )
    return Ratings.from_sparse(source) if is_sparse_input(source) else read_ratings(source)


def is_sparse_input(source: object) -> TypeIs[SparseMatrix]:
    if isinstance(source, np.ndarray) and not source.dtype.names:
        raise InputTypeError(
            "A dense array cannot tell a rating of 0 from none. Pass a SciPy sparse matrix, "
            "a frame or Ratings(users, items, values)."
        )
    return hasattr(source, "tocoo")


def resolve_missing_values(
    table: Columns, scale: Scale | None, missing_values: Sentinels
) -> Sentinels:
    """Return the "unrated" codes. Without either option, raise if the ratings look like times."""
    sample = table.values["rating"][:100]
    if scale is None and missing_values is None and 2 * sum(sample >= _MAX_RATING) > len(sample):
        raise InputValueError(
            f"The rating column, {table.names.get('rating')!r}, holds times or ids, such as "
            f"{np.nanmax(sample):.0f}. Choose another with {name_option('columns')}, or give the "
            f"{name_option('rating_scale')}."
        )
    return table.missing_values if missing_values is None else missing_values


def build_ratings(table: Columns, scale: Scale | None, missing_values: Sentinels) -> Ratings:
    missing_values = resolve_missing_values(table, scale, missing_values)
    users, items = table.ids["user"], table.ids["item"]
    ratings = Ratings.from_codes(
        users, items, table.values["rating"], table.times, scale, missing_values
    )
    ratings.source_columns = table.names
    return ratings
