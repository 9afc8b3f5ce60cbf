"""The published data sets, checked against a plain split of their lines."""

import gzip

import numpy as np
import pytest

from fastrec.io.reading import read_attributes, read_pairs, read_ratings


@pytest.mark.parametrize(
    ("name", "separator", "has_header"),
    [
        ("contest/ratings.csv", ";", False),
        ("ml-100k/u.data", "\t", False),
        ("ml-100k/u1.test", "\t", False),
        ("ml-latest-small/ratings.csv", ",", True),
        ("ml-1m-sample/ratings.dat", "::", False),
        ("netflix/small_training.txt", ",", False),
        ("jester/ratings.csv.gz", ",", True),
        ("book-crossing/book_ratings.dat", "\t", True),
    ],
)
def test_ratings(data_directory, name, separator, has_header):
    with (gzip.open if name.endswith(".gz") else open)(data_directory / name, "rt") as file:
        lines = file.read().replace(separator, " ").splitlines()
    expected = np.loadtxt(lines[has_header:]).T
    ratings = read_ratings(data_directory / name)
    assert np.array_equal([ratings.users, ratings.items], expected[:2])
    assert np.array_equal(ratings.values, expected[2].astype(np.float32))
    assert np.array_equal(ratings.times, expected[3] if len(expected) > 3 else None)


def test_both_netflix_layouts_agree(data_directory):
    directory = read_ratings(data_directory / "netflix/training_set")
    combined = read_ratings(data_directory / "netflix/combined_data_1_head.txt")
    assert (len(directory), directory.n_items, len(combined)) == (20_352, 10, 42_813)
    assert combined[combined.items <= 10].to_frame().equals(directory.to_frame())


def test_the_contests_pairs(data_directory):
    assert len(read_pairs(data_directory / "contest/predictions.csv", int)) == 90_019


@pytest.mark.parametrize(
    ("name", "separator", "width"),
    [
        ("contest/movies.csv", ";", 3),
        ("contest/users.csv", ";", 4),
        ("ml-100k/u.item", "|", 24),
        ("ml-100k/u.user", "|", 5),
        ("ml-1m-sample/movies.dat", "::", 3),
        ("ml-1m-sample/users.dat", "::", 5),
        ("netflix/movie_titles.csv", ",", 3),
    ],
)
def test_attributes(data_directory, name, separator, width):
    table = read_attributes(data_directory / name, encoding="latin-1")
    lines = (data_directory / name).read_text("latin-1").rstrip("\n").split("\n")
    ids, *columns = zip(*(line.split(separator, width - 1) for line in lines), strict=True)
    assert table.ids.ids.tolist() == list(map(int, ids))
    for column, cells in zip(table.columns.values(), columns, strict=True):
        expected = [None if cell in ("", "NULL") else cell.strip() for cell in cells]
        np.testing.assert_array_equal(column, np.array(expected, column.dtype))


def test_attributes_with_headers(data_directory):
    scores = read_attributes(data_directory / "contest/scores.csv")
    assert (len(scores), list(scores.columns)) == (3706, ["imdb", "rotten_tomatoes"])
    assert np.isnan(scores.column("imdb")).any()
    movies = read_attributes(data_directory / "ml-latest-small/movies.csv")
    assert (len(movies), list(movies.columns)) == (9742, ["title", "genres"])
