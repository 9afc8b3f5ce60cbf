"""Delimited text as a `Table`."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import batched, filterfalse, islice

import numpy as np
lazy import duckdb

from fastrec._kernels.arrow import StreamError
from fastrec.data.ids import IdMap
from fastrec.errors import EmptyFileError, InputValueError, NoRowsError
from fastrec.io.database import connect_database, quote_literal, quote_path
from fastrec.io.reading.layout import AMBIGUOUS_COMMENT, MOVIE_LINE, infer_layout
from fastrec.io.reading.options import ReadOptions
from fastrec.io.reading.records import COMMENT_START, TextFile
from fastrec.io.reading.roles import get_role
from fastrec.io.reading.table import Table, TextColumn, fetch_text_columns
from fastrec.io.reading.values import drop_missing, is_number
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.progress import track_progress

type Columns = dict[int, TextColumn]

_WHOLE_LINES = "\x01\x02\x03\x04"  # a delimiter that text lacks


class TextTable(Table):
    """DuckDB reads the files, or else cleaned copies. Irregular rows need `_iterate_rows`."""

    def __init__(self, files: list[TextFile], options: ReadOptions) -> None:
        self._files = files
        self.apply_options(options)

    def apply_options(self, options: ReadOptions) -> None:
        """Infer the layout, which depends on the roles."""
        files, self._options, self._first_lines = self._files, options, dict[TextFile, int]()
        for file in files:
            if not (self._first_lines and self.has_blocks):
                layout = infer_layout(file, options)
            elif not MOVIE_LINE.fullmatch(next(filter(str.strip, file.iterate_lines()), "")):
                raise file.build_error(1, "expected a line such as `17:`, as the others have.")
            if layout.sample and not self._first_lines:
                self.layout, self.name, self.header = layout, file.name, layout.header
                self.width, self.has_blocks = layout.width, layout.has_blocks
            if layout.sample and layout != self.layout:
                raise InputValueError(f"{self.name} and {file.name} have different columns.")
            self._first_lines |= {file: layout.first_line} if layout.sample else {}
        if not self._first_lines:
            if layout.header:
                raise NoRowsError(f"{files[-1].name} has a header but no rows.")
            raise EmptyFileError(f"{files[-1].name} is empty.")

    def get_sample(self, index: int) -> list[str]:
        return self.layout.get_column(index)

    def build_error(self, row: int, reason: str) -> InputValueError:
        rows = (r for r in self._iterate_rows(0) if not self._is_movie_line(r[2][0]))
        file, line_number, _ = next(islice(rows, row, None))
        return file.build_error(line_number, reason)

    def read_columns(self, roles: Mapping[int, str]) -> Columns:
        indices = [index for index in range(self.width) if index in roles or self.has_blocks]
        roles = {index: roles.get(index, "rating") for index in indices}
        last_index = max((index for index in indices if any(self.get_sample(index))), default=0)
        files, is_plain, columns = self._first_lines, self.layout.is_plain, None
        if len(files) == 1 or set(files.values()) == {1 + bool(self.header)}:
            columns = self._query_regular(files, roles, [True, False] if is_plain else [False])
        if columns is None:
            deque(islice(self._iterate_rows(last_index), 5000), 0)  # an early bad row needs no copy
            blanks = f" \t\n{self.layout.separator}" * is_plain
            copies = {file.copy_rows(number, blanks): 1 for file, number in files.items()}
            columns = self._query_regular(copies, roles, [is_plain])
        if columns is None:
            columns = self._split_columns(indices, last_index)
        return self._expand_movies(columns) if self.has_blocks else columns

    def _query_regular(
        self, first_lines: dict[TextFile, int], roles: dict[int, str], plain_modes: list[bool]
    ) -> Columns | None:
        """Return the columns of the first mode that raises no error, unless they are irregular."""
        for is_plain in plain_modes:
            with suppress(duckdb.Error, StreamError, UnicodeError):
                columns = self._query_columns(first_lines, roles, is_plain)
                return columns if columns and self._is_regular(columns, roles) else None
        return None

    def _query_columns(
        self, first_lines: dict[TextFile, int], roles: dict[int, str], is_plain: bool
    ) -> Columns | None:
        layout = self.layout
        if self._options.time_format not in (None, "epoch") or self.has_blocks:
            roles = dict.fromkeys(roles, "text")
        if is_plain:  # DuckDB's cost is per field, and 3 times that of the kernel's `memchr`
            query = (
                f"FROM {self._build_scan(first_lines, 1, _WHOLE_LINES, '')} WHERE c0 IS NOT NULL"
            )
            fields, separator = [*map(roles.get, range(self.width))], layout.separator
        else:
            flags = [
                f"if(regexp_matches(c{index}, {quote_literal(pattern)}), 'odd', '')"
                for index, pattern in ({0: "^[#%]"} | layout.merge_patterns).items()
                if index not in roles
            ]
            selected = ", ".join([*(f"c{index}" for index in roles), *flags])
            scan = self._build_scan(first_lines, self.width, layout.separator, '"')
            query = f"SELECT {selected} FROM {scan}"
            fields, separator = [*roles.values(), *["text"] * len(flags)], None
        n_bytes = sum(file.path.stat().st_size for file in first_lines)
        row_bytes = np.mean([sum(map(len, row)) + len(row) for row in layout.sample])
        n_threads = resolve_threads(None, n_bytes)
        with connect_database(n_threads) as database, track_progress("Reading", n_bytes) as advance:
            capacity, report_rows = int(1.1 * n_bytes / row_bytes), lambda n: advance(n * row_bytes)
            columns = fetch_text_columns(
                database.sql(query), fields, capacity, separator, report_rows
            )
        for column in columns:
            column.texts = [*map(str.strip, column.texts)]
        if any("odd" in column.texts for column in columns[len(roles) :]):
            return None
        # DuckDB may end a scan silently, at a bad row near a buffer's end or at a very long line.
        files = first_lines.items()
        counts = (sum(file.count_rows(n, quoted) for file, n in files) for quoted in (False, True))
        return dict(zip(roles, columns, strict=False)) if len(columns[0].codes) in counts else None

    def _build_scan(
        self, files: dict[TextFile, int], width: int, delimiter: str, quote: str
    ) -> str:
        """The sniffer stays off: it takes neither `::` nor spaces, and may skip leading rows."""
        paths = ", ".join(quote_path(file.utf8_path) for file in files)
        types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
        buffer_size = 8_000_000 if quote else 1_000_000  # a smaller one starts the kernel sooner
        return f"""read_csv(
            [{paths}], columns = {{{types}}}, auto_detect = false, header = false,
            skip = {min(files.values()) - 1}, delim = {quote_literal(delimiter)},
            quote = '{quote}', escape = '{quote}', null_padding = {self.has_blocks},
            strict_mode = true, compression = 'none', hive_partitioning = false,
            buffer_size = {buffer_size})"""

    def _is_regular(self, columns: Columns, roles: dict[int, str]) -> bool:
        """Whether no cell suggests a blank row, a comment, a second header or an odd quote."""
        index, first = min(columns.items(), key=lambda pair: roles[pair[0]] == "time")
        sample, is_spaced = self.get_sample(index), self.layout.separator == " "
        # DuckDB skips too many lines where a title has a quote.
        actual = [first.texts[code] for code in first.codes[: len(sample)]]
        if not (actual == sample or self.has_blocks):
            return False
        if self.header and all(self.header[i] in column.texts for i, column in columns.items()):
            return False
        ids = sorted((column.texts for i, column in columns.items() if roles[i] != "time"), key=len)
        words = (filterfalse(str.isdecimal, texts) for texts in ids)
        if self._options.is_pairs and all(any(map(get_role, texts)) for texts in words):
            return False
        optional = ["time"] if is_spaced else ["time", "rating", "weight", "event", "attribute"]
        for index, column in columns.items():
            joined = "".join(column.texts)
            suspects = column.texts if any(mark in joined for mark in '"#%') else []
            is_odd = any(text[:1] == '"' or COMMENT_START.match(f"{text} ") for text in suspects)
            if is_odd or any(mark in joined for mark in "\0\r\n\ufeff"):
                return False
            if column is first and "-" in joined and not all(t.strip("-") for t in first.texts):
                return False
            if self.has_blocks and index:  # exactly the movie lines lack this column
                is_empty = column.decode_rows(np.array([not text for text in column.texts]))
                if (is_empty != self._flag_movie_lines(first)).any():
                    return False
            elif "" in column.texts and roles[index] not in optional:
                return False
        return True

    def _split_columns(self, indices: list[int], last_index: int) -> Columns:
        dictionaries: dict[int, dict[str, int]] = {index: {} for index in indices}
        chunks: dict[int, list[np.ndarray]] = {index: [] for index in indices}
        for rows in batched(self._iterate_rows(last_index), 512, strict=False):
            for index, codes in dictionaries.items():
                chunk = [codes.setdefault(cells[index], len(codes)) for _, _, cells in rows]
                chunks[index].append(np.array(chunk, np.int32))
        return {i: TextColumn([*dictionaries[i]], np.concatenate(chunks[i])) for i in indices}

    def _iterate_rows(self, last_index: int) -> Iterator[tuple[TextFile, int, list[str]]]:
        """Yield each data row, padded to `width`. Raise for one that lacks cell `last_index`."""
        layout, width, is_attributes = self.layout, self.width, not self._options.required_roles
        separator, merge_patterns = layout.separator, layout.merge_patterns.items()
        # Unquoted separators belong to the last attribute if it is the only one of text.
        filled = [index for index in range(1, width) if drop_missing(self.get_sample(index))]
        text_indices = [index for index in filled if not layout.is_numeric(index)]
        max_cells = filled[-1] + 1 if is_attributes and text_indices == filled[-1:] != [] else 0
        has_numeric_ids = layout.is_numeric(0)  # else a row may start as a comment does
        checks_names = self._options.is_pairs and self._options.header is not False
        for file, first_line in self._first_lines.items():
            for number, cells, is_comment in file.iterate_records(separator, max_cells, width):
                if number < first_line or (is_comment and separator == " "):
                    continue
                if is_comment and has_numeric_ids:
                    if len(cells) == width > 1:
                        raise file.build_error(number, AMBIGUOUS_COMMENT)
                    continue
                if self._is_movie_line(cells[0]) and any(cells[1:]):
                    raise file.build_error(number, "a movie's line must have no other value.")
                if len(cells) != width:
                    is_short = len(cells) <= last_index and not self._is_movie_line(cells[0])
                    if is_attributes:  # which may be left off
                        is_short = len(cells) == 1 and not is_number(cells[0])
                    if is_short or any(cells[width:]):
                        reason = f"expected {width} columns, but found {len(cells)}."
                        advice = f"A value with the --separator, {separator!r}, needs quotes."
                        raise file.build_error(number, reason if is_short else f"{reason} {advice}")
                    cells += [""] * (width - len(cells))
                is_named = checks_names and {"user", "item"} <= {*map(get_role, cells)}
                if cells[:width] == self.header or (is_named and not any(map(is_number, cells))):
                    raise file.build_error(number, "the header is repeated or misplaced here.")
                for index, pattern in merge_patterns:
                    if "\n" in cells[index] and re.search(pattern, cells[index]):
                        raise file.build_error(number, "a quote opens here, and spans later rows.")
                yield file, number, cells

    def _is_movie_line(self, text: str) -> bool:
        return self.has_blocks and text.endswith(":") and text[:-1].isdecimal()

    def _flag_movie_lines(self, users: TextColumn) -> np.ndarray:
        return users.decode_rows(np.array([*map(self._is_movie_line, users.texts)], bool))

    def _expand_movies(self, columns: Columns) -> Columns:
        """Replace the `movie:` rows by a column of each other row's movie."""
        is_row = ~self._flag_movie_lines(columns[0])
        counts = np.diff(np.flatnonzero(~is_row), append=len(is_row)) - 1
        movie_codes = columns[0].codes[~is_row].repeat(counts)
        for column in columns.values():
            column.codes = column.codes[is_row]
        columns[self.width] = TextColumn([text[:-1] for text in columns[0].texts], movie_codes)
        for column in columns.values():
            used, column.codes = IdMap(np.array(column.texts, object)).drop_unused(column.codes)
            column.texts = used.ids.tolist()
        columns[0].check_texts([":" in text for text in columns[0].texts], "this is no movie id.")
        return columns
