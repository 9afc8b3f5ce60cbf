"""Evaluation of a fitted model on test rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

lazy import pandas

from fastrec import metrics
from fastrec.data import Feedback, Interactions
from fastrec.data.partitioned import PartitionedFeedback
from fastrec.data.scale import Scale, compute_like_threshold
from fastrec.errors import ArgumentValueError, InputTypeError, InputValueError
from fastrec.evaluation.lists import USER_METRICS, ListTotals
from fastrec.evaluation.totals import Scoring
from fastrec.models import Model
from fastrec.models._core.partitioned import resolve_history
from fastrec.parallel.threads import use_threads
from fastrec.utils.tables import Columns, Tabular, transpose_rows
from fastrec.utils.validation import check_choice, check_integer, check_number
from fastrec.utils.warnings import warn_caller

type RatingsLike = object  # whatever `as_ratings` takes; frames share no base class
type History = dict[str, list[float]]  # a model's `history_`: per-epoch values by name

ERROR_METRICS = ("rmse", "mae")
METRICS = (*ERROR_METRICS, *USER_METRICS, "coverage")
DEFAULT_K = 10
_KEYS = *METRICS, "k", "threshold", "n_ratings", "n_unknown", "fit_seconds", "predict_seconds"


class MetricOptions(TypedDict, total=False):
    """The keyword parameters of `evaluate`."""

    by: str | None
    bins: Sequence[int] | None
    k: int | None
    threshold: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Tabular):
    """The result of `evaluate`. A metric that was not requested is None.

    Attributes
    ----------
    rmse, mae : float or None
        The errors over all test ratings, if the model predicts ratings.
    n_ratings : float
        The number of test pairs.
    n_unknown : float
        The number of test pairs whose user or item has no rating in the model. They are
        predicted like any other, and count in the errors.
    predict_seconds : float
        The duration of `model.predict`, or without errors, of the ranking; summed over partitions.
    bins : ErrorBins or None
        The errors by popularity.
    k : int or None
        The list length of the ranking metrics.
    threshold : float or None
        The lowest relevant rating.
    precision, recall, ndcg, hit_rate, map, mrr : float or None
        The ranking metrics at `k`, as means over the users who have a relevant test item.
    coverage : float or None
        The fraction of the training items that are in any of those users' lists.
    """

    rmse: float | None = None
    mae: float | None = None
    n_ratings: float
    n_unknown: float
    predict_seconds: float = field(compare=False)
    bins: metrics.ErrorBins | None = None
    k: int | None = None
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None
    ndcg: float | None = None
    hit_rate: float | None = None
    map: float | None = None
    mrr: float | None = None
    coverage: float | None = None

    def to_dict(self) -> dict[str, float]:
        """Return the scalar attributes that are not None, by name."""
        return {key: value for key in _KEYS if (value := getattr(self, key, None)) is not None}

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each bin if there are bins, else the single row of `to_dict`."""
        return self.bins.to_frame() if self.bins else pandas.DataFrame([self.to_dict()])

    def _build_columns(self) -> Columns:
        return transpose_rows(self.bins.to_rows() if self.bins else [self.to_dict()])

    def __repr__(self) -> str:
        values = (f"{key}={value:.4f}" for key, value in self.to_dict().items() if key in METRICS)
        return f"{type(self).__name__}({', '.join(values)}, n_unknown={self.n_unknown:.10g})"


