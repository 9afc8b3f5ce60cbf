"""Kernels on SciPy and NumPy arrays, for use from any recommender code."""

from fastrec.kernels import progress
from fastrec.kernels.factorization.als import ImplicitFactors, fit_implicit_als
from fastrec.kernels.factorization.gibbs import draw_factors
from fastrec.kernels.factorization.sgd import Factorization, sgd_factorize
from fastrec.kernels.factorization.sgd_plan import BiasTerm, Regularization
from fastrec.kernels.logistic import LogisticFit, item_logistic
from fastrec.kernels.neighbors.ease import fit_ease
from fastrec.kernels.neighbors.rp3beta import fit_rp3beta
from fastrec.kernels.neighbors.search import knn_predict
from fastrec.kernels.neighbors.similarity import (
    cosine_similarity,
    msd_similarity,
    pearson_similarity,
)
from fastrec.kernels.ranking.linear import rank_items
from fastrec.kernels.ranking.selection import top_n
from fastrec.kernels.ranking.top_products import top_n_products

__all__ = [
    "BiasTerm", "Factorization", "ImplicitFactors", "LogisticFit", "Regularization",
    "cosine_similarity", "draw_factors", "fit_ease", "fit_implicit_als", "fit_rp3beta",
    "item_logistic", "knn_predict", "msd_similarity", "pearson_similarity", "progress",
    "rank_items", "sgd_factorize", "top_n", "top_n_products",
]  # fmt: skip
