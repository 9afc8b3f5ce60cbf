"""Conversion of trainsets and testsets, and construction of `Prediction`s."""

import collections
import copy
import gc
import sys
import threading
import weakref

import numpy as np
import pytest
from surprise_pairs import (
    ALGORITHMS,
    KNNS,
    assert_predictions_close,
    build_trainset,
    drop_in,
    fit_both,
    surprise,
)

from fastrec import InputError


@pytest.mark.parametrize("n_others", [0, 4000, 20_000])
def test_similar_ids_stay_distinct(n_others):
    texts = ["", "\0", "\0\0", "1", "01", "1\0", "é", "e", "ü", "名", "1234567", "12345678", "a"]
    edges = [2**30 - 1, 2**30, 2**62, 2**63 - 1, 2**63, 2**70]
    numbers = [0, 1, 49, 97, -1, -2, *edges, 1.5, (1, 2), None]
    ids = texts + numbers + list(range(100, 100 + n_others))
    rows = [(key, key, 1.0 + index % 997 / 250) for index, key in enumerate(ids)]
    testset = [*rows, *rows[::-1], (True, 1.0, 3.0), (np.int64(49), np.str_("1"), 3.0)]
    candidate, reference = fit_both("BaselineOnly", build_trainset(rows), bsl_options={"reg_i": 0})
    assert_predictions_close(candidate.test(testset), reference.test(testset))


def move_first_to_end(lists):
    ordered = collections.OrderedDict(lists)
    ordered.move_to_end(0)
    return ordered


EQUIVALENT_LAYOUTS = [
    lambda lists: {row: [(i, int(r)) for i, r in pairs] for row, pairs in lists.items()},
    lambda lists: {row: [[np.int32(i), r] for i, r in pairs] for row, pairs in lists.items()},
    lambda lists: {row: tuple(pairs) for row, pairs in lists.items()},
    lambda lists: dict(reversed(lists.items())),
    lambda lists: dict(sorted(lists.items(), key=lambda row: len(row[1]))),
    lambda lists: {np.int64(row): pairs for row, pairs in lists.items()},
    move_first_to_end,
]


@pytest.mark.parametrize("transform", EQUIVALENT_LAYOUTS)
def test_als_on_a_trainset_built_by_hand(split, transform):
    trainset = copy.copy(split[0])
    trainset.ur, trainset.ir = transform(trainset.ur), transform(trainset.ir)
    candidate, reference = fit_both("BaselineOnly", trainset)
    assert_predictions_close(candidate.test(split[1]), reference.test(split[1]))


@pytest.mark.parametrize(
    "transform",
    [
        *EQUIVALENT_LAYOUTS,
        lambda lists: {**lists, 3: lists[3][:-1]},
        lambda lists: {**lists, 3: lists[3] + lists[3]},
        lambda lists: {**lists, 0: [], 1: [], len(lists) - 1: [], "UKN__x": []},
    ],
)
def test_sgd_on_a_trainset_built_by_hand(split, transform):
    trainset = copy.copy(split[0])
    trainset.ur, trainset._global_mean = transform(trainset.ur), None
    candidate, reference = fit_both("BaselineOnly", trainset, bsl_options={"method": "sgd"})
    assert_predictions_close(candidate.test(split[1]), reference.test(split[1]))
    candidate, reference = fit_both("SVD", trainset, lr_all=0.03, n_epochs=3, random_state=0)
    raters = [user for user in trainset.all_users() if trainset.ur[user]]
    np.testing.assert_allclose(candidate.pu[raters], reference.pu[raters], atol=1e-4)


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize(
    "attribute",
    ["n_ratings", "_global_mean", "rating_scale", "_raw2inner_id_items", "_raw2inner_id_users"],
)
def test_a_trainset_with_attributes_set_by_hand(split, name, attribute):
    trainset = copy.deepcopy(split[0])
    values = {
        "n_ratings": None,
        "_global_mean": 2.0,
        "rating_scale": (5, 1),
        "_raw2inner_id_items": collections.OrderedDict(trainset._raw2inner_id_items),
        "_raw2inner_id_users": trainset._raw2inner_id_users | {"new": trainset.n_users},
    }
    setattr(trainset, attribute, values[attribute])
    options = {"lr_all": 0.03, "n_epochs": 3, "random_state": 0} if name == "SVD" else {}
    options |= {"random_state": 0} if name in ("SVDpp", "NMF", "CoClustering") else {}
    candidate, reference = fit_both(name, trainset, **options)
    assert_predictions_close(candidate.test(split[1]), reference.test(split[1]))


