"""Sources whose columns have names and types: frames, dicts, Parquet, Feather and JSON."""

import json
import re
from collections.abc import Iterator, Mapping, Sized
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
lazy import duckdb
lazy import pyarrow.ipc
lazy from duckdb import DuckDBPyRelation

from fastrec._kernels.arrow import StreamError
from fastrec.data.arrays import as_array, is_missing
from fastrec.data.attributes import join_labels
from fastrec.data.partitioned import PartitionedFeedback
from fastrec.errors import InputTypeError, InputValueError
from fastrec.io.database import connect_database, quote_literal, quote_path
from fastrec.io.reading.layout import SAMPLE_ROWS
from fastrec.io.reading.options import KNOWN_FORMATS, ReadOptions, name_option
from fastrec.io.reading.records import TextFile
from fastrec.io.reading.roles import get_role
from fastrec.io.reading.sources import (
    TEXT_FORMATS,
    File,
    is_path,
    match_path,
    open_files,
    require_package,
)
from fastrec.io.reading.table import RowParseError, Table, TextColumn, fetch_text_columns
from fastrec.io.reading.text import TextTable
from fastrec.io.reading.values import PLAIN_INTEGER
from fastrec.parallel.threads import resolve_threads, use_threads
from fastrec.utils.interrupts import preserve_interrupts

type NamedColumns = list[tuple[str, Any]]  # of any library, none of which is imported

_UNNAMED_INDEX = "__index_level_0__"  # as pandas stores it
_TEXT_TYPES = ("VARCHAR", "UUID", "BLOB")
_WIDE_INTEGER_TYPE = re.compile(r"U?HUGEINT|DECIMAL\(\d+,0\)")


class FrameTable(Table):
    def __init__(self, name: str, columns: NamedColumns, options: ReadOptions) -> None:
        index = [("", column) for key, column in columns if key == _UNNAMED_INDEX]
        columns = [column for column in columns if not str(column[0]).startswith("__index_level_")]
        if not (options.required_roles or 0 < len(options.columns or ()) <= len(columns)):
            columns = index + columns  # which may be the attributes' id
        self.name, self.width, self._columns = name, len(columns), [c for _, c in columns]
        names = [str(column_name) for column_name, _ in columns]
        self.header = [] if names == [*map(str, range(self.width))] else names

    def get_sample(self, index: int) -> list[str]:
        if not hasattr(self._columns[index], "__getitem__"):
            self._columns[index] = as_array(self._columns[index], "values of a column")
        cells = as_array(self._columns[index][:SAMPLE_ROWS], "values of a column")
        return ["" if np.ndim(cell) or is_missing(cell) else str(cell) for cell in cells]

    def read_columns(self, roles: Mapping[int, str]) -> dict[int, Any]:
        return {index: self._columns[index] for index in roles}


class RelationTable(FrameTable):
    """Each of the relation's columns is a number, from 1, and is read on demand."""

    def __init__(
        self, file: File, relation: DuckDBPyRelation, metadata: list[bytes], options: ReadOptions
    ) -> None:
        columns = [(name, number) for number, name in enumerate(relation.columns, 1)]
        super().__init__(file.name, _restore_index(columns, metadata, relation), options)
        self._relation, self._is_json = relation, file.format == "JSON"

    def get_sample(self, index: int) -> list[str]:
        if not isinstance(number := self._columns[index], int):
            return super().get_sample(index)
        rows = self._relation.limit(SAMPLE_ROWS).select(f"#{number}::VARCHAR").fetchall()
        return [cell or "" for (cell,) in rows]

    def read_columns(self, roles: Mapping[int, str]) -> dict[int, Any]:
        columns, expressions = super().read_columns(roles), {}
        types = {i: str(self._relation.types[n - 1]) for i, n in columns.items() if type(n) is int}
        for index, sql_type in types.items():
            value = f"#{columns[index]}"
            if sql_type == "BLOB":
                expressions[index] = f"coalesce(try(decode({value})), {value}::VARCHAR)"
            elif sql_type in _TEXT_TYPES or _WIDE_INTEGER_TYPE.fullmatch(sql_type):
                expressions[index] = f"{value}::VARCHAR"
            else:
                columns[index] = self._relation.select(f"{value} AS value").fetchnumpy()["value"]
        if expressions:
            texts = fetch_text_columns(
                self._relation.select(", ".join(expressions.values())), ["text"] * len(expressions)
            )
            for index, columns[index] in zip(expressions, texts, strict=True):
                columns[index].is_typed = not self._is_json and types[index] in _TEXT_TYPES
                if self._is_json:
                    _flatten_json(columns[index], roles[index])
        return columns


