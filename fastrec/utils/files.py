"""Path expansion and atomic file replacement."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastrec.utils.interrupts import raise_pending_interrupt
from fastrec.utils.typing import StrPath


def expand_path(path: StrPath) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, this accepts a file named `~name`."""
    return Path(os.path.expanduser(path))


@contextmanager
def replace_atomically(path: StrPath, new_file_mode: int = 0o666) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block raises no exception.

    The temporary file has the target's directory and suffix. A pipe or a device cannot be
    replaced, so its own path is yielded. A new file gets `new_file_mode` masked by the umask, and
    an existing file keeps its mode.
    """
    target = expand_path(path)
    temporary = None
    try:
        mode = target.stat().st_mode if target.exists() else None
        if os.fspath(path).endswith(os.sep) or (mode is not None and stat.S_ISDIR(mode)):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if mode is not None and (not stat.S_ISREG(mode) or _is_descriptor(target)):
            yield target
            return
        if mode is not None and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        target = Path(os.path.realpath(target))
        temporary = target.with_name(f".{target.stem[:32]}.{secrets.token_hex(6)}{target.suffix}")
        # Owner-only during the write, since the existing file's mode may be restrictive.
        temporary.touch(new_file_mode if mode is None else 0o600, exist_ok=False)
        try:
            yield temporary
            with open(temporary, "rb+") as file:
                os.fsync(file.fileno())
            if mode is not None:
                temporary.chmod(stat.S_IMODE(mode))
            raise_pending_interrupt()
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        if error.errno is None or str(error.filename) not in ("None", str(temporary)):
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def _is_descriptor(path: Path) -> bool:
    """Detect aliases such as /dev/stdout, which may resolve to a file that is already open."""
    name = os.path.abspath(path)
    return name in ("/dev/stdout", "/dev/stderr") or name.startswith(("/dev/fd/", "/proc/self/fd/"))
