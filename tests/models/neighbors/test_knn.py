"""The neighborhood models, against the study's recipe in plain NumPy."""

import numpy as np
import pytest
from models.catalog import build_ratings, collect_answers, generate_stars, tabulate_pairs, to_dense

import fastrec as fr

# Jitter leaves no two similarities tied.
USERS, ITEMS, STARS = generate_stars(30, 25, 400)
RATINGS = build_ratings(USERS, ITEMS, STARS + np.random.default_rng(0).normal(0, 0.1, len(STARS)))


def compute_pearson(table):
    centered = np.nan_to_num(table - np.nanmean(table, axis=0))
    norms = np.linalg.norm(centered, axis=0)
    units = centered / np.where(norms > 0, norms, 1)
    return units.T @ units * (1 - np.eye(len(norms)))


def predict_reference(
    table, similarity, baseline, n_neighbors, threshold=0, damping=0, fallback=None
):
    predictions = np.empty_like(table)
    for user, item in np.ndindex(table.shape):
        neighbors = np.flatnonzero(~np.isnan(table[user]) & (similarity[item] > threshold))
        neighbors = neighbors[np.argsort(-similarity[item, neighbors])][:n_neighbors]
        weights, residuals = similarity[item, neighbors], (table - baseline)[user, neighbors]
        if len(neighbors):
            predictions[user, item] = baseline[user, item] + weights @ residuals / (
                weights.sum() + damping
            )
        else:
            predictions[user, item] = baseline[user, item] if fallback is None else fallback
    return predictions.clip(np.nanmin(table), np.nanmax(table))


@pytest.mark.parametrize("model_class", [fr.ItemKNN, fr.UserKNN])
@pytest.mark.parametrize("baseline", ["means", "none"])
@pytest.mark.parametrize(("n_neighbors", "threshold"), [(1, 0), (4, 0), (10**6, 0), (None, 0.25)])
def test_the_studys_recipe(model_class, baseline, n_neighbors, threshold):
    orient = np.asarray if model_class is fr.ItemKNN else np.transpose
    table = orient(to_dense(RATINGS))
    mean = np.nanmean(table)
    means = np.nanmean(table, axis=0) + np.nanmean(table, axis=1, keepdims=True) - mean
    biases, fallback = (means, None) if baseline == "means" else (0 * means, mean)
    expected = predict_reference(
        table, compute_pearson(table), biases, n_neighbors, threshold, 0, fallback
    )
    model = model_class.study(n_neighbors, baseline=baseline, threshold=threshold).fit(RATINGS)
    assert np.allclose(model.similarity_, compute_pearson(table), atol=1e-5)
    assert np.allclose(orient(tabulate_pairs(model.predict, RATINGS)), expected, atol=1e-4)


def test_the_default_shrinks_the_residuals_correlation_and_damps():
    model, plain, table = fr.ItemKNN().fit(RATINGS), fr.Baseline().fit(RATINGS), to_dense(RATINGS)
    baseline = plain.mean_ + plain.user_biases_[:, None] + plain.item_biases_
    unshrunk = model.clone(shrinkage=0).fit(RATINGS).similarity_
    assert np.allclose(unshrunk, compute_pearson(table - baseline), atol=1e-5)
    assert (abs(model.similarity_) <= abs(unshrunk) / 2).all()
    expected = predict_reference(
        table, model.similarity_, baseline, model.n_neighbors, 0, model.damping
    )
    assert np.allclose(tabulate_pairs(model.predict, RATINGS), expected, atol=1e-4)


@pytest.mark.parametrize("model_class", [fr.ItemKNN, fr.UserKNN])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"similarity": "cosine", "min_support": 4},
        {"similarity": "msd", "similarity_on": "ratings"},
        {"common_raters": True, "threshold": 0.02},
    ],
)
@pytest.mark.parametrize("shape", [(90, 40, 1300), (300, 200, 700)])
def test_on_demand_similarities_equal_stored_ones(model_class, params, shape):
    ratings = build_ratings(*generate_stars(*shape))
    stored = model_class(n_neighbors=3, **params).fit(ratings)
    on_demand = stored.clone(memory_budget=0).fit(ratings)
    assert on_demand.similarity_ is None
    assert np.allclose(
        tabulate_pairs(on_demand.predict, ratings), tabulate_pairs(stored.predict, ratings)
    )


@pytest.mark.parametrize("model_class", [fr.ItemKNN, fr.UserKNN])
def test_folding_in_a_users_own_ratings_changes_nothing(model_class):
    model = model_class.study(4).fit(RATINGS)
    folded = model.fold_in(RATINGS)
    assert np.allclose(
        tabulate_pairs(folded.predict, RATINGS), tabulate_pairs(model.predict, RATINGS)
    )


