"""MovieLens, downloaded from GroupLens on demand and cached."""

import filecmp
import http.client
import os
import shutil
import sys
import tempfile
import urllib.request
import zipfile
import zlib
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fastrec.data import Ratings
from fastrec.io.reading import read_attributes, read_ratings
from fastrec.utils.files import expand_path, replace_atomically
from fastrec.utils.progress import track_progress
from fastrec.utils.typing import StrPath
from fastrec.utils.validation import check_choice

GROUPLENS = "https://files.grouplens.org/datasets/movielens"
TERMS = (
    "MovieLens belongs to GroupLens Research, University of Minnesota, and is for research. "
    "Credit it in what you publish (Harper and Konstan, 2015), imply no endorsement, and get "
    "GroupLens's permission before any commercial use. ml-100k and ml-1m, among others, may not "
    "be passed on. The full terms are in the data's README."
)
_TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 1 << 18


@dataclass(frozen=True)
class _Release:
    """The files of one release, and the column names of those without a header."""

    readme: str = "README.txt"
    ratings: str = "ratings.csv"
    items: str = "movies.csv"
    item_columns: str | None = None
    users: str | None = None
    user_columns: str | None = None
    encoding: str | None = None

    @property
    def files(self) -> list[str]:
        return [name for name in (self.readme, self.ratings, self.items, self.users) if name]


_GENRES = (
    "unknown,action,adventure,animation,children,comedy,crime,documentary,drama,fantasy,"
    "film_noir,horror,musical,mystery,romance,sci_fi,thriller,war,western"
)
_RELEASES = {
    "ml-latest-small": _Release(),
    "ml-100k": _Release(
        readme="README",
        ratings="u.data",
        items="u.item",
        item_columns=f"movie,title,released,_,url,{_GENRES}",
        users="u.user",
        user_columns="user,age,gender,occupation,zip",
        encoding="latin-1",
    ),
    "ml-1m": _Release(
        readme="README",
        ratings="ratings.dat",
        items="movies.dat",
        item_columns="movie,title,genres",
        users="users.dat",
        user_columns="user,gender,age,occupation,zip",
        encoding="latin-1",
    ),
    "ml-20m": _Release(),
    "ml-25m": _Release(),
    "ml-32m": _Release(),
}
NAMES = tuple(_RELEASES)


def fetch_movielens(
    name: str = "ml-latest-small", *, cache: StrPath | None = None, base_url: str = GROUPLENS
) -> Ratings:
    """Load a MovieLens release, downloading it first if it is not cached.

    Parameters
    ----------
    name : str, default "ml-latest-small"
        The release, one of `NAMES`.
    cache : path, optional
        The cache directory; by default `get_cache_directory()`.
    base_url : str, optional
        The URL of a mirror, in place of GroupLens.

    Returns
    -------
    Ratings
        The ratings, with the attributes of the movies and, if the release has any, of the users.

    Raises
    ------
    InputError
        If `name` is unknown.
    OSError
        If the download fails, is corrupt, or would replace a modified file in the cache.
    """
    directory, release = download_movielens(name, cache=cache, base_url=base_url), _RELEASES[name]
    tables = (release.users, release.user_columns), (release.items, release.item_columns)
    users, items = (
        read_attributes(directory / file, columns, int, release.encoding) if file else None
        for file, columns in tables
    )
    return read_ratings(directory / release.ratings).with_attributes(users, items)


def download_movielens(
    name: str = "ml-latest-small", *, cache: StrPath | None = None, base_url: str = GROUPLENS
) -> Path:
    """Download a MovieLens release unless it is cached, and print its terms of use to stderr.

    Parameters
    ----------
    name : str, default "ml-latest-small"
        The release, one of `NAMES`.
    cache : path, optional
        The cache directory; by default `get_cache_directory()`.
    base_url : str, optional
        The URL of a mirror, in place of GroupLens.

    Returns
    -------
    Path
        The directory of the release's files.

    Raises
    ------
    InputError
        If `name` is unknown.
    OSError
        If the download fails, is corrupt, or would replace a modified file in the cache.
    """
    release = _RELEASES[check_choice("MovieLens release", name, NAMES)]
    directory = (get_cache_directory() if cache is None else expand_path(cache)) / name
    if all((directory / file).is_file() for file in release.files):
        return directory
    url = f"{base_url.rstrip('/')}/{name}.zip"
    print(f"Downloading {url} to {directory}\n{TERMS}", file=sys.stderr)
    directory.parent.mkdir(parents=True, exist_ok=True)
    # The archive is an unnamed file, so even SIGKILL leaves no partial download.
    with tempfile.TemporaryFile(dir=directory.parent) as archive:
        _download_archive(url, archive)
        try:
            _extract_files(archive, release.files, directory)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
            raise OSError(f"{url} is damaged, or is not {name}: {error}") from None
    print(f"Terms of use: {directory / release.readme}", file=sys.stderr)
    return directory


def get_cache_directory() -> Path:
    """Return ``$FASTREC_CACHE``, else ``fastrec`` in ``$XDG_CACHE_HOME`` or ``~/.cache``."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "fastrec")
    return expand_path(os.environ.get("FASTREC_CACHE") or default)


def _download_archive(url: str, archive: IO[bytes]) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            size = int(response.headers.get("Content-Length", 0))
            with track_progress("Downloading", size) as advance:
                while block := response.read(_BLOCK_BYTES):
                    advance(archive.write(block))
    except (OSError, http.client.HTTPException) as error:
        raise OSError(f"Could not download {url}: {error}") from None
    if (received := archive.tell()) < size:
        raise OSError(f"The download of {url} was truncated at {received:,} of {size:,} bytes.")


def _extract_files(archive: IO[bytes], files: list[str], directory: Path) -> None:
    """Extract `files` into `directory`, or none of them if a checksum fails.

    An existing file with different content was modified by the user, and is not replaced.
    """
    directory.mkdir(exist_ok=True)
    try:
        with zipfile.ZipFile(archive) as zip_file, ExitStack() as stack:
            for file in files:
                target = directory / file
                temporary = stack.enter_context(replace_atomically(target))
                with zip_file.open(f"{directory.name}/{file}") as src, open(temporary, "wb") as dst:
                    shutil.copyfileobj(src, dst)
                if target.exists() and not filecmp.cmp(temporary, target, shallow=False):
                    raise FileExistsError(f"{target} differs from the release; move or delete it")
    except BaseException:
        with suppress(OSError):  # not empty: it has files from an earlier download
            directory.rmdir()
        raise
