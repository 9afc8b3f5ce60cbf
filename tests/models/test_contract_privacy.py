"""What a model file may hold, and who may read it."""

import os
import stat

import numpy as np
import pytest
from models.catalog import UNKNOWN, build_all_pairs, generate_stars, get_fitted_model

import fastrec as fr
from fastrec.io import archive

USERS, ITEMS, VALUES = generate_stars()
NEW_RATINGS = fr.Ratings([1, 1], [7, 12], [5, 1])
WITHOUT_HISTORY = {"baseline", "baseline-grouped", "item-mean", "outside-score", "sgd", "sgd-terms"}
WITHOUT_HISTORY |= {"bayesian", "ensemble-evolution", "popularity", "als"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastrec"


@pytest.mark.parametrize(
    "model",
    [
        fr.BayesianFactorization(n_sweeps=4),
        fr.Baseline(group_by="plan"),
        fr.ItemKNN(group_by="phone"),
        fr.Ensemble([fr.Baseline(group_by="email"), fr.BayesianFactorization(n_sweeps=4)]),
    ],
    ids=repr,
)
def test_a_file_holds_no_raw_attribute_and_no_rare_label(model, path):
    ids = np.unique(USERS)
    phones = 5_550_000_000.0 + 1237 * ids
    plans = ["plan-of-four"] * 4 + ["plan-of-five"] * 5 + ["plan-of-many"] * (len(ids) - 9)
    table = {"id": ids, "email": [f"{i}@example.org" for i in ids], "phone": phones, "plan": plans}
    model.fit(fr.Ratings(USERS, ITEMS, VALUES).with_attributes(users=table))
    new_user = {
        "id": [1],
        "email": ["new@example.org"],
        "phone": phones[:1],
        "plan": ["plan-of-one"],
    }
    model.fold_in(NEW_RATINGS.with_attributes(users=new_user)).save(path)
    content = path.read_bytes()
    assert not any(text in content for text in (b"example.org", b"plan-of-four", b"plan-of-one"))
    assert not any(phone.tobytes() in content for phone in phones)
    assert (b"plan-of-five" in content) == (not isinstance(model, fr.ItemKNN))


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_file_with_ratings_is_private_and_an_existing_mode_is_kept(path):
    def save_and_get_mode(**options):
        get_fitted_model("sgd").save(path, **options)
        return stat.S_IMODE(path.stat().st_mode)

    umask = os.umask(0o022)
    try:
        assert save_and_get_mode() == 0o600
        path.chmod(0o640)
        assert save_and_get_mode() == 0o640
        path.unlink()
        assert save_and_get_mode(include_history=False) == 0o644
    finally:
        os.umask(umask)


def test_a_file_without_history_predicts_the_same(name, model, path):
    model = model.fold_in(NEW_RATINGS)
    if name not in WITHOUT_HISTORY:
        with pytest.raises(fr.InputError, match="cannot be saved with include_history=False"):
            model.save(path, include_history=False)
        assert not path.exists()
        return
    model.save(path, include_history=False)
    assert '"csr"' not in str(archive.read_archive(path)[1]).replace("'", '"')
    loaded, pairs = fr.load(path), build_all_pairs([1, *USERS], ITEMS)
    assert model.has_history_ and not loaded.has_history_
    assert np.array_equal(loaded.predict(*pairs, 10**9), model.predict(*pairs, 10**9))
    assert np.array_equal(loaded.rating_counts(*pairs), model.rating_counts(*pairs))
    new_user = fr.Ratings([2, 3], [7, 12], [5, 1])
    for get_list in (
        lambda model: model.recommend(101, exclude_rated=False),
        lambda model: model.recommend(UNKNOWN),
        lambda model: model.fold_in(new_user).recommend(2),
    ):
        assert get_list(loaded).items.tolist() == get_list(model).items.tolist()


@pytest.mark.parametrize("user", [1, 101])
def test_a_call_that_needs_the_omitted_history_raises(path, user):
    get_fitted_model("baseline").fold_in(NEW_RATINGS).save(path, include_history=False)
    model = fr.load(path)
    with pytest.raises(fr.InputError, match=r"include_history=False.*exclude_rated=False"):
        model.recommend(user)
    with pytest.raises(fr.InputError, match=r"include_history=False.*fold in"):
        model.fold_in(fr.Ratings([user], [17], [3]))
    with pytest.raises(fr.InputError, match=r"include_history=False.*similar_items"):
        model.similar_items(7)
