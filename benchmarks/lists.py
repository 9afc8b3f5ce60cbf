"""The quality of `Recommender()`'s lists on real data, beside tuned models, as a Markdown table.

EASE, RP3beta and ALS are fitted on who used what, and tuned by grid search on a part of the
training rows that is split off as the test rows are. Needs FASTREC_DATA.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import fastrec
from benchmarks.support import datasets
from benchmarks.support.report import print_header, print_row
from fastrec.data import Feedback

type Split = tuple[Feedback, Feedback]

GRIDS = {
    "EASE": (
        fastrec.EASE(weighting="binary"),
        {"regularization": [30, 60, 120, 250, 500, 1000, 2000]},
    ),
    "RP3beta": (
        fastrec.RP3Beta(weighting="binary"),
        {"alpha": [0.3, 0.6, 1], "beta": [0, 0.15, 0.3, 0.6], "n_neighbors": [50, 200, 800]},
    ),
    "ALS": (
        fastrec.ImplicitALS(weighting="binary"),
        {"n_factors": [32, 128], "regularization": [10, 30, 60, 120], "alpha": [1, 3, 10, 30]},
    ),
}


class Dataset(NamedTuple):
    path: str
    split: Callable[[Feedback], Split]
    test_path: str | None = None
    columns: str | None = None
    k: int = 10


def split_randomly(rows: Feedback) -> Split:
    return rows.split(0.2)


def split_last(rows: Feedback) -> Split:
    return rows.split(5, by="last")


def split_contest(rows: Feedback) -> Split:
    n_train = min(datasets.CONTEST_TRAINING_ROWS, len(rows) * 9 // 10)
    return rows[:n_train], rows[n_train:]


DATASETS = {
    "contest": Dataset("contest/ratings.csv", split_contest),
    "contest-80-20": Dataset("contest/ratings.csv", split_randomly),
    "ml-100k": Dataset("ml-100k/u.data", split_randomly),
    "ml-latest-small": Dataset("ml-latest-small/ratings.csv", split_randomly),
    "ml-100k-last-5": Dataset("ml-100k/u.data", split_last),
    "ml-latest-small-last-5": Dataset("ml-latest-small/ratings.csv", split_last),
    "lastfm": Dataset("lastfm/train.csv", split_randomly, "lastfm/test.csv"),
    "book-crossing": Dataset("book-crossing/book_ratings.dat", split_randomly),
    "netflix-sample": Dataset(
        "netflix/small_training.txt", split_randomly, columns="item,user,rating"
    ),
    "gowalla": Dataset("gowalla/train.csv.gz", split_randomly, "gowalla/test.csv.gz", k=20),
}


def load_split(directory: Path, dataset: Dataset) -> Split:
    if dataset.test_path is None:
        return dataset.split(fastrec.read_ratings(directory / dataset.path, dataset.columns))
    train, test = (
        fastrec.read_interactions(directory / path) for path in (dataset.path, dataset.test_path)
    )
    return train, test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=list(DATASETS), choices=DATASETS)
    parser.add_argument("--no-tuned", action="store_true", help="omit the tuned models")
    options = parser.parse_args()
    if not (directory := datasets.get_data_directory()):
        parser.error("set FASTREC_DATA to the directory of real ratings")
    print_header(
        "data", "k", "Popularity", *GRIDS, "Recommender", "to the best", "recall", "seconds"
    )
    for name in options.data:
        dataset, tuned = DATASETS[name], []
        train, test = load_split(directory, dataset)
        for label, (model, grid) in GRIDS.items():
            if options.no_tuned or (label == "EASE" and min(train.n_users, train.n_items) > 20_000):
                tuned.append(0.0)
                continue
            search = fastrec.grid_search(model, grid, train, [dataset.split(train)], k=dataset.k)
            tuned.append(fastrec.evaluate(search.best_model, test, k=dataset.k).ndcg or 0)
        popular = fastrec.evaluate(fastrec.Popularity().fit(train), test, k=dataset.k)
        start_time = perf_counter()
        recommender = fastrec.Recommender().fit(train)
        seconds, result = (
            perf_counter() - start_time,
            fastrec.evaluate(recommender, test, k=dataset.k),
        )
        cells = [f"{value:.4f}" if value else "" for value in (popular.ndcg, *tuned, result.ndcg)]
        print_row(
            [
                name,
                dataset.k,
                *cells,
                f"{result.ndcg / max(tuned):.3f}" if any(tuned) else "",
                f"{result.recall:.4f}",
                f"{seconds:.1f}",
            ]
        )


if __name__ == "__main__":
    main()
