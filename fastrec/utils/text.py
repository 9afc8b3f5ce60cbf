"""Formatting of text for messages and terminals."""

import re
from typing import SupportsInt

# Control codes, line separators, bidirectional marks and surrogates.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: object) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_count(number: SupportsInt, noun: str) -> str:
    """Return, for example, "1 rating" or "2,000 ratings"."""
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"
