"""The time and peak memory of large jobs on generated ratings, each in a process of its own.

Needs Linux with glibc.
"""

import ctypes
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import fastrec
from benchmarks.support import datasets
from benchmarks.support.report import describe_hardware, print_header, print_row


def read_memory_megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) * 1024 / 1e6


def measure_added_megabytes(function: Callable[[], object]) -> float:
    """Return the peak RSS that `function` adds. tracemalloc would miss allocations in C."""
    ctypes.CDLL(None).malloc_trim(0)  # otherwise reuse of freed memory is not counted
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_memory_megabytes("VmRSS")
    function()
    return round(read_memory_megabytes("VmHWM") - before, 1)


def prepare_read() -> Callable:
    return lambda: fastrec.read_ratings(datasets.ensure_generated_csv("20M"))


def prepare_fit(name: str) -> Callable:
    ratings = fastrec.Ratings(*datasets.load_split("20M").train)
    return lambda: getattr(fastrec, name)().fit(ratings)


def prepare_gowalla() -> Callable:
    events = fastrec.Interactions(*datasets.load_split("gowalla").train)
    return lambda: fastrec.Recommender().fit(events)


def prepare_recommend() -> Callable:
    ratings = fastrec.generate_ratings(135_000, 4_600, 2_000_000)
    model = fastrec.SGDFactorization().fit(ratings)
    return lambda: model.recommend(model.user_ids_)


def prepare_user_knn() -> Callable:
    split = datasets.generate_split(150_000, 10_000, 1_000_000, 100_000)
    return lambda: fastrec.UserKNN().fit(fastrec.Ratings(*split.train)).predict(*split.test[:2])


JOBS = {
    "read 20 M rows": (prepare_read,),
    "`ItemLogistic()` on 20 M ratings": (prepare_fit, "ItemLogistic"),
    "`BayesianFactorization()` on 20 M ratings": (prepare_fit, "BayesianFactorization"),
    "`Recommender()` on 20 M ratings": (prepare_fit, "Recommender"),
    "`Recommender()` on Gowalla": (prepare_gowalla,),
    "top 10 of 4,600 items for 135,000 users": (prepare_recommend,),
    "`UserKNN()`: 150,000 users, 1 M ratings, 100,000 predictions": (prepare_user_knn,),
}


def measure_job(prepare: Callable, *arguments: str) -> list[str]:
    function = prepare(*arguments)
    start = time.perf_counter()
    added = measure_added_megabytes(function)
    seconds = time.perf_counter() - start
    return [f"{seconds:.1f} s", f"{added:,.0f} MB", f"{read_memory_megabytes('VmHWM'):,.0f} MB"]


def main() -> None:
    with ProcessPoolExecutor(1) as pool:
        pool.submit(datasets.ensure_generated_csv, "20M").result()
    print_header("job", "time", "memory added", "the process's peak")
    for title, job in JOBS.items():
        with ProcessPoolExecutor(1) as pool:
            print_row([title, *pool.submit(measure_job, *job).result()])
    print(f"\nOn {describe_hardware()}.")


if __name__ == "__main__":
    main()
