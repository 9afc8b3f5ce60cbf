"""The data that both sides of a comparison use. Loading it needs only NumPy and SciPy.

The peers' environments import this module without fastrec or DuckDB, hence the local imports.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from benchmarks.comparison.environments import CACHE_DIRECTORY

REAL_DATASETS = ("contest", "ml-100k", "gowalla")
# Users, items and training ratings. A further 1% is generated as test ratings.
GENERATED_SIZES = {
    "20M": (96_000, 17_770, 20_000_000),
    "very sparse, skewed": (200_000, 300_000, 2_000_000),  # about 150,000 items get a rating
    "very sparse, uniform": (200_000, 150_000, 2_000_000),
}
# The columns of files of 5 M half-star ratings, in SQL.
CSV_LAYOUTS = {
    "epoch times": "u AS user, i AS item, rating, t AS timestamp",
    "text ids": "md5(u::TEXT)[:14] AS user, md5(i::TEXT)[:10] AS item, rating, t AS timestamp",
    "ISO times": "u AS user, i AS item, rating, make_timestamp(t * 1000000) AS timestamp",
}
CONTEST_TRAINING_ROWS = 819_171


class Rows(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    values: np.ndarray

    def take(self, selection: slice | np.ndarray) -> Self:
        return self._make(column[selection] for column in self)


@dataclass
class Split:
    train: Rows
    test: Rows
    shape: tuple[int, int]

    @classmethod
    def from_rows(cls, rows: Rows, n_train: int) -> Self:
        shape = int(rows.users.max()) + 1, int(rows.items.max()) + 1
        return cls(rows.take(slice(n_train)), rows.take(slice(n_train, None)), shape)

    def split_validation(self) -> Self:
        """Split the training rows 90/10, for choosing hyperparameters."""
        return self.from_rows(self.train, len(self.train.values) * 9 // 10)

    def to_matrix(self) -> sparse.csr_array:
        users, items, values = self.train
        return sparse.csr_array((values, (users, items)), shape=self.shape)

    def to_pattern(self) -> sparse.csr_matrix:
        """Return who rated what, in the class that the peers require."""
        return sparse.csr_matrix(self.to_matrix() > 0, dtype=np.float32)

    def compute_ndcg(self, lists: np.ndarray) -> float:
        """Score each user's list of items. Test ratings of 4 and up are relevant."""
        users, items, _ = self.test.take(self.test.values >= 4)
        keys = np.arange(len(lists))[:, None] * self.shape[1] + lists
        gains, counts = (
            1 / np.log2(np.arange(lists.shape[1]) + 2),
            np.bincount(users, minlength=len(lists)),
        )
        dcg = np.isin(keys, users.astype(np.int64) * self.shape[1] + items) @ gains
        return float(
            np.mean(dcg / gains.cumsum()[counts.clip(1, len(gains)) - 1], where=counts > 0)
        )

    def compute_rmse(self, predictions: np.ndarray) -> float:
        clipped = np.clip(predictions, self.train.values.min(), self.train.values.max())
        return float(np.sqrt(np.mean((clipped - self.test.values) ** 2, dtype=np.float64)))


def get_data_directory() -> Path | None:
    return Path(os.environ["FASTREC_DATA"]) if os.environ.get("FASTREC_DATA") else None


def generate_split(n_users: int, n_items: int, n_train: int, n_test: int) -> Split:
    import fastrec

    ratings = fastrec.generate_ratings(n_users, n_items, n_train + n_test, random_state=0)
    return Split.from_rows(Rows(ratings.user_codes, ratings.item_codes, ratings.values), n_train)


def generate_uniform_split(n_users: int, n_items: int, n_train: int, n_test: int) -> Split:
    """Sample pairs uniformly, so that no item is popular."""
    generator = np.random.default_rng(0)
    pairs = generator.choice(n_users * n_items, n_train + n_test, replace=False)
    return Split.from_rows(
        Rows(*np.divmod(pairs, n_items), generator.integers(1, 6, len(pairs))), n_train
    )


