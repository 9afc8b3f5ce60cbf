"""What `recommend` and `similar` share: item filters, titles and the output of ranked lists."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any

lazy import numpy as np

from fastrec.cli import inputs
from fastrec.cli.ids import IdFile, collect_ids, warn_of_unknown_ids
from fastrec.cli.options import make_option
from fastrec.cli.outputs import RowOutput
from fastrec.cli.terminal import print_table
from fastrec.errors import ArgumentValueError, InputValueError
from fastrec.io.writers import ROWS_PER_CHUNK, Columns, escape_formula
from fastrec.utils.typing import IdArray
lazy from fastrec.data import Attributes, IdMap
lazy from fastrec.utils.progress import track_progress
lazy from fastrec.utils.validation import check_integer

_MAX_TABLE_ROWS = 2_000
_MIN_RATINGS_HELP = "Only items with at least N training ratings."
_TITLE_HELP = "By default title, name or the first text column."
_TITLES = make_option(
    inputs.TABLE_METAVAR, "A table of item titles.", "--titles", "--item-attributes"
)


@dataclass
class FilterOptions:
    n: Annotated[int, make_option("N", "The length of a list; 10 by default.", "-n", "--n")] = 10
    allow: Annotated[list[str] | None, make_option("ID ...", "Only these items.")] = None
    allow_file: IdFile = None
    deny: Annotated[list[str] | None, make_option("ID ...", "Never these items.")] = None
    deny_file: IdFile = None
    min_ratings: Annotated[int | None, make_option("N", _MIN_RATINGS_HELP)] = None

    def __post_init__(self) -> None:
        check_integer("-n", self.n, 1)
        check_integer("--min-ratings", self.min_ratings or 0)

    def get_list_keywords(self, item_ids: IdArray, encoding: str | None) -> dict[str, Any]:
        allow = collect_ids(self.allow, self.allow_file, item_ids, "item", encoding)
        deny = collect_ids(self.deny, self.deny_file, item_ids, "item", encoding)
        warn_of_unknown_ids(allow, item_ids, "allowed item", "they cannot be recommended")
        warn_of_unknown_ids(deny, item_ids, "denied item", "they are ignored")
        n = min(self.n, len(item_ids))
        return {"n": n, "allow": allow, "deny": deny, "min_ratings": self.min_ratings}


@dataclass
class ListOutput(RowOutput):
    titles: Annotated[str | None, _TITLES] = None
    title_column: Annotated[str | None, make_option("NAME", _TITLE_HELP)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.title_column is not None and self.titles is None:
            raise ArgumentValueError("--title-column requires --titles")

    @property
    def titles_path(self) -> str | None:
        return self.titles and inputs.split_table_spec(self.titles)[0]

    def write_lists(
        self,
        compute_lists: Callable[[IdArray], Columns],
        keys: IdArray,
        n: int,
        item_ids: IdArray,
        encoding: str | None,
    ) -> None:
        """Write the lists, of length up to `n`, of the ids `keys`, a chunk of them at a time."""
        is_table = self.is_terminal and len(keys) * n <= _MAX_TABLE_ROWS

        def generate_chunks() -> Generator[Columns]:
            chunk_size = max(1, ROWS_PER_CHUNK // n)
            with track_progress("Ranking", 0 if self.is_terminal else len(keys)) as advance:
                for start in range(0, max(len(keys), 1), chunk_size):
                    yield compute_lists(keys[start : start + chunk_size])
                    advance(chunk_size)

        chunks: Iterator[Columns]
        with closing(generate_chunks()) as chunks:
            if self.titles is not None:
                table = inputs.read_table(self.titles, IdMap(item_ids).id_type, encoding)
                if (table.ids.get_codes(item_ids, "item") < 0).all():
                    raise InputValueError(
                        f"The first column of --titles {self.titles} has no known item id"
                    )
                is_csv = self.output_format.is_delimited and not is_table
                titles = _extract_titles(table, self.title_column, is_csv)
                chunks = _add_titles(chunks, table.ids, titles)
            if is_table:
                _print_lists(*chunks)
            else:
                self.write_rows(chunks)


def _extract_titles(table: Attributes, name: str | None, is_csv: bool) -> np.ndarray:
    """Return the titles by item code, followed by None, which code -1 selects."""
    if name is None:
        names = [key for key in table.columns if key.lower() == "title"]
        names += [key for key in table.columns if "title" in key.lower() or key.lower() == "name"]
        names += [key for key, column in table.columns.items() if column.dtype == object]
        if not names:
            raise InputValueError("--titles has no text column; specify --title-column")
        name = names[0]
    cells = table.column(name).tolist()
    if table.column(name).dtype != object:
        cells = [None if np.isnan(cell) else f"{cell:.15g}" for cell in cells]
    return np.array([*(map(escape_formula, cells) if is_csv else cells), None], object)


def _add_titles(chunks: Iterator[Columns], ids: IdMap, titles: np.ndarray) -> Iterator[Columns]:
    return (chunk | {"title": titles[ids.get_codes(chunk["item"], "item")]} for chunk in chunks)


def _print_lists(columns: Columns) -> None:
    cells = {name: column.tolist() for name, column in columns.items()}
    cells["score"] = [f"{score:.3f}" for score in cells["score"]]
    if "title" in cells:
        cells["title"] = [title or "" for title in cells["title"]]
    print_table(list(cells), zip(*cells.values(), strict=True), text_columns=(0, 2, 4))
