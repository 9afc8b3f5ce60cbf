"""The peers' side of the jobs on implicit feedback."""

from typing import Any

import numpy as np

from benchmarks.comparison.measures import (
    Result,
    build_als_result,
    build_list_result,
    build_selection_result,
    measure_best_time,
)
from benchmarks.support import datasets


def select_lists(scores: np.ndarray, X: Any) -> np.ndarray:
    scores[X.nonzero()] = -np.inf
    return np.argsort(-scores)[:, :10]


def time_irspack_als(
    data: str, n_threads: int, n_factors: int, regularization: float, alpha: float
) -> Result:
    from irspack import IALSRecommender
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")
    split = datasets.load_split(data)
    X = split.to_pattern()
    # The same objective, divided by alpha - 1.
    options = {"alpha0": 1 / (alpha - 1), "reg": regularization / (alpha - 1), "nu": 0}
    options |= {"loss_type": "ORIGINAL", "solver_type": "CG", "train_epochs": 15}
    seconds, model = measure_best_time(
        lambda: IALSRecommender(X, n_components=n_factors, n_threads=n_threads, **options).learn()
    )
    factors = model.get_user_embedding(), model.get_item_embedding()
    return build_als_result(seconds, split, *factors, regularization, alpha)


def time_irspack_ease(data: str, n_threads: int, regularization: float) -> Result:
    from irspack import DenseSLIMRecommender

    split = datasets.load_split(data)
    X = split.to_pattern()
    seconds, model = measure_best_time(lambda: DenseSLIMRecommender(X, reg=regularization).learn())
    return build_list_result(seconds, split, select_lists(X @ model.W, X))


def time_similaripy_rp3beta(
    data: str, n_threads: int, alpha: float, beta: float, top_n: int, times_lists: bool
) -> Result:
    import similaripy

    X = datasets.load_split(data).to_pattern()
    options = {"verbose": False, "num_threads": n_threads, "format_output": "csr"}
    # One more than `top_n`, because it counts each item as its own neighbor.
    seconds, weights = measure_best_time(
        lambda: similaripy.rp3beta(X.T, alpha=alpha, beta=beta, k=top_n + 1, **options)
    )
    weights.setdiag(0)
    if not times_lists:
        return build_selection_result(seconds, weights.data)
    seconds, lists = measure_best_time(
        lambda: similaripy.dot_product(X, weights, k=20, filter_cols=X, **options)
    )
    return build_selection_result(seconds, lists.data)


def fit_implicit_model(model_type: type, X: Any, n_threads: int) -> tuple[float, Any]:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit advises
    return measure_best_time(
        lambda model: model.fit(X, show_progress=False) or model,
        lambda: (model_type(num_threads=n_threads, random_state=0),),
    )


def time_implicit_als(data: str, n_threads: int, model_type: type | None = None) -> Result:
    from implicit.cpu.als import AlternatingLeastSquares

    split = datasets.load_split(data)
    seconds, model = fit_implicit_model(
        model_type or AlternatingLeastSquares, split.to_pattern(), n_threads
    )
    factors = model.user_factors, model.item_factors
    return build_als_result(seconds, split, *factors, model.regularization, model.alpha)


def time_implicit_default(data: str, n_threads: int) -> Result:
    from implicit.cpu.als import AlternatingLeastSquares

    split = datasets.load_split(data)
    seconds, model = fit_implicit_model(AlternatingLeastSquares, X := split.to_pattern(), n_threads)
    if data != "contest":
        return {"seconds": seconds}
    return build_list_result(seconds, split, model.recommend(np.arange(X.shape[0]), X)[0])
