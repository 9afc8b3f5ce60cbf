"""Cross-validation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from numbers import Number
from operator import add
from statistics import fmean, pstdev
from time import perf_counter
from typing import NamedTuple, Self, Unpack, cast

lazy import pandas
lazy from distributed import Client

from fastrec.data import Feedback
from fastrec.data.splits import Folds
from fastrec.errors import InputTypeError, InputValueError
from fastrec.evaluation import scoring
from fastrec.evaluation.scoring import Evaluation, History, MetricOptions, RatingsLike
from fastrec.models import Model
from fastrec.models._core.jobs import run_tasks
from fastrec.parallel.executor import use_dask_client
from fastrec.parallel.threads import use_threads
from fastrec.utils.progress import track_progress
from fastrec.utils.tables import Columns, transpose_rows
from fastrec.utils.typing import RandomStateLike
from fastrec.utils.validation import as_seed

type DaskClient = Client  # lazily evaluated, so that `inspect.signature` works without Dask
type Splits = Sequence[tuple[Feedback, Feedback]]
type FoldsLike = int | Iterable[Sequence[RatingsLike]]  # a count, or (train, test) pairs


@dataclass(frozen=True, kw_only=True, repr=False)
class FoldEvaluation(Evaluation):
    """The `Evaluation` of one fold.

    Attributes
    ----------
    fit_seconds : float
        The duration of the fit.
    history : dict of str to list of float, or None
        The model's `history_`, if it has one.
    """

    fit_seconds: float = field(compare=False)
    history: History | None = field(compare=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class CrossValidation(Evaluation):
    """The means of the folds' metrics, counts and durations. `bins` pools the folds' errors.

    Attributes
    ----------
    fit_seconds : float
        The mean duration of a fit.
    folds : tuple of FoldEvaluation
        The result of each fold.
    """

    fit_seconds: float = field(compare=False)
    folds: tuple[FoldEvaluation, ...]

    @classmethod
    def from_folds(cls, folds: Sequence[FoldEvaluation]) -> Self:
        """Aggregate one or more folds that were evaluated with the same options."""
        rows = [fold.to_dict() for fold in folds]
        means = {name: fmean(row[name] for row in rows) for name in rows[0] if name != "k"}
        bins = folds[0].bins and reduce(add, (fold.bins for fold in folds))
        return cls(folds=tuple(folds), k=folds[0].k, bins=bins, **means)

    @property
    def rmse_std(self) -> float | None:
        """The population standard deviation of the folds' RMSE, if there is one."""
        return None if self.rmse is None else pstdev(fold.rmse or 0.0 for fold in self.folds)

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each fold."""
        return pandas.DataFrame([fold.to_dict() for fold in self.folds]).rename_axis("fold")

    def _build_columns(self) -> Columns:
        return transpose_rows([{"fold": i} | fold.to_dict() for i, fold in enumerate(self.folds)])


class FitGroup(NamedTuple):
    """An unfitted model, and the values of its adjustable parameters that share one fit."""

    model: Model
    adjustments: list[dict[str, object]]


def cross_validate(
    model: Model,
    ratings: RatingsLike | None = None,
    folds: FoldsLike = 5,
    *,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    client: DaskClient | None = None,
    **measures: Unpack[MetricOptions],
) -> CrossValidation:
    """Fit a copy of `model` on each fold's training ratings, and `evaluate` it on the test ratings.

    Parameters
    ----------
    model : Model
        The model, which is not modified.
    ratings : Ratings, Interactions, data frame, sparse matrix or path, optional
        The ratings to split. Required if `folds` is a count.
    folds : int or iterable of (train, test), default 5
        The number of folds, or explicit pairs.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the assignment of ratings to folds.
    n_jobs : int, optional
        The number of concurrent fits: by default 1, and with -1 one per thread. They divide the
        model's `n_threads`, and each needs its own memory. Results do not depend on it.
    client : distributed.Client, optional
        Runs the fits on this client's workers.
    **measures
        `by`, `bins`, `k` and `threshold`, as in `evaluate`.

    Returns
    -------
    CrossValidation

    Raises
    ------
    InputError
        If an argument is invalid, or `folds` is a count and `ratings` is None.
    """
    scoring.check_model(model)
    scoring.check_metric_options(model, **measures)
    with use_threads(model.n_threads), use_dask_client(client):
        group = FitGroup(model.clone(**model.draw_seeds()), [{}])
        splits = as_splits(model, ratings, folds, random_state)
        return validate_groups([group], splits, measures, n_jobs, "Folds")[0]


def as_splits(
    model: Model, ratings: RatingsLike | None, folds: FoldsLike, seed: RandomStateLike
) -> Splits:
    if isinstance(folds, Folds):
        return folds
    if isinstance(folds, Number | str) or not isinstance(folds, Iterable):
        if ratings is None:
            raise InputTypeError(f"folds={folds!r} requires ratings; or pass (train, test) pairs")
        return model.convert_input(ratings).folds(cast(int, folds), as_seed(seed))
    pairs = list(folds)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InputValueError("folds must be a count, or a list of one or more (train, test) pairs")
    return [(model.convert_input(train), model.convert_input(test)) for train, test in pairs]


def validate_groups(
    groups: list[FitGroup], splits: Splits, options: MetricOptions, n_jobs: int | None, label: str
) -> list[CrossValidation]:
    """Return one result for each adjustment of each group, in order."""
    n_folds, n_threads = len(splits), groups[0].model.n_threads
    tasks = [(group, fold) for group in groups for fold in range(n_folds)]
    results = run_tasks(_evaluate_fold, (splits, options), tasks, label, n_jobs, n_threads)
    return [
        CrossValidation.from_folds(folds)
        for start in range(0, len(results), n_folds)
        for folds in zip(*results[start : start + n_folds], strict=True)
    ]


def _evaluate_fold(
    shared: tuple[Splits, MetricOptions], task: tuple[FitGroup, int], n_threads: int | None
) -> list[FoldEvaluation]:
    (splits, options), (group, fold) = shared, task
    train, test = splits[fold]
    start_time = perf_counter()
    model = group.model.clone(n_threads=n_threads).fit(train)
    seconds, history = perf_counter() - start_time, getattr(model, "history_", None)
    results = []
    with track_progress("Testing", len(group.adjustments)) as advance:
        for params in group.adjustments:
            candidate = model.adjusted(**params) if params else model
            result = scoring.evaluate(candidate, test, **options)
            results.append(FoldEvaluation(**vars(result), fit_seconds=seconds, history=history))
            advance(1)
    return results
