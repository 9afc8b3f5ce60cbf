"""The contract of every model's lists, explanations and fold-ins."""

import numpy as np
import pytest
from models.catalog import (
    UNKNOWN,
    build_all_pairs,
    build_ratings,
    collect_answers,
    compute_rmse,
    generate_stars,
    get_training_ratings,
    rating_models_only,
)

import fastrec as fr
from fastrec.models._core.schema import Encoder

pytestmark = pytest.mark.filterwarnings("error")
USERS, ITEMS, VALUES = generate_stars()
NEW_RATINGS = build_ratings([1, 1, 1, 2, 2], [7, 12, 17, 7, 22], [5, 1, 4, 2, 2])


def compute_unclipped_scores(model, user):
    return {item: model.explain(user, item).score for item in model.item_ids_.tolist()}


@pytest.mark.parametrize("user", [101, 1, UNKNOWN])
def test_lists_are_a_sort_of_the_unclipped_scores(model, user):
    model = model.fold_in(NEW_RATINGS)
    scores = compute_unclipped_scores(model, user)
    rated = {*ITEMS[user == USERS], *NEW_RATINGS.items[NEW_RATINGS.users == user]}
    allowed_items = set(model.item_ids_[::2].tolist())
    popular = {item for item in scores if np.count_nonzero(item == ITEMS) >= 30}
    for options, candidates in (
        ({"min_ratings": 1}, scores.keys() - rated),
        ({"min_ratings": 1, "exclude_rated": False}, scores.keys()),
        (
            {"allow": allowed_items | {UNKNOWN}, "deny": 7, "min_ratings": 0},
            allowed_items - rated - {7},
        ),
        ({"min_ratings": 30, "deny": [UNKNOWN]}, popular - rated),
        ({"allow": []}, set()),
    ):
        full = model.recommend(user, 10**12, **options)
        assert sorted(full.items) == sorted(candidates)
        assert full.scores == pytest.approx([scores[item] for item in full.items], abs=1e-5)
        assert (np.diff(full.scores) <= 0).all()
        assert model.recommend(user, 3, **options).items.tolist() == full.items[:3].tolist()


def test_ties_follow_item_order():
    model = fr.Baseline().fit(fr.Ratings([1, 2, 3, 4], ["d", "b", "c", "a"], [3] * 4))
    assert model.recommend(2).items.tolist() == ["a", "c", "d"]


def test_batch_lists_equal_single_user_lists(model):
    model = model.fold_in(
        build_ratings([3] * len(model.item_ids_), model.item_ids_, [3] * len(model.item_ids_))
    )
    users = [*model.user_ids_[:22], 3, UNKNOWN, 101]
    batch = model.recommend(users, 4)
    assert len(batch.items[22]) == 0
    for user, items, scores in zip(users, batch.items, batch.scores, strict=True):
        single = model.recommend(user, 4)
        assert items.tolist() == single.items.tolist()
        assert scores == pytest.approx(single.scores, abs=1e-5)
    frame = batch.to_frame()
    assert list(frame) == ["user", "rank", "item", "score"]
    assert frame["item"].tolist() == np.concatenate(batch.items).tolist()


def test_list_options_are_checked(model):
    assert len(model.recommend(101, 0).items) == len(model.similar_items(7, 0).items) == 0
    for options in (
        {"n": -1},
        {"n": 2.5},
        {"min_ratings": -1},
        {"exclude_rated": "no"},
    ):
        with pytest.raises(fr.InputError, match=f"^{next(iter(options))} must be"):
            model.recommend(101, **options)


def test_rare_items_are_not_overrepresented(name, unfitted):
    users, items, values = generate_stars(200, 40, 4000)
    rare = 1000 + np.arange(45) % 30  # with one or two ratings each, drawn like any others
    rare_values = np.random.default_rng(0).permutation(values)[:45]
    raters = np.unique(users)[:45]
    unfitted.fit(
        build_ratings(np.r_[users, raters], np.r_[items, rare], np.r_[values, rare_values])
    )
    listed, candidates = (
        np.mean(unfitted.recommend(raters, **options).columns()["item"] >= 1000)
        for options in ({"n": 3}, {"n": 99, "min_ratings": 1})
    )
    assert listed <= candidates or name in ("outside-score", "sgd-terms")  # there, scores decide
    assert unfitted.recommend(UNKNOWN, allow=[1000]).items.tolist() == [1000]


