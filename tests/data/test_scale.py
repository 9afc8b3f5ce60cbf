"""Ratings that are off the scale of the rest."""

import numpy as np
import pytest
import scipy.sparse

import fastrec as fr

RANDOM = np.random.default_rng(0)


def draw_ratings(counts_by_value):
    return RANDOM.permutation(np.repeat([*counts_by_value], [*counts_by_value.values()]))


def build_ratings(values, **options):
    return fr.Ratings(range(len(values)), [0] * len(values), values, **options)


STARS = {1: 5000, 2: 9000, 3: 22000, 4: 27000, 5: 17000}
HIGH_OF_TEN = dict.fromkeys(range(5, 11), 15)
SLIDER = dict.fromkeys(np.arange(-10, 10.25, 0.25).tolist(), 20)


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (STARS, {99: 1}),
        (STARS, {10: 3}),
        (STARS, {45: 1, 999: 2}),
        (STARS, {-1: 1}),
        (STARS, {-999: 40_000}),
        (STARS, {0: 30_000}),
        ({value: 4 * count for value, count in STARS.items()}, {99: 1}),
        ({3: 4, 4: 4, 5: 4}, {99: 1}),
        (HIGH_OF_TEN, {-1: 37}),
        (HIGH_OF_TEN, {0: 92}),
        (HIGH_OF_TEN, {-1: 20, 0: 92, 99: 5}),
        (dict.fromkeys(range(11), 30), {-1: 9}),
        (dict.fromkeys(range(6), 30), {-1: 200}),
        (SLIDER, {99: 5000}),
        (STARS, {-2: 5000, -1: 5000}),
        (STARS, {-1: 500, 0: 60_000}),
        (STARS, dict.fromkeys(range(96, 100), 2000)),
        (dict.fromkeys(range(101), 10), {-99: 1}),
        (dict.fromkeys(range(101), 10), {255: 3}),
        ({1: 300, 2: 300, 3: 300}, {10: 1}),
        ({1: 1, 2: 1, 3: 1, 4: 2, 5: 2}, {99: 1}),
        ({0: 50, 1: 50}, {99: 2}),
    ],
)
def test_values_off_the_scale_are_refused_until_an_option_settles_them(scale, codes):
    values = draw_ratings(scale | codes)
    with pytest.raises(fr.InputError, match=r"missing_values.*rating_scale") as raised:
        build_ratings(values)
    assert all(f"{code} ({count:,} row" in str(raised.value) for code, count in codes.items())
    assert len(build_ratings(values, missing_values=[*codes])) == sum(scale.values())
    assert len(build_ratings(values, rating_scale=(-999, 999))) == len(values)


@pytest.mark.parametrize(
    "counts_by_value",
    [
        STARS,
        SLIDER,
        {0: 990, 1: 10},
        {-1: 10, 1: 990},
        {-1: 100, 0: 5, 1: 500},
        {-1: 100, 1: 500, 2: 200},
        {0: 22, 1: 18, 2: 20},
        dict.fromkeys(range(-2, 3), 40),
        dict.fromkeys(range(6), 50),
        {0: 300, 1: 120, 2: 60, 3: 100, 4: 200, 5: 400},
        {0: 7000, 1: 1500, 2: 800, 3: 400, 4: 200, 5: 100},
        {1: 1, 4: 500, 5: 900},
        {1: 900, 2: 500, 5: 1},
        {0: 1} | dict.fromkeys(range(60, 101), 20),
        dict.fromkeys(range(1, 100), 2) | {0: 250, 50: 100, 90: 300, 100: 200},
        dict.fromkeys(range(0, 101, 25), 60),
        dict.fromkeys(range(1, 200), 3) | {1: 5000, 2: 2000, 600: 1, 9000: 1},
        {1: 1, 2: 1, 100: 1},
        {0: 750, 1: 150, 2: 200, 3: 400, 4: 1000, 5: 2500},
        dict.fromkeys(range(30, 101), 50) | {0: 1250, 10: 5, 20: 9},
        {-1: 10, 0: 10, 0.5: 10, 1: 10},
        {-1: 10, 1: 10, 2: 10, 3: 10},
        {1: 10, 2: 10, 10: 10},
        dict.fromkeys([-3, -2, -1, 1, 2, 3], 30),
    ],
)
def test_real_scales_need_no_option(counts_by_value):
    assert len(build_ratings(draw_ratings(counts_by_value))) == sum(counts_by_value.values())


def test_every_source_takes_missing_values(tmp_path):
    columns = {"user": [1, 1, 2, 3], "item": [1, 1, 2, 3], "rating": [4, -1, -1, 2]}
    path = tmp_path / "ratings.csv"
    path.write_text("1,1,4\n1,1,-1\n2,2,-1\n3,3,2\n")
    matrix = scipy.sparse.coo_array((columns["rating"], (columns["user"], columns["item"])))
    for ratings in (
        fr.read_ratings(path, missing_values=[-1]),
        fr.Ratings.from_frame(columns, missing_values=-1),
        fr.Ratings.from_sparse(matrix, missing_values={-1}),
    ):
        assert (ratings.user_ids.ids.tolist(), ratings.values.tolist()) == ([1, 3], [4, 2])
