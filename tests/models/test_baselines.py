"""The baselines, against manually computed values and plain NumPy."""

import numpy as np
import pytest
from models.catalog import UNKNOWN, get_training_ratings, tabulate_pairs, to_dense

import fastrec as fr

# The mean is 3; the users' means are 4, 2 and 3; the items' are 4, 2 and 2.
SMALL = fr.Ratings([*"aabbcc"], [*"xyxyxz"], [5, 3, 3, 1, 4, 2]).with_attributes(
    users={"id": [*"abcd"], "gender": ["f", "m", None, "m"]},
    items={"id": [*"xyzw"], "imdb": [10, 5, None, 0], "title": [*"XYZW"]},
)


def test_plain_means():
    model = fr.Baseline(method="means").fit(SMALL)
    assert model.mean_ == 3
    assert (model.user_biases_.tolist(), model.item_biases_.tolist()) == ([1, -1, 0], [1, -1, -1])
    assert model.predict([*"abc?a?"], [*"zxyx??"]).tolist() == [3, 3, 2, 4, 4, 3]


def test_grouped_means_fall_back_on_the_plain_item_bias():
    model = fr.Baseline(method="means", group_by="gender").fit(SMALL)
    assert model.explain("a", "x").score == 3 + 1 + (5 - 3)
    assert model.predict("b", "x") == 3 - 1 + (3 - 3)
    assert model.predict("a", "z") == 3 + 1 - 1  # no woman rated z
    assert model.predict("c", "x") == 3 + 0 + 1  # c has no group
    assert model.predict("d", "y") == 3 + 0 + (1 - 3)  # d has a group and no rating
    new_ratings = fr.Ratings(["e"], ["z"], [3]).with_attributes(
        users={"id": ["e"], "gender": ["f"]}
    )
    assert (
        model.fold_in(new_ratings).predict("e", "x") == 3 + 0 + 1
    )  # so rare a label is not stored
    assert model.fold_in(SMALL).explain("a", "x").score == model.explain("a", "x").score


def test_a_new_user_joins_a_group_of_five():
    ratings = fr.Ratings(range(10), ["x"] * 10, [5] * 5 + [1] * 5)
    ratings = ratings.with_attributes(users={"id": range(10), "gender": [*"fffffmmmmm"]})
    new_ratings = fr.Ratings([10], ["x"], [3]).with_attributes(users={"id": [10], "gender": ["m"]})
    assert (
        fr.Baseline(method="means", group_by="gender")
        .fit(ratings)
        .fold_in(new_ratings)
        .predict(10, "x")
        == 1
    )


def test_regularized_biases_solve_the_ridge_regression():
    ratings = get_training_ratings()
    model = fr.Baseline(user_regularization=15, item_regularization=10).fit(ratings)
    design = np.c_[
        np.eye(ratings.n_users)[ratings.user_codes], np.eye(ratings.n_items)[ratings.item_codes]
    ]
    penalty = np.diag([15] * ratings.n_users + [10] * ratings.n_items)
    targets = ratings.values - ratings.values.mean()
    expected = np.linalg.solve(design.T @ design + penalty, design.T @ targets)
    assert np.r_[model.user_biases_, model.item_biases_] == pytest.approx(expected, abs=1e-3)


def test_item_mean():
    model = fr.ItemMean().fit(get_training_ratings())
    means = np.nanmean(to_dense(get_training_ratings()), axis=0)
    assert np.allclose(tabulate_pairs(model.predict, get_training_ratings()), means)
    assert model.predict(101, UNKNOWN) == pytest.approx(get_training_ratings().values.mean())


@pytest.mark.parametrize(("scale", "expected"), [(None, [5, 3, 3, 1]), ((0, 20), [3, 2, 3, 1])])
def test_outside_scores_map_to_the_rating_scale(scale, expected):
    model = fr.OutsideScore(column="imdb", score_scale=scale).fit(SMALL)
    assert model.predict("a", [*"xyzw"]).tolist() == expected


@pytest.mark.parametrize(
    ("model", "ratings", "message"),
    [
        (fr.OutsideScore(column="imbd"), SMALL, "Did you mean 'imdb'"),
        (fr.OutsideScore(column="title"), SMALL, "holds text"),
        (fr.OutsideScore(column="imdb", score_scale=10), SMALL, "lowest, highest"),
        (fr.Baseline(group_by="gender"), fr.Ratings([1], [1], [1]), "with_attributes"),
    ],
)
def test_attribute_errors_name_the_cause(model, ratings, message):
    with pytest.raises(ValueError, match=message):
        model.fit(ratings)


@pytest.mark.parametrize("name", ["baseline", "item-knn", "user-knn", "logistic-l1", "logistic-l2"])
def test_unknown_ids_get_the_baseline(model):
    baseline = fr.Baseline().fit(get_training_ratings())
    for pairs in (UNKNOWN, model.item_ids_), (model.user_ids_, UNKNOWN):
        assert model.predict(*pairs) == pytest.approx(baseline.predict(*pairs))
