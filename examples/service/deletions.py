"""The permanent list of deleted users, which the service appends to and the nightly job applies."""

import sqlite3
from contextlib import closing
from pathlib import Path


def record_deletion(store: Path, user: int) -> None:
    _execute_query(store, "INSERT OR IGNORE INTO deleted VALUES (?)", user)


def is_deleted(store: Path, user: int) -> bool:
    return bool(_execute_query(store, "SELECT user FROM deleted WHERE user = ?", user))


def list_deleted_users(store: Path) -> list[int]:
    return _execute_query(store, "SELECT user FROM deleted")


def _execute_query(store: Path, query: str, *parameters: int) -> list[int]:
    with closing(sqlite3.connect(store / "deletions.sqlite", autocommit=True)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS deleted (user INTEGER PRIMARY KEY)")
        return [user for (user,) in database.execute(query, parameters)]