def evaluate(
    model: Model,
    test: RatingsLike,
    *,
    by: str | None = None,
    bins: Sequence[int] | None = None,
    k: int | None = None,
    threshold: float | None = None,
    history: PartitionedFeedback | None = None,
) -> Evaluation:
    """Evaluate a fitted model on held-out rows. Ratings are predicted at their times.

    Parameters
    ----------
    model : Model
        A fitted model.
    test : Ratings, Interactions, data frame, sparse matrix or path
        The test rows. Every interaction is relevant. Partitioned data is scored on its workers.
    by : {"item", "user"}, optional
        Adds `.bins`: the error by that side's count of training ratings.
    bins : sequence of int, optional
        The lowest count of each bin; by default 1, 3, 10, 30, ... Without `by`, it bins by item.
    k : int, optional
        Adds the ranking metrics of each user's top `k` from `model.recommend`. For a ranking
        model it is 10 by default.
    threshold : float, optional
        The lowest relevant rating. By default it is three quarters of the way up the model's
        scale, which is 4 on a scale of 1 to 5.
    history : partitioned data, optional
        The training rows of a model that holds none, which its lists exclude. By default those of
        its fit, if that was of partitioned data and in this process.

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        If `model` is not a fitted model, an option is invalid, or no test rating is relevant.
    """
    check_model(model)
    check_metric_options(model, by, bins, k, threshold)
    k = DEFAULT_K if k is None and model.is_ranking_model else k
    with use_threads(model.n_threads):
        rows: Feedback | PartitionedFeedback
        if isinstance(test, PartitionedFeedback) or (k and isinstance(test, Interactions)):
            rows = test
        else:
            rows = model.convert_input(test)
        scale, has_bins = getattr(rows, "rating_scale", None), by is not None or bins is not None
        if not (has_errors := model.predicts_ratings_ and scale is not None) and has_bins:
            raise InputValueError(
                f"by and bins need predicted ratings, which {model!r} has none of here"
            )
        if not (has_errors or k):
            raise InputValueError("Interactions have no ratings to predict; pass k to score lists")
        threshold = None if k is None else _resolve_threshold(model, scale, threshold)
        scoring = Scoring(has_errors, by, bins, k and int(k), threshold)
        history = None if k is None else resolve_history(model._fitted, history, rows.user_ids.ids)
        if isinstance(rows, Feedback) and history is None:
            totals = scoring.compute_totals(model, rows)
        else:
            totals = scoring.sum_partitions(model, rows, history)
    results: dict[str, Any] = {}
    if k is not None:
        if not (lists := ListTotals(*totals.lists)).n_users:
            raise InputValueError(f"No test rating reaches the relevance threshold={threshold:g}")
        results |= lists.compute_metrics(model)
    if has_errors:
        mean_square, results["mae"] = (totals.errors / len(rows)).tolist()
        results["rmse"] = math.sqrt(mean_square)
        if not results["mae"] and len(set(model.rating_scale_)) == 1:
            warn_caller(
                f"Every rating is {model.rating_scale_[0]:g}, so an RMSE of 0 means nothing. They "
                "look like interactions: use read_interactions (--interactions) and Recommender"
            )
    if 2 * totals.n_cold_rows > len(rows):
        warn_caller(
            f"{totals.n_cold_rows / len(rows):.0%} of the test rows have a user that the model "
            "does not know, so the metrics mostly measure its fallback; "
            'consider by="last" (--split last)'
        )
    return Evaluation(
        n_ratings=len(rows),
        n_unknown=totals.n_unknown,
        predict_seconds=totals.seconds,
        bins=totals.bins if has_bins else None,
        k=scoring.k,
        threshold=threshold,
        **results,
    )


def _resolve_threshold(model: Model, scale: Scale | None, threshold: float | None) -> float | None:
    """`scale` is that of the test ratings, or None for interactions."""
    if scale is None and threshold is not None:
        raise InputValueError(
            f"threshold={threshold} is for ratings; every interaction is relevant"
        )
    if scale is not None and threshold is None:
        threshold = compute_like_threshold(getattr(model, "rating_scale_", scale))
    return None if threshold is None else float(threshold)


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        actual = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise InputTypeError(f"model must be a model instance, such as ItemKNN(), not {actual}")


def check_metric_options(
    model: Model,
    by: object = None,
    bins: Sequence[int] | None = None,
    k: object = None,
    threshold: object = None,
) -> None:
    """Validate the options of `evaluate`, which callers do before any fit."""
    if by is not None:
        check_choice("value of by", by, ("item", "user"))
    metrics.as_bin_edges(bins)
    if k is not None:
        check_integer("k", k, 1)
    if threshold is not None:
        check_number("threshold", threshold)
        if k is None and not model.is_ranking_model:
            raise ArgumentValueError(
                f"threshold={threshold} is for ranking metrics, and requires k"
            )
