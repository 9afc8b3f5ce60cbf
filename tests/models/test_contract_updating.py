"""The contract of every model's `update` and `remove_users`."""

import warnings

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
from fastrec.io import archive

pytestmark = pytest.mark.filterwarnings("error")
USERS, ITEMS, VALUES = generate_stars()
# Two new users, a known one, and the new item 1000.
NEW_RATINGS = build_ratings([1, 1, 1, 2, 2, 101], [7, 12, 1000, 7, 1000, 1000], [5, 1, 4, 2, 5, 5])
REFITTED = ["baseline", "item-knn", "user-knn", "popularity", "rp3beta", "ease"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastrec"


def test_update_adds_rows_users_and_items_to_a_new_model(model, path):
    before, updated = collect_answers(model), model.update(NEW_RATINGS)
    assert collect_answers(model) == before
    assert updated.user_ids_.tolist() == [*model.user_ids_, 1, 2]
    assert updated.item_ids_.tolist() == [*model.item_ids_, 1000]
    user_counts, item_counts = updated.rating_counts([1, 2, 101], 1000)
    assert user_counts.tolist() == [3, 2, np.count_nonzero(USERS == 101) + 1]
    assert item_counts.tolist() == [3]
    assert 1000 in updated.recommend(103, 99).items
    assert 1000 not in updated.recommend(101, 99).items
    assert updated.get_params() == model.get_params()
    updated.save(path)
    assert collect_answers(fr.load(path)) == collect_answers(updated)


def test_a_loaded_model_updates_alike_on_any_thread_count(model, path):
    model.save(path)
    loaded, (_, rows) = fr.load(path), build_ratings(USERS + 1, ITEMS, VALUES).split(0.2)
    loaded.n_threads = 1
    assert collect_answers(loaded.update(rows)) == collect_answers(model.update(rows))


def test_update_makes_folded_in_users_training_users(model):
    folded = model.fold_in(build_ratings([3, 3, 103], [7, 12, 17], [5, 1, 4]))
    updated = folded.update(NEW_RATINGS)
    assert len(updated._fitted.segments) == 1
    assert np.array_equal(*(m.rating_counts([3, 103], 7)[0] for m in (folded, updated)))
    assert updated.rating_counts(3, 7)[1] == np.count_nonzero(ITEMS == 7) + 3


@pytest.mark.parametrize("name", REFITTED)
def test_a_cheap_model_updates_to_its_refit(unfitted):
    old, new = get_training_ratings().split(0.2)
    pairs, updated = build_all_pairs(USERS, ITEMS), unfitted.fit(old).update(new)
    expected = unfitted.fit(fr.Ratings.concat([old, new])).predict(*pairs)
    assert updated.predict(*pairs) == pytest.approx(expected, abs=2e-3)


@rating_models_only
@pytest.mark.parametrize("n_updates", [1, 10])
def test_updates_predict_about_as_well_as_a_refit(unfitted, n_updates):
    train, test = build_ratings(*generate_stars(200, 40, 4000)).split(0.3)
    refitted, (old, new) = compute_rmse(unfitted.fit(train), test), train.split(0.4)
    model = unfitted.fit(old)
    for rows in np.array_split(np.arange(len(new)), n_updates):
        model = model.update(new[rows])
    assert compute_rmse(model, test) < refitted + 0.03


@pytest.mark.parametrize("model_type", [fr.BayesianFactorization, fr.SGDFactorization])
def test_thirty_updates_stay_near_a_refit_in_error_and_size(model_type, path):
    train, test = fr.generate_ratings(800, 400, 70_000).split(0.2)
    old, new = train.split(0.45)
    model = model_type().fit(old)
    for rows in np.array_split(np.random.default_rng(0).permutation(len(new)), 30):
        model = model.update(new[rows])
    errors, sizes = [], []
    for fitted in model, model_type().fit(train):
        fitted.save(path)
        errors.append(compute_rmse(fitted, test))
        sizes.append(path.stat().st_size)
    assert errors[0] < errors[1] + 0.005
    assert sizes[0] <= sizes[1] * 1.001


def test_repeated_interactions_add_up_and_a_repeated_rating_replaces():
    events = fr.Interactions([1, 1, 2, 3], [1, 2, 2, 3], [2, 1, 1, 4])
    repeat = fr.Interactions([1], [1], [3])
    model = fr.EASE(weighting="linear", regularization=1)
    updated = model.fit(events).update(repeat)
    expected = model.fit(fr.Interactions.concat([events, repeat])).predict(1, [1, 2, 3])
    assert updated.predict(1, [1, 2, 3]) == pytest.approx(expected)
    means = fr.ItemMean().fit(fr.Ratings([1, 2], [1, 1], [1, 5]))
    assert means.update(fr.Ratings([1], [1], [5])).predict(9, 1) == 5


@pytest.mark.parametrize("name", ["sgd"])
def test_update_checks_its_input(model, path):
    with pytest.raises(fr.InputError, match="99"):
        model.update(fr.Ratings([1, 1], [7, 12], [4, 99]))
    with pytest.raises(fr.InputError, match="user ids"):
        model.update(fr.Ratings(["a"], [7], [4]))
    with pytest.raises(fr.InputError, match="Recommender"):
        model.update(fr.Interactions([1], [7]))
    model.save(path, include_history=False)
    with pytest.raises(fr.InputError, match=r"include_history=False.*update"):
        fr.load(path).update(NEW_RATINGS)


def test_a_file_holds_nothing_of_removed_users(unfitted, path):
    """The two users have ids, ratings and times whose bytes occur nowhere else."""
    ids, rating, time = [987_654_321_012, 987_654_321_013], np.float32(3.14159), 1_234_567_891
    secret = build_ratings(np.repeat(ids, 5), np.tile(ITEMS[:5], 2), [rating] * 10, [time] * 10)
    model = unfitted.fit(fr.Ratings.concat([get_training_ratings(), secret[:5]]))
    model = model.fold_in(secret[5:])
    needles = [np.int64(value).tobytes() for value in (*ids, time)] + [rating.tobytes()]
    if hasattr(model, "user_factors_"):
        needles.append(model.user_factors_[model.user_ids_.tolist().index(ids[0])].tobytes())
    model.save(path)
    assert needles[0] in path.read_bytes()
    removed = model.remove_users([*ids, UNKNOWN])
    removed.save(path)
    assert [needle for needle in needles if needle in path.read_bytes()] == []
    n_rows = len(set(USERS)) + 2  # with one for a removed user and one for unknown users
    arrays = archive.read_archive(path)[2]
    assert not any(n_rows in array.shape for array in arrays if array.dtype == np.float32)
    assert removed.user_ids_.tolist() == sorted(set(USERS))
    items = model.item_ids_
    assert np.array_equal(removed.predict(ids[0], items), removed.predict(UNKNOWN, items))
    assert collect_answers(fr.load(path)) == collect_answers(removed)
    assert model.rating_counts(ids, 7)[0].tolist() == [5, 5]


@pytest.mark.parametrize("name", ["sgd", "sgd-terms", "bayesian", "als", "baseline"])
def test_removing_a_user_from_a_parametric_model_changes_no_other(model, path):
    pairs = *build_all_pairs(USERS[USERS != 101], ITEMS), 10**9
    assert np.array_equal(model.remove_users(101).predict(*pairs), model.predict(*pairs))
    model.save(path, include_history=False)
    assert np.array_equal(fr.load(path).remove_users(101).predict(*pairs), model.predict(*pairs))


def test_a_removed_text_id_is_not_in_the_file(path):
    ratings = build_ratings(USERS, ITEMS, VALUES, map_user=lambda user: f"user-{user}@example.org")
    for model in (
        fr.Recommender().fit(ratings).remove_users("user-101@example.org"),
        fr.Recommender().fit(ratings.drop_users("user-101@example.org")),
    ):
        model.save(path)
        assert b"user-101@" not in path.read_bytes() and b"user-103@" in path.read_bytes()


def test_removing_every_user_raises(model):
    with pytest.raises(fr.InputError, match="at least one"):
        model.remove_users(model.user_ids_)


@rating_models_only
def test_an_update_with_no_rows_changes_no_prediction(model):
    pairs = build_all_pairs(USERS, ITEMS)
    for empty in None, {"user": [], "item": [], "rating": []}:
        assert model.update(empty).predict(*pairs) == pytest.approx(model.predict(*pairs), abs=1e-3)


def test_a_declared_scale_holds_and_an_inferred_one_follows_the_ratings():
    outlier, correction = (fr.Ratings([1], [7], [value]) for value in (7, 4))
    declared = fr.Baseline().fit(fr.Ratings(USERS, ITEMS, VALUES, rating_scale=(1, 5)))
    with pytest.raises(fr.InputError, match="scale of 1 to 5"):
        declared.update(outlier)
    assert declared.update(fr.Ratings([1], [7], [7], rating_scale=(1, 7))).rating_scale_ == (1, 7)
    with pytest.warns(UserWarning, match="from 1 to 5"):
        widened = fr.Baseline().fit(fr.Ratings(USERS, ITEMS, VALUES)).update(outlier)
    assert (widened.rating_scale_, widened.update(correction).rating_scale_) == ((1, 7), (1, 5))


@pytest.mark.parametrize(("time", "expected"), [([10**9 - 1], 5), ([10**9], 1), (None, 1)])
def test_update_and_concat_keep_the_same_repeated_rating(time, expected):
    old, new = fr.Ratings([1, 2], [1, 1], [5, 1], [10**9] * 2), fr.Ratings([1], [1], [1], time)
    with warnings.catch_warnings(action="ignore"):
        joined = fr.Ratings.concat([old, new])
    updated = fr.BayesianFactorization().fit(old).update(new)
    stored = updated._fitted.segments[0].ratings.values[0]
    assert joined.values[joined.users == 1].tolist() == [stored] == [expected]


@pytest.mark.parametrize("key", ["random", "user_codes", "item_codes"])
def test_each_sgd_update_stays_near_a_refit(key):
    train, test = fr.generate_ratings(800, 400, 70_000).split(0.2)
    rng = np.random.default_rng(0)
    order = np.argsort(rng.random(len(train)) if key == "random" else getattr(train, key))
    model, pending_counts = fr.SGDFactorization().fit(train[order[:-4000]]), []
    for stop in range(len(train) - 3000, len(train) + 1, 1000):
        model = model.update(train[order[stop - 1000 : stop]])
        refit = fr.SGDFactorization().fit(train[order[:stop]])
        assert compute_rmse(model, test) < compute_rmse(refit, test) + 0.003
        pending_counts.append(model._predictor.n_pending_ratings)
    assert pending_counts == [1000, 2000, 0, 1000]


@pytest.mark.parametrize("new_fraction", [0.04, 0.06, 0.9])
@pytest.mark.parametrize(
    "parameters", [{}, {"offsets": ["score"]}, {"bucket_by": "score"}, {"biases": False}], ids=str
)
def test_an_sgd_update_of_any_size_stays_near_a_refit(parameters, new_fraction):
    ratings = fr.generate_ratings(600, 200, 20_000)
    means = np.bincount(ratings.item_codes, ratings.values) / np.bincount(ratings.item_codes)
    table = {"item": ratings.item_ids.ids, "score": means}
    train, test = ratings.with_attributes(items=table).split(0.2)
    (old, new), model = train.split(new_fraction), fr.SGDFactorization(**parameters)
    refitted = compute_rmse(model.fit(train), test)
    assert compute_rmse(model.fit(old).update(new), test) < refitted + 0.005


def test_an_sgd_update_takes_one_rating_near_the_mean():
    ratings = get_training_ratings()
    model = fr.SGDFactorization().fit(ratings)
    updated = model.update(fr.Ratings([USERS[0]], [ITEMS[0]], [model.mean_ + 1e-4]))
    assert compute_rmse(updated, ratings) == pytest.approx(compute_rmse(model, ratings), abs=0.01)