@contextmanager
def open_table(source: object, options: ReadOptions) -> Iterator[Table]:
    """Yield a path or a frame as a table, and give each `RowParseError` in the block its line."""
    with use_threads(options.n_threads), preserve_interrupts(), ExitStack() as stack:
        table: Table
        opener = open_files(source, options.decimal or ".") if is_path(source) else None
        if not (files := stack.enter_context(opener) if opener else []):
            table = _wrap_frame(source, "the frame", options)
        elif files[0].format in ("Feather", "Arrow"):
            table = _wrap_frame(_read_feather(files), files[0].name, options)
        elif files[0].format in TEXT_FORMATS:
            table = TextTable([TextFile(file, options.encoding) for file in files], options)
        else:
            table = stack.enter_context(_open_relation(files, options))
        check_members([file for file in files if file.member.name], table, options)
        try:
            yield table
        except RowParseError as error:
            raise table.build_error(*error.args) from None


def check_members(files: list[File], table: Table, options: ReadOptions) -> None:
    """Raise if the files found in a directory, a glob or a zip may not form `table`."""
    is_attributes, roles = not options.required_roles, {None, *map(get_role, table.header)}
    markers = [release["markers"][0] for release in KNOWN_FORMATS["releases"]]
    # The names of one table's parts differ only from a digit on, or in a single letter.
    stems = [re.sub(r"\d.*|\..*|(?<![a-z])[a-z]\b|[-_]", "", file.member.name) for file in files]
    for file, stem in zip(files, stems, strict=True):
        keys = [key for key in file.parse_partition() if key not in table.header]
        if keys := [key for key in keys if is_attributes or get_role(key) not in roles]:
            problem = f"has the partition key {keys[0]!r}, which is read only for Parquet and JSON"
        elif is_attributes and match_path(file.member, markers):
            problem = "holds a data set's ratings, not attributes"
        elif stem != stems[0] and not (table.header or table.has_blocks):
            problem = f"has no header, and may be another table than {files[0].name}"
        else:
            continue
        raise InputValueError(f"{file.name} {problem}. Name the file to read, or a list of files.")


def _flatten_json(column: TextColumn, role: str) -> None:
    """Join an attribute's lists as `Attributes` does. Raise for a nested value in another role."""
    nested = {}
    for text in (text for text in column.texts if text.startswith(("[", "{"))):
        with suppress(ValueError):
            value = json.loads(text)
            nested[text] = join_labels(value) if isinstance(value, list) else text
    if nested and role != "attribute":
        column.check_texts([text in nested for text in column.texts], f"the {role} is nested JSON.")
    column.texts = [nested.get(text, text) for text in column.texts]


