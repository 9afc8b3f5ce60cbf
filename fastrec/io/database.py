"""A private DuckDB database, and quoting for its SQL."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

lazy import duckdb

from fastrec.utils.typing import StrPath

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "threads": 1,
    "async_threads": 0,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
}
# With the default buffer, the threads that parse wait for the stream's consumer.
_SESSION_SETTINGS = "SET enable_progress_bar = false; SET streaming_buffer_size = '32MB'"
# Creating a database takes 25 ms, which is longer than the query of a small file.
_idle_databases: list[duckdb.DuckDBPyConnection] = []


@contextmanager
def connect_database(n_threads: int) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a private connection that fetches no extension, and leaves no file, data or thread."""
    try:
        try:
            database = _idle_databases.pop()
        except IndexError:
            database = duckdb.connect(config=_SETTINGS)
        with ExitStack() as on_error, database.cursor() as connection:
            on_error.callback(database.close)
            yield connection.execute(f"SET threads = {n_threads}; {_SESSION_SETTINGS}")
            on_error.pop_all()
        _idle_databases.append(database.execute("SET threads = 1"))
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(str(error)) from None
    except RuntimeError as error:
        if "interrupted" in str(error):  # how DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        raise


def quote_literal(text: str) -> str:
    """Text as SQL. Binding it as a parameter would make DuckDB import pandas."""
    return "'" + text.replace("'", "''") + "'"


def quote_path(path: StrPath) -> str:
    """A path as SQL, in which `*`, `?` and `[` mean themselves."""
    return quote_literal("".join(f"[{mark}]" if mark in "*?[" else mark for mark in str(path)))
