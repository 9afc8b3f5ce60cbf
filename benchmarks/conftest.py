"""Fixtures of the regression suite: generated data at two sizes, and `measure_call`."""

import platform

import pytest

from benchmarks.memory import measure_added_megabytes
from benchmarks.support import datasets

# Users, items and training ratings.
SIZES = {"small": (1_000, 600, 50_000), "large": (8_000, 3_000, 1_000_000)}
TINY = {"tiny": (120, 40, 2_000)}


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="only check that the benchmarks run")


def pytest_generate_tests(metafunc):
    sizes = TINY if metafunc.config.getoption("--tiny") else SIZES
    metafunc.parametrize("size", sizes.values(), ids=list(sizes), scope="session")


@pytest.fixture(scope="session")
def split(size):
    return datasets.generate_split(*size, n_test=size[2] // 10)


@pytest.fixture(scope="session")
def X(split):
    return split.to_matrix()


def pytest_terminal_summary(terminalreporter, config):
    """pytest-benchmark saves `extra_info`, but prints only the times."""
    if results := [result for result in config._benchmarksession.benchmarks if result]:
        terminalreporter.section("shortest time, added peak memory and RMSE")
    for result in results:
        memory, rmse = (result.extra_info.get(name) for name in ("peak_memory_mb", "rmse"))
        terminalreporter.write_line(
            f"{result.name:<56}{result.stats.min * 1e3:>12.3f} ms"
            + (f"{memory:>9.1f} MB" if memory is not None else "")
            + (f"{rmse:>9.4f}" if rmse is not None else "")
        )


@pytest.fixture
def measure_call(benchmark):
    """Time a call and record the memory that it adds (with glibc). Returns the call's result."""

    def run_benchmark(function, *arguments, **options):
        if benchmark.enabled and platform.libc_ver()[0] == "glibc":
            peak = measure_added_megabytes(lambda: function(*arguments, **options))
            benchmark.extra_info["peak_memory_mb"] = peak
        return benchmark(function, *arguments, **options)

    return run_benchmark


@pytest.fixture
def record_rmse(benchmark, split):
    """Record the RMSE of predictions of the test rows, and check that they beat every constant."""

    def record_predictions(predictions):
        benchmark.extra_info["rmse"] = rmse = split.compute_rmse(predictions)
        assert rmse < 0.99 * split.test.values.std()

    return record_predictions
