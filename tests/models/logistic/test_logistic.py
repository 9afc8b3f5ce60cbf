"""ItemLogistic and MarkovNetwork, against the second study's definitions."""

import itertools

import numpy as np
import pytest
from models.catalog import (
    UNKNOWN,
    build_ratings,
    generate_stars,
    get_training_ratings,
    tabulate_pairs,
    to_dense,
)
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fastrec as fr

RATINGS, TABLE = get_training_ratings(), to_dense(get_training_ratings())
USER_MEANS, ITEM_MEANS = np.nanmean(TABLE, axis=1, keepdims=True), np.nanmean(TABLE, axis=0)
CENTERS = {
    "user": USER_MEANS + 0 * ITEM_MEANS,
    "item": ITEM_MEANS + 0 * USER_MEANS,
    "weighted": 0.3 * ITEM_MEANS + 0.7 * USER_MEANS,
    "scaled": ITEM_MEANS * USER_MEANS / USER_MEANS.mean(),
}
CENTERS = {method: centers.round(9) for method, centers in CENTERS.items()}  # keeps ties exact
COUNTS = (~np.isnan(TABLE)).sum(axis=0)
POPULAR = COUNTS.argmax()
IDS = RATINGS.item_ids.ids


@pytest.mark.parametrize("centering", CENTERS)
def test_the_studys_rule_and_its_fallback(centering):
    model = fr.ItemLogistic(centering=centering, rating_rule="study", C=0.5, min_raters=25)
    probabilities, centers = (
        tabulate_pairs(model.fit(RATINGS).predict_proba, RATINGS),
        CENTERS[centering],
    )
    assert 0 < np.count_nonzero(COUNTS < 25) < len(COUNTS)
    assert (probabilities[:, COUNTS < 25] == 0.5).all()
    expected = centers.copy()
    for user, item in itertools.product(range(len(TABLE)), np.flatnonzero(COUNTS >= 25)):
        row, center, probability = TABLE[user], centers[user, item], probabilities[user, item]
        sides = row[row > center], row[row <= center]
        above, below = (side.mean() if len(side) else center for side in sides)
        expected[user, item] = probability * above + (1 - probability) * below
    assert np.allclose(tabulate_pairs(model.predict, RATINGS), expected.clip(1, 5), atol=1e-5)


@pytest.mark.parametrize("centering", CENTERS)
def test_an_items_regression_is_scikit_learns(centering):
    centered, is_rater = TABLE - CENTERS[centering], ~np.isnan(TABLE[:, POPULAR])
    others = np.delete(centered, POPULAR, axis=1)
    features = np.c_[~np.isnan(others), np.nan_to_num(others)]
    reference = LogisticRegression(C=0.1, tol=1e-8).fit(
        features[is_rater], centered[is_rater, POPULAR] > 0
    )
    model = fr.ItemLogistic(penalty="l2", C=0.1, centering=centering, tolerance=1e-7).fit(RATINGS)
    probabilities = model.predict_proba(RATINGS.user_ids.ids, IDS[POPULAR])
    assert probabilities == pytest.approx(reference.predict_proba(features)[:, 1], abs=2e-3)


@pytest.mark.parametrize("params", [{}, {"C": 1}, {"penalty": "l2"}], ids=str)
def test_item_weights_reproduce_the_probabilities_and_exclude_the_item(params):
    model = fr.ItemLogistic(**params).fit(RATINGS)
    weights = model.item_weights(IDS[POPULAR])
    assert len(weights.items) and IDS[POPULAR] not in weights.items
    centered = (TABLE - CENTERS["weighted"])[:, IDS.searchsorted(weights.items)]
    logits = weights.intercept + np.nansum(weights.seen + weights.rating * centered, axis=1)
    probabilities = model.predict_proba(RATINGS.user_ids.ids, IDS[POPULAR])
    assert probabilities == pytest.approx(expit(logits), abs=1e-5)
    assert len(model.unconverged_) == 0
    for item in UNKNOWN, IDS[COUNTS.argmin()]:
        with pytest.raises(ValueError, match="no regression"):
            model.item_weights(item)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("value", [0, 6])
