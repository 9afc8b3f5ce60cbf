"""Measure study 2, a logistic regression for every item, beside the study's own figures."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import print_table, search_parameters, split_last_tenth

import fastrec
from fastrec import ItemLogistic, MarkovNetwork, Ratings
from fastrec.models import Model

CENTERINGS = "weighted", "scaled"
C_GRIDS = {"l1": [0.03, 0.1, 0.3], "l2": [0.003, 0.01, 0.03]}
MIN_RATERS = 50
SMOOTHINGS = 2, 5, 10, 20, 50
# Each range of an item's training ratings: (inclusive start, exclusive end).
RANGES = {
    "under 100": (0, 100),
    "100 to 500": (100, 500),
    "500 to 1,000": (500, 1000),
    "100 to 1,000": (100, 1000),
    "1,000 to 2,000": (1000, 2000),
    "2,000 to 5,000": (2000, 5000),
    "5,000 or more": (5000, np.inf),
    "all": (0, np.inf),
}
STUDY_RMSES = {
    "100 to 1,000": ["1.053 / 1.002", "1.036 / 1.088", "1.090 / 1.072"],
    "2,000 to 5,000": ["1.066 / 0.969", "0.885 / 0.943", "1.097 / 1.038"],
}


def load_splits(path: Path) -> Iterator[tuple[str, Ratings, Ratings]]:
    """Yield the three data sets of a data directory, or else the ratings at `path`."""
    if not (path / "contest").is_dir():
        yield path.name, *fastrec.read_ratings(path).split(0.1)
        return
    yield "The contest", *split_last_tenth(fastrec.read_ratings(path / "contest/ratings.csv"))
    user_sample = fastrec.read_ratings(path / "netflix/small_training.txt", "item,user,rating")
    yield "Netflix, a sample of users", *user_sample.split(0.1)
    movie_sample = fastrec.read_ratings(path / "netflix/combined_data_1_head.txt")
    yield "Netflix, a sample of movies", *movie_sample.split(0.1)


def build_study_models(train: Ratings) -> dict[str, list[Model]]:
    """Each column's unfitted models, one for each centering."""
    base_models = [
        ItemLogistic(centering=centering, rating_rule="study", min_raters=MIN_RATERS)
        for centering in CENTERINGS
    ]
    # No item has this many raters, so every prediction falls back on the centering value.
    columns = {
        "centering alone": [model.clone(min_raters=train.n_users + 1) for model in base_models]
    }
    for penalty, grid in C_GRIDS.items():
        tuned = [
            search_parameters(model, {"penalty": [penalty], "C": grid}, train)
            for model in base_models
        ]
        name = f"{penalty.upper()}, C = {' / '.join(str(best['C']) for best in tuned)}"
        columns[name] = [
            model.clone(**best) for model, best in zip(base_models, tuned, strict=True)
        ]
    return columns


def count_levels(train_ids: np.ndarray, levels: np.ndarray, query_ids: np.ndarray) -> np.ndarray:
    """Count each query id's occurrences in `train_ids` per rating level, numbered from 0."""
    ids, codes = np.unique(np.r_[train_ids, query_ids], return_inverse=True)
    counts = np.zeros((len(ids), levels.max() + 1))
    np.add.at(counts, (codes[: len(train_ids)], levels), 1)
    return counts[codes[len(train_ids) :]]


def measure_errors(
    columns: list[list[Model]], train: Ratings, test: Ratings
) -> Iterator[list[str]]:
    predictions = [
        [model.clone().fit(train).predict(test.users, test.items) for model in column]
        for column in columns
    ]
    counts = count_levels(train.items, np.zeros(len(train), int), test.items)[:, 0]
    for name, (low, high) in RANGES.items():
        rows = (low <= counts) & (counts < high)
        if not rows.any():
            continue
        cells = [
            " / ".join(
                f"{fastrec.metrics.rmse(values[rows], test.values[rows]):.4f}" for values in pair
            )
            for pair in predictions
        ]
        yield [name, f"{rows.sum():,}", *cells]
        if name in STUDY_RMSES:
            yield [f"*the study, {name}*", "", *(f"*{cell}*" for cell in STUDY_RMSES[name]), "", ""]


def compute_log_loss(probabilities: np.ndarray, levels: np.ndarray, test: Ratings) -> float:
    """A test rating at a level that is absent from training counts as the nearest level."""
    outcomes = abs(test.values[:, None] - levels).argmin(axis=1)
    return float(
        -np.log(probabilities[np.arange(len(test)), outcomes] / probabilities.sum(axis=1)).mean()
    )


def compute_histogram_loss(
    train: Ratings, test: Ratings, smoothing: float, with_user: bool
) -> float:
    """Smooth each histogram toward the global one, and combine two as in naive Bayes."""
    levels, level_codes, totals = np.unique(train.values, return_inverse=True, return_counts=True)
    overall = totals / len(train)
    probabilities = count_levels(train.items, level_codes, test.items) + smoothing * overall
    if with_user:
        probabilities *= count_levels(train.users, level_codes, test.users) / overall + smoothing
    return compute_log_loss(probabilities, levels, test)


def measure_log_losses(train: Ratings, test: Ratings) -> Iterator[list[str]]:
    fit_rows, validation = train.split(0.1)
    for name, with_user in ("the item's histogram", False), ("with the user's histogram", True):
        losses = [
            compute_histogram_loss(fit_rows, validation, value, with_user) for value in SMOOTHINGS
        ]
        smoothing = SMOOTHINGS[np.argmin(losses)]
        yield [name, f"{compute_histogram_loss(train, test, smoothing, with_user):.4f}"]
    network = MarkovNetwork().fit(train)
    probabilities = network.predict_proba(test.users, test.items)
    yield ["`MarkovNetwork()`", f"{compute_log_loss(probabilities, network.levels_, test):.4f}"]


def print_report(name: str, train: Ratings, test: Ratings) -> None:
    print(f"\n## {name}\n")
    print(
        f"{len(train):,} training ratings of {train.n_items:,} items by {train.n_users:,} users.",
        flush=True,
    )
    columns = build_study_models(train) | {
        "`ItemLogistic()`": [ItemLogistic()],
        "`Baseline()`": [fastrec.Baseline()],
    }
    print_table(
        "RMSE, weighted / scaled",
        ["item's ratings", "test ratings", *columns],
        measure_errors(list(columns.values()), train, test),
    )
    print_table("Log-loss", ["model", "nats per rating"], measure_log_losses(train, test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        help="a directory with contest/ and netflix/, or a ratings file",
    )
    try:
        for path in parser.parse_args().paths:
            for split in load_splits(path):
                print_report(*split)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
