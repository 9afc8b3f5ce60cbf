"""The example service and its nightly job, on generated data."""

import os
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

import fastrec

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="replaces a mapped file")


def import_example(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1])
        return import_module(f"examples.service.{name}")


refresh_model = import_example("nightly").refresh_model
create_app = import_example("app").create_app


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    store = tmp_path_factory.mktemp("service") / "store"
    import_example("prepare").write_inputs(store, None)
    refresh_model(store, store / "history.csv")
    return store


@pytest.fixture
def store(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "store")


@pytest.fixture
def client(store):
    return create_app(store).test_client()


def get_items(client, url):
    response = client.get(url)
    assert response.status_code == 200, response.text
    return [row["item"] for row in response.json]


def load_model(store):
    return fastrec.load(store / "model.fastrec")


def test_lists_are_those_of_the_model(client, store):
    model = load_model(store)
    for url, expected in {
        "/users/1/recommendations?n=3": model.recommend(1, 3),
        "/recommendations?liked=1&liked=2": model.recommend_from_history([1, 2]),
        "/recommendations": model.recommend_from_history([]),
        "/items/1/similar": model.similar_items(1),
    }.items():
        assert get_items(client, url) == expected.items.tolist() != []
    row = client.get("/items/1/similar").json[0]
    assert row["title"] == f"Movie {row['item']}"


@pytest.mark.parametrize(
    "url", ["/users/1/recommendations", "/recommendations", "/items/1/similar"]
)
def test_the_genre_filter(client, url):
    assert {item % 5 for item in get_items(client, f"{url}?genre=Comedy")} == {1}


@pytest.mark.parametrize("query", ["n=-1", "n=101", "genre=Opera", "liked=x", f"liked={2**63}"])
def test_an_invalid_parameter_gets_400(client, query):
    response = client.get(f"/recommendations?{query}")
    assert response.status_code == 400 and query.partition("=")[0] in response.json["error"]


def test_an_update_is_served_without_a_restart(client, store, write_file):
    url = "/users/900/recommendations"
    before = get_items(client, url)
    with open(store / "movies.csv", "a") as file:
        file.write("800,New,Western|Drama\n")
    refresh_model(store, write_file(f"user,item,rating\n900,{before[0]},5\n"))
    assert before[0] not in get_items(client, url)
    assert get_items(client, f"{url}?genre=Western") == [800]


def test_a_damaged_file_leaves_the_previous_model_in_service(client, store, write_file, caplog):
    before = get_items(client, "/users/1/recommendations")
    os.replace(write_file("damaged"), store / "model.fastrec")
    assert get_items(client, "/users/1/recommendations") == before
    assert "Could not reload" in caplog.text


@pytest.mark.parametrize("rows", [None, "1,3,5\n", "1,3,5\n2,3,4\n"])
def test_a_deleted_user_never_returns(client, store, first_night, write_file, rows):
    url, other_worker = "/users/1/recommendations", create_app(store).test_client()
    assert client.delete("/users/1").status_code == 204
    assert client.get(url).status_code == other_worker.get(url).status_code == 410
    for _ in range(2):
        refresh_model(store, rows and write_file(f"user,item,rating\n{rows}"))
        assert 1 not in load_model(store).user_ids_
    load_model(first_night).save(store / "model.fastrec")  # a restored backup
    assert client.get(url).status_code == 410
    assert len(get_items(client, "/users/2/recommendations")) == 10


def test_a_refit_skips_deleted_users(client, store):
    client.delete("/users/1")
    (store / "model.fastrec").unlink()
    refresh_model(store, store / "history.csv")
    assert 1 not in load_model(store).user_ids_


def test_invalid_ratings_preserve_the_model(store, write_file):
    before = (store / "model.fastrec").read_bytes()
    with pytest.raises(ValueError, match="500"):
        refresh_model(store, write_file("user,item,rating\n1,1,500\n"))
    assert (store / "model.fastrec").read_bytes() == before
