from dataclasses import dataclass
from itertools import count
from typing import Annotated

from typer import Option

from fastrec.cli import inputs
from fastrec.cli.ids import IdFile, collect_ids, warn_of_unknown_ids
from fastrec.cli.lists import FilterOptions, ListOutput
from fastrec.cli.options import ComputeOptions, ModelFile, make_option
from fastrec.cli.outputs import check_outputs
from fastrec.cli.terminal import print_status
from fastrec.errors import ArgumentValueError, InputValueError
from fastrec.utils.text import format_count
from fastrec.utils.typing import IdArray
lazy from fastrec.data import Feedback, IdMap, as_ids, read_history
lazy from fastrec.integrations.dask import recommend_to_parquet
lazy from fastrec.io.reading.events import read_event_history
lazy from fastrec.models import Model

_HISTORY_HELP = "The item[,rating] rows of a new user, or additional rows of one --user."
_TRAINING_HELP = "With --scheduler: the rows to exclude, for a model that holds no history."


@dataclass
class UserOptions:
    user: Annotated[list[str] | None, make_option("ID ...", "These users.", "--user", "-u")] = None
    users_file: IdFile = None
    all_users: Annotated[bool, Option("--all", help="Every user of the model.")] = False
    history: Annotated[str | None, make_option("FILE", _HISTORY_HELP)] = None

    def __post_init__(self) -> None:
        has_users = bool(self.user) or self.users_file is not None or self.history is not None
        if has_users == self.all_users:
            raise ArgumentValueError(
                "Specify the users: --user, --users-file or --history; or --all"
            )

    def resolve_users(self, model: Model, reader: inputs.ScaleOptions) -> tuple[Model, IdArray]:
        """Return the model, with any --history folded in, and the user ids."""
        known_ids = model.user_ids_
        if self.all_users:
            return model, known_ids
        users = collect_ids(self.user, self.users_file, known_ids, "user", reader.encoding)
        if users is not None and self.history is None:
            warn_of_unknown_ids(users, known_ids, "user", "they get the top items for a new user")
            return model, users
        users = as_ids([_find_unused_id(known_ids)]) if users is None else users
        if len(users) != 1:
            raise ArgumentValueError(f"--history requires one user, not {len(users):,}")
        path, item_type = str(self.history), model.id_types_[1]
        history: Feedback
        if hasattr(model, "rating_scale_"):
            history = read_history(path, users.item(), item_type, **reader.get_reader_keywords())
        else:
            options = inputs.FormatOptions.get_reader_keywords(reader)
            history = read_event_history(path, users.item(), IdMap(model.item_ids_), **options)
        summary = format_count(len(history), history.row_name) + inputs.describe_columns(history)
        print_status(f"{path}: {summary}")
        if not model.rating_counts([], history.item_ids.ids)[1].any():
            raise InputValueError(f"The model has no rating of any item in --history {path}")
        return model.fold_in(history), users


def run_command(
    *,
    model_file: ModelFile,
    user_options: UserOptions,
    filters: FilterOptions,
    include_rated: Annotated[
        bool, Option("--include-rated", help="Also list rated items.")
    ] = False,
    training_data: Annotated[str | None, make_option("DATA", _TRAINING_HELP)] = None,
    destination: ListOutput,
    reader: inputs.ScaleOptions,
    compute: ComputeOptions,
) -> None:
    """List the top items for selected, all or new users.

    With --scheduler, --output is a directory for Parquet files.
    """
    output = destination.output
    if compute.scheduler is None:
        if training_data is not None:
            raise ArgumentValueError("--training-data requires --scheduler")
        paths = user_options.users_file, user_options.history, filters.allow_file, filters.deny_file
        check_outputs([output], [model_file, *paths, destination.titles_path])
    elif output in (None, "-") or destination.output_format.has_text_suffix:
        raise ArgumentValueError("--scheduler requires an --output directory")
    elif destination.titles is not None or destination.format_name is not None:
        raise ArgumentValueError("--scheduler takes no --titles and no --format")
    model, users = user_options.resolve_users(compute.load_model(model_file), reader)
    options = filters.get_list_keywords(model.item_ids_, reader.encoding)
    options["exclude_rated"] = not include_rated
    if compute.scheduler is not None and output is not None:
        with compute.connect_cluster():
            if training_data is not None:
                options["history"] = reader.read_training_rows(training_data, model)
            elif not (include_rated or model.has_history_):
                raise ArgumentValueError(
                    "The model holds no history; pass --training-data or --include-rated"
                )
            recommend_to_parquet(model, output, users, **options)
        return
    destination.write_lists(
        lambda ids: model.recommend(ids, **options).columns(),
        users,
        options["n"],
        model.item_ids_,
        reader.encoding,
    )


def _find_unused_id(known_ids: IdArray) -> int | str:
    used, is_text = set(known_ids.tolist()), known_ids.dtype == object
    candidates = ("new" + "+" * index if is_text else -1 - index for index in count())
    return next(candidate for candidate in candidates if candidate not in used)
