"""Reads files and frames as ratings, interactions, pairs and attributes.

`sources` resolves a path to files, which `text` or `frames` opens as a `Table`. `roles` chooses
its columns, one DuckDB query reads them, and `values` and `times` convert each distinct string.
"""

from fastrec.io.reading.attributes import attach_attributes, read_attributes
from fastrec.io.reading.events import as_feedback, read_feedback, read_interactions
from fastrec.io.reading.readers import Pairs, as_ratings, read_history, read_pairs, read_ratings

__all__ = [
    "Pairs", "as_feedback", "as_ratings", "attach_attributes", "read_attributes", "read_feedback",
    "read_history", "read_interactions", "read_pairs", "read_ratings",
]  # fmt: skip
