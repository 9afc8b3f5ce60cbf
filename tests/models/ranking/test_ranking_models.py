"""The ranking models on interactions: their formulas, their defaults and their fold-ins."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse
from models.catalog import UNKNOWN, collect_answers, get_training_ratings
from numpy.testing import assert_allclose

import fastrec as fr
from fastrec import reference
from fastrec.models import ItemTransitions
from fastrec.utils import memory

pytestmark = pytest.mark.filterwarnings("error")
DEFAULT_MODELS = fr.Popularity(), fr.EASE(), fr.RP3Beta(), fr.ImplicitALS(), fr.Recommender()
parametrize_models = pytest.mark.parametrize("model", DEFAULT_MODELS, ids=repr)


@cache
def generate_communities(n_users=300, n_items=120, n_events=5000, seed=0):
    """Events whose item is mostly in the user's community, one of six."""
    rng = np.random.default_rng(seed)
    users = rng.integers(n_users, size=n_events)
    communities = np.where(rng.random(n_events) < 0.9, users % 6, rng.integers(6, size=n_events))
    items = communities + 6 * (n_items // 6 * rng.random(n_events) ** 1.5).astype(int)
    return fr.Interactions(users, items)


@cache
def generate_sequences():
    """Each user walks along a ring of items, so only the latest events tell what comes next."""
    rng = np.random.default_rng(0)
    items = rng.integers(200, size=(400, 1)) + rng.integers(1, 4, (400, 15)).cumsum(axis=1)
    users, times = np.indices(items.shape)
    return fr.Interactions(users.ravel(), items.ravel() % 200, times=times.ravel())


def tabulate_scores(model, events):
    users, items = np.meshgrid(events.user_ids.ids, events.item_ids.ids, indexing="ij")
    return model.predict(users.ravel(), items.ravel()).reshape(users.shape)


@pytest.mark.parametrize("n_users", [30, 300])  # EASE stores the users' or the items' inverse
def test_scores_equal_the_references(n_users):
    events = generate_communities(n_users)
    X = events.to_sparse()
    ease = fr.EASE(regularization=20, weighting="linear").fit(events)
    assert_allclose(
        tabulate_scores(ease, events), X @ reference.fit_ease(X, regularization=20), atol=2e-3
    )
    walk = fr.RP3Beta(weighting="linear").fit(events)
    assert_allclose(
        tabulate_scores(walk, events),
        (X @ reference.fit_rp3beta(X)).toarray(),
        atol=1e-5,
        rtol=1e-4,
    )


@pytest.mark.parametrize("n_users", [30, 300])
def test_normalized_ease_scales_the_matrix_and_explains_its_scores(n_users):
    events = generate_communities(n_users)
    X = (events.to_sparse() > 0).toarray()
    users, items = ((d / d.mean()) ** -power for d, power in ((X.sum(1), 0.25), (X.sum(0), 0.15)))
    weights = reference.fit_ease(
        scipy.sparse.csr_array(X * users[:, None] * items), regularization=20
    )
    model = fr.EASE(regularization=20, normalize=True, weighting="binary").fit(events)
    assert_allclose(tabulate_scores(model, events), X * items @ weights / items, atol=1e-4)
    for item in events.item_ids.ids[:12]:
        assert model.explain(1, item).total == pytest.approx(model.predict(1, item), abs=1e-5)


def test_als_user_factors_solve_their_least_squares():
    events = generate_communities()
    model = fr.ImplicitALS(n_factors=5, regularization=2, alpha=3, weighting="linear").fit(events)
    weights, items = events.to_sparse().toarray()[7], model.item_factors_
    system = (items.T * np.where(weights, 3 * weights, 1)) @ items + 2 * np.eye(5)
    assert_allclose(
        model.user_factors_[7], np.linalg.solve(system, items.T @ (3 * weights)), atol=1e-4
    )


def test_popularity_counts_users_not_weights():
    model = fr.Popularity().fit(fr.Interactions([1, 2, 3, 3], ["a", "b", "b", "c"], [99, 1, 1, 2]))
    ranked = model.recommend(UNKNOWN)
    assert ranked.items.tolist() == ["b", "a", "c"]
    assert ranked.scores == pytest.approx([2 / 3, 1 / 3, 1 / 3])


def test_transitions_equal_a_loop(iterate_thread_counts):
    events = generate_sequences()[:600]
    counts, degrees = np.zeros((events.n_items,) * 2), np.bincount(events.item_codes)
    for sequence in events.item_codes.reshape(-1, 15):
        for gap in range(1, 9):
            np.add.at(counts, (sequence[:-gap], sequence[gap:]), 0.5 ** (gap / 2))
    weights = (counts + 0.3 * counts.T) * degrees[:, None] ** -0.6 * degrees**-0.4
    queries = np.zeros((events.n_users, events.n_items))
    queries[events.user_codes, events.item_codes] = 0.5 ** ((14 - events.times) / 3)
    for n_threads in iterate_thread_counts():
        model = ItemTransitions(span=2, n_threads=n_threads).fit(events)
        assert_allclose(tabulate_scores(model, events), queries @ weights, rtol=1e-4, atol=1e-6)


@parametrize_models
def test_a_user_without_history_gets_popular_items(model):
    events = generate_communities()
    expected = np.argsort(-np.bincount(events.items), kind="stable")[:10]
    assert model.clone().fit(events).recommend(UNKNOWN).items.tolist() == expected.tolist()


def test_items_without_a_score_follow_by_popularity():
    events = fr.Interactions([1, 2, 2, 3, 4, 5, 6, 7], ["a", "a", "b", "c", "d", "d", "d", "c"])
    assert fr.RP3Beta().fit(events).recommend(1).items.tolist() == ["b", "d", "c"]


@pytest.mark.parametrize("model", DEFAULT_MODELS[1:], ids=repr)
def test_defaults_beat_popularity_also_with_heavy_tailed_counts(model):
    train, test = generate_communities().split(0.2)
    counts = np.ceil(np.random.default_rng(0).pareto(0.5, len(train)))
    popular = fr.evaluate(fr.Popularity().fit(train), test).ndcg
    for events in train, fr.Interactions(train.users, train.items, counts):
        assert fr.evaluate(model.clone().fit(events), test).ndcg > 2.5 * popular


@parametrize_models
def test_frames_and_sparse_matrices_are_interactions(model):
    events = generate_communities(40, 30, 300)
    matrix = scipy.sparse.coo_array((events.weights, (events.users, events.items)))
    expected = collect_answers(model.clone().fit(events))
    for source in events.to_frame(), matrix:
        assert collect_answers(model.clone().fit(source)) == expected


@parametrize_models
def test_a_fold_in_adds_weights_and_survives_a_save(model, tmp_path):
    events = generate_communities()
    model, history = model.clone().fit(events), events[events.users == 5]
    clone = fr.Interactions([UNKNOWN] * len(history), history.items, history.weights / 2)
    model.fold_in(clone).save(tmp_path / "model")
    folded = fr.load(tmp_path / "model").fold_in(clone.to_frame())
    assert folded.recommend(UNKNOWN).items.tolist() == model.recommend(5).items.tolist()
    assert not hasattr(folded, "rating_scale_")


def test_a_fold_in_follows_its_times_and_is_otherwise_the_latest():
    model = fr.EASE(half_life=0.5).fit(generate_sequences())

    def get_distance(events, item):
        return abs(model.fold_in(events).recommend(UNKNOWN, 1).items[0] - item)

    assert get_distance(fr.Interactions([UNKNOWN] * 2, [50, 150], times=[2, 1]), 50) < 9
    assert get_distance(fr.Interactions([UNKNOWN] * 2, [50, 150], times=[1, 2]), 150) < 9
    model = model.fold_in(fr.Interactions([UNKNOWN], [50], times=[10**9]))
    assert get_distance(fr.Interactions([UNKNOWN], [150]), 150) < 9


def test_a_rating_model_refuses_interactions():
    events = generate_communities()
    fitted = fr.Recommender().fit(get_training_ratings())
    for call in (
        fr.Baseline().fit,
        fr.Baseline().fit(get_training_ratings()).fold_in,
        fitted.fold_in,
    ):
        with pytest.raises(fr.InputError, match="Recommender"):
            call(events)
    with pytest.raises(TypeError, match="must predict ratings"):
        fr.Ensemble([fr.EASE()]).fit(get_training_ratings())
    with pytest.raises(ValueError, match="half_life needs rows with times"):
        fr.EASE(half_life=3).fit(events)


def test_past_the_memory_limit_ease_is_refused_and_left_out(monkeypatch):
    events = generate_communities(3000, 3000, 9000)
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 40e6)
    with pytest.raises(MemoryError, match="RP3Beta or ImplicitALS"):
        fr.EASE().fit(events)
    assert "EASE" not in repr(fr.Recommender().fit(events).selection_)


