"""Timing and scoring shared by fastrec and the peers."""

import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.support.datasets import Rows, Split, get_data_directory

# "seconds", and any of "rmse", "ndcg", "loss", "note" and "checksum" (which both sides must share).
Result = dict[str, Any]

MAX_REPEATS = 7
TIME_BUDGET_SECONDS = 3.0


def measure_best_time(
    function: Callable, prepare: Callable[[], tuple] = tuple
) -> tuple[float, Any]:
    """Return the shortest time of `function(*prepare())` and its output. Long jobs run once."""
    times: list[float] = []
    while len(times) < MAX_REPEATS and sum(times) < TIME_BUDGET_SECONDS:
        arguments, output = prepare(), None
        start = time.perf_counter()
        output = function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), output


def build_selection_result(seconds: float, selected_scores: np.ndarray) -> Result:
    return {"seconds": seconds, "checksum": float(selected_scores.sum(dtype=np.float64))}


def build_sgd_result(
    seconds: float, split: Split, n_epochs: int, predictions: np.ndarray
) -> Result:
    rate = n_epochs * len(split.train.values) / seconds
    note = f"{n_epochs} epochs, {rate / 1e6:.0f} M updates/s"
    return {"seconds": seconds, "rmse": split.compute_rmse(predictions), "note": note}


def build_als_result(
    seconds: float,
    split: Split,
    users: np.ndarray,
    items: np.ndarray,
    regularization: float,
    alpha: float,
) -> Result:
    users, items = users.astype(np.float64), items.astype(np.float64)
    blocks = (
        split.train.take(slice(i, i + 50_000)) for i in range(0, len(split.train.users), 50_000)
    )
    scores = np.concatenate([compute_factor_products(users, items, rows) for rows in blocks])
    loss = np.vdot(users.T @ users, items.T @ items) + np.sum(alpha * (1 - scores) ** 2 - scores**2)
    loss += regularization * (np.vdot(users, users) + np.vdot(items, items))
    return {"seconds": seconds, "loss": float(loss), "note": f"loss {loss:,.0f}"}


def build_list_result(seconds: float, split: Split, lists: np.ndarray) -> Result:
    ndcg = split.compute_ndcg(lists)
    return {"seconds": seconds, "ndcg": ndcg, "note": f"NDCG@10 {ndcg:.3f}"}


def compute_factor_products(
    user_factors: np.ndarray, item_factors: np.ndarray, rows: Rows
) -> np.ndarray:
    return np.einsum("nf,nf->n", user_factors[rows.users], item_factors[rows.items])


def predict_from_factors(factors: Any, rows: Rows) -> np.ndarray:
    """Predictions from the output of `kernels.sgd_factorize`."""
    biases = factors.mean + factors.user_biases[rows.users] + factors.item_biases[rows.items]
    return biases + compute_factor_products(factors.user_factors, factors.item_factors, rows)


def build_surprise_trainset(rows: Rows) -> Any:
    from surprise import Dataset, Reader

    reader = Reader(rating_scale=(float(rows.values.min()), float(rows.values.max())))
    return Dataset(reader).construct_trainset([(*row, None) for row in as_tuples(rows)])


def as_tuples(rows: Rows) -> list[tuple]:
    return list(zip(*(column.tolist() for column in rows), strict=True))


def load_surprise_sets(source: str, u1: Split) -> tuple[Any, list[tuple]]:
    """Return a new trainset and testset of MovieLens 100K. Surprise reads ids as text."""
    from surprise import Dataset, Reader
    from surprise.model_selection import PredefinedKFold, train_test_split

    directory, reader = f"{get_data_directory()}/ml-100k", Reader("ml-100k")
    if source == "split":
        return train_test_split(
            Dataset.load_from_file(f"{directory}/u.data", reader), random_state=0
        )
    if source == "files":
        folds = Dataset.load_from_folds([(f"{directory}/u1.base", f"{directory}/u1.test")], reader)
        return next(PredefinedKFold().split(folds))
    return build_surprise_trainset(u1.train), as_tuples(u1.test)


def time_surprise_algorithm(
    module: ModuleType, u1: Split, algorithm: str, options: dict, source: str
) -> Result:
    """Time an algorithm of Surprise, or of the drop-in `module`."""
    from surprise.accuracy import rmse

    seconds, predictions = measure_best_time(
        lambda train, test: getattr(module, algorithm)(**options).fit(train).test(test),
        lambda: load_surprise_sets(source, u1),
    )
    return {"seconds": seconds, "rmse": float(rmse(predictions, verbose=False))}