@pytest.mark.parametrize("allow", [None, range(500), [*range(40), *range(1000, 1030)]])
def test_rare_items_rank_last_and_are_never_dropped(unfitted, allow):
    users, items, values = generate_stars(200, 40, 4000)
    raters, rare = np.unique(users)[:30], 1000 + np.arange(30)
    model = unfitted.fit(
        build_ratings(np.r_[users, raters], np.r_[items, rare], np.r_[values, [5] * 30])
    )
    listed = model.recommend([101, UNKNOWN], 99, allow=allow).items
    by_score = model.recommend([101, UNKNOWN], 99, allow=allow, min_ratings=1).items
    for actual, expected in zip(listed, by_score, strict=True):
        is_rare = (model.rating_counts([], expected)[1] < 10) & model.overrates_rare_items()
        assert actual.tolist() == [*expected[~is_rare], *expected[is_rare]]
    assert model.recommend(101, 45, allow=allow).items.tolist() == listed[0][:45].tolist()


def test_tiny_data_still_gives_lists(unfitted):
    unfitted.fit(build_ratings([1, 1, 2, 2, 3], [1, 2, 2, 3, 4], [5, 3, 4, 1, 2]))
    assert sorted(unfitted.recommend(1).items) == [3, 4]


def test_similar_items_find_a_duplicate_item(unfitted):
    users, items, values = generate_stars(200, 40, 4000)
    if isinstance(unfitted, fr.BayesianFactorization):
        unfitted.set_params(n_factors=6, n_sweeps=60)  # a few sweeps' factors are mostly noise
    original = np.bincount(items).argmax()
    copies = users[items == original], np.full(sum(items == original), 1), values[items == original]
    unfitted.fit(build_ratings(*map(np.append, (users, items, values), copies, strict=False)))
    similar = unfitted.similar_items([original, UNKNOWN], 99)
    assert 1 in similar.items[0][:8] and original not in similar.items[0]
    assert (similar.scores[0] > 0).all() and (similar.scores[0] <= 1.0001).all()
    assert (np.diff(similar.scores[0]) <= 0).all() and len(similar.items[1]) == 0


def test_an_explanations_terms_sum_to_the_score(model):
    model = model.fold_in(NEW_RATINGS)
    for user, item in zip(*build_all_pairs([1, 101, 103], model.item_ids_[::4]), strict=True):
        explanation = model.explain(user, item, 10**9)
        assert explanation.prediction == model.predict(user, item, 10**9)
        assert model.is_ranking_model or explanation.prediction == np.clip(explanation.score, 1, 5)
        assert f"User {user}, item {item}" in repr(explanation)
        if explanation.scale in ("rating", "ranking score"):
            assert explanation.total == pytest.approx(explanation.score, abs=1e-5)
        else:
            assert explanation.scale in repr(explanation)


def test_fold_in_leaves_the_first_model_and_other_users(model):
    before = collect_answers(model)
    folded = model.fold_in(NEW_RATINGS)
    assert collect_answers(model) == before == collect_answers(folded, model.user_ids_[::7])
    assert folded.user_ids_.tolist() == [*model.user_ids_, 1, 2]
    assert folded.rating_counts([1, 2, UNKNOWN], 7)[0].tolist() == [3, 2, 0]
    assert model.rating_counts(1, 7)[0] == 0


def test_fold_in_shares_the_item_side(model):
    def collect_arrays(model):
        encoder = Encoder()
        encoder.encode(model._fitted)
        return {id(array): array for array in encoder.arrays}

    old, new = collect_arrays(model), collect_arrays(model.fold_in(NEW_RATINGS))
    assert all(len(new[added]) <= 5 or new[added].size <= 5 for added in new.keys() - old.keys())


@rating_models_only
def test_folded_users_are_predicted_about_as_well_as_after_a_refit(unfitted):
    train, test = build_ratings(*generate_stars(200, 40, 4000)).split(0.3)
    test, is_new = test[test.users % 5 == 0], train.users % 5 == 0
    refitted = compute_rmse(unfitted.fit(train), test)
    assert compute_rmse(unfitted.fit(train[~is_new]).fold_in(train[is_new]), test) < refitted + 0.05


