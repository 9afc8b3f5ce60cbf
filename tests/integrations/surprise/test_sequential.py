"""SVDpp, NMF, SlopeOne and CoClustering reproduce Surprise's estimates and attributes."""

import numpy as np
import pytest
from surprise_pairs import assert_predictions_close, build_trainset, drop_in, fit_both

import fastrec

ATTRIBUTES = {
    "SVDpp": "pu qi yj bu bi",
    "NMF": "pu qi bu bi",
    "SlopeOne": "dev freq user_mean",
    "CoClustering": "cltr_u cltr_i user_mean item_mean avg_cltr_u avg_cltr_i avg_cocltr",
}


@pytest.mark.parametrize("shift", [0, -0.5, -3.25], ids=["stars", "half-stars", "signed"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SVDpp", {}),
        ("SVDpp", {"n_factors": 3, "lr_bu": 0.02, "lr_yj": 0.03, "reg_yj": 0.5, "reg_qi": 0}),
        ("NMF", {}),
        ("NMF", {"biased": True, "n_factors": 9, "n_epochs": 5, "reg_pu": 0.2}),
        ("SlopeOne", {}),
        ("CoClustering", {}),
        ("CoClustering", {"n_cltr_u": 12, "n_cltr_i": 2, "n_epochs": 3}),
    ],
)
def test_estimates_and_attributes_match(rows, split, name, options, shift, iterate_thread_counts):
    if name == "NMF" and shift < -1:
        shift = -1  # it has no meaning for negative ratings, and must handle zeros
    options = options | ({} if name == "SlopeOne" else {"random_state": 3})
    shifted = [(user, item, rating + shift) for user, item, rating in rows[300:]]
    trainset = build_trainset(shifted, (1 + shift, 5 + shift))
    actual, expected = fit_both(name, trainset, **options)
    for actual.n_threads in iterate_thread_counts():
        assert_predictions_close(actual.fit(trainset).test(split[1]), expected.test(split[1]))
        for attribute in ATTRIBUTES[name].split():
            pair = getattr(actual, attribute), getattr(expected, attribute)
            np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)


def test_svdpp_raises_when_it_diverges(split):
    with pytest.raises(fastrec.InputError, match="diverged in epoch"):
        drop_in.SVDpp(lr_all=5).fit(split[0])


@pytest.mark.parametrize("error_type", [NameError, ValueError])
def test_an_unknown_similarity_is_caught_as_in_surprise(split, error_type):
    with pytest.raises(error_type, match="Did you mean 'pearson'"):
        drop_in.KNNBasic(sim_options={"name": "pearsen"}).fit(split[0])
