"""`recommend_to_parquet`, locally and on a cluster."""

import os
from pathlib import Path

import duckdb
import pytest

import fastrec
from fastrec.integrations import dask as fastrec_dask


def read_rows(directory):
    return duckdb.read_parquet(str(Path(directory, "*.parquet"))).fetchall()


def to_rows(lists):
    return list(zip(*(column.tolist() for column in lists.columns().values()), strict=True))


def test_parquet(client, model, tmp_path):
    directory = tmp_path / "it's quoted"
    with fastrec_dask.using(client):
        files = fastrec_dask.recommend_to_parquet(model, directory, n=3, deny=iter(range(20)))
    assert len(files) > 1 and files == sorted(directory.iterdir())
    assert read_rows(directory) == to_rows(model.recommend(model.user_ids_, 3, deny=range(20)))
    fastrec_dask.recommend_to_parquet(model, directory, users=5)
    assert read_rows(directory) == to_rows(model.recommend(5))
    assert list(tmp_path.iterdir()) == [directory]


@pytest.mark.parametrize("users", [None, [], ["007", "new"]])
def test_parquet_keeps_text_as_text(tmp_path, users):
    model = fastrec.Baseline().fit(fastrec.Ratings(["007", "1"], ["1e3", "é"], [1, 5]))
    (path,) = fastrec_dask.recommend_to_parquet(model, tmp_path, users)
    table = duckdb.read_parquet(str(path))
    assert table.columns == ["user", "rank", "item", "score"]
    assert list(map(str, table.types)) == ["VARCHAR", "BIGINT", "VARCHAR", "FLOAT"]
    assert table.fetchall() == to_rows(model.recommend(model.user_ids_ if users is None else users))


def test_a_failure_preserves_the_old_directory(client, ratings, model, tmp_path):
    class FailingModel(fastrec.Baseline):
        def recommend(self, users, n):
            if 299 in users:
                raise MemoryError("too many")
            return super().recommend(users, n)

    fastrec_dask.recommend_to_parquet(model, tmp_path / "out")
    before = read_rows(tmp_path / "out")
    with fastrec_dask.using(client), pytest.raises(MemoryError, match="too many"):
        fastrec_dask.recommend_to_parquet(FailingModel().fit(ratings), tmp_path / "out")
    assert read_rows(tmp_path / "out") == before


def test_a_directory_of_other_files_is_rejected(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        fastrec_dask.recommend_to_parquet(model, tmp_path)
    with pytest.raises(NotADirectoryError):
        fastrec_dask.recommend_to_parquet(model, tmp_path / "notes.txt")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("content", ["pyarrow", "edited", "text"])
def test_a_directory_of_foreign_parquet_files_is_rejected(model, tmp_path, content):
    parquet = pytest.importorskip("pyarrow.parquet")
    (path,) = fastrec_dask.recommend_to_parquet(model, tmp_path)
    table = parquet.read_table(path)
    if content == "text":
        path.write_text("not Parquet")
    else:
        parquet.write_table(
            table[:5] if content == "edited" else table.replace_schema_metadata(), path
        )
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match=f"{path.name}, which recommend_to_parquet did not"):
        fastrec_dask.recommend_to_parquet(model, tmp_path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("n_crashes", [1, 2])
def test_output_is_complete_after_workers_crash(client, ratings, tmp_path, n_crashes):
    """With two crashes, no worker that held the model is left."""
    crashing_pids = list(client.run(os.getpid).values())[:n_crashes]

    class CrashingModel(fastrec.Baseline):
        def recommend(self, users, n):
            if os.getpid() in crashing_pids and users[0] > 100:
                os._exit(1)
            return super().recommend(users, n)

    with fastrec_dask.using(client):
        fastrec_dask.recommend_to_parquet(CrashingModel().fit(ratings), tmp_path)
    model = fastrec.Baseline().fit(ratings)
    assert read_rows(tmp_path) == to_rows(model.recommend(model.user_ids_))
    assert not set(crashing_pids) & set(client.run(os.getpid).values())
