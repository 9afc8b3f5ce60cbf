"""One example of each integration. `test_wheel.py` runs it against an installed package."""

import sys

import numpy as np
import polars
from distributed import Client
from sklearn.model_selection import cross_val_score

import fastrec
from fastrec.integrations import dask, surprise
from fastrec.integrations.implicit import AlternatingLeastSquares

assert fastrec.__file__.startswith(sys.prefix), fastrec.__file__
ratings = fastrec.generate_ratings(200, 80, 4000)

X = np.c_[ratings.users, ratings.items]
assert cross_val_score(fastrec.SGDFactorization(), X, ratings.values, cv=3).mean() > 0

frame, reader = ratings.to_frame(), surprise.Reader(rating_scale=(1, 5))
trainset = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
assert surprise.accuracy.rmse(surprise.SVDpp().fit(trainset).test(trainset.build_testset())) < 1

model, user_items = AlternatingLeastSquares(factors=8), ratings.to_sparse()
model.fit(user_items, show_progress=False)
assert len(model.recommend(0, user_items[0], N=5)[0]) == 5

assert polars.DataFrame(fastrec.EASE().fit(ratings).recommend([1, 2], 3)).shape == (6, 4)

with Client(n_workers=1, processes=False, dashboard_address=None) as client, dask.using(client):
    assert len(fastrec.cross_validate(fastrec.Baseline(), ratings, 2).folds) == 2
