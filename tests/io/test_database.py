"""Databases are reused, and must carry nothing from one use to the next."""

import duckdb
import numpy as np
import pytest

from fastrec.io.database import connect_database


def get_thread_count(connection):
    return connection.sql("SELECT current_setting('threads')").fetchall()[0][0]


def test_registered_arrays_do_not_outlive_their_connection():
    with connect_database(1) as connection:
        connection.register("chunk", {"user": np.arange(3)})
    with connect_database(1) as connection, pytest.raises(duckdb.CatalogException):
        connection.sql("FROM chunk")


def test_open_connections_have_their_own_thread_counts():
    with connect_database(3) as first, connect_database(2) as second:
        assert (get_thread_count(first), get_thread_count(second)) == (3, 2)


def test_a_rewritten_file_is_read_again(tmp_path):
    path = tmp_path / "rows.parquet"
    for value in 1, 2:
        duckdb.sql(f"COPY (SELECT {value}) TO '{path}'")
        with connect_database(1) as connection:
            assert connection.sql(f"FROM '{path}'").fetchall() == [(value,)]
