"""The options that describe input files, and the functions that read them."""

import os
import re
from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Option
lazy import numpy as np

from fastrec.cli.options import make_option
from fastrec.cli.terminal import print_status
from fastrec.cli.usage import report_as_usage
from fastrec.errors import ArgumentValueError, InputValueError
from fastrec.utils.text import format_count
lazy from fastrec.data import Attributes, Feedback, Ratings
lazy from fastrec.data.base import FeedbackBase
lazy from fastrec.data.partitioned import PartitionedFeedback
lazy from fastrec.data.scale import as_scale
lazy from fastrec.integrations import dask
lazy from fastrec.io.reading import (
    Pairs,
    read_attributes,
    read_feedback,
    read_interactions,
    read_ratings,
)
lazy from fastrec.io.reading.chunks import holds_ratings, list_files
lazy from fastrec.io.reading.options import ReadOptions
lazy from fastrec.models import Model
lazy from fastrec.utils.validation import check_choice, check_number

TABLE_METAVAR = "FILE[:columns=ID,NAME,...][:encoding=NAME]"
_TABLE_OPTION = re.compile(r"[:,](columns|encoding|separator|decimal|header)=")
_OPTION_HINT = re.compile(r"`\w+` \(--(\w+)[^)]*\)")
_COLUMNS_HELP = "The column order, such as item,user,rating; or header names, such as user=who."
_MISSING_HELP = "Ratings that mean unrated, such as -1; skipped."
_INTERACTIONS_HELP = "Read events, not ratings. By default, if there is no rating column."
_EVENT_WEIGHTS_HELP = "The weight of each event type, such as view=1,purchase=5."
_SCALE_CONFLICT = "--rating-scale and --missing-values do not apply to interactions"
_TABLES_HELP = "A table of attributes, the id first. Repeatable."

# A tail this long, in absolute terms and relative to the median, is not a rating scale's.
_MAX_STARS, _MIN_TAIL_RATIO = 10, 5

Encoding = Annotated[str | None, make_option("NAME", "The input encoding, if not UTF-8.")]
_AttributeTables = Annotated[list[str] | None, make_option(TABLE_METAVAR, _TABLES_HELP)]


@dataclass
class FormatOptions:
    columns: Annotated[str | None, make_option("NAMES", _COLUMNS_HELP)] = None
    encoding: Encoding = None
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.")] = None
    separator: Annotated[str | None, make_option("TEXT", "Overrides the detected one.")] = None
    decimal: Annotated[str | None, make_option("MARK", "The decimal mark: . or ,")] = None
    time_format: Annotated[str | None, make_option("FORMAT", "For dates, such as %d/%m/%Y.")] = None

    def __post_init__(self) -> None:
        keywords = FormatOptions.get_reader_keywords(self)
        with report_as_usage():
            ReadOptions((), keywords.pop("columns"), None, **keywords)

    def get_reader_keywords(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(FormatOptions)}


