"""The contract of every model's per-user filters, visitor lists and similar users."""

import numpy as np
import pytest
from models.catalog import UNKNOWN, build_ratings, generate_stars

import fastrec as fr

pytestmark = pytest.mark.filterwarnings("error")
USERS, ITEMS, VALUES = generate_stars()


def assert_same_list(items, scores, expected):
    assert items.tolist() == expected.items.tolist()
    assert scores == pytest.approx(expected.scores, abs=1e-4)


@pytest.mark.parametrize("n", [3, 99])
def test_a_mapping_filters_each_user_as_a_collection_does(model, n):
    model, rng = model.fold_in(fr.Ratings([1, 1], [7, 12], [5, 1])), np.random.default_rng(0)
    users, items = [101, 1, UNKNOWN, 103, 105, 101], model.item_ids_
    allow = {101: rng.choice(items, 30), 1: {*items[:9].tolist(), UNKNOWN}, UNKNOWN: 7, 105: []}
    deny = {101: rng.choice(items, 9), 103: items[::2].tolist(), 1: 17, 999: [7]}
    for filters in (
        {"allow": allow},
        {"deny": deny},
        {"allow": allow, "deny": deny},
        {"allow": allow, "deny": items[:5]},
        {"allow": items[::3], "deny": deny},
    ):
        lists = model.recommend(users, n, **filters)
        for user, listed, scores in zip(users, lists.items, lists.scores, strict=True):
            own = {k: v.get(user) if isinstance(v, dict) else v for k, v in filters.items()}
            assert_same_list(listed, scores, model.recommend(user, n, **own))


def test_similar_items_are_filtered(model):
    full, chosen = model.similar_items(7, 99).items.tolist(), set(model.item_ids_[::2].tolist())
    for allow, deny in (chosen, None), ({7: chosen}, None), (None, chosen), (None, {7: chosen}):
        expected = [item for item in full if (item in chosen) == (deny is None)]
        assert model.similar_items(7, 3, allow=allow, deny=deny).items.tolist() == expected[:3]


@pytest.mark.parametrize("name", ["baseline"])
@pytest.mark.parametrize("option", ["allow", "deny"])
@pytest.mark.parametrize("mapping", [{"101": [7]}, {101: ["7"]}, {101: [7.5]}])
def test_a_mapping_with_ids_of_another_type_raises(model, option, mapping):
    with pytest.raises(fr.InputError, match=r"ids?\b"):
        model.recommend(101, **{option: mapping})


def test_a_visitor_gets_the_list_of_a_folded_in_user(model):
    items, values = [22, 7, 12], [5, 1, 4]
    folded = model.fold_in(fr.Ratings([1] * 3, items, values, times=10**9 + np.arange(3)))
    for options in {}, {"n": 99, "deny": 17}, {"allow": [7, 17, 27]}:
        listed = model.recommend_from_history(items, values, **options)
        assert_same_list(listed.items, listed.scores, folded.recommend(1, **options))


def test_a_visitor_with_no_known_item_gets_the_unknown_users_list(model):
    with pytest.warns(UserWarning, match="Skipped 1 of 1"):
        listed = model.recommend_from_history([UNKNOWN])
    assert_same_list(listed.items, listed.scores, model.recommend(UNKNOWN))
    assert model.recommend_from_history([]).items.tolist() == listed.items.tolist()


@pytest.mark.parametrize("name", ["sgd"])
@pytest.mark.parametrize(
    "options",
    [{"values": [5]}, {"values": [5, np.nan]}, {"values": [5, 99]}, {"deny": {1: [7]}}, {"n": -1}],
)
def test_a_visitors_history_is_checked(model, options):
    with pytest.raises(fr.InputError):
        model.recommend_from_history([7, 12], **options)


def test_similar_users_find_a_duplicate_user(model):
    user = np.flatnonzero(np.bincount(USERS) == 20)[0]
    rows = user == USERS
    model = model.fold_in(build_ratings([1] * rows.sum(), ITEMS[rows], VALUES[rows]))
    similar = model.similar_users([user, 1, UNKNOWN], 5)
    assert [items[:1].tolist() for items in similar.items] == [[1], [user], []]
    assert (np.diff(similar.scores[0]) <= 0).all() and (similar.scores[0] > 0).all()
