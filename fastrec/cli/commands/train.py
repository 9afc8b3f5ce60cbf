from contextlib import nullcontext
from time import perf_counter
from typing import Annotated

from typer import Option

from fastrec.cli.inputs import RatingOptions
from fastrec.cli.options import ComputeOptions, ModelOptions, RatingsFile, make_option
from fastrec.cli.outputs import check_outputs, describe_saved_model, save_model
from fastrec.cli.terminal import print_status
from fastrec.errors import ArgumentValueError
lazy from fastrec.data import Feedback
lazy from fastrec.models import Recommender
lazy from fastrec.models._core.checkpoints import use_checkpoints
lazy from fastrec.models._core.partitioned import describe_unsupported_model

_CHECKPOINT_HELP = "With --scheduler: save the progress here, and resume from it."


def run_command(
    *,
    path: RatingsFile,
    output: Annotated[str, make_option("MODEL", "The file to write.", "--output", "-o")],
    model_options: ModelOptions,
    no_history: Annotated[bool, Option("--no-history", help="Omit the training ratings.")] = False,
    rating_options: RatingOptions,
    compute: ComputeOptions,
    checkpoint: Annotated[str | None, make_option("DIRECTORY", _CHECKPOINT_HELP)] = None,
) -> None:
    """Fit a model to ratings or events, and save it.

    With --scheduler, the workers read and hold the rows of bayesian, als, baseline and popularity.
    """
    is_replaced = model_options.has_foreign_settings() or (no_history and model_options.is_default)
    is_partitioned, reason = compute.scheduler is not None and path != "-", ""
    if not is_replaced:
        model = model_options.build_model(compute.threads)  # fails before the data is read
        if is_partitioned and not model.fits_partitioned:
            is_partitioned, reason = False, describe_unsupported_model(type(model).__name__)
    if checkpoint is not None and not is_partitioned:
        requirement = reason or "pass --scheduler, and a path as DATA"
        raise ArgumentValueError(f"--checkpoint is for a fit of partitioned data: {requirement}")
    check_outputs([output], [path, *rating_options.attribute_paths])
    no_history |= is_partitioned
    checkpoints = nullcontext() if checkpoint is None else use_checkpoints(checkpoint)
    with compute.connect_cluster(), checkpoints:
        if reason:
            print_status(f"Reading all rows in this process: {reason}")
        read_rows = (
            rating_options.read_partitioned
            if is_partitioned
            else rating_options.read_with_attributes
        )
        rows = [read_rows(path)]
        if isinstance(rows[0], Feedback):
            rating_options.suggest_interactions(rows[0])
        if is_replaced:
            model_options.choose_factor_model(rows[0])
        model = model_options.build_model(compute.threads)
        rating_options.report_unused_attributes(model)
        if no_history and isinstance(model, Recommender):
            raise ArgumentValueError(
                "recommender needs the histories, so it cannot take --no-history"
            )
        noun, start_time = rows[0].row_name, perf_counter()
        model.fit(rows.pop())  # passes the only reference, so that `fit` can free the rows
        seconds = perf_counter() - start_time
    save_model(model, output, not no_history)
    description = describe_saved_model(output, not no_history, noun)
    print_status(f"Fitted {model!r} in {seconds:.2f} s, and {description}")
    for line in repr(model.selection_).splitlines() if isinstance(model, Recommender) else ():
        print_status(f"  {line}")
