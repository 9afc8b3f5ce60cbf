"""Fit partitioned ratings on two Dask workers, and print the times, peak memory and traffic.

The client's process also runs the scheduler. Peak memory is read from /proc, so this needs Linux.
"""

import argparse
import multiprocessing
import os
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import psutil

import fastrec
from benchmarks.support.clusters import ensure_parquet_split, start_workers
from benchmarks.support.report import describe_hardware, print_header, print_row
from fastrec.integrations import dask
from fastrec.kernels.progress import reporting


def get_peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class LoopMeter:
    """A progress reporter that records the time and the loopback traffic of each sweep or epoch."""

    def __init__(self) -> None:
        self.readings: list[tuple[float, int]] = []

    @contextmanager
    def __call__(self, label: str, total: float) -> Iterator:
        yield self.add_reading if label in ("Gibbs sampling", "Epochs") else int

    def add_reading(self, _: float) -> None:
        self.readings.append((perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    def format_cells(self) -> list[str]:
        (start, first), (stop, last), n_steps = (
            self.readings[0],
            self.readings[-1],
            len(self.readings) - 1,
        )
        return [f"{(stop - start) / n_steps:.2f} s", f"{(last - first) / n_steps / 1e6:,.1f} MB"]


def measure_fit(read_ratings, directory: Path, model) -> list[str]:
    start = perf_counter()
    train, read_time = read_ratings(directory / "train"), perf_counter()
    with reporting(meter := LoopMeter()):
        model.fit(train)
    times = [f"{read_time - start:.1f} s", f"{perf_counter() - read_time:.1f} s"]
    error = (
        fastrec.evaluate(model, fastrec.read_ratings(directory / "test")).rmse
        if model.predicts_ratings_
        else None
    )
    return [
        *times,
        *meter.format_cells(),
        "" if error is None else f"{error:.4f}",
        f"{get_peak_bytes() / 1e9:.2f} GB",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, default=20_000_000)
    parser.add_argument("--steps", type=int, help="sweeps or epochs; by default the model's")
    parser.add_argument("--memory-limit", default="auto", help="of each worker, such as 2GB")
    parser.add_argument("--als", action="store_true", help="fit ImplicitALS")
    parser.add_argument("--no-local", action="store_true", help="omit the fit in one process")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:  # for its memory
        directory = pool.submit(ensure_parquet_split, options.ratings).result()
    model = (
        fastrec.ImplicitALS(n_epochs=options.steps or 15)
        if options.als
        else fastrec.BayesianFactorization(n_sweeps=options.steps)
    )
    print_header(
        "where",
        "read",
        "fit",
        "one step",
        "traffic per step",
        "RMSE",
        "client's peak",
        "workers' peak",
    )
    with start_workers(2, options.memory_limit) as client:
        pids = client.run(os.getpid)
        cells = measure_fit(dask.read_ratings, directory, model.clone())
        peak = f"{max(client.run(get_peak_bytes).values()) / 1e9:.2f} GB"
        print_row(["two workers", *cells, peak + " (restarted)" * (client.run(os.getpid) != pids)])
    if not options.no_local:
        print_row(["one process", *measure_fit(fastrec.read_ratings, directory, model), ""])
    print(f"\n{model!r} on {options.ratings:,} ratings, on {describe_hardware()}.")


if __name__ == "__main__":
    main()