@pytest.mark.parametrize("name", ["KNNBasic", "KNNWithMeans", "KNNWithZScore"])
def test_a_user_with_an_id_but_no_ratings_is_unknown(split, name):
    trainset = copy.deepcopy(split[0])
    trainset._raw2inner_id_users["new"] = trainset.n_users
    trainset.n_users += 1
    candidate, reference = fit_both(name, trainset)
    assert_predictions_close(candidate.test(split[1]), reference.test(split[1]))


def test_edits_after_the_fit_are_bounds_checked(split):
    algorithm = drop_in.SVD().fit(copy.deepcopy(split[0]))
    algorithm.qi = algorithm.qi[:5]
    with pytest.raises(ValueError, match="pu and qi must have shapes"):
        algorithm.test(split[1])
    algorithm.trainset._raw2inner_id_users[split[1][0][0]] = 10**6
    for testset in split[1], split[1][:1]:
        with pytest.raises(IndexError, match="inner id 1000000"):
            algorithm.test(testset)


def test_a_generator_may_reuse_its_row(split):
    def generate_rows():
        row = []
        for row[:] in split[1]:
            yield row

    algorithm = drop_in.BaselineOnly().fit(split[0])
    assert algorithm.test(generate_rows()) == algorithm.test(split[1])


@pytest.mark.parametrize("item", [-1, 60, 2**70])
def test_an_inner_id_out_of_range_is_rejected(split, item):
    trainset = copy.deepcopy(split[0])
    trainset.ur[3].append((item, 1.0))
    with pytest.raises(
        InputError, match=f"The trainset (contains the index {item}|must contain int)"
    ):
        drop_in.SVD().fit(trainset)


@pytest.mark.parametrize("method", ["als", "sgd"])
def test_rows_of_any_length_with_repeats(method):
    lengths = [1, 2, 3, 511, 512, 513, 1500, *[1] * 70]
    rows = [
        (user, index // 2 % 300, 1.0 + (user + index) % 5)
        for user, length in enumerate(lengths)
        for index in range(length)
    ]
    candidate, reference = fit_both(
        "BaselineOnly", build_trainset(rows), bsl_options={"method": method}
    )
    assert_predictions_close(candidate.test(rows), reference.test(rows), 1e-9)


def test_predictions_share_no_details_and_leak_no_references(split):
    algorithm, rating = drop_in.BaselineOnly().fit(split[0]), float("3.25")
    testset = [(user, item, rating) for user, item, _ in split[1]]
    before = sys.getrefcount(rating), sys.getrefcount(surprise.Prediction)
    first = algorithm.test(testset)
    first[0].details["note"] = "mine"
    assert first[1].details == algorithm.test(testset)[0].details == {"was_impossible": False}
    with pytest.raises(TypeError, match="unhashable"):
        hash(first[0])
    with pytest.raises(ValueError, match=r"must be \(user, item, rating\)"):
        algorithm.test([*testset, ()])
    del first
    after = sys.getrefcount(rating), sys.getrefcount(surprise.Prediction)
    assert after == before


def test_the_garbage_collector_frees_a_cycle_through_a_prediction(split):
    class Marker:
        pass

    prediction = drop_in.BaselineOnly().fit(split[0]).test(split[1])[0]
    prediction.details.update(prediction=prediction, marker=Marker())
    marker = weakref.ref(prediction.details["marker"])
    del prediction
    gc.collect()
    assert marker() is None


def test_another_thread_may_edit_the_trainset_during_a_fit():
    rows = [(user, item, 1.0 + (user + item) % 5) for user in range(300) for item in range(100)]
    trainset, is_finished = build_trainset(rows), threading.Event()

    def replace_rows():
        while not is_finished.is_set():
            for pairs in list(trainset.ur.values()):
                pairs[:] = [(item, rating + 0.0) for item, rating in pairs]

    expected = drop_in.BaselineOnly(verbose=False).fit(trainset).bu
    editor, interval = threading.Thread(target=replace_rows), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    editor.start()
    try:
        for _ in range(50):
            actual = drop_in.BaselineOnly(verbose=False, n_threads=2).fit(trainset).bu
            assert np.array_equal(actual, expected)
    finally:
        is_finished.set()
        editor.join()
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", KNNS)
@pytest.mark.parametrize("user_based", [True, False])
def test_neighborhoods_use_ratings_appended_after_the_fit(split, name, user_based):
    results = []
    for module in drop_in, surprise:
        trainset = copy.deepcopy(split[0])
        algorithm = getattr(module, name)(sim_options={"user_based": user_based}, verbose=False)
        algorithm.fit(trainset)
        for user, item, _ in trainset.build_anti_testset()[::7]:
            user, item = trainset.to_inner_uid(user), trainset.to_inner_iid(item)
            trainset.ur[user].append((item, 1.0))
            trainset.ir[item].append((user, 1.0))
        results.append(algorithm.test(split[1]))
    assert_predictions_close(*results)
