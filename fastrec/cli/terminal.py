"""Terminal output. User-supplied text is never interpreted as markup or escape sequences."""

import re
import sys
from collections.abc import Collection, Iterable, Sequence
lazy import json

lazy from rich import box
lazy from rich.cells import cell_len
lazy from rich.console import Console, JustifyMethod
lazy from rich.table import Table
lazy from rich.text import Text

from fastrec.utils.text import escape_control_characters

_MIN_TEXT_WIDTH, _COLUMN_GAP = 16, 3


def print_status(message: str) -> None:
    """Print one line to stderr; stdout is reserved for results."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def print_json(content: object) -> None:
    print(json.dumps(content, indent=2, default=repr))


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    text_columns: Collection[int] = (0,),
    n_keys: int = 0,
) -> None:
    """Print a table whose `text_columns` are left-aligned and may wrap. The others are numeric.

    With `n_keys`, a table wider than the terminal is split into sections, each of which repeats
    the first `n_keys` columns.
    """
    cells = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    min_widths = [min(w, _MIN_TEXT_WIDTH) if i in text_columns else w for i, w in enumerate(widths)]
    max_width = Console().width if sys.stdout.isatty() else 10_000
    for index, columns in enumerate(_partition_columns(min_widths, n_keys, max_width)):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(header))
        for column in columns:
            justify: JustifyMethod = "left" if column in text_columns else "right"
            heading, no_wrap = Text(cells[0][column]), min_widths[column] == widths[column]
            table.add_column(heading, justify=justify, overflow="fold", no_wrap=no_wrap)
        for row in cells[1:]:
            table.add_row(*(Text(row[column]) for column in columns))
        # Exceed a narrow terminal's width rather than truncate a number.
        console = Console(width=max(max_width, _sum_widths(min_widths, columns)))
        with console.capture() as captured:
            console.print(table)
        print("\n" * bool(index) + re.sub(" +$", "", captured.get(), flags=re.MULTILINE), end="")


def _partition_columns(widths: list[int], n_keys: int, max_width: int) -> list[list[int]]:
    keys = list(range(n_keys))
    groups = [keys.copy()]
    for column in range(n_keys, len(widths)):
        if keys and groups[-1] != keys and _sum_widths(widths, [*groups[-1], column]) > max_width:
            groups.append(keys.copy())
        groups[-1].append(column)
    return groups


def _sum_widths(widths: list[int], columns: list[int]) -> int:
    return sum(widths[column] + _COLUMN_GAP for column in columns) - _COLUMN_GAP
