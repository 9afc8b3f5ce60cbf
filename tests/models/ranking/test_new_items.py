"""`Recommender` lists items that have attributes and no history."""

import numpy as np
import pytest

import fastrec as fr

GENRES = np.array(["comedy", "drama", "horror"])
N_OLD_ITEMS, NEW_ITEMS = 60, [60, 61, 62]


def build_attributes(items):
    return {"id": items, "genre": GENRES[np.asarray(items) % 3]}


@pytest.fixture(scope="module", params=["fit", "update", "load"])
def model(request, tmp_path_factory):
    """User u and item i have the genre u % 3 and i % 3, and users mostly keep to theirs."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(300), 8)
    genres = np.where(rng.random(len(users)) < 0.9, users % 3, rng.integers(0, 3, len(users)))
    events = fr.Interactions(users, 3 * rng.integers(0, N_OLD_ITEMS // 3, len(users)) + genres)
    if request.param == "update":
        old = fr.Recommender().fit(events.with_attributes(items=build_attributes(range(60))))
        return old.update(events[:1].with_attributes(items=build_attributes(NEW_ITEMS)))
    model = fr.Recommender().fit(events.with_attributes(items=build_attributes(range(63))))
    if request.param == "fit":
        return model
    model.save(path := tmp_path_factory.mktemp("new") / "model.fastrec")
    return fr.load(path)


def test_the_new_item_of_a_users_genre_is_listed_first(model):
    lists = model.recommend(np.arange(300), 63)
    first = np.array([items[items >= N_OLD_ITEMS][0] for items in lists.items])
    assert np.mean(first % 3 == np.arange(300) % 3) > 0.95
    assert model.recommend_from_history([1, 4, 7], allow=NEW_ITEMS).items[0] == 61


def test_a_new_item_has_similar_items_of_its_genre(model):
    similar = model.similar_items(61).items
    assert len(similar) == 10 and (similar % 3 == 1).all()


def test_a_new_item_is_explained_by_its_attributes(model):
    explanation = model.explain(1, 61)
    assert explanation.terms["attribute 'genre'"] > 0
    assert explanation.total == pytest.approx(explanation.score, abs=1e-5)


def test_a_history_of_only_new_items_gets_items_of_their_genre(model):
    assert (model.recommend_from_history([61]).items % 3 == 1).all()
    explanation = model.fold_in(fr.Interactions([999], [61])).explain(999, 4)
    assert explanation.terms["item 61"] > 0
    assert explanation.total == pytest.approx(explanation.score, abs=1e-5)


def test_a_new_item_is_similar_to_established_ones_if_it_is_allowed(model):
    assert model.similar_items(1, allow=NEW_ITEMS).items.tolist() == [61]
    assert 61 not in model.similar_items(1, 99).items


def test_attributes_still_count_after_an_items_first_row(model):
    updated, users = model.update(fr.Interactions([999], [61])), np.arange(1, 300, 3)
    assert updated.predict(users, 61).mean() > 0.8 * model.predict(users, 61).mean()
    assert (updated.similar_items(61).items % 3 == 1).all()


def test_new_items_need_no_rows_and_need_a_known_attribute(model):
    updated = model.update(item_attributes=build_attributes([64]))
    assert (updated.similar_items(64).items % 3 == 1).all()
    with pytest.raises(fr.InputError, match=r"'genres'.*'genre'"):
        model.update(item_attributes={"id": [64], "genres": ["drama"]})


def test_an_update_adds_a_label_that_the_fit_lacked():
    ratings = fr.generate_ratings(100, 40, 1500)
    genres = {"item": ratings.item_ids.ids, "genre": np.resize(["a", "b"], ratings.n_items)}
    model = fr.Recommender().fit(ratings.with_attributes(items=genres))
    updated = model.update(item_attributes={"item": [997, 998, 999], "genre": ["c", "c", "a"]})
    assert updated.similar_items(997, min_ratings=0).items.tolist() == [998]
    assert set(updated.similar_items(999, 5).items) <= set(genres["item"][::2])