def test_a_known_user_keeps_old_ratings_and_a_new_one_replaces(model):
    items, values = ITEMS[USERS == 101], VALUES[USERS == 101]
    unseen = np.setdiff1d(ITEMS, items)[0]
    updated = model.fold_in(build_ratings([101, 101], [items[0], unseen], [1, 5]))
    full_history = build_ratings([101] * (len(items) + 1), [*items, unseen], [1, *values[1:], 5])
    assert collect_answers(updated, [101]) == collect_answers(model.fold_in(full_history), [101])
    assert updated.rating_counts(101, 7)[0] == len(items) + 1
    assert unseen not in updated.recommend(101, 99).items


def test_refolding_unchanged_ratings_changes_no_prediction(model):
    pairs = *build_all_pairs(USERS, ITEMS), 10**9 + 86_400
    # Without a time, a row is its user's latest, which changes a model of recency.
    times = get_training_ratings().times[:99] if model.is_ranking_model else None
    for ratings in get_training_ratings(), fr.Ratings(USERS[:99], ITEMS[:99], VALUES[:99], times):
        assert model.fold_in(ratings).predict(*pairs) == pytest.approx(
            model.predict(*pairs), abs=1e-4
        )


@pytest.mark.parametrize("name", ["sgd", "bayesian"])
def test_a_changed_or_added_rating_moves_a_known_user(model):
    for item in ITEMS[USERS == 101][0], np.setdiff1d(ITEMS, ITEMS[USERS == 101])[0]:
        low, high = (model.fold_in(fr.Ratings([101], [item], [value])) for value in (1, 5))
        assert (
            low.predict(101, item)
            <= model.predict(101, item) + 1e-6
            <= high.predict(101, item) + 2e-6
        )
        assert high.predict(101, item) - low.predict(101, item) > 0.05


@pytest.mark.parametrize("name", ["baseline"])
@pytest.mark.parametrize("value", [-1, 99])
def test_folding_in_a_rating_far_off_the_scale_is_refused(model, value):
    with pytest.raises(fr.InputError, match=rf"{value} \(1 row\).*missing_values.*rating_scale"):
        model.fold_in(fr.Ratings([1, 1], [7, 12], [4, value]))
    with pytest.warns(UserWarning, match="the model's run from 1 to 5"):
        model.fold_in(fr.Ratings([1, 1], [7, 12], [4, value], rating_scale=(-1, 99)))


def test_a_chain_of_fold_ins_equals_one(model):
    new_ratings = build_ratings(USERS[:25] % 7 + 97, np.unique(ITEMS)[:25], VALUES[:25])
    chained = model
    for row in range(len(new_ratings)):
        chained = chained.fold_in(new_ratings[row : row + 1])
    pairs = build_all_pairs(range(95, 106), ITEMS)
    assert chained.predict(*pairs) == pytest.approx(
        model.fold_in(new_ratings).predict(*pairs), abs=1e-5
    )
    assert len(chained._fitted.segments) <= 5


def test_ratings_of_unknown_items_are_skipped_and_counted(model):
    with pytest.warns(UserWarning, match="Skipped 2 of 2"):
        folded = model.fold_in(fr.Ratings([1, 101], [UNKNOWN, UNKNOWN], [5, 5]))
    assert (folded.n_skipped_, model.n_skipped_) == (2, 0)
    items = model.item_ids_
    assert folded.predict(1, items) == pytest.approx(model.predict(UNKNOWN, items), abs=1e-5)
    assert np.array_equal(folded.predict(101, items), model.predict(101, items))


@pytest.mark.parametrize("name", ["baseline"])
@pytest.mark.parametrize(("low", "high"), [(0, 5), (1, 7)])
def test_folding_in_ratings_of_another_scale_warns(model, low, high):
    with pytest.warns(UserWarning, match=f"from {low} to {high}, but the model's run from 1 to 5"):
        model.fold_in(fr.Ratings([1, 1], [7, 12], [low, high]))


def test_a_refit_does_not_change_a_folded_model(unfitted):
    folded = unfitted.fit(get_training_ratings()).fold_in(NEW_RATINGS)
    before = collect_answers(folded)
    unfitted.fit(NEW_RATINGS)
    assert collect_answers(folded) == before
