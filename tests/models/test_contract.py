"""The contract of every model's fit and predict."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.base
from models.catalog import (
    MODELS,
    RATING_MODELS,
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
from fastrec.models import Model, NotFittedError
from fastrec.parallel import threads
from fastrec.utils import progress

pytestmark = pytest.mark.filterwarnings("error")
PAIRS = build_all_pairs(*generate_stars()[:2])
# Parameters whose errors name what the value refers to.
ERROR_SUBJECTS = dict.fromkeys(["column", "bucket_by"], "item attribute")
ERROR_SUBJECTS |= {"group_by": "user attribute", "offsets": "item attribute"}
MODELS_WITH_ATTRIBUTES = {"baseline-grouped", "outside-score", "item-knn-on-demand", "sgd-terms"}


def test_the_catalog_has_every_model():
    exported = [getattr(fr, name) for name in fr.__all__]
    model_classes = {cls for cls in exported if isinstance(cls, type) and issubclass(cls, Model)}
    assert model_classes == {type(model) for model in MODELS.values()}


@rating_models_only
def test_predictions_are_clipped_float32_in_input_order(model):
    predictions = model.predict(*PAIRS)
    assert predictions.dtype == np.float32
    assert ((predictions >= 1) & (predictions <= 5)).all()
    order = np.random.default_rng(0).permutation(len(predictions))
    assert np.array_equal(model.predict(PAIRS[0][order], PAIRS[1][order]), predictions[order])
    for index in *order[:8], -1:
        single = model.predict(int(PAIRS[0][index]), PAIRS[1][index])
        assert type(single) is float
        assert single == pytest.approx(predictions[index], abs=1e-5)


@rating_models_only
def test_rmse_is_below_that_of_the_mean(name, unfitted):
    train, test = build_ratings(*generate_stars(200, 40, 4000)).split(0.25)
    gain = test.values.std() / compute_rmse(unfitted.fit(train), test)
    assert gain < 1 if name == "outside-score" else gain > 1.03  # those scores are noise


def test_queries_in_any_container(model):
    users, items = (side[:6] for side in generate_stars()[:2])
    expected = model.predict(users, items)
    for convert in list, tuple, np.int16, np.float64, lambda ids: pd.Series(ids, range(9, 3, -1)):
        assert np.array_equal(model.predict(convert(users), convert(items)), expected)
    assert np.array_equal(model.predict(users[0], items), model.predict([users[0]] * 6, items))
    assert np.array_equal(model.predict(users, items[0]), model.predict(users, [items[0]] * 6))


def test_empty_queries(model):
    for query in ([], []), (101, []), ([], 7), ([], [], []):
        assert model.predict(*query).shape == (0,)
    assert model.recommend([]).items == model.similar_items([]).items == []
    assert len(model.recommend([]).to_frame()) == 0


def test_invalid_queries_name_the_cause(model):
    with pytest.raises(ValueError, match="differ in length"):
        model.predict([101, 103], [7])
    with pytest.raises(ValueError, match="differ in length"):
        model.predict([101, 103], [7, 12], [0])
    with pytest.raises(ValueError, match="missing"):
        model.predict([101, None], [7, 12])
    for call in (
        lambda: model.predict("101", 7),
        lambda: model.predict([101], ["7"]),
        lambda: model.recommend("101"),
        lambda: model.recommend(101, deny=["7"]),
        lambda: model.similar_items("7"),
        lambda: model.explain(101, "7"),
        lambda: model.fold_in(fr.Ratings(["new"], [7], [3])),
        lambda: model.fold_in(fr.Ratings([1], ["7"], [3])),
    ):
        with pytest.raises(TypeError, match=r"integers.*strings"):
            call()


@rating_models_only
def test_unknown_ids_fall_back_and_are_counted(model):
    unknown_ids = [-1, 0, 90, 2**40, -(2**63)]
    assert len(set(model.predict(unknown_ids, 7))) == len(set(model.predict(101, unknown_ids))) == 1
    assert model.predict(UNKNOWN, UNKNOWN) == pytest.approx(generate_stars()[2].mean(), abs=0.5)
    result = fr.evaluate(model, fr.Ratings([101, 101, UNKNOWN], [7, UNKNOWN, 7], [1, 2, 3]))
    assert result.n_unknown == 2 and np.isfinite(result.rmse)


def test_string_ids_give_the_same_model(model, unfitted):
    label = "{:07} é=".format
    unfitted.fit(build_ratings(*generate_stars(), map_user=label, map_item=label))
    texts = [[*map(label, side)] for side in PAIRS]
    assert np.array_equal(unfitted.predict(*texts), model.predict(*PAIRS))
    assert unfitted.recommend(label(101)).items.tolist() == [
        *map(label, model.recommend(101).items)
    ]
    with pytest.raises(TypeError, match=r"strings.*integers"):
        unfitted.predict(101, 7)


@rating_models_only
def test_permuted_ids_and_rows_are_as_accurate(model, unfitted):
    reversed_columns = [column[::-1] for column in generate_stars()]
    assert collect_answers(unfitted.fit(build_ratings(*reversed_columns))) == collect_answers(model)
    renamed = build_ratings(
        *generate_stars(), map_user=lambda u: u * 37 % 1009, map_item=lambda i: -i * 10**12
    )
    assert compute_rmse(unfitted.fit(renamed), renamed) == pytest.approx(
        compute_rmse(model, get_training_ratings()), rel=0.06
    )


@pytest.mark.parametrize(("low", "step"), [(0.5, 0.5), (0, 2.5), (-10, 5), (100, 100), (0, 2**-12)])
@rating_models_only
def test_any_scale(name, model, unfitted, low, step):
    users, items, values = generate_stars()
    scaled = build_ratings(users, items, low + (values - 1) * step)
    assert unfitted.fit(scaled).rating_scale_ == (low, low + 4 * step)
    assert compute_rmse(unfitted, scaled) / step == pytest.approx(
        compute_rmse(model, get_training_ratings()), rel=0.02
    )


def test_an_explicit_rating_scale_is_used(unfitted):
    assert unfitted.fit(build_ratings(*generate_stars(), rating_scale=(0, 10))).rating_scale_ == (
        0,
        10,
    )


@pytest.mark.parametrize("value", [0, 3.3, -2])
@pytest.mark.parametrize("n_ratings", [1, 2, 600])
@rating_models_only
def test_one_rating_or_constant_ratings(unfitted, value, n_ratings):
    users, items = (side[:n_ratings] for side in generate_stars()[:2])
    unfitted.fit(build_ratings(users, items, [value] * n_ratings))
    assert (unfitted.predict(*PAIRS) == np.float32(value)).all()
    assert unfitted.explain(users[0], items[0]).score == pytest.approx(value, abs=0.6)
    assert len(unfitted.recommend(UNKNOWN).items) >= min(n_ratings, 10)
    assert np.isfinite(unfitted.similar_items(items[0]).scores).all()
    folded = unfitted.fold_in(fr.Ratings([1], items[:1], [value]))
    assert np.isfinite(folded.explain(1, items[-1]).total)


@pytest.mark.parametrize("sides", [([1] * 4, range(4)), (range(4), [1] * 4), (range(4), range(4))])
def test_one_user_one_item_or_no_overlap(unfitted, sides):
    unfitted.fit(build_ratings(*sides, [1, 2, 4, 5]))
    assert np.isfinite(collect_answers(unfitted)[0]).all()


def test_a_stored_zero_is_a_rating(unfitted):
    users, items, values = generate_stars()
    unfitted.fit(build_ratings(users, items, values - 4))
    user = users[values == 4][0]
    assert unfitted.rating_counts(user, 7)[0] == np.count_nonzero(users == user)
    assert not set(unfitted.recommend(user, 99).items) & set(items[users == user])


def test_a_repeated_pair_keeps_its_latest(model, unfitted):
    users, items, values = (np.r_[column[:200], column] for column in generate_stars())
    values[:200] = 1
    with pytest.warns(UserWarning, match="200 earlier ratings"):
        unfitted.fit(build_ratings(users, items, values))
    assert collect_answers(unfitted) == collect_answers(model)


@pytest.mark.parametrize("name", sorted(RATING_MODELS.keys() - MODELS_WITH_ATTRIBUTES))
def test_frames_and_every_sparse_form_agree_and_stay_unchanged(unfitted):
    users, items, values = generate_stars()[0], generate_stars()[1], generate_stars()[2] - 3
    expected = unfitted.fit(fr.Ratings(users, items, values)).predict(*PAIRS)
    coo = scipy.sparse.coo_array((values.astype(int), (users, items)))
    order = np.argsort(users, kind="stable")
    components = values[order], items[order], np.r_[0, np.bincount(users).cumsum()]
    unsorted = scipy.sparse.csr_array(components)
    arrays = unsorted.data, unsorted.indices, unsorted.indptr
    before = [array.tobytes() for array in arrays]
    for array in arrays:
        array.flags.writeable = False
    frame = pd.DataFrame({"rating": values, "user": users, "item": items})
    for source in frame, coo, scipy.sparse.csc_matrix(coo), unsorted:
        assert np.array_equal(unfitted.fit(source).predict(*PAIRS), expected)
    assert [array.tobytes() for array in arrays] == before


def test_the_ratings_stay_unchanged(unfitted):
    ratings = build_ratings(*generate_stars())
    before = pickle.dumps([ratings.matrix, ratings.matrix_times])
    collect_answers(unfitted.fit(ratings).fold_in(ratings))
    assert pickle.dumps([ratings.matrix, ratings.matrix_times]) == before


def test_results_are_identical_for_any_thread_count(model, unfitted, monkeypatch):
    monkeypatch.setattr(threads, "_STEPS_PER_THREAD", 1)
    monkeypatch.setattr(progress, "CHUNK_STEPS", 2e4)
    new_ratings = fr.Ratings([1, 1, 101, 2], [7, 12, 7, 17], [5, 1, 2, 3])
    for n_threads in 1, 2, 7:
        unfitted.set_params(n_threads=n_threads).fit(get_training_ratings())
        assert collect_answers(unfitted) == collect_answers(model)
        assert collect_answers(unfitted.fold_in(new_ratings), [1, 101]) == collect_answers(
            model.fold_in(new_ratings), [1, 101]
        )


def replace_random_states(model, random_state):
    """Return a clone in which the model and all of its members share `random_state`."""
    params = {"random_state": random_state} if "random_state" in model.get_params() else {}
    if isinstance(model, fr.Ensemble):
        params["members"] = [replace_random_states(m, random_state) for m in model.members]
    return model.clone(**params)


@pytest.mark.parametrize("name", [name for name in MODELS if hasattr(MODELS[name], "random_state")])
@pytest.mark.parametrize("build_rng", [np.random.default_rng, np.random.RandomState])
def test_random_state_accepts_a_generator_and_saves_its_seed(unfitted, build_rng, tmp_path):
    rng, ratings = build_rng(5), get_training_ratings()
    model = replace_random_states(unfitted, rng).fit(ratings)
    expected = collect_answers(model)
    assert model.random_state is rng
    assert collect_answers(replace_random_states(unfitted, build_rng(5)).fit(ratings)) == expected

    model.save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    assert type(loaded.random_state) is int
    assert collect_answers(loaded) == expected
    assert collect_answers(loaded.fit(ratings)) == expected

    model.fit(ratings).save(tmp_path / "model")
    assert fr.load(tmp_path / "model").random_state != loaded.random_state


def test_clone_has_the_parameters_and_no_fit(model, tmp_path):
    clone = sklearn.base.clone(model)
    assert repr(clone) == repr(model) and clone.get_params().keys() == model.get_params().keys()
    assert not hasattr(clone, "item_ids_")
    for call in (
        lambda: clone.predict(101, 7),
        lambda: clone.recommend(101),
        lambda: clone.similar_items(7),
        lambda: clone.explain(101, 7),
        lambda: clone.fold_in(get_training_ratings()),
        lambda: clone.save(tmp_path / "model"),
    ):
        with pytest.raises(NotFittedError, match="not fitted"):
            call()
    assert clone.fit(get_training_ratings()) is clone
    assert collect_answers(clone) == collect_answers(model)


def test_pickle_works_also_from_read_only_memory(model):
    new_ratings = fr.Ratings([1, 1], [7, 12], [5, 1])
    expected, buffers = (
        (collect_answers(model), collect_answers(model.fold_in(new_ratings), [1])),
        [],
    )
    pickled = pickle.dumps(model, 5, buffer_callback=buffers.append)
    copy = pickle.loads(pickled, buffers=[buffer.raw().tobytes() for buffer in buffers])
    assert (collect_answers(copy), collect_answers(copy.fold_in(new_ratings), [1])) == expected


def test_a_misspelled_parameter_gets_a_suggestion(unfitted):
    for configure in type(unfitted), unfitted.set_params:
        with pytest.raises(TypeError, match="Did you mean 'n_threads'"):
            configure(n_thread=1)


@pytest.mark.parametrize("class_name", sorted({type(model).__name__ for model in MODELS.values()}))
@pytest.mark.parametrize("invalid_value", ["nonsense", -3, float("nan")])
def test_every_parameter_rejects_an_invalid_value(class_name, invalid_value):
    *_, model = (
        model for name, model in sorted(MODELS.items()) if type(model).__name__ == class_name
    )
    if class_name == "SGDFactorization":
        model = model.clone(early_stopping=True, rate_schedule="step")
    elif class_name == "Ensemble":
        model = MODELS["ensemble"]
    accepted = []
    for parameter in model.get_params(deep=False):
        try:
            model.clone(**{parameter: invalid_value}).fit(get_training_ratings())
        except fr.InputError as error:
            assert ERROR_SUBJECTS.get(parameter, parameter) in str(error), parameter
            continue
        accepted.append(parameter)
    assert not accepted
