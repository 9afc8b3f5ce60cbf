"""Converts a testset to inner ids, and estimates to `Prediction`s, without per-row Python."""

from collections.abc import Iterable, Sequence

import numpy as np
from surprise import Prediction

from fastrec._kernels import testsets
from fastrec.errors import InputTypeError

type InnerIds = dict[object, int]  # by raw id
type Testset = Iterable[Sequence[object]]  # rows of (raw user id, raw item id, rating)
type QueryRows = list[Sequence[object]]
type Template = dict[str, object]


class Details:
    """The `details` of many predictions: a few template dicts, and each one's template index."""

    def __init__(self, length: int) -> None:
        self.templates: list[Template] = [{"was_impossible": False}]
        self.indices = np.zeros(length, np.int32)

    def assign_templates(
        self, mask: np.ndarray, templates: list[Template], indices: np.ndarray | int = 0
    ) -> None:
        """Assign `templates[indices]` to the predictions in `mask`."""
        self.indices[mask] = len(self.templates) + indices
        self.templates += templates


def encode_testset(
    testset: Testset, users: InnerIds, items: InnerIds
) -> tuple[QueryRows, np.ndarray]:
    """Return the rows as a list, and their int32 inner ids, shape (2, n_rows); -1 is unknown."""
    rows: QueryRows = testset if type(testset) is list else list(map(tuple, testset))
    codes = np.empty((2, len(rows)), np.int32)
    testsets.encode_rows(rows, users, items, codes)
    for column, (inner_ids, side) in enumerate([(users, "user"), (items, "item")]):
        unknown = np.flatnonzero(codes[column] < 0).tolist() if inner_ids else []
        for raw_id in {rows[index][column] for index in unknown}:
            check_id_type(inner_ids, raw_id, side)
    return rows, codes


def build_predictions(
    rows: QueryRows, estimates: np.ndarray, details: Details | None, verbose: bool
) -> list[Prediction]:
    details, estimates = details or Details(len(rows)), np.ascontiguousarray(estimates, np.float64)
    predictions = testsets.build_predictions(
        rows, Prediction, estimates, details.templates, details.indices
    )
    if verbose:
        for prediction in predictions:
            print(prediction)
    return predictions


def check_id_type(inner_ids: InnerIds, raw_id: object, side: str) -> None:
    """Reject 196 for "196" and the reverse, for which Surprise silently predicts the mean."""
    if raw_id in inner_ids:
        return
    converted = int(raw_id) if isinstance(raw_id, str) and raw_id.isdecimal() else str(raw_id)
    is_text = isinstance(raw_id, str)
    if converted in inner_ids and not any(isinstance(key, str) == is_text for key in inner_ids):
        raise InputTypeError(
            f"The trainset has the {side} {converted!r} ({type(converted).__name__}), not "
            f"{raw_id!r} ({type(raw_id).__name__}). Pass raw ids in the type they were loaded with."
        )
