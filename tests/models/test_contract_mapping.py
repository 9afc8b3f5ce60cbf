"""Every model, loaded with `mmap=True`."""

import gc
import pickle
import sys

import pytest
from models.catalog import build_ratings, collect_answers, get_fitted_model

import fastrec as fr

NEW_RATINGS = build_ratings([1, 1, 101, 103], [7, 12, 17, 9000], [5, 1, 2, 4])


def call_every_method(model):
    user, items = model.user_ids_[0], model.item_ids_[:9]
    lists = [
        model.recommend([user], allow={user: items}, deny={user: items[:2]}),
        model.recommend_from_history(items),
        model.similar_users(user),
    ]
    derived = [
        model.fold_in(NEW_RATINGS[:3]),
        model.update(NEW_RATINGS),
        model.remove_users(user),
        model.adjusted(),
        pickle.loads(pickle.dumps(model)),
        model,  # last, to show that no other call wrote to its arrays
    ]
    answers = [column.tolist() for ranked in lists for column in ranked.columns().values()]
    if hasattr(model, "predict_interval"):
        answers += [bound.tolist() for bound in model.predict_interval([user] * 9, items)]
    return answers + [collect_answers(other) for other in derived]


def test_a_mapped_model_gives_identical_results(model, tmp_path):
    model.save(path := tmp_path / "model")
    content = path.read_bytes()
    assert call_every_method(fr.load(path, mmap=True)) == call_every_method(fr.load(path))
    assert path.read_bytes() == content


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be replaced")
def test_a_mapped_model_survives_the_replacement_of_its_file(model, tmp_path):
    model.save(path := tmp_path / "model")
    mapped = fr.load(path, mmap=True)
    mapped.save(path)
    assert collect_answers(fr.load(path)) == collect_answers(model)
    get_fitted_model("item-mean").save(path)
    gc.collect()
    assert collect_answers(mapped) == collect_answers(model)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
def test_the_mapping_is_released_with_the_model(tmp_path):
    def is_mapped():
        gc.collect()
        with open("/proc/self/maps") as file:
            return str(path) in file.read()

    get_fitted_model("sgd").save(path := tmp_path / "model")
    mapped = fr.load(path, mmap=True)
    assert is_mapped()
    del mapped
    assert not is_mapped()


def test_mmap_must_be_a_boolean():
    with pytest.raises(TypeError, match="mmap must be True or False, not 'r'"):
        fr.load("model", mmap="r")
