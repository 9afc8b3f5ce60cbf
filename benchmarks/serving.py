"""Updates, new items, filters, visitors and file sizes on real data, as Markdown tables.

Needs FASTREC_DATA.
"""

import argparse
import tempfile
import timeit
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.sparse import csr_array

import fastrec
from benchmarks.calls import MODELS as RATING_MODELS
from benchmarks.calls import time_call
from benchmarks.comparison.measures import measure_best_time
from benchmarks.lists import DATASETS, load_split
from benchmarks.support import datasets
from benchmarks.support.report import print_header, print_row

UPDATED_MODELS = "BayesianFactorization", "SGDFactorization", "ImplicitALS", "Recommender"
MODELS = *RATING_MODELS, "Popularity", "EASE", "RP3Beta", "ImplicitALS", "Recommender"
NEW_FRACTION, N_UPDATES = 0.02, 30


def compare_quality(model: fastrec.Model, refit: fastrec.Model, test: fastrec.Ratings) -> str:
    actual, expected = (fastrec.evaluate(fitted, test) for fitted in (model, refit))
    cells = [f"RMSE {actual.rmse - expected.rmse:+.4f}"] if actual.rmse else []
    cells += [f"NDCG {actual.ndcg / expected.ndcg - 1:+.1%}"] if actual.ndcg else []
    return ", ".join(cells)


def measure_updates(directory: Path, names: list[str]) -> None:
    print_header(
        "data",
        "model",
        "one update: speedup",
        "quality",
        f"after {N_UPDATES}",
        "mean speedup",
        "file size",
    )
    for name in names:
        train, test = load_split(directory, DATASETS[name])
        order = np.random.default_rng(0).permutation(len(train))
        n_old, n_first = (int(len(train) * (1 - NEW_FRACTION) ** n) for n in (1, N_UPDATES))
        for model_type in (getattr(fastrec, model) for model in UPDATED_MODELS):
            old = model_type().fit(train[order[:n_old]])
            refit, new_rows = model_type(), train[order[n_old:]]
            fit_seconds = measure_best_time(partial(refit.fit, train))[0]
            seconds = measure_best_time(partial(old.update, new_rows))[0]
            model, ratios = model_type().fit(train[order[:n_first]]), []
            for rows in np.array_split(order[n_first:], N_UPDATES):
                new_data, start_time = train[rows], perf_counter()
                model = model.update(new_data)
                ratios.append((perf_counter() - start_time) / fit_seconds)
            qualities = (compare_quality(m, refit, test) for m in (old.update(new_rows), model))
            size = f"{measure_file_size(model) / measure_file_size(refit):.2f}x"
            print_row(
                [
                    name,
                    f"`{model_type.__name__}`",
                    f"{fit_seconds / seconds:.1f}x",
                    *qualities,
                    f"{1 / np.mean(ratios):.1f}x",
                    size,
                ]
            )


def measure_file_size(model: fastrec.Model) -> int:
    with tempfile.TemporaryDirectory() as directory:
        model.save(path := Path(directory, "model"))
        return path.stat().st_size


def measure_new_items(directory: Path) -> None:
    ratings = fastrec.read_ratings(directory / "ml-latest-small/ratings.csv")
    movies = fastrec.read_attributes(directory / "ml-latest-small/movies.csv", "movieId,genres")
    rng = np.random.default_rng(0)
    is_new = rng.random(ratings.n_items) < 0.1
    is_held = is_new[ratings.item_codes]
    model = fastrec.Recommender().fit(ratings[~is_held].with_attributes(items=movies))
    users, new_items = ratings.user_ids.ids, ratings.item_ids.ids[is_new]
    labels = [set(text.split("|")) for text in movies.align_columns(ratings.item_ids)["genres"]]
    genres = np.array(
        [[genre in own for genre in sorted(set().union(*labels))] for own in labels], float
    )
    genres /= np.linalg.norm(genres, axis=1, keepdims=True)
    pairs = ratings.user_codes, ratings.item_codes
    profiles = csr_array((~is_held * 1.0, pairs)) @ genres
    lists = model.recommend(users, allow=new_items).items
    split = datasets.Split(
        None, datasets.Rows(*pairs, ratings.values).take(is_held), ratings.matrix.shape
    )
    print_header("ranking of the new items", "NDCG@10")
    for label, scores in [
        ("random order", rng.random((len(users), len(new_items)))),
        ("cosine to the user's genre profile", profiles @ genres[is_new].T),
    ]:
        codes = np.flatnonzero(is_new)[np.argsort(-scores, kind="stable")[:, :10]]
        print_row([label, f"{split.compute_ndcg(codes):.4f}"])
    codes = np.array([ratings.item_ids.get_codes(items) for items in lists])
    print_row(["`Recommender()`", f"{split.compute_ndcg(codes):.4f}"])


def measure_calls(directory: Path) -> None:
    train, _ = load_split(directory, DATASETS["contest"])
    users, items, rng = train.user_ids.ids[:2000], train.item_ids.ids, np.random.default_rng(0)
    mapping = {user: rng.choice(items, 100) for user in users.tolist()}
    history = rng.choice(train.items, 20)
    print_header("model", "`deny` by user", "`allow` by user", "`recommend_from_history`")
    for name in "ItemKNN", "EASE", "RP3Beta", *UPDATED_MODELS:
        model = getattr(fastrec, name)().fit(train)
        plain, *filtered = (
            min(timeit.repeat(partial(model.recommend, users, **options), number=1, repeat=5))
            for options in ({}, {"deny": mapping}, {"allow": mapping})
        )
        latency, _ = time_call(partial(model.recommend_from_history, history))
        print_row([f"`{name}`", *(f"{seconds / plain:.2f}x" for seconds in filtered), latency])


def measure_files(directory: Path) -> None:
    names = "ml-latest-small", "book-crossing"
    tables = [fastrec.read_ratings(directory / DATASETS[name].path) for name in names]
    print_header("model", *(f"{name}, MB" for name in names))
    for name in MODELS:
        sizes = (measure_file_size(getattr(fastrec, name)().fit(table)) for table in tables)
        print_row([f"`{name}`", *(f"{size / 1e6:.1f}" for size in sizes)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["updates", "new-items", "calls", "files"])
    parser.add_argument("--data", nargs="+", default=["contest", "ml-100k"], help="for updates")
    options = parser.parse_args()
    if not (directory := datasets.get_data_directory()):
        parser.error("set FASTREC_DATA to the directory of real ratings")
    {
        "updates": partial(measure_updates, names=options.data),
        "new-items": measure_new_items,
        "calls": measure_calls,
        "files": measure_files,
    }[options.table](directory)


if __name__ == "__main__":
    main()
