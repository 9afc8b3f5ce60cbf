import os
from time import perf_counter
from typing import Annotated

from typer import Argument

from fastrec.cli.ids import IdFile, collect_ids, warn_of_unknown_ids
from fastrec.cli.inputs import RatingOptions
from fastrec.cli.options import ComputeOptions, ModelFile, Threads, make_option
from fastrec.cli.outputs import check_outputs, describe_saved_model, save_model
from fastrec.cli.terminal import print_status
from fastrec.errors import ArgumentValueError, NoRowsError
from fastrec.utils.text import format_count
from fastrec.utils.typing import IdArray
lazy from fastrec.data import Feedback, Interactions, Ratings
lazy from fastrec.models import Model

_DATA = Argument(metavar="NEW_DATA", help="New rows, of the kind that MODEL was fitted on.")
_OUTPUT = make_option("MODEL", "The file to write. It may be MODEL itself.", "--output", "-o")
_REMOVE_HELP = "Delete these users from the model, and skip their rows in NEW_DATA."


def run_command(
    *,
    model_file: ModelFile,
    path: Annotated[str | None, _DATA] = None,
    output: Annotated[str, _OUTPUT],
    remove_users: Annotated[list[str] | None, make_option("ID ...", _REMOVE_HELP)] = None,
    remove_users_file: IdFile = None,
    rating_options: RatingOptions,
    threads: Threads = None,
) -> None:
    """Add new rows, users and items to a saved model, or remove users from it."""
    if not (path or remove_users or remove_users_file or rating_options.attribute_paths):
        raise ArgumentValueError(
            "Specify NEW_DATA, --item-attributes, --remove-users or --remove-users-file"
        )
    if path is None and (file := next(filter(os.path.isfile, remove_users or []), None)):
        raise ArgumentValueError(
            f"--remove-users took the file {file} as an id. Put NEW_DATA before that option, "
            "or use --remove-users-file"
        )
    if path is None and rating_options.user_attributes:
        raise ArgumentValueError("--user-attributes requires NEW_DATA")
    check_outputs([output], [path, remove_users_file, *rating_options.attribute_paths])
    model, encoding = ComputeOptions(threads).load_model(model_file), rating_options.encoding
    noun = (Ratings if hasattr(model, "rating_scale_") else Interactions).row_name
    removed = collect_ids(remove_users, remove_users_file, model.user_ids_, "user", encoding)
    rows = None if path is None else _read_rows(path, rating_options, model)
    rating_options.report_unused_attributes(model)
    start_time, changes = perf_counter(), []
    if removed is not None:
        warn_of_unknown_ids(removed, model.user_ids_, "user", "it has nothing of theirs to remove")
        rows = None if rows is None else _drop_users(rows, removed)
    # The update comes first, so that the removal may include every earlier user.
    if rows is not None:
        previous, model = model, model.update(rows)
        changes.append(_describe_addition(previous, model, rows))
    elif items := rating_options.read_item_attributes(model.id_types_[1]):
        previous, model = model, model.update(item_attributes=items)
        changes.append(f"Added {format_count(_count_difference(model, previous)[2], 'item')}")
    if removed is not None:
        previous, model = model, model.remove_users(removed)
        n_rows, n_users, _ = _count_difference(previous, model)
        changes.append(f"Removed {format_count(n_users, 'user')} and {format_count(n_rows, noun)}")
    seconds = perf_counter() - start_time
    save_model(model, output, model.has_history_)
    description = describe_saved_model(output, model.has_history_, noun)
    for line in *changes, f"Updated {model!r} in {seconds:.2f} s, and {description}":
        print_status(line)


def _read_rows(path: str, rating_options: RatingOptions, model: Model) -> Feedback | None:
    try:
        return rating_options.read_with_attributes(path, model)
    except NoRowsError as error:
        print_status(str(error))
        return None


def _drop_users(rows: Feedback, users: IdArray) -> Feedback | None:
    if not rows.user_ids.flag_others(users).any():
        print_status("Skipped NEW_DATA: every row belongs to a removed user")
        return None
    retained = rows.drop_users(users)
    if n_skipped := len(rows) - len(retained):
        print_status(f"Skipped {format_count(n_skipped, 'new ' + rows.row_name)} of removed users")
    return retained


def _count_difference(larger: Model, smaller: Model) -> tuple[int, int, int]:
    """Return how many more rows, users and items `larger` has."""
    n_rows = [model.rating_counts(model.user_ids_, [])[0].sum() for model in (larger, smaller)]
    n_users = len(larger.user_ids_) - len(smaller.user_ids_)
    return int(n_rows[0] - n_rows[1]), n_users, len(larger.item_ids_) - len(smaller.item_ids_)


def _describe_addition(previous: Model, model: Model, rows: Feedback) -> str:
    n_rows, n_users, n_items = _count_difference(model, previous)
    ids = f"{format_count(n_users, 'user')} and {format_count(n_items, 'item')}"
    summary = f"Added {format_count(n_rows, rows.row_name)}, {ids}"
    if n_repeated := len(rows) - n_rows:
        effect = "replaced the rating" if isinstance(rows, Ratings) else "added to the weight"
        summary += f"; {effect} of {format_count(n_repeated, 'known pair')}"
    return summary
