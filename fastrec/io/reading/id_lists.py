"""The reader of files that list ids, one on each line."""

import re

import numpy as np

from fastrec.data.ids import IdMap, as_ids
from fastrec.errors import InputValueError
from fastrec.io.reading.layout import MAX_TITLE_ROWS
from fastrec.io.reading.records import COMMENT_START, Record, TextFile
from fastrec.io.reading.roles import find_named_columns, get_role, is_id_name
from fastrec.io.reading.sources import TEXT_FORMATS, Paths, open_files
from fastrec.io.reading.values import is_number
from fastrec.utils.typing import IdArray


def read_ids(path: Paths, known: IdMap, role: str, encoding: str | None = None) -> IdArray:
    """Return a file's ids in order, in the type of the `known` ones, less any header or title."""
    ids = []
    with open_files(path) as files:
        if files[0].format not in TEXT_FORMATS:
            actual = f"{files[0].name} is {files[0].format}"
            raise InputValueError(f"{actual}, but a list of ids must be text, with one per line.")
        for file in (TextFile(file, encoding) for file in files):
            separator = find_separator(file, "\t;") or ","
            records = [*file.iterate_records(separator)]
            n_headings, index = _find_header(records, known, role)
            for line_number, cells, _ in records[n_headings:]:
                cells = [*filter(None, cells if index is None else cells[index : index + 1])]
                try:
                    if len(cells) != 1:
                        raise InputValueError(f"expected one id, but found {len(cells)} columns")
                    ids.append(parse_id(cells[0], known, role))
                except InputValueError as error:
                    raise file.build_error(line_number, f"{error}.") from None
    return np.array(ids, object) if known.id_type is str else as_ids(ids, role)


def find_separator(file: TextFile, marks: str) -> str | None:
    """Return the first of `marks` that every row has. One in only some rows is part of an id."""
    text = re.sub('"[^"]*"', lambda m: re.sub(r"\W", "_", m[0]), "".join(file.iterate_lines()))
    lines = [line.strip(" ") for line in text.split("\n") if line.strip()]
    rows = [line for line in lines if not COMMENT_START.match(line)] or lines
    has_name = [any(map(is_id_name, re.split("[\t;,]", row))) for row in rows[:MAX_TITLE_ROWS]]
    rows = rows[has_name.index(True) if any(has_name) else 0 :]  # from the header on
    return next((mark for mark in marks if all(mark in row for row in rows)), None)


def parse_id(text: str, known: IdMap, role: str) -> int | str:
    if known.id_type is str:
        return text
    if not re.fullmatch(r"\s*-?[0-9]{1,99}(\.0)?\s*", text):
        raise InputValueError(f"The model's {role} ids are integers, and {text!r} is not one")
    return int(text.partition(".")[0])


def _find_header(records: list[Record], known: IdMap, role: str) -> tuple[int, int | None]:
    """Return the count of title and header rows, and the ids' column if it is one of several."""
    header: tuple[int, int | None] = 0, None
    for n_rows, (_, cells, _) in enumerate(records[:MAX_TITLE_ROWS], 1):
        first, *others = filter(None, cells)
        if known.get_code(first) >= 0 if known.id_type is str else is_number(first):
            break
        if is_id_name(first) and not others:
            return n_rows, None
        # A file of ratings, passed by mistake, would list each id many times.
        roles = {get_role(cell) for cell in cells}
        if role in roles and not {"user", "item"} <= roles:
            header = n_rows, find_named_columns(cells, [role])[role]  # unless it is a title
    return header
