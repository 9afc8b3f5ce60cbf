import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fastrec import datasets

RELEASES = {
    "ml-latest-small": {
        "README.txt": "Terms",
        "ratings.csv": "userId,movieId,rating,timestamp\n7,3,4.5,1000000000\n",
        "movies.csv": "movieId,title,genres\n3,Été,Drama\n",
    },
    "ml-100k": {
        "README": "Terms",
        "u.data": "7\t3\t4.5\t1000000000\n",
        "u.item": f"3|Été|01-Jan-1990||url{'|0' * 19}\n".encode("latin-1"),
        "u.user": "7|99|F|pilot|00000\n",
    },
    "ml-1m": {
        "README": "Terms",
        "ratings.dat": "7::3::4.5::1000000000\n",
        "movies.dat": "3::Été::Drama\n".encode("latin-1"),
        "users.dat": "7::F::99::0::00000\n",
    },
}


def build_archive(name, files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for file, content in files.items():
            writer.writestr(f"{name}/{file}", content)
    return archive.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(200 if self.server.body else 404)
        self.send_header("Content-Length", len(self.server.body) + self.server.missing_bytes)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("FASTREC_CACHE", str(tmp_path))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.missing_bytes = [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", RELEASES)
def test_a_release_is_fetched_once_and_shows_its_terms(server, tmp_path, capsys, name):
    server.body = build_archive(name, RELEASES[name] | {"other.txt": "unused"})
    for _ in range(2):
        ratings = datasets.fetch_movielens(name, base_url=server.url)
        assert (ratings.users[0], ratings.items[0], ratings.values[0]) == (7, 3, 4.5)
        assert ratings.item_attributes.column("title").tolist() == ["Été"]
        assert name == "ml-latest-small" or ratings.user_attributes.column("age").tolist() == [99]
    assert server.requests == [f"/{name}.zip"]
    assert capsys.readouterr().err.count(datasets.TERMS) == 1
    assert {path.name for path in tmp_path.rglob("*")} == {name, *RELEASES[name]}


ARCHIVE = build_archive("ml-1m", RELEASES["ml-1m"])


@pytest.mark.parametrize(
    ("body", "missing_bytes", "message"),
    [
        (ARCHIVE[:100], len(ARCHIVE) - 100, "truncated"),
        (ARCHIVE[:100], 0, "damaged"),
        (ARCHIVE.replace(b"F::99", b"M::99"), 0, "damaged"),
        (build_archive("ml-1m", {"README": "Terms"}), 0, "not ml-1m"),
        (b"", 0, "404"),
    ],
    ids=["truncated", "short", "corrupt", "other files", "absent"],
)
def test_a_failed_download_leaves_no_file(server, tmp_path, body, missing_bytes, message):
    server.body, server.missing_bytes = body, missing_bytes
    with pytest.raises(OSError, match=message):
        datasets.fetch_movielens("ml-1m", base_url=server.url)
    assert not list(tmp_path.iterdir())


def test_an_unknown_release_sends_no_request(server):
    with pytest.raises(ValueError, match="Did you mean 'ml-100k'"):
        datasets.fetch_movielens("ml100k", base_url=server.url)
    assert not server.requests


def test_a_download_does_not_replace_an_edited_file(server, tmp_path):
    server.body = ARCHIVE
    directory = datasets.download_movielens("ml-1m", base_url=server.url)
    (directory / "README").unlink()
    (directory / "ratings.dat").write_text("edited")
    with pytest.raises(FileExistsError, match=r"ratings\.dat differs"):
        datasets.download_movielens("ml-1m", base_url=server.url)
    assert (directory / "ratings.dat").read_text() == "edited"
