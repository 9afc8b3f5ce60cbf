import pytest
from typer.testing import CliRunner

import fastrec
from fastrec.cli import app


@pytest.fixture
def run_cli():
    """A function that runs a command line, asserts that it succeeds, and returns the result."""

    def invoke_command(line, *extra_arguments):
        result = CliRunner().invoke(app, [*line.split(), *extra_arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return invoke_command


@pytest.fixture
def get_error():
    """A function that runs a command line, asserts that it fails, and returns its stderr."""

    def invoke_command(line, exit_code=1):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (exit_code, "")
        assert result.stderr.splitlines()[-1].startswith("Error: ")
        return result.stderr

    return invoke_command


@pytest.fixture(scope="session")
def ratings():
    return fastrec.generate_ratings(80, 40, 1500, with_times=True)


@pytest.fixture(autouse=True)
def model(ratings, tmp_path, monkeypatch):
    """The model saved as `m` in the working directory, beside ratings, train and test CSV files."""
    monkeypatch.chdir(tmp_path)
    train, test = ratings.split(0.2)
    for name, subset in {"ratings": ratings, "train": train, "test": test}.items():
        subset.to_frame().to_csv(f"{name}.csv", index=False)
    model = fastrec.SGDFactorization(n_factors=4).fit(train)
    model.save("m")
    return model
