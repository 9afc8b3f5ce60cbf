"""Predict each job's speedup on 2, 16 and 64 cores, from its work units' times on one thread.

The prediction ignores memory bandwidth. The last column is a real run on 2 threads, to check it.
It needs Linux and kernels built by GCC, and FASTREC_DATA for the contest.
"""

import argparse
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from time import perf_counter

from benchmarks.comparison.measures import measure_best_time
from benchmarks.scaling.simulation import Prediction, load_scheduler, predict_time
from benchmarks.support.datasets import get_data_directory
from benchmarks.support.report import describe_hardware, print_header, print_row

JOBS = [f"{name}-20M" for name in ("ratings", "similarity", "sgd", "gibbs", "als", "lists")]
JOBS += [f"{name}-contest" for name in ("similarity", "gibbs", "als")]
CORE_COUNTS = 2, 16, 64
_SECONDS_PER_COUNT = 3


def measure_job(job: str, core_counts: list[int], is_simulated: bool) -> list:
    """Return a prediction or a real time for each count: the best of a few seconds of runs."""
    scheduler = load_scheduler() if is_simulated else None
    from benchmarks.scaling.jobs import prepare_job
    from fastrec.parallel.threads import use_threads

    run_job, results = prepare_job(*job.split("-")), []
    for count in core_counts:
        with use_threads(count):
            results.append(
                _predict_best(partial(predict_time, scheduler, run_job))
                if scheduler
                else measure_best_time(run_job)[0]
            )
    return results


def _predict_best(predict: Callable[[], Prediction]) -> Prediction:
    deadline, predictions = perf_counter() + _SECONDS_PER_COUNT, [predict()]
    while perf_counter() < deadline:
        predictions.append(predict())
    return min(predictions)


def run_in_process(*arguments: object) -> list:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure_job, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=[""], help=f"substrings of {', '.join(JOBS)}"
    )
    patterns = parser.parse_args().patterns
    counts = [f"{count} cores" for count in CORE_COUNTS]
    print_header("job", "one thread", "serial at 16", *counts, "2 threads, measured")
    for job in JOBS:
        if any(pattern in job for pattern in patterns) and (get_data_directory() or "20M" in job):
            one, two = run_in_process(job, [1, 2], False)
            predictions = run_in_process(job, CORE_COUNTS, True)
            # Work that only a higher thread count causes must not count as speedup.
            speedups = [f"{min(one, p.total_seconds) / p.seconds:.1f}x" for p in predictions]
            serial = predictions[1].serial_seconds / predictions[1].total_seconds
            print_row([job, f"{one:.3g} s", f"{serial:.1%}", *speedups, f"{one / two:.1f}x"])
    print(f"\nOn {describe_hardware()}.")
