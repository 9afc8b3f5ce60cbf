"""Helpers of both study scripts: the split, the hyperparameter search and table output."""

from collections.abc import Iterable, Sequence
from typing import Any

import fastrec
from fastrec.models import Model


def split_last_tenth(ratings: fastrec.Ratings) -> tuple[fastrec.Ratings, fastrec.Ratings]:
    """The contest's rows are shuffled, so the last tenth is a random sample."""
    cut = len(ratings) - len(ratings) // 10
    return ratings[:cut], ratings[cut:]


def search_parameters(
    model: Model, grid: dict[str, list], train: fastrec.Ratings
) -> dict[str, Any]:
    """Return the best of `grid` on a validation tenth of `train`."""
    return fastrec.grid_search(
        model, grid, train, folds=[train.split(0.1)], refit=False
    ).best_params


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    print(f"\n### {title}\n")
    for section in [header, ["---"] * len(header)], rows:
        for cells in section:
            print(f"| {' | '.join(cells)} |", flush=True)
