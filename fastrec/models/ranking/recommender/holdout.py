"""Training rows that are held out to choose settings, and the quality of lists on them."""

from dataclasses import dataclass, replace

import numpy as np

from fastrec.kernels.sparse.csr import Csr, concatenate_ranges, take_timed_rows
from fastrec.metrics import compute_user_metrics
from fastrec.models._core.training import TrainingSet
from fastrec.models.ranking.weighting import sort_entries
from fastrec.utils.typing import Int32Array, Int64Array

LIST_LENGTH = 20  # deeper than a typical list, which lowers the noise of a comparison
N_STANDARD_ERRORS = 2  # a smaller gain does not override a default, so that refits agree
_RANDOM_FRACTION, _MAX_RANDOM_ROWS = 0.15, 30
_LATEST_FRACTION, _MAX_LATEST_ROWS = 0.1, 4
_MAX_FRACTION, _MAX_ROWS = 0.2, 50_000  # of all rows
_MIN_USERS, _MAX_USERS, _MAX_SCORES = 2_000, 10_000, 3e8


@dataclass(frozen=True)
class Holdout:
    """`training` lacks the held-out rows. The other fields have a row for each of `users`."""

    training: TrainingSet
    users: Int32Array
    histories: Csr
    times: Int64Array | None
    targets: Csr
    latest_targets: Csr  # those that are held out as their user's latest

    def flag_hits(self, items: np.ndarray) -> np.ndarray:
        return self.targets.flag_stored(np.arange(len(items))[:, None], items)


def compute_ndcg(hits: np.ndarray, n_relevant: np.ndarray) -> np.ndarray:
    """Return each user's NDCG at the width of `hits`; 0 for a user with no relevant item."""
    return compute_user_metrics(hits, n_relevant.clip(1), hits.shape[1])["ndcg"]


def hold_out_rows(training: TrainingSet, holds_random: bool, rng: np.random.Generator) -> Holdout:
    """Hold out rows of a sample of the users: any latest ones, and optionally random ones."""
    matrix, holds_latest = training.matrix, training.times is not None
    n_users = int(np.clip(_MAX_SCORES / matrix.n_columns, _MIN_USERS, _MAX_USERS))
    users = rng.permutation(np.flatnonzero(matrix.counts > 1))[:n_users].astype(np.int32)
    counts = matrix.counts[users]
    n_latest = np.minimum(np.ceil(_LATEST_FRACTION * counts), _MAX_LATEST_ROWS) * holds_latest
    n_random = np.minimum(_RANDOM_FRACTION * counts + rng.random(len(users)), _MAX_RANDOM_ROWS)
    n_held = (n_latest + np.floor(n_random) * holds_random).clip(1, counts - 1).astype(np.int64)
    n_users = int(
        np.cumsum(n_held).searchsorted(min(_MAX_FRACTION * matrix.nnz, _MAX_ROWS), "right")
    )
    order = np.argsort(users[:n_users])
    users, n_latest, n_held = users[order], n_latest[order], n_held[order]
    rows, times = take_timed_rows(matrix, training.times, users)
    # Distances from the end of each row, in an order that ends with the rows to hold out.
    distances = np.repeat(rows.indptr[1:], rows.counts) - np.arange(rows.nnz)
    keys = rng.random(rows.nnz)
    if times is not None:
        by_time = np.lexsort((keys, times, rows.expand_row_indices()))
        keys[by_time[distances <= np.repeat(n_latest, rows.counts)]] = 1
    is_held = np.zeros(rows.nnz, bool)
    is_held[sort_entries(rows, keys)[distances <= np.repeat(n_held, rows.counts)]] = True
    is_retained = np.ones(matrix.nnz, bool)
    is_retained[concatenate_ranges(matrix.indptr[users], rows.indptr)[is_held]] = False
    retained_times = None if training.times is None else training.times[is_retained]
    retained = replace(training, matrix=matrix.filter_entries(is_retained), times=retained_times)
    histories = take_timed_rows(retained.matrix, retained.times, users)
    return Holdout(
        retained, users, *histories, rows.filter_entries(is_held), rows.filter_entries(keys == 1)
    )


def is_improvement(new: np.ndarray, old: np.ndarray, n_errors: float = N_STANDARD_ERRORS) -> bool:
    """Whether the users' mean gain exceeds `n_errors` standard errors."""
    gains = new - old
    return bool(gains.mean() > n_errors * compute_standard_error(gains))


def compute_standard_error(gains: np.ndarray) -> float:
    return float(gains.std() / len(gains) ** 0.5)
