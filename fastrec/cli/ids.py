"""User and item ids from options and from files of ids."""

from typing import Annotated

lazy import numpy as np

from fastrec.cli.options import make_option
from fastrec.utils.text import format_count
from fastrec.utils.typing import IdArray
from fastrec.utils.warnings import warn_caller
lazy from fastrec.data import IdMap, as_ids
lazy from fastrec.io.reading.id_lists import parse_id, read_ids

IdFile = Annotated[str | None, make_option("FILE", "The same, one id per line.")]


def collect_ids(
    texts: list[str] | None, path: str | None, known_ids: IdArray, side: str, encoding: str | None
) -> IdArray | None:
    """Return the ids in `texts` and in the file, in the type of `known_ids`; None if neither."""
    if not texts and path is None:
        return None
    id_map = IdMap(known_ids)
    file_ids = [] if path is None else read_ids(path, id_map, side, encoding).tolist()
    if id_map.id_type is str:
        return np.array([*(texts or []), *file_ids], object)
    tokens = (token for text in texts or [] for token in text.split(","))
    return as_ids([*(parse_id(token, id_map, side) for token in tokens), *file_ids], side)


def warn_of_unknown_ids(ids: IdArray | None, known_ids: IdArray, noun: str, effect: str) -> None:
    if ids is not None and len(unknown := ids[IdMap(known_ids).get_codes(ids) < 0]):
        subject = f"{format_count(len(unknown), noun)} (first: {unknown.item(0)!r})"
        warn_caller(f"The model does not know {subject}; {effect}")
