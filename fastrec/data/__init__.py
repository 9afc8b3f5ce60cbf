"""Ratings, interactions, the id map, attribute tables, splits and synthetic data."""

from fastrec.data.attributes import Attributes
from fastrec.data.feedback import Feedback
from fastrec.data.generated import generate_ratings
from fastrec.data.ids import IdMap, as_ids, is_single_id
from fastrec.data.interactions import Interactions
from fastrec.data.ratings import Ratings
from fastrec.data.times import MISSING_TIME, as_times
lazy from fastrec.io.reading import read_history

__all__ = [
    "MISSING_TIME",
    "Attributes",
    "Feedback",
    "IdMap",
    "Interactions",
    "Ratings",
    "as_ids",
    "as_times",
    "generate_ratings",
    "is_single_id",
    "read_history",
]
