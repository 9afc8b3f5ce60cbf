from pathlib import Path

import numpy as np
import pytest

import fastrec as fr


@pytest.fixture(autouse=True)
def new_rows(model):
    """A new user, a new item, and a second rating of the first training pair."""
    user, item = Path("train.csv").read_text().splitlines()[1].split(",")[:2]
    Path("new.csv").write_text(f"user,item,rating\n900,1,5\n900,700,4\n{user},{item},1\n")


def test_update_in_place_equals_the_python_api(run_cli, model):
    stderr = run_cli("update m new.csv --output m").stderr
    assert "Added 2 ratings, 1 user and 1 item; replaced the rating of 1 known pair" in stderr
    expected, pairs = model.update(fr.read_ratings("new.csv")), ([900, 900, 1], [700, 2, 2])
    assert np.array_equal(fr.load("m").predict(*pairs), expected.predict(*pairs))


def test_new_rows_get_the_kind_and_the_id_types_of_the_model(run_cli):
    fr.Popularity().fit(fr.Interactions(["ann", "7"], ["a", "8"])).save("events")
    Path("plays.txt").write_text("7;8;3\n9;10;250\n")
    stderr = run_cli("update events plays.txt -o out").stderr
    assert "Added 1 interaction, 1 user and 1 item; added to the weight of 1 known pair" in stderr
    assert fr.load("out").user_ids_.tolist() == ["7", "ann", "9"]


def test_reading_options_and_attributes_apply(run_cli, ratings):
    items = ratings.item_ids.ids
    genres = {"item": items, "genre": [f"g{item % 3}" for item in items]}
    fr.Recommender().fit(ratings.with_attributes(items=genres)).save("full")
    Path("swapped.txt").write_text("1|900|5\n2|900|-1\n")
    Path("movies.csv").write_text("item,genre\n800,g1\n")
    options = "--columns item,user,rating --separator | --missing-values -1"
    result = run_cli(f"update full swapped.txt -o full {options} --item-attributes movies.csv")
    assert "Added 1 rating, 1 user and 1 item" in result.stderr
    assert len(fr.load("full").similar_items(800).items) > 0


def test_removal_needs_no_new_data(run_cli, model):
    Path("users.txt").write_text("2\n12345\n")
    stderr = run_cli("update m -o m --remove-users 1 --remove-users-file users.txt").stderr
    assert f"Removed 2 users and {model.rating_counts([1, 2], [])[0].sum()} ratings" in stderr
    assert "does not know 1 user (first: 12345)" in stderr
    assert set(fr.load("m").user_ids_) == set(model.user_ids_) - {1, 2}


@pytest.mark.parametrize("content", ["900,700,5\n2,1,4\n", "900,700,5\n"])
def test_new_rows_of_a_removed_user_are_skipped(run_cli, content):
    Path("new.csv").write_text(content)
    assert "Skipped" in run_cli("update m new.csv -o m --remove-users 900").stderr
    assert 900 not in fr.load("m").user_ids_ and 700 not in fr.load("m").item_ids_


def test_a_model_without_history_supports_only_removal(run_cli, get_error, model):
    model.save("bare", include_history=False)
    assert "--no-history" in get_error("update bare new.csv -o bare")
    assert "holds no ratings" in run_cli("update bare -o bare --remove-users 1").stderr
    assert 1 not in fr.load("bare").user_ids_


@pytest.mark.parametrize("content", ["ann,1,5\n", "1,1,500\n", "user,item\n1,1\n", ""])
def test_invalid_new_rows_preserve_the_model(get_error, content):
    Path("new.csv").write_text(content)
    before = Path("m").read_bytes()
    get_error("update m new.csv -o m")
    assert Path("m").read_bytes() == before


def test_an_empty_file_does_not_block_removals_or_new_items(run_cli, ratings):
    items = ratings.item_ids.ids
    genres = {"id": items, "genre": np.where(items % 2, "drama", "comedy")}
    fr.Recommender().fit(ratings.with_attributes(items=genres)).save("full")
    Path("empty.csv").write_text("user,item,rating\n")
    Path("new.csv").write_text("id,genre\n9999,drama\n")
    user = ratings.users[0]
    run_cli(f"update full empty.csv -o full --item-attributes new.csv --remove-users {user}")
    model = fr.load("full")
    assert user not in model.user_ids_ and model.item_ids_[-1] == 9999
