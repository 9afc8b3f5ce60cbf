"""Reference implementations of `fastrec.kernels`, with the same signatures.

The tests compare each kernel with its reference. These are slow, validate no input, and ignore
`n_threads`.
"""

from fastrec.reference.gibbs import draw_factors
from fastrec.reference.logistic import item_logistic
from fastrec.reference.neighbors import knn_predict
from fastrec.reference.ranking import fit_ease, fit_implicit_als, fit_rp3beta, rank_items
from fastrec.reference.selection import top_n, top_n_products
from fastrec.reference.sgd import sgd_factorize
from fastrec.reference.similarity import cosine_similarity, msd_similarity, pearson_similarity

__all__ = [
    "cosine_similarity", "draw_factors", "fit_ease", "fit_implicit_als", "fit_rp3beta",
    "item_logistic", "knn_predict", "msd_similarity", "pearson_similarity", "rank_items",
    "sgd_factorize", "top_n", "top_n_products",
]  # fmt: skip
