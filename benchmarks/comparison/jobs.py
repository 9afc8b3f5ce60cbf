"""The jobs of the comparison, with their minimum and target speedups over the peer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product


@dataclass(frozen=True)
class Peer:
    label: str
    package: str
    environment: str
    function: str
    module: str = "peers"


@dataclass(frozen=True)
class Job:
    name: str  # matched by the command line's patterns
    title: str
    data: str
    peer: Peer
    function: str  # in ours.py
    min_speedup: float | None  # a lower ratio fails the run
    target_speedup: float | None
    options: dict = field(default_factory=dict)  # for both sides
    our_options: dict = field(default_factory=dict)
    rmse_tolerance: float = 0  # for jobs that reproduce the peer's model and need not beat it


SIMILARIPY = Peer("similaripy", "similaripy", "general", "time_similaripy_pearson")
LENSKIT = Peer("LensKit", "lenskit", "lenskit", "time_lenskit_knn")
NUMPY = Peer("NumPy, one thread", "numpy", "general", "time_numpy_top_n")
TORCH = Peer("torch", "torch", "lenskit", "time_torch_top_n")
LIBMF = Peer("LIBMF", "libmf", "libmf", "time_libmf_sgd")
LIBMF_BEST = Peer("LIBMF, 128 factors", "libmf", "libmf", "time_libmf_best_epoch")
LIBLINEAR = Peer("liblinear", "scikit-learn", "general", "time_liblinear_logistic")
MYFM = Peer("myFM, one thread, 32 factors, 200 sweeps", "myfm", "myfm", "time_myfm_gibbs")
IMPLICIT = Peer("implicit", "implicit", "general", "time_implicit_top_products")
PYARROW = Peer("pyarrow and SciPy", "pyarrow", "general", "time_pyarrow_read")
SURPRISE = Peer("Surprise, one thread", "scikit-surprise", "general", "time_surprise")
IRSPACK_ALS = Peer("irspack", "irspack", "general", "time_irspack_als", "ranking_peers")
IRSPACK_EASE = Peer("irspack", "irspack", "general", "time_irspack_ease", "ranking_peers")
SIMILARIPY_WALK = Peer(
    "similaripy", "similaripy", "general", "time_similaripy_rp3beta", "ranking_peers"
)
IMPLICIT_ALS = Peer(
    "implicit's default ALS", "implicit", "general", "time_implicit_default", "ranking_peers"
)

IMPLICIT_DROP_IN = Peer("implicit", "implicit", "general", "time_implicit_als", "ranking_peers")

SPARK = Peer(
    "Spark's ALS, rank 32, 10 iterations", "pyspark", "spark", "time_spark_als", "cluster_peers"
)

FIT_AND_PREDICT = "time_fit_and_predict"


def list_ranking_jobs() -> Iterator[Job]:
    for (data, alpha), n_factors in product([("contest", 3), ("gowalla", 40)], (64, 128)):
        name, title = f"als-{data}-{n_factors}", f"implicit ALS, {n_factors} factors"
        shared = {"n_factors": n_factors, "regularization": 60, "alpha": alpha}
        yield Job(name, title, data, IRSPACK_ALS, "time_als", 3, 5, shared)
    for data in "contest", "gowalla":
        title = "drop-in `AlternatingLeastSquares()`"
        yield Job(
            f"implicit-{data}", title, data, IMPLICIT_DROP_IN, "time_implicit_drop_in", 4, None
        )
    yield Job(
        "ease-contest",
        "EASE",
        "contest",
        IRSPACK_EASE,
        "time_ease",
        2.5,
        None,
        {"regularization": 600},
    )
    for step, min_speedup in ("fit", 2), ("lists", 3):
        shared = {"alpha": 0.6, "beta": 0.2, "top_n": 777, "times_lists": step == "lists"}
        yield Job(
            f"rp3beta-{step}",
            f"RP3beta, {step}",
            "gowalla",
            SIMILARIPY_WALK,
            "time_rp3beta",
            min_speedup,
            5,
            shared,
        )
    for model, data, min_speedup in [
        ("Recommender", "contest", 1 / 6),
        ("Recommender", "gowalla", 1 / 6),
        ("ImplicitALS", "contest", 2),
        ("Popularity", "contest", None),
    ]:
        name, ours = f"lists-{model}-{data}", {"model": model}
        yield Job(
            name,
            f"`{model}()`",
            data,
            IMPLICIT_ALS,
            "time_ranking_model",
            min_speedup,
            None,
            {},
            ours,
        )


def list_jobs() -> Iterator[Job]:
    yield from list_ranking_jobs()
    for short_name, data, *targets in [
        ("contest", "contest", 7, 15),
        ("20M", "20M", 7, 15),
        ("sparse-skewed", "very sparse, skewed", 3, 5),
        ("sparse-uniform", "very sparse, uniform", 3, 5),
    ]:
        name = f"pearson-{short_name}"
        yield Job(name, "Pearson, top 100 per item", data, SIMILARIPY, "time_pearson", *targets)

    title, ours = "neighborhood fit and predict", {"model": "ItemKNN", "n_neighbors": 25}
    yield Job("knn-contest", title, "contest", LENSKIT, FIT_AND_PREDICT, 50, 100, {}, ours)

    title = "top 25 of each row, 2,000 x 17,770"
    for order in ("random", "ascending", "descending", "tied"):
        min_speedup, target_speedup = (6, 4) if order == "random" else (1, None)
        yield Job(f"top25-{order}-numpy", title, order, NUMPY, "time_top_n", min_speedup, None)
        yield Job(f"top25-{order}-torch", title, order, TORCH, "time_top_n", None, target_speedup)

    for data, n_factors, schedule in product(
        ("contest", "20M"), (50, 64, 128, 250), ("tiled", "hogwild")
    ):
        name, title = f"sgd-{data}-{n_factors}-{schedule}", f"SGD, {n_factors} factors, {schedule}"
        shared, ours = {"n_factors": n_factors}, {"schedule": schedule}
        yield Job(name, title, data, LIBMF, "time_sgd", 3.5, 6, shared, ours)
    title = "SGD, time to LIBMF's best RMSE"
    yield Job("sgd-best-contest", title, "contest", LIBMF_BEST, "time_sgd_to_target", 2, 4)

    ours = {
        "model": "ItemLogistic",
        "centering": "scaled",
        "min_raters": 50,
        "rating_rule": "study",
    }
    for penalty, C, min_speedup in [("l1", 0.1, 12), ("l2", 0.02, 5)]:
        name, title = f"logistic-{penalty}-contest", f"{penalty.upper()} logistic, C = {C}"
        shared = {"penalty": penalty, "C": C}
        yield Job(
            name, title, "contest", LIBLINEAR, FIT_AND_PREDICT, min_speedup, 25, shared, ours, 0.003
        )

    title, ours = "Bayesian factorization", {"model": "BayesianFactorization"}
    yield Job("bayesian-contest", title, "contest", MYFM, FIT_AND_PREDICT, 120, 250, {}, ours)
    title, ours = "`Ensemble()`", {"model": "Ensemble"}
    yield Job("ensemble-contest", title, "contest", MYFM, FIT_AND_PREDICT, None, None, {}, ours)

    for name, title, min_speedup, ours in [
        ("defaults", "Bayesian factorization on Dask", None, {}),
        (
            "short",
            "the same: 14 factors, 10 sweeps, no implicit features",
            5,
            {"n_factors": 14, "n_sweeps": 10, "n_implicit": 0},
        ),
    ]:
        yield Job(
            f"cluster-{name}",
            title,
            "20M",
            SPARK,
            "time_partitioned_fit",
            min_speedup,
            10,
            {},
            ours,
        )

    title = "top 10 of 17,770 items for 20,000 users"
    yield Job("top10-factors", title, "128 normal factors", IMPLICIT, "time_top_products", 3, 6)
    yield Job("read-20M", "file to `Ratings`", "20M", PYARROW, "time_read", 1, 2)
    for layout in "epoch times", "text ids", "ISO times":
        name = f"read-{layout.lower().replace(' ', '-')}"
        yield Job(name, "5 M rows to `Ratings`", layout, PYARROW, "time_read", 1, 2)

    by_sgd = {"bsl_options": {"method": "sgd"}}
    for (algorithm, options), (source, description) in product(
        [
            *(
                (f"KNN{variant}", {})
                for variant in ("Basic", "WithMeans", "WithZScore", "Baseline")
            ),
            ("SVD", {"random_state": 0}),
            *((name, {"random_state": 0}) for name in ("SVDpp", "NMF", "CoClustering")),
            ("SlopeOne", {}),
            ("BaselineOnly", {}),
            ("BaselineOnly", by_sgd),
        ],
        [("split", "a random split"), ("files", "u1's files"), ("integers", "u1, integer ids")],
    ):
        if source != "files" and algorithm not in ("SVD", "BaselineOnly"):
            continue  # reading is a small fraction of their time
        label = algorithm + " by SGD" * (options is by_sgd)
        name = f"surprise-{label.replace(' ', '-')}-{source}"
        title = f"drop-in {label}, {description}"
        target = (
            30
            if algorithm.startswith(("KNN", "SVDpp"))
            else 5
            if algorithm == "BaselineOnly"
            else 10
        )
        shared = {"algorithm": algorithm, "options": options, "source": source}
        yield Job(
            name, title, "ml-100k", SURPRISE, "time_surprise", target, None, shared, {}, 0.003
        )
