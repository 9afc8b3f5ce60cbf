"""Surprise's algorithms on fastrec's kernels: import from here instead of `surprise`.

Every other name, such as `Dataset` or `accuracy`, is Surprise's own.
"""

from fastrec.errors import MissingDependencyError

try:
    import surprise as _surprise
except ImportError as error:
    raise MissingDependencyError("Surprise is missing: pip install scikit-surprise") from error

from fastrec.integrations.surprise.baseline import BaselineOnly
from fastrec.integrations.surprise.co_clustering import CoClustering
from fastrec.integrations.surprise.factors import NMF, SVDpp
from fastrec.integrations.surprise.knn import KNNBaseline, KNNBasic, KNNWithMeans, KNNWithZScore
from fastrec.integrations.surprise.slope_one import SlopeOne
from fastrec.integrations.surprise.svd import SVD
from fastrec.integrations.surprise.wrapper import FastrecAlgorithm

__all__ = [
    "NMF", "SVD", "BaselineOnly", "CoClustering", "FastrecAlgorithm", "KNNBaseline", "KNNBasic",
    "KNNWithMeans", "KNNWithZScore", "SVDpp", "SlopeOne",
]  # fmt: skip
__all__ += [name for name in _surprise.__all__ if name not in __all__]


def __getattr__(name: str) -> object:
    """Forward every other public name, including those outside `surprise.__all__`."""
    if not name.startswith("_") and hasattr(_surprise, name):
        return getattr(_surprise, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
