"""Grid search over model parameters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Unpack

import numpy as np
lazy import pandas

from fastrec.errors import ArgumentValueError, InputTypeError, InputValueError
from fastrec.evaluation import scoring, validation
from fastrec.evaluation.scoring import ERROR_METRICS, METRICS, MetricOptions, RatingsLike
from fastrec.evaluation.validation import CrossValidation, DaskClient, FitGroup, FoldsLike
from fastrec.models import Model
from fastrec.parallel.executor import use_dask_client
from fastrec.parallel.threads import use_threads
from fastrec.utils.tables import Columns, Tabular, transpose_rows
from fastrec.utils.typing import RandomStateLike
from fastrec.utils.validation import check_bool, check_choice, check_integer

type Grid = Mapping[str, Iterable[object]]
type Params = dict[str, object]

MAX_CANDIDATES = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class SearchResult(Tabular):
    """The result of `grid_search`.

    Attributes
    ----------
    candidates : list of dict
        The parameters of each candidate, in grid order.
    results : list of CrossValidation
        The result of each candidate.
    metric : str
        The metric that selected the best candidate.
    best_index : int
        The index of the best candidate; the first one if scores tie.
    best_model : Model
        The best candidate, fitted on all ratings unless ``refit=False``.
    """

    candidates: list[Params]
    results: list[CrossValidation]
    metric: str
    best_index: int
    best_model: Model

    @property
    def best_params(self) -> Params:
        """A copy of the best candidate's parameters."""
        return dict(self.candidates[self.best_index])

    @property
    def best_score(self) -> float:
        """The best candidate's mean `metric`."""
        return self.results[self.best_index].to_dict()[self.metric]

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each candidate: its parameters, then its mean metrics."""
        return pandas.DataFrame(self._build_rows())

    def _build_columns(self) -> Columns:
        return transpose_rows(self._build_rows())

    def _build_rows(self) -> list[Params]:
        rows = []
        for params, result in zip(self.candidates, self.results, strict=True):
            values = result.to_dict()
            if result.rmse_std is not None:
                values["rmse_std"] = result.rmse_std
            # The relevance threshold would shadow the k-NN parameter of the same name.
            values.pop("threshold", None)
            rows.append(params | values)
        return rows

    def __repr__(self) -> str:
        best = f"best_params={self.best_params}, {self.metric}={self.best_score:.4f}"
        return f"SearchResult({best}, of {len(self.candidates):,} candidates)"


def grid_search(
    model: Model,
    grid: Grid | Sequence[Grid],
    ratings: RatingsLike,
    folds: FoldsLike = 5,
    *,
    metric: str | None = None,
    refit: bool = True,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    client: DaskClient | None = None,
    **measures: Unpack[MetricOptions],
) -> SearchResult:
    """Cross-validate every combination in `grid`, and fit the best on all of `ratings`.

    Candidates that differ only in `model.adjustable` parameters share one fit in each fold.

    Parameters
    ----------
    model : Model
        Supplies the parameters that are not in `grid`. It is not modified.
    grid : dict of str to iterable, or list of such dicts
        Each parameter's values, as in ``{"n_neighbors": range(1, 51)}``. A list is searched as
        the union of its grids.
    ratings : Ratings, Interactions, data frame, sparse matrix or path
        The ratings to split and to refit on.
    folds, random_state, n_jobs, client, **measures
        As in `cross_validate`.
    metric : str, optional
        The attribute of `Evaluation` to select by. By default "ndcg" for a ranking model, and
        "rmse" for a rating model, which needs `k` for the ranking metrics.
    refit : bool, default True
        If False, `.best_model` is not fitted.

    Returns
    -------
    SearchResult

    Raises
    ------
    InputError
        If an argument is invalid, or a grid names an unknown parameter, has an empty list of
        values, or has more than 100,000 combinations.
    """
    scoring.check_model(model)
    scoring.check_metric_options(model, **measures)
    check_bool("refit", refit)
    is_ranking = model.is_ranking_model
    metric = (
        check_choice("metric", metric, METRICS)
        if metric is not None
        else "ndcg"
        if is_ranking
        else "rmse"
    )
    if not (metric in ERROR_METRICS or is_ranking or measures.get("k")):
        raise ArgumentValueError(f"metric={metric!r} requires k, the list length")
    candidates, group_indices = _expand_grid(grid, model)
    groups = [_build_group(model, [candidates[i] for i in indices]) for indices in group_indices]
    with use_threads(model.n_threads), use_dask_client(client):
        ratings = model.convert_input(ratings)
        splits = validation.as_splits(model, ratings, folds, random_state)
        results = validation.validate_groups(groups, splits, measures, n_jobs, "Fits")
        results = [results[index] for index in np.argsort(np.concatenate(group_indices))]
        scores = [getattr(result, metric) for result in results]
        if None in scores:
            raise ArgumentValueError(
                f"metric={metric!r} needs predicted ratings; use one such as ndcg"
            )
        best_index = scores.index(min(scores) if metric in ERROR_METRICS else max(scores))
        best_model = model.clone(**candidates[best_index])
        if refit:
            best_model.fit(ratings)
    return SearchResult(candidates, results, metric, best_index, best_model)


def _expand_grid(grid: Grid | Sequence[Grid], model: Model) -> tuple[list[Params], list[list[int]]]:
    """Return the candidates, and the indices of each group of them that can share a fit."""
    subgrids = grid if isinstance(grid, Sequence) else [grid]
    if not subgrids or not all(isinstance(subgrid, Mapping) for subgrid in subgrids):
        raise InputTypeError(f"grid must be a dict of lists or a list of such dicts, not {grid!r}")
    candidates: list[Params] = []
    groups: dict[tuple[int, ...], list[int]] = {}
    for subgrid_index, subgrid in enumerate(subgrids):
        axes = {name: _as_value_list(name, values) for name, values in subgrid.items()}
        check_integer("The size of grid", prod(map(len, axes.values())), 1, MAX_CANDIDATES)
        # Group by index, because the values need not be hashable.
        for indices in product(*(range(len(values)) for values in axes.values())):
            index_by_name = dict(zip(axes, indices, strict=True))
            fit_key = (index_by_name[name] for name in axes if name not in model.adjustable)
            groups.setdefault((subgrid_index, *fit_key), []).append(len(candidates))
            candidates.append({name: axes[name][index] for name, index in index_by_name.items()})
    return candidates, list(groups.values())


def _as_value_list(name: str, values: object) -> list[object]:
    if name == "n_threads":
        raise InputValueError("n_threads changes no result; set it on the model, not in grid")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputTypeError(f"grid[{name!r}] must be a list of values, such as [{values!r}]")
    if not (value_list := values.tolist() if isinstance(values, np.ndarray) else list(values)):
        raise InputValueError(f"grid[{name!r}] has no values")
    return value_list


def _build_group(model: Model, candidates: list[Params]) -> FitGroup:
    names = [name for name in candidates[0] if name in model.adjustable]
    adjustments = [{name: params[name] for name in names} for params in candidates]
    model = model.clone(**candidates[0])
    return FitGroup(model.clone(**model.draw_seeds()), adjustments)
