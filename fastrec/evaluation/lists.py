"""The quality of a fitted model's lists on test rows."""

from typing import NamedTuple

import numpy as np

from fastrec.data import Feedback
from fastrec.metrics import compute_user_metrics
from fastrec.models import Model
from fastrec.utils.progress import track_progress

USER_METRICS = "precision", "recall", "ndcg", "hit_rate", "map", "mrr"
_MAX_ITEMS_PER_CHUNK = 1 << 20


class ListTotals(NamedTuple):
    """Sums over the users who have a relevant test item, which partitions can add up."""

    n_users: int
    metrics: np.ndarray  # in the order of `USER_METRICS`
    is_listed: np.ndarray  # by item code

    def compute_metrics(self, model: Model) -> dict[str, float]:
        n_known = np.count_nonzero(model.rating_counts([], model.item_ids_)[1])
        means = dict(zip(USER_METRICS, (self.metrics / self.n_users).tolist(), strict=True))
        return means | {"coverage": float(self.is_listed.sum() / n_known)}


def sum_list_metrics(
    model: Model, test: Feedback | None, k: int, threshold: float | None
) -> ListTotals:
    """Score the lists of the users who have a rating from `threshold` up, or any interaction."""
    known_ids, list_length = model.item_ids_, min(k, len(model.item_ids_))
    is_listed = np.zeros(len(known_ids) + 1, bool)
    if test is not None and threshold is not None:
        is_relevant = test.values >= np.float32(threshold)
        test = test.take(is_relevant) if is_relevant.any() else None
    if test is None:
        return ListTotals(0, np.zeros(len(USER_METRICS)), is_listed[:-1])
    # By the model's item code, followed by the padding of short lists.
    test_codes = np.append(test.item_ids.get_codes(known_ids, "item"), np.int32(-1))
    hits = np.zeros((test.n_users, list_length), bool)
    chunk_size = max(1, _MAX_ITEMS_PER_CHUNK // list_length)
    with track_progress("Ranking test users", len(hits)) as advance:
        for start in range(0, len(hits), chunk_size):
            chunk = slice(start, min(start + chunk_size, len(hits)))
            items = model.recommend(test.user_ids.ids[chunk], list_length).item_codes
            hits[chunk] = test.matrix.slice_rows(chunk).flag_stored(
                np.arange(len(items))[:, None], test_codes[items]
            )
            is_listed[items] = True
            advance(len(items))
    by_user = compute_user_metrics(hits, test.matrix.counts, k)
    sums = np.array([by_user[name].sum() for name in USER_METRICS])
    return ListTotals(len(hits), sums, is_listed[:-1])
