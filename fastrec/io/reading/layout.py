"""Infers the separator, the title and the header of delimited text from its first lines."""

import re
from dataclasses import dataclass, field
from itertools import islice
lazy from statistics import multimode

from fastrec.errors import InputValueError
from fastrec.io.reading.options import ReadOptions, name_option
from fastrec.io.reading.records import COMMENT_START, Record, TextFile
from fastrec.io.reading.roles import get_role, is_id_name
from fastrec.io.reading.values import drop_missing, is_number, parse_number
from fastrec.utils.warnings import warn_caller

# The Netflix Prize's files have such a line above each movie's rows.
MOVIE_LINE = re.compile(r"\s*([0-9]+):[ \t,;]*\n?")
AMBIGUOUS_COMMENT = "this may be a comment or a row. Delete it, or quote its first value."
_SEPARATORS = ("::", "\t", ";", ",", "|", " ")  # one that is rare in text wins a tie
_MAX_PLAIN_LENGTH = 200  # longer lines are mostly text that no role needs
MAX_TITLE_ROWS = 20
SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Layout:
    """Files with equal layouts can be read together. `sample` starts on line `first_line`."""

    separator: str
    header: list[str]
    width: int
    has_blocks: bool
    first_line: int = field(compare=False)
    sample: list[list[str]] = field(compare=False)
    is_plain: bool = field(default=False, compare=False)  # short lines that need no quoting rules

    def get_column(self, index: int) -> list[str]:
        return [row[index] for row in self.sample if index < len(row)]

    def is_numeric(self, index: int) -> bool:
        return bool(cells := drop_missing(self.get_column(index))) and all(map(is_number, cells))

    @property
    def merge_patterns(self) -> dict[int, str]:
        """For each text column, a pattern of the end of one row and the start of the next.

        Two stray quotes, as in an unquoted file of reviews, make one cell of all the rows between.
        """
        mark = re.escape(self.separator)
        shapes = [" ?[-0-9.,]+" if self.is_numeric(i) else ".*" for i in range(self.width)]
        return {
            i: mark.join(["", *shapes[i + 1 :]]) + "\r?\n" + mark.join([*shapes[:i], ""])
            for i, shape in enumerate(shapes)
            if shape == ".*" and len(set(shapes)) > 1 and not self.has_blocks
        }


def infer_layout(file: TextFile, options: ReadOptions) -> Layout:
    """The sample is empty if the file has no data. A table of attributes requires no role."""
    lines = [*islice(filter(str.strip, file.iterate_lines()), SAMPLE_ROWS)]
    has_blocks = bool(options.required_roles and lines and MOVIE_LINE.fullmatch(lines[0]))
    min_width = 1 if has_blocks else len(options.required_roles) or 2
    separator = "," if file.is_workbook else options.separator
    separator = separator or _infer_separator(lines, max(min_width, 2))
    records = [*islice(file.iterate_records(separator), SAMPLE_ROWS)]
    if has_blocks:
        rows = [row for _, row, is_comment in records if not (is_comment or row[0].endswith(":"))]
        return Layout(separator, [], _get_usual_width(rows), True, 1, rows)
    n_titles = _count_titles(records, separator, options)
    titles, records = records[:n_titles], records[n_titles:]
    rows = [row for i, (_, row, is_comment) in enumerate(records) if i == 0 or not is_comment]
    header = rows.pop(0) if rows and _has_header(rows, options, file.name) else []
    if not (records := records[bool(header) :]):
        return Layout(separator, header, 0, False, 0, [])
    first_line, rows = records[0][0], rows or [records[0][1]]
    if not (header or all(is_comment for _, _, is_comment in titles)):
        warn_caller(f"{file.name}: skipped the lines above line {first_line} as a title.")
    if not (header or separator == " " or is_number(rows[0][0])):
        for number, cells, _ in titles:
            if len(cells) == len(rows[0]) and _is_data(cells, rows[0]):
                raise file.build_error(number, AMBIGUOUS_COMMENT)
    width = _get_usual_width(rows)
    if header and len(header) + 1 == width and all(line.startswith('"') for line in lines):
        header = ["", *header]  # R's write.table has no name for its column of row names
    if (width := len(header) if header else width) < min_width and not options.allows_few_columns:
        roles = ", ".join(options.required_roles) or "an id first"
        reason = f"expected at least {min_width} columns ({roles}), but found {width}."
        raise file.build_error(first_line, f"{reason} Check the {name_option('separator')}.")
    is_plain = len(separator.encode()) == 1 and '"' not in "".join(lines[1:])
    is_plain &= sum(map(len, lines)) <= _MAX_PLAIN_LENGTH * len(lines)
    return Layout(separator, header, width, False, first_line, rows, is_plain)