@pytest.mark.parametrize("common_raters", [False, True])
def test_a_constant_column_is_similar_to_nothing(common_raters):
    ratings = fr.Ratings([*range(7)] * 2, [0] * 7 + [1] * 7, [3.3] * 7 + [*range(7)])
    assert not fr.ItemKNN.study(common_raters=common_raters).fit(ratings).similarity_.any()


@pytest.mark.parametrize("model_class", [fr.ItemKNN, fr.UserKNN])
def test_adjusted_equals_a_new_fit_and_reuses_the_similarities(model_class):
    model, changes = (
        model_class().fit(RATINGS),
        {"n_neighbors": 2, "threshold": 0.01, "damping": 0.3},
    )
    before, adjusted = collect_answers(model), model.adjusted(**changes)
    assert (
        collect_answers(adjusted)
        == collect_answers(model_class(**changes).fit(RATINGS))
        != before
        == collect_answers(model)
    )
    assert np.shares_memory(adjusted.similarity_, model.similarity_)
    with pytest.raises(ValueError, match="shrinkage takes a new fit"):
        model.adjusted(shrinkage=1)
    with pytest.raises(ValueError, match="n_neighbors"):
        model.adjusted(n_neighbors=0)


@pytest.mark.parametrize("params", [{}, {"common_raters": True}, {"similarity": "msd"}])
def test_on_demand_rankings_equal_stored_ones(params):
    ratings = fr.generate_ratings(400, 900, 3000)
    stored = fr.ItemKNN(n_neighbors=3, **params).fit(ratings)
    on_demand = stored.clone(memory_budget=0).fit(ratings)
    for user in ratings.user_ids.ids[:10]:
        lists = [model.recommend(user, n=900) for model in (stored, on_demand)]
        assert lists[0].items.tolist() == lists[1].items.tolist()
        assert lists[0].scores.tolist() == lists[1].scores.tolist()


@pytest.mark.parametrize(("n_items", "is_dense"), [(2000, True), (5000, False)])
def test_a_matrix_much_larger_than_the_ratings_is_not_saved(n_items, is_dense, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "model.fastrec"
    items = np.arange(20_000) % n_items
    ratings = fr.Ratings(rng.integers(0, 300, len(items)), items, rng.integers(1, 6, len(items)))
    model = fr.ItemKNN().fit(ratings)
    model.save(path)
    loaded, pairs = fr.load(path), (np.arange(300), np.arange(300))
    assert path.stat().st_size < 10**6
    assert (loaded._predictor.similarities.dense is not None) == is_dense
    assert np.array_equal(loaded.predict(*pairs), model.predict(*pairs))
    assert loaded.similarity_.shape == (n_items, n_items)


def assert_lists_sort_the_scores(model, users, n, deny):
    lists, items = model.recommend(users, n, deny=deny, min_ratings=1), model.item_ids_
    for user, listed, scores in zip(users, lists.items, lists.scores, strict=True):
        # With a mapping, every allowed item is scored.
        expected = model.recommend(user, n, allow={user: items}, deny=deny, min_ratings=1)
        assert listed.tolist() == expected.items.tolist()
        assert scores.tolist() == expected.scores.tolist()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_neighbors": 3, "damping": 0, "threshold": 0.01},
        {"n_neighbors": None},
        {"similarity": "msd", "similarity_on": "ratings", "shrinkage": 0, "n_neighbors": 5},
        {"baseline": "none", "common_raters": True, "shrinkage": 0, "damping": 0},
    ],
)
def test_lists_from_bounds_equal_those_from_all_scores(params, iterate_thread_counts):
    ratings = fr.generate_ratings(300, 421, 15_000)
    model = fr.ItemKNN(**params).fit(ratings).fold_in(fr.Ratings([-1, -1], [3, 4], [5, 1]))
    for model.n_threads in iterate_thread_counts():
        assert_lists_sort_the_scores(
            model, [-2, -1, *range(20)], 3 * model.n_threads, {0: range(200)}
        )


@pytest.mark.parametrize("model_type", [fr.ItemKNN, fr.UserKNN])
def test_lists_on_sparse_data_equal_those_from_all_scores(model_type):
    rng = np.random.default_rng(0)
    users = np.r_[rng.integers(1, 600, 4000), [0] * 100]  # the last user has too many paths
    ratings = fr.Ratings(users, rng.integers(0, 2000, len(users)), rng.integers(1, 6, len(users)))
    model = model_type(memory_budget=0, shrinkage=0).fit(ratings)
    model = model.fold_in(fr.Ratings([-1, -1], model.item_ids_[:2], [5, 1]))
    assert_lists_sort_the_scores(model, [-2, -1, *range(30)], 20, {1: range(1000)})
