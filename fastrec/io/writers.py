"""Writes rows in the format that a file name's suffix names, in bounded memory."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

lazy import duckdb
lazy import numpy as np

from fastrec.errors import ArgumentValueError
from fastrec.utils.files import replace_atomically
from fastrec.utils.text import escape_control_characters
lazy from fastrec.io.database import connect_database, quote_literal, quote_path
lazy from fastrec.parallel.threads import resolve_threads
lazy from fastrec.utils.validation import check_choice

type Columns = dict[str, np.ndarray]

ROWS_PER_CHUNK = 1 << 19
TEXT_FORMATS = "csv", "tsv", "json", "jsonl"

_FORMAT_BY_SUFFIX = {".csv": "CSV", ".tsv": "TSV", ".tab": "TSV", ".json": "JSON"}
_FORMAT_BY_SUFFIX |= {".jsonl": "JSON Lines", ".ndjson": "JSON Lines"}
_FORMAT_BY_SUFFIX |= {".parquet": "Parquet", ".pq": "Parquet"}
_COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd"}
_UNSUPPORTED_SUFFIX = re.compile(
    r"\.(xls[xmb]?|ods|feather|arrow|ipc|orc|avro|np[yz]|pkl|pickle|h5|hdf5|db|sqlite3?|duckdb"
    r"|xml|html?|ya?ml|pdf|zip|tar|tgz|7z|lz4)"
)
# Ids that a spreadsheet evaluates as formulas. Other signed ids, such as +44, stay unchanged.
_FORMULA_ID = "(?s)^(=|[-+@].*[(|!])"
_RAW_TEXT = "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''"  # options of COPY


class OutputFormat(NamedTuple):
    name: str
    compression: str | None  # a module of the standard library's `compression`
    has_text_suffix: bool

    @property
    def is_delimited(self) -> bool:
        return self.name in ("CSV", "TSV")


def get_output_format(path: str | None, format_name: str | None = None) -> OutputFormat:
    """Return the format that the suffix of `path` or `format_name` names; CSV if neither does."""
    stem, suffix = os.path.splitext((path or "").lower())
    if compression := _COMPRESSION_BY_SUFFIX.get(suffix):
        suffix = os.path.splitext(stem)[1]
    name = _FORMAT_BY_SUFFIX.get(suffix)
    if _UNSUPPORTED_SUFFIX.fullmatch(suffix) or (compression and name == "Parquet"):
        raise ArgumentValueError(
            f"--output {path} names a format that fastrec does not write. Use .parquet, or .csv, "
            f".tsv, .json or .jsonl, optionally followed by {', '.join(_COMPRESSION_BY_SUFFIX)}"
        )
    has_text_suffix = bool(compression or name) and name != "Parquet"
    if format_name is not None:
        requested = _FORMAT_BY_SUFFIX[f".{check_choice('format', format_name, TEXT_FORMATS)}"]
        if name not in (None, requested):
            raise ArgumentValueError(f"--format {format_name} conflicts with --output {path}")
        name = requested
    return OutputFormat(name or "CSV", compression, has_text_suffix)


def escape_formula(text: str | None) -> str | None:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if text and re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def write_rows(
    path: str | None,
    chunks: Iterable[Columns],
    line_sql: str | None = None,
    format_name: str | None = None,
) -> None:
    """Write one or more chunks to `path`, or to stdout if None or "-".

    Object columns hold str or None.

    With `line_sql`, each row is written as that SQL expression, with no header and no quoting.
    """
    output_format, path = get_output_format(path, format_name), None if path == "-" else path

    def copy_query(query: str, target: Path, options: str) -> None:
        destination = quote_literal(os.path.abspath(target))
        database.execute(f"COPY ({query}) TO {destination} ({options}, USE_TMP_FILE false)")

    def copy_chunk(chunk: Columns, target: Path, options: str) -> None:
        database.register("chunk", chunk)
        columns = ", ".join(_select_column(chunk, name, output_format) for name in chunk)
        copy_query(f"SELECT {line_sql or '*'} FROM (SELECT {columns} FROM chunk)", target, options)

    try:
        with (
            connect_database(resolve_threads(None)) as database,
            TemporaryDirectory() as directory,
            nullcontext() if path is None else replace_atomically(path) as target,
        ):
            if target is not None and output_format.name == "Parquet":
                chunk_paths = []
                for index, chunk in enumerate(chunks):
                    chunk_paths.append(Path(directory, f"{index}.parquet"))
                    copy_chunk(chunk, chunk_paths[-1], "FORMAT parquet")
                path_list = ", ".join(map(quote_path, chunk_paths))
                query = f"FROM read_parquet([{path_list}], hive_partitioning = false)"
                copy_query(query, target, "FORMAT parquet")
                return
            chunk_path, has_rows = Path(directory, "chunk"), False
            with _open_byte_stream(target, output_format.compression) as stream:
                for index, chunk in enumerate(chunks):
                    options = _RAW_TEXT if line_sql else _get_copy_options(output_format, index)
                    copy_chunk(chunk, chunk_path, options)
                    if output_format.name != "JSON":
                        _append_file(chunk_path, stream)
                    elif lines := chunk_path.read_bytes().rstrip():
                        stream.write(b",\n" if has_rows else b"[\n")
                        stream.write(lines.replace(b"\n", b",\n"))
                        has_rows = True
                if output_format.name == "JSON":
                    stream.write(b"\n]\n" if has_rows else b"[]\n")
    except (duckdb.IOException, duckdb.InvalidInputException) as error:
        # DuckDB wraps the operating system's error in JSON.
        match = re.search(r'write file \\?"(.*?)\\?": ([^"]*)', str(error))
        cause = f"{match[1]}: {match[2]}" if match else error
        raise OSError(f"Could not write {path or 'the output'}: {cause}") from None


def _select_column(chunk: Columns, name: str, output_format: OutputFormat) -> str:
    value = f'"{name}"'
    if chunk[name].dtype == object:
        value += "::VARCHAR"  # an all-None column has no inferred type
        if output_format.is_delimited and name in ("user", "item", "query", "term"):
            value = f"if(regexp_matches({value}, '{_FORMULA_ID}'), chr(39) || {value}, {value})"
    elif chunk[name].dtype == "float32" and output_format.name.startswith("JSON"):
        value += "::VARCHAR::DOUBLE"  # the shortest digits, as in CSV
    return f'{value} AS "{name}"'


def _get_copy_options(output_format: OutputFormat, chunk_index: int) -> str:
    if not output_format.is_delimited:
        return "FORMAT json"
    delimiter = "\t" if output_format.name == "TSV" else ","
    return f"FORMAT csv, HEADER {chunk_index == 0}, DELIMITER '{delimiter}'"


@contextmanager
def _open_byte_stream(target: Path | None, compression: str | None) -> Iterator[IO[bytes]]:
    if target is None:
        yield sys.stdout.buffer
        return
    # The target is either new, or a stream that must not be truncated.
    with open(target, "ab") as file:
        if compression is None:
            yield file
            return
        module = import_module(f"compression.{compression}")
        # gzip.open would record the temporary file's name and the time.
        is_gzip = compression == "gzip"
        with module.GzipFile("", "wb", 4, file, 0) if is_gzip else module.open(file, "wb") as out:
            yield out


def _append_file(path: Path, stream: IO[bytes]) -> None:
    with open(path, "rb") as file:
        if stream.isatty():
            for line in file:
                stream.write(f"{escape_control_characters(line.decode()[:-1])}\n".encode())
        else:
            shutil.copyfileobj(file, stream)
    stream.flush()
