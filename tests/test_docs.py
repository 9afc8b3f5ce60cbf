"""The manual's examples run, and its links resolve."""

import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import LocalCluster

from fastrec import generate_ratings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_examples(page):
    """Return the page's Python blocks, except downloads: those are tested on a local server."""
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [block for block in blocks if "_movielens(" not in block]


def write_input_files(directory):
    """Write the files that the examples read."""
    frame = generate_ratings(200, 80, 4000, with_times=True).to_frame()
    frame.to_csv(directory / "ratings.csv", index=False)
    frame.assign(time=0).to_csv(directory / "u.data", sep="\t", index=False, header=False)
    (directory / "users.dat").write_text(
        "".join(f"{user}::F::{user % 9}::1::0\n" for user in set(frame.user))
    )
    for name, side, column in [
        ("users", "user", "age"),
        ("movies", "item", "year"),
        ("scores", "item", "imdb"),
    ]:
        table = frame[[side]].drop_duplicates()
        table.assign(**{column: table[side] % 9}).to_csv(directory / f"{name}.csv", index=False)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page)], ids=lambda page: page.stem
)
def test_page_examples_run_in_order(page, tmp_path):
    write_input_files(tmp_path)
    script, code = tmp_path / "example.py", "\n".join(extract_examples(page))
    with ExitStack() as stack:
        if "tcp://" in code:
            cluster = LocalCluster(host="127.0.0.1", n_workers=1, dashboard_address=None)
            code = re.sub(r"tcp://[\w.:]+", stack.enter_context(cluster).scheduler_address, code)
        script.write_text(code)
        process = subprocess.run(
            [sys.executable, script], cwd=tmp_path, capture_output=True, text=True
        )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
