import os
from typing import Annotated
lazy import platform
lazy from importlib import metadata

from typer import Argument

from fastrec import __version__, _kernels
from fastrec.cli.options import AsJson
from fastrec.cli.specs import format_value
from fastrec.cli.terminal import print_json, print_table
lazy from fastrec.models import Recommender, load
lazy from fastrec.parallel.threads import resolve_threads

_LIBRARIES = "numpy scipy duckdb joblib threadpoolctl typer rich matplotlib dask scikit-surprise"
_LABELS = {"openmp": "OpenMP", "n_users": "users", "n_items": "items", "n_ratings": "ratings"}


def run_command(
    model_file: Annotated[str | None, Argument(metavar="[MODEL]", help="A saved model.")] = None,
    as_json: AsJson = False,
) -> None:
    """Describe this installation, or a saved model."""
    properties = _describe_installation() if model_file is None else _describe_model(model_file)
    if as_json:
        return print_json(properties)
    rows = []
    for key, value in properties.items():
        if key == "openmp":
            value = "yes" if value else "no: this build is serial"
        if key == "selection" and isinstance(value, list):
            rows += [("" if index else key, line) for index, line in enumerate(value)]
        elif isinstance(value, dict):
            rows += [(key, ""), *((f"  {name}", _format_property(value[name])) for name in value)]
        else:
            rows.append((_LABELS.get(key, key.replace("_", " ")), _format_property(value)))
    print_table(["", ""], rows, text_columns=(0, 1))


def _format_property(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_property, value))
    return f"{value:,}" if type(value) is int else format_value(value)


def _get_version(library: str) -> str:
    return next((dist.version for dist in metadata.distributions(name=library)), "not installed")


def _describe_installation() -> dict[str, object]:
    return {
        "fastrec": __version__,
        "instruction_set": _kernels.variant,
        "available": _kernels.list_available_variants(),
        "openmp": bool(_kernels.runtime.has_openmp()),
        "threads": resolve_threads(None),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "libraries": {library: _get_version(library) for library in _LIBRARIES.split()},
    }


def _describe_model(path: str) -> dict[str, object]:
    model = load(path)
    user_counts, item_counts = model.rating_counts(model.user_ids_, model.item_ids_)
    return {
        "model": type(model).__name__,
        "n_users": len(user_counts),
        "n_items": len(item_counts),
        "n_ratings": int(user_counts.sum()),
        "holds_ratings": model.has_history_,
        "rating_scale": getattr(model, "rating_scale_", None),
        "user_ids": model.id_types_[0].__name__,
        "item_ids": model.id_types_[1].__name__,
        "bytes": os.path.getsize(path),
        "parameters": model.get_params(deep=False),
    } | (
        {"selection": repr(model.selection_).splitlines()} if isinstance(model, Recommender) else {}
    )
