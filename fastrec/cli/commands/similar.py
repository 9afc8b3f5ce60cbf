from typing import Annotated

from fastrec.cli.ids import IdFile, collect_ids, warn_of_unknown_ids
from fastrec.cli.inputs import Encoding
from fastrec.cli.lists import FilterOptions, ListOutput
from fastrec.cli.options import ComputeOptions, ModelFile, Threads, make_option
from fastrec.cli.outputs import check_outputs
from fastrec.errors import ArgumentValueError
from fastrec.io.writers import Columns
from fastrec.utils.typing import IdArray

_ITEMS = make_option("ID ...", "List the items that are similar to these.", "--item", "-i")
_USERS = make_option("ID ...", "List the users who are similar to these.", "--user", "-u")


def run_command(
    *,
    model_file: ModelFile,
    item: Annotated[list[str] | None, _ITEMS] = None,
    items_file: IdFile = None,
    user: Annotated[list[str] | None, _USERS] = None,
    users_file: IdFile = None,
    filters: FilterOptions,
    destination: ListOutput,
    encoding: Encoding = None,
    threads: Threads = None,
) -> None:
    """List the most similar items, or the most similar users."""
    is_by_user = bool(user) or users_file is not None
    if is_by_user == (bool(item) or items_file is not None):
        raise ArgumentValueError("Specify either --item or --items-file, or --user or --users-file")
    if is_by_user and (filters != FilterOptions(filters.n) or destination.titles is not None):
        raise ArgumentValueError("--allow, --deny, --min-ratings and --titles require --item")
    paths = items_file, users_file, filters.allow_file, filters.deny_file, destination.titles_path
    check_outputs([destination.output], [model_file, *paths])
    model = ComputeOptions(threads).load_model(model_file)
    side, known_ids = ("user", model.user_ids_) if is_by_user else ("item", model.item_ids_)
    texts, path = (user, users_file) if is_by_user else (item, items_file)
    keys = collect_ids(texts, path, known_ids, side, encoding)
    warn_of_unknown_ids(keys, known_ids, side, "their lists are empty")
    options = filters.get_list_keywords(known_ids, encoding)

    def compute_lists(ids: IdArray) -> Columns:
        if is_by_user:
            return model.similar_users(ids, options["n"]).columns()
        return model.similar_items(ids, **options).columns()

    assert keys is not None  # one of the options is set
    destination.write_lists(compute_lists, keys, options["n"], model.item_ids_, encoding)
