"""Writes recommendations as a directory of Parquet files, locally or from a cluster's workers."""

import copy
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
lazy import duckdb

from fastrec.data.ids import as_id_array
from fastrec.data.partitioned import PartitionedFeedback, Rows, TableBuilder
from fastrec.io.database import connect_database, quote_literal, quote_path
from fastrec.models._core.model import Model
from fastrec.models._core.partitioned import assign_partitions, resolve_history
from fastrec.parallel.executor import get_active_executor, split_into_shards
from fastrec.parallel.shards import LocalShards
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.files import expand_path, replace_atomically
from fastrec.utils.typing import Id, IdArray, Ids, StrPath
from fastrec.utils.validation import check_integer

type Job = tuple[Model, dict[str, Any]]  # with the keywords of `recommend`

_ROWS_PER_FILE = 1_000_000
_FILE_NAME = re.compile(r"part-\d+\.parquet")
_OWNER_KEY = "fastrec_recommendations"  # a key of each file's metadata; its value is the file name


def recommend_to_parquet(
    model: Model,
    folder: StrPath,
    users: Id | Ids | PartitionedFeedback | None = None,
    n: int = 10,
    *,
    history: PartitionedFeedback | None = None,
    **options: Any,
) -> list[Path]:
    """Write ``model.recommend(users, n, **options)`` as Parquet files.

    The columns are user, rank, item and score. Inside `using`, the workers write the files.

    Parameters
    ----------
    model : Model
        A fitted model.
    folder : path
        The output directory, which every worker must see at the same path. An earlier result is
        replaced only after the new one is complete.
    users : id, sequence of ids or partitioned data, optional
        By default all users of the model.
    n : int, default 10
        The number of items per user.
    history : partitioned data, optional
        As in `evaluate`. Each of its partitions lists its own users.
    **options
        Other keywords of `Model.recommend`.

    Returns
    -------
    list of Path
        The files, in the order of `users`; with a partitioned history, within each partition.

    Raises
    ------
    FileExistsError
        If `folder` contains a file that this function did not write.
    FileNotFoundError
        If the parent of `folder` does not exist, or a worker cannot access it.
    """
    users = users.user_ids.ids if isinstance(users, PartitionedFeedback) else users
    ids = as_id_array(model.user_ids_ if users is None else users, "user")
    # Every file needs `allow` and `deny`, and the first would exhaust an iterator.
    options = {name: list(it) if isinstance(it, Iterator) else it for name, it in options.items()}
    history = (
        resolve_history(model._fitted, history, ids) if options.get("exclude_rated", 1) else None
    )
    # An invalid argument fails here, not on every worker.
    model.recommend(ids[:1], n, **options | ({} if history is None else {"exclude_rated": False}))
    target, executor = expand_path(folder).resolve(), get_active_executor()
    size = max(_ROWS_PER_FILE // max(min(check_integer("n", n), len(model.item_ids_)), 1), 1)
    if history is not None:
        targets = assign_partitions(history, ids)
        ends = np.bincount(targets, minlength=history.n_partitions).cumsum()
        groups = np.split(ids[np.argsort(targets, kind="stable")], ends[:-1])
    else:
        shards = split_into_shards(np.ones(len(ids)), executor) if executor else [slice(None)]
        groups = [ids[shard] for shard in shards] or [ids]
    job = model, options | {"n": n}
    with _replace_directory(target) as staging:
        paths = (staging / f"part-{index:06}.parquet" for index in count())
        tasks = [[(next(paths), g[i : i + size]) for i in range(0, len(g), size)] for g in groups]
        if not (files := [*chain.from_iterable(tasks)]):
            names = [_write_file(job, (next(paths), ids), model.n_threads)]
        elif history is not None:
            written = history.partitions.map(
                _write_partition, history.builder, job, LocalShards(tasks)
            )
            names = [*chain.from_iterable(written.collect())]
        elif executor:
            names = list(executor.map(_write_file, job, files, "Recommendations"))
        else:
            names = [_write_file(job, task, model.n_threads) for task in files]
    return [target / name for name in names]


def _write_partition(
    rows: Rows, builder: TableBuilder, job: Job, tasks: list[tuple[Path, IdArray]]
) -> list[str]:
    model = job[0]._attach_history(rows, builder)
    return [_write_file((model, job[1]), task, None) for task in tasks]


def _write_file(job: Job, task: tuple[Path, IdArray], n_threads: int | None) -> str:
    (model, options), (path, users) = job, task
    if not path.parent.is_dir():
        raise FileNotFoundError(f"A worker cannot access {path.parents[1]}; use a shared directory")
    model = copy.copy(model).set_params(n_threads=n_threads)
    columns = model.recommend(users, **options).columns()
    user_type, item_type = ("VARCHAR" if dtype is str else "BIGINT" for dtype in model.id_types_)
    with connect_database(resolve_threads(n_threads)) as database, replace_atomically(path) as file:
        database.register("lists", columns)
        try:
            database.execute(
                f'COPY (SELECT "user"::{user_type} AS "user", rank, item::{item_type} AS item, '
                f"score FROM lists) TO {quote_literal(str(file))} (FORMAT parquet, "
                f"USE_TMP_FILE false, KV_METADATA {{{_OWNER_KEY}: {quote_literal(path.name)}}})"
            )
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
    return path.name


@contextmanager
def _replace_directory(target: Path) -> Iterator[Path]:
    """Yield an empty sibling directory of `target`, which replaces it if the block succeeds."""
    _check_replaceable(target)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The parent directory {target.parent} does not exist")
    stem = f".{target.name[:32]}.{secrets.token_hex(6)}"
    staging, backup = target.with_name(f"{stem}.new"), target.with_name(f"{stem}.old")
    staging.mkdir()
    try:
        if target.exists():
            shutil.copymode(target, staging)
        yield staging
        for path in staging.iterdir():
            if not _FILE_NAME.fullmatch(path.name):  # the temporary file of a worker that died
                path.unlink(missing_ok=True)
        _check_replaceable(target)
        try:
            if target.exists():
                target.rename(backup)
            staging.rename(target)
        finally:
            if backup.exists() and not target.exists():
                backup.rename(target)
        shutil.rmtree(backup, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _check_replaceable(target: Path) -> None:
    with connect_database(1) as database:
        for path in target.iterdir() if target.exists() else ():
            if not _is_own_output(database, path):
                raise FileExistsError(
                    f"{target} contains {path.name}, which recommend_to_parquet did not write and "
                    "replacing the directory would delete; use a new directory"
                )


def _is_own_output(database: duckdb.DuckDBPyConnection, path: Path) -> bool:
    """Also checks the writer, because PyArrow preserves the metadata of a table that is edited."""
    if not _FILE_NAME.fullmatch(path.name) or not path.is_file() or path.is_symlink():
        return False
    source = quote_path(path)
    query = f"""FROM parquet_kv_metadata({source}), parquet_file_metadata({source})
        WHERE key = '{_OWNER_KEY}' AND value = {quote_literal(path.name)}
        AND created_by LIKE 'DuckDB%'"""
    try:
        return bool(database.execute(query).fetchall())
    except duckdb.Error:  # not a Parquet file
        return False
