"""The jobs whose scaling is predicted. Each is prepared once, and then run under `use_threads`."""

from collections.abc import Callable

import numpy as np

import fastrec
from benchmarks.support import datasets


def prepare_job(name: str, data: str) -> Callable[[], object]:
    users, items, values = datasets.load_split(data).train
    columns = users.astype(np.int64), items.astype(np.int64), values.astype(np.float32)
    ratings = fastrec.Ratings(*columns)
    X, model = ratings.to_sparse(), fastrec.SGDFactorization(n_epochs=2)
    if name == "lists":
        model.fit(ratings)
    return {
        "ratings": lambda: fastrec.Ratings(*columns),
        "similarity": lambda: fastrec.kernels.pearson_similarity(X, top_n=100),
        "sgd": lambda: fastrec.SGDFactorization().fit(ratings),
        "gibbs": lambda: fastrec.BayesianFactorization().fit(ratings),
        "als": lambda: fastrec.ImplicitALS().fit(ratings),
        "lists": lambda: model.recommend(model.user_ids_, 10),
    }[name]
