"""A small configuration of every model, and the generated ratings that the tests use."""

from functools import cache

import numpy as np
import pytest

import fastrec as fr

UNKNOWN = 10**6


def _build_sgd(**params):
    return fr.SGDFactorization(n_factors=4, n_epochs=8, **params)


def _build_bayesian():
    return fr.BayesianFactorization(n_factors=2, n_sweeps=8, n_implicit=4)


RATING_MODELS = {
    "baseline": fr.Baseline(),
    "baseline-grouped": fr.Baseline(group_by="group"),
    "item-mean": fr.ItemMean(),
    "outside-score": fr.OutsideScore(score_scale=(0, 10)),
    "item-knn": fr.ItemKNN(n_neighbors=5),
    "item-knn-study": fr.ItemKNN.study(5),
    "item-knn-on-demand": fr.ItemKNN(n_neighbors=None, memory_budget=0, group_by="group"),
    "user-knn": fr.UserKNN(n_neighbors=5),
    "user-knn-on-demand": fr.UserKNN.study(5, memory_budget=0),
    "sgd": _build_sgd(),
    "sgd-terms": _build_sgd(bucket_by="year", n_buckets=4, offsets=["score"], date_biases=True),
    "bayesian": _build_bayesian(),
    "logistic-l1": fr.ItemLogistic(min_raters=5),
    "logistic-l2": fr.ItemLogistic(min_raters=5, penalty="l2", max_raters=30),
    "logistic-l1-study": fr.ItemLogistic(min_raters=5, rating_rule="study"),
    "logistic-l2-study": fr.ItemLogistic(min_raters=5, rating_rule="study", penalty="l2"),
    "markov": fr.MarkovNetwork(min_raters=5),
    "ensemble": fr.Ensemble([fr.ItemKNN(), _build_bayesian()]),
    "ensemble-evolution": fr.Ensemble(
        [fr.ItemMean(), _build_sgd()], combiner="evolution", validation_size=0.5
    ),
    "ensemble-vote": fr.Ensemble([fr.Baseline(), fr.UserKNN(), _build_sgd()], combiner="vote"),
}
RANKING_MODELS = {
    "popularity": fr.Popularity(),
    "ease": fr.EASE(normalize=True, half_life=5),
    "ease-subset": fr.EASE(max_items=5, weighting="rating"),
    "rp3beta": fr.RP3Beta(n_neighbors=8),
    "als": fr.ImplicitALS(n_factors=4, regularization=1),
    "recommender": fr.Recommender(),
}
MODELS = RATING_MODELS | RANKING_MODELS
# For a test of predicted ratings. `Recommender` predicts as "bayesian" does.
rating_models_only = pytest.mark.parametrize("name", RATING_MODELS)


def build_ratings(users, items, values, times=None, map_user=int, map_item=int, rating_scale=None):
    """Add the times and attributes that models need. `map_user` and `map_item` convert ids."""
    users, items = np.asarray(users), np.asarray(items)
    times = 10**9 + 86_400 * ((users + items) % 5) if times is None else times
    user_ids, item_ids = np.unique(users), np.unique(items)
    ratings = fr.Ratings(
        [*map(map_user, users)], [*map(map_item, items)], values, times, rating_scale
    )
    return ratings.with_attributes(
        users={
            "id": [*map(map_user, user_ids)],
            "group": [("f", "m", "x")[u % 3] for u in user_ids],
        },
        items={
            "id": [*map(map_item, item_ids)],
            "year": 1980 + item_ids % 9,
            "score": item_ids * 7 % 11,
        },
    )


@cache
def generate_stars(n_users=90, n_items=40, n_ratings=1300):
    """Users, items and stars. No id is its own code."""
    ratings = fr.generate_ratings(n_users, n_items, n_ratings)
    return ratings.users * 2 + 101, ratings.items * 5 + 7, ratings.values


@cache
def get_training_ratings():
    return build_ratings(*generate_stars())


@cache
def get_fitted_model(name):
    return MODELS[name].clone().fit(get_training_ratings())


def build_all_pairs(users, items):
    """Every user with every item, and with an unknown one of each."""
    users, items = (np.append(np.unique(side), UNKNOWN) for side in (users, items))
    return users.repeat(len(items)), np.tile(items, len(users))


def collect_answers(model, users=None, items=None):
    """Return the predictions, rankings and one explanation for these ids, as lists."""
    users = model.user_ids_[::7] if users is None else users
    items = model.item_ids_[::3] if items is None else items
    pairs = build_all_pairs(users, items)
    lists = model.recommend(np.append(users, UNKNOWN), 5), model.similar_items(items, 3)
    return [
        model.predict(*pairs).tolist(),
        model.predict(*pairs, 10**9 + 86_400).tolist(),
        *(column.tolist() for ranked in lists for column in ranked.columns().values()),
        model.explain(users[0], items[0]).terms,
    ]


def to_dense(ratings):
    """Users x items in float64, by code, with NaN where there is no rating."""
    table = np.full((ratings.n_users, ratings.n_items), np.nan)
    table[ratings.user_codes, ratings.item_codes] = ratings.values
    return table


def tabulate_pairs(predict, ratings):
    """`predict(users, items)` for all pairs, shaped like `dense`."""
    users, items = ratings.user_ids.ids, ratings.item_ids.ids
    results = predict(users.repeat(len(items)), np.tile(items, len(users)))
    return results.reshape(len(users), len(items), *results.shape[1:])


def compute_rmse(model, test):
    return fr.evaluate(model, test).rmse
