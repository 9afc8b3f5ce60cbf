"""A file's content, reloaded when the file changes."""

import logging
from collections.abc import Callable
from pathlib import Path
from threading import Lock

from fastrec.errors import InputError


class ReloadingFile[T]:
    def __init__(self, path: Path, load: Callable[[Path], T]) -> None:
        self._path, self._load, self._lock = path, load, Lock()
        self._version = self._read_version()
        self._content = load(path)

    def get_content(self) -> T:
        """Return the latest content that loaded without an error."""
        with self._lock:
            try:
                if (version := self._read_version()) != self._version:
                    self._version = version  # first, so that a damaged file is read only once
                    self._content = self._load(self._path)
            except InputError, OSError:
                logging.getLogger(__name__).exception("Could not reload %s", self._path)
            return self._content

    def _read_version(self) -> tuple[int, int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_ctime_ns, status.st_size