@dataclass
class ScaleOptions(FormatOptions):
    rating_scale: Annotated[str | None, make_option("LOW,HIGH", "If not the data's range.")] = None
    missing_values: Annotated[str | None, make_option("N,N,...", _MISSING_HELP)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if scale := self.get_reader_keywords()["rating_scale"]:
            with report_as_usage("--rating-scale: "):
                as_scale(scale, np.array(scale, np.float32))

    def get_reader_keywords(self) -> dict[str, Any]:
        return super().get_reader_keywords() | {
            "rating_scale": parse_numbers("--rating-scale", self.rating_scale, float),
            "missing_values": parse_numbers("--missing-values", self.missing_values, float),
        }

    def read_training_rows(self, path: str, model: Model) -> PartitionedFeedback:
        """Read the kind of rows that `model` was fitted on, on the active cluster."""
        if hasattr(model, "rating_scale_"):
            return dask.read_ratings(path, id_types=model.id_types_, **self.get_reader_keywords())
        keywords = FormatOptions.get_reader_keywords(self)
        return dask.read_interactions(path, id_types=model.id_types_, **keywords)


@dataclass
class RatingOptions(ScaleOptions):
    id_types: Annotated[str | None, make_option("TYPES", "int, str, or per side: int,str.")] = None
    interactions: Annotated[bool, Option("--interactions", help=_INTERACTIONS_HELP)] = False
    event_weights: Annotated[str | None, make_option("TYPE=N,...", _EVENT_WEIGHTS_HELP)] = None
    user_attributes: _AttributeTables = None
    item_attributes: _AttributeTables = None

    def __post_init__(self) -> None:
        super().__post_init__()
        with report_as_usage():
            self._declared_types = ReadOptions((), None, self.id_types).id_types
        self._is_forced = self._parse_event_weights() is not None or self.interactions
        if self._is_forced and self._has_scale_options:
            raise ArgumentValueError(_SCALE_CONFLICT)

    @property
    def _has_scale_options(self) -> bool:
        return self.rating_scale is not None or self.missing_values is not None

    @property
    def attribute_paths(self) -> list[str]:
        specs = (self.user_attributes or []) + (self.item_attributes or [])
        return [split_table_spec(spec)[0] for spec in specs]

    def read_with_attributes(self, path: str, model: Model | None = None) -> Feedback:
        """With a fitted `model`, read the kind of rows and the id types that it was fitted on."""
        rows = (
            self.read_rows(path, self.id_types)
            if model is None
            else self._read_for_model(path, model)
        )
        return self._join_attributes(rows)

    def read_partitioned(self, path: str) -> PartitionedFeedback:
        """As `read_with_attributes`, on the workers of the active cluster."""
        keywords = FormatOptions.get_reader_keywords(self)
        options = ReadOptions(("user", "item", "rating"), keywords.pop("columns"), None, **keywords)
        rows: PartitionedFeedback
        if self._has_scale_options or (
            not self._is_forced and holds_ratings(list_files(path), options)
        ):
            rows = dask.read_ratings(path, id_types=self.id_types, **self.get_reader_keywords())
        else:
            weights = self._parse_event_weights()
            rows = dask.read_interactions(
                path, self.columns, self.id_types, event_weights=weights, **keywords
            )
        print_status(f"{path}: {describe_rows(rows)}{describe_columns(rows)}")
        return self._join_attributes(rows)

    def _join_attributes[T: FeedbackBase](self, rows: T) -> T:
        user_type, item_type = get_id_types(rows)
        return rows.with_attributes(
            [read_table(spec, user_type, self.encoding) for spec in self.user_attributes or []],
            self.read_item_attributes(item_type),
        )

    def read_item_attributes(self, id_type: type) -> list[Attributes]:
        return [read_table(spec, id_type, self.encoding) for spec in self.item_attributes or []]

    def read_rows(
        self, path: str, id_types: str | tuple[type, type] | None, is_explicit: bool | None = None
    ) -> Feedback:
        """Read ratings if `is_explicit`, else interactions. If it is None, detect which."""
        rows: Feedback
        cause = ""
        if self._is_forced or is_explicit is False:
            options = FormatOptions.get_reader_keywords(self)
            rows = read_interactions(
                path, id_types=id_types, event_weights=self._parse_event_weights(), **options
            )
        elif is_explicit:
            rows = read_ratings(path, id_types=id_types, **self.get_reader_keywords())
        else:
            rows = read_feedback(path, id_types=id_types, **self.get_reader_keywords())
            cause = "" if isinstance(rows, Ratings) else "no rating column, so read as "
        print_status(f"{path}: {cause}{describe_rows(rows)}{describe_columns(rows)}")
        return rows

    def _read_for_model(self, path: str, model: Model) -> Feedback:
        is_explicit = hasattr(model, "rating_scale_")
        if is_explicit and self._is_forced:
            raise ArgumentValueError(
                "--interactions and --event-weights do not apply to a model fitted on ratings"
            )
        if not is_explicit and self._has_scale_options:
            raise ArgumentValueError(f"{_SCALE_CONFLICT}, which the model was fitted on")
        if self._declared_types and tuple(self._declared_types.values()) != model.id_types_:
            expected = ",".join(id_type.__name__ for id_type in model.id_types_)
            raise ArgumentValueError(
                f"--id-types must be the model's, {expected}, not {self.id_types}"
            )
        return self.read_rows(path, model.id_types_, is_explicit)

    def suggest_interactions(self, rows: Feedback) -> None:
        """Print a hint if only its position made a column the rating, and its values disagree."""
        column = (rows.source_columns or {}).get("rating")
        is_assumed = isinstance(column, int) and not self._has_scale_options
        if is_assumed and (finding := _describe_implicit_values(rows.values)):
            print_status(
                f"Hint: column {column} was read as ratings, but {finding}. "
                "For clicks, plays or purchases, pass --interactions"
            )

    def report_unused_attributes(self, model: Model) -> None:
        if self.attribute_paths and not model.uses_attributes():
            print_status(
                f"{model!r} uses no attributes; see its parameters in `fastrec models NAME`"
            )

    def _parse_event_weights(self) -> dict[str, float] | None:
        if self.event_weights is None:
            return None
        try:
            pairs = (setting.rsplit("=", 1) for setting in self.event_weights.split(","))
            weights = {name: float(weight) for name, weight in pairs}
        except ValueError:
            expected = f"such as view=1,purchase=5, not {self.event_weights!r}"
            raise ArgumentValueError(
                f"--event-weights must be TYPE=NUMBER pairs, {expected}"
            ) from None
        return {name: check_number(f"--event-weights {name}", weights[name], 0) for name in weights}


def _describe_implicit_values(values: np.ndarray) -> str | None:
    """Return the evidence that `values` are events or counts, or None if they resemble ratings."""
    low, high = values.min(), values.max()
    if low == high:
        return f"every value is {high:g}"
    if low < 0 or high <= _MAX_STARS or (values % 1).any():
        return None
    median = np.median(values[values > 0])
    if high < _MIN_TAIL_RATIO * median:
        return None
    return f"its values resemble counts (median {median:g}, maximum {high:g})"


def get_id_types(rows: FeedbackBase) -> tuple[type, type]:
    return rows.user_ids.id_type, rows.item_ids.id_type


def describe_rows(rows: FeedbackBase) -> str:
    scale = " from {:g} to {:g}".format(*rows.rating_scale) if hasattr(rows, "rating_scale") else ""
    users, items = format_count(rows.n_users, "user"), format_count(rows.n_items, "item")
    return f"{format_count(len(rows), rows.row_name)}{scale}, {users}, {items}"


def check_test_scale(test: Feedback, source: Feedback | Model) -> None:
    scale = getattr(source, "rating_scale", None) or getattr(source, "rating_scale_", None)
    if isinstance(test, Ratings) and scale:
        test.check_against_scale(scale)


def describe_columns(table: FeedbackBase | Pairs) -> str:
    roles = [f"{role}={name}" for role, name in (table.source_columns or {}).items()]
    return f" (columns {', '.join(roles)})" * bool(roles)


def parse_numbers[T: (int, float)](name: str, text: str | None, dtype: type[T]) -> list[T] | None:
    try:
        return None if text is None else [dtype(number) for number in text.split(",")]
    except ValueError:
        expected = "integers" if dtype is int else "numbers"
        raise ArgumentValueError(
            f"{name} must be comma-separated {expected}, not {text!r}"
        ) from None


def split_table_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split ``FILE:name=value:...`` into the path and the keywords of `read_attributes`."""
    path, *tokens = [spec] if os.path.exists(spec) else _TABLE_OPTION.split(spec)
    return path, dict(zip(tokens[::2], tokens[1::2], strict=True))


def read_table(spec: str, id_type: type, encoding: str | None) -> Attributes:
    path, options = split_table_spec(spec)
    if "header" in options:
        options["header"] = check_choice("header", options["header"], ("true", "false")) == "true"
    options.setdefault("encoding", encoding)
    try:
        return read_attributes(path, id_type=id_type, **options)
    except InputValueError as error:
        # The reader suggests options of the ratings file; a table takes them after its path.
        message = _OPTION_HINT.sub(lambda match: f"{path}:{match[1]}=...", str(error))
        error.args = (message,)
        raise