def _wrap_frame(frame: Any, name: str, options: ReadOptions) -> Table:
    if isinstance(frame, PartitionedFeedback):
        raise InputTypeError(
            "Partitioned data is only for fit, split, evaluate and recommend_to_parquet. For "
            "anything else, read the rows with fastrec.read_ratings or fastrec.read_interactions."
        )
    if hasattr(type(frame), "__dask_graph__"):
        raise InputTypeError(
            "A Dask frame is read by fastrec.integrations.dask.read_ratings or read_interactions. "
            "To read it in this process, pass frame.compute()."
        )
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # lazy Polars
        frame = frame.collect()
    if hasattr(frame, "iloc") and frame.ndim == 2:  # pandas
        if all(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index()
        is_default = frame.index.equals(frame.iloc[:, :0].reset_index(drop=True).index)
        index = [] if is_default or frame.index.names != [None] else [(_UNNAMED_INDEX, frame.index)]
        return FrameTable(name, [*index, *frame.items()], options)
    keys = getattr(frame, "column_names", None) or getattr(frame, "columns", None)
    if isinstance(frame, Mapping | np.ndarray):
        keys = frame.dtype.names if isinstance(frame, np.ndarray) else [*frame]
    if not keys or not hasattr(frame, "__getitem__"):
        actual = "an empty " * (keys is not None and not keys) + type(frame).__name__
        raise InputTypeError(f"Expected a path, a frame or a dict of columns, not {actual}.")
    metadata = getattr(getattr(frame, "schema", None), "metadata", None) or {}  # Arrow's
    pandas_metadata = [metadata[b"pandas"]] if b"pandas" in metadata else []
    columns = _restore_index([(key, frame[key]) for key in keys], pandas_metadata, frame)
    return FrameTable(name, columns, options)


def _restore_index(columns: NamedColumns, metadata: list[bytes], rows: Sized) -> NamedColumns:
    """Put pandas' index first, unless it is the default. `metadata` has each file's JSON."""
    levels = [level for text in metadata for level in json.loads(text).get("index_columns", [])]
    # A range index is stored in the metadata alone, which is stale if the rows were filtered.
    ranges = [level for level in levels if isinstance(level, dict)]
    if ranges and (ranges[0]["name"] or ranges[0]["start"] or ranges[0]["step"] != 1):
        index = np.concatenate([np.arange(r["start"], r["stop"], r["step"]) for r in ranges])
        if len(index) == len(rows) and ranges[0]["name"] not in dict(columns):
            return [(ranges[0]["name"] or _UNNAMED_INDEX, index), *columns]
    return sorted(columns, key=lambda column: column[0] not in levels)


def _read_feather(files: list[File]) -> object:
    require_package("pyarrow", "feather", files[0].name)
    open_reader = pyarrow.ipc.open_file if files[0].format == "Feather" else pyarrow.ipc.open_stream
    try:
        return pyarrow.concat_tables(open_reader(str(file.path)).read_all() for file in files)
    except (pyarrow.ArrowInvalid, OSError) as error:
        raise InputValueError(f"Cannot read {files[0].name} as Arrow data: {error}") from None


@contextmanager
def _open_relation(files: list[File], options: ReadOptions) -> Iterator[Table]:
    is_json, encoding, metadata = files[0].format == "JSON", options.encoding, []
    if is_json and options.decimal == ",":
        raise InputValueError(f"JSON has decimal points. Omit {name_option('decimal')}.")
    try:
        paths = [TextFile(f, encoding).utf8_path if is_json else f.path for f in files]
        listed = f"[{', '.join(map(quote_path, paths))}]"
        source = f"{listed}, union_by_name = true, hive_partitioning = false"
        with connect_database(resolve_threads(None)) as database:
            if is_json:
                sniffer = f"FROM read_json({source}, map_inference_threshold = -1, sample_size = "
                names = database.sql(f"{sniffer}20480)").columns
                if not (options.required_roles and "time" in map(get_role, names)):
                    names = database.sql(f"{sniffer}-1)").columns  # a key may first occur late
                # Values are read as text: a sniffed number type would round a later row's value.
                types = ", ".join(f"{quote_literal(name)}: 'VARCHAR'" for name in names)
                reader = f"read_json({source}, columns = {{{types}}})"
            else:
                query = f"SELECT value FROM parquet_kv_metadata({listed}) WHERE key = 'pandas'"
                metadata = [text for (text,) in database.sql(query).fetchall()]
                reader = f"read_parquet({source})"
            keys = _select_partition_keys(files, database.sql(f"FROM {reader}").columns)
            relation = database.sql(f"SELECT {', '.join(['*', *keys])} FROM {reader}")
            yield RelationTable(files[0], relation, metadata, options)
    except (duckdb.Error, StreamError, UnicodeError) as error:
        cause = f"{files[0].format}: {str(error).splitlines()[0]}"
        raise InputValueError(f"Cannot read {files[0].name} as {cause}") from None


def _select_partition_keys(files: list[File], names: list[str]) -> Iterator[str]:
    """Yield SQL for each key that is not among the files' own `names`."""
    partitions = [file.parse_partition() for file in files]
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        if key.lower() not in map(str.lower, names):
            values = [partition.get(key, "") for partition in partitions]
            is_integer = all(map(PLAIN_INTEGER.fullmatch, values))
            literals = ", ".join(values if is_integer else map(quote_literal, values))
            yield f"[{literals}][file_index::BIGINT + 1] AS {quote_literal(key)}"
