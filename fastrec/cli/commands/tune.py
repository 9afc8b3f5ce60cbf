from typing import Annotated

from fastrec.cli import plots, specs
from fastrec.cli.holdout import HoldoutOptions, PlotFile, build_json_record, format_metrics
from fastrec.cli.inputs import RatingOptions
from fastrec.cli.options import AsJson, ComputeOptions, ModelOptions, RatingsFile, make_option
from fastrec.cli.outputs import check_outputs, describe_saved_model
from fastrec.cli.terminal import print_json, print_status, print_table
from fastrec.errors import ArgumentValueError
from fastrec.utils.text import escape_control_characters
lazy from fastrec.evaluation import SearchResult, grid_search
lazy from fastrec.models import Model

_GRID_HELP = "The values to try: a,b,c or 1..50 or 0..1:0.25. Repeatable."
_GRID = make_option("PARAMETER=VALUES", _GRID_HELP, "--grid", "-g")
_METRIC_HELP = "By default ndcg for a ranking model, else rmse; or another column of the table."
_OUTPUT_HELP = "Fit the best candidate on all of DATA, and save it."


def run_command(
    *,
    path: RatingsFile,
    model_options: ModelOptions,
    grid: Annotated[list[str] | None, _GRID] = None,
    metric: Annotated[str | None, make_option("NAME", _METRIC_HELP)] = None,
    output: Annotated[str | None, make_option("MODEL", _OUTPUT_HELP, "--output", "-o")] = None,
    holdout: HoldoutOptions,
    as_json: AsJson = False,
    plot: PlotFile = None,
    rating_options: RatingOptions,
    compute: ComputeOptions,
) -> None:
    """Find a model's best parameters.

    Every combination in the grid is evaluated, by default in 5 folds.
    """
    is_replaced = model_options.has_foreign_settings(grid)
    if not is_replaced:
        _parse_search(model_options, grid, compute.threads)  # fails before the data is read
    if output == "-":
        raise ArgumentValueError("--output - is not supported: tune prints its results to stdout")
    check_outputs([output, plot], [path, holdout.test, *rating_options.attribute_paths])
    if plot is not None:
        plots.check_plot_path(plot)
    if holdout.test is None and not holdout.uses_data_file:
        holdout.folds = 5
    with compute.connect_cluster():
        ratings = rating_options.read_with_attributes(path)
        if is_replaced:
            model_options.choose_factor_model(ratings)
        model, axes = _parse_search(model_options, grid, compute.threads)
        splits = holdout.build_splits(ratings, rating_options)
        refit, options = output is not None, holdout.metric_options
        search = grid_search(
            model, axes, ratings, splits, metric=metric, refit=refit, n_jobs=holdout.jobs, **options
        )
    try:
        (_print_record if as_json else _print_candidates)(search)
    finally:  # write the files even if stdout is a closed pipe
        if output is not None:
            search.best_model.save(output)
        if plot is not None:
            plots.plot_search(plot, search, axes)
    if output is not None:
        description = describe_saved_model(output, True, ratings.row_name)
        print_status(f"Fitted the best on all {ratings.row_name}s, and {description}")


def _parse_search(
    options: ModelOptions, grid: list[str] | None, threads: int | None
) -> tuple[Model, dict[str, list[object]]]:
    model = options.build_model(threads)
    if not grid:
        names = ", ".join(specs.get_parameter_types(type(model))) or "none"
        raise ArgumentValueError(f"--grid PARAMETER=a,b,c is required. Parameters: {names}.")
    return model, specs.parse_grid(type(model), grid)


def _print_record(search: SearchResult) -> None:
    pairs = zip(search.candidates, search.results, strict=True)
    candidates = [{"params": params, **build_json_record(result)} for params, result in pairs]
    summary = {name: getattr(search, name) for name in ("metric", "best_params", "best_score")}
    print_json(summary | {"candidates": candidates})


def _print_candidates(search: SearchResult) -> None:
    rows = [
        [*map(specs.format_value, params.values()), *format_metrics(result).values(), ""]
        for params, result in zip(search.candidates, search.results, strict=True)
    ]
    rows[search.best_index][-1] = "best"
    header = [*search.best_params, *format_metrics(search.results[0]), ""]
    print_table(header, rows, text_columns=(), n_keys=len(search.best_params))
    settings = (f"{name}={specs.format_value(value)}" for name, value in search.best_params.items())
    print(f"\nBest: --set {escape_control_characters(','.join(settings))}")
