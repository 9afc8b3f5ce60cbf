"""The combiners, on members whose predictions are known."""

import numpy as np
import pytest
from models.catalog import (
    UNKNOWN,
    build_ratings,
    collect_answers,
    compute_rmse,
    generate_stars,
    get_fitted_model,
    get_training_ratings,
    tabulate_pairs,
)

import fastrec as fr
from fastrec.models._core.blending import evolve_weights


@pytest.mark.parametrize("combiner", ["least-squares", "evolution"])
def test_weights_come_from_ratings_that_the_members_did_not_see(combiner):
    overfitted = fr.SGDFactorization(regularization=0, n_epochs=60, learning_rate=0.08)
    ratings = build_ratings(*generate_stars(200, 40, 4000))
    model = fr.Ensemble([overfitted, fr.ItemKNN()], combiner=combiner, by_counts=False).fit(ratings)
    assert compute_rmse(model.members_[0], ratings) < 0.3
    assert model.weights_[0] < 0.5 < model.weights_[1]


@pytest.mark.parametrize("name", ["ensemble", "ensemble-evolution", "ensemble-vote"])
def test_members_are_refitted_on_everything_and_the_given_ones_stay_unfitted(model):
    for original, member in zip(model.members, model.members_, strict=True):
        assert not hasattr(original, "item_ids_")
        assert collect_answers(member) == collect_answers(
            original.clone().fit(get_training_ratings())
        )


def test_evolution_gives_the_weighted_sum():
    model = get_fitted_model("ensemble-evolution")
    mean = get_training_ratings().values.mean()
    scores = np.array([member.explain(101, 7).score for member in model.members_])
    assert model.explain(101, 7).score == pytest.approx(mean + model.weights_ @ (scores - mean))
    assert not model.weight_slopes_.any()


def test_evolution_reaches_least_squares_with_negative_weights():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 1)) + 0.3 * rng.normal(size=(500, 3))
    targets = features @ [1.2, -0.7, 0.5] + 0.1 * rng.normal(size=500)
    expected = np.linalg.lstsq(features, targets, rcond=None)[0]
    assert evolve_weights(features, targets, np.full(3, 1 / 3), rng) == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("step", [1, 0.5])
@pytest.mark.parametrize(
    ("predictions", "winner"),
    [
        ((3.0, 4.3, 4.3), 3),  # 0.25 against 0.04 twice
        ((3.2, 4.25, 3.75), 4),  # 0.09 against 0.0625 twice
        ((1.45, 2.6, 4.9), 5),
    ],
)
def test_the_most_confident_level_wins_the_vote(predictions, winner, step):
    scores = {f"site {index}": [score] for index, score in enumerate(predictions)}
    ratings = fr.Ratings(range(5), [1] * 5, np.arange(1, 6) * step)
    members = [fr.OutsideScore(column=column, score_scale=(1, 5)) for column in scores]
    ratings = ratings.with_attributes(items={"id": [1], **scores})
    assert fr.Ensemble(members, combiner="vote").fit(ratings).predict(0, 1) == winner * step


def test_vote_ranks_by_level_and_then_by_mean_score():
    scores = {"a": [3.8, 4.2, 3.0, 4.0, 5.0], "b": [3.9, 4.1, 3.0, 4.1, 1.4]}
    ratings = fr.Ratings(range(5), range(5), range(1, 6))
    ratings = ratings.with_attributes(items={"id": range(5), **scores, "c": [4.4] * 5})
    members = [fr.OutsideScore(column=column, score_scale=(1, 5)) for column in "abc"]
    model = fr.Ensemble(members, combiner="vote").fit(ratings)
    ranked = model.recommend(UNKNOWN, deny=2)
    assert (ranked.items.tolist(), ranked.scores.tolist()) == ([4, 1, 3, 0], [5, 4, 4, 4])
    terms = model.explain(UNKNOWN, 4).terms
    assert list(terms.values()) == pytest.approx([5 / 3, 1.4 / 3, 4.4 / 3, 1.4], abs=1e-5)
    assert next(iter(terms)).endswith("for 5, with confidence 0.250")


def test_ensembles_nest_and_save(tmp_path):
    member = fr.Baseline()
    model = fr.Ensemble([fr.Ensemble([member, fr.ItemKNN()]), member, member]).fit(
        get_training_ratings()
    )
    model.save(tmp_path / "model")
    assert collect_answers(fr.load(tmp_path / "model")) == collect_answers(model)


def test_the_default_members_fit_tiny_data():
    ratings = build_ratings(*generate_stars(14, 6, 60))
    assert np.isfinite(tabulate_pairs(fr.Ensemble().fit(ratings).predict, ratings)).all()


@pytest.mark.parametrize("members", [[], [fr.ItemKNN], fr.ItemKNN(), ["sgd"]])
def test_members_must_be_a_list_of_models(members):
    with pytest.raises((TypeError, ValueError), match="members"):
        fr.Ensemble(members).fit(get_training_ratings())