def ensure_cached_file(filename: str, write_file: Callable[[Path], object]) -> Path:
    path = CACHE_DIRECTORY / "data" / filename.replace(",", "").replace(" ", "_")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_name(f"partial_{path.name}")
        write_file(temporary_path)
        temporary_path.replace(path)
    return path


def ensure_generated_arrays(name: str) -> Path:
    def write_file(path: Path) -> None:
        generate = generate_uniform_split if name.endswith("uniform") else generate_split
        split = generate(*GENERATED_SIZES[name], n_test=GENERATED_SIZES[name][2] // 100)
        np.save(path, np.hstack([split.train, split.test], dtype=np.float32))

    return ensure_cached_file(f"{name}.npy", write_file)


def write_csv(rows: Rows, path: Path) -> None:
    import duckdb

    columns = {"user": rows.users, "item": rows.items, "rating": rows.values.astype(np.int8)}
    with duckdb.connect() as connection:
        connection.register("ratings", columns).table("ratings").write_csv(str(path))


def ensure_generated_csv(name: str) -> Path:
    """Return the CSV file of a generated data set, or of one of `CSV_LAYOUTS`."""

    def write_layout(path: Path) -> None:
        import duckdb

        rows = load_split("20M").train.take(slice(5_000_000))
        columns = {"u": rows.users, "i": rows.items, "r": rows.values, "n": np.arange(5_000_000)}
        with duckdb.connect() as connection:
            connection.register("ratings", columns).sql(
                "SELECT u, i, r - hash(n) % 2 / 2 AS rating, "
                "1000000000 + (hash(n) % 700000000)::BIGINT AS t FROM ratings"
            ).select(CSV_LAYOUTS[name]).write_csv(str(path))

    if name in CSV_LAYOUTS:
        return ensure_cached_file(f"{name}.csv", write_layout)
    return ensure_cached_file(f"{name}.csv", lambda path: write_csv(load_split(name).train, path))


def load_split(name: str) -> Split:
    if name in GENERATED_SIZES:
        columns, n_train = np.load(ensure_generated_arrays(name)), GENERATED_SIZES[name][2]
    else:
        directory = Path(os.environ["FASTREC_DATA"])
        if name == "gowalla":
            train, test = (
                np.loadtxt(directory / f"gowalla/{stem}.csv.gz", delimiter=",", skiprows=1)
                for stem in ("train", "test")
            )
            pairs, n_train = np.vstack([train, test]).T + 1, len(train)
            columns = np.vstack([pairs, np.ones(pairs.shape[1])])
        elif name == "contest":
            columns = np.loadtxt(directory / "contest/ratings.csv", delimiter=";").T
            n_train = CONTEST_TRAINING_ROWS
        else:
            train, test = (
                np.loadtxt(directory / f"ml-100k/u1.{suffix}") for suffix in ("base", "test")
            )
            columns, n_train = np.vstack([train, test]).T, len(train)
        columns[:2] -= 1  # MovieLens counts from 1
    users, items = (column.astype(np.int32) for column in columns[:2])
    return Split.from_rows(Rows(users, items, columns[2].astype(np.float32)), n_train)


def generate_scores(order: str, shape: tuple[int, int] = (2_000, 17_770)) -> np.ndarray:
    """Return rows of scores in `order`: random, ascending, descending or tied (all equal)."""
    scores = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    if order == "tied":
        scores[:] = 1
    elif order != "random":
        scores.sort(axis=1)
    return -scores if order == "descending" else scores


def generate_factors(
    n_users: int = 20_000, n_items: int = 17_770, n_factors: int = 128
) -> tuple[np.ndarray, np.ndarray]:
    factors = np.random.default_rng(0).standard_normal((n_users + n_items, n_factors), np.float32)
    return factors[:n_users], factors[n_users:]