def _count_filled_cells(cells: list[str]) -> int:
    """Return the width without trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _get_usual_width(rows: list[list[str]]) -> int:
    return min(multimode(map(len, rows)), default=0)


def _infer_separator(lines: list[str], min_width: int) -> str:
    """Return the separator that gives the most full rows, numbers and column names."""

    def unquote_cell(match: re.Match[str]) -> str:
        return "0" if is_number(match[1]) else get_role(match[1]) or "x"

    def score_separator(separator: str) -> tuple[int, int]:
        score, matching_lines = 0, [line for line in lines if separator in line]
        for line in matching_lines:
            cells = [cell.strip() for cell in line.split(separator.strip(" ") or None)]
            # Spaces also occur in text, and beside the real separator.
            is_incidental = separator == " " and any(mark in line for mark in _SEPARATORS[:-1])
            is_numeric = all(is_number(cell) and cell[-1].isdigit() for cell in cells[:min_width])
            if len(cells) >= min_width and (is_numeric or not is_incidental):
                score += 1 + sum(is_number(cell) or bool(get_role(cell)) for cell in cells[:8])
        return score, len(matching_lines) * (separator != " ")

    lines = [line for line in lines if not COMMENT_START.match(line)] or lines
    lines = [re.sub('"([^"]*)"', unquote_cell, line) for line in lines]
    best = max(_SEPARATORS, key=score_separator)
    return best if any(best in line for line in lines) else ","


def _count_titles(records: list[Record], separator: str, options: ReadOptions) -> int:
    """Count the leading records that are a title or comments."""
    rows = [cells for _, cells, _ in records]
    for index, (_, cells, is_comment) in enumerate(records[:MAX_TITLE_ROWS]):
        is_remark = is_comment and len(cells) != _get_usual_width(rows[index:])
        above = [row for _, row, is_skipped in records[:index] if not is_skipped]
        words = (row for row in above if " " not in separator.join(row))  # a title has spaces
        has_pair = options.is_pairs and any(len(r) == len(cells) and all(r) for r in words)
        has_data = has_pair or any(_is_data(row, cells) for row in above)
        if _names_columns(cells, options) and not (is_remark or has_data):
            return index
    for index, (_, cells, is_comment) in enumerate(records):
        if not (is_comment or (_count_filled_cells(cells) == 1 and not is_number(cells[0]))):
            return index + rows[0][0].startswith("%%MatrixMarket")  # whose next line is its shape
    return 0


def _is_data(cells: list[str], header: list[str]) -> bool:
    if is_number(cells[0]):
        return _count_filled_cells(cells) > 1
    return _count_filled_cells(cells) >= _count_filled_cells(header) and any(map(is_number, cells))


def _names_columns(cells: list[str], options: ReadOptions) -> bool:
    if not options.required_roles:
        return is_id_name(cells[0]) and _count_filled_cells(cells) > 1
    requested = options.columns.values() if isinstance(options.columns, dict) else options.columns
    names = {get_role(c) or c for c in cells if get_role(c) or c in (requested or ())}
    return len(names) > 1 and not any(map(is_number, cells))


def _has_header(rows: list[list[str]], options: ReadOptions, source: str) -> bool:
    """Whether the first row names columns, or is all words above a column of numbers."""
    first, *body = rows
    if options.header is not None:
        return options.header
    if _names_columns(first, options):
        return True
    columns = [drop_missing(row[i] for row in body if i < len(row)) for i in range(len(first))]
    names = first[not first[0] :]  # after the index that pandas writes
    if len(names) > 1 and names == [*map(str, range(len(names)))]:
        if first[0] and all(any(map(str.isdecimal, cells)) or not cells for cells in columns):
            reason = f"{source}: the first row, {','.join(first)}, may be data or pandas' header."
            raise InputValueError(f"{reason} Say which with `header` (--header or --no-header).")
        return True
    if all(map(is_number, first[1:])):  # the items of a wide table, if the corner is no user's id
        if len(first) < 3 or parse_number(first[1], ".,") > 10 >= parse_number(first[2], ".,"):
            return len(first) > 2 and not first[0]  # an item's id and its rating
        return len(first[0]) != 1 and (not first[0] or is_id_name(first[0]))
    if options.is_pairs and len(body) >= 5 and all(map(str.isidentifier, first)):
        has_digits = (all(re.search(r"[\d/]", cell) for cell in cells) for cells in columns)
        if all(has_digits) and not re.search(r"\d", "".join(first)):
            return True  # words above two columns of ids, all of another form
    named = (cells for name, cells in zip(first, columns, strict=True) if drop_missing([name]))
    return not any(map(is_number, first)) and any(c and all(map(is_number, c)) for c in named)
