"""Write sample inputs: movies.csv, history.csv, and the latest 2% of the ratings as today.csv."""

import csv
import shutil
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path

import fastrec

GENRES = "Action", "Comedy", "Drama", "Horror", "Romance"


def write_csv(path: Path, header: str, rows: Iterable[Iterable[object]]) -> None:
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def write_inputs(store: Path, movielens: Path | None) -> None:
    if movielens is None:
        ratings = fastrec.generate_ratings(300, 150, 9_000, with_times=True)
    else:
        ratings = fastrec.read_ratings(movielens / "ratings.csv")
    store.mkdir(parents=True)  # fails if it exists, so that no real data is overwritten
    if movielens is None:
        movies = ((i, f"Movie {i}", GENRES[i % len(GENRES)]) for i in ratings.item_ids.ids)
        write_csv(store / "movies.csv", "movieId,title,genres", movies)
    else:
        shutil.copyfile(movielens / "movies.csv", store / "movies.csv")
    for name, subset in zip(("history", "today"), ratings.split(0.02, by="time"), strict=True):
        assert subset.times is not None  # a split by time requires them
        rows = zip(subset.users, subset.items, subset.values, subset.times, strict=True)
        write_csv(store / f"{name}.csv", "userId,movieId,rating,timestamp", rows)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="the directory to create")
    parser.add_argument("--movielens", type=Path, help="ml-latest-small; by default generated data")
    arguments = parser.parse_args()
    try:
        write_inputs(arguments.store, arguments.movielens)
    except OSError as error:
        parser.exit(1, f"Error: {error}\n")
