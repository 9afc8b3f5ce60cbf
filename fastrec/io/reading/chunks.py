"""Divides files into chunks of bounded size, which the local readers can open one at a time."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import batched, islice
from os import PathLike
from pathlib import Path

lazy import pyarrow.parquet

from fastrec.errors import EmptyFileError, InputValueError, NoRowsError
from fastrec.io.reading.event_roles import has_rating_column
from fastrec.io.reading.frames import check_members, open_table
from fastrec.io.reading.options import ReadOptions
from fastrec.io.reading.sources import (
    File,
    Paths,
    copy_to_temporary,
    create_temporary,
    detect_format,
    list_input_paths,
)
from fastrec.io.reading.table import Table
from fastrec.io.reading.text import TextTable
from fastrec.utils.warnings import collect_warnings

CHUNK_BYTES = 2**26  # of text
_COMPRESSION_RATIO = 4  # assumed for any file that is not plain text
_MAX_RECORD_LINES = 1000  # of a quoted cell at a chunk's end
_MAX_LINE_BYTES = 2**20


@dataclass(frozen=True)
class FilePart:
    """A whole file, with its `File.member`. Subclasses stand for a part of it."""

    path: Path
    member: Path

    def open_file(self, directory: str) -> File:
        return File(str(self.path), self.path, self.member, directory)


@dataclass(frozen=True)
class LineRange(FilePart):
    """The bytes `span` of a text file, after its title and header, which are `prefix`."""

    prefix: bytes
    span: slice
    line_offset: int

    def open_file(self, directory: str) -> File:
        with open(self.path, "rb") as stream:
            stream.seek(self.span.start)
            text = self.prefix + stream.read(self.span.stop - self.span.start)
        copy = copy_to_temporary(io.BytesIO(text), directory)
        return super().open_file(directory)._replace(path=copy, line_offset=self.line_offset)


@dataclass(frozen=True)
class RowGroups(FilePart):
    indices: tuple[int, ...]

    def open_file(self, directory: str) -> File:
        with create_temporary(directory) as copy:
            table = pyarrow.parquet.ParquetFile(self.path).read_row_groups(self.indices)
            pyarrow.parquet.write_table(table, copy, compression="none")
        name = f"{self.path} (from row group {self.indices[0]})"
        return File(name, Path(copy.name), self.member, directory)


@contextmanager
def open_chunk(source: object, options: ReadOptions) -> Iterator[Table]:
    """Yield a list of `FilePart`, or a frame, as a table."""
    with tempfile.TemporaryDirectory() as directory:
        if isinstance(source, list):
            source = [part.open_file(directory) for part in source]
        try:
            with open_table(source, options) as table:
                yield table
        except EmptyFileError as error:  # other chunks may have rows
            raise NoRowsError(str(error)) from None


def list_files(source: Paths) -> list[FilePart]:
    """Return the files that are not empty, with absolute paths; or the first, if all are."""
    files = []
    for name in [source] if isinstance(source, str | PathLike) else source:
        assert not isinstance(name, File)
        for path, member in list_input_paths(name).items():
            if name == "-" or (path.exists() and not path.is_file()):
                raise InputValueError(f"Workers cannot read the stream {name}; name a file.")
            files.append(FilePart(path.absolute(), member))
    return [file for file in files if file.path.stat().st_size] or files[:1]


def check_files(files: list[FilePart], options: ReadOptions) -> None:
    """Apply the rules for a directory's files to all of them, which no chunk sees together."""
    members = [file.open_file("") for file in files if file.member.name]
    for file in files:
        with suppress(NoRowsError), collect_warnings(), open_chunk([file], options) as table:
            return check_members(members, table, options)


def holds_ratings(files: list[FilePart], options: ReadOptions) -> bool:
    """Return whether `read_feedback` would read the first file with rows as ratings."""
    options = replace(options, allows_few_columns=True)
    for file in files:
        with suppress(NoRowsError), collect_warnings(), open_chunk([file], options) as table:
            return has_rating_column(table, options)
    return True


def plan_chunks(files: list[FilePart], options: ReadOptions) -> list[list[FilePart]]:
    """Group consecutive small files, and split large ones of plain text or Parquet."""
    chunks: list[list[FilePart]] = []
    capacity = 0
    for file in files:
        file_format = detect_format(file.path)
        size = file.path.stat().st_size * (1 if file_format == "text" else _COMPRESSION_RATIO)
        if size > CHUNK_BYTES and file_format in ("text", "Parquet"):
            parts = (
                _split_text(file, options) if file_format == "text" else _split_parquet(file, size)
            )
            chunks, capacity = chunks + [[part] for part in parts], 0
            continue
        if size > capacity or not chunks:
            chunks.append([])
            capacity = CHUNK_BYTES
        chunks[-1].append(file)
        capacity -= size
    return chunks


def _split_parquet(file: FilePart, size: int) -> list[FilePart]:
    try:
        count = pyarrow.parquet.read_metadata(file.path).num_row_groups
    except pyarrow.ArrowInvalid:
        return [file]  # the reader reports the damage
    groups = batched(range(count), max(count * CHUNK_BYTES // size, 1), strict=False)
    return [RowGroups(file.path, file.member, group) for group in groups] if count > 1 else [file]


def _split_text(file: FilePart, options: ReadOptions) -> Iterator[FilePart]:
    with collect_warnings(), open_chunk([file], options) as table, open(file.path, "rb") as stream:
        assert isinstance(table, TextTable)
        line = stream.readline(_MAX_LINE_BYTES)
        if table.has_blocks or b"\0" in line or b"\r" in line.rstrip(b"\r\n"):
            yield file  # a row depends on the lines above it, or "\n" does not end the lines
            return
        stream.seek(0)
        prefix, n_lines = b"".join(islice(stream, table.layout.first_line - 1)), 0
        while block := stream.read(CHUNK_BYTES) + stream.readline():
            start, n_quotes, n_new_lines = stream.tell() - len(block), block.count(b'"'), 0
            while n_quotes % 2 and n_new_lines < _MAX_RECORD_LINES:
                n_quotes, n_new_lines = n_quotes + stream.readline().count(b'"'), n_new_lines + 1
            yield LineRange(file.path, file.member, prefix, slice(start, stream.tell()), n_lines)
            n_lines += block.count(b"\n") + n_new_lines
