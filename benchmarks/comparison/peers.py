"""The peers' side of each job. Imports are local: each peer has its own environment."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.comparison.measures import (
    Result,
    build_selection_result,
    build_sgd_result,
    compute_factor_products,
    measure_best_time,
    time_surprise_algorithm,
)
from benchmarks.support import datasets
from benchmarks.support.datasets import Rows, Split


def center_item_rows(X: sparse.csr_array) -> sparse.csr_array:
    items = X.T.tocsr()
    counts = np.diff(items.indptr)
    items.data -= np.repeat(items.sum(axis=1) / np.maximum(counts, 1), counts)
    return items


def time_similaripy_pearson(data: str, n_threads: int) -> Result:
    import similaripy

    # It fails if the last item has no variance, so end with an item that shares no rater.
    isolated_item = np.array([[1], [2]], np.float32)
    X = sparse.block_diag([datasets.load_split(data).to_matrix(), isolated_item], format="csr")
    # One more than 100, because it counts each item as its own neighbor.
    options = {"k": 101, "verbose": False, "num_threads": n_threads}
    seconds, pairs = measure_best_time(lambda: similaripy.cosine(center_item_rows(X), **options))
    return build_selection_result(seconds, pairs.data[pairs.row != pairs.col])


def time_lenskit_knn(data: str, n_threads: int) -> Result:
    """The scorer is called directly, from threads: twice as fast as a pipeline's batch run."""
    import pandas as pd
    from lenskit.data import ItemList, RecQuery, from_interactions_df
    from lenskit.knn import ItemKNNScorer

    os.environ |= {"LK_NUM_THREADS": str(n_threads), "LK_NUM_BACKEND_THREADS": "1"}
    split = datasets.load_split(data)
    train = pd.DataFrame(dict(zip(["user_id", "item_id", "rating"], split.train, strict=True)))

    def run_job() -> np.ndarray:
        dataset, scorer = from_interactions_df(train), ItemKNNScorer(max_nbrs=25)
        scorer.train(dataset)
        predictions = np.empty(len(split.test.values))

        def score_user(user: int, row_indices: np.ndarray) -> None:
            query = RecQuery(user_id=user, history_items=dataset.user_row(user))
            predictions[row_indices] = scorer(
                query, ItemList(split.test.items[row_indices])
            ).scores()

        groups = pd.Series(split.test.users).groupby(split.test.users).indices
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(score_user, groups, groups.values()))
        return np.nan_to_num(predictions, nan=split.train.values.mean())

    seconds, predictions = measure_best_time(run_job)
    return {"seconds": seconds, "rmse": split.compute_rmse(predictions)}


def time_numpy_top_n(data: str, n_threads: int) -> Result:
    scores = datasets.generate_scores(data)

    def run_job() -> tuple[np.ndarray, np.ndarray]:
        indices = np.argpartition(scores, -25, axis=1)[:, -25:]
        values = np.take_along_axis(scores, indices, axis=1)
        order = np.argsort(-values, axis=1)
        return np.take_along_axis(indices, order, 1), np.take_along_axis(values, order, 1)

    seconds, (_, values) = measure_best_time(run_job)
    return build_selection_result(seconds, values)


def time_torch_top_n(data: str, n_threads: int) -> Result:
    import torch

    torch.set_num_threads(n_threads)
    scores = torch.from_numpy(datasets.generate_scores(data))
    seconds, top = measure_best_time(lambda: torch.topk(scores, 25))
    return build_selection_result(seconds, top.values.numpy())


def time_implicit_top_products(data: str, n_threads: int) -> Result:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit advises; a second BLAS thread slows it
    model = AlternatingLeastSquares(num_threads=n_threads)
    model.user_factors, model.item_factors = datasets.generate_factors()
    users = np.arange(len(model.user_factors))
    seconds, (_, scores) = measure_best_time(
        lambda: model.recommend(users, None, N=10, filter_already_liked_items=False)
    )
    return build_selection_result(seconds, scores)


def fit_libmf(triples: np.ndarray, n_threads: int, n_factors: int, n_epochs: int) -> Any:
    from libmf import mf

    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": 0.05, "lambda_q2": 0.05}
    model = mf.MF(
        k=n_factors, nr_iters=n_epochs, nr_threads=n_threads, nr_bins=20, quiet=True, **penalties
    )
    model.fit(triples)
    return model


def build_libmf_triples(rows: Rows) -> np.ndarray:
    return np.column_stack(rows).astype(np.float32)


def predict_libmf(model: Any, split: Split) -> np.ndarray:
    """The package's own `predict` is wrong. Unrated rows hold NaN, for which LIBMF means `b`."""
    user_factors, item_factors = (
        np.pad(factors, [(0, size - len(factors)), (0, 0)], constant_values=np.nan)
        for factors, size in zip([model.p_factors(), model.q_factors()], split.shape, strict=True)
    )
    return np.nan_to_num(
        compute_factor_products(user_factors, item_factors, split.test), nan=model.model.b
    )


def time_libmf_sgd(data: str, n_threads: int, n_factors: int, n_epochs: int = 20) -> Result:
    split = datasets.load_split(data)
    triples = build_libmf_triples(split.train)
    seconds, model = measure_best_time(lambda: fit_libmf(triples, n_threads, n_factors, n_epochs))
    return build_sgd_result(seconds, split, n_epochs, predict_libmf(model, split))


def time_libmf_best_epoch(data: str, n_threads: int) -> Result:
    validation = datasets.load_split(data).split_validation()
    triples = build_libmf_triples(validation.train)
    error, n_epochs = min(
        (
            validation.compute_rmse(
                predict_libmf(fit_libmf(triples, n_threads, 128, n_epochs), validation)
            ),
            n_epochs,
        )
        for n_epochs in range(1, 21)
    )
    return time_libmf_sgd(data, n_threads, 128, n_epochs) | {"validation_rmse": error}


