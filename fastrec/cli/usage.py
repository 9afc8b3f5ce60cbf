"""Validation of option values by the library's own checks, before any file is read."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastrec.errors import ArgumentValueError, InputError
lazy from fastrec.data.times import as_times


@contextmanager
def report_as_usage(prefix: str = "") -> Iterator[None]:
    """Give an input error the exit status of bad usage. The block must read only options."""
    try:
        yield
    except InputError as error:
        raise ArgumentValueError(f"{prefix}{error}") from None


def parse_time(name: str, text: str | None) -> int | None:
    """Return the epoch seconds of the option `name`."""
    with report_as_usage(f"{name}: "):
        return None if text is None else int(as_times(text)[0])
