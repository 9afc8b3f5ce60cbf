"""The sums behind an evaluation, over a local table or over each partition of one."""

import copy
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from fastrec import metrics
from fastrec.data import Feedback
from fastrec.data.partitioned import PartitionedFeedback, Rows, TableBuilder, as_partitioned
from fastrec.evaluation.lists import sum_list_metrics
from fastrec.models import Model
from fastrec.models._core.partitioned import assign_partitions


class Totals(NamedTuple):
    n_unknown: int
    n_cold_rows: int  # whose user is unknown
    errors: np.ndarray  # the sums of their squares and of their magnitudes
    bins: metrics.ErrorBins
    lists: Any  # the fields of `ListTotals`, or 0 without `k`
    seconds: float


class Scoring(NamedTuple):
    """The validated options of `evaluate`."""

    has_errors: bool
    by: str | None
    bins: Sequence[int] | None
    k: int | None
    threshold: float | None

    def compute_totals(self, model: Model, test: Feedback | None) -> Totals:
        """`test` is None for a partition without rows."""
        start_time = perf_counter()
        lists = 0 if self.k is None else sum_list_metrics(model, test, self.k, self.threshold)
        seconds, errors, bins = perf_counter() - start_time, np.zeros(2), self._build_empty_bins()
        if test is None:
            return Totals(0, 0, errors, bins, lists, 0)
        user_counts, item_counts = model.rating_counts(test.user_ids.ids, test.item_ids.ids)
        user_counts, item_counts = user_counts[test.user_codes], item_counts[test.item_codes]
        if self.has_errors:
            users, items, start_time = test.users, test.items, perf_counter()
            predicted, seconds = (
                model.predict(users, items, test.times),
                perf_counter() - start_time,
            )
            differences = np.abs(metrics.compute_errors(predicted, test.values))
            errors = np.array([np.square(differences).sum(), differences.sum()])
            if self.by is not None or self.bins is not None:
                counts = user_counts if self.by == "user" else item_counts
                bins = metrics.error_by_bins(predicted, test.values, counts, self.bins)
        n_unknown = int(np.count_nonzero((user_counts == 0) | (item_counts == 0)))
        return Totals(
            n_unknown, int(np.count_nonzero(user_counts == 0)), errors, bins, lists, seconds
        )

    def _build_empty_bins(self) -> metrics.ErrorBins:
        zeros = (0,) * len(edges := metrics.as_bin_edges(self.bins))
        return metrics.ErrorBins(edges, zeros, zeros, zeros)

    def sum_partitions(
        self,
        model: Model,
        test: Feedback | PartitionedFeedback,
        history: PartitionedFeedback | None,
    ) -> Totals:
        """With `history`, each test user's rows move to the partition that has their history."""
        histories: tuple[object, ...]
        if history is None:
            assert isinstance(test, PartitionedFeedback)
            partitions, histories = test.partitions, ()
        else:
            test, count = as_partitioned(test, history.partitions), history.n_partitions
            targets = assign_partitions(history, test.user_ids.ids)
            partitions = test.partitions.shuffle(
                Rows.route_by_user, Rows.concatenate, count, (targets, count), ()
            )
            histories = history.partitions, history.builder
        model = copy.copy(model).set_params(n_threads=None)
        return Totals(
            *partitions.map(self._score_rows, test.builder, model, *histories).compute_sum()
        )

    def _score_rows(self, rows: Rows, builder: TableBuilder, model: Model, *history: Any) -> Totals:
        if history:
            model = model._attach_history(*history)
        return self.compute_totals(model, builder.build_table(rows) if len(rows.users) else None)