def test_constant_labels(penalty, value):
    users, items, values = (
        column[np.bincount(generate_stars()[0])[generate_stars()[0]] > 1]
        for column in generate_stars()
    )
    ratings = fr.Ratings(users, items, np.where(items == IDS[POPULAR], value, values))
    model = fr.ItemLogistic(penalty=penalty, centering="user").fit(ratings)
    weights = model.item_weights(IDS[POPULAR])
    assert len(weights.items) == 0 and np.isfinite(weights.intercept)
    assert model.predict_proba(101, IDS[POPULAR]) == pytest.approx(value / 6, abs=0.05)


def test_scaled_centering_rejects_negative_ratings():
    with pytest.raises(ValueError, match="negative"):
        fr.ItemLogistic(centering="scaled").fit(fr.Ratings([1, 2], [1, 1], [-1, 1]))


def test_the_network_agrees_with_enumeration_of_its_joint():
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.permutation(1600)[:1300], 4)
    preferences = rng.normal(size=400)[users] * np.array([1, 1, -1, -1])[items]
    ratings = fr.Ratings(
        users, items, np.rint(2 + preferences + rng.normal(0, 0.5, 1300)).clip(1, 3)
    )
    model, table = fr.MarkovNetwork(C=1, centering="item").fit(ratings), to_dense(ratings)
    levels, affinities = model.levels_, model.affinities_.toarray()
    assert np.allclose(affinities, affinities.T) and not affinities.diagonal().any()
    assert affinities[0, 1] > 0 > affinities[0, 2]

    def compute_log_histogram(values, prior):
        counts = (values[:, None] == levels).sum(axis=0) + prior
        return np.log(counts / counts.sum())

    network = model._predictor
    overall = compute_log_histogram(ratings.values, 1)
    for code in np.flatnonzero(np.isnan(table).sum(axis=1) == 1)[:10]:
        row, queried = table[code], np.isnan(table[code]).argmax()
        centers = np.nanmean(table, axis=0)
        seen = [
            network.classifiers.get_item_weights(item)[:-1, 0] @ ~np.isnan(row) for item in range(4)
        ]
        nodes = [
            network.potential_weights[:4]
            @ np.array([
                compute_log_histogram(table[:, item], 8 * np.exp(overall)),
                compute_log_histogram(row, 8 * np.exp(overall)),
                overall,
                seen[item] * levels / network.std,
            ])
            for item in range(4)
        ]  # fmt: skip
        joint = np.empty((3,) * 4)
        for state in np.ndindex(joint.shape):
            centered = levels[list(state)] - centers
            node_total = sum(node[level] for node, level in zip(nodes, state, strict=True))
            joint[state] = np.exp(node_total + centered @ affinities @ centered / 2)
        conditional = joint[tuple(slice(None) if np.isnan(r) else int(r) - 1 for r in row)]
        pair = ratings.user_ids.ids[code], queried
        assert model.predict_proba(*pair) == pytest.approx(
            conditional / conditional.sum(), abs=1e-4
        )
        assert model.predict(*pair) == pytest.approx(
            conditional @ levels / conditional.sum(), abs=1e-4
        )
        assert model.explain(*pair).total == pytest.approx(
            np.log(conditional[-1] / conditional[0]), abs=1e-3
        )


def test_the_network_beats_the_items_histogram():
    train, test = build_ratings(*generate_stars(200, 40, 4000)).split(0.25)
    model = fr.MarkovNetwork().fit(train)
    probabilities = model.predict_proba(test.users, test.items)
    assert np.allclose(probabilities.sum(axis=1), 1)
    counts = np.ones((test.items.max() + 1000, 6))
    np.add.at(counts, (train.items, train.values.astype(int)), 1)
    outcomes = test.values.astype(int)
    plain = counts[test.items, outcomes] / counts[test.items, 1:].sum(axis=1)
    assert np.log(probabilities[np.arange(len(test)), outcomes - 1]).mean() > np.log(plain).mean()


@pytest.mark.parametrize(
    "model", [fr.MarkovNetwork(), fr.Ensemble([fr.Baseline()], combiner="vote")]
)
def test_continuous_ratings_are_refused(model):
    with pytest.raises(ValueError, match="at most 21 levels"):
        model.fit(fr.Ratings(range(50), [1] * 50, np.linspace(-10, 10, 50)))
