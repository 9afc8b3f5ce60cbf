"""Splits text into records in Python: a file's first lines, and files that DuckDB rejects."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import batched, islice
from pathlib import Path
from typing import IO, TextIO

import numpy as np

from fastrec.errors import ArgumentValueError, InputValueError
from fastrec.io.reading.options import name_option
from fastrec.io.reading.sources import File, copy_to_temporary, create_temporary

# The line number, from 1; the stripped cells; and whether the line starts as a comment does.
type Record = tuple[int, list[str], bool]

COMMENT_START = re.compile(r"[#%](?:[ #%]|[A-Za-z]+ )")  # `#7` and `#tag` may be ids
_UNDECODABLE = re.compile("[\0\udc80-\udcff]")


class TextFile:
    def __init__(self, file: File, encoding: str | None) -> None:
        self.name, self.path, self.is_workbook = file.name, file.path, file.format == "workbook"
        self.encoding = "utf-8" if self.is_workbook else encoding or "utf-8"
        self._file = file

    @cached_property
    def utf8_path(self) -> Path:
        """The file itself, or a transcoded temporary copy."""
        self.open_stream().close()  # validates the encoding's name
        if codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig"):
            return self.path
        with codecs.EncodedFile(open(self.path, "rb"), "utf-8", self.encoding) as stream:
            return copy_to_temporary(stream, self._file.temporary_directory)

    def copy_rows(self, first_line: int, blanks: str) -> TextFile:
        """Copy from `first_line` on, with uniform line ends, and no line of only `blanks`."""
        lines = islice(self.iterate_lines(), first_line - 1, None)
        with create_temporary(self._file.temporary_directory) as copy:
            for rows in batched((line for line in lines if line.strip(blanks)), 4096, strict=False):
                copy.write("".join(rows).encode())
        return TextFile(self._file._replace(path=Path(copy.name)), None)

    def count_rows(self, first_line: int, has_quotes: bool) -> int:
        title = io.BytesIO("".join(islice(self.iterate_lines(), first_line - 1)).encode())
        with open(self.utf8_path, "rb") as stream:
            return _count_records(stream, has_quotes) - _count_records(title, has_quotes)

    def open_stream(self) -> TextIO:
        try:  # undecodable bytes are kept for now, so that the error can name their line
            return open(self.path, encoding=self.encoding, errors="surrogateescape")
        except LookupError, ValueError:
            raise ArgumentValueError(f"Unknown encoding {self.encoding!r}.") from None

    def iterate_lines(self) -> Iterator[str]:
        problem = (
            f"this is not {self.encoding.upper()} text. Name the file's encoding with "
            f"{name_option('encoding')}, such as latin-1, cp1252 or utf-16."
        )
        try:
            with self.open_stream() as stream:
                for number, line in enumerate(stream, 1):
                    if ("\0" in line or not line.isascii()) and _UNDECODABLE.search(line):
                        cause = "there is a NUL byte, so " * ("\0" in line)
                        raise self.build_error(number, cause + problem)
                    yield line.removeprefix("\ufeff")  # concatenated files have several
        except UnicodeError as error:
            raise InputValueError(f"{self.name}: {problem} ({error})") from None

    def build_error(self, line_number: int, reason: str) -> InputValueError:
        with self.open_stream() as stream:
            line = next(islice(stream, line_number - 1, None), "").rstrip("\n")[:200]
        shown = line.encode(errors="replace").decode()
        line_number += self._file.line_offset
        return InputValueError(f"{self.name}, line {line_number}: {reason} The line is {shown!r}")

    def iterate_records(
        self, separator: str, max_cells: int = 0, width: int = 0
    ) -> Iterator[Record]:
        """Yield each record that is not blank or all dashes.

        In one with a cell past `width`, cell number `max_cells` takes the rest of the line.
        """
        lines = enumerate(self.iterate_lines(), 1)
        delimiter = None if separator == " " else separator
        for number, line in lines:
            cells: list[str] | None = line.split(delimiter)
            is_comment = bool(COMMENT_START.match(line.lstrip())) or line.strip() in ("#", "%")
            if '"' in line:
                quoted = _split_quoted(line, iter(()) if is_comment else lines, separator)
                cells = quoted or (cells if is_comment else None)
            if cells is None:
                raise self.build_error(number, "a quote opens here and does not close.")
            if max_cells and "".join(cells[width:]).strip() and "\n" not in "".join(cells)[:-1]:
                *head, rest = line.split(delimiter, max_cells - 1)
                if not any(cell.count('"') % 2 for cell in head):
                    cells = [*cells[: len(head)], rest]
            if "".join(cells := [cell.strip() for cell in cells]).strip("-"):
                yield number, cells, is_comment


def _count_records(stream: IO[bytes], has_quotes: bool) -> int:
    """Count the lines that are not empty. With `has_quotes`, a quoted line break ends none."""
    count, follows_break, is_open = 0, True, False
    while len(block := np.frombuffer(stream.read(2**18), np.uint8)):
        is_break = (block == ord("\n")) | (block == ord("\r"))
        if has_quotes:
            is_quoted = np.logical_xor.accumulate(block == ord('"')) ^ is_open
            is_break, is_open = is_break & ~is_quoted, bool(is_quoted[-1])
        count += int(np.count_nonzero(is_break[:-1] > is_break[1:]) + (follows_break > is_break[0]))
        follows_break = bool(is_break[-1])
    return -1 if is_open else count


def _compile_cell_pattern(separator: str) -> re.Pattern[str]:
    """Match a cell and what ends it. Text such as `"Weird Al" Live` keeps its quotes."""
    mark = "[ \t]+(?=\\S)" if separator == " " else re.escape(separator)
    padding = rf"(?:(?!{mark})[ \t])*+"
    return re.compile(
        rf'{padding}(?:"(?P<quoted>(?:[^"]++|"")*+)"{padding}|(?P<open>"(?:[^"]++|"")*+\Z)'
        rf'|(?P<plain>(?:"[^"\n]*"|(?!"))(?:(?!{mark}).)*+))(?:(?P<last>\n?\Z)|{mark})'
    )


def _split_quoted(text: str, lines: Iterator[tuple[int, str]], separator: str) -> list[str] | None:
    """Split the record that starts with `text`, taking further `lines` while a quote is open."""
    cells, offset = [], len(text) - len(text.lstrip()) if separator == " " else 0
    pattern = _compile_cell_pattern(separator)
    while match := pattern.match(text, offset):
        if match["open"] is None:
            cells.append(match["plain"] or (match["quoted"] or "").replace('""', '"'))
            if match["last"] is not None:
                return cells
            offset = match.end()
            continue
        for _, line in lines:
            text += line
            if '"' in line.replace('""', ""):
                break
        else:
            break
    return None
