"""Accuracy beyond plain RMSE: side information, intervals and folding in. Needs FASTREC_DATA."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import fastrec
from benchmarks.accuracy import load_random_split
from benchmarks.support import datasets
from benchmarks.support.report import print_header, print_row
from fastrec.models import Model

Measurements = Iterator[tuple[str, str]]


def compute_rmse(model: Model, test: fastrec.Ratings) -> float:
    return fastrec.evaluate(model, test).rmse


def measure_side_information(directory: Path) -> Measurements:
    train, test = (
        fastrec.read_ratings(directory / f"ml-100k/u1.{suffix}") for suffix in ("base", "test")
    )
    items = fastrec.read_attributes(directory / "ml-100k/u.item", encoding="latin-1")
    train = train.with_attributes(users=directory / "ml-100k/u.user", items=items)
    error = compute_rmse(fastrec.BayesianFactorization().fit(train), test)
    yield "Bayesian RMSE on MovieLens 100K's u1 split, with attributes and dates", f"{error:.4f}"
    train, test = fastrec.read_ratings(directory / "ml-latest-small/ratings.csv").split(0.2)
    errors = (
        compute_rmse(fastrec.SGDFactorization(date_biases=enabled).fit(train), test)
        for enabled in (False, True)
    )
    yield (
        "SGD's RMSE on ml-latest-small without and with date biases",
        "{:.4f}, {:.4f}".format(*errors),
    )


def measure_intervals(directory: Path) -> Measurements:
    splits = {
        "the contest": datasets.load_split("contest"),
        "Jester": load_random_split(directory, "jester"),
    }
    for name, split in splits.items():
        model = fastrec.BayesianFactorization().fit(fastrec.Ratings(*split.train))
        low, high = model.predict_interval(*split.test[:2])
        coverage = np.mean((low <= split.test.values) & (split.test.values <= high))
        yield f"held-out ratings within their 90% interval, on {name}", f"{coverage:.1%}"


def measure_fold_in(directory: Path) -> Measurements:
    split = datasets.load_split("contest")
    train, test = fastrec.Ratings(*split.train), fastrec.Ratings(*split.test)
    test, is_new = test[test.users % 10 == 0], train.users % 10 == 0
    for model_class in fastrec.SGDFactorization, fastrec.BayesianFactorization, fastrec.ItemKNN:
        model = model_class().fit(train[~is_new])
        folded = model.fold_in(train[is_new & np.isin(train.items, model.item_ids_)])
        gap = compute_rmse(folded, test) - compute_rmse(model_class().fit(train), test)
        title = f"a tenth of the contest's users folded into `{model_class.__name__}`"
        yield f"{title}: RMSE above a refit's", f"{gap:.4f}"


def main() -> None:
    if not (directory := datasets.get_data_directory()):
        sys.exit("Set FASTREC_DATA to the directory of real ratings")
    print_header("measurement", "value")
    for measure in measure_side_information, measure_intervals, measure_fold_in:
        for row in measure(directory):
            print_row(row)


if __name__ == "__main__":
    main()
