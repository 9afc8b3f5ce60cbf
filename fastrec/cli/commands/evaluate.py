import os
from typing import Annotated
lazy from zipfile import is_zipfile

from fastrec.cli import plots, specs
from fastrec.cli.holdout import HoldoutOptions, PlotFile, build_json_record, format_metrics
from fastrec.cli.inputs import RatingOptions, check_test_scale, get_id_types, parse_numbers
from fastrec.cli.options import AsJson, ComputeOptions, ModelOptions, RatingsFile, make_option
from fastrec.cli.outputs import check_outputs
from fastrec.cli.terminal import print_json, print_table
from fastrec.errors import ArgumentValueError
from fastrec.utils.warnings import warn_caller
lazy from fastrec.data import Feedback
lazy from fastrec.evaluation import CrossValidation, Evaluation, cross_validate, evaluate
lazy from fastrec.evaluation.scoring import DEFAULT_K, check_metric_options
lazy from fastrec.models import Model, Popularity

_LEAKAGE_SAMPLE_SIZE = 20


def run_command(
    *,
    path: RatingsFile,
    model_options: ModelOptions,
    holdout: HoldoutOptions,
    by: Annotated[str | None, make_option("item|user", "Add the error by its popularity.")] = None,
    bins: Annotated[str | None, make_option("N,N,...", "The bins' lowest rating counts.")] = None,
    as_json: AsJson = False,
    plot: PlotFile = None,
    rating_options: RatingOptions,
    compute: ComputeOptions,
) -> None:
    """Compare models on held-out ratings or events.

    Repeat --model to compare several. By default a random 10% of DATA is held out. A --model may
    be a saved file, which is tested on --test, or else on all of DATA. A ranking model gets ranking
    metrics, beside those of popularity.
    """
    options = holdout.metric_options | {"by": by, "bins": parse_numbers("--bins", bins, int)}
    side = by or ("item" if bins else None)
    if not model_options.model and holdout.test and os.path.isfile(path) and is_zipfile(path):
        model_options.model = [path]
    rows = None
    if model_options.has_foreign_settings():
        rows = rating_options.read_with_attributes(path)
        model_options.choose_factor_model(rows)
    labels = list(dict.fromkeys(model_options.model_specs))
    saved = [label for label in labels if _is_model_path(label)]
    unfitted = [label for label in labels if label not in saved]
    if saved and holdout.test is None and (unfitted or holdout.uses_data_file):
        raise ArgumentValueError(f"{saved[0]} may have been trained on {path}; use --test FILE")
    models = dict(zip(unfitted, model_options.build_models(unfitted, compute.threads), strict=True))
    check_outputs([plot], [path, holdout.test, *saved, *rating_options.attribute_paths])
    models = {
        label: compute.load_model(label) if label in saved else models[label] for label in labels
    }
    if ranking_labels := [label for label in labels if models[label].is_ranking_model]:
        options["k"] = DEFAULT_K if holdout.k is None else holdout.k
        if not any(isinstance(model, Popularity) for model in models.values()):
            is_saved = ranking_labels[0] in saved
            models["popularity"] = (
                Popularity.from_model(models[ranking_labels[0]])
                if is_saved
                else Popularity(n_threads=compute.threads)
            )
            unfitted += ["popularity"] * (not is_saved)
    check_metric_options(models[labels[0]], **options)
    if plot is not None:
        plots.check_plot_path(plot)
        if not (side or any(hasattr(type(model), "history_") for model in models.values())):
            raise ArgumentValueError("--plot requires --by, or a model with a learning curve (sgd)")

    results: dict[str, Evaluation] = {}
    histories, test_sets = {}, {}  # a test set is read once for each pair of id types
    with compute.connect_cluster():
        if unfitted:
            rows = rows or rating_options.read_with_attributes(path)
            splits = holdout.build_splits(rows, rating_options)
            test_sets = {get_id_types(rows): splits[0][1]} if saved else {}
        for label, model in models.items():
            # The added baseline predicts no ratings, so it has no errors to bin.
            metrics = options if label in labels else options | {"by": None, "bins": None}
            if label in unfitted:
                validation = cross_validate(model, folds=splits, n_jobs=holdout.jobs, **metrics)
                results[label], histories[label] = validation, validation.folds[0].history or {}
                continue
            if (id_types := model.id_types_) not in test_sets:
                test_sets[id_types] = rating_options.read_rows(holdout.test or path, id_types)
            check_test_scale(test_sets[id_types], model)
            if model.has_history_ and label in saved:
                _warn_of_leakage(label, model, test_sets[id_types])
            results[label] = evaluate(model, test_sets[id_types], **metrics)
            histories[label] = getattr(model, "history_", None) or {}
    try:
        if as_json:
            print_json([_build_record(label, models[label], results[label]) for label in models])
        else:
            _print_results(results, side)
    finally:  # write the plot even if stdout is a closed pipe
        if plot is not None:
            plots.plot_evaluation(plot, results, histories, side)


def _warn_of_leakage(label: str, model: Model, test: Feedback) -> None:
    """Warn if test pairs are training pairs, which `recommend` reveals by excluding them."""
    sample = test[:: max(1, len(test) // _LEAKAGE_SAMPLE_SIZE)]
    is_known = model.rating_counts([], sample.items)[1] > 0
    pairs = zip(sample.users[is_known].tolist(), sample.items[is_known].tolist(), strict=True)
    if count := sum(not len(model.recommend(user, 1, allow=[item]).items) for user, item in pairs):
        overlap = f"{count} of {len(sample)} sampled test pairs"
        warn_caller(f"{label} was trained on {overlap}, so its metrics are misleading")


def _is_model_path(label: str) -> bool:
    is_path = os.path.exists(label) or os.sep in label
    return is_path and specs.get_model_name(label) not in specs.MODELS


def _build_record(label: str, model: Model, result: Evaluation) -> dict[str, object]:
    return {"model": label, **build_json_record(result), "params": model.get_params(deep=False)}


def _print_results(results: dict[str, Evaluation], side: str | None) -> None:
    rows, bin_rows = [], []
    for label, result in results.items():
        row, folds = {"model": label, **format_metrics(result)}, getattr(result, "folds", [result])
        row |= {"unknown": f"{sum(fold.n_unknown for fold in folds):,}", "fit s": "-"}
        if isinstance(result, CrossValidation):
            if result.rmse_std is not None and len(folds) > 1:
                row["RMSE"] += f" ±{result.rmse_std:.4f}"
            row["fit s"] = f"{result.fit_seconds:.2f}"
        rows.append(row | {"predict s": f"{result.predict_seconds:.2f}"})
        bin_rows += [(label, bin_row) for bin_row in result.bins.to_rows()] if result.bins else []
    header = max((list(row) for row in rows), key=len)
    print_table(header, [[row.get(name, "-") for name in header] for row in rows], n_keys=1)
    if side is not None:
        print(f"\nError by the {side}'s count of training ratings\n")
        cells = [
            (row["bin"], label, f"{row['n_ratings']:,}", f"{row['rmse']:.4f}", f"{row['mae']:.4f}")
            for label, row in sorted(bin_rows, key=lambda pair: pair[1]["min_count"])
        ]
        print_table(["count", "model", "test ratings", "RMSE", "MAE"], cells, text_columns=(0, 1))
