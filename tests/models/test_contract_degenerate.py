"""Every model, with its defaults, fits data of degenerate shapes and prefixes of real files."""

import gzip
from itertools import islice

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from models.catalog import UNKNOWN, build_ratings
from typer.testing import CliRunner

import fastrec as fr
from fastrec.cli import app

DEFAULT_MODELS = [
    *(fr.Baseline(), fr.ItemMean(), fr.OutsideScore(), fr.ItemKNN(), fr.UserKNN()),
    *(fr.SGDFactorization(), fr.BayesianFactorization(n_sweeps=20)),
    *(fr.ItemLogistic(), fr.MarkovNetwork()),
    *(fr.Popularity(), fr.EASE(), fr.RP3Beta(), fr.ImplicitALS(), fr.Recommender()),
]
RATING_FILES = [
    *("contest/ratings.csv", "ml-100k/u.data", "ml-100k/u1.base", "ml-100k/u1.test"),
    *("ml-latest-small/ratings.csv", "ml-1m-sample/ratings.dat", "jester/ratings.csv.gz"),
    *("book-crossing/book_ratings.dat", "netflix/combined_data_1_head.txt"),
]
SIZES = st.sampled_from([1, 2, 3, 7, 40, 400])


def generate_degenerate(n_users, n_items, density, structure, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 6, (n_users, n_items))
    mask = rng.random(values.shape) < density
    users, items = np.indices(values.shape)
    if structure == "duplicate rows":
        values, mask = values[users % 2, items], mask[users % 2, items]
    elif structure == "duplicate columns":
        values, mask = values[users, items % 2], mask[users, items % 2]
    elif structure == "disconnected blocks":
        mask &= users % 3 == items % 3
    elif structure == "single ratings":
        mask = users % min(values.shape) == items % min(values.shape)
    mask[0, 0] = True
    return build_ratings(users[mask][:3000], items[mask][:3000], values[mask][:3000])


def assert_usable(model, ratings):
    model = model.clone().fit(ratings)
    assert np.isfinite(model.predict(ratings.users, ratings.items, ratings.times)).all()
    new_user_ratings = fr.Ratings([UNKNOWN * 99], ratings.items[:1], ratings.values[:1])
    for ranked in (
        model.fold_in(new_user_ratings).recommend(UNKNOWN * 99, exclude_rated=False),
        model.recommend(ratings.users[0], exclude_rated=False),
    ):
        assert len(ranked.items) == min(10, ratings.n_items) and np.isfinite(ranked.scores).all()
    assert np.isfinite(model.similar_items(ratings.items[0]).scores).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", DEFAULT_MODELS, ids=repr)
@settings(max_examples=30)
@example(3, 400, 0.3, "single ratings", 0)
@example(400, 2, 1, "duplicate rows", 0)
@given(
    SIZES,
    SIZES,
    st.sampled_from([0.02, 0.3, 1]),
    st.sampled_from(
        ["random", "duplicate rows", "duplicate columns", "disconnected blocks", "single ratings"]
    ),
    st.integers(0, 99),
)
def test_degenerate_shapes(model, n_users, n_items, density, structure, seed):
    assert_usable(model, generate_degenerate(n_users, n_items, density, structure, seed))


@pytest.mark.parametrize("structure", ["random", "duplicate columns", "single ratings"])
def test_the_default_ensemble_fits_few_users_and_many_items(structure):
    assert_usable(fr.Ensemble(), generate_degenerate(3, 400, 0.4, structure, 0))


@pytest.mark.parametrize("line_count", [300, 500, 1000])
@pytest.mark.parametrize("file_name", RATING_FILES)
def test_a_prefix_of_a_real_file(data_directory, tmp_path, file_name, line_count):
    path = tmp_path / "prefix.txt"
    with (gzip.open if file_name.endswith(".gz") else open)(
        data_directory / file_name, "rb"
    ) as file:
        path.write_bytes(b"".join(islice(file, line_count)))
    result = CliRunner().invoke(app, ["evaluate", str(path)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    ratings = fr.read_ratings(path)
    for model in DEFAULT_MODELS:
        needs_levels = isinstance(model, fr.MarkovNetwork) and "jester" in file_name
        if not (needs_levels or isinstance(model, fr.OutsideScore)):
            assert_usable(model, ratings)