def time_myfm_gibbs(data: str, n_threads: int, n_sweeps: int = 200) -> Result:
    import myfm

    split = datasets.load_split(data)
    X = split.to_matrix()

    def build_relation_blocks(rows: Rows) -> list:
        """For each side: its id and the ids that it co-occurs with, scaled by 1 / sqrt(count)."""
        relations = []
        for codes, rated in [(rows.users, X), (rows.items, X.T)]:
            indicators = sparse.csr_matrix(rated, dtype=np.float64, copy=True)
            counts = np.diff(indicators.indptr)
            indicators.data = np.repeat(np.maximum(counts, 1) ** -0.5, counts)
            features = sparse.hstack([sparse.identity(len(counts)), indicators], format="csr")
            relations.append(myfm.RelationBlock(codes, features))
        return relations

    seconds, model = measure_best_time(
        lambda: myfm.MyFMRegressor(rank=32, random_seed=0).fit(
            None,
            split.train.values,
            X_rel=build_relation_blocks(split.train),
            group_shapes=[*split.shape, *split.shape[::-1]],
            n_iter=n_sweeps,
        )
    )
    return {
        "seconds": seconds,
        "rmse": split.compute_rmse(model.predict(None, build_relation_blocks(split.test))),
    }


def predict_liblinear(
    features: sparse.csr_array, problems: list[tuple], penalty: str, C: float
) -> list[np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=C, l1_ratio=float(penalty == "l1"), solver="liblinear")
    probabilities = []
    for item, raters, labels, test_users in problems:
        rows = features[raters]
        rows.data[rows.indices == item] = 0
        rows.data[rows.indices == item + features.shape[1] // 2] = 0
        if labels.min() == labels.max():
            probabilities.append(np.full(len(test_users), float(labels[0])))
            continue
        model.fit(rows, labels)
        margins = features[test_users] @ model.coef_[0] + model.intercept_[0]
        probabilities.append(1 / (1 + np.exp(-margins)))
    return probabilities


def apply_study_rule(split: Split, centers: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Mix the means of the user's ratings above, and not above, each test pair's center."""
    levels, codes = np.unique(split.train.values, return_inverse=True)
    histograms = sparse.coo_array((np.ones(len(codes)), (split.train.users, codes))).toarray()
    predictions = np.zeros(len(centers))
    is_above = levels > centers[:, None]
    for side, weight in [(is_above, probabilities), (~is_above, 1 - probabilities)]:
        counts = histograms[split.test.users] * side
        totals = counts.sum(axis=1)
        predictions += weight * np.where(totals, counts @ levels / np.maximum(totals, 1), centers)
    return np.where(np.isnan(probabilities), centers, predictions)


def time_liblinear_logistic(data: str, n_threads: int, penalty: str, C: float) -> Result:
    import sklearn.linear_model  # noqa: F401  (so that forked workers inherit the import)
    from joblib import Parallel, delayed

    split = datasets.load_split(data)
    (users, items, values), test = split.train, split.test

    def compute_means(codes: np.ndarray, size: int) -> np.ndarray:
        counts = np.bincount(codes, minlength=size)
        sums = np.bincount(codes, values, size)
        return np.where(counts, sums / np.maximum(counts, 1), values.mean())

    def run_job() -> np.ndarray:
        user_means, item_means = (
            compute_means(users, split.shape[0]),
            compute_means(items, split.shape[1]),
        )
        user_scales = user_means / user_means.mean()
        centered = values - item_means[items] * user_scales[users]
        residuals = sparse.csc_array((centered, (users, items)), shape=split.shape)
        indicators = sparse.csc_array((np.ones(len(users)), (users, items)), shape=split.shape)
        features = sparse.hstack([indicators, residuals], format="csr")
        problems, row_indices = [], []
        for item in np.flatnonzero(np.diff(residuals.indptr) >= 50):
            column = slice(*residuals.indptr[item : item + 2])
            row_indices.append(np.flatnonzero(test.items == item))
            raters, labels = residuals.indices[column], residuals.data[column] > 0
            problems.append((item, raters, labels, test.users[row_indices[-1]]))
        worker_results = Parallel(n_threads, backend="multiprocessing")(
            delayed(predict_liblinear)(features, problems[worker::n_threads], penalty, C)
            for worker in range(n_threads)
        )
        probabilities = np.full(len(test.values), np.nan)
        for worker, worker_result in enumerate(worker_results):
            probabilities[np.concatenate(row_indices[worker::n_threads])] = np.concatenate(
                worker_result
            )
        return apply_study_rule(
            split, item_means[test.items] * user_scales[test.users], probabilities
        )

    seconds, predictions = measure_best_time(run_job)
    return {"seconds": seconds, "rmse": split.compute_rmse(predictions)}


def time_pyarrow_read(data: str, n_threads: int) -> Result:
    import pyarrow
    from pyarrow import csv

    pyarrow.set_cpu_count(n_threads)
    path = datasets.ensure_generated_csv(data)

    def run_job() -> sparse.csr_array:
        table = csv.read_csv(path)
        users, items = (
            table[name].dictionary_encode().combine_chunks().indices.to_numpy()
            for name in ("user", "item")
        )
        return sparse.csr_array((table["rating"].to_numpy().astype(np.float32), (users, items)))

    seconds, X = measure_best_time(run_job)
    return build_selection_result(seconds, X.data)


def time_surprise(data: str, n_threads: int, **job: Any) -> Result:
    import surprise

    return time_surprise_algorithm(surprise, datasets.load_split(data), **job)
