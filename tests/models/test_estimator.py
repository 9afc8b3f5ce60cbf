"""The models inside scikit-learn's tools."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from models.catalog import RANKING_MODELS, generate_stars, rating_models_only
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

import fastrec as fr

USERS, ITEMS, Y = generate_stars()
X = np.column_stack([USERS, ITEMS])
FOLDS = KFold(3, shuffle=True, random_state=0)
# Adjacent user ids are equal as floats, and the item ids are text that parses as integers.
COLUMNS = {"a": (USERS + 2**62).tolist(), "b": [f"{item:05}" for item in ITEMS]}
CONTAINERS = {
    "pandas": pd.DataFrame,
    "categorical": lambda columns: pd.DataFrame(columns).astype("category"),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "objects": lambda columns: pd.DataFrame(columns).to_numpy(),
    "records": lambda columns: pd.DataFrame(columns).to_records(index=False),
    "pairs": lambda columns: list(zip(*columns.values(), strict=True)),
}


def test_check_is_fitted(model, unfitted):
    check_is_fitted(model)
    assert model.n_features_in_ == 2 and not hasattr(unfitted, "n_features_in_")
    with pytest.raises(NotFittedError):
        check_is_fitted(unfitted)


@rating_models_only
def test_predict_and_score_take_pairs(model):
    expected, weights = model.predict(USERS, ITEMS), np.arange(len(Y)) % 3
    assert_array_equal(model.predict(X), expected)
    assert model.score(X, Y) == pytest.approx(r2_score(Y, expected), abs=1e-6)
    weighted = r2_score(Y, expected, sample_weight=weights)
    assert model.score(X, Y, weights) == pytest.approx(weighted, abs=1e-6)


@pytest.mark.parametrize("name", ["logistic-l1", "markov"])
def test_predict_proba_takes_pairs(model):
    assert_array_equal(model.predict_proba(X), model.predict_proba(USERS, ITEMS))


def test_y_may_be_a_one_column_frame():
    y = pd.DataFrame({"rating": Y})
    assert fr.Baseline().fit(X, y).score(X, y) == fr.Baseline().fit(X, Y).score(X, Y)


def test_score_where_r2_is_undefined():
    model = fr.Baseline().fit(X, np.full(len(Y), 3))
    assert (model.score(X[:2], [3, 3]), model.score(X[:2], [4, 4])) == (1, 0)
    assert np.isnan(model.score(X[:1], [3]))


@pytest.mark.parametrize("container", CONTAINERS)
def test_cross_val_score_with_mixed_id_types(container):
    pairs = CONTAINERS[container](COLUMNS)
    model = fr.Baseline().fit(pairs, pl.Series(Y))
    assert model.user_ids_.tolist() == sorted(set(COLUMNS["a"]))
    assert model.item_ids_.tolist() == sorted(set(COLUMNS["b"]))
    expected = [
        r2_score(Y[test], fr.Baseline().fit(X[train], Y[train]).predict(USERS[test], ITEMS[test]))
        for train, test in FOLDS.split(X)
    ]
    assert_allclose(cross_val_score(fr.Baseline(), pairs, Y, cv=FOLDS), expected, atol=1e-6)


@pytest.mark.parametrize(
    "columns",
    [{"movieId": ITEMS, "userId": USERS}, {"b": ITEMS, "user": USERS}, {"a": USERS, "b": ITEMS}],
    ids=",".join,
)
def test_column_names_determine_the_order(columns):
    frame = pd.DataFrame(columns)
    model = fr.Baseline().fit(frame, Y)
    expected = fr.Baseline().fit(ratings=fr.Ratings(USERS, ITEMS, Y)).predict(USERS, ITEMS)
    for pairs in frame, frame.iloc[:, ::-1], frame.to_numpy():
        assert_array_equal(model.predict(pairs), expected)


@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize("build_frame", [pd.DataFrame, pl.DataFrame])
def test_grid_search_over_a_pipeline(build_frame, has_routing):
    frame = build_frame({"noise": Y * 0.5} | COLUMNS)
    selector = make_column_transformer(("passthrough", ["a", "b"]))
    selector.set_output(transform=build_frame.__module__.partition(".")[0])
    pipeline, grid = make_pipeline(selector, fr.ItemKNN()), {"itemknn__n_neighbors": [1, 20]}
    with sklearn.config_context(enable_metadata_routing=has_routing):
        search = GridSearchCV(pipeline, grid, cv=FOLDS, error_score="raise").fit(frame, Y)
        assert len(set(search.cv_results_["mean_test_score"])) == 2
        expected = fr.ItemKNN(n_neighbors=search.best_params_["itemknn__n_neighbors"]).fit(X, Y)
        assert_array_equal(search.predict(frame), expected.predict(X))
        assert search.score(frame, Y) == expected.score(X, Y)
    assert "ItemKNN" in estimator_html_repr(search)


def test_a_whole_table_needs_no_y():
    frame = fr.Ratings(USERS, ITEMS, Y).to_frame()
    expected = cross_val_score(fr.Baseline(), X, Y, cv=FOLDS)
    assert_allclose(cross_val_score(fr.Baseline(), frame, cv=FOLDS), expected)


@pytest.mark.parametrize("name", RANKING_MODELS)
def test_a_ranking_model_scores_ndcg(unfitted):
    frame = fr.Ratings(USERS, ITEMS, Y, USERS + ITEMS).to_frame()
    splits = [(frame.iloc[train], frame.iloc[test]) for train, test in FOLDS.split(frame)]
    expected = [fold.ndcg for fold in fr.cross_validate(unfitted, folds=splits).folds]
    assert_allclose(cross_val_score(unfitted, frame, cv=FOLDS), expected)


def test_a_ranking_model_takes_an_array_of_pairs():
    expected = cross_val_score(fr.EASE(), pd.DataFrame(X, columns=["user", "item"]), cv=FOLDS)
    assert_allclose(cross_val_score(fr.EASE(), X, cv=FOLDS, error_score="raise"), expected)


def test_recommender_reads_y_as_ratings():
    expected = fr.BayesianFactorization().fit(X, Y).score(X, Y)
    assert fr.Recommender().fit(X, Y).score(X, Y) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(X), "requires y"),
        (lambda model: model.fit(X[:, :1], Y), r"two columns.*\(1300, 1\)"),
        (lambda model: model.fit(pd.DataFrame(COLUMNS).assign(c=1), Y), "two columns.*'c'"),
        (lambda model: model.fit(fr.Ratings(USERS, ITEMS, Y), Y), "not a Ratings"),
        (lambda model: model.fit(X, Y[:5]), "length"),
        (lambda model: model.predict(101), "Without items"),
        (lambda model: model.predict([101, 7]), "Without items"),
        (lambda model: model.predict([[101, 7], [101]]), "Without items"),
        (lambda model: model.predict([[101, None]]), "item id in row 0 is missing"),
        (lambda model: model.predict(X + 0.5), "not exactly an integer"),
        (lambda model: model.score(X, Y[:5]), "X and y differ in length"),
        (lambda model: model.score(X[:2], [1, None]), "y is NaN or infinite in row 1"),
        (lambda model: model.score(X, Y, -Y), "sample_weight must be non-negative"),
        (lambda model: model.score(X, sample_weight=Y), "requires y"),
        (lambda model: model.score(fr.Ratings(USERS, ITEMS, Y).to_sparse()), "renumber"),
        (lambda _: fr.EASE().fit(X, Y), "ratings or weights"),
        (lambda _: fr.EASE().fit(X).score(X, Y), "predicts no ratings"),
    ],
)
def test_invalid_input(call, message):
    with pytest.raises(fr.InputError, match=message):
        call(fr.Baseline().fit(X, Y))


def test_nested_parameters_change_copies_of_the_members():
    members = [fr.ItemKNN(n_neighbors=3), fr.Ensemble((fr.Baseline(), fr.UserKNN()))]
    ensemble, original = fr.Ensemble(members), repr(members)
    assert ensemble.get_params()["members__0"] is members[0]
    assert ensemble.get_params()["members__0__n_neighbors"] == 3
    assert "members__0" not in ensemble.get_params(deep=False)
    changes = {"members__0__n_neighbors": 9, "members__1__members__1__n_neighbors": 2}
    assert ensemble.set_params(**changes).get_params().items() >= changes.items()
    ensemble.set_params(members__0__n_factors=3, members__0=fr.SGDFactorization())
    assert repr(ensemble.members[0]) == "SGDFactorization(n_factors=3)"
    assert repr(members) == original


@pytest.mark.parametrize(
    ("members", "parameter", "message"),
    [
        ([fr.ItemKNN()], "members__0__n_neighbor", "Did you mean 'n_neighbors'"),
        ([fr.ItemKNN()], "members__1__n_neighbors", "does not name a model"),
        ([fr.ItemKNN()], "member__0__n_neighbors", "Did you mean 'members'"),
        (None, "members__1__n_neighbors", "explicit list"),
    ],
)
def test_an_invalid_nested_name_changes_nothing(members, parameter, message):
    ensemble = fr.Ensemble(members)
    with pytest.raises(ValueError, match=message):
        ensemble.set_params(combiner="vote", **{parameter: 1})
    assert repr(ensemble) == repr(fr.Ensemble(members))


def test_both_searches_reach_the_members():
    ensemble = fr.Ensemble([fr.ItemKNN(), fr.Baseline()])
    grid = {"members__0__n_neighbors": [1, 20]}
    search = GridSearchCV(ensemble, grid, cv=FOLDS, scoring="neg_root_mean_squared_error").fit(X, Y)
    ratings = fr.Ratings(USERS, ITEMS, Y)
    splits = [(ratings.take(train), ratings.take(test)) for train, test in FOLDS.split(X)]
    errors = [result.rmse for result in fr.grid_search(ensemble, grid, ratings, splits).results]
    assert errors[0] != errors[1]
    assert_allclose(-search.cv_results_["mean_test_score"], errors, rtol=1e-6)


def test_scikit_learn_is_not_imported():
    code = """
import sys, fastrec
X, y = [(1, "a"), (2, "b")], [1, 5]
fastrec.Baseline().fit(X, y).score(X, y)
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