def test_the_recommender_predicts_as_the_bayesian_model():
    ratings = get_training_ratings()
    model, bayesian = fr.Recommender().fit(ratings), fr.BayesianFactorization().fit(ratings)
    pairs = np.append(ratings.users, UNKNOWN), np.append(ratings.items, 7)
    assert np.array_equal(model.predict(*pairs, 10**9), bayesian.predict(*pairs, 10**9))
    assert np.array_equal(model.predict_interval(*pairs), bayesian.predict_interval(*pairs))
    with pytest.raises(ValueError, match="fitted on Ratings"):
        fr.Recommender().fit(generate_communities()).predict_interval(1, 1)


def test_the_probability_of_liking_improves_lists_of_ratings():
    train, test = fr.generate_ratings(400, 150, 16_000).split(0.2)
    events = fr.Interactions(train.users, train.items)
    liked, chosen = (fr.evaluate(fr.Recommender().fit(rows), test).ndcg for rows in (train, events))
    assert liked > 1.03 * chosen


def test_the_recommender_chooses_recency_where_it_helps():
    train, test = generate_sequences().split(1, by="last")
    ndcg = {
        h: fr.evaluate(fr.Recommender(holdout=h).fit(train), test).ndcg
        for h in ("random", "mixed", "latest")
    }
    assert ndcg["latest"] > 1.3 * ndcg["random"] and ndcg["mixed"] > 1.15 * ndcg["random"]


