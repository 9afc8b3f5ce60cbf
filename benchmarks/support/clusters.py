"""Dask workers on loopback, and generated ratings as Parquet directories for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.support import datasets

_ROWS_PER_FILE = 2_500_000


@contextmanager
def start_workers(n_workers: int, memory_limit: str = "auto") -> Iterator[Any]:
    """Yield a client of processes with one thread each. The scheduler runs in this process."""
    from distributed import Client, LocalCluster

    from fastrec.integrations.dask import using

    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=40,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client, using(client):
        yield client


def ensure_parquet_split(n_ratings: int) -> Path:
    """Return a directory with `train` and `test`: the 20M data, or its shape with more users."""

    def write_directories(path: Path) -> None:
        import pyarrow.parquet

        n_users, n_items, size = datasets.GENERATED_SIZES["20M"]
        split = (
            datasets.load_split("20M")
            if n_ratings == size
            else datasets.generate_split(
                n_users * n_ratings // size, n_items, n_ratings, n_ratings // 100
            )
        )
        for name, rows in ("train", split.train), ("test", split.test):
            (path / name).mkdir(parents=True, exist_ok=True)
            for index, start in enumerate(range(0, len(rows.values), _ROWS_PER_FILE)):
                columns = rows.take(slice(start, start + _ROWS_PER_FILE))
                table = pyarrow.table([*columns], ["user", "item", "rating"])
                pyarrow.parquet.write_table(table, path / name / f"part-{index}.parquet")

    return datasets.ensure_cached_file(f"parquet_{n_ratings}", write_directories)
