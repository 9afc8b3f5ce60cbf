"""Generated ratings in the Netflix Prize's file layout."""

from pathlib import Path

import duckdb
import numpy as np

from benchmarks.support.datasets import Rows, Split

RATINGS, QUALIFYING, ANSWERS = "combined_data_1.txt", "qualifying.txt", "answers.npy"


def write_blocks(rows: Rows, path: Path, with_ratings: bool) -> np.ndarray:
    """Write a `movie:` line and then its users' lines. Returns the ratings in the file's order."""
    users, items, values = rows.take(np.argsort(rows.items, kind="stable"))
    columns = {
        "user_id": users + 1,
        "movie": items + 1,
        "stars": values.astype(np.int8),
        "days": np.random.default_rng(0).integers(6 * 365, size=len(users), dtype=np.int32),
        "is_first": np.diff(items, prepend=np.int32(-1)) > 0,
    }
    heading = "CASE WHEN is_first THEN movie || ':' || chr(10) ELSE '' END"
    rating = "stars || ','" if with_ratings else "''"
    line = f"{heading} || user_id || ',' || {rating} || (DATE '2000-01-01' + days)"
    with duckdb.connect() as connection:
        connection.register("ratings", columns).execute(
            f"COPY (SELECT {line} FROM ratings) TO ? (FORMAT csv, HEADER false, QUOTE '')",
            [str(path)],
        )
    return values


def write_split(split: Split, directory: Path) -> None:
    write_blocks(split.train, directory / RATINGS, with_ratings=True)
    np.save(
        directory / ANSWERS, write_blocks(split.test, directory / QUALIFYING, with_ratings=False)
    )
