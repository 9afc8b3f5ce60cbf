"""Run the command line on generated ratings of the Netflix Prize's shape and file layout.

Prints each step's time and peak memory, start-up included. The files stay under .peers/.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.support import datasets, netflix_files
from benchmarks.support.report import describe_hardware, print_header, print_row

PRIZE_RATINGS, PRIZE_USERS, PRIZE_ITEMS, PRIZE_PAIRS = 100_000_000, 480_189, 17_770, 1_400_000
MODELS = ["item-knn", "sgd", "logistic", "bayesian"]
FASTREC = [sys.executable, "-c", "from fastrec.cli import main; main()"]
READ = [sys.executable, "-c", "import sys, fastrec; fastrec.read_ratings(sys.argv[1])"]


def scale_count(count: int, n_ratings: int) -> int:
    return count * n_ratings // PRIZE_RATINGS


def write_files(n_ratings: int) -> Path:
    def write_directory(directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        n_users, n_pairs = scale_count(PRIZE_USERS, n_ratings), scale_count(PRIZE_PAIRS, n_ratings)
        netflix_files.write_split(
            datasets.generate_split(n_users, PRIZE_ITEMS, n_ratings, n_pairs), directory
        )

    return datasets.ensure_cached_file(f"netflix_{n_ratings}", write_directory)


def measure_command(command: list, n_ratings: int) -> list[str]:
    """Run a command, and return the cells of its time and peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"Exit status {process.returncode} from: {' '.join(map(str, command))}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    per_rating = f"{seconds / n_ratings * 1e9:,.0f}", f"{peak / n_ratings:.1f}"
    return [f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB", *per_rating]


def compute_rmse(predictions_file: Path, answers_file: Path) -> float:
    predictions = [float(line) for line in predictions_file.read_text().split() if ":" not in line]
    return float(np.sqrt(np.mean((predictions - np.load(answers_file)) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, default=PRIZE_RATINGS, metavar="N")
    parser.add_argument("--models", nargs="*", default=MODELS, choices=MODELS)
    options = parser.parse_args()
    n_ratings = options.ratings
    if n_ratings < 10_000:
        parser.error("--ratings must be at least 10000")
    # In another process: a child's peak memory includes its parent's resident memory.
    with ProcessPoolExecutor(1) as pool:
        directory = pool.submit(write_files, n_ratings).result()
    ratings, pairs = directory / netflix_files.RATINGS, directory / netflix_files.QUALIFYING

    n_users, n_pairs = scale_count(PRIZE_USERS, n_ratings), scale_count(PRIZE_PAIRS, n_ratings)
    print(
        f"{n_ratings:,} generated ratings, {n_users:,} users x {PRIZE_ITEMS:,} items, "
        f"{n_pairs:,} predictions. {describe_hardware()}.\n"
    )
    print_header("step", "time", "peak memory", "ns per rating", "bytes per rating", "RMSE")
    print_row(["read", *measure_command([*READ, ratings], n_ratings), ""])
    for name in options.models:
        with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
            model, output = (
                Path(temporary_directory, "model"),
                Path(temporary_directory, "predictions.txt"),
            )
            train = [*FASTREC, "train", ratings, "--model", name, "--output", model]
            print_row([f"{name}: read and train", *measure_command(train, n_ratings), ""])
            predict = [*FASTREC, "predict", model, pairs, "--output", output, "--format", "netflix"]
            costs = measure_command(predict, n_ratings)
            error = compute_rmse(output, directory / netflix_files.ANSWERS)
            print_row([f"{name}: predict", *costs, f"{error:.4f}"])


if __name__ == "__main__":
    main()
