"""The example scripts, run as subprocesses on a small generated data directory."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastrec

ROOT = Path(__file__).parents[1]
N_USERS, N_ITEMS = 160, 25


def write_rows(path, *columns, separator=";", header=""):
    path.parent.mkdir(exist_ok=True)
    rows = (separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))
    path.write_text(header + "".join(rows))


@pytest.fixture(scope="module")
def ratings():
    return fastrec.generate_ratings(N_USERS, N_ITEMS, 1500)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory, ratings):
    data_directory = tmp_path_factory.mktemp("data")
    users, items, stars = ratings.users, ratings.items, ratings.values.astype(int)
    write_rows(data_directory / "contest/ratings.csv", users, items, stars)
    ids = ratings.user_ids.ids
    write_rows(
        data_directory / "contest/users.csv", ids, np.where(ids % 3, "M", "F"), ids % 50, ids % 20
    )
    ids = ratings.item_ids.ids
    years = np.where(ids % 7, 1950 + ids, 0)
    write_rows(
        data_directory / "contest/movies.csv", ids, years, [f"Film;_part_{item}" for item in ids]
    )
    scores = ids % 9 + 1, [item % 10 or "" for item in ids]
    header = "movie,imdb,rotten_tomatoes\n"
    write_rows(data_directory / "contest/scores.csv", ids, *scores, separator=",", header=header)
    write_rows(data_directory / "netflix/small_training.txt", items, users, stars, separator=",")
    with (data_directory / "netflix/combined_data_1_head.txt").open("w") as file:
        for item in ids:
            rows = zip(users[items == item], stars[items == item], strict=True)
            file.write(f"{item}:\n" + "".join(f"{user},{star},2005-01-01\n" for user, star in rows))
    return data_directory


def run_script(script, path):
    command = [sys.executable, ROOT / "examples" / script, path]
    return subprocess.run(command, capture_output=True, text=True)


def parse_tables(markdown):
    """Return each table's title and its rows, keyed by their first cell."""
    tables = []
    for section in markdown.split("\n### ")[1:]:
        lines = section.split("\n## ")[0].splitlines()
        rows = [line[2:-2].split(" | ") for line in lines if line.startswith("|")]
        assert {len(row) for row in rows} == {len(rows[0])}
        tables.append((lines[0], {row[0]: row[1:] for row in rows[2:]}))
    return tables


def run_and_parse_tables(script, path):
    result = run_script(script, path)
    assert (result.returncode, result.stderr) == (0, "")
    return parse_tables(result.stdout)


def is_measurement(cell):
    return re.fullmatch(r"\d\.\d{4}( / \d\.\d{4}| \(\d\.\d{4}\))?", cell)


def test_study_1_prints_every_row(data_directory, ratings):
    printed = dict(run_and_parse_tables("study_1.py", data_directory / "contest"))
    assert {title: len(rows) for title, rows in printed.items()} == {
        "Neighborhoods": 4,
        "Latent factors": 5,
        "Ensembles": 7,
        "Basic predictors": 3,
        "Rate schedules": 3,
        "Beyond the study": 7,
    }
    cells = [cell for rows in printed.values() for row in rows.values() for cell in row]
    assert sum(bool(is_measurement(cell)) for cell in cells) == 12 + 20 + 13 + 6 + 6 + 14
    assert sum(cell.endswith(")") for cell in cells) == 12 + 20 + 7 + 3

    train, test = ratings[:1350], ratings[1350:]
    means = [train.values[train.items == item].mean() for item in test.items]
    error = float(printed["Basic predictors"]["item mean"][0].split()[0])
    assert error == pytest.approx(fastrec.metrics.rmse(means, test.values), abs=1e-4)

    documented = parse_tables((ROOT / "docs/study-1.md").read_text())
    assert [(title, list(rows)) for title, rows in documented] == [
        (title, list(rows)) for title, rows in printed.items()
    ]


def test_study_2_prints_every_row(data_directory, ratings):
    printed = run_and_parse_tables("study_2.py", data_directory)
    assert [title for title, _ in printed] == ["RMSE, weighted / scaled", "Log-loss"] * 3
    for (_, errors), (_, losses) in zip(printed[::2], printed[1::2], strict=True):
        assert "*1.053 / 1.002*" in errors.pop("*the study, 100 to 1,000*")
        assert list(errors) == ["under 100", "100 to 500", "100 to 1,000", "all"]
        assert int(errors["under 100"][0]) + int(errors["100 to 500"][0]) == 150
        assert all(is_measurement(cell) for row in errors.values() for cell in row[1:])
        assert len(losses) == 3
        assert all(0 < float(loss) < 2 for (loss,) in losses.values())

    train, test = ratings[:1350], ratings[1350:]
    centers = [
        0.3 * train.values[train.items == item].mean()
        + 0.7 * (train.values[train.users == user] if user in train.users else train.values).mean()
        for user, item in zip(test.users, test.items, strict=True)
    ]
    error = float(printed[0][1]["all"][1].split()[0])
    assert error == pytest.approx(fastrec.metrics.rmse(centers, test.values), abs=1e-3)


@pytest.mark.parametrize("script", ["study_1.py", "study_2.py"])
def test_the_error_names_a_missing_directory(script, tmp_path):
    result = run_script(script, tmp_path / "nonexistent")
    assert result.returncode == 1
    assert "nonexistent" in result.stderr
    assert "Traceback" not in result.stderr
