"""Time each call of each default model, on inputs of several shapes, as Markdown tables.

The contest and Jester need FASTREC_DATA.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fastrec
from benchmarks import accuracy
from benchmarks.support import datasets
from benchmarks.support.datasets import Rows, Split
from benchmarks.support.report import describe_hardware, print_header, print_row

MODELS = [
    *("Baseline", "ItemKNN", "UserKNN", "SGDFactorization", "BayesianFactorization"),
    *("ItemLogistic", "MarkovNetwork", "Ensemble"),
]
TITLES = ["fit", "predict all", "predict 1", "recommend 1", "recommend 200", "fold in 1"]
TITLES += ["similar items", "explain", "save", "load"]


def convert_to_text_ids(split: Split) -> Split:
    train, test = (
        Rows(*(np.char.add("id-", ids.astype(str)).astype(object) for ids in rows[:2]), rows.values)
        for rows in (split.train, split.test)
    )
    return Split(train, test, split.shape)


def add_user_who_rated_all(split: Split) -> Split:
    items = np.arange(split.shape[1])
    extra_rows = np.full(len(items), split.shape[0]), items, 1 + items % 5
    rows = Rows(*map(np.concatenate, zip(extra_rows, split.train, split.test, strict=True)))
    return Split.from_rows(rows, len(items) + len(split.train.values))


SHAPES: dict[str, Callable[[], Split]] = {
    "contest": lambda: datasets.load_split("contest"),
    "tiny": lambda: datasets.generate_split(300, 200, 10_000, 1_000),
    "jester": lambda: accuracy.load_random_split(
        Path(datasets.get_data_directory() or "."), "jester"
    ),
    "rare-items": lambda: datasets.generate_uniform_split(100_000, 500_000, 1_500_000, 100_000),
    "rated-all": lambda: add_user_who_rated_all(
        datasets.generate_split(8_000, 10_000, 500_000, 50_000)
    ),
    "text-ids": lambda: convert_to_text_ids(datasets.generate_split(8_000, 3_000, 500_000, 50_000)),
}


def time_call(function: Callable[[], Any]) -> tuple[str, Any]:
    """Return the formatted median time over 0.2 s of calls, and the last result."""
    times: list[float] = []
    while sum(times) < 0.2:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    seconds = np.median(times)
    unit, size = next(
        (u, s) for u, s in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)] if seconds >= s or u == "µs"
    )
    return f"{seconds / size:.{int(seconds < 10 * size)}f} {unit}", result


def measure_model(name: str, split: Split) -> Iterator[str]:
    fit_time, model = time_call(lambda: getattr(fastrec, name)().fit(fastrec.Ratings(*split.train)))
    predict_time, predictions = time_call(lambda: model.predict(*split.test[:2]))
    yield from (f"{split.compute_rmse(predictions):.4f}", fit_time, predict_time)
    users, counts = np.unique(split.train.users, return_counts=True)
    user, item = users.item(counts.argsort()[len(counts) // 2]), split.train.items.item(-1)
    history = fastrec.Ratings(*split.train.take(split.train.users == user))
    with tempfile.TemporaryDirectory() as directory:
        for call in [
            lambda: model.predict(user, item),
            lambda: model.recommend(user),
            lambda: model.recommend(users[:200]),
            lambda: model.fold_in(history),
            lambda: model.similar_items(item),
            lambda: model.explain(user, item),
            lambda: model.save(Path(directory, "model")),
            lambda: fastrec.load(Path(directory, "model")),
        ]:
            yield time_call(call)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["contest"], choices=SHAPES)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    options = parser.parse_args()
    if {"contest", "jester"} & set(options.data) and not datasets.get_data_directory():
        parser.error("set FASTREC_DATA to the directory of real ratings")
    for shape in options.data:
        split = SHAPES[shape]()
        print(f"{shape}: {fastrec.Ratings(*split.train)}\n")
        print_header("model", "RMSE", *TITLES)
        for name in options.models:
            if (shape, name) != ("jester", "MarkovNetwork"):  # Jester has too many rating levels
                print_row([f"`{name}`", *measure_model(name, split)])
        print()
    print(f"On {describe_hardware()}.")


if __name__ == "__main__":
    main()
