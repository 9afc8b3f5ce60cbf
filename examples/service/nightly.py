"""The nightly job: fit or update the model, apply the deletions, and replace the model's file."""

import sys
from argparse import ArgumentParser
from pathlib import Path

import fastrec
from fastrec.errors import InputError, NoRowsError

from .deletions import list_deleted_users


def read_new_ratings(path: Path, deleted: list[int]) -> fastrec.Ratings | None:
    """An export may still have rows of deleted users, and sometimes no others."""
    try:
        return fastrec.read_ratings(path, id_types=int).drop_users(deleted)
    except NoRowsError:
        return None


def refresh_model(store: Path, ratings_path: Path | None) -> None:
    movies = fastrec.read_attributes(store / "movies.csv", "movieId,genres", int)
    model_path, deleted = store / "model.fastrec", list_deleted_users(store)
    model = fastrec.load(model_path) if model_path.exists() else None
    ratings = read_new_ratings(ratings_path, deleted) if ratings_path else None
    if model is not None:
        model = model.update(ratings, item_attributes=movies)
    elif ratings is not None:
        model = fastrec.Recommender().fit(ratings.with_attributes(items=movies))
    if model is None:
        raise FileNotFoundError(f"{model_path} does not exist, and there are no ratings to fit")
    model = model.remove_users(deleted)
    model.save(model_path)  # atomic: the service reads either the old file or the new one
    print(f"Saved {model_path}: {len(model.user_ids_):,} users, {len(model.item_ids_):,} items")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="the directory with movies.csv and the model")
    parser.add_argument("ratings", type=Path, nargs="?", help="the ratings since the last run")
    arguments = parser.parse_args()
    try:
        refresh_model(arguments.store, arguments.ratings)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
