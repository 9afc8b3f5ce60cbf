"""Warnings about the data, attributed to the calling code."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"
_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


def warn_caller(message: str) -> None:
    """Issue a UserWarning from the first frame outside fastrec."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
    else:
        warnings.warn(message, skip_file_prefixes=(_PACKAGE_PREFIX,), stacklevel=1)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that takes this thread's messages, for a worker to return to its client."""
    with _collected.set(messages := list[str]()):
        yield messages
