"""Helpers that compare the drop-in with Surprise. The import skips if Surprise is missing."""

import copy
import importlib

import numpy as np
import pytest

surprise = pytest.importorskip("surprise")
drop_in = importlib.import_module("fastrec.integrations.surprise")

KNNS = ["KNNBasic", "KNNWithMeans", "KNNWithZScore", "KNNBaseline"]
SEQUENTIAL = ["SVDpp", "NMF", "SlopeOne", "CoClustering"]
ALGORITHMS = ["BaselineOnly", "SVD", *KNNS, *SEQUENTIAL]
SIMILARITIES = ["msd", "cosine", "pearson", "pearson_baseline"]


def build_dataset(rows, scale=(1, 5)):
    data = surprise.Dataset(surprise.Reader(rating_scale=scale))
    data.raw_ratings = [(*row, None) for row in rows]
    return data


def build_trainset(rows, scale=(1, 5)):
    data = build_dataset(rows, scale)
    return data.construct_trainset(data.raw_ratings)


def fit_both(name, trainset, **options):
    """Return the fitted drop-in and the fitted Surprise algorithm of the same name."""
    options |= {} if name == "SlopeOne" else {"verbose": False}
    return [
        getattr(module, name)(**copy.deepcopy(options)).fit(trainset)
        for module in (drop_in, surprise)
    ]


def get_estimates(predictions):
    return np.array([prediction.est for prediction in predictions])


def assert_predictions_close(actual, expected, tolerance=1e-4):
    assert {type(prediction) for prediction in actual} == {surprise.Prediction}
    assert [(*p[:3], p.details) for p in actual] == [(*p[:3], p.details) for p in expected]
    np.testing.assert_allclose(
        get_estimates(actual), get_estimates(expected), rtol=0, atol=tolerance
    )
