"""fastrec's side of each job."""

from typing import Any

import numpy as np

import fastrec
from benchmarks.comparison.measures import (
    Result,
    build_als_result,
    build_list_result,
    build_selection_result,
    build_sgd_result,
    measure_best_time,
    predict_from_factors,
    time_surprise_algorithm,
)
from benchmarks.comparison.ranking_peers import time_implicit_als
from benchmarks.support import datasets
from benchmarks.support.clusters import ensure_parquet_split, start_workers
from benchmarks.support.datasets import Split
from fastrec import kernels

MAX_EPOCHS = 40
VALIDATION_MARGIN = 0.002  # a tie on validation rows would lose on test rows half the time


def time_pearson(data: str, n_threads: int) -> Result:
    X = datasets.load_split(data).to_matrix()
    seconds, top = measure_best_time(
        lambda: kernels.pearson_similarity(X, top_n=100, n_threads=n_threads)
    )
    return build_selection_result(seconds, top.data)


def time_top_n(data: str, n_threads: int) -> Result:
    scores = datasets.generate_scores(data)
    seconds, (_, values) = measure_best_time(lambda: kernels.top_n(scores, 25, n_threads=n_threads))
    return build_selection_result(seconds, values)


def time_top_products(data: str, n_threads: int) -> Result:
    factors = datasets.generate_factors()
    seconds, (_, scores) = measure_best_time(
        lambda: kernels.top_n_products(*factors, 10, n_threads=n_threads)
    )
    return build_selection_result(seconds, scores)


def time_sgd(data: str, n_threads: int, n_factors: int, schedule: str) -> Result:
    split = datasets.load_split(data)
    X = split.to_matrix()
    options = {"n_factors": n_factors, "schedule": schedule, "n_threads": n_threads}
    seconds, factors = measure_best_time(lambda: kernels.sgd_factorize(X, n_epochs=20, **options))
    return build_sgd_result(seconds, split, 20, predict_from_factors(factors, split.test))


def predict_test(model: Any, split: Split) -> Any:
    return model.fit(fastrec.Ratings(*split.train)).predict(split.test.users, split.test.items)


def time_sgd_to_target(data: str, n_threads: int, validation_rmse: float) -> Result:
    split = datasets.load_split(data)
    validation = split.split_validation()
    for n_epochs in range(1, MAX_EPOCHS + 1):
        model = fastrec.SGDFactorization(n_factors=64, n_epochs=n_epochs, n_threads=n_threads)
        if (
            validation.compute_rmse(predict_test(model, validation))
            <= validation_rmse - VALIDATION_MARGIN
        ):
            break
    else:
        raise ValueError(f"no fit of up to {MAX_EPOCHS} epochs reaches {validation_rmse:.4f}")
    # New Ratings every time, so that no repeat benefits from their caches.
    seconds, _ = measure_best_time(model.fit, prepare=lambda: (fastrec.Ratings(*split.train),))
    return build_sgd_result(
        seconds, split, n_epochs, model.predict(split.test.users, split.test.items)
    )


def time_fit_and_predict(data: str, n_threads: int, model: str, **parameters: Any) -> Result:
    split = datasets.load_split(data)
    unfitted = getattr(fastrec, model)(n_threads=n_threads, **parameters)
    seconds, predictions = measure_best_time(lambda: predict_test(unfitted, split))
    return {"seconds": seconds, "rmse": split.compute_rmse(predictions)}


def time_als(data: str, n_threads: int, **options: Any) -> Result:
    split = datasets.load_split(data)
    X = split.to_pattern()
    seconds, factors = measure_best_time(
        lambda: kernels.fit_implicit_als(X, n_threads=n_threads, **options)
    )
    return build_als_result(seconds, split, *factors, options["regularization"], options["alpha"])


def time_implicit_drop_in(data: str, n_threads: int) -> Result:
    from fastrec.integrations.implicit import AlternatingLeastSquares

    return time_implicit_als(data, n_threads, AlternatingLeastSquares)


def time_ease(data: str, n_threads: int, **options: Any) -> Result:
    split = datasets.load_split(data)
    X = split.to_pattern()
    seconds, weights = measure_best_time(
        lambda: kernels.fit_ease(X, n_threads=n_threads, **options)
    )
    return build_list_result(seconds, split, kernels.rank_items(X, weights, 10, exclude=X)[0])


def time_rp3beta(data: str, n_threads: int, times_lists: bool, **options: Any) -> Result:
    X = datasets.load_split(data).to_pattern()
    seconds, weights = measure_best_time(
        lambda: kernels.fit_rp3beta(X, n_threads=n_threads, **options)
    )
    if not times_lists:
        return build_selection_result(seconds, weights.data)
    seconds, (_, scores) = measure_best_time(
        lambda: kernels.rank_items(X, weights, 20, exclude=X, n_threads=n_threads)
    )
    return build_selection_result(seconds, scores)


def time_ranking_model(data: str, n_threads: int, model: str) -> Result:
    split, unfitted = datasets.load_split(data), getattr(fastrec, model)(n_threads=n_threads)
    table = fastrec.Ratings if data == "contest" else fastrec.Interactions
    seconds, fitted = measure_best_time(unfitted.fit, lambda: (table(*split.train),))
    if data != "contest":
        return {"seconds": seconds}
    return build_list_result(
        seconds, split, np.stack(fitted.recommend(range(split.shape[0])).items)
    )


def time_read(data: str, n_threads: int) -> Result:
    path = datasets.ensure_generated_csv(data)
    seconds, ratings = measure_best_time(lambda: fastrec.read_ratings(path, n_threads=n_threads))
    return build_selection_result(seconds, ratings.values)


def time_surprise(data: str, n_threads: int, **job: Any) -> Result:
    from fastrec.integrations import surprise

    return time_surprise_algorithm(surprise, datasets.load_split(data), **job)


def time_partitioned_fit(data: str, n_threads: int, **parameters: Any) -> Result:
    """From Parquet to a fitted model, on workers that have already run a small fit."""
    from fastrec.integrations.dask import read_ratings

    directory = ensure_parquet_split(datasets.GENERATED_SIZES[data][2])
    with start_workers(n_threads):
        test = read_ratings(directory / "test", n_partitions=n_threads)
        fastrec.BayesianFactorization(n_factors=1, n_sweeps=1, n_implicit=0).fit(test)
        model = fastrec.BayesianFactorization(**parameters)
        seconds, _ = measure_best_time(lambda: model.fit(read_ratings(directory / "train")))
        return {"seconds": seconds, "rmse": fastrec.evaluate(model, test).rmse}
