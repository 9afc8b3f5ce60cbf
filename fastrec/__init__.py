"""Fast, accurate recommendations and rating predictions.

Imports are lazy, so that the command line starts quickly and ``fastrec.kernels`` loads only NumPy.
"""

from fastrec import _kernels  # noqa: F401 (loads OpenMP now, so that threadpool_limits finds it)
lazy from fastrec import (
    data,
    datasets,
    evaluation,
    integrations,
    kernels,
    metrics,
    models,
    reference,
)
lazy from fastrec.data import Interactions, Ratings, generate_ratings
lazy from fastrec.errors import InputError
lazy from fastrec.evaluation import cross_validate, evaluate, grid_search
lazy from fastrec.io.reading import read_attributes, read_interactions, read_pairs, read_ratings
lazy from fastrec.models import (
    EASE,
    Baseline,
    BayesianFactorization,
    Ensemble,
    ImplicitALS,
    ItemKNN,
    ItemLogistic,
    ItemMean,
    MarkovNetwork,
    OutsideScore,
    Popularity,
    Recommender,
    RP3Beta,
    SGDFactorization,
    UserKNN,
    load,
)
lazy from fastrec.utils.progress_bars import show_progress

__version__ = "0.1.0"
__all__ = [
    "EASE",
    "Baseline",
    "BayesianFactorization",
    "Ensemble",
    "ImplicitALS",
    "InputError",
    "Interactions",
    "ItemKNN",
    "ItemLogistic",
    "ItemMean",
    "MarkovNetwork",
    "OutsideScore",
    "Popularity",
    "RP3Beta",
    "Ratings",
    "Recommender",
    "SGDFactorization",
    "UserKNN",
    "cross_validate",
    "data",
    "datasets",
    "evaluate",
    "evaluation",
    "generate_ratings",
    "grid_search",
    "integrations",
    "kernels",
    "load",
    "metrics",
    "models",
    "read_attributes",
    "read_interactions",
    "read_pairs",
    "read_ratings",
    "reference",
    "show_progress",
]