def test_the_recommender_shows_its_choice_and_explains_by_history():
    events = generate_communities()
    model = fr.Recommender().fit(events)
    assert sum(weight for weight, _ in model.selection_.members) == pytest.approx(1)
    assert model.selection_.ndcg > 2 * model.selection_.popularity_ndcg
    assert repr(model.selection_.members[0][1]) in repr(model.selection_)
    explanation = model.explain(5, model.recommend(5).items[0])
    history = {f"item {item}" for item in events.items[events.users == 5]}
    assert explanation.terms.keys() - {"popularity"} <= history
    assert int(next(iter(explanation.terms)).split()[1]) % 6 == 5


@pytest.mark.parametrize(("n_users", "n_events"), [(8, 60), (30, 200), (300, 2000)])
def test_the_recommender_matches_popularity_on_data_without_structure(n_users, n_events):
    ndcgs = []
    for rng in map(np.random.default_rng, range(8)):
        ids = rng.permutation(999)  # else Popularity's ties would follow the true order
        train, test = (
            fr.Interactions(rng.integers(n_users, size=n), ids[rng.geometric(0.08, n)])
            for n in (n_events, 3 * n_events)
        )
        ndcgs.append(
            [fr.evaluate(m.fit(train), test).ndcg for m in (fr.Recommender(), fr.Popularity())]
        )
    ours, popular = np.mean(ndcgs, axis=0)
    assert ours > 0.97 * popular


def test_the_recommender_personalizes_a_toy_example():
    users, items = [1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6, 6, 7, 7], "ababcabcxyzxyzxyzxy"
    model = fr.Recommender().fit(fr.Interactions(users, list(items)))
    assert [ranked[0] for ranked in model.recommend([1, 7]).items] == ["c", "z"]


def test_users_with_one_event_each_get_popular_items():
    events = fr.Interactions(range(500), np.random.default_rng(0).geometric(0.2, 500))
    ours, popular = (
        m.fit(events).recommend(0, 3).items.tolist() for m in (fr.Recommender(), fr.Popularity())
    )
    assert ours == popular


def test_the_recommender_keeps_its_choice_until_the_rows_grow_by_half():
    train, test = generate_communities().split(0.2)
    model = fr.Recommender().fit(train[:100])
    updated = model.update(train[100:150])
    assert updated.selection_ is model.selection_
    updated, refit = updated.update(train[150:]), fr.Recommender().fit(train)
    assert updated.selection_.n_rows == len(train)
    assert fr.evaluate(updated, test).ndcg > 0.95 * fr.evaluate(refit, test).ndcg


def test_refits_on_little_data_choose_the_same_recency():
    events = generate_communities()
    times = np.random.default_rng(0).permutation(len(events))
    events = fr.Interactions(events.users, events.items, times=times)
    for seed in range(3):
        members = fr.Recommender(random_state=seed).fit(events).selection_.members
        others = (model for _, model in members if not isinstance(model, ItemTransitions))
        assert not any(getattr(model, "half_life", None) for model in others)
