"""RMSE of the default models on random 80/20 splits of real data, as a Markdown table.

The lower RMSE of Surprise's default SVD and BaselineOnly counts as 1.
Needs FASTREC_DATA and the `surprise` extra.
"""

import argparse
from pathlib import Path

import numpy as np
import surprise

import fastrec
from benchmarks.comparison.measures import as_tuples, build_surprise_trainset
from benchmarks.comparison.ours import predict_test
from benchmarks.support import datasets
from benchmarks.support.datasets import Rows, Split
from benchmarks.support.report import print_header, print_row

# The file, its column order if unusual, and the fraction of its rows to use.
DATASETS = {
    "ml-100k": ("ml-100k/u.data", None, 1),
    "ml-latest-small": ("ml-latest-small/ratings.csv", None, 1),
    "jester": ("jester/ratings.csv.gz", None, 1),
    "book-crossing": ("book-crossing/book_ratings.dat", None, 1),
    "netflix-sample": ("netflix/small_training.txt", ("item", "user", "rating"), 1),
    "contest-thinned": ("contest/ratings.csv", None, 0.03),  # most users keep under five ratings
}
MAX_RMSE_RATIOS = {"BayesianFactorization": 0.99, "SGDFactorization": 1.005, "ItemKNN": 1.02}


def load_random_split(directory: Path, name: str) -> Split:
    file, columns, fraction = DATASETS[name]
    ratings = fastrec.read_ratings(directory / file, columns=columns)
    row_indices = np.random.default_rng(0).permutation(len(ratings))[: int(fraction * len(ratings))]
    rows = Rows(ratings.user_codes, ratings.item_codes, ratings.values).take(row_indices)
    return Split.from_rows(rows, len(row_indices) * 4 // 5)


def compute_surprise_rmses(split: Split) -> list[float]:
    trainset, testset = build_surprise_trainset(split.train), as_tuples(split.test)
    return [
        split.compute_rmse(
            np.array([prediction.est for prediction in algorithm.fit(trainset).test(testset)])
        )
        for algorithm in (surprise.SVD(random_state=0), surprise.BaselineOnly(verbose=False))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    models = [
        name
        for name in fastrec.__all__
        if not getattr(getattr(fastrec, name), "is_ranking_model", True)
    ]
    parser.add_argument("--models", nargs="*", default=list(MAX_RMSE_RATIOS), choices=models)
    parser.add_argument("--data", nargs="+", default=list(DATASETS), choices=DATASETS)
    options = parser.parse_args()
    if not (directory := datasets.get_data_directory()):
        parser.error("set FASTREC_DATA to the directory of real ratings")

    titles = [
        f"{model} (at most {MAX_RMSE_RATIOS[model]})" if model in MAX_RMSE_RATIOS else model
        for model in options.models
    ]
    print_header("data", "training ratings", "median per user", "SVD", "BaselineOnly", *titles)
    for name in options.data:
        split = load_random_split(directory, name)
        peer_errors = compute_surprise_rmses(split)
        our_errors = [
            split.compute_rmse(predict_test(getattr(fastrec, model)(), split))
            for model in options.models
        ]
        median_count = np.median(np.unique(split.train.users, return_counts=True)[1])
        sizes = f"{len(split.train.values):,}", f"{median_count:.0f}"
        ratios = (f"{error:.4f} ({error / min(peer_errors):.3f})" for error in our_errors)
        print_row([name, *sizes, *(f"{error:.4f}" for error in peer_errors), *ratios])


if __name__ == "__main__":
    main()
