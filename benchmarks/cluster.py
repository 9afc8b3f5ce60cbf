"""Time a search on one Dask worker and on two, each a process with one thread.

The exit status is 1 if the results differ or two workers are under 1.6 times as fast.
"""

import argparse
import sys
import time

import fastrec
from benchmarks.support.clusters import start_workers
from benchmarks.support.report import describe_hardware, print_header, print_row

MIN_SPEEDUP = 1.6
GRID = {"n_factors": [48, 64], "learning_rate": [0.02, 0.04]}


def run_search(ratings: fastrec.Ratings, n_epochs: int) -> list[float]:
    model = fastrec.SGDFactorization(n_epochs=n_epochs, n_threads=1)
    return list(fastrec.grid_search(model, GRID, ratings, folds=4).to_frame()["rmse"])


def time_search(
    n_workers: int, ratings: fastrec.Ratings, n_epochs: int
) -> tuple[float, list[float]]:
    with start_workers(n_workers):
        run_search(fastrec.generate_ratings(50, 50, 500), 1)  # the workers import fastrec
        start = time.perf_counter()
        errors = run_search(ratings, n_epochs)
        return time.perf_counter() - start, errors


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--ratings", type=int, default=6_000_000, help="run time is roughly proportional to this"
    )
    parser.add_argument("--epochs", type=int, default=120)
    options = parser.parse_args()
    ratings = fastrec.generate_ratings(options.ratings // 100, 4000, options.ratings)
    one, two = (time_search(n_workers, ratings, options.epochs) for n_workers in (1, 2))
    ratio, is_same = one[0] / two[0], one[1] == two[1]
    print_header("job", "one worker", "two workers", "ratio", "minimum", "same results")
    job = f"search of 4 settings x 4 folds of SGD, {len(ratings):,} ratings"
    times = [f"{seconds:.1f} s" for seconds, _ in (one, two)]
    print_row([job, *times, f"{ratio:.2f}x", f"{MIN_SPEEDUP}x", "yes" if is_same else "no"])
    print(f"\nOn {describe_hardware()}.")
    return int(ratio < MIN_SPEEDUP or not is_same)


if __name__ == "__main__":
    sys.exit(main())
