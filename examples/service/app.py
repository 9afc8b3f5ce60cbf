"""The web service."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from flask import Flask, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

import fastrec
from fastrec.models import RankedLists

from .deletions import is_deleted, record_deletion
from .reloading import ReloadingFile

MAX_ID, MAX_LIST_LENGTH = 2**63 - 1, 100


class Catalog(NamedTuple):
    title_by_item: dict[int, str]
    items_by_genre: dict[str, list[int]]


def read_catalog(path: Path) -> Catalog:
    table = fastrec.read_attributes(path, id_type=int)
    items, items_by_genre = table.ids.ids.tolist(), defaultdict(list)
    for item, genres in zip(items, table.column("genres"), strict=True):
        for genre in genres.split("|") if isinstance(genres, str) else ():
            items_by_genre[genre].append(item)
    return Catalog(dict(zip(items, table.column("title"), strict=True)), dict(items_by_genre))


def parse_integer(name: str, text: str, maximum: int) -> int:
    if not (text.isdecimal() and len(text) < 20 and int(text) <= maximum):
        abort(400, f"{name} must be an integer from 0 to {maximum}, not {text!r}")
    return int(text)


def create_app(directory: str | Path) -> Flask:
    app, store = Flask(__name__), Path(directory)
    # With mmap=True, the worker processes share one copy of the arrays.
    model = ReloadingFile(store / "model.fastrec", partial(fastrec.load, mmap=True))
    catalog = ReloadingFile(store / "movies.csv", read_catalog)

    def parse_length() -> int:
        return parse_integer("n", request.args.get("n", "10"), MAX_LIST_LENGTH)

    def find_allowed_items() -> list[int] | None:
        genre, items_by_genre = request.args.get("genre"), catalog.get_content().items_by_genre
        if genre is not None and genre not in items_by_genre:
            abort(400, f"Unknown genre {genre!r}. Valid: {', '.join(sorted(items_by_genre))}")
        return None if genre is None else items_by_genre[genre]

    def format_list(ranked: RankedLists) -> ResponseReturnValue:
        columns, titles = ranked.columns(), catalog.get_content().title_by_item
        pairs = zip(columns["item"].tolist(), columns["score"].tolist(), strict=True)
        return [{"item": item, "title": titles.get(item), "score": score} for item, score in pairs]

    @app.get(f"/users/<int(max={MAX_ID}):user>/recommendations")
    def recommend_to_user(user: int) -> ResponseReturnValue:
        # Checked outside the model, so that it holds in every worker and for any model file.
        if is_deleted(store, user):
            abort(410, f"User {user} was deleted")
        allow = find_allowed_items()
        return format_list(model.get_content().recommend(user, parse_length(), allow=allow))

    @app.get("/recommendations")
    def recommend_to_visitor() -> ResponseReturnValue:
        items = [parse_integer("liked", text, MAX_ID) for text in request.args.getlist("liked")]
        n, allow = parse_length(), find_allowed_items()
        return format_list(model.get_content().recommend_from_history(items, n=n, allow=allow))

    @app.get(f"/items/<int(max={MAX_ID}):item>/similar")
    def list_similar_items(item: int) -> ResponseReturnValue:
        allow = find_allowed_items()
        return format_list(model.get_content().similar_items(item, parse_length(), allow=allow))

    @app.delete(f"/users/<int(max={MAX_ID}):user>")
    def delete_user(user: int) -> ResponseReturnValue:
        record_deletion(store, user)
        return "", 204

    @app.errorhandler(HTTPException)
    def format_error(error: HTTPException) -> ResponseReturnValue:
        return {"error": error.description}, error.code or 500

    return app
